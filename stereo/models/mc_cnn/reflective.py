"""ResMatch's method: a global disparity network picks the winners, and says how sure it is."""

import logging
import math
from typing import cast

import torch
from torch import Tensor

from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.models.intensity import to_channels, to_grey
from stereo.models.layers import count_convolutions
from stereo.models.losses import Batch, Metrics, Objective
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork
from stereo.models.mc_cnn.reflective_loss import reflective_loss
from stereo.models.mc_cnn.stereo_method import Cost, McCnn
from stereo.models.model import Footprint
from stereo.models.network import Network
from stereo.ops._partners import at_partner
from stereo.result import Status
from stereo.runtime.devices import low_precision

_log = logging.getLogger(__name__)
_SURE, _SURER_BY = 0.7, 0.1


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
