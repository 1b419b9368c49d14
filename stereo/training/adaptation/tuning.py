"""The training of an adaptation: the quick recipe's last phase, on labelled and generated crops."""

import math
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from stereo._utils.progress import tracked
from stereo.errors import BudgetError
from stereo.models.model import Model
from stereo.runtime.devices import describe
from stereo.runtime.memory import describe_bytes, free_bytes
from stereo.training.adaptation.pairs import CameraPair
from stereo.training.checkpoint import Checkpoint
from stereo.training.loop import Progress, run_phases
from stereo.training.plan import Schedule
from stereo.training.quick.batches import CropBatches
from stereo.training.quick.crops import LoadedPair
from stereo.training.quick.plan import DEFAULTS, QuickPlan
from stereo.training.quick.recipe import STEPS_PER_REPORT, phase, step_bytes
from stereo.training.scenes.sampling import draw_scenes
from stereo.training.scenes.textures import make_textures

_MUON_RATE = 0.002
_KEPT_SHARE = 0.7  # Of the change in the weights, which generalises better than all of it.
_BATCH, _REAL = 8, 5  # The generated crops keep the model from drifting after its own errors.
_LEAST_TEXTURES, _MOST_TEXTURES = 16, 96
_CROP_SCALES = 1, 0.8, 0.6, 0.4
_SHARE_OF_FREE = 0.8


def plan_for(
    model: Model, pairs: Sequence[CameraPair], steps: int, seed: int, device: torch.device
) -> QuickPlan:
    """With the usual crop, unless the images or the memory are too small for it."""
    defaults, free = DEFAULTS[model.method], free_bytes(device)
    largest = np.max([pair.views.shape[:1:-1] for pair in pairs], axis=0)
    for scale in _CROP_SCALES:
        sides = np.minimum(largest, np.multiply(defaults.crop, scale)).clip(min=16)
        width, height = (int(side) // 16 * 16 for side in sides)
        plan = QuickPlan(
            method=model.method,
            seed=seed,
            steps=steps,
            descriptor_steps=0,
            batch=_BATCH,
            real=_REAL,
            crop_height=height,
            crop_width=width,
            disparity_count=min(defaults.disparities, width // 2),
        )
        if (needed := step_bytes(plan, model, device)) <= _SHARE_OF_FREE * free:
            return plan
    raise BudgetError(
        f"Adapting needs about {describe_bytes(needed / _SHARE_OF_FREE)}, but "
        f"{describe_bytes(free)} are free on {describe(device)}. Free some memory."
    )


def _textures_from(pairs: Sequence[LoadedPair], plan: QuickPlan) -> np.ndarray:
    """For the generated scenes. With no other photographs, they need no scikit-image."""
    count = int(np.clip(plan.steps, _LEAST_TEXTURES, _MOST_TEXTURES))
    return make_textures(count, [pair.left for pair in pairs], plan.seed, with_bundled=False)


def tune(
    model: Model,
    plan: QuickPlan,
    labelled: Sequence[LoadedPair],
    device: torch.device,
    last: Checkpoint | None = None,
) -> Iterator[Progress]:
    """From the start or from `last`, pausing at each report. The caller may save or stop there."""
    refiner = phase(model.for_training(device).objectives()[-1], plan.steps, _MUON_RATE)
    originals = [weight.detach().clone() for weight in model.parameters()]
    batches = CropBatches(plan, [labelled], device, model.inputs, _textures_from(labelled, plan))
    schedule = Schedule([refiner], batches, STEPS_PER_REPORT[device.type])
    start, optimizers = (last.step, last.optimizers) if last else (0, {})
    if last:
        model.load_state_dict(last.network)
    reports = run_phases(plan, schedule, device, start, optimizers)
    count = math.ceil((plan.steps - start) / schedule.steps_per_report)
    # Each step seeds torch's generators, which are the caller's too.
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        yield from tracked(reports, "Tuning", count)
    model.zero_grad()
    for weight, original in zip(model.parameters(), originals, strict=True):
        weight.detach().lerp_(original, 1 - _KEPT_SHARE)


@contextmanager
def compiling_scenes() -> Iterator[None]:
    """Compile the code that draws scenes in another process, while the GPU labels pairs.

    On the first run Numba takes a quarter of a minute for it, and holds the GIL. The process leaves
    its result in the kernel cache. If it fails, the first step of training compiles.
    """
    path = [str(folder) for folder in sys.path]
    program = f"import sys; sys.path = {path!a}; import {__name__} as this; this.draw_a_scene()"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        try:
            yield
            process.wait()
        finally:
            process.kill()


def draw_a_scene() -> None:
    draw_scenes(np.random.default_rng(0), 1, (64, 64), range(32), texture_count=48)
