"""Basalt's `calibration.json`: raw cameras, each placed on an IMU."""

from itertools import count, takewhile

import numpy as np

from stereo.geometry.cameras import Camera, Lens, Size, pose_matrix
from stereo.geometry.formats.format import Format, read_intrinsics, unknown_model
from stereo.io.fields import Fields
from stereo.io.opencv import cv2

_MODELS = {
    "pinhole": ("pinhole", ""),
    "pinhole-radtan8": ("pinhole", "k1 k2 p1 p2 k3 k4 k5 k6"),
    "kb4": ("fisheye", "k1 k2 k3 k4"),
}
_ROUNDING = 2e-3


def _cameras(fields: Fields) -> list[int]:
    return list(takewhile(lambda n: fields.find(f"value0.intrinsics.{n}.camera_type"), count()))


def _lens(fields: Fields, number: int) -> Lens:
    kind = fields.text(f"value0.intrinsics.{number}.camera_type") or ""
    if kind not in _MODELS:
        raise unknown_model(fields, kind, "Basalt's option --cam-types kb4 kb4")
    (model, coefficients), prefix = _MODELS[kind], f"value0.intrinsics.{number}.intrinsics."
    return Lens(read_intrinsics(fields, prefix), fields.group(prefix, coefficients), model)


def _camera_to_imu(fields: Fields, number: int) -> np.ndarray:
    name = f"value0.T_imu_cam.{number}"
    quaternion = fields.group(f"{name}.", "qx qy qz qw")
    if abs(np.linalg.norm(quaternion) - 1) > _ROUNDING:
        raise fields.error(f"has no unit quaternion in {name}. Look for a mistyped number.")
    sine = np.linalg.norm(quaternion[:3])
    turn = quaternion[:3] / (sine or 1) * 2 * np.arctan2(sine, quaternion[3])
    return pose_matrix(cv2.Rodrigues(turn)[0], fields.group(f"{name}.", "px py pz"))


def _read_camera(fields: Fields, number: int, _size: Size) -> Camera:
    sides = fields.whole_numbers("value0.resolution", 2 * len(_cameras(fields)), least=1)
    size = sides[2 * number], sides[2 * number + 1]
    pose = np.linalg.inv(_camera_to_imu(fields, number))
    return Camera(f"camera {number}", size, _lens(fields, number), pose)


FORMAT = Format("Basalt", "m", _cameras, _read_camera, _cameras)
