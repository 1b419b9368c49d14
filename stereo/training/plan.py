"""Everything that decides the outcome of a training run, and what a recipe makes of it."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo.models.losses import Objective
from stereo.ops._checks import check_number, check_whole
from stereo.training.optimizers import Optimizer


@dataclass(frozen=True, kw_only=True)
class Plan:
    recipe: ClassVar[str]

    method: str
    network: str = "matching"
    """matching, the method's own; or gdn, the global disparity network that reads its costs."""
    preset: str | None = None
    sizes: Mapping[str, Any] = field(default_factory=dict)
    """The changes that `--set` makes to the network's configuration."""
    method_settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that it makes to the preset, for training but not for validation."""
    rate: float = 1.0
    """A factor on all learning rates."""
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("rate", self.rate, 1e-6, 100)
        check_whole("seed", self.seed, 0, 2**31)

    @property
    def generates_scenes(self) -> bool:
        return False

    def as_dict(self) -> dict[str, Any]:
        """With nested values lifted to the top, so that a message can name the one that differs."""
        values: dict[str, Any] = {"recipe": self.recipe}
        for name, value in dataclasses.asdict(self).items():
            values |= value if isinstance(value, dict) else {name: value}
        return values


class Batches(ABC):
    """Only the seed, the step and the rank decide a batch, so a resumed run sees the same ones."""

    @abstractmethod
    def draw(self, step: int, rank: int) -> dict[str, np.ndarray]:
        """Make a step's random choices, on the host. Safe to call from any thread."""

    def load(self, drawn: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        """Turn them into tensors, outside the CUDA graph. Their shapes must never change."""
        return {name: torch.from_numpy(array) for name, array in drawn.items()}

    @abstractmethod
    def make(self, loaded: Mapping[str, Tensor]) -> Any:
        """Make the loss's argument on the device, in a way that a CUDA graph can capture."""


class Phase(NamedTuple):
    objective: Objective
    steps: int
    make_optimizer: Callable[[Mapping[str, Tensor]], Optimizer]
    rate: Callable[[int], float]
    """The learning rate at each step of the phase."""


class Schedule(NamedTuple):
    phases: list[Phase]
    batches: Batches
    steps_per_report: int
    """Reading the metrics makes the host wait for the GPU."""
    step_bytes: float = 0
    """About how much memory its largest step takes, if that is known."""

    @property
    def steps(self) -> int:
        return sum(phase.steps for phase in self.phases)
