"""Scoring one or several methods on a whole data set."""

import logging
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from stereo import distributed
from stereo._utils.spelling import by_caller, option
from stereo.datasets import Dataset, Pair, Truth
from stereo.datasets.pairs import BrokenPairError, Track, check_present, naming
from stereo.datasets.truth_check import common_factor, truth_fault, warn_of_scale
from stereo.errors import InputError
from stereo.evaluation.benchmarks import BENCHMARKS, Benchmark, Scores, benchmark_named
from stereo.evaluation.estimates import Estimate, Source
from stereo.evaluation.measures import Sparsification, pool
from stereo.io.images import describe_size

_log = logging.getLogger(__name__)

_TOLERATED_OUT_OF_RANGE = 0.01  # As a share of the scored pixels.


class Observer(Protocol):
    """Sees each scored pair's maps, which an `Evaluation` does not keep."""

    def observe(self, pair: Pair, estimates: Mapping[str, Estimate], truth: Truth) -> Any:
        """Runs in the process that scored the pair."""

    def keep(self, name: str, observation: Any) -> None:
        """Runs in rank 0, with what `observe` gave."""


@dataclass(frozen=True)
class PairResult:
    name: str
    scores: Scores
    resolution: str
    searched: tuple[int, int] | None
    seconds: float | None
    factor: float | None
    """Truth over estimate, if that is one factor other than 1."""
    sparsification: Sparsification | None
    """In the first region, if the estimate has a confidence."""


@dataclass(frozen=True)
class Evaluation:
    benchmark: Benchmark
    data: str
    source: str
    pairs: Sequence[PairResult]
    total: Scores
    skipped: Sequence[str] = ()
    """Why each pair that is not in `pairs` could not be scored."""
    notes: Sequence[str] = ()

    @property
    def seconds(self) -> float | None:
        """For one pair, on average."""
        times = [pair.seconds for pair in self.pairs if pair.seconds is not None]
        return statistics.fmean(times) if len(times) == len(self.pairs) else None

    @property
    def sparsification(self) -> Sparsification | None:
        """The mean over pairs."""
        curves = [pair.sparsification for pair in self.pairs if pair.sparsification]
        return Sparsification(*np.mean(curves, axis=0)) if curves else None

    def headline(self, scores: Scores) -> float:
        """The figure that ranks."""
        return scores[next(iter(self.total))][self.benchmark.headline].value


Comparison = Mapping[str, Evaluation]
"""One or more methods by name, all on the same pairs."""


def benchmark_for(dataset: Dataset, name: str | None = None) -> Benchmark:
    """The rules of that name; by default the data set's own."""
    return benchmark_named(name) if name else BENCHMARKS.get(dataset.kind, BENCHMARKS["plain"])


def compare(
    dataset: Dataset,
    sources: Mapping[str, Source],
    benchmark: Benchmark,
    *,
    skip_broken: bool = False,
    observers: Sequence[Observer] = (),
    track: Track = iter,
    is_shared: bool = True,
) -> Comparison:
    """Score every pair that has truth; of a preprocessed folder, those held out, if any are.

    A pair that is broken for one source is skipped for all. If the work `is_shared`, every process
    must call this, and all but rank 0 get an empty comparison.
    """
    rank = distributed.rank() if is_shared else 0
    pairs = dataset.validation_pairs or dataset.pairs
    if not pairs:
        submit = by_caller(command="`stereo submit`", python="`stereo.write_submission`")
        raise InputError(
            f"{dataset.root} holds only test pairs, whose truth is not published. "
            f"Score the training pairs, or use {submit}."
        )
    if not skip_broken:
        check_files(pairs, sources)
    if fault := not rank and truth_fault(pairs):
        _log.warning("%s", fault)

    def attempt(pair: Pair) -> tuple[dict[str, PairResult], list[Any]] | str:
        try:
            return _score_sources(pair, sources, benchmark, observers)
        except BrokenPairError as error:
            if not skip_broken:
                raise
            _log.warning("Skipped. %s", error)
            return str(error)

    results: dict[str, list[PairResult]] = {name: [] for name in sources}
    skipped = []
    apply = distributed.shared_map if is_shared else map
    for outcome in apply(attempt, pairs if rank else track(pairs)):
        if isinstance(outcome, str):
            skipped.append(outcome)
            continue
        by_method, observations = outcome
        for name, result in by_method.items():
            results[name].append(result)
        for observer, observation in zip(observers, observations, strict=True):
            observer.keep(result.name, observation)
    if rank:
        return {}
    if len(skipped) == len(pairs):
        raise InputError(f"No pair could be scored. {skipped[0]}")

    comparison, root, by_name = {}, str(dataset.root), {pair.name: pair for pair in pairs}
    is_depth = bool(pairs[0].options.truth_depth)
    for name, own in results.items():
        if not fault:  # Else the truth is to blame, and that has been said.
            scaled = [(r.factor, r.name, by_name[r.name].truth_scale) for r in own if r.factor]
            warn_of_scale(scaled, len(own), is_depth, name if len(sources) > 1 else None)
        total, gaps = total_of(own, benchmark)
        source, notes = sources[name].description, (*dataset.notes, *gaps)
        comparison[name] = Evaluation(benchmark, root, source, own, total, skipped, notes)
    return comparison


def check_files(pairs: Sequence[Pair], sources: Mapping[str, Source]) -> None:
    """Name all that are missing, before long work begins."""

    def needed(pair: Pair) -> dict[Any, None]:
        own = (path for source in sources.values() for path in source.files_needed(pair))
        return dict.fromkeys([*own, *pair.truth_files])

    check_present((pair, needed(pair)) for pair in pairs)


def score_pair(name: str, estimate: Estimate, truth: Truth, benchmark: Benchmark) -> PairResult:
    resolution = describe_size(truth.disparity)
    if estimate.disparity.shape != truth.disparity.shape:
        resolution = f"{describe_size(estimate.disparity)} enlarged to {resolution}"
    errors = benchmark.errors(estimate.disparity, truth, estimate.confidence)
    scores, ranked = benchmark.measure(errors), next(iter(errors.values()))
    if not any(region["density"].value > 0 for region in scores.values()):
        _log.warning("The estimate of %s has no value at any pixel that is scored.", name)
    factor = common_factor(estimate.disparity, truth.disparity)
    curves = None
    if ranked.confidence is not None and ranked.truth.size:
        curves = Sparsification.of(benchmark.is_bad(ranked), ranked.confidence)
    return PairResult(name, scores, resolution, estimate.searched, estimate.seconds, factor, curves)


def total_of(results: Sequence[PairResult], benchmark: Benchmark) -> tuple[Scores, list[str]]:
    """Pool each region that every pair has; for the others, say which pairs lack it."""
    weights = [0.5 if result.name in benchmark.half_weight else 1.0 for result in results]
    total: Scores = {}
    gaps = []
    for region in dict.fromkeys(region for result in results for region in result.scores):
        if lacking := [result.name for result in results if region not in result.scores]:
            gaps.append(f"There is no {region} total, for want of a mask in {', '.join(lacking)}.")
            continue
        by_pair = [result.scores[region] for result in results]
        own_weights = None if benchmark.pools_by_pixel(region) else weights
        total[region] = {m: pool([each[m] for each in by_pair], own_weights) for m in by_pair[0]}
    return total, gaps


def _score_sources(
    pair: Pair, sources: Mapping[str, Source], benchmark: Benchmark, observers: Sequence[Observer]
) -> tuple[dict[str, PairResult], list[Any]]:
    with naming(pair):
        truth = pair.read_truth()
        benchmark.regions(truth)  # Refuses a truth that lacks them, before any method runs.
    estimates = {name: source.estimate(pair) for name, source in sources.items()}
    results = {}
    for name, estimate in estimates.items():
        with naming(pair, name if len(sources) > 1 else None):
            results[name] = score_pair(pair.name, estimate, truth, benchmark)
    # A truth of another scale may lie beyond the range too, but is no reason to widen it.
    for searched in {r.searched for r in results.values() if r.searched and not r.factor}:
        _warn_if_out_of_range(pair, truth, *searched)
    with naming(pair):
        return results, [observer.observe(pair, estimates, truth) for observer in observers]


def _warn_if_out_of_range(pair: Pair, truth: Truth, disp_min: int, disp_max: int) -> None:
    scored = next(iter(truth.regions.values()))
    outside = np.count_nonzero((scored < disp_min) | (scored >= disp_max))
    if outside > _TOLERATED_OUT_OF_RANGE * np.count_nonzero(np.isfinite(scored)):
        _log.warning(
            "The truth of %s spans %.0f to %.0f px, beyond the range [%d, %d). "
            "Widen it with %s and %s.",
            *(pair.name, np.nanmin(scored), np.nanmax(scored), disp_min, disp_max),
            *(option("disp_min"), option("disp_max")),
        )
