"""ResMatch's global disparity network (gdn), its loss, and the method that uses it.

It reads a cost volume, picks each pixel's disparity, and says how sure it is of that.
"""

import logging
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.models.intensity import to_channels, to_grey
from stereo.models.layers import Convolution, count_convolutions
from stereo.models.losses import Batch, Metrics, Objective
from stereo.models.mc_cnn.stereo_method import Cost, McCnn
from stereo.models.model import Footprint, Network
from stereo.ops._rows import at_partner
from stereo.result import Status
from stereo.runtime.devices import low_precision

_log = logging.getLogger(__name__)
_SURE, _SURER_BY = 0.7, 0.1  # ResMatch's thresholds on the confidence.
# The target is spread over six whole disparities, from 2 below the truth on.
_FIRST_OFFSET, _WEIGHTS = -2, (1 / 30, 4 / 30, 10 / 30, 10 / 30, 4 / 30, 1 / 30)
_CONFIDENCE_SHARE = 0.15


class GlobalDisparityNetwork(Network):
    """Its channels are the volume's disparities, so it serves only that number of them."""

    architecture = "gdn"
    is_shipped = False
    radius = 4

    def __init__(self, disparities: int = 228) -> None:
        super().__init__(disparities=disparities)
        self.disparities = disparities
        widths = [disparities * factor for factor in (1, 1, 2, 2, 1, 1, 1, 1)]
        self.convs = nn.ModuleList(
            Convolution(*ends, size=3 if i < self.radius else 1, bias=False)
            for i, ends in enumerate(pairwise(widths))
        )
        self.reflection = nn.Sequential(
            nn.Linear(disparities, disparities), nn.ReLU(inplace=True), nn.Linear(disparities, 1)
        )
        for name, parameter in self.named_parameters():
            if name.startswith("convs"):
                nn.init.kaiming_normal_(parameter, mode="fan_out")
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    @staticmethod
    def evidence(volume: Tensor) -> Tensor:
        """The input for a volume (B, H, W, D), as (B, D, H, W). It is 0 out of range."""
        return volume.tanh().neg_().add_(1).permute(0, 3, 1, 2)

    def forward(self, evidence: Tensor, pads: bool = True) -> tuple[Tensor, Tensor]:
        """Scores (B, H, W, D), and the logit (B, H, W) that the best one is within 1 px.

        Unless it `pads`, a window of 9 x 9 shrinks to its centre.
        """
        *hidden, last = cast(Sequence[Convolution], self.convs)
        for conv in hidden:
            evidence = conv.relu(evidence) if pads else conv.unpadded(evidence).relu_()
        scores = last(evidence).permute(0, 2, 3, 1)
        return scores, self.reflection(scores).squeeze(-1)


class Reflective(McCnn):
    """Its weights file is the gdn's. The matching network is never trained with it."""

    def __init__(self, matching: McCnn, gdn: Network) -> None:
        self.architecture, self.presets = matching.architecture, matching.presets
        super().__init__(inputs=matching.inputs)
        self.matching, self.gdn = matching.requires_grad_(False), cast(GlobalDisparityNetwork, gdn)
        self.settings, self.disparity_count = matching.settings, self.gdn.disparities
        if (trained_on := gdn.provenance.costs_of) not in ("", self.method):
            _log.warning("The gdn read the costs of %s, not those of %s.", trained_on, self.method)

    @property
    def network(self) -> Network:
        return self.gdn

    def cost(self, left: Tensor, right: Tensor, disparities: range) -> Cost:
        self.limits(disparities.start, disparities.stop)
        return self.matching.cost(left, right, disparities)

    def pick(self, volume: Tensor, disp_min: int) -> tuple[Tensor, Tensor]:
        volume = volume[..., : self.gdn.disparities]
        scores, logit = self.gdn(self.gdn.evidence(volume))
        best = scores.masked_fill_(volume.isposinf(), -math.inf).argmax(-1)
        return (best + disp_min).float(), logit.float().sigmoid()

    def judge(
        self, status: Tensor, disparity: Tensor, score: Tensor, right_score: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Accept a pixel that fails the left-right check, if it is sure and its partner less so."""
        of_partner, in_frame = at_partner(right_score, disparity)
        is_surer = in_frame & (score > _SURE) & (score - of_partner > _SURER_BY)
        return torch.where(is_surer, Status.OK.value, status), score

    def limits(self, disp_min: int | None, disp_max: int | None) -> tuple[int, int]:
        start, count = int(disp_min or 0), self.gdn.disparities
        if disp_max is not None and (given := int(disp_max) - start) != count:
            raise InputError(
                f"The gdn was trained for {count} disparities, but [{start}, {disp_max}) holds "
                f"{given}. Leave out {option('disp_max')}, or train another with "
                f"`stereo train --network gdn --disparities {given}`."
            )
        return start, start + count

    def footprint(self, on_gpu: bool) -> Footprint:
        per_pixel, per_cell = self.matching.footprint(on_gpu)
        return Footprint(per_pixel, max(per_cell, 18 if on_gpu else 48))

    def operations(self, height: int, width: int, disparities: range) -> int:
        of_gdn = 2 * height * width * count_convolutions(self.gdn)
        return of_gdn + self.matching.operations(height, width, disparities)

    def for_training(self, device: torch.device) -> "Reflective":
        self.matching.for_inference(device)
        self.gdn.for_training(device)
        return self

    @torch.no_grad()
    def evidence(self, left: Tensor, right: Tensor) -> Tensor:
        """The gdn's input (B, D, H, W) for standardised images, from disparity 0 on."""
        own, other = (to_channels(view, self.inputs) for view in (left, right))
        cost = self.cost(own, other, range(self.gdn.disparities))
        volume = self.regularize(cost, to_grey(left), to_grey(right), 0, "left")
        return self.gdn.evidence(volume[..., : self.gdn.disparities])

    def objectives(self) -> list[Objective]:
        def loss(batch: Batch) -> Metrics:
            evidence = self.evidence(batch.left, batch.right)
            with low_precision(evidence):
                scores, logit = self.gdn(evidence.float())
            return reflective_loss(scores, logit, batch.truth, batch.visible)

        return [Objective("gdn", [self.gdn], loss)]


def reflective_loss(scores: Tensor, logit: Tensor, truth: Tensor, counted: Tensor) -> Metrics:
    """For scores (..., D), and the confidence's logit, the truth and a mask, each (...)."""
    count, truth = scores.shape[-1], truth.where(counted, 0)
    cells = truth.floor().long()[..., None] + _FIRST_OFFSET
    cells = cells + torch.arange(len(_WEIGHTS), device=truth.device)
    picked = scores.float().log_softmax(-1).gather(-1, cells.clamp(0, count - 1))
    picked = picked * ((cells >= 0) & (cells < count))
    likelihood = sum(weight * picked[..., i] for i, weight in enumerate(_WEIGHTS))

    # The network's own choice in this very pass is what its confidence has to judge.
    is_right = ((scores.argmax(-1) - truth).abs() <= 1).float()
    reflection = F.binary_cross_entropy_with_logits(logit.float(), is_right, reduction="none")
    losses = _CONFIDENCE_SHARE * reflection - (1 - _CONFIDENCE_SHARE) * likelihood
    shares = counted / counted.sum().clamp(min=1)
    return {"loss": (losses * shares).sum(), "bad": 100 * ((1 - is_right) * shares).sum()}
