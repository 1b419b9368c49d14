"""Calibrating a rig from views of a board. This module holds what the finders of all boards share.

`stereo/calibrating.py` is the way through: `views` collects the corners that `unmarked` and
`markers` find, `fitting` chooses among the models of `lenses`, and `result` writes the files.
"""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from stereo._utils.spelling import by_caller, option
from stereo.errors import InputError
from stereo.io.opencv import cv2

_SIDES = range(3, 101)
_LARGEST_SQUARE = 1.0  # Metres. More is a number of millimetres.
_WINDOW = 0.25  # Within this share of the way to the next corner, a corner is refined.
_SMOOTHING = 1.0  # Pixels.
_CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3
SEARCHED_SIDE = 1280  # The detectors are slow on larger images, and miss soft corners there.
NOTHING = np.empty((0, 2))


class Corners(NamedTuple):
    ids: np.ndarray
    """(N,): indices into `Board.points`."""
    pixels: np.ndarray
    """(N, 2) float32."""


@dataclass(frozen=True)
class Board:
    columns: int
    rows: int
    """They count a chessboard's inner corners, a ChArUco's squares, or a grid's tags or circles."""
    square: float
    marker: float | None
    """The sides in metres. A chessboard has no marker."""

    @classmethod
    def checked(cls, board: Any, square: Any, marker: Any = None) -> "Board":
        """`board` is text such as 9x6, or two numbers."""
        text = "x".join(map(str, board)) if isinstance(board, tuple | list) else str(board)
        sides = re.fullmatch(r" *(\d{1,3}) *[xX\u00d7] *(\d{1,3}) *", text)
        if not sides or any(int(side) not in _SIDES for side in sides.groups()):
            raise InputError(
                f"{option('board')} takes columns and rows from {_SIDES[0]} to {_SIDES[-1]}, "
                f"such as 9x6, not {text!r}."
            )
        if not isinstance(square, Real) or not 0 < float(square) <= _LARGEST_SQUARE:
            example = by_caller(command="25mm", python="0.025")
            raise InputError(f"{option('square')} must be a length up to 1 m, such as {example}.")
        if marker is not None and not (
            isinstance(marker, Real) and 0 < float(marker) < float(square)
        ):
            raise InputError(f"{option('marker')} must be a length under {option('square')}.")
        return cls(int(sides[1]), int(sides[2]), float(square), float(marker) if marker else None)

    @property
    def grid(self) -> tuple[int, int]:
        """The columns and rows of inner corners."""
        return (self.columns - 1, self.rows - 1) if self.marker else (self.columns, self.rows)

    @property
    def points(self) -> np.ndarray:
        """(N, 3) float32: the inner corners in metres, row by row."""
        y, x = np.divmod(np.arange(math.prod(self.grid)), self.grid[0])
        return (np.column_stack([x, y, 0 * x]) * self.square).astype(np.float32)

    def __str__(self) -> str:
        if self.marker:
            return f"ChArUco board of {self.columns} x {self.rows} squares"
        return f"chessboard of {self.columns} x {self.rows} inner corners"


class Finder(ABC):
    """Finds one kind of board. Its `str` describes the board that it has found."""

    is_symmetric = False
    """The board looks the same from opposite corners, so two cameras may number it differently."""
    seen = NOTHING
    """(N, 2): where the last image showed a board of this kind, even if not the stated one."""

    def __init__(self, board: Board) -> None:
        self.board = board

    @property
    def points(self) -> np.ndarray:
        """(N, 3) float32: the board's corners in metres, by their ids."""
        return self.board.points

    @abstractmethod
    def find(self, grey: np.ndarray) -> Corners | None: ...

    @abstractmethod
    def mismatch(self) -> str | None:
        """How the board in the images so far differs from the stated one."""

    def __str__(self) -> str:
        return str(self.board)


def spacings(pixels: np.ndarray) -> np.ndarray:
    """For each of the points (N, 2), the distance to the nearest other one."""
    x, y = pixels.T
    return np.partition(np.hypot(x[:, None] - x, y[:, None] - y), 1, axis=1)[:, 1]


def shrunk(grey: np.ndarray, side: int = SEARCHED_SIDE) -> np.ndarray:
    if (scale := side / max(grey.shape)) >= 1:
        return grey
    return cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def in_full(pixels: np.ndarray, searched: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Where the pixels of a resized copy lie in the image."""
    return ((pixels + 0.5) * max(grey.shape) / max(searched.shape) - 0.5).astype(np.float32)


def refined(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Each corner has a window of its own, since a wide lens squeezes the squares at its rim."""
    reaches = (_WINDOW * spacings(pixels)).round().clip(2, max(grey.shape) // 80 + 2).astype(int)
    pixels = pixels.clip(0, np.subtract(grey.shape[::-1], 1)).astype(np.float32)
    # Only the board's part of the image is smoothed, with room for a window that moves.
    x, y, width, height = cv2.boundingRect(pixels)
    margin = 2 * int(reaches.max()) + 8
    origin = np.maximum((x - margin, y - margin), 0)
    part = grey[origin[1] : y + height + margin, origin[0] : x + width + margin]
    smooth = cv2.GaussianBlur(part.astype(np.float32), (0, 0), _SMOOTHING)
    for reach in set(reaches.tolist()):
        starts = (pixels[reaches == reach] - origin).astype(np.float32)
        found = cv2.cornerSubPix(smooth, starts, (reach, reach), (-1, -1), _CONVERGED)
        pixels[reaches == reach] = found.reshape(-1, 2) + origin
    return pixels
