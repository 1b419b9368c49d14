"""Frames that hold both views, as one-cable stereo cameras deliver them."""

import numpy as np

from stereo.errors import InputError
from stereo.io.images import describe_size

_AXES = {"side-by-side": (1, "width"), "top-bottom": (0, "height")}


def split_views(frame: np.ndarray, layout: str, source: object) -> list[np.ndarray]:
    """The left and right half of a side-by-side frame, or the upper and lower of a top-bottom."""
    axis, side = _AXES[layout]
    if frame.shape[axis] % 2:
        raise InputError(
            f"{source} is {describe_size(frame)}, and an odd {side} cannot be halved into a "
            f"{layout} pair. Cut away the border or the dividing line."
        )
    return [np.ascontiguousarray(half) for half in np.split(frame, 2, axis)]
