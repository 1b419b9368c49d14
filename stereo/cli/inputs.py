"""What the options of `input_options.py` stand for: the frames, and the camera that took them.

Commands import it in their body, since it loads NumPy and OpenCV.
"""

import logging
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from stereo._utils.spelling import exchanging_by, flag
from stereo.cli.input_options import FORMS, GIVE_INPUTS, take_read_options
from stereo.cli.options import PATH
from stereo.errors import InputError
from stereo.geometry.calibration import Calibration
from stereo.geometry.reading import calibrated_size, read_calibration
from stereo.geometry.self_rectification import SelfRectifier
from stereo.io.files import exists, read_bytes
from stereo.io.images import IMAGE_SUFFIXES, describe_size, size_of
from stereo.io.jpeg import focal_length
from stereo.sequences.bags import BAG_SUFFIXES, BagFrames
from stereo.sequences.frames import Frame
from stereo.sequences.inputs import Inputs
from stereo.sequences.live import Camera, Capture, camera_address

_log = logging.getLogger(__name__)

# Each option, and those that mean something only beside it.
_DEPENDENTS = {
    "calib": ("calib_unit", "cameras", "lens", "rectified", "resized", "fov"),
    "focal": ("baseline", "principal_point", "doffs"),
    "cloud": ("min_confidence", "max_depth", "keep_doubtful"),
}
# The options that need a camera, and those that need either a camera or --self-rectify.
_NEED_DEPTH = "depth", "depth_uncertainty", "cloud", "drop_doubtful", "min_depth"
_NEED_RECTIFYING = "rectified_left", "rectified_right"
# What else would do for a dependent option.
_OR = {
    **dict.fromkeys(("min_confidence", "max_depth"), " or --drop-doubtful"),
    "baseline": " or --self-rectify",
}
_EXIF_UNCERTAINTY = 0.01  # The equivalent focal length is rounded to whole millimetres.
_MOST_FOCUS_BREATHING = 0.05  # Focusing changes the focal length that some cameras record.
_GIVE_A_CAMERA = "give --calib, or --focal and --baseline."


def take_inputs(options: dict[str, Any]) -> Inputs:
    """Remove them from a command's `options`, and refuse what does not go together."""
    sources: dict[str, str] = {
        name: text for form in FORMS for name in form if (text := options.pop(name)) is not None
    }
    bag = options.pop("bag")
    if tuple(sources) not in FORMS and (sources or not bag):
        raise click.UsageError(GIVE_INPUTS)
    layout = next(iter(sources)).replace("_", "-") if len(sources) == 1 else None
    if (right_first := options.pop("right_first")) and not layout:
        raise click.UsageError("--right-first needs --side-by-side or --top-bottom.")
    if layout:
        remedy = "Leave out --right-first" if right_first else "Add --right-first"
        click.get_current_context().with_resource(exchanging_by(remedy))
    tolerance = options.pop("sync_tolerance")
    inputs = Inputs(
        **_places(list(sources.values()), bag, _take_cameras(options, sources.values(), layout)),
        layout=layout,
        right_first=right_first,
        masks=(options.pop("left_mask"), options.pop("right_mask")),
        options=take_read_options(options),
        bayer=options.pop("bayer"),
        tolerance=math.inf if tolerance is None else tolerance,
    )
    if tolerance is not None and (layout or not inputs.is_sequence):
        raise click.UsageError("--sync-tolerance needs a sequence from each of two cameras.")
    return inputs


def _take_cameras(
    options: dict[str, Any], sources: Iterable[str], layout: str | None
) -> tuple[Camera, ...]:
    """Those of the sources that are live."""
    asked = {name: options.pop(f"capture_{name}") for name in ("size", "rate", "format")}
    cameras = [Camera(address) for address in map(camera_address, sources) if address]
    if not (cameras and all(camera.is_device for camera in cameras)):
        if name := next(filter(asked.get, asked), None):
            raise click.UsageError(f"--capture-{name} needs a device, such as /dev/video0.")
        return tuple(cameras)
    if size := calibrated_size(options.get("calib", ()), options.get("cameras")):
        size = size[0] * (1 + (layout == "side-by-side")), size[1] * (1 + (layout == "top-bottom"))
    capture = Capture(asked["size"], asked["rate"], asked["format"], calibrated_size=size)
    return tuple(Camera(camera.address, capture) for camera in cameras)


def _places(sources: list[str], bag: str | None, cameras: tuple[Camera, ...]) -> dict[str, Any]:
    """Those fields of `Inputs` that say where the images are."""
    if cameras:
        if bag or len(set(cameras)) < len(sources):
            raise click.UsageError(
                f"{cameras[0]} is live. Give a second camera beside it, or this one alone as "
                "--side-by-side or --top-bottom."
            )
        return {"sources": (), "cameras": cameras}
    if bag:
        if camera_address(bag) and not bag.isdigit():
            raise click.UsageError(
                "--bag takes a file or a folder. Give a camera as --side-by-side."
            )
        return {"sources": (PATH.convert(bag, None, None),), "topics": tuple(sources)}
    paths = tuple(PATH.convert(source, None, None) for source in sources)
    for path in paths:
        glob, numbers = re.subn(r"%\d*d(?![A-Za-z])", "*", path.name)
        if numbers and not exists(path):
            raise click.UsageError(f"Name a sequence by a glob: '{path.with_name(glob)}'.")
        if path.suffix in BAG_SUFFIXES:
            raise click.UsageError(f"{path} is a bag. Give it as --bag.")
    return {"sources": paths}


@dataclass(frozen=True)
class GeometryOptions:
    """The options that were given, as keywords of the calls that they belong to."""

    files: tuple[Path, ...]
    for_files: dict[str, Any]
    for_camera: dict[str, Any]
    for_cloud: dict[str, Any]
    drops_doubtful: bool
    camera_user: str | None
    """An option that cannot do without a calibration."""
    self_rectify: bool
    min_depth: float | None

    @classmethod
    def take(
        cls, options: dict[str, Any], outputs: Collection[str], has_bag: bool = False
    ) -> "GeometryOptions":
        """Remove them from a command's `options`, and refuse what does not go together."""
        files, self_rectify = options.pop("calib"), options.pop("self_rectify")
        by_hand = _pop_given(options, ("focal",))
        asked = dict.fromkeys(outputs) | _pop_given(options, ("drop_doubtful", "min_depth"))
        given = {main: _pop_given(options, names) for main, names in _DEPENDENTS.items()}
        drops, has_calib = "drop_doubtful" in asked, bool(files) or (has_bag and not by_hand)
        present = {
            "calib": has_calib,
            "focal": bool(by_hand) or (self_rectify and not has_calib),
            "cloud": "cloud" in outputs or drops,
        }
        if files and (by_hand or (self_rectify and "baseline" in given["focal"])):
            raise click.UsageError("Give either --calib, or --focal and --baseline, not both.")
        for main, dependents in given.items():
            if dependents and not present[main]:
                name = next(iter(dependents))
                raise click.UsageError(f"{flag(name)} needs {flag(main)}{_OR.get(name, '')}.")
        if drops and "keep_doubtful" in given["cloud"]:
            raise click.UsageError("Give either --drop-doubtful or --keep-doubtful, not both.")
        if drops and not {"depth", "depth_uncertainty", "show"} & {*outputs}:
            raise click.UsageError("--drop-doubtful needs --depth or --show.")

        needs = _NEED_DEPTH if self_rectify else (*_NEED_DEPTH, *_NEED_RECTIFYING)
        user = next((name for name in needs if name in asked), None)
        if user and not (has_calib or present["focal"]):
            raise click.UsageError(
                f"{flag(user)} needs the camera: {_GIVE_A_CAMERA} `stereo calibrate` makes a "
                "calibration. For two photographs, give --self-rectify."
            )
        if present["focal"] and "baseline" not in given["focal"]:
            lengths = [
                name for name in ("min_depth", "max_depth") if name in asked | given["cloud"]
            ]
            if lengths or not self_rectify:
                name = lengths[0] if self_rectify else "focal"
                raise click.UsageError(f"{flag(name)} needs --baseline, such as --baseline 120mm.")
        camera, min_depth = by_hand | given["focal"], asked.get("min_depth")
        return cls(
            files, given["calib"], camera, given["cloud"], drops, user, self_rectify, min_depth
        )

    def calibration(
        self, image: np.ndarray, bag: BagFrames | None = None, frame: Frame | None = None
    ) -> Calibration | None:
        """For the left `image` of a `frame`. Its figures are logged, so that a wrong one shows."""
        if self.files:
            calibration = read_calibration(*self.files, image=image, **self.for_files)
        elif bag and bag.camera_infos and not self.for_camera:
            infos = (frame and frame.camera_infos) or bag.camera_infos
            try:
                calibration = infos.calibration(image, **self.for_files)
            except InputError as error:
                raise InputError(f"{error} To pass over camera_info, {_GIVE_A_CAMERA}") from error
        elif self.self_rectify:
            return self._of_photographs(size_of(image), frame.files if frame else ())
        elif self.for_camera:
            calibration = Calibration(size=size_of(image), **self.for_camera)
        elif self.camera_user:
            raise InputError(
                f"{flag(self.camera_user)} needs the camera, but the bag has no calibrated "
                f"camera_info beside each image topic: {_GIVE_A_CAMERA}"
            )
        else:
            return None
        _report(calibration)
        return calibration

    def self_rectifier(
        self, calibration: Calibration | None, vertical: bool, follows: bool = True
    ) -> SelfRectifier | None:
        if not self.self_rectify:
            return None
        hand_held = bool(self.for_camera) or not (calibration and calibration.unit == "m")
        is_by_exif = hand_held and "focal" not in self.for_camera
        return SelfRectifier(
            calibration,
            vertical,
            hand_held=hand_held,
            focal_uncertainty=_EXIF_UNCERTAINTY if is_by_exif else 0,
            needs_depth=self.camera_user is not None,
            follows=follows,
        )

    def _of_photographs(self, size: tuple[int, int], files: Sequence[Path]) -> Calibration | None:
        """The camera that took two photographs. It has no unit if nothing asks for depth."""
        camera = {"baseline": 1.0, **self.for_camera}
        is_metric = bool(self.camera_user or self.for_camera)
        if "focal" not in camera:
            if focal := focal_in_exif(files):
                _log.info(f"The focal length is {focal:.0f} px, by EXIF.")
            elif is_metric:
                raise InputError(
                    f"{flag(self.camera_user or next(iter(self.for_camera)))} needs the focal "
                    "length, and the images have none in their EXIF. Give the camera's own files, "
                    "or --focal in pixels: for these, the 35 mm equivalent times "
                    f"{math.hypot(*size) / math.hypot(36, 24):.1f}, unless they were cropped."
                )
            else:
                return None
            camera["focal"] = focal
        calibration = Calibration(size=size, **camera)
        if "baseline" not in self.for_camera:
            calibration.unit = "steps" if is_metric else None
        if calibration.unit == "steps":
            _log.info(
                "Lengths are in steps: the step between the photographs is 1. For metres, give "
                "its length with --baseline."
            )
        return calibration


def focal_in_exif(files: Sequence[Path]) -> float | None:
    """In pixels, if `files` are two photographs that state it."""
    photographs = [p for p in files if p.suffix.lower() in IMAGE_SUFFIXES and p.is_file()]
    if len(photographs) != 2:
        return None
    left, right = (focal_length(read_bytes(path)) for path in photographs)
    if left and right and not math.isclose(left, right, rel_tol=_MOST_FOCUS_BREATHING):
        raise InputError(
            f"By their EXIF, {files[0]} has a focal length of {left:.0f} px, and {files[1]} one "
            f"of {right:.0f} px. Photograph again without zooming or changing the lens."
        )
    return left or right


def _report(calibration: Calibration) -> None:
    cx, cy = calibration.principal_point
    _log.info(
        f"Rectified camera: {describe_size(calibration.size)}, focal {calibration.focal:g} px, "
        f"principal point {cx:g} {cy:g}, doffs {calibration.doffs:g}, "
        f"baseline {calibration.baseline:g} m{', vertical' if calibration.vertical else ''}."
    )


def _pop_given(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: options.pop(name, None) for name in names}
    return {name: v for name, v in values.items() if v is not None and v is not False}
