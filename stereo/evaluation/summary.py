"""The four figures by which methods are compared here, over KITTI 2015, MiddEval3 and ETH3D.

They are one more `Benchmark`, scored by `compare` as in `stereo evaluate`. Its rules are alike for
all three sets, and so simpler than the official ones: 8-bit grey views, each set's default range,
holes filled along the row, and only non-occluded pixels.
"""

import logging
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stereo.datasets import Dataset, Pair, Truth, find_datasets
from stereo.datasets.pairs import Track, keep_only, naming
from stereo.errors import InputError
from stereo.evaluation import measures
from stereo.evaluation.benchmarks import Benchmark, fill_rows
from stereo.evaluation.comparison import Evaluation, check_files, compare
from stereo.evaluation.estimates import Estimate, Match, MethodRun, Source
from stereo.evaluation.measures import Criterion, d1, off_by, percent, pool
from stereo.evaluation.records import json_by_method, without_nan
from stereo.evaluation.tables import Rows, Table, ranked, section
from stereo.io.disparity import as_disparity_map
from stereo.io.files import AS_TAGGED, AnyPath, ReadOptions
from stereo.io.images import blank_outside, has_data
from stereo.io.opencv import cv2

_log = logging.getLogger(__name__)

_KEPT_SHARE = np.array([0.8])
_CALIBRATED_WITHIN = 1.0  # Confidence is read as the probability of an error up to this, in px.
_COLUMNS: dict[str, dict[str, Criterion]] = {
    "kitti2015": {"KITTI": d1},
    "middeval3": {"Midd. 2 px": off_by(2), "Midd. 0.5 px": off_by(0.5)},
    "eth3d": {"ETH3D": off_by(1)},
}
_GAPS = {
    f"gap {n}": measures.calibration_gap(off_by(_CALIBRATED_WITHIN), n)
    for n in range(measures.CALIBRATION_BINS)
}
_REGION = "nonocc"

Summaries = Mapping[str, Mapping[str, "Column"]]
"""By method, then by title."""

_MEASURES = {
    "error": "bad pixels (%)",
    "confident_error": "among the most confident 80 % (%)",
    "auc": "AUC (%)",
    "calibration_error": "calibration error (points)",
}


class Column(NamedTuple):
    """What judges the confidence is NaN for estimates that have none."""

    error: float
    """Percent of bad pixels."""
    confident_error: float
    """The same after each image has dropped its least confident 20 % of scored pixels."""
    calibration_error: float
    """Expected calibration error in points, of confidence as the chance of being within 1 px."""
    pairs: int
    auc: float
    """The area under the curve of `error` against the share of the most confident pixels kept."""


class GreyRun(MethodRun):
    """Runs a method by the fixed rules: on grey views, over the set's range, and untimed."""

    def estimate(self, pair: Pair) -> Estimate:
        with naming(pair):
            (left, right), disp_max = pair.read_views(), pair.default_disp_max()
        result = self.match(_grey(left), _grey(right), 0, disp_max)
        return Estimate(as_disparity_map(result.disparity), np.asarray(result.confidence))


def summarize(
    root: AnyPath, match: Match, options: ReadOptions = AS_TAGGED, track: Track = iter
) -> dict[str, Column]:
    """Columns by title: KITTI, Midd. 2 px, Midd. 0.5 px, ETH3D; absent sets are left out."""
    return _summarize(_find_sets(root, options), {"": GreyRun(match)}, track)[""]


def summarize_each(
    root: AnyPath, sources: Mapping[str, Source], track: Track, options: ReadOptions
) -> dict[str, dict[str, Column]]:
    """For each method by name, what `summarize` gives. It warns of absent sets."""
    datasets = _find_sets(root, options)
    for kind in sorted(_COLUMNS.keys() - {dataset.kind for dataset in datasets}):
        _log.warning("%s holds no %s set to score, so it is left out.", root, kind)
    return _summarize(datasets, sources, track)


def _summarize(
    datasets: list[Dataset], sources: Mapping[str, Source], track: Track
) -> dict[str, dict[str, Column]]:
    check_files([pair for dataset in datasets for pair in dataset.pairs], sources)
    summaries: dict[str, dict[str, Column]] = {name: {} for name in sources}
    for dataset in datasets:
        comparison = compare(dataset, sources, _rules(dataset.kind), track=track, is_shared=False)
        for name, evaluation in comparison.items():
            summaries[name].update(_columns(dataset.kind, evaluation))
    return summaries


def _rules(kind: str) -> Benchmark:
    """Each column has three measures. The gaps of all bins add up to the calibration error."""
    chosen = dict(_GAPS)
    for title, is_bad in _COLUMNS[kind].items():
        chosen[title] = percent(is_bad)
        chosen[f"{title} confident"] = measures.confident_error(is_bad, _KEPT_SHARE)
        chosen[f"{title} auc"] = measures.confident_error(is_bad, measures.DENSITIES)
    return Benchmark(
        title="Summary",
        rules="Holes take the smaller neighbour in their row. Only non-occluded pixels count.",
        measures=chosen,
        headline=title,
        is_bad=is_bad,
        fill=fill_rows,
        pools_by_pixel=lambda region: kind == "kitti2015",
        regions=_non_occluded,
    )


def _non_occluded(truth: Truth) -> dict[str, np.ndarray]:
    if truth.regions.keys().isdisjoint({"noc", "nonocc"}) or not truth.visible.any():
        raise InputError("No pixel is marked as non-occluded. Restore the truth and its mask.")
    return {_REGION: keep_only(truth.disparity, truth.visible)}


def _columns(kind: str, evaluation: Evaluation) -> Iterator[tuple[str, Column]]:
    pairs = [pair.scores[_REGION] for pair in evaluation.pairs]
    calibration = sum(abs(pool([pair[gap] for pair in pairs], None).value) for gap in _GAPS)
    for title in _COLUMNS[kind]:
        names = title, f"{title} confident", f"{title} auc"
        error, confident, area = (evaluation.total[_REGION][name].value for name in names)
        yield title, Column(error, confident, calibration, len(pairs), area)


def _find_sets(root: AnyPath, options: ReadOptions) -> list[Dataset]:
    found = [d for d in find_datasets(root, options) if d.pairs and d.resolution in (None, "Q")]
    chosen = []
    for kind in _COLUMNS:
        candidates = [dataset for dataset in found if dataset.kind == kind]
        if len(candidates) > 1:
            raise InputError(f"{root} holds more than one {kind} set. Name a deeper folder.")
        chosen += candidates
    if not chosen:
        raise InputError(f"{root} must hold KITTI 2015, MiddEval3's trainingQ or ETH3D with truth.")
    return chosen


def _grey(image: np.ndarray) -> np.ndarray:
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return grey if (known := has_data(image)).all() else blank_outside(grey, known)


def table(summaries: Summaries) -> Table:
    """A row for each measure and method, and a column a set."""
    body = [
        ["" if index else title, name, *cells]
        for title, by_method in _figures(summaries).items()
        for index, (name, cells) in enumerate(by_method.items())
    ]
    return Table([["measure", "method", *next(iter(summaries.values()))], *body], name_columns=2)


def rows(summaries: Summaries) -> Rows:
    """The same, narrow enough for a terminal."""
    (name, columns), *others = summaries.items()
    body: Rows = []
    for title, by_method in _figures(summaries).items():
        body += section(title, by_method.items()) if others else [[title, *by_method[name]]]
    return [["", *columns], *body, ["pairs", *(str(each.pairs) for each in columns.values())]]


def to_json(summaries: Summaries) -> str:
    return json_by_method(
        {
            name: {title: without_nan(column._asdict()) for title, column in columns.items()}
            for name, columns in summaries.items()
        }
    )


def _figures(summaries: Summaries) -> dict[str, dict[str, tuple[str, ...]]]:
    """By measure and method, a cell for each set."""
    by_set = list(zip(*(columns.values() for columns in summaries.values()), strict=True))
    figures = {}
    for field, title in _MEASURES.items():
        cells = (ranked([getattr(column, field) for column in columns]) for columns in by_set)
        figures[title] = dict(zip(summaries, zip(*cells, strict=True), strict=True))
    return figures
