"""Matching at another size than the views have."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_IN_PIXELS = "disparity", "right_disparity", "uncertainty"
_SAME_SURFACE = 3  # Pixels of the matched size, within a window of 3 x 3.
_RGBA = 4


def resized_view(view: Tensor, size: Sequence[int]) -> Tensor:
    """Images (B, C, H, W) in their own type. What touches a pixel without data has none either."""
    values = view.float()
    if view.shape[1] == _RGBA:
        values = torch.cat([values[:, :3], values[:, 3:].where(values[:, 3:] > 0, torch.nan)], 1)
    values = F.interpolate(values, list(size), mode="bilinear", antialias=True)
    return values if view.is_floating_point() else values.nan_to_num_(0).round_().to(view.dtype)


def resized_maps(maps: dict[str, Tensor], size: Sequence[int]) -> dict[str, Tensor]:
    """Fields (B, h, w) of a `Result` at that size, and in its pixels."""
    resized = {}
    for name, values in maps.items():
        nearest = F.interpolate(values[:, None], list(size), mode="nearest-exact")[:, 0]
        if name in _IN_PIXELS:
            # Across an outline, a blend would be a point in mid-air.
            blend = F.interpolate(values[:, None], list(size), mode="bilinear")[:, 0]
            steps = F.max_pool2d(values, 3, 1, 1) + F.max_pool2d(-values, 3, 1, 1)
            steps = F.interpolate(steps[:, None], list(size), mode="nearest-exact")[:, 0]
            nearest = blend.where(steps <= _SAME_SURFACE, nearest) * (size[1] / values.shape[2])
        resized[name] = nearest
    return resized
