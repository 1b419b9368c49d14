"""Each benchmark's official rules: what is done to an estimate, what is measured, how it pools."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from stereo.datasets import Truth
from stereo.datasets.official import MIDDEVAL3_HALF_WEIGHT
from stereo.datasets.pairs import keep_only
from stereo.errors import InputError
from stereo.evaluation import measures
from stereo.evaluation.measures import Criterion, Errors, Figure, Measure, d1, off_by, percent
from stereo.io.images import check_same_size, describe_size

Scores = dict[str, dict[str, Figure]]
"""By region, then by measure."""

_MIDDLEBURY_SCALES = (1, 2, 4)
_KITTI_NO_VALUE = -1.0  # What its kit scores where filling leaves a hole.


def fill_rows(disparity: np.ndarray) -> np.ndarray:
    """Give a hole the smaller of the nearest values to its left and right: the background's."""
    return np.fmin(*_nearest_known(disparity))


def fill_background(disparity: np.ndarray) -> np.ndarray:
    """Fill the rows, then extend the first and last row with values up and down.

    An empty row between two others stays unknown, as in the kits.
    """
    filled = fill_rows(disparity)
    above, below = (nearest.T for nearest in _nearest_known(filled.T))
    return np.where(np.isnan(above), below, np.where(np.isnan(below), above, filled))


def _nearest_known(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest value in the row at or before each pixel, and at or after it; NaN if none."""

    def carry_forward(rows: np.ndarray) -> np.ndarray:
        columns = np.where(np.isnan(rows), 0, np.arange(rows.shape[1]))
        return np.take_along_axis(rows, np.maximum.accumulate(columns, axis=1), axis=1)

    return carry_forward(values), carry_forward(values[:, ::-1])[:, ::-1]


@dataclass(frozen=True)
class Benchmark:
    title: str
    rules: str
    """The rules in words, to print beside the scores."""
    measures: Mapping[str, Measure]
    headline: str
    """The measure that ranks, in the truth's first region."""
    is_bad: Criterion
    """The pixels that the error map and the confidence plot count as bad."""
    admit: Callable[[np.ndarray, Truth], np.ndarray] = lambda estimate, truth: estimate
    """The estimate as the kit takes it in, with NaN for what it treats as missing."""
    fill: Callable[[np.ndarray], np.ndarray] = lambda estimate: estimate
    pools_by_pixel: Callable[[str], bool] = lambda region: False
    half_weight: Collection[str] = ()
    regions: Callable[[Truth], Mapping[str, np.ndarray]] = lambda truth: truth.regions
    """The true values within each mask that is scored."""

    def prepare(self, estimate: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
        """The map that is scored, and where it had a value before any filling."""
        admitted = self.admit(estimate, truth)
        remedy = "Give disparity at the left image's size: crop any padding, and undo any resizing."
        check_same_size({"the estimate": admitted, "the truth": truth.disparity}, remedy)
        if not np.isfinite(truth.disparity).any():
            raise InputError("The truth has no known pixel. Check that it is the right file.")
        return self.fill(admitted), np.isfinite(admitted)

    def errors(
        self, estimate: np.ndarray, truth: Truth, confidence: np.ndarray | None = None
    ) -> dict[str, Errors]:
        """By region. A confidence counts only if it has the truth's size."""
        filled, estimated = self.prepare(estimate, truth)
        if confidence is not None and confidence.shape != filled.shape:
            confidence = None
        errors = {}
        for name, values in self.regions(truth).items():
            known = np.isfinite(values)
            true = values[known].astype(np.float64)
            certainty = None if confidence is None else confidence[known]
            errors[name] = Errors(np.abs(filled[known] - true), true, estimated[known], certainty)
        return errors

    def score(self, estimate: np.ndarray, truth: Truth) -> Scores:
        return self.measure(self.errors(estimate, truth))

    def measure(self, errors: Mapping[str, Errors]) -> Scores:
        each = {**self.measures, "density": measures.density}.items()
        return {region: {name: of(own) for name, of in each} for region, own in errors.items()}


def _admit_kitti(estimate: np.ndarray, truth: Truth) -> np.ndarray:
    return keep_only(estimate, estimate >= 0)


def _fill_kitti(estimate: np.ndarray) -> np.ndarray:
    return np.nan_to_num(fill_background(estimate), nan=_KITTI_NO_VALUE)


def _admit_middlebury(estimate: np.ndarray, truth: Truth) -> np.ndarray:
    scale = truth.disparity.shape[1] // estimate.shape[1]
    enlarged_shape = tuple(scale * side for side in estimate.shape)
    if scale not in _MIDDLEBURY_SCALES or enlarged_shape != truth.disparity.shape:
        raise InputError(
            f"The truth is {describe_size(truth.disparity)} and the estimate "
            f"{describe_size(estimate)}. The truth must be exactly 1, 2 or 4 times as large."
        )
    if truth.ndisp is not None:
        estimate = estimate.clip(0, math.ceil(truth.ndisp / scale))
    if scale > 1:
        estimate = scale * estimate.repeat(scale, axis=0).repeat(scale, axis=1)
    return np.floor(estimate + 0.5) if truth.is_integer else estimate


def _admit_eth3d(estimate: np.ndarray, truth: Truth) -> np.ndarray:
    return keep_only(estimate, np.abs(estimate) <= estimate.shape[1])


def _bad_rates(*thresholds: float) -> dict[str, Measure]:
    return {f"bad {threshold:g}": percent(off_by(threshold)) for threshold in thresholds}


def _also_unfilled(filled: dict[str, Measure]) -> dict[str, Measure]:
    return filled | {f"{name} est": measures.where_estimated(m) for name, m in filled.items()}


_MEANS: dict[str, Measure] = {"avgerr": measures.mean_error, "rms": measures.rms_error}
_MIDDLEBURY_MEASURES = (
    _bad_rates(0.5, 1, 2, 4) | _MEANS | {f"A{q}": measures.quantile(q) for q in (50, 90, 95, 99)}
)
_ETH3D_MEASURES = {name: measures.where_estimated(m) for name, m in _MIDDLEBURY_MEASURES.items()}
_ETH3D_MEASURES |= {n: measures.worst_if_empty(m) for n, m in _ETH3D_MEASURES.items() if "bad" in n}
_MIDDLEBURY_HOLES = "Holes count as bad, and are left out of the errors in px."
_KITTI_HOLES = "Holes are filled from the background; 'est' leaves them out instead."

_MIDDLEBURY = Benchmark(
    title="Middlebury",
    rules=f"{_MIDDLEBURY_HOLES} The total is the mean over scenes.",
    measures=_MIDDLEBURY_MEASURES,
    headline="bad 2",
    is_bad=off_by(2),
    admit=_admit_middlebury,
)
_PLAIN = Benchmark(
    title="General measures",
    rules="Holes are filled from the background. The total is the mean over pairs.",
    measures={"D1": percent(d1)} | _bad_rates(0.5, 1, 2, 3, 4) | _MEANS,
    headline="bad 2",
    is_bad=off_by(2),
    fill=fill_background,
)

BENCHMARKS = {
    "kitti2012": Benchmark(
        title="KITTI 2012",
        rules=f"{_KITTI_HOLES} The total is the mean over images; 'refl' pools by pixel.",
        measures=_also_unfilled(_bad_rates(1, 2, 3, 4, 5) | {"avgerr": measures.mean_error}),
        headline="bad 3",
        is_bad=off_by(3),
        admit=_admit_kitti,
        fill=_fill_kitti,
        pools_by_pixel=lambda region: region.startswith("refl"),
    ),
    "kitti2015": Benchmark(
        title="KITTI 2015",
        rules=f"D1 is over 3 px and over 5 %. {_KITTI_HOLES} The total pools by pixel.",
        measures=_also_unfilled({"D1": percent(d1)}),
        headline="D1",
        is_bad=d1,
        admit=_admit_kitti,
        fill=_fill_kitti,
        pools_by_pixel=lambda region: True,
    ),
    "middeval3": replace(
        _MIDDLEBURY,
        title="MiddEval3",
        rules=f"{_MIDDLEBURY_HOLES} The total is the mean over scenes, five of which weigh half.",
        half_weight=MIDDEVAL3_HALF_WEIGHT,
    ),
    "middlebury": _MIDDLEBURY,
    "eth3d": Benchmark(
        title="ETH3D two-view",
        rules="Holes only lower the density (coverage). The total is the mean over scenes.",
        measures=_ETH3D_MEASURES,
        headline="bad 1",
        is_bad=off_by(1),
        admit=_admit_eth3d,
    ),
    "sceneflow": replace(_PLAIN, title="Scene Flow", headline="avgerr"),
    "plain": _PLAIN,
}


def benchmark_named(name: str) -> Benchmark:
    if name not in list(BENCHMARKS):
        raise InputError(f"Unknown benchmark {name!r}: choose {', '.join(BENCHMARKS)}.")
    return BENCHMARKS[name]


def unit_of(measure: str) -> str:
    """% for a share of the pixels, px for a size of error."""
    return "%" if measure.startswith(("bad", "D1", "density")) else "px"
