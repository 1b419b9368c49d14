"""How far apart the rows of a pair lie, from a few patches around its coarse match.

It is many times cheaper than `match_corners` and stays on the device, but finds only small offsets.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.geometry.keypoints import Matches
from stereo.models.intensity import to_grey

_GRID = 12, 16  # Rows and columns of the patches that are tracked.
_PATCH, _REACH = (9, 13), (12, 2)  # Pixels, down and across.
_LEAST_CORRELATION, _LEAST_LEAD = 0.8, 0.1  # The lead is over a shift of two rows or more.
_LEAST_POINTS = 10


def track_rows(left: Tensor, right: Tensor, coarse: Tensor, cell: int) -> Tensor:
    """(B, N, 4): left points from all over the image and their partners, as x and y of each.

    The views are (B, C, H, W), and `coarse` (B, h, w) has a rough disparity for each `cell`, or
    NaN. A point whose partner is unclear has NaN too.
    """
    batch, device = len(left), left.device
    left, right = to_grey(left)[:, 0], to_grey(right)[:, 0]
    # Of each part of the image, the cell that changes most both along its row and across it.
    small = left[:, cell // 2 :: cell, cell // 2 :: cell][:, : coarse.shape[1], : coarse.shape[2]]
    corners = small.diff(dim=1)[:, :, 1:].abs().minimum(small.diff(dim=2)[:, 1:].abs())
    coarse = coarse[:, 1:, 1:]
    places = F.adaptive_max_pool2d_with_indices((corners + 0 * coarse).nan_to_num(-1), _GRID)[1]
    places = places.flatten(1)
    y, x = ((place + 1) * cell for place in (places // coarse.shape[2], places % coarse.shape[2]))
    disparity = coarse.flatten(1).gather(1, places)
    own = _patches(left, y, x, (0, 0))
    other = _patches(right, y, x - disparity.nan_to_num().round().long(), _REACH)

    def sums(values: Tensor) -> Tensor:
        return values.unfold(1, _PATCH[0], 1).sum(3).unfold(2, _PATCH[1], 1).sum(3)

    products = F.conv2d(other[None], own[:, None], groups=len(own))[0]
    energy = sums(other.square()) - sums(other).square() / math.prod(_PATCH)
    correlations = products * (energy * sums(own.square())).rsqrt()
    # A slanted edge fits in many rows, each time in another column, and so gets no lead.
    by_row = correlations.nan_to_num(0, 0, 0).amax(2)
    best, row = by_row[:, 1:-1].max(1, keepdim=True)
    above, below = by_row.gather(1, row), by_row.gather(1, row + 2)
    drop = row + 1 - _REACH[0] + (below - above) / (2 * (2 * best - above - below))
    is_far = (torch.arange(by_row.shape[1], device=device) - 1 - row).abs() > 1
    lead = best - (by_row * is_far).amax(1, keepdim=True)
    drop = drop.where((best > _LEAST_CORRELATION) & (lead > _LEAST_LEAD), math.nan).view(batch, -1)
    return torch.stack([x.float(), y.float(), x - disparity, y + drop], 2)


def _patches(views: Tensor, y: Tensor, x: Tensor, margins: tuple[int, int]) -> Tensor:
    """(B N, h, w): patches of mean 0 around points (B, N) of views (B, H, W)."""
    _, height, width = views.shape
    down, across = (
        torch.arange(-(side // 2) - margin, side // 2 + margin + 1, device=views.device)
        for side, margin in zip(_PATCH, margins, strict=True)
    )
    rows = (y[..., None, None] + down[:, None]).clamp(0, height - 1)
    places = (rows * width + (x[..., None, None] + across).clamp(0, width - 1)).flatten(1)
    patches = views.flatten(1).gather(1, places).view(-1, len(down), len(across))
    return patches - patches.mean((1, 2), keepdim=True)


def tracked_points(tracks: np.ndarray) -> Matches | None:
    """From one pair's (N, 4) of `track_rows`. None if they are too few to tell anything."""
    clear = tracks[np.isfinite(tracks).all(1)]
    return Matches(clear[:, :2], clear[:, 2:]) if len(clear) >= _LEAST_POINTS else None


def percentile(values: np.ndarray, percent: float) -> float:
    """As NumPy's, whose overhead would make a survey take longer than a frame on a GPU."""
    ordered, (below, fraction) = np.sort(values), divmod((len(values) - 1) * percent / 100, 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(values) - 1)]
    return float(low + fraction * (high - low))


def drift_at_borders(points: Matches, size: torch.Size) -> float:
    """By how many pixels a turn or a zoom of one view moves its rows at the image's borders."""
    drift, third = 0.0, len(points.left) // 3
    for places, side in zip(points.left.T, size[::-1], strict=True):
        # The medians of the two outer thirds, which a few slipped points cannot move.
        order = places.argsort()
        distance, step = (
            percentile(each[order[-third:]], 50) - percentile(each[order[:third]], 50)
            for each in (places, points.shifts[1])
        )
        if third >= _LEAST_POINTS and distance > side / 4:
            drift = max(drift, abs(step) / distance * side / 2)
    return drift
