"""Points that two photographs share, however the camera turned or moved between them."""

import math
from typing import Any, NamedTuple

import numpy as np

from stereo.errors import InputError
from stereo.io.images import as_8_bit_rgb, has_data, size_of
from stereo.io.opencv import cv2

_MOST_PIXELS = 1_500_000
_MOST_KEYPOINTS = 4000
_LEAST_CONTRAST = 0.01  # A quarter of SIFT's default, since the strongest are kept anyway.
_RATIO = 0.8  # Lowe's test: of the best match's distance to the second best's.
_TOLERANCE = 0.005  # Of the longer side. Wide, to leave room for a lens's distortion.
_LEAST_MATCHES = 30
_LEAST_SHARE = 0.03  # Of the keypoints. Chance matches, as with a mirror image, stay below.
_LEAST_COVERAGE = 0.1  # Of the image's area.
_MOST_CORNERS = 300
_WINDOW = 15, 15
_LEVELS = 4
_ROUND_TRIP = 0.3  # Pixels by which a corner, followed there and back, may miss its start.


class TooFewMatchesError(InputError):
    """The images are blank, or of different scenes."""


class Matches(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    """Both (N, 2), in pixels."""
    pixel: float
    """Large images are searched at a smaller size: the side of such a pixel, in full-size ones."""


def match_keypoints(left: np.ndarray, right: np.ndarray) -> Matches:
    """Refuses images with too few, or with all in one place."""
    height, width = left.shape[:2]
    (here, described), (there, other) = _describe(left), _describe(right)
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
    least = max(_LEAST_MATCHES, round(_LEAST_SHARE * min(len(here), len(there))))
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


def track_corners(left: np.ndarray, right: np.ndarray, earlier: Matches) -> Matches:
    """A quick search, for a pair whose views are shifted much as those of `earlier` were."""
    greys = _grey(left), _grey(right)
    spacing = max(greys[0].shape) / 50
    corners = cv2.goodFeaturesToTrack(greys[0], _MOST_CORNERS, 0.01, spacing)
    if corners is None:
        return Matches(np.empty((0, 2)), np.empty((0, 2)), earlier.pixel)
    shift = np.float32(np.median(earlier.right - earlier.left, axis=0) / earlier.pixel)

    def follow(first: np.ndarray, second: np.ndarray, points: np.ndarray, by: Any) -> Any:
        options: dict[str, Any] = {"winSize": _WINDOW, "maxLevel": _LEVELS}
        ends, is_found, _ = cv2.calcOpticalFlowPyrLK(
            first, second, points, points + by, flags=cv2.OPTFLOW_USE_INITIAL_FLOW, **options
        )
        return ends, is_found.ravel() > 0

    there, is_found = follow(greys[0], greys[1], corners, shift)
    back, is_back = follow(greys[1], greys[0], there, -shift)
    is_sure = is_found & is_back & (np.linalg.norm(back - corners, axis=2).ravel() < _ROUND_TRIP)
    here, there = (_in_full(points[is_sure, 0], greys[0], left) for points in (corners, there))
    return Matches(here, there, earlier.pixel)


def _describe(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """SIFT's points in the full image, and their descriptors."""
    grey, known = _grey(image), _shrunk(has_data(image).astype(np.uint8))
    sift = cv2.SIFT.create(_MOST_KEYPOINTS, 3, _LEAST_CONTRAST, 10, 1.6, True)
    keypoints, descriptors = sift.detectAndCompute(grey, cv2.erode(known, np.ones((9, 9))))
    points = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    return _in_full(points, grey, image), descriptors


def _pixel(image: np.ndarray) -> float:
    return max(math.sqrt(image.shape[0] * image.shape[1] / _MOST_PIXELS), 1)


def _shrunk(image: np.ndarray) -> np.ndarray:
    size = [max(round(side / _pixel(image)), 1) for side in size_of(image)]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _grey(image: np.ndarray) -> np.ndarray:
    if image.ndim == 3 or image.dtype != np.uint8:
        image = cv2.cvtColor(as_8_bit_rgb(image), cv2.COLOR_RGB2GRAY)
    return _shrunk(image)


def _in_full(points: np.ndarray, shrunk: np.ndarray, image: np.ndarray) -> np.ndarray:
    return (points + 0.5) * np.divide(size_of(image), size_of(shrunk)) - 0.5
