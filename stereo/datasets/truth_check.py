"""Noticing truth that is misread, and saying what its files more likely hold.

Depth taken for disparity, a wrong scale or a wrong sign trains a network into nonsense without any
error. So `truth_fault` correlates patches of the left view with their whole row in the right view.
Any reading of the truth can then be judged by looking up where it says the partners lie. Where an
estimate is at hand, `common_factor` compares the truth with that.
"""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stereo._utils.spelling import by_caller, option
from stereo.datasets.pairs import Pair
from stereo.errors import FileError, InputError
from stereo.io.images import colours_over_black
from stereo.io.opencv import cv2

_log = logging.getLogger(__name__)

_MOST_PAIRS = 6
_MOST_COLUMNS = 640  # Wider pairs are shrunk, which also forgives noise and rows a little off.
_RADIUS = 3
_MOST_PATCHES, _LEAST_PATCHES = 400, 30
# Correlations: by how much another reading must be better, and the truth's own above chance
# unless it is good anyway.
_CLEARLY_BETTER, _ABOVE_CHANCE, _GOOD = 0.2, 0.1, 0.6
_USUAL_SCALES = (3, 10, 100, 1000, 5000, 10_000, *(2**power for power in range(11)))

_SPREAD = 0.1  # Around their median, in which ratios count as one factor.
_AGREEING_SHARE = 0.6
_LEAST_FACTOR = 1.2  # Below 128 / 100, the closest of the usual scales.
_LEAST_ERROR = 1.0  # Pixels. A distant scene has large ratios for small errors.
_MOST_SAMPLES = 50_000


class _Reading(NamedTuple):
    """Another way to read the truth d: as `number` * d, `number` / d, or d + `number`."""

    kind: str
    number: float
    correlation: float


def truth_fault(pairs: Sequence[Pair]) -> str | None:
    """What is wrong with the truth, if it fails in at least half of a sample of the pairs."""
    faults, examined = [], 0
    for pair in pairs[:: max(math.ceil(len(pairs) / _MOST_PAIRS), 1)]:
        with suppress(InputError, FileError):  # Whoever uses the pair reports that.
            left, right, truth = pair.read_all()
            rows = _Rows(left, right, np.where(truth.visible, truth.disparity, np.nan))
            if len(rows.truth) >= _LEAST_PATCHES:
                examined += 1
                faults += [(pair, cause)] if (cause := _cause(rows, pair)) else []
    if not faults or 2 * len(faults) < examined:
        return None
    pair, cause = faults[len(faults) // 2]
    return (
        f"The truth does not warp one view onto the other in {len(faults)} of {examined} pairs "
        f"examined, such as {pair.name}. {cause}"
    )


class _Rows:
    """For textured patches with truth, the correlation with each patch of the right view's row."""

    def __init__(self, left: np.ndarray, right: np.ndarray, truth: np.ndarray) -> None:
        self.shrink = shrink = math.ceil(truth.shape[1] / _MOST_COLUMNS)
        self.truth = np.empty(0)
        if min(truth.shape) // shrink <= 2 * _RADIUS:
            return
        lefts, rights = (_patches(view, shrink) for view in (left, right))
        truth = truth[shrink // 2 :: shrink, shrink // 2 :: shrink][_RADIUS:, _RADIUS:]
        truth = truth[: lefts.shape[0], : lefts.shape[1]]
        y, x = np.nonzero(np.isfinite(truth))
        drawn = np.random.default_rng(0).permutation(len(y))[: 2 * _MOST_PATCHES]
        # The half with more horizontal contrast, which is what places a patch along its row.
        contrast = lefts[y[drawn], x[drawn]].std(axis=2).mean(axis=1)
        drawn = drawn[(contrast > 0) & (contrast >= np.median(contrast if len(y) else 0))]
        y, self._x = y[drawn], x[drawn]
        self.truth = truth[y, self._x].astype(np.float64)
        self._correlations = np.empty((len(y), lefts.shape[1]), np.float32)
        for row in np.unique(y):
            own = _normalised(lefts[row, self._x[y == row]])
            self._correlations[y == row] = own @ _normalised(rights[row]).T

    @property
    def width(self) -> int:
        return self._correlations.shape[1] * self.shrink

    def correlation(self, disparities: np.ndarray) -> np.ndarray:
        """The mean over the patches, for disparities (..., N). A partner out of frame counts 0."""
        columns = np.rint(self._x - disparities / self.shrink)
        is_inside = (columns >= 0) & (columns < self._correlations.shape[1])
        columns = np.where(is_inside, columns, 0).astype(int)
        found = self._correlations[np.arange(len(self._x)), columns]
        return (found * is_inside).mean(axis=-1)


def _patches(view: np.ndarray, shrink: int) -> np.ndarray:
    height, width = (side // shrink for side in view.shape[:2])
    colours = colours_over_black(view[: height * shrink, : width * shrink])
    colours = cv2.resize(colours.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    grey = np.atleast_3d(colours).mean(axis=2)
    return sliding_window_view(grey, (2 * _RADIUS + 1,) * 2)


def _normalised(patches: np.ndarray) -> np.ndarray:
    """Each row loses its mean, since a horizontal edge would match anywhere along itself."""
    values = (patches - patches.mean(axis=2, keepdims=True)).reshape(len(patches), -1)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)


def _cause(rows: _Rows, pair: Pair) -> str | None:
    own = float(rows.correlation(rows.truth))
    # Each other reading is tried so that it puts the median at each of these disparities.
    medians = np.arange(-rows.width / 2, rows.width / 2, rows.shrink / 2)
    size = np.median(np.abs(rows.truth)) or 1.0
    inverse = 1 / np.where(rows.truth == 0, np.inf, rows.truth)
    factors, offsets = medians / size, medians - np.median(rows.truth)
    tried = {
        "scale": (factors, rows.correlation(factors[:, None] * rows.truth)),
        "inverse": (medians * size, rows.correlation(medians[:, None] * size * inverse)),
        "offset": (offsets, rows.correlation(offsets[:, None] + rows.truth)),
    }
    readings = [_Reading(kind, n[c.argmax()], c.max()) for kind, (n, c) in tried.items()]
    best = max(readings, key=lambda reading: reading.correlation)
    if best.correlation > own + _CLEARLY_BETTER:
        # On a wall that faces the cameras, all readings fit alike.
        alike = [r for r in readings[:2] if r.correlation > best.correlation - 0.02] or [best]
        return " Or: ".join(_explained(reading, pair) for reading in alike)
    if own < min(np.median(tried["offset"][1]) + _ABOVE_CHANCE, _GOOD):
        return (
            "No scale or sign of it fits either. Check that the views are rectified and in the "
            "right order, and that the truth is that of this pair's left view."
        )
    return None


def _explained(reading: _Reading, pair: Pair) -> str:
    is_depth = pair.options.truth_depth is not None
    flag = by_caller(command="--truth-depth", python="truth_depth")
    if reading.kind == "offset":
        return f"It fits with {reading.number:+.0f} px added. Check doffs, and any crop."
    if reading.kind == "inverse":
        if is_depth:
            return f"Its inverse fits, so its files seem to hold disparity. Leave out {flag}."
        return (
            f"Its inverse fits, so its files seem to hold depth. Add {flag}, with the calibration."
        )
    scale = pair.truth_scale * (reading.number if is_depth else 1 / (reading.number or 1e-9))
    remedy = f"give {option('truth_scale', _as_usual_scale(scale, tolerance=0.06))}"
    if is_depth:
        remedy = f"check the calibration's unit, or {remedy}"
    elif reading.number < 0:
        remedy = f"exchange the views if they are swapped, or else {remedy}"
    return f"The views' disparity is {reading.number:.3g} times that of the truth: {remedy}."


def _as_usual_scale(scale: float, tolerance: float) -> float:
    """The usual scale that lies within this share of it; else its first three digits."""
    usual = min(_USUAL_SCALES, key=lambda usual: abs(abs(scale) / usual - 1))
    is_usual = abs(abs(scale) / usual - 1) < tolerance
    scale = math.copysign(usual, scale) if is_usual else float(f"{scale:.3g}")
    return int(scale) if scale.is_integer() else scale


def common_factor(estimate: np.ndarray, truth: np.ndarray) -> float | None:
    """Truth over estimate, if that is nearly the same for most pixels, and is not 1."""
    zoom = truth.shape[1] // estimate.shape[1]  # Middlebury's truth may be larger.
    truth = truth[::zoom, ::zoom] / zoom
    known = np.isfinite(truth) & np.isfinite(estimate) & (truth != 0) & (estimate != 0)
    if not known.any():
        return None
    step = math.ceil(known.sum() / _MOST_SAMPLES)
    true, estimated = (values[known][::step].astype(np.float64) for values in (truth, estimate))
    ratios = true / estimated
    factor = float(np.median(ratios))
    agreeing = np.abs(ratios - factor) <= _SPREAD * abs(factor)
    is_near_one = 1 / _LEAST_FACTOR < factor < _LEAST_FACTOR
    if is_near_one or np.mean(agreeing & (abs(true - estimated) > _LEAST_ERROR)) < _AGREEING_SHARE:
        return None
    return factor


def warn_of_scale(
    mismatches: Sequence[tuple[float, str, float]],
    pairs: int,
    is_depth: bool,
    method: str | None = None,
) -> None:
    """Once for a run over so many `pairs`, where a few such pairs are just the method's failures.

    A mismatch is a pair's `common_factor`, its name, and the scale that its truth was read with.
    """
    if 2 * len(mismatches) < pairs:
        return
    factor, name, scale = sorted(mismatches)[len(mismatches) // 2]
    _log.warning(
        "The truth is about %.3g times the estimate%s in %s. If its files have another scale or "
        "sign, give %s%g. Else convert the estimates to pixels, x_left - x_right.",
        factor,
        f" of {method}" if method else "",
        name if pairs == 1 else f"{len(mismatches)} of {pairs} pairs, such as {name}",
        by_caller(command="--truth-scale ", python="open_dataset truth_scale="),
        _as_usual_scale(scale / factor if is_depth else scale * factor, _SPREAD),
    )
