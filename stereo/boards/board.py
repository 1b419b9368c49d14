"""A calibration board, and where an image shows its corners."""

import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from stereo._utils.spelling import by_caller, option
from stereo.errors import InputError

_SIDES = range(3, 101)
_LARGEST_SQUARE = 1.0  # Metres. More is a number of millimetres.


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
        kind = (
            "ChArUco board of {} x {} squares"
            if self.marker
            else "chessboard of {} x {} inner corners"
        )
        return kind.format(self.columns, self.rows)


def spacings(pixels: np.ndarray) -> np.ndarray:
    """For each of the points (N, 2), the distance to the nearest other one."""
    x, y = pixels.T
    return np.partition(np.hypot(x[:, None] - x, y[:, None] - y), 1, axis=1)[:, 1]
