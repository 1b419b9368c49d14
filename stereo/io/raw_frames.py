"""Frames as cameras deliver them: with both views in one, or as the sensor's colour mosaic."""

import numpy as np

from stereo.errors import InputError
from stereo.io import jpeg
from stereo.io.decoding import decode_image, reporting_damage
from stereo.io.files import AnyPath, read_bytes
from stereo.io.images import describe_size, unmasked
from stereo.io.opencv import cv2
from stereo.io.options import ReadOptions

_AXES = {"side-by-side": (1, "width"), "top-bottom": (0, "height")}


def read_joined(path: AnyPath, layout: str, options: ReadOptions) -> np.ndarray:
    """A frame for `split_views`. An MPO holds its views apart, and they are joined."""
    content = read_bytes(path)
    frames = [decode_image(content, path, options)]
    with reporting_damage(path):
        if second := jpeg.second_view(content):
            frames.append(decode_image(second, path, options))
            return unmasked(np.ma.concatenate(frames, _AXES[layout][0]))
    return unmasked(frames[0])


def split_views(frame: np.ndarray, layout: str, source: object) -> list[np.ndarray]:
    """The left and right half of a side-by-side frame, or the upper and lower of a top-bottom."""
    axis, side = _AXES[layout]
    if frame.shape[axis] % 2:
        raise InputError(
            f"{source} is {describe_size(frame)}, and an odd {side} cannot be halved into a "
            f"{layout} pair. Cut away the border or the dividing line."
        )
    return [np.ascontiguousarray(half) for half in np.split(frame, 2, axis)]


def demosaic(mosaic: np.ndarray, pattern: str, source: object) -> np.ndarray:
    """RGB at the mosaic's depth. `pattern` is its top left 2 x 2 pixels, row by row, as in rggb."""
    channels = np.atleast_3d(mosaic)[..., :3]  # A video gives grey as three equal channels.
    if (
        mosaic.dtype.kind != "u"
        or min(mosaic.shape[:2]) < 3
        or (channels != channels[..., :1]).any()
    ):
        raise InputError(f"{source} is no Bayer mosaic, which is a grey image of 8 or 16 bits.")
    return cv2.cvtColor(channels[..., 0], getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))
