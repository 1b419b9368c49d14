"""Matching a pair several times, at other sizes and upside down, and merging the maps."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, floor

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.learned.config import Run
from stereo.ops._checks import MAX_DISPARITIES

Match = Callable[[Tensor, Tensor, range], Tensor]
"""From two images (B, C, H, W) and their range to maps (K, B, H, W). These are the disparity,
and perhaps its confidence and its uncertainty."""

_NEAR_MIDDLE = 2.0  # Pixels.
_LEAST_CONFIDENCE = 1e-3


def match_ensemble(
    match: Callable[..., Tensor],
    left: Tensor,
    right: Tensor,
    disparities: range,
    levels: int,
    runs: Sequence[Run],
) -> Tensor:
    """The weighted mean of the maps near their median, or of two near the surer one.

    `match` also takes `levels`.
    """
    by_run = []
    for size, more_levels, is_upside_down in runs:
        at_size = partial(match, levels=levels + more_levels * (levels > 1))
        by_run.append(match_resized(at_size, left, right, disparities, size, is_upside_down))
    maps = torch.stack(by_run, 1)
    by_size = zip(runs, maps[1] + _LEAST_CONFIDENCE, strict=True)
    precisions = torch.stack([run.size * confidence for run, confidence in by_size])
    if len(runs) == 2:
        middle = maps[0, 0].where(precisions[0] >= precisions[1], maps[0, 1])
    else:
        middle = maps[0].median(0).values
    weights = ((maps[0] - middle).abs() <= _NEAR_MIDDLE) * precisions.square()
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
