"""The factory calibrations of stereo cameras.

The `SN*.conf` of Stereolabs' ZED has both raw lenses, once for each video mode. The JSON of
Luxonis's OAK has raw cameras by socket, each placed relative to another.
"""

from itertools import count, takewhile

import numpy as np

from stereo.geometry.cameras import Camera, Lens, Size, camera_matrix, has_size, pose_matrix
from stereo.geometry.formats import CalibrationFile, Format
from stereo.io.images import describe_size

_ZED_SIDES = "LEFT", "RIGHT"
_ZED_SIZES = {
    "4K": (3840, 2160),
    "QHDPLUS": (3200, 1800),
    "2K": (2208, 1242),
    "FHD1200": (1920, 1200),
    "FHD": (1920, 1080),
    "HD": (1280, 720),
    "SVGA": (960, 600),
    "VGA": (672, 376),
}

_PERSPECTIVE, _FISHEYE = 0, 1
_NO_SOCKET = -1
# By the calibrated size. The lower of two modes is the middle of the sensor. A calibration at
# 640 x 400 is not listed, since that size is also the 1280 x 800 sensor's, binned.
_OTHER_OAK_MODE = {(1280, 800): (1280, 720), (1280, 720): (1280, 800), (640, 480): (640, 400)}


def _zed_modes(fields: CalibrationFile) -> list[str]:
    return [mode for mode in _ZED_SIZES if fields.find(f"LEFT_CAM_{mode}.fx")]


def _choose_zed_mode(fields: CalibrationFile, size: Size) -> str:
    modes = _zed_modes(fields)
    fitting = [mode for mode in modes if _ZED_SIZES[mode] == size] or [
        mode for mode in modes if has_size(_ZED_SIZES[mode], size, resized=True)
    ]
    if len(fitting) != 1:
        # Modes of one shape see different parts of the sensor, so none can stand for another.
        sizes = ", ".join(f"{describe_size(_ZED_SIZES[mode])} ({mode})" for mode in modes)
        raise fields.error(
            f"is for images of {sizes}, but these are {describe_size(size)}. Give each view at "
            "its recorded size, or delete the other modes' sections from a copy of the file."
        )
    return fitting[0]


def _zed_lens(fields: CalibrationFile, side: str, mode: str) -> Lens:
    prefix = f"{side}_CAM_{mode}."
    matrix = fields.intrinsics(prefix)
    # Newer cameras have a fuller model, which holds for all modes.
    if fields.group(f"{side}_DISTO.", "k1 k2", default=0).any():
        prefix = f"{side}_DISTO."
    if fields.find(f"{prefix}k4") and not fields.find(f"{prefix}p1", f"{prefix}k5"):
        return Lens(matrix, fields.group(prefix, "k1 k2 k3 k4"), "fisheye")
    optional = fields.group(prefix, "p1 p2 k3 k4 k5 k6", default=0)
    return Lens(matrix, np.concatenate([fields.group(prefix, "k1 k2"), optional]), "pinhole")


def _zed_right_pose(fields: CalibrationFile, mode: str) -> np.ndarray:
    """RX, CV and RZ are the rotation vector of OpenCV's R, and -Baseline, TY and TZ are its T."""
    turn = fields.group("STEREO.", f"RX_{mode} CV_{mode} RZ_{mode}")
    suffix = f"_{mode}" if fields.find(f"STEREO.TY_{mode}") else ""
    ty, tz = fields.group("STEREO.", f"TY{suffix} TZ{suffix}", default=0)
    translation = np.array([-fields.number("STEREO.Baseline"), ty, tz])
    if translation[0] >= 0:
        raise fields.error("has no positive Baseline. Download the camera's file again.")
    return pose_matrix(turn, translation)


def _read_zed(fields: CalibrationFile, number: int, size: Size) -> Camera:
    side, mode = _ZED_SIDES[number], _choose_zed_mode(fields, size)
    pose = _zed_right_pose(fields, mode) if number else np.eye(4)
    return Camera(f"{side}_CAM_{mode}", _ZED_SIZES[mode], _zed_lens(fields, side, mode), pose)


ZED = Format("ZED", "mm", _zed_modes, _read_zed)


def _oak_prefixes(fields: CalibrationFile) -> dict[int, str]:
    """By socket. `cameraData` is a list of pairs: a socket, and its camera."""
    pairs = takewhile(lambda pair: fields.find(f"{pair}.0"), (f"cameraData.{n}" for n in count()))
    return {fields.whole_numbers(f"{pair}.0", 1, least=0)[0]: f"{pair}.1." for pair in pairs}


def _oak_pair(fields: CalibrationFile, _image: np.ndarray) -> list[int] | None:
    names = "leftCameraSocket rightCameraSocket"
    sockets = fields.group("stereoRectificationData.", names, default=_NO_SOCKET)
    return None if _NO_SOCKET in sockets else [int(socket) for socket in sockets]


def _oak_lens(fields: CalibrationFile, prefix: str, matrix: np.ndarray) -> Lens:
    kind, coefficients = fields.number(f"{prefix}cameraType"), f"{prefix}distortionCoeff"
    if kind == _FISHEYE:  # Padded to the perspective model's length.
        return Lens(matrix, fields.numbers(coefficients, 14, 4)[:4], "fisheye")
    if kind != _PERSPECTIVE:
        raise fields.unknown_model(f"cameraType {kind:g}", "the perspective or the fisheye model")
    return fields.lens(matrix, coefficients, "pinhole")


def _oak_pose(fields: CalibrationFile, socket: int) -> tuple[int, np.ndarray]:
    """The socket that ends the camera's chain, and the pose from that one's frame."""
    prefixes, to_end = _oak_prefixes(fields), np.eye(4)
    for _ in prefixes:
        link = f"{prefixes[socket]}extrinsics."
        target = int(fields.number(f"{link}toCameraSocket"))
        if target not in prefixes:
            return socket, np.linalg.inv(to_end)
        rotation = fields.rotation(f"{link}rotationMatrix")
        to_end = pose_matrix(rotation, fields.group(f"{link}translation.", "x y z")) @ to_end
        socket = target
    raise fields.error("links its cameras in a circle. Correct toCameraSocket.")


def _read_oak(fields: CalibrationFile, socket: int, size: Size) -> Camera:
    prefix = _oak_prefixes(fields)[socket]
    matrix = fields.camera_matrix(f"{prefix}intrinsicMatrix")
    [width], [height] = (fields.whole_numbers(prefix + n, 1, least=1) for n in ("width", "height"))
    other = _OTHER_OAK_MODE.get((width, height))
    is_as_calibrated = has_size((width, height), size, resized=True)
    if other and has_size(other, size, resized=True) and not is_as_calibrated:
        matrix, height = camera_matrix(1, 1, 0, (other[1] - height) / 2) @ matrix, other[1]
    end, pose = _oak_pose(fields, socket)
    return Camera(
        f"socket {socket}", (width, height), _oak_lens(fields, prefix, matrix), pose, frame=str(end)
    )


OAK = Format(
    "OAK",
    "cm",
    lambda fields: fields.find("cameraData.0.1.intrinsicMatrix"),
    _read_oak,
    lambda fields: sorted(_oak_prefixes(fields)),
    usual_pair=_oak_pair,
)
