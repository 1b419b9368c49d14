"""What each phase of training minimises. Each loss is a module from a batch to named figures."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo import ops
from stereo.jit.devices import has_bfloat16
from stereo.methods.evidence import gather_evidence
from stereo.methods.learned import LearnedSettings
from stereo.methods.refinement import Pass, each_pass
from stereo.networks.descriptor import Descriptor
from stereo.networks.fast_tower import FastTower
from stereo.networks.learned import LearnedNetwork, halved, halved_range
from stereo.training.batches import Batch

Figures = dict[str, Tensor]
"""`loss`, and `bad`: the percentage of visible pixels that are off by more than 1 px."""

_EVERY_NTH_ROW = 4  # Neighbouring rows teach a descriptor nearly the same.
_EARLIER_PASS_WEIGHT = 0.8


class TowerLoss(nn.Module):
    sharpness = 16.0

    def __init__(self, tower: FastTower) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, batch: Batch) -> Figures:
        return matching_loss(self.tower, batch, self.sharpness)


class DescriptorLoss(nn.Module):
    sharpness = 20.0

    def __init__(self, network: LearnedNetwork) -> None:
        super().__init__()
        self.local, self.wide = network.local, network.wide

    def forward(self, batch: Batch) -> Figures:
        half_size = Batch(
            halved(batch.left),
            halved(batch.right),
            batch.truth[:, ::2, ::2] / 2,
            batch.visible[:, ::2, ::2],
            halved_range(batch.disparities),
        )
        local = matching_loss(self.local, batch, self.sharpness)
        wide = matching_loss(self.wide, half_size, self.sharpness)
        return {"loss": local["loss"] + wide["loss"], "bad": local["bad"]}


class RefinerLoss(nn.Module):
    settings = LearnedSettings()

    def __init__(self, network: LearnedNetwork) -> None:
        super().__init__()
        self.network = network
        network.requires_grad_(False).refiner.requires_grad_(True)

    def forward(self, batch: Batch) -> Figures:
        with torch.no_grad(), torch.autocast("cuda", torch.float16, enabled=batch.left.is_cuda):
            penalties = self.settings.penalties(batch.left)
            # The refiner should not depend on just one tuning of SGM.
            penalties *= torch.empty_like(penalties).uniform_(-0.5, 0.5).exp()
            gathered = gather_evidence(
                self.network, *batch[:2], batch.disparities, penalties, self.settings.paths
            )

        known, truth = batch.truth.isfinite(), batch.truth.nan_to_num()
        weights = _balanced(known) * (0.5 + 0.5 * batch.visible)
        total = truth.new_zeros(())
        with _low_precision(truth):
            for result in each_pass(self.network.refiner, *gathered, self.settings.passes, truth):
                total = _EARLIER_PASS_WEIGHT * total + (_pass_loss(result, truth) * weights).mean()
        return {"loss": total, "bad": _bad_percent(result.disparity, truth, batch.visible)}


def matching_loss(network: FastTower | Descriptor, batch: Batch, sharpness: float) -> Figures:
    """Cross-entropy over all disparities, with the target split between the two nearest."""
    rows, disparities = slice(1, None, _EVERY_NTH_ROW), batch.disparities
    with _low_precision(batch.left):
        features = network.unnormalized(torch.cat([batch.left, batch.right]))
    descriptors = ops.normalize(features[:, :, rows].float()).chunk(2)
    costs = ops.correlation_volume(
        *descriptors, disp_min=disparities.start, disp_max=disparities.stop
    )
    # Cells out of range are made finite, so that no gradient meets 0 times infinity.
    log_probabilities = (-sharpness * costs.clamp(max=2)).log_softmax(-1)

    visible = batch.visible[:, rows]
    cell = (batch.truth[:, rows] - disparities.start).where(visible, 0)
    lower = cell.floor().clamp(max=len(disparities) - 2)
    picked = log_probabilities.gather(-1, torch.stack([lower, lower + 1], -1).long())
    likelihood = torch.lerp(picked[..., 0], picked[..., 1], cell - lower)
    return {
        "loss": -(likelihood * _balanced(visible)).mean(),
        "bad": _bad_percent(costs.argmin(-1), cell, visible),
    }


def _pass_loss(result: Pass, truth: Tensor) -> Tensor:
    error = (result.disparity - truth).abs()
    calibration = F.binary_cross_entropy_with_logits(
        result.confidence_logit, (error < 1).float(), reduction="none"
    )
    # The support rewards choosing a good candidate, where the error alone would settle for a mean.
    choice = -torch.log(0.001 + result.support)
    return torch.log1p(2 * error) + 0.03 * error + 0.3 * (choice + calibration)


def _low_precision(like: Tensor) -> torch.autocast:
    return torch.autocast("cuda", torch.bfloat16, enabled=has_bfloat16(like.device))


def _balanced(known: Tensor) -> Tensor:
    """Weights that let a crop with sparse truth count nearly as much as a dense one."""
    return known / (known.float().mean((1, 2), keepdim=True) + 0.1)


def _bad_percent(estimate: Tensor, truth: Tensor, visible: Tensor) -> Tensor:
    is_bad = ((estimate.detach() - truth).abs() > 1) & visible
    return 100 * is_bad.sum() / visible.sum().clamp(min=1)
