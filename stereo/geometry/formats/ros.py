"""ROS's `camera_info`, as a YAML or INI file or as a message; and its calibrator's `ost.txt`."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from stereo.geometry.cameras import Camera, Size, camera_matrix, pose_matrix, rotation_of, scaled
from stereo.geometry.formats import CalibrationFile, Format

# What a message calls each matrix, and what files do.
_NAMES = (
    ("K", "camera_matrix"),
    ("D", "distortion", "distortion_coefficients"),
    ("R", "rectification", "rectification_matrix"),
    ("P", "projection", "projection_matrix"),
)


def _recognises(fields: CalibrationFile) -> bool:
    is_message = fields.find("K") and fields.find("P")
    is_ini = fields.find("camera_matrix") and fields.find("rectification", "projection")
    return bool(is_message or is_ini or fields.find("rectification_matrix", "projection_matrix"))


def _read_camera(
    fields: CalibrationFile, _number: int, size: Size, is_rectified: bool = False
) -> Camera:
    """The projection P describes rectified images in full, so for those nothing else is read."""
    if fields.find("realsense.translation"):
        return _read_realsense(fields)
    matrix, coefficients, rotation, projection = (fields.find(*n) or n[-1] for n in _NAMES)
    window, cropping = _window(fields)
    camera = Camera(fields.source, window, projection_field=projection)
    if not (is_rectified or _has_only_a_view(fields, matrix, coefficients, rotation, projection)):
        # Melodic's calibrator writes the second name.
        model = fields.text("distortion_model") or fields.text("camera_model")
        lens = fields.lens(cropping @ fields.camera_matrix(matrix), coefficients, model)
        if not fields.numbers(projection, 12).any():
            raise fields.error(f"has only zeros in {projection}. Calibrate the cameras as a pair.")
        camera = replace(camera, lens=lens, rotation=fields.rotation(rotation))
    camera = replace(camera, projection=cropping @ fields.camera_matrix(projection, 4))
    return _binned(fields, camera, size)


def _has_only_a_view(
    fields: CalibrationFile, matrix: str, coefficients: str, rotation: str, projection: str
) -> bool:
    """Converters of rectified data sets leave R at zero, and K too or else as it is in P."""
    if fields.numbers(rotation, 9).any() or fields.numbers(coefficients, *range(15)).any():
        return False
    raw = fields.matrix(matrix, 3, 3)
    return not raw.any() or np.allclose(raw, fields.matrix(projection, 3, 4)[:, :3])


def _read_realsense(fields: CalibrationFile) -> Camera:
    """RealSense's recordings leave R and P at zero, and hold each camera's pose instead."""
    model, has_distortion = fields.text("distortion_model") or "", fields.numbers("D", 0, 5).any()
    if model == "Kannala Brandt4":
        model = "fisheye"
    elif model == "Brown Conrady" or not has_distortion:  # Variants differ only in distortion.
        model = "pinhole"
    # librealsense takes its column-major matrix for a row-major one when it makes the quaternion,
    # and so records the inverse rotation.
    rotation = rotation_of(fields.numbers("realsense.rotation", 4)).T
    pose = pose_matrix(rotation, fields.numbers("realsense.translation", 3))
    lens = fields.lens(fields.camera_matrix("K"), "D", model)
    return Camera(fields.source, fields.size(), lens, pose)


def _binned(fields: CalibrationFile, camera: Camera, size: Size) -> Camera:
    """With binning, the images are smaller than the size and the matrices say."""
    binning = np.maximum(fields.group("binning_", "x y", default=1), 1)
    if camera.size in (None, size) or (np.abs(camera.size / binning - size) >= 1).any():
        return camera
    return scaled(camera, 1 / binning, size)


def _window(fields: CalibrationFile) -> tuple[Size | None, np.ndarray]:
    """The images' size, and the shift to their pixels from the whole sensor's."""
    whole = fields.size()
    width, height, x, y = (
        fields.whole_numbers(name, 1, least=0)[0] if fields.find(name) else 0
        for name in ("roi.width", "roi.height", "roi.x_offset", "roi.y_offset")
    )
    if not width or not height or (width, height) == whole:
        return whole, np.eye(3)
    return (width, height), camera_matrix(1, 1, -x, -y)


def _settle_pair(files: list[CalibrationFile], pair: list[Camera]) -> list[Camera]:
    """ROS puts Tx = -focal x baseline into the right camera's P, but OAK's driver into the left's.

    Two cameras in the wrong order look just the same, so only their names can tell.
    """
    left, right = (camera.projection for camera in pair)
    if left is None or right is None or left[0, 3] >= 0 or right[0, 3]:
        return pair
    sides = [_side_in(camera.name) for camera in pair]
    stated = [_side_in(f.text("header.frame_id") or f.text("camera_name") or "") for f in files]
    if "right" in (sides[0], stated[0]) or "left" in (sides[1], stated[1]):
        return pair
    if ["left", "right"] not in (sides, stated):
        raise files[0].error(
            f"has Tx = {left[0, 3]:g} in {pair[0].projection_field}, as only a right camera has. "
            "If it is the right one, exchange the cameras and their images. "
            "OAK's driver puts Tx there for the left one: then put left and right into the "
            "cameras' names, or move that number to the other camera."
        )
    shift = np.zeros((3, 4))
    shift[0, 3] = left[0, 3]
    return [replace(pair[0], projection=left - shift), replace(pair[1], projection=right + shift)]


def _side_in(name: str) -> str | None:
    """The last "left" or "right" in a path, a topic or a frame's name."""
    return next(reversed(re.findall(r"(?<![a-z])(?:left|right)", name.lower())), None)


FORMAT = Format(
    "ROS",
    "m",
    _recognises,
    _read_camera,
    file_per_camera=True,
    read_view=partial(_read_camera, is_rectified=True),
    settle_pair=_settle_pair,
)


def _sections(fields: CalibrationFile) -> list[str]:
    """Of ost.txt, which has both cameras' INI files in a row: the left one's section first."""
    names = (name.lower() for name, _ in fields.entries)
    mark = ".camera matrix"
    sections = dict.fromkeys(name.removesuffix(mark) for name in names if name.endswith(mark))
    return sorted(sections, key=lambda section: section.endswith("right"))


def _read_ost_camera(fields: CalibrationFile, number: int, size: Size) -> Camera:
    section = _sections(fields)[number]
    entries = (
        (name, value)
        for full_name, value in fields.entries
        for owner, _, name in [full_name.lower().rpartition(".")]
        if owner in (section, "image")
    )
    camera = _read_camera(CalibrationFile(f"[{section}] in {fields.source}", entries), 0, size)
    return replace(camera, name=section)


OST = Format(
    "ROS ost.txt",
    "m",
    lambda fields: len(_sections(fields)) > 1,
    _read_ost_camera,
    lambda fields: range(len(_sections(fields))),
)
