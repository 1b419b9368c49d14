"""Scores a model during training."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stereo._utils.progress import tracked
from stereo.datasets import Pair, find_datasets
from stereo.datasets.pairs import naming
from stereo.datasets.truth_check import truth_fault
from stereo.errors import InputError
from stereo.evaluation.estimates import Match, match_with
from stereo.evaluation.summary import summarize
from stereo.io.files import ReadOptions
from stereo.models.model import Model
from stereo.result import Result

_log = logging.getLogger(__name__)

Scores = dict[str, float]
"""Percentages of bad pixels, by title."""
Scorer = Callable[[Match], Scores]

_SUMMARIZED_KINDS = {"kitti2015", "middeval3", "eth3d"}
_track = partial(tracked, title="Validating")


def find_scorer(
    folder: Path | None, held_out: Sequence[Pair], options: ReadOptions
) -> Scorer | None:
    """For the folder if there is one, else for the pairs that preprocessing held out."""
    if folder is None:
        return (lambda match: _score_pairs(held_out, match)) if held_out else None
    datasets = [dataset for dataset in find_datasets(folder, options) if dataset.pairs]
    if not datasets:
        raise InputError(f"{folder} holds no pairs with truth to validate on.")
    if all(d.kind in _SUMMARIZED_KINDS and d.resolution in (None, "Q") for d in datasets):
        # It tests the truth itself.
        columns = partial(summarize, folder, options=options, track=_track)
        return lambda match: {title: c.error for title, c in columns(match).items()}
    pairs: list[Pair] = []
    for dataset in datasets:
        pairs += (scored := dataset.validation_pairs or dataset.pairs)
        if fault := truth_fault(scored):
            _log.warning("%s: %s", dataset.root, fault)
    return lambda match: _score_pairs(pairs, match)


def rehearse(scorer: Scorer) -> None:
    """Read every file that validation will, so that a bad one is named before any training."""

    def match_nothing(left: np.ndarray, *_: Any) -> Result[np.ndarray]:
        zeros = np.zeros(left.shape[:2], np.float32)
        return Result(disparity=zeros, confidence=zeros, status=zeros.astype(np.uint8))

    scorer(match_nothing)


def validate(model: Model, scorer: Scorer, device: torch.device, settings: Any = None) -> Scores:
    match = match_with(weights=model, settings=settings, device=device)
    with torch.backends.cudnn.flags(enabled=True):
        return scorer(match)


def describe(scores: Scores) -> str:
    return ", ".join(f"{title} {score:.2f} %" for title, score in scores.items())


def _score_pairs(pairs: Sequence[Pair], match: Match) -> Scores:
    errors = []
    for pair in _track(pairs):
        with naming(pair):
            left, right, truth = pair.read_all()
        known = truth.disparity[truth.visible]
        if known.size:
            result = match(left, right, min(int(known.min()) - 1, 0), int(known.max()) + 16)
            errors.append(np.abs(result.disparity[truth.visible] - known))
    if not errors:
        raise InputError("No validation pair has a known disparity. Name another folder.")
    return {f"over {n} px": 100 * float(np.mean([(e > n).mean() for e in errors])) for n in (1, 3)}
