"""The calibrations of visual-inertial rigs, whose cameras are raw.

Kalibr's `camchain.yaml` places each camera relative to the one before it, or to an IMU. EuRoC's
`sensor.yaml` names a lens in the same way. Basalt's `calibration.json` places each on an IMU.
"""

from itertools import count, takewhile

import numpy as np

from stereo.geometry.cameras import Camera, Lens, Size, camera_matrix, pose_matrix, rotation_of
from stereo.geometry.formats import (
    Format,
    checked_camera_matrix,
    read_intrinsics,
    read_lens,
    read_pose,
    read_size,
    unknown_model,
)
from stereo.io.fields import Fields

_MAX_CAMERAS = 64

_BASALT_MODELS = {
    "pinhole": ("pinhole", ""),
    "pinhole-radtan8": ("pinhole", "k1 k2 p1 p2 k3 k4 k5 k6"),
    "kb4": ("fisheye", "k1 k2 k3 k4"),
}
_ROUNDING = 2e-3


def _kalibr_lens(fields: Fields, prefix: str, coefficients: str) -> Lens:
    projection = fields.text(f"{prefix}camera_model") or "pinhole"
    if projection.lower() != "pinhole":
        raise unknown_model(
            fields, projection, "pinhole-radtan, or with pinhole-equi for a fisheye"
        )
    name = f"{prefix}intrinsics"
    matrix = checked_camera_matrix(fields, name, camera_matrix(*fields.numbers(name, 4)))
    lens = read_lens(
        fields, matrix, prefix + coefficients, fields.text(f"{prefix}distortion_model")
    )
    # Stricter than OpenCV, so that a decimal comma cannot pass for a fifth coefficient.
    fields.numbers(prefix + coefficients, 4, 0)
    return lens


def _kalibr_cameras(fields: Fields) -> list[int]:
    return list(takewhile(lambda n: fields.find(f"cam{n}.intrinsics"), range(_MAX_CAMERAS)))


def _read_kalibr(fields: Fields, number: int, _size: Size) -> Camera:
    name = f"cam{number}"
    lens = _kalibr_lens(fields, f"{name}.", "distortion_coeffs")
    return Camera(name, read_size(fields, f"{name}.resolution"), lens, _kalibr_pose(fields, number))


def _kalibr_pose(fields: Fields, number: int) -> np.ndarray:
    if not fields.find("cam1.T_cn_cnm1") and fields.find("cam0.T_cam_imu", "cam0.T_imu_cam"):
        if camera_to_imu := fields.find(f"cam{number}.T_imu_cam"):  # As OpenVINS has it.
            return np.linalg.inv(read_pose(fields, camera_to_imu))
        return read_pose(fields, f"cam{number}.T_cam_imu")
    pose = np.eye(4)
    for link in range(1, number + 1):
        pose = read_pose(fields, f"cam{link}.T_cn_cnm1") @ pose
    return pose


KALIBR = Format("Kalibr", "m", _kalibr_cameras, _read_kalibr, _kalibr_cameras)


def _read_euroc(fields: Fields, _number: int, _size: Size) -> Camera:
    """One raw camera, placed on the vehicle's body."""
    lens = _kalibr_lens(fields, "", "distortion_coefficients")
    camera_to_body = read_pose(fields, "T_BS")
    return Camera(
        fields.source, read_size(fields, "resolution"), lens, np.linalg.inv(camera_to_body)
    )


EUROC = Format("EuRoC", "m", lambda fields: fields.find("T_BS"), _read_euroc, file_per_camera=True)


def _basalt_cameras(fields: Fields) -> list[int]:
    return list(takewhile(lambda n: fields.find(f"value0.intrinsics.{n}.camera_type"), count()))


def _basalt_lens(fields: Fields, number: int) -> Lens:
    kind = fields.text(f"value0.intrinsics.{number}.camera_type") or ""
    if kind not in _BASALT_MODELS:
        raise unknown_model(fields, kind, "Basalt's option --cam-types kb4 kb4")
    (model, coefficients), prefix = _BASALT_MODELS[kind], f"value0.intrinsics.{number}.intrinsics."
    return Lens(read_intrinsics(fields, prefix), fields.group(prefix, coefficients), model)


def _camera_to_imu(fields: Fields, number: int) -> np.ndarray:
    name = f"value0.T_imu_cam.{number}"
    quaternion = fields.group(f"{name}.", "qx qy qz qw")
    if abs(np.linalg.norm(quaternion) - 1) > _ROUNDING:
        raise fields.error(f"has no unit quaternion in {name}. Look for a mistyped number.")
    return pose_matrix(rotation_of(quaternion), fields.group(f"{name}.", "px py pz"))


def _read_basalt(fields: Fields, number: int, _size: Size) -> Camera:
    sides = fields.whole_numbers("value0.resolution", 2 * len(_basalt_cameras(fields)), least=1)
    size = sides[2 * number], sides[2 * number + 1]
    pose = np.linalg.inv(_camera_to_imu(fields, number))
    return Camera(f"camera {number}", size, _basalt_lens(fields, number), pose)


BASALT = Format("Basalt", "m", _basalt_cameras, _read_basalt, _basalt_cameras)
