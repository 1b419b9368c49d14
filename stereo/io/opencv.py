"""The one place that imports OpenCV, so that a broken installation gets one line of advice."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from stereo.errors import DependencyError

try:
    import cv2
except ImportError as error:
    raise DependencyError(
        f"OpenCV cannot be loaded ({error}). Without a desktop's libraries, such as libGL, run: "
        "pip uninstall -y opencv-python && pip install --force-reinstall opencv-python-headless"
    ) from error

__all__ = ["cv2", "silenced", "swap_red_and_blue"]

_SILENT = 0
_levels_lock = threading.Lock()
_saved_levels: list[int] = []


@contextmanager
def silenced() -> Iterator[None]:
    """Keep OpenCV's log off standard error, for calls whose failure we report ourselves."""
    log: Any = getattr(cv2.utils, "logging", cv2)  # Where earlier releases have these functions.
    # The level is global. With a stack, the last thread to leave restores what the first found.
    with _levels_lock:
        _saved_levels.append(log.getLogLevel())
        log.setLogLevel(_SILENT)
    try:
        yield
    finally:
        with _levels_lock:
            log.setLogLevel(_saved_levels.pop())


def swap_red_and_blue(image: np.ndarray) -> np.ndarray:
    """Between our RGB(A) and OpenCV's BGR(A); grey passes through."""
    if image.ndim == 2:
        return image
    return cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
