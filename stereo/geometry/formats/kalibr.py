"""Kalibr's `camchain.yaml`, and EuRoC's `sensor.yaml`, which names a lens in the same way.

Kalibr places each raw camera relative to the one before it, or to an IMU.
"""

from itertools import takewhile

import numpy as np

from stereo.geometry.cameras import Camera, Lens, Size, camera_matrix
from stereo.geometry.formats.format import (
    Format,
    checked_camera_matrix,
    read_lens,
    read_pose,
    read_size,
    unknown_model,
)
from stereo.io.fields import Fields

_MAX_CAMERAS = 64


def _read_lens(fields: Fields, prefix: str, coefficients: str) -> Lens:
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


def _cameras(fields: Fields) -> list[int]:
    return list(takewhile(lambda n: fields.find(f"cam{n}.intrinsics"), range(_MAX_CAMERAS)))


def _read_camera(fields: Fields, number: int, _size: Size) -> Camera:
    name = f"cam{number}"
    lens = _read_lens(fields, f"{name}.", "distortion_coeffs")
    return Camera(name, read_size(fields, f"{name}.resolution"), lens, _pose(fields, number))


def _pose(fields: Fields, number: int) -> np.ndarray:
    if not fields.find("cam1.T_cn_cnm1") and fields.find("cam0.T_cam_imu", "cam0.T_imu_cam"):
        if camera_to_imu := fields.find(f"cam{number}.T_imu_cam"):  # As OpenVINS has it.
            return np.linalg.inv(read_pose(fields, camera_to_imu))
        return read_pose(fields, f"cam{number}.T_cam_imu")
    pose = np.eye(4)
    for link in range(1, number + 1):
        pose = read_pose(fields, f"cam{link}.T_cn_cnm1") @ pose
    return pose


FORMAT = Format("Kalibr", "m", _cameras, _read_camera, _cameras)


def _read_euroc(fields: Fields, _number: int, _size: Size) -> Camera:
    """One raw camera, placed on the vehicle's body."""
    lens = _read_lens(fields, "", "distortion_coefficients")
    camera_to_body = read_pose(fields, "T_BS")
    return Camera(
        fields.source, read_size(fields, "resolution"), lens, np.linalg.inv(camera_to_body)
    )


EUROC = Format("EuRoC", "m", lambda fields: fields.find("T_BS"), _read_euroc, file_per_camera=True)
