"""A census match of the shrunk views over a wide range: it sees what a method's own range hides.

A `cell` is the factor by which the views are shrunk. `scan` finds a scene's disparities, and waits
for the GPU. `judge` watches a frame without waiting, in about a tenth of the time of `census`.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo.models.census import Census
from stereo.models.intensity import Intensity, to_grey
from stereo.ops._checks import MAX_DISPARITIES
from stereo.ops.census.watch import LEAST_CELLS, LEAST_MATCHED, CoarseMatch, Signs, tilt, weigh
from stereo.ops.common.standardize import standardize

LEAST_SIDE = 32
"""In a smaller image, finding no match says nothing about the pair."""

_CENSUS = Census()
_CENSUS.configure(None, {"p1": 10, "p2": 50})  # Low penalties keep small objects.
_MOSTLY_MATCHED = 0.6
_SURELY = 5  # A warning takes so many times the cells that widening the range takes.
_FEWEST_CELLS, _MOST_CELLS = 24, 640  # Along the shorter side, and along a row.
_FAR_SHARE = 0.02  # Of the matches. So many at the far end of a scene may be false.
_LANES = 64  # Census rounds its range up to a multiple, so that much is free.
_RGBA = 4


class Scene(NamedTuple):
    """The smallest and the largest disparity of a pair."""

    far: int
    near: int
    surely_near: int
    """`near` errs on the safe side, for a range. This takes more evidence, for a warning."""
    cell: int
    """That of the coarse match, and so about how exact these are, in pixels."""
    is_whole: bool = True
    """If not, much of it has no sure match, and may lie anywhere."""

    def reaches_below(self, disparity: float) -> bool:
        return self.far < disparity - max(self.cell, 2)  # No rectification is perfect.


def choose_cell(shape: torch.Size, wanted: int, spare_bytes: int, on_gpu: bool) -> int:
    """The `wanted` side of a cell, or less for small images, or more for large ones."""
    batch, _, height, width = shape

    def needed(cell: int) -> int:  # The range is at most twice the width.
        return _CENSUS.working_bytes(batch * height * width // cell**2, 2 * width // cell, on_gpu)

    cell = max(min(wanted, min(height, width) // _FEWEST_CELLS), math.ceil(width / _MOST_CELLS))
    while needed(cell) > spare_bytes:
        cell += 1
    return min(cell, max(min(height, width) // 2, 1))


def match_coarsely(left: Tensor, right: Tensor, cell: int, start: int, stop: int) -> CoarseMatch:
    """Of views (B, C, H, W), over at least the disparities from `start` up to `stop`."""
    small = torch.cat([_shrunk(view, cell) for view in (left, right)])
    is_complete = all(not v.is_floating_point() and v.shape[1] != _RGBA for v in (left, right))
    views, known = (standardize(small), None) if is_complete else Intensity.of(small)
    first = max(start // cell, 1 - small.shape[3])
    count = _LANES * math.ceil((stop / cell - first) / _LANES)
    last = min(first + min(count, MAX_DISPARITIES), small.shape[3])
    result = _CENSUS(*Intensity(tilt(views), known).halves(), disp_min=first, disp_max=last)
    both = views[:, 0].unflatten(0, (2, -1))
    return CoarseMatch(both, result.disparity * cell, result.confidence, cell)


def _shrunk(view: Tensor, cell: int) -> Tensor:
    """Grey sums (B, 1, h, w), which are NaN where a pixel has no data."""
    if view.dtype != torch.uint8 or view.shape[1] == _RGBA:
        view = to_grey(view)
    # Whole numbers, in the order in which an array holds them, add several times faster on a CPU.
    total = view.dtype if view.is_floating_point() else torch.int16 if cell < 128 else torch.int32
    rows = view.movedim(1, 3).flatten(2).unfold(1, cell, cell).sum(3, dtype=total)
    # Cells overlap along the row, or fine texture would not match at a shift between two of them.
    size, step = (view.shape[1] * pixels for pixels in (cell + cell // 2, cell))
    return rows.unfold(2, size, step).sum(3, dtype=torch.float32)[:, None]


def scan(left: Tensor, right: Tensor, cell: int) -> Scene | None:
    """Of all pairs of a batch, at any shift. None if the views have nothing in common."""
    height, width = left.shape[2:]
    if min(height, width) < LEAST_SIDE:
        return None
    reach = width * 7 // 8  # Beyond, the views overlap so little that they may match by chance.
    coarse = match_coarsely(left, right, cell, -reach, reach)
    matched = coarse.share(coarse.sure.isfinite())
    found = coarse.strong()[matched >= LEAST_MATCHED].cpu().numpy()
    scene = scene_of(found[np.isfinite(found)], cell, LEAST_CELLS)
    return scene and scene._replace(is_whole=bool(matched.min() >= _MOSTLY_MATCHED))


def scene_of(disparities: np.ndarray, cell: int, least: int) -> Scene | None:
    """From matched points' disparities. A near object needs `least` points, the far end more."""
    if len(disparities) < _SURELY * least:
        return None
    ordered = np.sort(disparities)
    far = ordered[max(int(_FAR_SHARE * len(ordered)), least)]
    return Scene(round(far), round(ordered[-least]), round(ordered[-_SURELY * least]), cell)


def judge(left: Tensor, right: Tensor, cell: int, searched: range) -> tuple[Tensor, Tensor, Tensor]:
    """The `Signs` of views (B, C, H, W) for that range, and two coarse maps of their disparity.

    The first has NaN where no match is sure, and the second is dense.
    """
    width = left.shape[3]
    start = min(searched.start - 4 * cell, -(width // 6))  # Far enough to tell swapped views.
    stop = max(searched.stop + width // 4, width * 5 // 8)
    coarse = match_coarsely(left, right, cell, start, stop)
    signs, sure = weigh(coarse, searched)
    # The same image twice matches perfectly, and would pass for free space up to infinity.
    signs[:, Signs._fields.index("is_pair")].mul_(torch.ne(*coarse.views).flatten(1).any(1))
    return signs, sure, coarse.disparity


def fits_range(signs: Signs) -> bool:
    is_matched = signs.matched > LEAST_MATCHED and signs.too_far < _FAR_SHARE
    return is_matched and math.isnan(signs.nearest)
