"""Corners that a rig's two views share. Faster than `keypoints`, but only for level cameras."""

import math
from typing import NamedTuple

import numpy as np

from stereo.io.opencv import cv2

_CORNERS = 1500
_DESCRIPTOR_SIDE = 31
_TRACKED_SIDE = 15
_MOST_DRIFT = 2  # Pixels by which tracking may move a matched corner.
_LEAST_SHARE = 0.05  # Of the corners. Unrelated views stay below.
_NEIGHBOURS, _LEAST_AGREEING = 8, 3
_AGREEMENT, _MOST_GRADIENT = 2, 0.1  # Shifts agree within this many pixels, and more with distance.


class Points(NamedTuple):
    """Each is (N, 2): x and y in pixels of the full images."""

    left: np.ndarray
    right: np.ndarray

    @property
    def shifts(self) -> np.ndarray:
        """(2, N): left minus right, along the rows and across them."""
        return (self.left - self.right).T


def match_corners(left: np.ndarray, right: np.ndarray, factor: int) -> Points | None:
    """Corners are paired by their descriptors, then tracked to a fraction of a pixel.

    The views are grey float32, NaN where they have no data, and shrunk by `factor`. None if they
    have too little in common.
    """
    images = _with_even_contrast(left), _with_even_contrast(right)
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
    return Points(*((points[keep] + 0.5) * factor - 0.5 for points in (here, there)))


def _with_even_contrast(grey: np.ndarray) -> np.ndarray:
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
