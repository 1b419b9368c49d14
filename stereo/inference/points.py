"""Points that both views show, found without assuming that their rows line up.

`match_points` finds them at any shift, on the host. `track_rows` is many times cheaper and stays on
the device, but needs a coarse match, and finds only small vertical shifts.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.io.opencv import cv2
from stereo.models.intensity import to_grey

_MOST_PIXELS = 2**20
_CORNERS = 1500
_DESCRIPTOR_SIDE = 31
_TRACKED_SIDE = 15
_MOST_DRIFT = 2  # Pixels by which tracking may move a matched corner.
_LEAST_SHARE = 0.05  # Of the corners. Unrelated views stay below.
_NEIGHBOURS, _LEAST_AGREEING = 8, 3
_AGREEMENT, _MOST_GRADIENT = 2, 0.1  # Shifts agree within this many pixels, and more with distance.

_GRID = 12, 16  # Rows and columns of the patches that are tracked.
_PATCH, _REACH = (9, 13), (12, 2)  # Pixels, down and across.
_LEAST_CORRELATION, _LEAST_LEAD = 0.8, 0.1  # The lead is over a shift of two rows or more.


class Shrunk(NamedTuple):
    grey: np.ndarray
    """float32 (H, W); NaN where there is no data."""
    factor: int


class Points(NamedTuple):
    """Each is (N, 2): x and y in pixels of the full images."""

    left: np.ndarray
    right: np.ndarray

    @property
    def shifts(self) -> np.ndarray:
        """(2, N): left minus right, along the rows and across them."""
        return (self.left - self.right).T


def shrinking(height: int, width: int) -> int:
    """The factor that bounds the cost of looking at such an image."""
    return min(math.ceil(math.sqrt(height * width / _MOST_PIXELS)), height, width)


def shrink(image: Tensor) -> Shrunk:
    """An image (C, H, W), shrunk and on the host."""
    factor = shrinking(*image.shape[1:])
    grey = F.avg_pool2d(to_grey(image[None]), factor)[0, 0]
    return Shrunk(grey.nan_to_num(math.nan, math.nan, math.nan).cpu().numpy(), factor)


def match_points(left: Shrunk, right: Shrunk) -> Points | None:
    """Corners are paired by their descriptors, then tracked to a fraction of a pixel.

    None if the views have too little in common.
    """
    images = _evened(left.grey), _evened(right.grey)
    (corners, described), (other_corners, other_described) = map(_describe_corners, images)
    if min(len(corners), len(other_corners)) <= _NEIGHBOURS:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(described, other_described)
    here = corners[[match.queryIdx for match in matches]]
    guess = other_corners[[match.trainIdx for match in matches]]

    there, is_tracked, _ = cv2.calcOpticalFlowPyrLK(
        *images,
        here,
        guess.copy(),
        winSize=(_TRACKED_SIDE, _TRACKED_SIDE),
        maxLevel=0,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    keep = (is_tracked.ravel() > 0) & (np.abs(there - guess).max(1) <= _MOST_DRIFT)
    here, there = here[keep], there[keep]
    keep = _moves_with_neighbours(here, there - here)
    if keep.sum() < max(_NEIGHBOURS, _LEAST_SHARE * len(corners)):
        return None
    return Points(*((points[keep] + 0.5) * left.factor - 0.5 for points in (here, there)))


def _evened(grey: np.ndarray) -> np.ndarray:
    """8 bits with even brightness and contrast: tracking assumes that the views are alike."""
    known = np.isfinite(grey)
    if not known.any():
        return np.zeros(grey.shape, np.uint8)
    grey = cv2.normalize(np.where(known, grey, grey[known].mean()), None, 0, 1, cv2.NORM_MINMAX)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.blur(grey, (11, 11))
    energy = cv2.blur(detail * detail, (21, 21))
    contrast = np.sqrt(energy.clip(min=0) + 0.1 * energy.mean() + 1e-12)
    return (128 + 40 * detail / contrast).clip(0, 255).astype(np.uint8)


def _describe_corners(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spacing = max(math.sqrt(image.size / _CORNERS) / 3, 3)
    corners = cv2.goodFeaturesToTrack(image, _CORNERS, 0.02, spacing)
    # Upright descriptors tell more corners apart, and cameras of a rig are roughly level.
    points = [] if corners is None else corners.reshape(-1, 2).tolist()
    upright = [cv2.KeyPoint(x, y, _DESCRIPTOR_SIDE, 0) for x, y in points]
    kept, descriptors = cv2.ORB.create(edgeThreshold=_TRACKED_SIDE // 2).compute(image, upright)
    return np.array([point.pt for point in kept], np.float32), descriptors


def _moves_with_neighbours(points: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Tells true matches from chance ones with no camera model, which raw lenses would not fit."""
    if len(points) <= _NEIGHBOURS:
        return np.zeros(len(points), bool)
    x, y = points.T
    distances = np.hypot(x[:, None] - x, y[:, None] - y)
    nearest = distances.argpartition(_NEIGHBOURS, axis=1)[:, : _NEIGHBOURS + 1]
    tolerance = _AGREEMENT + _MOST_GRADIENT * np.take_along_axis(distances, nearest, 1)
    agrees = np.abs(shifts[nearest] - shifts[:, None]).max(2) <= tolerance
    return agrees.sum(1) > _LEAST_AGREEING  # One of them is the point itself.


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


def tracked_points(tracks: np.ndarray) -> Points | None:
    """From one pair's (N, 4) of `track_rows`. None if they are too few to tell anything."""
    clear = tracks[np.isfinite(tracks).all(1)]
    return Points(clear[:, :2], clear[:, 2:]) if len(clear) >= _LEAST_SHARE * len(tracks) else None
