"""One optimiser step, from the drawn batch to the updated weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from stereo import distributed
from stereo.models.losses import Loss, Metrics, Objective
from stereo.runtime.cuda.capture import capture
from stereo.training.plan import Batches, Phase

_EAGER_STEPS = 3  # Before capture, so that kernels, algorithms and optimiser state all exist.


class _Loss(nn.Module):
    """DistributedDataParallel wants a module whose parameters are those that are trained."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.trained = nn.ModuleList(objective.trained)

    def forward(self, loss: Loss, batch: Any) -> Metrics:
        return loss(batch)


class TrainStep:
    """On a single GPU the whole step, with the making of its batch, replays as one CUDA graph."""

    def __init__(self, phase: Phase, batches: Batches, device: torch.device) -> None:
        module = _Loss(phase.objective)
        self.optimizer = phase.make_optimizer(dict(module.named_parameters()))
        self._losses, self._batches, self._device = phase.objective.losses, batches, device
        self._module = DistributedDataParallel(module) if distributed.world_size() > 1 else module
        self._graphs: dict[Loss, tuple[torch.cuda.CUDAGraph, Metrics]] = {}
        self._can_capture = device.type == "cuda" and distributed.world_size() == 1
        self._steps_taken = 0
        self._inputs: dict[str, Tensor] = {}

    def __call__(
        self, step: int, drawn: Mapping[str, np.ndarray], rate: float, seed: int
    ) -> Metrics:
        """The metrics are valid until the next step."""
        self.optimizer.set_rate(rate)
        self._upload(self._batches.load(drawn))
        torch.manual_seed(seed)
        loss = self._losses[step % len(self._losses)]
        self._steps_taken += 1
        if not self._can_capture or self._steps_taken <= max(_EAGER_STEPS, len(self._losses)):
            return self._step(loss)
        if loss not in self._graphs:
            # A step leaves nothing for the next in its graph's memory, so all can use the same.
            pool = next((graph.pool() for graph, _ in self._graphs.values()), None)
            self._graphs[loss] = capture(self._device, lambda: self._step(loss), pool=pool)
        graph, metrics = self._graphs[loss]
        graph.replay()
        return metrics

    def _upload(self, loaded: Mapping[str, Tensor]) -> None:
        for name, tensor in loaded.items():
            if name not in self._inputs:
                self._inputs[name] = torch.empty_like(tensor, device=self._device)
            source = tensor if tensor.device == self._device else tensor.pin_memory()
            self._inputs[name].copy_(source, non_blocking=True)

    def _step(self, loss: Loss) -> Metrics:
        self._module.zero_grad()
        metrics = self._module(loss, self._batches.make(self._inputs))
        metrics["loss"].backward()
        self.optimizer.step()
        return {name: value.detach() for name, value in metrics.items()}
