"""Points that two views share, found in three ways.

`match_keypoints` copes with any turn or step between two photographs. `match_corners` is faster,
but needs cameras that are level, as a rig's are. `track_corners` is the fastest, but needs the
matches of a similar pair.
"""

import math
from typing import NamedTuple

import numpy as np

from stereo.errors import InputError
from stereo.io.images import as_8_bit_rgb, has_data, size_of
from stereo.io.opencv import cv2

_MOST_PIXELS = 1_500_000
_MOST_KEYPOINTS, _MOST_CORNERS, _MOST_TRACKED = 4000, 1500, 300
_LEAST_CONTRAST = 0.01  # A quarter of SIFT's default, since the strongest are kept anyway.
_RATIO = 0.8  # Lowe's test: of the best match's distance to the second best's.
_TOLERANCE = 0.005  # Of the longer side. Wide, to leave room for a lens's distortion.
_LEAST_MATCHES = 30
_LEAST_COVERAGE = 0.1  # Of the image's area.
# The shares that must find a partner. Chance matches, as with a mirror image, stay below.
_LEAST_SHARE_OF_KEYPOINTS, _LEAST_SHARE_OF_CORNERS = 0.03, 0.05
_NEIGHBOURS, _LEAST_AGREEING = 8, 3
# By how much the shifts of neighbouring points may differ, for each pixel between them.
_GRADIENT_IN_A_RIG, _GRADIENT_IN_PHOTOGRAPHS = 0.1, 0.5
_PYRAMID_LEVELS = 4
# In pixels:
_DESCRIPTOR_SIDE, _TRACKED_SIDE = 31, 15
_MOST_NOISE = 2  # By so much a true match may be off.
_ROUND_TRIP = 0.3  # By so much a corner, followed there and back, may miss its start.


class TooFewMatchesError(InputError):
    """The images are blank, or of different scenes."""


class Matches(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    """Both (N, 2), in pixels."""
    pixel: float = 1.0
    """Large images are searched at a smaller size: the side of such a pixel, in full-size ones."""

    @property
    def shifts(self) -> np.ndarray:
        """(2, N): left minus right, in x and in y."""
        return (self.left - self.right).T


def match_keypoints(left: np.ndarray, right: np.ndarray) -> Matches:
    """By SIFT. Refuses images with too few matches, or with all in one place."""
    height, width = left.shape[:2]
    (here, described), (there, other) = _describe_keypoints(left), _describe_keypoints(right)
    pairs = cv2.BFMatcher().knnMatch(described, other, 2) if min(len(here), len(there)) > 1 else []
    distinct = [best for best, second in pairs if best.distance < _RATIO * second.distance]
    points = np.array([[*here[m.queryIdx], *there[m.trainIdx]] for m in distinct]).reshape(-1, 4)
    points = points[np.unique(points[:, 2:], axis=0, return_index=True)[1]]

    if len(points) >= _LEAST_MATCHES:
        # Plain RANSAC may settle for a large plane, and drop the subject in front of it.
        tolerance = _TOLERANCE * max(height, width)
        fundamental, agrees = cv2.findFundamentalMat(
            points[:, :2], points[:, 2:], cv2.USAC_DEFAULT, tolerance, 0.999
        )
        points = points if fundamental is None else points[agrees.ravel() > 0]
    if len(points) >= _LEAST_MATCHES:
        # A wrong match that lies on its epipolar line passes RANSAC, and its large shift then
        # outweighs all true matches in placing the epipole. The affine map takes out any turn.
        terms = np.column_stack([points[:, :2], np.ones(len(points))])
        shifts = points[:, 2:] - terms @ np.linalg.lstsq(terms, points[:, 2:], rcond=None)[0]
        points = points[_moves_with_neighbours(points[:, :2], shifts, _GRADIENT_IN_PHOTOGRAPHS)]
    least = max(_LEAST_MATCHES, round(_LEAST_SHARE_OF_KEYPOINTS * min(len(here), len(there))))
    if len(points) < least:
        raise TooFewMatchesError(
            f"Too few matches to rectify from: the images have {len(points)} points in common, "
            f"and it takes {least}. Give two sharp views of one scene with texture."
        )
    hulls = (cv2.convexHull(side.astype(np.float32)) for side in np.hsplit(points, 2))
    coverage = min(map(cv2.contourArea, hulls)) / (height * width)
    if coverage < _LEAST_COVERAGE:
        raise TooFewMatchesError(
            f"Too few matches to rectify from: they cover only {100 * coverage:.0f} % of the "
            "image. Give views that overlap more, of a scene with texture all over."
        )
    return Matches(points[:, :2], points[:, 2:], _pixel(left))


def match_corners(left: np.ndarray, right: np.ndarray, factor: int) -> Matches | None:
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

    there, is_tracked = _track(*images, here, guess, levels=0)
    keep = is_tracked & (np.abs(there - guess).max(1) <= _MOST_NOISE)
    here, there = here[keep], there[keep]
    keep = _moves_with_neighbours(here, there - here, _GRADIENT_IN_A_RIG)
    if keep.sum() < max(_NEIGHBOURS, _LEAST_SHARE_OF_CORNERS * len(corners)):
        return None
    here, there = ((points[keep] + 0.5) * factor - 0.5 for points in (here, there))
    return Matches(here, there, factor)


def track_corners(left: np.ndarray, right: np.ndarray, earlier: Matches) -> Matches:
    """A quick search, for a pair whose views are shifted much as those of `earlier` were."""
    greys = _shrunk(as_8_bit_grey(left)), _shrunk(as_8_bit_grey(right))
    spacing = max(greys[0].shape) / 50
    corners = cv2.goodFeaturesToTrack(greys[0], _MOST_TRACKED, 0.01, spacing)
    if corners is None:
        return Matches(np.empty((0, 2)), np.empty((0, 2)), earlier.pixel)
    shift = np.float32(np.median(earlier.right - earlier.left, axis=0) / earlier.pixel)
    there, is_found = _track(greys[0], greys[1], corners, corners + shift, _PYRAMID_LEVELS)
    back, is_back = _track(greys[1], greys[0], there, there - shift, _PYRAMID_LEVELS)
    is_sure = is_found & is_back & (np.linalg.norm(back - corners, axis=2).ravel() < _ROUND_TRIP)
    here, there = (_in_full(points[is_sure, 0], greys[0], left) for points in (corners, there))
    return Matches(here, there, earlier.pixel)


def _track(
    first: np.ndarray, second: np.ndarray, points: np.ndarray, guesses: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where Lucas and Kanade's method finds the points in the second image, and which it finds."""
    window, flags = (_TRACKED_SIDE, _TRACKED_SIDE), cv2.OPTFLOW_USE_INITIAL_FLOW
    ends, is_found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, guesses.copy(), winSize=window, maxLevel=levels, flags=flags
    )
    return ends, is_found.ravel() > 0


def _moves_with_neighbours(points: np.ndarray, shifts: np.ndarray, gradient: float) -> np.ndarray:
    """Tells true matches from chance ones with no camera model, which raw lenses would not fit."""
    if len(points) <= _NEIGHBOURS:
        return np.zeros(len(points), bool)
    points = points.astype(np.float32)
    distances, nearest = cv2.batchDistance(points, points, cv2.CV_32F, K=_NEIGHBOURS + 1)
    differences = np.abs(shifts[nearest.astype(int)] - shifts[:, None]).max(2)
    agrees = differences <= _MOST_NOISE + gradient * distances
    return agrees.sum(1) > _LEAST_AGREEING  # One of them is the point itself.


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
    spacing = max(math.sqrt(image.size / _MOST_CORNERS) / 3, 3)
    corners = cv2.goodFeaturesToTrack(image, _MOST_CORNERS, 0.02, spacing)
    # Upright descriptors tell more corners apart, and cameras of a rig are roughly level.
    points = [] if corners is None else corners.reshape(-1, 2).tolist()
    upright = [cv2.KeyPoint(x, y, _DESCRIPTOR_SIDE, 0) for x, y in points]
    kept, descriptors = cv2.ORB.create(edgeThreshold=_TRACKED_SIDE // 2).compute(image, upright)
    return np.array([point.pt for point in kept], np.float32), descriptors


def _describe_keypoints(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """SIFT's points in the full image, and their descriptors."""
    grey, known = _shrunk(as_8_bit_grey(image)), _shrunk(has_data(image).astype(np.uint8))
    sift = cv2.SIFT.create(_MOST_KEYPOINTS, 3, _LEAST_CONTRAST, 10, 1.6, True)
    keypoints, descriptors = sift.detectAndCompute(grey, cv2.erode(known, np.ones((9, 9))))
    points = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    return _in_full(points, grey, image), descriptors


def _pixel(image: np.ndarray) -> float:
    return max(math.sqrt(image.shape[0] * image.shape[1] / _MOST_PIXELS), 1)


def _shrunk(image: np.ndarray) -> np.ndarray:
    size = [max(round(side / _pixel(image)), 1) for side in size_of(image)]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def as_8_bit_grey(image: np.ndarray) -> np.ndarray:
    is_ready = image.ndim == 2 and image.dtype == np.uint8
    return image if is_ready else cv2.cvtColor(as_8_bit_rgb(image), cv2.COLOR_RGB2GRAY)


def _in_full(points: np.ndarray, shrunk: np.ndarray, image: np.ndarray) -> np.ndarray:
    return (points + 0.5) * np.divide(size_of(image), size_of(shrunk)) - 0.5
