"""The `SN*.conf` of Stereolabs' ZED cameras: both raw lenses, once for each video mode."""

import numpy as np

from stereo.geometry.cameras import Camera, Lens, Size, pose_matrix
from stereo.geometry.formats.format import Format, read_intrinsics
from stereo.geometry.sizes import has_size
from stereo.io.fields import Fields
from stereo.io.images import describe_size
from stereo.io.opencv import cv2

_SIDES = "LEFT", "RIGHT"
_SIZES = {
    "4K": (3840, 2160),
    "QHDPLUS": (3200, 1800),
    "2K": (2208, 1242),
    "FHD1200": (1920, 1200),
    "FHD": (1920, 1080),
    "HD": (1280, 720),
    "SVGA": (960, 600),
    "VGA": (672, 376),
}


def _modes(fields: Fields) -> list[str]:
    return [mode for mode in _SIZES if fields.find(f"LEFT_CAM_{mode}.fx")]


def _choose_mode(fields: Fields, size: Size) -> str:
    modes = _modes(fields)
    fitting = [mode for mode in modes if _SIZES[mode] == size] or [
        mode for mode in modes if has_size(_SIZES[mode], size, resized=True)
    ]
    if len(fitting) != 1:
        # Modes of one shape see different parts of the sensor, so none can stand for another.
        sizes = ", ".join(f"{describe_size(_SIZES[mode])} ({mode})" for mode in modes)
        raise fields.error(
            f"is for images of {sizes}, but these are {describe_size(size)}. Give each view at "
            "its recorded size, or delete the other modes' sections from a copy of the file."
        )
    return fitting[0]


def _lens(fields: Fields, side: str, mode: str) -> Lens:
    prefix = f"{side}_CAM_{mode}."
    matrix = read_intrinsics(fields, prefix)
    # Newer cameras have a fuller model, which holds for all modes.
    if fields.group(f"{side}_DISTO.", "k1 k2", default=0).any():
        prefix = f"{side}_DISTO."
    if fields.find(f"{prefix}k4") and not fields.find(f"{prefix}p1", f"{prefix}k5"):
        return Lens(matrix, fields.group(prefix, "k1 k2 k3 k4"), "fisheye")
    optional = fields.group(prefix, "p1 p2 k3 k4 k5 k6", default=0)
    return Lens(matrix, np.concatenate([fields.group(prefix, "k1 k2"), optional]), "pinhole")


def _right_pose(fields: Fields, mode: str) -> np.ndarray:
    """RX, CV and RZ are the rotation vector of OpenCV's R, and -Baseline, TY and TZ are its T."""
    turn = fields.group("STEREO.", f"RX_{mode} CV_{mode} RZ_{mode}")
    suffix = f"_{mode}" if fields.find(f"STEREO.TY_{mode}") else ""
    ty, tz = fields.group("STEREO.", f"TY{suffix} TZ{suffix}", default=0)
    translation = np.array([-fields.number("STEREO.Baseline"), ty, tz])
    if translation[0] >= 0:
        raise fields.error("has no positive Baseline. Download the camera's file again.")
    return pose_matrix(cv2.Rodrigues(turn)[0], translation)


def _read_camera(fields: Fields, number: int, size: Size) -> Camera:
    side, mode = _SIDES[number], _choose_mode(fields, size)
    pose = _right_pose(fields, mode) if number else np.eye(4)
    return Camera(f"{side}_CAM_{mode}", _SIZES[mode], _lens(fields, side, mode), pose)


FORMAT = Format("ZED", "mm", _modes, _read_camera)
