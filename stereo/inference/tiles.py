"""Cuts an image into overlapping windows of one size, and joins their maps with no seam."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from stereo.runtime.cuda.kernel import ceil_div

_GRID = 4  # Windows start on its multiples, so that they are halved twice as the whole image is.
# From the best down: pixels of context, and whether to add all that can occlude a kept pixel.
_OVERLAPS = ((64, True), (64, False), (48, False), (32, False), (24, False), (16, False))
_FAIR_WORK, _MOST_WORK = 3, 16  # Pixels that are matched for each one that is kept.

_SAME_SURFACE = 3  # Pixels. The mean of disparities farther apart would be a point in mid-air.
_LEAST_CONFIDENCE = 0.05
_EDGE_POWER = 0.25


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


def best_tiles(height: int, width: int, disparities: range, most_pixels: int) -> Tiles | None:
    """Those with the most context at a fair cost; failing that, with the least that will do."""
    to_the_left, to_the_right = max(disparities[-1], 0), max(-disparities[0], 0)
    for overlap, sees_occluders in _OVERLAPS:
        reach = (to_the_left + to_the_right,) * 2 if sees_occluders else (to_the_left, to_the_right)
        across = Margins(overlap + reach[0], overlap + reach[1])
        tiles = cut(height, width, Margins(overlap, overlap), across, most_pixels)
        if tiles and tiles.work <= _FAIR_WORK * height * width:
            return tiles
    return tiles if tiles and tiles.work <= _MOST_WORK * height * width else None


def cut(height: int, width: int, down: Margins, across: Margins, most_pixels: int) -> Tiles | None:
    """None if no window of `most_pixels` has room for its margins."""
    fewest = _count(width, most_pixels // _window(height, height, down), across)
    if fewest is None:
        return None
    best = math.inf, 0, 0
    for columns in range(fewest, max((width - sum(across)) // _GRID, fewest) + 1):
        tile_width = _window(width, columns, across)
        if height * columns * tile_width >= best[0]:
            break  # More columns only add margins.
        if rows := _count(height, most_pixels // tile_width, down):
            work = rows * _window(height, rows, down) * columns * tile_width
            best = min(best, (work, rows, columns))
    _, rows, columns = best
    return Tiles(_spans(height, rows, down), _spans(width, columns, across), min(*down, *across))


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


class Stitcher:
    """Tiles fade into each other where they agree. Where they do not, the surer one wins.

    On a blank wall each tile guesses a little differently, so a plain cut would leave a step.
    """

    def __init__(self, like: Tensor, fade: int) -> None:
        """For maps `like` this float32 (B, H, W). Tiles blend within `fade` pixels of a join."""
        self._weight, self._vote = torch.zeros_like(like), torch.zeros_like(like)
        self.maps: dict[str, Tensor] = {}
        self._fade = fade

    def add(self, tile: dict[str, Tensor], pair: int, rows: Span, columns: Span) -> None:
        """Maps (1, h, w) by their names in a `Result`. Only the disparity is blended."""
        if not self.maps:
            self.maps = {n: torch.zeros_like(self._vote, dtype=m.dtype) for n, m in tile.items()}
        place = pair, rows.window, columns.window
        old, new = self.maps["disparity"][place], tile["disparity"][0]
        weight, vote = self._weight[place], self._vote[place]
        ramp = self._ramp(rows)[:, None] * self._ramp(columns)
        confidence = tile["confidence"][0] + _LEAST_CONFIDENCE
        # A tile is often right close to its edge, so there its confidence counts for more.
        new_weight, new_vote = ramp * confidence, ramp**_EDGE_POWER * confidence

        wins = new_vote > vote
        agrees = ((new - old).abs() <= _SAME_SURFACE) & (weight > 0)
        total = weight + new_weight
        mean = old.lerp(new, new_weight / total)
        for name, whole in self.maps.items():
            whole[place] = tile[name][0].where(wins, whole[place])
        old.copy_(mean.where(agrees, old))
        weight.copy_(total.where(agrees, new_weight.where(wins, weight)))
        vote.copy_((vote + new_vote).where(agrees, vote.maximum(new_vote)))

    def _ramp(self, span: Span) -> Tensor:
        """Along the window: 1/2 at a join, and 0 from `fade` pixels beyond it."""
        window, kept = span
        centres = torch.arange(window.start + 0.5, window.stop, device=self._weight.device)
        start = kept.start if kept.start > window.start else -torch.inf
        stop = kept.stop if kept.stop < window.stop else torch.inf
        depth = torch.minimum(centres - start, stop - centres)
        return (0.5 + depth / (2 * self._fade)).clamp(0, 1)
