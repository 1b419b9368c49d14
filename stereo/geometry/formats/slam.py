"""The calibrations of SLAM and odometry programs.

Kalibr's `camchain.yaml` places each camera relative to the one before it, or to an IMU. EuRoC's
`sensor.yaml` names a lens in the same way. Basalt's `calibration.json` places each on an IMU.
ORB-SLAM's settings hold two raw cameras, or one rectified view and a baseline.
"""

from itertools import count, takewhile

import numpy as np

from stereo.geometry.cameras import (
    Camera,
    Lens,
    Size,
    camera_matrix,
    pose_matrix,
    projection_matrix,
    rotation_of,
)
from stereo.geometry.formats import ROUNDING, CalibrationFile, Format, opencv

_BASALT_MODELS = {
    "pinhole": ("pinhole", None),
    "pinhole-radtan8": ("pinhole", "k1 k2 p1 p2 k3 k4 k5 k6"),
    "kb4": ("fisheye", "k1 k2 k3 k4"),
}

_ORB_NAMES = "Camera.type", "Camera.bf", "Camera.fps", "Stereo.b", "Stereo.T_c1_c2"


def _kalibr_lens(fields: CalibrationFile, prefix: str, coefficients: str) -> Lens:
    projection = fields.text(f"{prefix}camera_model") or "pinhole"
    if projection.lower() != "pinhole":
        raise fields.unknown_model(projection, "pinhole-radtan, or with pinhole-equi for a fisheye")
    name = f"{prefix}intrinsics"
    matrix = fields.checked_camera_matrix(name, camera_matrix(*fields.numbers(name, 4)))
    lens = fields.lens(matrix, prefix + coefficients, fields.text(f"{prefix}distortion_model"))
    # Stricter than OpenCV, so that a decimal comma cannot pass for a fifth coefficient.
    fields.numbers(prefix + coefficients, 4, 0)
    return lens


def _kalibr_cameras(fields: CalibrationFile) -> list[int]:
    return list(takewhile(lambda n: fields.find(f"cam{n}.intrinsics"), count()))


def _read_kalibr(fields: CalibrationFile, number: int, _size: Size) -> Camera:
    name = f"cam{number}"
    lens = _kalibr_lens(fields, f"{name}.", "distortion_coeffs")
    return Camera(name, fields.size(f"{name}.resolution"), lens, _kalibr_pose(fields, number))


def _kalibr_pose(fields: CalibrationFile, number: int) -> np.ndarray:
    if not fields.find("cam1.T_cn_cnm1") and fields.find("cam0.T_cam_imu", "cam0.T_imu_cam"):
        if camera_to_imu := fields.find(f"cam{number}.T_imu_cam"):  # As OpenVINS has it.
            return np.linalg.inv(fields.pose(camera_to_imu))
        return fields.pose(f"cam{number}.T_cam_imu")
    pose = np.eye(4)
    for link in range(1, number + 1):
        pose = fields.pose(f"cam{link}.T_cn_cnm1") @ pose
    return pose


KALIBR = Format("Kalibr", "m", _kalibr_cameras, _read_kalibr, _kalibr_cameras)


def _read_euroc(fields: CalibrationFile, _number: int, _size: Size) -> Camera:
    """One raw camera, placed on the vehicle's body."""
    lens = _kalibr_lens(fields, "", "distortion_coefficients")
    camera_to_body = fields.pose("T_BS")
    return Camera(fields.source, fields.size("resolution"), lens, np.linalg.inv(camera_to_body))


EUROC = Format("EuRoC", "m", lambda fields: fields.find("T_BS"), _read_euroc, file_per_camera=True)


def _basalt_cameras(fields: CalibrationFile) -> list[int]:
    return list(takewhile(lambda n: fields.find(f"value0.intrinsics.{n}.camera_type"), count()))


def _basalt_lens(fields: CalibrationFile, number: int) -> Lens:
    kind = fields.text(f"value0.intrinsics.{number}.camera_type") or ""
    if kind not in _BASALT_MODELS:
        raise fields.unknown_model(kind, "Basalt's option --cam-types kb4 kb4")
    (model, coefficients), prefix = _BASALT_MODELS[kind], f"value0.intrinsics.{number}.intrinsics."
    distortion = fields.group(prefix, coefficients) if coefficients else np.zeros(4)
    return Lens(fields.intrinsics(prefix), distortion, model)


def _camera_to_imu(fields: CalibrationFile, number: int) -> np.ndarray:
    name = f"value0.T_imu_cam.{number}"
    quaternion = fields.group(f"{name}.", "qx qy qz qw")
    if abs(np.linalg.norm(quaternion) - 1) > ROUNDING:
        raise fields.error(f"has no unit quaternion in {name}. Look for a mistyped number.")
    return pose_matrix(rotation_of(quaternion), fields.group(f"{name}.", "px py pz"))


def _read_basalt(fields: CalibrationFile, number: int, _size: Size) -> Camera:
    sides = fields.whole_numbers("value0.resolution", 2 * len(_basalt_cameras(fields)), least=1)
    size = sides[2 * number], sides[2 * number + 1]
    pose = np.linalg.inv(_camera_to_imu(fields, number))
    return Camera(f"camera {number}", size, _basalt_lens(fields, number), pose)


BASALT = Format("Basalt", "m", _basalt_cameras, _read_basalt, _basalt_cameras)


def _is_orb(fields: CalibrationFile) -> bool:
    has_camera = fields.find("Camera1.fx", "Camera.fx") and fields.find(*_ORB_NAMES)
    return bool(has_camera and (fields.find("LEFT.K") or not opencv.FORMAT.recognises(fields)))


def _orb_prefix(fields: CalibrationFile) -> str:
    return "Camera1." if fields.find("Camera1.fx") else "Camera."


def _orb_is_raw(fields: CalibrationFile) -> bool:
    return bool(fields.find("Camera2.fx")) and _orb_kind(fields).lower() != "rectified"


def _orb_kind(fields: CalibrationFile) -> str:
    return fields.text("Camera.type") or "PinHole"


def _orb_cameras(fields: CalibrationFile) -> list[int]:
    if _orb_is_raw(fields) or fields.find("LEFT.K"):
        return [1, 2]
    # An RGB-D camera's settings have a baseline too, but one that no two images have.
    has_depth_map = fields.find("RGBD.DepthMapFactor", "DepthMapFactor")
    return [1, 2] if fields.find("Stereo.b", "Camera.bf") and not has_depth_map else [1]


def _orb_lens(fields: CalibrationFile, prefix: str) -> Lens:
    matrix, kind = fields.intrinsics(prefix), _orb_kind(fields)
    if kind.lower() == "kannalabrandt8":
        return Lens(matrix, fields.group(prefix, "k1 k2 k3 k4"), "fisheye")
    if kind.lower() != "pinhole":
        raise fields.unknown_model(kind, "PinHole, or with KannalaBrandt8 for a fisheye")
    required = fields.group(prefix, "k1 k2 p1 p2", None if fields.find(f"{prefix}k1") else 0)
    return Lens(matrix, np.append(required, fields.group(prefix, "k3", default=0)), "pinhole")


def _read_orb(fields: CalibrationFile, number: int, size: Size) -> Camera:
    if fields.find("LEFT.K"):
        return opencv.FORMAT.read_camera(fields, number, size)
    name, stated_size = f"camera {number}", fields.size()
    if _orb_is_raw(fields):
        if number == 1:
            return Camera(name, stated_size, _orb_lens(fields, _orb_prefix(fields)), np.eye(4))
        to_left = fields.pose("Tlr", 3) if fields.find("Tlr") else fields.pose("Stereo.T_c1_c2")
        return Camera(name, stated_size, _orb_lens(fields, "Camera2."), np.linalg.inv(to_left))
    matrix = fields.intrinsics(_orb_prefix(fields))
    if fields.find("Stereo.b"):
        baseline = fields.number("Stereo.b")
    else:
        baseline = fields.number("Camera.bf") / matrix[0, 0]
    return Camera(name, stated_size, projection=projection_matrix(matrix, (number - 1) * baseline))


ORB_SLAM = Format("ORB-SLAM", "m", _is_orb, _read_orb, _orb_cameras)
