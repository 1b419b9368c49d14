"""Matching a pair several times, at other sizes and upside down, and merging the maps."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, floor

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.ops._checks import MAX_DISPARITIES

Match = Callable[[Tensor, Tensor, range], Tensor]
"""From two images (B, C, H, W) and their range to maps (K, B, H, W). These are the disparity,
and perhaps its confidence and its uncertainty."""

_NEAR_MEDIAN = 2.0  # Pixels.
_LEAST_CONFIDENCE = 1e-3


def match_ensemble(
    match: Callable[..., Tensor],
    left: Tensor,
    right: Tensor,
    disparities: range,
    levels: int,
    sizes_and_flips: Sequence[tuple[float, bool]],
) -> Tensor:
    """The weighted mean of the runs near their median. `match` also takes `levels`."""
    runs, precisions = [], []
    for size, flips in sizes_and_flips:
        # For an enlarged pair, a pyramid grows to see as far as before.
        at_size = partial(match, levels=levels + (size > 1 and levels > 1))
        runs.append(match_resized(at_size, left, right, disparities, size, flips))
        precisions.append(size * (runs[-1][1] + _LEAST_CONFIDENCE))
    maps = torch.stack(runs, 1)
    is_near = (maps[0] - maps[0].median(0).values).abs() <= _NEAR_MEDIAN
    weights = is_near * torch.stack(precisions).square()
    disparity, confidence, uncertainty = (maps * weights).sum(1) / weights.sum(0)
    disparity = disparity.clamp(disparities[0], disparities[-1])
    return torch.stack([disparity, confidence.clamp(max=1), uncertainty])


def match_resized(
    match: Match, left: Tensor, right: Tensor, disparities: range, scale: float, flips: bool
) -> Tensor:
    """The maps of the pair at `scale` times its size, brought back to the size that it has."""
    height, width = size = left.shape[2:]
    scale = min(scale, max((MAX_DISPARITIES - 4) / len(disparities), 1))
    columns = max(round(width * scale), 1)
    factor, images = columns / width, torch.cat([left, right])
    images = images.flip(2) if flips else images
    if columns != width:
        resized = max(round(height * scale), 1), columns
        images = F.interpolate(images, resized, mode="bicubic" if scale > 1 else "area")
    first, last = floor(disparities[0] * factor), ceil(disparities[-1] * factor)
    left, right = images.chunk(2)
    maps = match(left, right, range(first, min(last + 1, first + MAX_DISPARITIES)))
    if columns != width:
        maps = _resized(maps, size, factor)
    maps = maps.flip(2) if flips else maps
    disparity = (maps[:1] / factor).clamp(disparities[0], disparities[-1])
    return torch.cat([disparity, maps[1:2], maps[2:] / factor])


def _resized(maps: Tensor, size: Sequence[int], factor: float) -> Tensor:
    """Bilinear, except across an outline, where that would give a point in mid-air."""
    smooth, nearest = (F.interpolate(maps, size, mode=m) for m in ("bilinear", "nearest-exact"))
    return smooth.where((smooth[0] - nearest[0]).abs() < max(factor, 1), nearest)
