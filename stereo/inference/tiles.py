"""Cuts an image into overlapping windows of one size, with as little repeated work as can be."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from stereo.runtime.cuda.kernel import ceil_div

_GRID = 4  # Windows start on its multiples, so that they are halved twice as the whole image is.


class Span(NamedTuple):
    """A tile along one axis of the image."""

    window: slice
    """What is matched."""
    kept: slice
    """The part that this tile sees best. These parts cover the axis once."""


@dataclass(frozen=True)
class Tiles:
    rows: list[Span]
    columns: list[Span]
    overlap: int
    """The least margin."""

    def __len__(self) -> int:
        return len(self.rows) * len(self.columns)

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of each window."""
        return self.rows[0].window.stop, self.columns[0].window.stop

    @property
    def work(self) -> int:
        height, width = self.size
        return len(self) * height * width


class Margins(NamedTuple):
    """What a window holds beyond the part that is kept, except at the image's own border."""

    before: int
    after: int


def cut(height: int, width: int, down: Margins, along: Margins, most_pixels: int) -> Tiles | None:
    """None if no window of `most_pixels` has room for its margins."""
    fewest = _count(width, most_pixels // _window(height, height, down), along)
    if fewest is None:
        return None
    best = math.inf, 0, 0
    for columns in range(fewest, max((width - sum(along)) // _GRID, fewest) + 1):
        tile_width = _window(width, columns, along)
        if height * columns * tile_width >= best[0]:
            break  # More columns only add margins.
        if rows := _count(height, most_pixels // tile_width, down):
            work = rows * _window(height, rows, down) * columns * tile_width
            best = min(best, (work, rows, columns))
    _, rows, columns = best
    return Tiles(_spans(height, rows, down), _spans(width, columns, along), min(*down, *along))


def _window(length: int, count: int, margins: Margins) -> int:
    """The shortest window of which `count` cover the length, in steps of whole grid cells."""
    cells = max(length - sum(margins), 0) // _GRID
    return length - _GRID * (cells - ceil_div(cells, count))


def _count(length: int, longest: int, margins: Margins) -> int | None:
    """How many windows of at most `longest` cover the length."""
    if longest >= length:
        return 1
    cells = max(length - sum(margins), 0) // _GRID
    cells_in_one = cells - ceil_div(length - longest, _GRID)
    return ceil_div(cells, cells_in_one) if cells_in_one > 0 else None


def _spans(length: int, count: int, margins: Margins) -> list[Span]:
    size = _window(length, count, margins)
    last = (length - size) // _GRID
    starts = [_GRID * (index * last // max(count - 1, 1)) for index in range(count)]
    joins = [(a + size - margins.after + b + margins.before) // 2 for a, b in pairwise(starts)]
    return [
        Span(slice(start, start + size), slice(*kept))
        for start, kept in zip(starts, pairwise([0, *joins, length]), strict=True)
    ]
