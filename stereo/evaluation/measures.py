"""Measures of error and of confidence, over the pixels that have truth. Thresholds are strict."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

DENSITIES = (np.arange(500) + 0.5) / 500
"""The middles of equal steps, so that a curve's mean is its area."""
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Errors:
    """One entry for each pixel that has truth."""

    absolute: np.ndarray  # NaN where there is no estimate, even after filling.
    truth: np.ndarray
    estimated: np.ndarray  # Whether there was an estimate before filling.
    confidence: np.ndarray | None = None

    @cached_property
    def ascending(self) -> np.ndarray:
        """The errors that are not NaN, sorted."""
        return np.sort(self.absolute[~np.isnan(self.absolute)])

    @cached_property
    def unfilled(self) -> "Errors":
        return Errors(
            *(each[self.estimated] for each in (self.absolute, self.truth, self.estimated))
        )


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
    return lambda errors: _mean(criterion(errors), factor=100)


density = percent(lambda errors: errors.estimated)


def mean_error(errors: Errors) -> Figure:
    return _mean(errors.ascending)


def rms_error(errors: Errors) -> Figure:
    mean_square, pixels = _mean(errors.ascending**2)
    return Figure(math.sqrt(mean_square), pixels)


def quantile(percentage: int) -> Measure:
    """The sorted error at index floor(n * percentage / 100), as in ETH3D's evaluator."""

    def measure(errors: Errors) -> Figure:
        values = errors.ascending
        value = values[values.size * percentage // 100] if values.size else math.nan
        return Figure(float(value), values.size)

    return measure


def where_estimated(measure: Measure) -> Measure:
    """The same measure with the estimate's holes left out, instead of filled or counted as bad."""
    return lambda errors: measure(errors.unfilled)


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


def _mean(values: np.ndarray, factor: float = 1) -> Figure:
    return Figure(
        factor * float(values.sum()) / values.size if values.size else math.nan, values.size
    )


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
    doubts = -np.nan_to_num(confidence)
    of_all, of_bad, wanted = np.sort(doubts), np.sort(doubts[bad]), densities * bad.size
    # The counts before and after each level of confidence at which a share ends.
    levels = np.unique(of_all[np.minimum(wanted.astype(int), bad.size - 1)])
    kept, bad_kept = (
        np.column_stack([each.searchsorted(levels), each.searchsorted(levels, "right")]).ravel()
        for each in (of_all, of_bad)
    )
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
        return _mean((promised - ~is_bad(errors)) * (bins == index), factor=100)

    return measure
