"""The calibrations of Middlebury, ETH3D and KITTI.

The `calib.txt` of the first two holds two rectified views. KITTI has `P0` to `P3` for 2012 and
odometry, and `calib_cam_to_cam.txt` for 2015 and the raw data.
"""

from dataclasses import replace

import numpy as np

from stereo.geometry.cameras import Camera, Size, projection_matrix
from stereo.geometry.formats import CalibrationFile, Format
from stereo.io.images import is_colour

_DOFFS_ROUNDING = 0.1


def _read_middlebury(fields: CalibrationFile, number: int, _size: Size) -> Camera:
    matrix, x = fields.camera_matrix("cam0"), 0.0
    if number == 1:
        left_cx, x = matrix[0, 2], fields.number("baseline")
        if fields.find("cam1"):
            matrix = fields.camera_matrix("cam1")
            _check_doffs(fields, matrix[0, 2] - left_cx)
        else:
            matrix[0, 2] += fields.number("doffs")
    return Camera(f"cam{number}", fields.size(), projection=projection_matrix(matrix, x))


def _check_doffs(fields: CalibrationFile, expected: float) -> None:
    if fields.find("doffs") and abs(fields.number("doffs") - expected) > _DOFFS_ROUNDING:
        raise fields.error(
            f"gives doffs={fields.number('doffs'):g}, but the cx of cam1 minus that of cam0 is "
            f"{expected:g}. Make them agree."
        )


MIDDLEBURY = Format("Middlebury", "mm", lambda fields: fields.text("cam0"), _read_middlebury)


def _is_kitti(fields: CalibrationFile) -> bool:
    # Not by P1 or P2, which are OpenCV's names too.
    return any(map(fields.text, ("P0", "P3", "P_rect_00", "P_rect_02", "K_00")))


def _kitti_cameras(fields: CalibrationFile) -> list[int]:
    return [number for number in range(4) if fields.find(f"P{number}", f"P_rect_0{number}")]


def _read_kitti(fields: CalibrationFile, number: int, _size: Size) -> Camera:
    name, suffix = f"camera {number}", f"_0{number}"
    field = fields.find(f"P{number}") or f"P_rect{suffix}"
    projection = fields.camera_matrix(field, 4)
    view_size = fields.size(f"S_rect{suffix}")
    view = Camera(name, view_size, projection=projection, projection_field=field)
    if not fields.find(f"K{suffix}"):
        return view
    matrix = fields.matrix(f"K{suffix}", 3, 3)
    matrix[2, 2] = matrix[2, 2] or 1  # KITTI-360 has a 0 there.
    lens = fields.lens(fields.checked_camera_matrix(f"K{suffix}", matrix), f"D{suffix}", "pinhole")
    rotation, size = fields.rotation(f"R_rect{suffix}"), fields.size(f"S{suffix}")
    return replace(view, size=size, lens=lens, rotation=rotation, rectified_size=view_size)


def _kitti_pair(fields: CalibrationFile, image: np.ndarray) -> tuple[int, int] | None:
    if len(_kitti_cameras(fields)) == 2:
        return None
    return (2, 3) if is_colour(image) else (0, 1)


KITTI = Format("KITTI", "m", _is_kitti, _read_kitti, _kitti_cameras, usual_pair=_kitti_pair)
