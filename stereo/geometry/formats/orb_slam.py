"""The settings of ORB-SLAM3, and their older form, which ORB-SLAM2 shares."""

import numpy as np

from stereo.geometry.cameras import Camera, Lens, Size, projection_matrix
from stereo.geometry.formats import (
    Format,
    opencv,
    read_intrinsics,
    read_pose,
    read_size,
    unknown_model,
)
from stereo.io.fields import Fields

_OWN_NAMES = "Camera.type", "Camera.bf", "Camera.fps", "Stereo.b", "Stereo.T_c1_c2"


def _recognises(fields: Fields) -> bool:
    has_camera = fields.find("Camera1.fx", "Camera.fx") and fields.find(*_OWN_NAMES)
    return bool(has_camera and (fields.find("LEFT.K") or not opencv.FORMAT.recognises(fields)))


def _first(fields: Fields) -> str:
    return "Camera1." if fields.find("Camera1.fx") else "Camera."


def _is_raw(fields: Fields) -> bool:
    return bool(fields.find("Camera2.fx")) and _kind(fields).lower() != "rectified"


def _kind(fields: Fields) -> str:
    return fields.text("Camera.type") or "PinHole"


def _cameras(fields: Fields) -> list[int]:
    if _is_raw(fields) or fields.find("LEFT.K"):
        return [1, 2]
    # An RGB-D camera's settings have a baseline too, but one that no two images have.
    has_depth_map = fields.find("RGBD.DepthMapFactor", "DepthMapFactor")
    return [1, 2] if fields.find("Stereo.b", "Camera.bf") and not has_depth_map else [1]


def _lens(fields: Fields, prefix: str) -> Lens:
    matrix, kind = read_intrinsics(fields, prefix), _kind(fields)
    if kind.lower() == "kannalabrandt8":
        return Lens(matrix, fields.group(prefix, "k1 k2 k3 k4"), "fisheye")
    if kind.lower() != "pinhole":
        raise unknown_model(fields, kind, "PinHole, or with KannalaBrandt8 for a fisheye")
    required = fields.group(prefix, "k1 k2 p1 p2", None if fields.find(f"{prefix}k1") else 0)
    return Lens(matrix, np.append(required, fields.group(prefix, "k3", default=0)), "pinhole")


def _right_to_left(fields: Fields) -> np.ndarray:
    if fields.find("Tlr"):
        return read_pose(fields, "Tlr", rows=3)
    return read_pose(fields, "Stereo.T_c1_c2")


def _read_camera(fields: Fields, number: int, size: Size) -> Camera:
    if fields.find("LEFT.K"):
        return opencv.FORMAT.read_camera(fields, number, size)
    name, stated_size = f"camera {number}", read_size(fields)
    if _is_raw(fields):
        if number == 1:
            return Camera(name, stated_size, _lens(fields, _first(fields)), np.eye(4))
        pose = np.linalg.inv(_right_to_left(fields))
        return Camera(name, stated_size, _lens(fields, "Camera2."), pose)
    matrix = read_intrinsics(fields, _first(fields))
    if fields.find("Stereo.b"):
        baseline = fields.number("Stereo.b")
    else:
        baseline = fields.number("Camera.bf") / matrix[0, 0]
    return Camera(name, stated_size, projection=projection_matrix(matrix, (number - 1) * baseline))


FORMAT = Format("ORB-SLAM", "m", _recognises, _read_camera, _cameras)
