"""The one phase of a published run, with the hinge, cross-entropy, hybrid and reflective losses."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo import ops
from stereo.datasets import Pair
from stereo.models.losses import Metrics, Objective
from stereo.models.mc_cnn.gdn import reflective_loss
from stereo.models.mc_cnn.patch_networks import PatchNetwork
from stereo.models.model import Model
from stereo.training.optimizers import MomentumSgd
from stereo.training.plan import Phase, Schedule
from stereo.training.published.batches import PatchBatches, WindowBatches, choose_pairs
from stereo.training.published.plan import PublishedPlan, PublishedSettings

STEPS_PER_REPORT = {"cuda": 1000, "cpu": 10}
_LATE_RATE = 0.1


def published_schedule(
    plan: PublishedPlan, model: Model, sets: Sequence[Sequence[Pair]], device: torch.device
) -> Schedule:
    settings = plan.settings
    pairs = choose_pairs(sets, settings.subset, plan.seed)
    make_batches: Any = WindowBatches if plan.network == "gdn" else PatchBatches
    loss: Any = window_loss if plan.network == "gdn" else patch_loss
    batches = make_batches(plan, model, pairs, device)
    objective = Objective(plan.network, [model.network], partial(loss, model.network, settings))

    steps = plan.steps or plan.epochs * batches.steps_per_epoch
    drop = round(plan.full_rate_share * steps)
    optimizer = partial(
        MomentumSgd,
        momentum=settings.momentum,
        nesterov=settings.nesterov,
        weight_decay=settings.weight_decay,
    )

    def rate(step: int) -> float:
        return settings.learning_rate * (1 if step < drop else _LATE_RATE)

    phase = Phase(objective, steps, optimizer, rate)
    return Schedule([phase], batches, STEPS_PER_REPORT[device.type])


def patch_loss(network: PatchNetwork, settings: PublishedSettings, patches: Tensor) -> Metrics:
    """`bad` counts the pixels whose mismatch costs no more than their match."""
    descriptors = network.tower.of_patches(patches).unflatten(0, (3, -1))
    if network.head is None:
        loss, costs = _hinge(descriptors, settings)
    else:
        costs = network.head(descriptors[:1], descriptors[1:])
        is_mismatch = torch.arange(2.0, device=costs.device)[:, None].expand_as(costs)
        loss = F.binary_cross_entropy_with_logits(costs, is_mismatch)
    if network.cosine_share:
        loss = loss.lerp(_hinge(descriptors, settings)[0], network.cosine_share)
    return {"loss": loss, "bad": 100 * (costs[1] <= costs[0]).float().mean()}


def _hinge(descriptors: Tensor, settings: PublishedSettings) -> tuple[Tensor, Tensor]:
    """The loss, and the costs (2, N) of the matches and of the mismatches."""
    units = ops.normalize(descriptors.mT[..., None])[..., 0]
    costs, power = -(units[:1] * units[1:]).sum(1), settings.hinge_power
    return ((settings.margin + costs[0] - costs[1]).relu() ** power).mean() / power, costs


def window_loss(network: nn.Module, _: PublishedSettings, batch: tuple[Tensor, Tensor]) -> Metrics:
    windows, truth = batch
    scores, logit = network(windows, pads=False)
    return reflective_loss(scores.flatten(1), logit.flatten(), truth, truth.isfinite())
