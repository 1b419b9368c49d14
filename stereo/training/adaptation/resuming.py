"""Stopping an adaptation at a checkpoint, and going on from there.

The checkpoint holds the pairs too: a camera's cannot be taken again, and labels take long.
"""

import json
import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stereo.errors import InputError
from stereo.models.model import Model
from stereo.training.adaptation.pairs import GreyPair
from stereo.training.checkpoint import Checkpoint
from stereo.training.loop import Progress
from stereo.training.quick.crops import LoadedPair

_SECONDS_BETWEEN_CHECKPOINTS = 300
_PAIR = "pair."  # Starts the names of the pairs' tensors, which lie among the network's.


class Stopped(Exception):  # noqa: N818  It is no error.
    """The work so far is in the checkpoint."""


@dataclass
class Work:
    """All that an adaptation has found so far."""

    training: list[GreyPair]
    held_out: list[GreyPair]
    agreement_before: float | None = None
    labelled: list[LoadedPair] = field(default_factory=list)
    """Those of the training pairs that have their labels, which are the first ones."""
    tuned: Checkpoint | None = None
    """The weights and the optimiser of a stopped run, if it had begun to train."""


@dataclass
class Checkpoints:
    path: Path
    run: Mapping[str, Any]
    """The options, which a resumed run must repeat."""
    time_limit: float = math.inf
    _started: float = field(default_factory=time.monotonic)
    _saved: float = field(default_factory=time.monotonic)

    def pause(
        self, work: Work, model: Model, progress: Progress | None, interrupted: threading.Event
    ) -> None:
        """Save if that is due, and raise `Stopped` if the run is to end here."""
        now = time.monotonic()
        must_stop = interrupted.is_set() or now - self._started >= self.time_limit
        if must_stop or now - self._saved >= _SECONDS_BETWEEN_CHECKPOINTS:
            self._save(work, model, progress)
            self._saved = now
        if must_stop:
            raise Stopped

    def _save(self, work: Work, model: Model, progress: Progress | None) -> None:
        pairs = [*work.training, *work.held_out]
        # A labelled pair has four planes, and any other its two views.
        planes = [torch.from_numpy(np.stack(pair))[:, None] for pair in work.labelled]
        planes += [pair.views.clone() for pair in pairs[len(planes) :]]
        tensors = {f"{_PAIR}{index}": values for index, values in enumerate(planes)}
        notes = {
            "pairs": [(pair.name, pair.disparities.start, pair.disparities.stop) for pair in pairs],
            "training": len(work.training),
            "agreement_before": work.agreement_before,
        }
        step, optimizers = (progress.step, progress.optimizer.state()) if progress else (0, {})
        tensors |= model.state_dict() if progress else {}
        version = model.format_version
        Checkpoint(self.run, json.dumps(notes), step, tensors, optimizers, version).save(self.path)

    def load(self) -> Work:
        stored = Checkpoint.load(self.path, self.run)
        weights = dict(stored.network)
        try:
            notes, pairs, labelled = json.loads(stored.inputs), [], []
            for index, (name, start, stop) in enumerate(notes["pairs"]):
                planes = weights.pop(f"{_PAIR}{index}")
                pairs.append(GreyPair(name, planes[:2], range(start, stop)))
                labelled += [LoadedPair(*planes[:, 0].numpy())] if len(planes) > 2 else []
            training, held_out = pairs[: notes["training"]], pairs[notes["training"] :]
            before = notes["agreement_before"]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is not a checkpoint of `stereo adapt`.") from error
        tuned = replace(stored, network=weights) if stored.step else None
        return Work(training, held_out, before, labelled, tuned)
