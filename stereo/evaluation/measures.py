"""Measures of error and of confidence, over the pixels that have truth. Thresholds are strict."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

DENSITIES = (np.arange(500) + 0.5) / 500
"""The middles of equal steps, so that a curve's mean is its area."""
CALIBRATION_BINS = 10


class Errors(NamedTuple):
    """One entry for each pixel that has truth."""

    absolute: np.ndarray  # NaN where there is no estimate, even after filling.
    truth: np.ndarray
    estimated: np.ndarray  # Whether there was an estimate before filling.
    confidence: np.ndarray | None = None

    @classmethod
    def between(
        cls,
        filled: np.ndarray,
        truth: np.ndarray,
        estimated: np.ndarray,
        confidence: np.ndarray | None = None,
    ) -> "Errors":
        known = np.isfinite(truth)
        true_values = truth[known].astype(np.float64)
        certainty = None if confidence is None else confidence[known]
        return cls(np.abs(filled[known] - true_values), true_values, estimated[known], certainty)


class Figure(NamedTuple):
    value: float  # NaN if there is no pixel.
    pixels: int  # How many it was taken over: its weight when pooling by pixel.


Criterion = Callable[[Errors], np.ndarray]
Measure = Callable[[Errors], Figure]


def off_by(threshold: float) -> Criterion:
    """Bad: wrong by more than `threshold` pixels, or missing."""
    return lambda errors: ~(errors.absolute <= threshold)


def d1(errors: Errors) -> np.ndarray:
    """Bad by KITTI 2015's rule: wrong by more than 3 px and by more than 5 %, or missing."""
    return off_by(3)(errors) & ~(100 * errors.absolute <= 5 * np.abs(errors.truth))


def percent(criterion: Criterion) -> Measure:
    return lambda errors: _mean(100.0 * criterion(errors))


density = percent(lambda errors: errors.estimated)


def mean_error(errors: Errors) -> Figure:
    return _mean(_present(errors))


def rms_error(errors: Errors) -> Figure:
    mean_square, pixels = _mean(_present(errors) ** 2)
    return Figure(math.sqrt(mean_square), pixels)


def quantile(percentage: int) -> Measure:
    """The sorted error at index floor(n * percentage / 100), as in ETH3D's evaluator."""

    def measure(errors: Errors) -> Figure:
        values = _present(errors)
        index = values.size * percentage // 100
        value = np.partition(values, index)[index] if values.size else math.nan
        return Figure(float(value), values.size)

    return measure


def where_estimated(measure: Measure) -> Measure:
    """The same measure with the estimate's holes left out, instead of filled or counted as bad."""
    return lambda errors: measure(Errors(*(values[errors.estimated] for values in errors[:3])))


def worst_if_empty(measure: Measure) -> Measure:
    """A bad rate that is 100 % where there is truth but no estimate at all."""
    return lambda errors: (
        Figure(100.0, 0) if errors.truth.size and not errors.estimated.any() else measure(errors)
    )


def pool(figures: Sequence[Figure], weights: Iterable[float] | None) -> Figure:
    """The weighted mean over images; with no weights, the mean over all their pixels."""
    if weights is None:
        figures = [figure for figure in figures if figure.pixels]
        weights = (figure.pixels for figure in figures)
    if not figures:
        return Figure(math.nan, 0)
    value = np.average([figure.value for figure in figures], weights=list(weights))
    return Figure(float(value), sum(figure.pixels for figure in figures))


def _present(errors: Errors) -> np.ndarray:
    return errors.absolute[~np.isnan(errors.absolute)]


def _mean(values: np.ndarray) -> Figure:
    return Figure(float(values.mean()) if values.size else math.nan, values.size)


class Sparsification(NamedTuple):
    """Percent of bad pixels at each of `DENSITIES`, as ever less confident pixels are let in."""

    curve: np.ndarray
    optimal_curve: np.ndarray
    """If every good pixel came before every bad one."""

    @classmethod
    def of(cls, bad: np.ndarray, confidence: np.ndarray) -> "Sparsification":
        optimal = 100 * np.maximum(1 - (1 - bad.mean()) / DENSITIES, 0)
        return cls(error_by_density(bad, confidence, DENSITIES), optimal)

    @property
    def auc(self) -> float:
        return float(self.curve.mean())

    @property
    def optimal_auc(self) -> float:
        return float(self.optimal_curve.mean())


def error_by_density(bad: np.ndarray, confidence: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """The percentage of bad pixels among the most confident ones, for each share kept in (0, 1].

    Pixels of equal confidence leave together, in proportion, so their order has no effect.
    """
    _, level = np.unique(-np.nan_to_num(confidence), return_inverse=True)
    kept = np.r_[0, np.bincount(level).cumsum()]
    bad_kept = np.r_[0, np.bincount(level, weights=bad).cumsum()]
    wanted = densities * bad.size
    return 100 * np.interp(wanted, kept, bad_kept) / wanted


def confident_error(is_bad: Criterion, densities: np.ndarray) -> Measure:
    """The percentage of bad pixels among the most confident ones, as a mean over these shares."""

    def measure(errors: Errors) -> Figure:
        if errors.confidence is None:
            return Figure(math.nan, errors.truth.size)
        rates = error_by_density(is_bad(errors), errors.confidence, densities)
        return Figure(float(rates.mean()), errors.truth.size)

    return measure


def calibration_gap(is_bad: Criterion, index: int) -> Measure:
    """In one bin of confidence: the good pixels promised minus those delivered, in % of all.

    Pooled by pixel, the magnitudes of all bins add up to the expected calibration error.
    """

    def measure(errors: Errors) -> Figure:
        if errors.confidence is None:
            return Figure(math.nan, errors.truth.size)
        promised = np.nan_to_num(errors.confidence).astype(np.float64)
        bins = (promised * CALIBRATION_BINS).astype(np.intp).clip(0, CALIBRATION_BINS - 1)
        return _mean(100 * (promised - ~is_bad(errors)) * (bins == index))

    return measure
