"""Scoring maps that belong to no data set: files, arrays and tensors."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from stereo.datasets import Truth
from stereo.datasets.arrays import as_maps
from stereo.datasets.pairs import keep_only
from stereo.datasets.truth import read_any_truth
from stereo.datasets.truth_check import warn_of_scale
from stereo.errors import InputError
from stereo.evaluation.benchmarks import Benchmark, benchmark_named
from stereo.evaluation.comparison import Evaluation, score_pair, total_of
from stereo.evaluation.estimates import Estimate
from stereo.evaluation.records import as_numbers
from stereo.io.disparity import read_estimate, read_truth, scale_of
from stereo.io.files import AS_TAGGED, ReadOptions
from stereo.io.images import check_same_size, read_mask
from stereo.result import Result


def score(
    estimate: Any, truth: Any, mask: Any = None, *, benchmark: str = "plain"
) -> dict[str, float]:
    """The figures of `stereo score` by name, such as "D1", "bad 2", "avgerr" and "density".

    Args:
        estimate, truth: paths, or arrays or tensors (H, W), (B, H, W) or (B, 1, H, W) in pixels
            with NaN for unknown. The estimate may be a `Result`. A batch is pooled as the
            benchmark pools its pairs, without the maps that have no pixel to score.
        mask: the same, true where pixels are to be scored; by default wherever truth is known.
        benchmark: whose rules, as `--benchmark`.
    """
    rules = benchmark_named(benchmark)
    estimate = estimate.disparity if isinstance(estimate, Result) else estimate
    estimates = _as_batch("The estimate", estimate, read_estimate)
    truths = _as_batch("The truth", truth, read_truth)
    masks = [*map(np.isfinite, truths)] if mask is None else _as_batch("The mask", mask, read_mask)
    if not len(estimates) == len(truths) == len(masks):
        counts = f"the estimate has {len(estimates)} maps, the truth {len(truths)}"
        counts += "" if mask is None else f", the mask {len(masks)}"
        raise InputError(f"The batches differ in length: {counts}.")
    results = []
    for index, (own, values, chosen) in enumerate(zip(estimates, truths, masks, strict=True)):
        check_same_size({"the mask": chosen, "the truth": values})
        known = Truth.masked(keep_only(values, chosen > 0), None)
        if known.visible.any():
            results.append(score_pair(f"map {index}", Estimate(own), known, rules))
    if not results:
        raise InputError("The truth has no known pixel to score. Check it, and the mask.")
    return as_numbers(total_of(results, rules)[0])["all"]


def evaluate_files(
    estimate: Path, truth: Path, mask: Path | None, benchmark: Benchmark, options: ReadOptions
) -> tuple[Evaluation, np.ndarray, Truth]:
    """The scores of one disparity file, and the two maps that were read."""
    known, disparity = _read_masked_truth(truth, mask, options), read_estimate(estimate, options)
    result = score_pair(estimate.name, Estimate(disparity), known, benchmark)
    if result.factor:
        mismatch = result.factor, result.name, scale_of(truth, options)
        warn_of_scale([mismatch], pairs=1, is_depth=bool(options.truth_depth))
    evaluation = Evaluation(benchmark, str(truth), str(estimate), [result], result.scores)
    return evaluation, disparity, known


def _read_masked_truth(path: Path, mask: Path | None, options: ReadOptions) -> Truth:
    """To be scored within the mask, if there is one, and wherever it is known."""
    values = read_any_truth(path, options)
    if mask is None:
        return Truth.masked(values, None)
    white = read_mask(mask, options)
    check_same_size({mask: white, path: values})
    if not white.any():
        raise InputError(f"{mask} has no white pixel. Paint the pixels to score white (255).")
    return Truth.masked(values, white, "masked")


def _as_batch(source: str, maps: Any, read: Any) -> list[np.ndarray]:
    if isinstance(maps, str | os.PathLike):
        return [read(maps, AS_TAGGED)]
    return as_maps(maps, source)
