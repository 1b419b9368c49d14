"""A pair's maps in colour, at full size: (H, W, 3) uint8 RGB."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stereo.datasets import Truth
from stereo.evaluation.benchmarks import Benchmark
from stereo.evaluation.estimates import Estimate
from stereo.io.opencv import cv2
from stereo.io.preview import Limits, colorize, colour_limits

# The KITTI 2015 kit's scale. Its unit is the D1 threshold, so warm colours are D1's bad pixels.
ERROR_COLOURS = (
    (49, 54, 149), (69, 117, 180), (116, 173, 209), (171, 217, 233), (224, 243, 248),
    (254, 224, 144), (253, 174, 97), (244, 109, 67), (215, 48, 39), (165, 0, 38),
)  # fmt: skip
ERROR_STEPS = 2.0 ** np.arange(-4, 5)
"""Where one colour ends and the next begins."""
ERROR_UNIT, _RELATIVE_UNIT = 3, 0.05
HOLE_COLOUR = (255, 0, 255)

_VISIBLE = np.array([*ERROR_COLOURS, HOLE_COLOUR], np.uint8)
_PALETTE = np.vstack([np.zeros((1, 3), np.uint8), _VISIBLE // 2, _VISIBLE])
_SPARSE_BELOW = 0.5  # As a share of the pixels. KITTI's laser scans reach about a third.


class Pictures(NamedTuple):
    """Of one pair. Estimates are in the colours of the truth, with their holes left open."""

    limits: Limits
    truth: np.ndarray
    maps: list[tuple[np.ndarray, np.ndarray]]
    """Each method's disparity and error."""


def draw_pair(estimates: Iterable[Estimate], truth: Truth, benchmark: Benchmark) -> Pictures:
    limits, known = colour_limits(truth.disparity), np.isfinite(truth.disparity)
    values = _dilated(np.where(known, truth.disparity, np.float32(-np.inf)), known)
    maps = [
        (colorize(benchmark.admit(each, truth), limits), draw_error(each, truth, benchmark))
        for each in (estimate.disparity for estimate in estimates)
    ]
    return Pictures(limits, colorize(values, limits), maps)


def draw_error(estimate: np.ndarray, truth: Truth, benchmark: Benchmark) -> np.ndarray:
    """Of the map as it is scored. Black has no truth, and occluded pixels are half as bright."""
    filled, _ = benchmark.prepare(estimate, truth)
    known = np.isfinite(truth.disparity)
    unit = np.maximum(ERROR_UNIT, _RELATIVE_UNIT * np.abs(truth.disparity))
    error = np.abs(filled - truth.disparity) / unit
    steps = sum((error >= step).view(np.uint8) for step in ERROR_STEPS.tolist())
    level = np.where(np.isnan(filled), len(ERROR_COLOURS), steps)
    index = (1 + level + np.uint8(len(_VISIBLE)) * truth.visible) * known
    return _PALETTE.take(_dilated(index.astype(np.uint8), known), axis=0)


def _dilated(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Where few pixels are known, each unknown one takes the largest of its eight neighbours."""
    if known.mean() >= _SPARSE_BELOW:
        return values
    grown = cv2.dilate(values, np.ones((3, 3), np.uint8), borderType=cv2.BORDER_REPLICATE)
    return np.where(known, values, grown)
