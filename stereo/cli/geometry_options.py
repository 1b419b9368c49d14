"""The options that describe a camera and a cloud, and what they stand for."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereo._utils.spelling import flag
from stereo.cli.options import combined, heading, length_option, path_option
from stereo.errors import InputError
from stereo.geometry import LENSES, METRES_PER

if TYPE_CHECKING:
    import numpy as np

    from stereo.geometry.calibration import Calibration
    from stereo.geometry.self_rectification import SelfRectifier
    from stereo.sequences.bags import BagFrames
    from stereo.sequences.frames import Frame

_log = logging.getLogger(__name__)


camera_options = combined(
    heading("Calibration"),
    path_option(
        "--calib",
        multiple=True,
        help="A calibration from `stereo calibrate`, OpenCV, ROS, Kalibr, Basalt, ORB-SLAM, a ZED, "
        "an OAK, EuRoC, KITTI or Middlebury; raw images are then rectified. Repeat it for two "
        "files, the left camera's first.",
    ),
    click.option(
        "--calib-unit",
        type=click.Choice(list(METRES_PER)),
        help="The unit of the calibration's lengths. OpenCV's files need it.",
    ),
    click.option(
        "--cameras",
        type=(int, int),
        metavar="LEFT RIGHT",
        help="The two cameras' numbers in a calibration that has more, or starts on the right.",
    ),
    click.option(
        "--lens",
        type=click.Choice(LENSES),
        help="The lens model, if the calibration leaves it open.",
    ),
    click.option(
        "--rectified",
        is_flag=True,
        help="The images are rectified already, though the calibration is for raw ones.",
    ),
    click.option("--resized", is_flag=True, help="Scale the calibration to resized images."),
    click.option(
        "--fov",
        type=float,
        metavar="DEGREES",
        help="The rectified views' horizontal field of view, to keep more of a wide lens.  "
        "[default: what keeps the resolution in the middle]",
    ),
    click.option(
        "--focal",
        type=float,
        help="Instead of --calib, for rectified images or --self-rectify: the focal length in "
        "pixels.  [default with --self-rectify: from EXIF]",
    ),
    length_option(
        "--baseline",
        help="With --focal or --self-rectify: the distance between the cameras, or the step "
        "between the photographs, such as 120mm or 0.12m.",
    ),
    click.option(
        "--principal-point",
        type=(float, float),
        metavar="CX CY",
        help="With --focal: the left view's, in pixels.  [default: the middle]",
    ),
    click.option(
        "--doffs", type=float, help="With --focal: the right cx minus the left cx.  [default: 0]"
    ),
    click.option(
        "--self-rectify",
        is_flag=True,
        help="Find the cameras' pose from the pair's own matches: for two photographs, the second "
        "taken after a step to the right, or with --calib for a rig that was knocked. Without "
        "--baseline or --calib, lengths are in units of that step.",
    ),
)
geometry_options = combined(
    heading("Depth and clouds"),
    path_option(
        "--depth",
        help="The depth: metres in .tif, .pfm or .npy, or millimetres in a 16-bit .png, where 0 is "
        "unknown. It is dense, unless you add --drop-doubtful.",
    ),
    path_option(
        "--depth-uncertainty",
        help="One standard deviation of the depth, in metres: .tif, .pfm or .npy. Only the method "
        "learned estimates it.",
    ),
    path_option(
        "--cloud",
        help="A coloured point cloud in metres, with x right, y down and z ahead: .ply or .pcd, or "
        ".html for a page in which to look and measure. It leaves out doubtful pixels: occluded, "
        "mismatched, blank and flying ones, and specks.",
    ),
    click.option(
        "--drop-doubtful", is_flag=True, help="Leave out of the depth what a cloud leaves out."
    ),
    click.option("--keep-doubtful", is_flag=True, help="Keep the doubtful pixels in the cloud."),
    click.option(
        "--min-confidence",
        type=click.FloatRange(0, 1),
        metavar="FRACTION",
        help="Leave less confident pixels out of the cloud and, with --drop-doubtful, the depth.",
    ),
    length_option(
        "--max-depth", help="The same for pixels that are farther than this, such as 20m."
    ),
    length_option(
        "--min-depth",
        help="Search no nearer than this, such as 0.3m, to save time. Nearer pixels get the status "
        "5 and a depth of -inf.  [default: where the disparity is a third of the width]",
    ),
    camera_options,
)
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
        self, image: "np.ndarray", bag: "BagFrames | None" = None, frame: "Frame | None" = None
    ) -> "Calibration | None":
        """For the left `image` of a `frame`. Its figures are logged, so that a wrong one shows."""
        from stereo.geometry.calibration import Calibration
        from stereo.geometry.reading import read_calibration
        from stereo.io.images import size_of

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
        self, calibration: "Calibration | None", vertical: bool, follows: bool = True
    ) -> "SelfRectifier | None":
        from stereo.geometry.self_rectification import SelfRectifier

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

    def _of_photographs(self, size: tuple[int, int], files: Sequence[Path]) -> "Calibration | None":
        """The camera that took two photographs. It has no unit if nothing asks for depth."""
        from stereo.geometry.calibration import Calibration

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
    from stereo.io.files import read_bytes
    from stereo.io.images import IMAGE_SUFFIXES
    from stereo.io.jpeg import focal_length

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


def _report(calibration: "Calibration") -> None:
    from stereo.io.images import describe_size

    cx, cy = calibration.principal_point
    _log.info(
        f"Rectified camera: {describe_size(calibration.size)}, focal {calibration.focal:g} px, "
        f"principal point {cx:g} {cy:g}, doffs {calibration.doffs:g}, "
        f"baseline {calibration.baseline:g} m{', vertical' if calibration.vertical else ''}."
    )


def _pop_given(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: options.pop(name, None) for name in names}
    return {name: v for name, v in values.items() if v is not None and v is not False}
