"""Stopping an adaptation at a checkpoint, and going on from there.

The checkpoint holds the pairs too: a camera's cannot be taken again, and labels take long.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from stereo.errors import InputError
from stereo.models.model import Model
from stereo.training.adaptation.pairs import CameraPair
from stereo.training.checkpoint import Checkpoint, Clock
from stereo.training.loop import Progress

_HELD_OUT_EVERY = 8


class Stopped(Exception):  # noqa: N818  It is no error.
    """The work so far is in the checkpoint."""


@dataclass
class Work:
    """All that an adaptation has found so far."""

    pairs: list[CameraPair]
    agreement_before: float | None = None
    labels: list[Tensor] = field(default_factory=list)
    """Of the first so many `training` pairs."""
    tuned: Checkpoint | None = None
    """The weights and the optimiser of a stopped run, if it had begun to train."""

    def __post_init__(self) -> None:
        aside = slice(min(len(self.pairs), _HELD_OUT_EVERY) // 2, None, _HELD_OUT_EVERY)
        self.training, self.held_out = self.pairs.copy(), self.pairs[aside]
        del self.training[aside]


@dataclass
class Checkpoints:
    """The views and labels are stored among the network's tensors, and the rest as `inputs`."""

    path: Path
    run: Mapping[str, Any]
    """The options, which a resumed run must repeat."""
    clock: Clock

    def pause(self, work: Work, model: Model, progress: Progress | None, must_stop: bool) -> None:
        """Save if that is due, and raise `Stopped` if the run is to end here."""
        must_stop = must_stop or self.clock.is_late()
        if must_stop or self.clock.is_time_to_save():
            self._save(work, model, progress)
        if must_stop:
            raise Stopped

    def _save(self, work: Work, model: Model, progress: Progress | None) -> None:
        tensors = {f"views.{index}": pair.views for index, pair in enumerate(work.pairs)}
        tensors |= {f"labels.{index}": labels for index, labels in enumerate(work.labels)}
        tensors |= model.state_dict() if progress else {}
        pairs = [(pair.name, pair.disparities.start, pair.disparities.stop) for pair in work.pairs]
        notes = json.dumps([pairs, len(work.labels), work.agreement_before])
        step, optimizers = (progress.step, progress.optimizer.state()) if progress else (0, {})
        Checkpoint(self.run, notes, step, tensors, optimizers, model.format_version).save(self.path)

    def load(self) -> Work:
        stored = Checkpoint.load(self.path, self.run)
        tensors = dict(stored.network)
        try:
            described, labelled, agreement = json.loads(stored.inputs)
            pairs = [
                CameraPair(name, tensors.pop(f"views.{index}"), range(start, stop))
                for index, (name, start, stop) in enumerate(described)
            ]
            labels = [tensors.pop(f"labels.{index}") for index in range(labelled)]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is not a checkpoint of `stereo adapt`.") from error
        tuned = replace(stored, network=tensors) if stored.step else None
        return Work(pairs, agreement, labels, tuned)
