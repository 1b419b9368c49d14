"""ROS's images and camera_info, as rclpy or rosbags give them. Neither is imported."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from stereo.errors import InputError
from stereo.geometry.calibration import Calibration
from stereo.geometry.reading import read_calibration
from stereo.io.fields import Fields
from stereo.io.images import decode_image, demosaic
from stereo.io.opencv import cv2

_BAYER = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)(?:8|16)")
# For each layout its channels, and the conversion to RGB. Alpha goes: drivers use it as padding.
_LAYOUTS = {
    "mono": (1, None),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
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
        # As in "bayer_rggb8; jpeg compressed mono8": the encoding that the image had, and the
        # one that it was converted to for compressing, if any. A converted mosaic is none any more.
        encoding, _, compression = message.format.partition(";")
        encoding = compression.partition("compressed")[2].strip() or encoding.strip()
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
    channels, conversion = layout
    pixels = _pixels(message, channels, int(parts[2]), source)
    if conversion is not None:
        return cv2.cvtColor(pixels, conversion)
    return (pixels[..., 0] if channels == 1 else pixels).copy()  # The message's are read-only.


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


def is_calibrated(camera_info: Any, has_pose: bool) -> bool:
    """The driver of an uncalibrated camera publishes zeros. With a pose, K can stand in for P."""
    return any(_numbers(camera_info, "p")) or (has_pose and _numbers(camera_info, "k")[0] > 0)


@dataclass(frozen=True)
class CameraInfos:
    """What two cameras' camera_info messages say. Equal for as long as that stays the same."""

    topics: tuple[str, ...]
    entries: tuple[tuple[tuple[str, str], ...], ...]
    """For each camera, names and values as a calibration file has them."""
    is_rectified: bool

    @classmethod
    def of(
        cls,
        messages: Sequence[Any],
        topics: Sequence[str],
        is_rectified: bool,
        transforms: Sequence[Any] = (),
    ) -> "CameraInfos":
        """The left camera comes first. `transforms` are the poses in a RealSense's recording."""
        entries = tuple(_entries(*camera) for camera in zip_longest(messages, transforms))
        return cls(tuple(topics), entries, is_rectified)

    def calibration(self, image: np.ndarray, **options: Any) -> Calibration:
        """The arguments are those of `read_calibration`."""
        files = map(Fields, self.topics, self.entries)
        return read_calibration(*files, image=image, **{"rectified": self.is_rectified, **options})


def _entries(info: Any, transform: Any) -> tuple[tuple[str, str], ...]:
    names = "width", "height", "distortion_model", "binning_x", "binning_y"
    values = {name: getattr(info, name) for name in names}
    values["header.frame_id"] = info.header.frame_id
    for name in ("width", "height", "x_offset", "y_offset"):
        values[f"roi.{name}"] = getattr(info.roi, name)
    for name in "dkrp":
        values[name] = _numbers(info, name)
    if transform is not None:
        values["realsense.translation"] = [float(getattr(transform.translation, n)) for n in "xyz"]
        values["realsense.rotation"] = [float(getattr(transform.rotation, n)) for n in "xyzw"]
    return tuple((name, str(value)) for name, value in values.items())


def _numbers(info: Any, name: str) -> list[float]:
    values = getattr(info, name if hasattr(info, name) else name.upper())  # As ROS 1 spells it.
    return [float(value) for value in values]
