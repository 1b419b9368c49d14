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
from stereo.geometry.formats import CalibrationFile, Format, benchmarks, opencv, ros, slam, vendors
from stereo.geometry.rig import baseline_of, calibration_of, with_usable_views
from stereo.io.fields import Fields, read_fields
from stereo.io.files import AnyPath
from stereo.io.images import Image, as_image, size_of

_log = logging.getLogger(__name__)

# OpenCV comes last: its files have no fixed names, and the others use some of the likely ones.
_FORMATS = (
    *(benchmarks.MIDDLEBURY, vendors.ZED, vendors.OAK, slam.BASALT, benchmarks.KITTI),
    *(slam.KALIBR, slam.EUROC, ros.OST, ros.FORMAT, slam.ORB_SLAM, opencv.FORMAT),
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
    *paths: AnyPath | Fields,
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
    if not paths or not all(isinstance(path, str | os.PathLike | Fields) for path in paths):
        raise InputTypeError("Give each calibration file as a path, in an argument of its own.")
    # The values in ROS's messages are read already.
    fields = [path if isinstance(path, Fields) else read_fields(path) for path in paths]
    _check_choice("calib_unit", calib_unit, tuple(METRES_PER))
    _check_choice("lens", lens, LENSES)
    image, (kind, merged, files) = as_image(image), _recognised(fields)
    size, source = size_of(image), merged.source
    numbers = _choose_cameras(kind, merged, image, cameras)
    parts = [files[n] if kind.file_per_camera else merged for n in numbers]
    read = (rectified and kind.read_view) or kind.read_camera
    pair = [read(part, number, size) for part, number in zip(parts, numbers, strict=True)]
    pair = kind.settle_pair(parts, pair) if kind.settle_pair else pair
    pair = with_usable_views(pair, size, source, rectified)
    unit = calib_unit or merged.text("length_unit")  # `stereo calibrate` writes that field.
    baseline = _in_metres(baseline_of(pair[0], pair[1], source), kind, unit, pair[1], source)
    if not rectified:
        pair = [_with_lens_model(camera, lens, source) for camera in pair]
    _log.info("%s calibration: %s is left, %s is right.", kind.name, pair[0].name, pair[1].name)
    return calibration_of(pair, baseline, size, source, rectified, resized, fov)


def calibrated_size(paths: Sequence[AnyPath], cameras: Sequence[int] | None) -> Size | None:
    """The size of the raw images, if the files state just one. Their faults are left for later."""
    with suppress(InputError):
        if paths:
            kind, merged, files = _recognised([read_fields(path) for path in paths])
            left = _choose_cameras(kind, merged, np.zeros((1, 1)), cameras)[0]
            fields = files[left] if kind.file_per_camera else merged
            return kind.read_camera(fields, left, (1, 1)).size
    return None


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def _format_of(fields: CalibrationFile) -> Format:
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


def _recognised(fields: list[Fields]) -> tuple[Format, CalibrationFile, list[CalibrationFile]]:
    """The files' format, all of them as one, and each of them."""
    files = [CalibrationFile(part.source, part.entries) for part in fields]
    source = " with ".join(file.source for file in files)
    merged = CalibrationFile(source, (entry for file in files for entry in file.entries))
    kind = _format_of(files[0])
    for file in files[1:]:
        if _format_of(file) is not kind:
            raise file.error(f"is not in the format of {files[0].source}. Give one calibration.")
    if kind.file_per_camera and len(files) != 2:
        raise files[0].error(
            f"describes one {kind.name} camera. Give exactly two such files, the left camera's "
            f"and then the right one's{by_caller(command=': repeat --calib', python='')}."
        )
    return kind, merged, files


def _choose_cameras(
    kind: Format, fields: CalibrationFile, image: np.ndarray, asked: Sequence[int] | None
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


def _in_metres(
    baseline: float, kind: Format, unit: str | None, right: Camera, source: str
) -> float:
    if unit in METRES_PER:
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
