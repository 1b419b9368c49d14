"""Which pair's range a frame is matched over.

A frame's guide is the key frame that starts its block, if it still looks like that; else the frame
itself. Nothing else counts, so neither resuming nor sharing the frames can change a result.
"""

import threading
from collections.abc import Callable

import numpy as np

from stereo.errors import FileError, InputError
from stereo.io.images import colours_over_black
from stereo.io.opencv import cv2
from stereo.sequences.frames import Frame
from stereo.sequences.inputs import Views

_THUMBNAIL_SIZE = 32, 24
_SAMPLES_A_SIDE = 256
_LEAST_CORRELATION = 0.9


class KeyFrame:
    """Read at most once, by the first thread that needs it."""

    def __init__(self, frame: Frame, load: Callable[[Frame], Views]) -> None:
        self.frame, self._load = frame, load
        self._views: Views | None = None
        self._lock = threading.Lock()

    def views(self) -> Views:
        with self._lock:
            self._views = self._views or self._load(self.frame)
            return self._views

    def guide_for(self, views: Views) -> Views:
        try:
            own = self.views()
        except (InputError, FileError):  # Reported when it is the key frame's turn.
            return views
        return own if looks_alike(own[0], views[0]) else views


def looks_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two images show about the same, whatever their exposure. Blank ones never do."""
    if first.shape[:2] != second.shape[:2]:
        return False
    a, b = _thumbnail(first), _thumbnail(second)
    return bool(a @ b > _LEAST_CORRELATION * np.linalg.norm(a) * np.linalg.norm(b))


def _thumbnail(image: np.ndarray) -> np.ndarray:
    step = max(min(image.shape[:2]) // _SAMPLES_A_SIDE, 1)
    grey = colours_over_black(image[::step, ::step]).mean(axis=2)
    small = cv2.resize(grey - grey.mean(), _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    return small.ravel()
