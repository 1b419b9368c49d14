"""ROS's images and camera_info, as rclpy or rosbags give them. Neither is imported."""

import re
from typing import Any

import numpy as np

from stereo.errors import InputError
from stereo.io.decoding import decode_image
from stereo.io.fields import Fields
from stereo.io.opencv import cv2
from stereo.io.raw_frames import demosaic

_BAYER = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)(?:8|16)")
_RGB, _BGR = [0, 1, 2], [2, 1, 0]
# For each layout its channels, and those to take. Alpha is left out: drivers use it as padding.
_LAYOUTS: dict[str, tuple[int, int | list[int]]] = {
    "mono": (1, 0),
    "rgb": (3, _RGB),
    "bgr": (3, _BGR),
    "rgba": (4, _RGB),
    "bgra": (4, _BGR),
}
_ALIASES = {
    "8UC1": "mono8",
    "8UC3": "bgr8",
    "8UC4": "bgra8",
    "16UC1": "mono16",
    "16UC3": "bgr16",
    "16UC4": "bgra16",
}
_YUV = {
    **dict.fromkeys(("uyvy", "yuv422"), cv2.COLOR_YUV2RGB_UYVY),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), cv2.COLOR_YUV2RGB_YUYV),
}


def nanoseconds(message: Any) -> int:
    """Its header's stamp."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def decode_message(message: Any, source: str) -> np.ndarray:
    """An Image or a CompressedImage as grey or RGB, at its own depth."""
    if hasattr(message, "format"):
        # As in "bayer_rggb8; jpeg compressed": the encoding that it had before.
        encoding = message.format.partition(";")[0]
        image = decode_image(bytes(message.data), source)
    else:
        encoding = _ALIASES.get(message.encoding, message.encoding)
        image = _decode_raw(message, encoding, source)
    bayer = _BAYER.fullmatch(encoding)
    return demosaic(image, bayer[1], source) if bayer else image


def _decode_raw(message: Any, encoding: str, source: str) -> np.ndarray:
    if encoding in _YUV and message.width % 2 == 0:
        return cv2.cvtColor(_pixels(message, 2, 8, source), _YUV[encoding])
    parts = re.fullmatch(r"(.+?)(8|16)", encoding)
    layout = parts and _LAYOUTS.get("mono" if _BAYER.fullmatch(encoding) else parts[1])
    if not (parts and layout):
        raise InputError(
            f"{source} has the encoding {encoding[:40]!r}. Give mono, RGB, BGR or Bayer images of "
            "8 or 16 bits, or YUV 4:2:2."
        )
    return np.take(_pixels(message, layout[0], int(parts[2]), source), layout[1], axis=2)


def _pixels(message: Any, channels: int, bits: int, source: str) -> np.ndarray:
    """(H, W, C), without the padding at the end of each row."""
    height, width, step = message.height, message.width, message.step
    data, used = np.frombuffer(message.data, np.uint8), width * channels * bits // 8
    if not (0 < used <= step and 0 < height * step <= data.size):
        raise InputError(
            f"{source} states {width} x {height} pixels of {message.encoding} in rows of {step} "
            f"bytes, but holds {data.size} bytes. Check its publisher."
        )
    rows = data[: height * step].reshape(height, step)[:, :used]
    values = rows.view(f"{'>' if message.is_bigendian else '<'}u{bits // 8}")
    return values.astype(f"u{bits // 8}", copy=False).reshape(height, width, channels)


def is_binned(camera_info: Fields) -> bool:
    """Then its images are smaller than the size and the matrices say."""
    return bool(camera_info.find("binning")) and camera_info.number("binning") > 1


def camera_info_fields(message: Any, source: str) -> Fields:
    """A CameraInfo without its header, as if it had been read from a file."""
    values = {name: getattr(message, name) for name in ("width", "height", "distortion_model")}
    for name in ("width", "height", "x_offset", "y_offset"):
        values[f"roi.{name}"] = getattr(message.roi, name)
    for name in "dkrp":  # In upper case in ROS 1.
        numbers = getattr(message, name if hasattr(message, name) else name.upper())
        values[name] = " ".join(repr(float(number)) for number in numbers)
    values["binning"] = max(message.binning_x, message.binning_y, 1)
    return Fields(source, ((name, str(value)) for name, value in values.items()))
