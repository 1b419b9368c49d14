"""What the networks of MC-CNN and ResMatch minimise on whole crops."""

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.losses import ROWS, Batch, Metrics, bad_percent, balanced, cosine_loss
from stereo.models.mc_cnn.decision_head import DecisionHead
from stereo.models.mc_cnn.towers import HighwayTower, PlainTower
from stereo.runtime.devices import low_precision

_SHARPNESS = 16.0
_SCALE_WEIGHT = 0.01
_COLUMNS = slice(None, None, 2)
_NEAR, _FAR, _NEAR_REACH = 3, 3, 8  # Wrong candidates for each pixel, and how near is near.
_MATCH_SHARE = 0.5


def patch_network_loss(
    tower: PlainTower | HighwayTower, head: DecisionHead | None, cosine_share: float, batch: Batch
) -> Metrics:
    with low_precision(batch.left):
        features = tower.unnormalized(torch.cat([batch.left, batch.right]))[:, :, ROWS]
    metrics = head_loss(head, features, batch) if head else cosine_loss(features, batch, _SHARPNESS)
    if cosine_share:
        of_cosine = cosine_loss(features, batch, _SHARPNESS)["loss"]
        metrics["loss"] = metrics["loss"].lerp(of_cosine, cosine_share)
    # Nothing else bounds a deep tower's values, and inference computes in float16.
    excess = features.float().square().mean().clamp(min=1).log()
    return metrics | {"loss": metrics["loss"] + _SCALE_WEIGHT * excess.square()}


def head_loss(head: DecisionHead, features: Tensor, batch: Batch) -> Metrics:
    """Cross-entropy on a few candidates for each pixel: the head is too slow for all of them."""
    left, right = features.permute(0, 2, 3, 1).chunk(2)
    visible = batch.visible[:, ROWS, _COLUMNS]
    truth = batch.truth[:, ROWS, _COLUMNS].where(visible, 0)[..., None]
    candidates, weights = _candidates(truth, batch.disparities)

    width, channels = right.shape[2:]
    partners = torch.arange(width, device=truth.device)[_COLUMNS, None] - candidates.long()
    nearest = partners.clamp(0, width - 1)
    others = right.gather(2, nearest.flatten(2)[..., None].expand(-1, -1, -1, channels))
    with low_precision(truth):
        logits = head(left[:, :, _COLUMNS, None], others.unflatten(2, nearest.shape[2:])).float()

    # A match is within half a pixel, as in the papers. From 1.5 px on it is none.
    targets = ((candidates - truth).abs() - 0.5).clamp(0, 1)
    losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    losses = (losses * weights * (nearest == partners)).sum(-1)
    chosen = candidates.gather(-1, logits.argmin(-1, keepdim=True))
    return {
        "loss": (losses * balanced(visible)).mean(),
        "bad": bad_percent(chosen[..., 0], truth[..., 0], visible),
    }


def _candidates(truth: Tensor, disparities: range) -> tuple[Tensor, Tensor]:
    """The two whole disparities around the truth, near ones and any; and the weight of each."""
    shape, device = truth.shape[:-1], truth.device
    steps = torch.randint(-_NEAR_REACH, _NEAR_REACH, (*shape, _NEAR), device=device)
    near = truth.floor() + steps + 2 * (steps >= 0)
    far = torch.randint(disparities.start, disparities.stop, (*shape, _FAR), device=device)
    candidates = torch.cat([truth.floor(), truth.floor() + 1, near, far], -1)
    weights = truth.new_full(candidates.shape[-1:], (1 - _MATCH_SHARE) / (_NEAR + _FAR))
    weights[:2].fill_(_MATCH_SHARE / 2)
    return candidates, weights
