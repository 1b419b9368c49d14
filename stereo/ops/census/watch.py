"""What a coarse census match says of a frame, and the marks that follow from it. Private.

The CPU's forms are the definition. On a GPU they would take a hundred launches, so there each of
the three steps is one kernel.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.io.opencv import cv2
from stereo.ops._rows import at_partner
from stereo.result import Status
from stereo.runtime.cuda.kernel import Kernel, dense

_TILT, _WEIGH = (Kernel("census/watch", name) for name in ("tilt", "weigh"))
_MARK = Kernel("census/watch", "mark", alignment=1)
THREADS = 1024

TILT = 0.05  # The slope that `tilt` adds from cell to cell, in mean steps of intensity.
SURE = 0.5  # The confidence that chance matches stay below.
# A pair has this share of its texture matched, or else this correlation. Unrelated views of one
# street reach 0.08 and 0.32.
LEAST_MATCHED, LEAST_CORRELATION = 0.12, 0.42
LEAST_CELLS, _LEAST_PIXELS = 10, 180  # The sure matches that it takes to count as an object.
RADIUS = 2  # Cells: of the window that texture is averaged over, and by which marks grow.
_FAINT = 2.0  # Divided by a cell's side, the share of the mean texture that counts as faint.


class Signs(NamedTuple):
    """What a coarse match says of a pair."""

    is_pair: float
    matched: float
    """The share of the texture that has a sure partner within the range, or nearer."""
    too_far: float
    """The share whose partner lies below the range."""
    nearest: float
    """The largest disparity if that is beyond the range, else NaN."""
    left_checksum: float
    right_checksum: float


@dataclass
class CoarseMatch:
    """Maps (B, h, w) with one value for each square of `cell` pixels a side."""

    views: Tensor
    """(2, B, h, w): the left and the right one, standardised."""
    disparity: Tensor
    """In pixels of the full images. Where no match is sure, it is that of the background."""
    confidence: Tensor
    cell: int

    @cached_property
    def sure(self) -> Tensor:
        """The disparity, but NaN where no match is sure."""
        return self.disparity.where(self.confidence > SURE, math.nan)

    @cached_property
    def texture(self) -> Tensor:
        """(2, B, h, w - 1): the size of the steps along the rows."""
        return self.views.diff().abs_()

    @property
    def faint(self) -> float:
        return _FAINT / min(max(self.cell, 2), 4)

    @cached_property
    def totals(self) -> Tensor:
        """(2, B): the sums of the texture. They also serve as checksums, to spot frozen frames."""
        return self.texture.sum((2, 3))

    def share(self, is_counted: Tensor) -> Tensor:
        """(B,): the left view's share of texture in these cells. Blank parts do not count."""
        counted = (self.texture[0] * is_counted[..., 1:]).sum((1, 2))
        return counted / self.totals[0].clamp(min=1e-9)

    def strong(self) -> Tensor:
        """`sure` without faint texture, such as the blocks of a JPEG, which match each other."""
        nearby = F.avg_pool2d(self.texture[0], 2 * RADIUS + 1, 1, RADIUS)
        least = self.faint * self.texture[0].mean((1, 2), keepdim=True)
        return self.sure[..., 1:].where(nearby > least, math.nan)

    def correlation(self) -> Tensor:
        """(B,): how alike the matched cells are, sure or not. That holds for a pattern too."""
        own, other = self.views.diff()
        other, _ = at_partner(other, self.disparity[..., 1:] / self.cell)
        return F.cosine_similarity(own.flatten(1), other.flatten(1))


def tilt(views: Tensor) -> Tensor:
    """Views (N, 1, h, w) on a slight slope.

    Census sees only noise on a blank surface. Tilted, that looks alike in both views and unlike any
    texture, so a blank box is found by its shape.
    """
    count, _, height, width = views.shape
    if views.is_cuda:
        tilted = views.new_empty(views.shape)
        _TILT(dense(views), tilted, height, width, blocks=count, block=(THREADS, 1))
        return tilted
    slope = TILT * views.diff().abs_().mean((2, 3), keepdim=True)
    return views.addcmul(slope, _ramp(height, width))


def weigh(coarse: CoarseMatch, searched: range) -> tuple[Tensor, Tensor]:
    """The `Signs` (B, 6) of pairs that are matched over this range, and `coarse.sure`."""
    lowest, beyond = searched.start - coarse.cell, searched.stop + coarse.cell / 4
    least = max(LEAST_CELLS, math.ceil(_LEAST_PIXELS / max(coarse.cell, 2) ** 2))
    if coarse.views.is_cuda:
        batch, height, width = coarse.disparity.shape
        signs = coarse.views.new_empty((batch, len(Signs._fields)))
        sure = coarse.views.new_empty((batch, height, width))
        maps = map(dense, (coarse.views, coarse.disparity, coarse.confidence))
        limits = coarse.cell, lowest, beyond, coarse.faint, least
        _WEIGH(*maps, signs, sure, height, width, *limits, blocks=batch, block=(THREADS, 1))
        return signs, sure

    matched, too_far = coarse.share(coarse.sure > lowest), coarse.share(coarse.sure <= lowest)
    is_pair, nearest = matched >= LEAST_MATCHED, torch.full_like(matched, math.nan)
    if not is_pair.all():
        is_pair |= (coarse.correlation() >= LEAST_CORRELATION) & (too_far < LEAST_MATCHED)
    if (coarse.sure > beyond).any():
        # One false mark would stop a robot, so it takes an object that is surely there.
        strong = coarse.strong().nan_to_num(-math.inf)
        has_near = is_pair & ((strong > beyond).sum((1, 2)) >= least)
        nearest = strong.amax((1, 2)).where(has_near, nearest)
    return torch.stack([is_pair, matched, too_far, nearest, *coarse.totals], 1), coarse.sure


def mark(maps: dict[str, Tensor], signs: Tensor, coarse: Tensor, cell: int, last: int) -> None:
    """In the fields of a `Result`, mark what is too near, and empty the frames that are no pair.

    Where the `signs` show something too near, every doubt counts: all that the `coarse` disparity
    puts beyond the range's `last` value, its surroundings, and what the method puts at that value.
    """
    values = {  # Where it is too near, and where there is no pair.
        "disparity": (last, math.nan),
        "confidence": (0, 0),
        "status": (Status.TOO_NEAR.value, Status.NO_DATA.value),
        "uncertainty": (math.inf, math.nan),
        "right_disparity": (None, math.nan),
    }
    disparity = maps["disparity"]
    if disparity.is_cuda:
        maps |= {name: maps[name].contiguous() for name in values if name in maps}
        sizes = *disparity.shape, *coarse.shape[1:], cell, last
        _MARK.elementwise(disparity.numel(), signs, dense(coarse), *map(maps.get, values), *sizes)
        return

    for index, own in enumerate(Signs(*row) for row in signs.tolist()):
        fields = [(maps[name][index], *both) for name, both in values.items() if name in maps]
        if not own.is_pair:
            for field, _, void in fields:
                field.fill_(void)
        elif not math.isnan(own.nearest):
            is_near = _grown((coarse[index] > last + 0.5).numpy(), cell, disparity.shape[1:])
            found = disparity[index].numpy()
            is_near = (is_near | (found > last - 0.5)) & ~np.isnan(found)
            for field, near, _ in fields:
                if near is not None:
                    np.copyto(field.numpy(), near, "unsafe", is_near)


def _grown(cells: np.ndarray, cell: int, size: torch.Size) -> np.ndarray:
    """A mask with its surroundings, for each pixel. The last cells cover the pixels left over."""
    grown = cv2.dilate(cells.view(np.uint8), np.ones((2 * RADIUS + 1,) * 2, np.uint8)).view(bool)
    for axis, side in reversed(list(enumerate(size))):
        grown = grown.take(np.arange(side) // cell, axis, mode="clip")
    return grown


@lru_cache(4)
def _ramp(height: int, width: int) -> Tensor:
    """Steeper downwards, and by no simple ratio, so that no two cells of a window are level."""
    with torch.device("cpu"), torch.inference_mode(False):
        return torch.arange(width) + 1.375 * torch.arange(height)[:, None]
