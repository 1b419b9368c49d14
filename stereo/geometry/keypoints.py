"""Points that two photographs share, however the camera turned or moved between them."""

import math
from typing import NamedTuple

import numpy as np

from stereo.errors import InputError
from stereo.io.images import as_8_bit_rgb, has_data
from stereo.io.opencv import cv2

_MOST_PIXELS = 1_500_000
_MOST_KEYPOINTS = 4000
_LEAST_CONTRAST = 0.01  # A quarter of SIFT's default, since the strongest are kept anyway.
_RATIO = 0.8  # Lowe's test: of the best match's distance to the second best's.
_TOLERANCE = 0.005  # Of the longer side. Wide, to leave room for a lens's distortion.
_LEAST_MATCHES = 30
_LEAST_SHARE = 0.03  # Of the keypoints. An image shares fewer with its mirror image.
_LEAST_COVERAGE = 0.1


class Matches(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    """Both (N, 2), in pixels."""
    fundamental: np.ndarray
    pixel: float
    """The side of a pixel of the images as they were searched."""


def match_keypoints(left: np.ndarray, right: np.ndarray) -> Matches:
    """Refuses images with too few, or with all in one place."""
    height, width = left.shape[:2]
    pixel = max(math.sqrt(height * width / _MOST_PIXELS), 1)
    (here, described), (there, other) = (_describe(image, pixel) for image in (left, right))
    pairs = cv2.BFMatcher().knnMatch(described, other, 2) if min(len(here), len(there)) > 1 else []
    distinct = [best for best, second in pairs if best.distance < _RATIO * second.distance]
    points = np.array([[*here[m.queryIdx], *there[m.trainIdx]] for m in distinct]).reshape(-1, 4)
    points = points[np.unique(points[:, 2:], axis=0, return_index=True)[1]]

    fundamental = None
    if len(points) >= _LEAST_MATCHES:
        tolerance = _TOLERANCE * max(height, width)
        fundamental, agrees = cv2.findFundamentalMat(
            points[:, :2], points[:, 2:], cv2.FM_RANSAC, tolerance, 0.999
        )
        points = points if fundamental is None else points[agrees.ravel() > 0]
    least = max(_LEAST_MATCHES, round(_LEAST_SHARE * min(len(here), len(there))))
    if len(points) < least:
        raise InputError(
            f"Too few matches to rectify from: the images have {len(points)} points in common, "
            f"and it takes {least}. Give two sharp views of one scene with texture."
        )
    hulls = (cv2.convexHull(side.astype(np.float32)) for side in np.hsplit(points, 2))
    coverage = min(map(cv2.contourArea, hulls)) / (height * width)
    if coverage < _LEAST_COVERAGE:
        raise InputError(
            f"Too few matches to rectify from: they cover only {100 * coverage:.0f} % of the "
            "image. Give views that overlap more, of a scene with texture all over."
        )
    return Matches(
        points[:, :2], points[:, 2:], np.eye(3) if fundamental is None else fundamental, pixel
    )


def _describe(image: np.ndarray, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """SIFT's points in the full image, and their descriptors."""
    size = [max(round(side / pixel), 1) for side in image.shape[1::-1]]
    grey, known = (
        cv2.resize(layer, size, interpolation=cv2.INTER_AREA)
        for layer in (
            cv2.cvtColor(as_8_bit_rgb(image), cv2.COLOR_RGB2GRAY),
            has_data(image).astype(np.uint8),
        )
    )
    sift = cv2.SIFT.create(_MOST_KEYPOINTS, 3, _LEAST_CONTRAST, 10, 1.6, True)
    keypoints, descriptors = sift.detectAndCompute(grey, cv2.erode(known, np.ones((9, 9))))
    points = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    return (points + 0.5) * np.divide(image.shape[1::-1], size) - 0.5, descriptors
