"""Which disparities occur in a pair, from patches compared along whole rows at a coarse scale.

There is no smoothness term, which would erase small near objects. The work is a few dozen tensor
operations and one copy to the host, so it is cheap on a GPU too.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.jit.kernel import ceil_div
from stereo.methods.intensity import to_grey

_NEVER_SHRUNK = 256  # Columns.
_MOST_COLUMNS = 640
_PATCH = 7
_ROW_STEP = 2
_PEAK_RADIUS = 2
_FULL_LEAD = 0.2  # By which a correlation must beat its best rival to get a whole vote.
_VOTERS = 3, 5  # Rows and columns.
_LEAST_VOTES = 8
_LEAST_SHARE = 0.005  # Of the patches. Unrelated views stay below.
_FAINT_ENERGY = 0.002  # Of the mean. Fainter texture, which is mostly noise, is not amplified.
_CPU_CHUNK_BYTES = 2**23  # Stays in the cache.


@dataclass(frozen=True)
class Survey:
    disparities: np.ndarray
    """Ascending: those that were found. Empty if the views have nothing in common."""
    counts: np.ndarray
    """How many patches have each."""
    step: int
    """The pixels between one disparity that can be told and the next."""

    def __bool__(self) -> bool:
        return len(self.disparities) > 0

    def lowest(self, share: float) -> int:
        """The disparity that this share of the patches reaches down to."""
        reached = self.counts.cumsum()
        return int(self.disparities[reached.searchsorted(share * reached[-1])])

    def highest(self, patches: int) -> int:
        """The disparity that this many patches, or all there are, reach up to."""
        reached = self.counts[::-1].cumsum()
        return int(self.disparities[::-1][reached.searchsorted(min(patches, reached[-1]))])


def survey_pair(left: Tensor, right: Tensor, max_bytes: int = _CPU_CHUNK_BYTES) -> Survey:
    """Of all the pairs in two batches (B, C, H, W)."""
    height, width = left.shape[2:]
    step = 1 if width <= _NEVER_SHRUNK else max(2, ceil_div(width, _MOST_COLUMNS))
    columns = width // step - 2 - _PATCH
    if columns < 1 or height // step < _PATCH:
        return Survey(np.empty(0, int), np.empty(0, int), step)

    with torch.autocast(left.device.type, enabled=False):
        slopes = _slopes(left, right, step)
        patches = slopes.unfold(2, _PATCH, _ROW_STEP).unfold(3, _PATCH, 1)
        budget = max_bytes if left.is_cuda else min(max_bytes, _CPU_CHUNK_BYTES)
        bytes_per_row = 4 * len(left) * columns * (columns + 4 * _PATCH**2)
        chunks = [_best_matches(rows) for rows in patches.split(budget // bytes_per_row or 1, 2)]
        shifts, votes = torch.cat(chunks, 2)
        is_supported = _support(shifts, votes) >= _LEAST_VOTES
        # Not bincount or a masked selection, which would each wait for the GPU.
        bins = shifts.flatten().long() + columns
        histogram = bins.new_zeros(2 * columns).index_add_(0, bins, is_supported.flatten().long())

    counts = histogram.cpu().numpy()
    (found,) = np.nonzero(counts * (counts.sum() >= _LEAST_SHARE * shifts.numel()))
    return Survey((found - columns) * step, counts[found], step)


def _slopes(left: Tensor, right: Tensor, step: int) -> Tensor:
    """(2, B, H, W), shrunk. Each is over its surroundings', so no one edge dominates a patch."""
    # Cells that overlap keep a match which lies halfway between two of them.
    shrunk = torch.cat(
        [F.avg_pool2d(to_grey(view), (step, 2 * step), step) for view in (left, right)]
    )
    slopes = (shrunk[..., 2:] - shrunk[..., :-2]).nan_to_num_(0, 0, 0)
    energy = F.avg_pool2d(slopes.square(), 3, 1, 1)
    floor = energy.mean((2, 3), keepdim=True)
    levelled = slopes * energy.add_(floor, alpha=_FAINT_ENERGY).rsqrt_()
    return levelled.view(2, len(left), *slopes.shape[2:])


def _best_matches(patches: Tensor) -> Tensor:
    """For each left patch of (2, B, H, W, 7, 7): its disparity, and its vote from 0 to 1."""
    vectors = patches.flatten(4)
    left, right = (vectors / vectors.norm(dim=4, keepdim=True)).nan_to_num_(0, 0, 0)
    correlations = left @ right.mT
    best, partner = correlations.max(3)
    is_mutual = best == correlations.amax(2).gather(2, partner)

    columns = torch.arange(partner.shape[2], device=partner.device)
    around = torch.arange(-_PEAK_RADIUS, _PEAK_RADIUS + 1, device=partner.device)
    peak = (partner[..., None] + around).clamp_(0, len(columns) - 1)
    lead = best - correlations.scatter_(3, peak, 0.0).amax(3)
    return torch.stack([columns - partner, (lead / _FULL_LEAD).clamp_(0, 1) * is_mutual])


def _support(shifts: Tensor, votes: Tensor) -> Tensor:
    """For each patch (B, H, W), the votes of those around it that have about its disparity."""
    rows, columns = _VOTERS
    framed = F.pad(torch.stack([shifts, votes]), (columns // 2,) * 2 + (rows // 2,) * 2)
    their_shifts, their_votes = framed.unfold(2, rows, 1).unfold(3, columns, 1)
    agrees = (their_shifts - shifts[..., None, None]).abs_() <= 1
    return (their_votes * agrees).sum((3, 4))
