"""The phases of a quick run."""

from collections.abc import Sequence
from functools import partial

import torch

from stereo.datasets import Pair
from stereo.models.losses import Objective
from stereo.models.model import Model
from stereo.runtime.devices import has_bfloat16
from stereo.training.optimizers import MuonWithAdam
from stereo.training.plan import Phase, Schedule
from stereo.training.quick.batches import CropBatches
from stereo.training.quick.plan import QuickPlan, defaults_of

_DESCRIPTOR_RATE = 0.01
_FLAT_SHARE = 0.3
_AVERAGED_SHARE = 0.02
_WARM_UP_STEPS = 50
STEPS_PER_REPORT = {"cuda": 50, "cpu": 1}


def quick_schedule(
    plan: QuickPlan, model: Model, sets: Sequence[Sequence[Pair]], device: torch.device
) -> Schedule:
    *earlier, last = model.objectives()
    phases = [phase(objective, plan.descriptor_steps, _DESCRIPTOR_RATE) for objective in earlier]
    phases.append(phase(last, plan.steps, defaults_of(plan.method, plan.network).muon_rate))
    batches = CropBatches(plan, sets, device, model.network.inputs)
    return Schedule(phases, batches, STEPS_PER_REPORT[device.type], step_bytes(plan, model, device))


def phase(objective: Objective, steps: int, rate: float) -> Phase:
    optimizer = partial(MuonWithAdam, averaged_steps=_AVERAGED_SHARE * steps)
    return Phase(objective, steps, optimizer, lambda step: rate * rate_factor(step, steps))


def step_bytes(plan: QuickPlan, model: Model, device: torch.device) -> float:
    per_pixel, per_cell = model.training_footprint(in_16_bits=has_bfloat16(device))
    pixels = plan.batch * plan.crop_height * plan.crop_width
    return pixels * (per_pixel + per_cell * plan.disparity_count)


def rate_factor(step: int, steps: int) -> float:
    """The factor on the learning rate: a short rise, flat, then a straight fall to 0."""
    rise = (step + 1) / min(_WARM_UP_STEPS, steps / 10)
    return min(rise, 1, (1 - step / steps) / (1 - _FLAT_SHARE))
