"""What the two phases of the learned method's training minimise."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.intensity import Intensity
from stereo.models.layers import Tower
from stereo.models.learned.features import to_quads, views_of
from stereo.models.learned.semi_global import halved, halved_range
from stereo.models.losses import ROWS, Batch, Metrics, bad_percent, balanced, cosine_loss
from stereo.result import Result
from stereo.runtime.devices import low_precision

_SHARPNESS = 20.0
_EARLIER_PASS_WEIGHT, _COARSER_WEIGHT, _PROPOSAL_WEIGHT = 0.8, 0.5, 0.5
_OUTLINE_STEP = 1.0
_WITHIN_ONE_DEVIATION = 0.683  # Of normally distributed errors.


def descriptor_loss(descriptors: Sequence[Tower], batch: Batch) -> Metrics:
    """Each of the `descriptors` reads the pair at half the size of the one before."""
    losses = []
    for descriptor, crops in zip(descriptors, _pyramid(batch, len(descriptors), 1), strict=True):
        with low_precision(batch.left):
            features = descriptor.unnormalized(views_of(crops.left, crops.right, 1))
        losses.append(cosine_loss(features[:, :, ROWS], crops, _SHARPNESS))
    return losses[0] | {"loss": torch.stack([metrics["loss"] for metrics in losses]).sum()}


def refiner_loss(
    model: Callable[..., Result[Tensor]],
    levels: int,
    more_passes: int,
    with_uncertainty: bool,
    batch: Batch,
) -> Metrics:
    losses = [
        LevelLoss(crops, with_uncertainty, more_passes) for crops in _pyramid(batch, levels, 2)
    ]
    limits = batch.disparities
    with low_precision(batch.left):
        views = Intensity(batch.left), Intensity(batch.right)
        result = model(*views, disp_min=limits.start, disp_max=limits.stop, _losses=losses)
    total = torch.stack([_COARSER_WEIGHT**level * loss.total for level, loss in enumerate(losses)])
    return {"loss": total.sum(), "bad": bad_percent(result.disparity, batch.truth, batch.visible)}


class LevelLoss:
    """Adds up over the maps of one level, of which later ones count more."""

    def __init__(self, batch: Batch, with_uncertainty: bool, more_passes: int = 0) -> None:
        self._with_uncertainty, self.more_passes = with_uncertainty, more_passes
        self.truth, self.total = batch.truth.nan_to_num(), batch.truth.new_zeros(())
        self._weights = balanced(batch.truth.isfinite()) * (0.5 + 0.5 * batch.visible)

    def add(self, raw: Tensor, support: Tensor | None = None) -> None:
        """Takes what `to_estimate` takes. `support` is the choice's share near the truth."""
        disparity, logit, logarithm = raw
        error = (disparity - self.truth).abs()
        others = F.binary_cross_entropy_with_logits(logit, (error < 1).float(), reduction="none")
        if self._with_uncertainty:
            # The pinball loss, which is least for that quantile of the error, whatever its tails.
            excess = (error.detach() + 1e-3).log() - logarithm
            others = others + _WITHIN_ONE_DEVIATION * excess + (-excess).relu()
        if support is not None:  # The error alone would settle for a mean of candidates.
            others = others - torch.log(0.001 + support)
        losses = torch.log1p(2 * error) + 0.03 * error + 0.3 * others
        self.total = _EARLIER_PASS_WEIGHT * self.total + (losses * self._weights).mean()

    def add_proposal(self, disparity: Tensor) -> None:
        """For a learned map that is only a candidate, and so gets no gradient from the choice."""
        losses = torch.log1p(2 * (disparity - self.truth).abs())
        self.total = self.total + _PROPOSAL_WEIGHT * (losses * self._weights).mean()


def _pyramid(batch: Batch, levels: int, coarsest_cell: int) -> list[Batch]:
    """The batch at each level from the finest on, padded as the model pads its images."""
    (height, width), cell = batch.truth.shape[1:], coarsest_cell * 2 ** (levels - 1)
    if any(margins := (0, -width % cell, 0, -height % cell)):
        left, right = (F.pad(view, margins, "replicate") for view in (batch.left, batch.right))
        truth = F.pad(batch.truth, margins, value=torch.nan)
        batch = Batch(left, right, truth, F.pad(batch.visible, margins), batch.disparities)
    batches = [batch]
    while len(batches) < levels:
        batches.append(_halved(batches[-1]))
    return batches


def _halved(batch: Batch) -> Batch:
    """Across an outline the nearer surface counts, so that thin things stay."""
    quads = to_quads(batch.truth)
    mean, nearest = quads.nanmean(3), quads.nan_to_num(-torch.inf).amax(3)
    truth = nearest.where(nearest - mean > _OUTLINE_STEP, mean) / 2
    visible = to_quads(batch.visible).sum(3) * 2 > quads.isfinite().sum(3)
    left, right = halved(batch.left), halved(batch.right)
    return Batch(left, right, truth, visible, halved_range(batch.disparities))
