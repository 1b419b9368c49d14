"""Reading a calibration from files. What a file leaves open is asked for, never guessed."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from stereo._utils.spelling import by_caller, option
from stereo.errors import InputError, InputTypeError
from stereo.geometry import LENSES, METRES_PER
from stereo.geometry.calibration import Calibration
from stereo.geometry.cameras import Camera, Size
from stereo.geometry.formats import Format, benchmarks, inertial, opencv, orb_slam, ros, vendors
from stereo.geometry.rig import baseline_of, calibrate, with_usable_views
from stereo.io.fields import Fields, read_fields
from stereo.io.files import AnyPath
from stereo.io.images import Image, as_image, size_of

_log = logging.getLogger(__name__)

# OpenCV comes last: its files have no fixed names, and the others use some of the likely ones.
_FORMATS = (
    *(benchmarks.MIDDLEBURY, vendors.ZED, vendors.OAK, inertial.BASALT, benchmarks.KITTI),
    *(inertial.KALIBR, inertial.EUROC, ros.OST, ros.FORMAT, orb_slam.FORMAT, opencv.FORMAT),
)
_USUAL_BASELINES = 0.002, 5.0  # Metres. Outside, the file is more likely in another unit.
_NOT_READ = {
    ".mat": "MATLAB's format",
    **dict.fromkeys((".pkl", ".pickle", ".p"), "Python's pickle format"),
    **dict.fromkeys((".h5", ".hdf5"), "the HDF5 format"),
    **dict.fromkeys((".gz", ".tgz", ".tar", ".zip"), "an archive format"),
    ".npy": "NumPy's format for one array",
}


def read_calibration(
    *paths: AnyPath,
    image: Image,
    calib_unit: str | None = None,
    cameras: tuple[int, int] | None = None,
    lens: str | None = None,
    rectified: bool = False,
    resized: bool = False,
    fov: float | None = None,
) -> Calibration:
    """Read the files of OpenCV, ROS, Kalibr, a data set or a camera; their content tells which.

    Args:
        paths: one file, the parts of one, or the left camera's and then the right one's.
        image: any left image, as a path or an array, to check the calibration against.
        calib_unit: m, cm or mm, the unit of the file's lengths. OpenCV's files may need it.
        cameras: the file's numbers for the left and the right camera.
        lens: pinhole or fisheye, where four distortion coefficients could be either.
        rectified: the images are rectified already, though the file describes raw ones too.
        resized: the images were resized after the calibration, which is scaled to match.
        fov: the rectified views' horizontal field of view in degrees. By default, the middle of
            the image keeps its resolution.
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputTypeError("Give each calibration file as a path, in an argument of its own.")
    files = [read_fields(path) for path in paths]
    return calibration_in(files, image, calib_unit, cameras, lens, rectified, resized, fov)


def calibration_in(
    files: list[Fields],
    image: Image,
    calib_unit: str | None = None,
    cameras: tuple[int, int] | None = None,
    lens: str | None = None,
    rectified: bool = False,
    resized: bool = False,
    fov: float | None = None,
) -> Calibration:
    """`read_calibration` for values that are read already, such as ROS's messages."""
    _check_choice("calib_unit", calib_unit, tuple(METRES_PER))
    _check_choice("lens", lens, LENSES)
    image, merged = as_image(image), Fields.merged(files)
    kind, source = _format_of(files), merged.source

    numbers = _choose_cameras(kind, merged, image, cameras)
    size = size_of(image)
    parts = [files[n] if kind.file_per_camera else merged for n in numbers]
    read = (rectified and kind.read_view) or kind.read_camera
    pair = [read(fields, number, size) for fields, number in zip(parts, numbers, strict=True)]
    pair = with_usable_views(kind.settle_pair(parts, pair), size, source, rectified)
    unit = calib_unit or _stated_unit(merged)
    baseline = _in_metres(baseline_of(pair[0], pair[1], source), kind, unit, pair[1], source)
    if not rectified:
        pair = [_with_lens_model(camera, lens, source) for camera in pair]
    _log.info("%s calibration: %s is left, %s is right.", kind.name, pair[0].name, pair[1].name)
    return calibrate(pair, baseline, size, source, rectified=rectified, resized=resized, fov=fov)


def calibrated_size(paths: Sequence[AnyPath], cameras: Sequence[int] | None) -> Size | None:
    """The size of the raw images, if the files state just one. Their faults are left for later."""
    with suppress(InputError):
        if files := [read_fields(path) for path in paths]:
            kind, merged = _format_of(files), Fields.merged(files)
            left = _choose_cameras(kind, merged, np.zeros((1, 1)), cameras)[0]
            fields = files[left] if kind.file_per_camera else merged
            return kind.read_camera(fields, left, (1, 1)).size
    return None


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def _recognise(fields: Fields) -> Format:
    for kind in _FORMATS:
        if kind.recognises(fields):
            return kind
    complaint = "is no stereo calibration in a format that is read"
    if name := _NOT_READ.get(PurePath(fields.source).suffix.lower()):
        complaint = f"is in {name}, which is not read"
    raise fields.error(
        f"{complaint}. These are: OpenCV's YAML, XML or JSON, or an .npz, with M1, D1, M2, D2, R "
        "and T; ROS's camera_info and ost.txt; and the files of Kalibr, Basalt, ORB-SLAM, ZED, "
        "OAK, EuRoC, KITTI and Middlebury."
    )


def _format_of(files: list[Fields]) -> Format:
    kind = _recognise(files[0])
    for fields in files[1:]:
        if _recognise(fields) is not kind:
            raise fields.error(f"is not in the format of {files[0].source}. Give one calibration.")
    if kind.file_per_camera and len(files) != 2:
        raise files[0].error(
            f"describes one {kind.name} camera. Give exactly two such files, the left camera's "
            f"and then the right one's{by_caller(command=': repeat --calib', python='')}."
        )
    return kind


def _choose_cameras(
    kind: Format, fields: Fields, image: np.ndarray, asked: Sequence[int] | None
) -> Sequence[int]:
    numbers = kind.cameras(fields)
    if len(numbers) < 2:
        raise fields.error("describes fewer than two cameras. Give a whole stereo calibration.")
    if asked is None:
        asked = kind.usual_pair(fields, image) or numbers
    if not isinstance(asked, Sequence) or len(asked) != 2 or any(n not in numbers for n in asked):
        raise fields.error(
            f"has the cameras {', '.join(map(str, numbers))}. Name the left and the right one, "
            f"as in {option('cameras', tuple(numbers[:2]))}."
        )
    return [int(number) for number in asked]


def _stated_unit(fields: Fields) -> str | None:
    """As `stereo calibrate` writes it."""
    unit = fields.text("length_unit")
    return unit if unit in METRES_PER else None


def _in_metres(
    baseline: float, kind: Format, unit: str | None, right: Camera, source: str
) -> float:
    if unit:
        return baseline * METRES_PER[unit]
    remedy = f"Give its unit with {option('calib_unit')}: {', '.join(METRES_PER)}."
    if kind.unit is None:
        raise InputError(f"{source} gives a baseline of {baseline:g} without a unit. {remedy}")
    shortest, longest = _USUAL_BASELINES
    if not shortest <= baseline * METRES_PER[kind.unit] <= longest:
        if right.projection_field and baseline < shortest:  # No smaller unit would help.
            remedy = (
                f"Tx in {right.projection_field} must be -focal x baseline, not the baseline "
                f"alone. If it is right, add {option('calib_unit', kind.unit)}."
            )
        raise InputError(
            f"{source} gives a baseline of {baseline:g}, which is unlikely in {kind.name}'s "
            f"unit, {kind.unit}. {remedy}"
        )
    return baseline * METRES_PER[kind.unit]


def _with_lens_model(camera: Camera, asked: str | None, source: str) -> Camera:
    stated = camera.lens.model if camera.lens else "pinhole"
    if asked and stated and asked != stated:
        raise InputError(
            f"{source} describes a {stated} camera, not a {asked}. Leave out {option('lens')}."
        )
    if stated or camera.lens is None:
        return camera
    if asked is None:
        raise InputError(
            f"{source} has four distortion coefficients, which both of OpenCV's models can have. "
            f"Add {option('lens', 'fisheye')} if they come from cv2.fisheye, "
            f"else {option('lens', 'pinhole')}."
        )
    return replace(camera, lens=replace(camera.lens, model=asked))
