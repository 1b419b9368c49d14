"""KITTI: `P0` to `P3` of 2012 and odometry, and `calib_cam_to_cam.txt` of 2015 and the raw data."""

import numpy as np

from stereo.geometry.cameras import Camera, Size
from stereo.geometry.formats.format import (
    Format,
    checked_camera_matrix,
    read_camera_matrix,
    read_lens,
    read_rotation,
    read_size,
)
from stereo.io.fields import Fields
from stereo.io.images import is_colour


def _recognises(fields: Fields) -> bool:
    # Not by P1 or P2, which are OpenCV's names too.
    return any(map(fields.text, ("P0", "P3", "P_rect_00", "P_rect_02", "K_00")))


def _cameras(fields: Fields) -> list[int]:
    return [number for number in range(4) if fields.find(f"P{number}", f"P_rect_0{number}")]


def _read_camera(fields: Fields, number: int, _size: Size) -> Camera:
    name, suffix = f"camera {number}", f"_0{number}"
    field = fields.find(f"P{number}") or f"P_rect{suffix}"
    projection = read_camera_matrix(fields, field, 4)
    rectified_size = read_size(fields, f"S_rect{suffix}")
    if not fields.find(f"K{suffix}"):
        return Camera(name, rectified_size, projection=projection, projection_field=field)
    matrix = fields.matrix(f"K{suffix}", 3, 3)
    matrix[2, 2] = matrix[2, 2] or 1  # KITTI-360 has a 0 there.
    return Camera(
        name,
        read_size(fields, f"S{suffix}"),
        read_lens(
            fields, checked_camera_matrix(fields, f"K{suffix}", matrix), f"D{suffix}", "pinhole"
        ),
        rotation=read_rotation(fields, f"R_rect{suffix}"),
        projection=projection,
        projection_field=field,
        rectified_size=rectified_size,
    )


def _usual_pair(fields: Fields, image: np.ndarray) -> tuple[int, int] | None:
    if len(_cameras(fields)) == 2:
        return None
    return (2, 3) if is_colour(image) else (0, 1)


FORMAT = Format("KITTI", "m", _recognises, _read_camera, _cameras, usual_pair=_usual_pair)
