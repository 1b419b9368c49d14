"""What the losses on crops share. Their `bad` counts the visible pixels off by more than 1 px."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from stereo import ops

Metrics = dict[str, Tensor]
"""What a loss gives: `loss`, and `bad`, the percentage of its samples that it gets wrong."""
ROWS = slice(1, None, 4)  # Neighbouring rows teach a descriptor nearly the same.


class Batch(NamedTuple):
    left: Tensor
    right: Tensor
    """Standardised, (B, C, H, W)."""
    truth: Tensor
    """(B, H, W), NaN where unknown or outside the range."""
    visible: Tensor
    """Where the truth is a match that both views show."""
    disparities: range


Loss = Callable[[Any], Metrics]


class Objective:
    def __init__(self, name: str, trained: Sequence[nn.Module], *losses: Loss) -> None:
        """Several `losses` take turns, one a step. Each must reach all that is `trained`."""
        self.name, self.trained, self.losses = name, trained, losses


def cosine_loss(features: Tensor, batch: Batch, sharpness: float) -> Metrics:
    """Cross-entropy over all disparities, with the target split between the two nearest.

    `features` are the `ROWS` of the left views and then of the right ones, unnormalised.
    """
    descriptors, disparities = ops.normalize(features.float()).chunk(2), batch.disparities
    costs = ops.correlation_volume(
        *descriptors, disp_min=disparities.start, disp_max=disparities.stop
    )
    # Cells out of range are made finite, so that no gradient meets 0 times infinity.
    log_probabilities = (-sharpness * costs.clamp(max=2)).log_softmax(-1)

    visible = batch.visible[:, ROWS]
    cell = (batch.truth[:, ROWS] - disparities.start).where(visible, 0)
    lower = cell.floor().clamp(max=len(disparities) - 2)
    picked = log_probabilities.gather(-1, torch.stack([lower, lower + 1], -1).long())
    likelihood = torch.lerp(picked[..., 0], picked[..., 1], cell - lower)
    return {
        "loss": -(likelihood * balanced(visible)).mean(),
        "bad": bad_percent(costs.argmin(-1), cell, visible),
    }


def balanced(known: Tensor) -> Tensor:
    """Weights that let a crop with sparse truth count nearly as much as a dense one."""
    return known / (known.float().mean((1, 2), keepdim=True) + 0.1)


def bad_percent(estimate: Tensor, truth: Tensor, visible: Tensor) -> Tensor:
    is_bad = ((estimate.detach() - truth).abs() > 1) & visible
    return 100 * is_bad.sum() / visible.sum().clamp(min=1)
