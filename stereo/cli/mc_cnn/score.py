"""`-a test_te` and `-a test_all`."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from stereo.cli.mc_cnn.data import own_data, training_data
from stereo.cli.mc_cnn.flags import Call
from stereo.cli.mc_cnn.printing import print_row
from stereo.datasets import Pair
from stereo.datasets.layouts.mc_cnn import extra_validation_pairs
from stereo.datasets.model import check_present, naming
from stereo.errors import InputError
from stereo.evaluation.benchmarks import BENCHMARKS
from stereo.evaluation.estimates import MethodRun
from stereo.evaluation.matching import match_with
from stereo.io.files import write_files
from stereo.io.preview import colour_limits, encode_preview

_PIXELS_TOLERATED = {"kitti": 3, "kitti2015": 3, "mb": 1}


def pairs_to_score(call: Call) -> list[Pair]:
    dataset = own_data(call)
    pairs = [*dataset.validation_pairs, *extra_validation_pairs(dataset.validation_pairs)]
    if call.flags["a"] == "test_all":
        if call.dataset == "mb":
            raise InputError("-a test_all is only for kitti and kitti2015. Use -a test_te.")
        pairs[:0] = [pair for each in training_data(call) for pair in each.pairs]
    if not pairs:
        raise InputError(f"{dataset.root} holds no validation pairs. Preprocess the data again.")
    check_present((pair, (pair.left, pair.right, *pair.truth_files)) for pair in pairs)
    return pairs


def score(call: Call, options: dict[str, Any]) -> None:
    """Print each pair's seconds and share of bad pixels, and then the mean share."""
    source, tolerated = (
        MethodRun(match_with(**options), call.method),
        _PIXELS_TOLERATED[call.dataset],
    )
    errors = []
    for pair in pairs_to_score(call):
        estimate = source.estimate(pair)
        assert estimate.seconds is not None
        with naming(pair):
            truth = pair.read_truth()
            scores = BENCHMARKS["plain"].score(estimate.disparity, truth)
        errors.append(scores["nonocc"][f"bad {tolerated}"].value / 100)
        print_row(estimate.seconds, errors[-1])
        if "debug" in call.flags:
            _draw(call, pair, estimate.disparity, truth.disparity)
    print_row(fmean(errors))


def _draw(call: Call, pair: Pair, estimate: np.ndarray, truth: np.ndarray) -> None:
    limits, stem = colour_limits(truth), f"{call.dataset}_{call.arch}_{pair.name}"
    pictures = {
        f"{call.dataset}_{pair.name}_gt.png": (truth, limits),
        f"{stem}_pred.png": (estimate, limits),
        f"{stem}_err.png": (np.abs(estimate - truth), (0, 2 * _PIXELS_TOLERATED[call.dataset])),
    }
    write_files({Path("tmp", name): encode_preview(name, *each) for name, each in pictures.items()})
