"""Takes a network through the phases of a plan, from any step on."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from stereo import distributed
from stereo._utils.concurrency import map_ahead
from stereo.errors import BudgetError, InputError
from stereo.runtime.devices import describe
from stereo.runtime.memory import describe_bytes, free_bytes
from stereo.training.optimizers import Optimizer
from stereo.training.plan import Plan, Schedule
from stereo.training.train_step import TrainStep

_DRAWING_THREADS, _AHEAD = 3, 6


class Progress(NamedTuple):
    phase: str
    step: int
    """How many steps are done, over all phases. Checkpoints count so."""
    phase_step: int
    phase_steps: int
    """How many of this phase are done, and how many it has. Users see these."""
    metrics: dict[str, float]
    """Means since the last report."""
    optimizer: Optimizer


def check_memory(schedule: Schedule, device: torch.device) -> None:
    """Refuse now what would fail only in a later phase, or have the system end the process."""
    if (needed := schedule.step_bytes) > (free := free_bytes(device)):
        raise BudgetError(
            f"A step needs about {describe_bytes(needed)}, but {describe_bytes(free)} are free on "
            f"{describe(device)}. Lower --batch, --crop or --disparities."
        )


def run_phases(
    plan: Plan,
    schedule: Schedule,
    device: torch.device,
    start: int,
    optimizer_state: Mapping[str, Tensor],
) -> Iterator[Progress]:
    """Train, pausing now and then with a report. The caller may save or stop at each."""
    batches, rank, end = schedule.batches, distributed.rank(), 0
    for phase in schedule.phases:
        begin, end = end, end + phase.steps
        steps = range(max(begin, start), end)
        if not steps:
            continue
        train_step = TrainStep(phase, batches, device)
        if start > begin:
            train_step.optimizer.restore(optimizer_state)

        history = []
        draws = map_ahead(lambda step: batches.draw(step, rank), steps, _DRAWING_THREADS, _AHEAD)
        for step, drawn in zip(steps, draws, strict=True):
            rate = plan.rate * phase.rate(step - begin)
            metrics = train_step(step, drawn, rate, seed=hash((plan.seed, step, rank)) % 2**32)
            history.append(torch.stack(list(metrics.values())))
            if (step + 1) % schedule.steps_per_report and step + 1 < end:
                continue
            means = distributed.mean(torch.stack(history).mean(0).to(device)).tolist()
            history.clear()
            name, done = phase.objective.name, step + 1 - begin
            if not torch.tensor(means).isfinite().all():
                raise InputError(f"Training diverged by step {done} ({name}). Lower the rate.")
            if step + 1 == end:
                train_step.optimizer.finish()
            named = dict(zip(metrics, means, strict=True))
            yield Progress(name, step + 1, done, phase.steps, named, train_step.optimizer)
