"""Matching a pair several times, at other sizes and upside down, and merging the maps."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, floor

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.learned.proposals import Proposal
from stereo.ops._checks import MAX_DISPARITIES

Match = Callable[[Tensor, range], Proposal]
"""Takes the left and right views as (2 B, 1, H, W), and their range."""

_NEAR_MEDIAN = 2.0  # Pixels.
_LEAST_CONFIDENCE = 1e-3


def match_ensemble(
    match: Callable[..., Proposal],
    images: Tensor,
    disparities: range,
    sizes_and_flips: Sequence[tuple[float, bool]],
) -> Proposal:
    """The weighted mean of the runs near their median. `match` also takes `is_enlarged`."""
    runs, precisions = [], []
    for size, flips in sizes_and_flips:
        at_size = partial(match, is_enlarged=size > 1)
        runs.append(torch.stack(run := match_resized(at_size, images, disparities, size, flips)))
        precisions.append(size * (run.confidence + _LEAST_CONFIDENCE))
    maps = torch.stack(runs, 1)
    is_near = (maps[0] - maps[0].median(0).values).abs() <= _NEAR_MEDIAN
    weights = is_near * torch.stack(precisions).square()
    disparity, confidence = (maps * weights).sum(1) / weights.sum(0)
    return Proposal(disparity.clamp(disparities[0], disparities[-1]), confidence.clamp(max=1))


def match_resized(
    match: Match, images: Tensor, disparities: range, scale: float, flips: bool
) -> Proposal:
    """The maps of the pair at `scale` times its size, brought back to the size that it has."""
    height, width = size = images.shape[2:]
    scale = min(scale, max((MAX_DISPARITIES - 4) / len(disparities), 1))
    columns = max(round(width * scale), 1)
    factor = columns / width
    images = images.flip(2) if flips else images
    if columns != width:
        resized = max(round(height * scale), 1), columns
        images = F.interpolate(images, resized, mode="bicubic" if scale > 1 else "area")
    first, last = floor(disparities[0] * factor), ceil(disparities[-1] * factor)
    maps = torch.stack(match(images, range(first, min(last + 1, first + MAX_DISPARITIES))), 1)
    if columns != width:
        maps = _resized(maps, size, factor)
    disparity, confidence = (maps.flip(2) if flips else maps).unbind(1)
    return Proposal((disparity / factor).clamp(disparities[0], disparities[-1]), confidence)


def _resized(maps: Tensor, size: Sequence[int], factor: float) -> Tensor:
    """Bilinear, except across an outline, where that would give a point in mid-air."""
    smooth, nearest = (F.interpolate(maps, size, mode=m) for m in ("bilinear", "nearest-exact"))
    return smooth.where((smooth - nearest)[:, :1].abs() < max(factor, 1), nearest)
