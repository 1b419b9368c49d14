"""The first step of the learned method: descriptors, their cost volume, SGM and its winners."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo import ops
from stereo.ops._volumes import out_of_range, padded_count, seen_from_right
from stereo.ops.learned.guided_sgm import guided_sgm
from stereo.ops.learned.winner_takes_all import Winners, winner_takes_all


class SemiGlobalTotals(NamedTuple):
    """What a finer level reads of a match. Its costs can be freed."""

    totals: Tensor
    winners: Winners
    disparities: range


class SemiGlobalMatch(NamedTuple):
    correlations: Tensor
    totals: Tensor
    """Both (B, H, W, D), as `guided_sgm` takes and gives them."""
    winners: Winners
    disparities: range

    def without_costs(self) -> SemiGlobalTotals:
        return SemiGlobalTotals(self.totals, self.winners, self.disparities)

    def volumes(self) -> dict[str, Tensor]:
        """The fields of a `Result`."""
        totals = self.totals[..., : len(self.disparities)].float()
        totals = totals.masked_fill(out_of_range(totals, self.disparities), torch.inf)
        of_right = seen_from_right(totals, self.disparities.start)
        return {"cost_volume": totals, "right_cost_volume": of_right}


def correlate(descriptor: nn.Module, images: Tensor, disparities: range) -> Tensor:
    """The images (2 B, 1, H, W) are the left views and then the right ones."""
    disp_min, device = disparities.start, images.device.type
    with torch.no_grad(), torch.autocast(device, torch.float16, device == "cuda", False):
        own, other = descriptor(images).chunk(2)
    disp_max = disp_min + padded_count(len(disparities))
    return ops.correlation_volume(own, other, disp_min=disp_min, disp_max=disp_max)


def match_semi_globally(
    correlations: Tensor, left: Tensor, disparities: range, penalties: Tensor, paths: int
) -> SemiGlobalMatch:
    totals = guided_sgm(correlations, left[:, 0], penalties, len(disparities), paths)
    winners = winner_takes_all(totals, disparities.start, len(disparities))
    return SemiGlobalMatch(correlations, totals, winners, disparities)


def halved(images: Tensor) -> Tensor:
    return F.avg_pool2d(images, 2)


def halved_range(disparities: range) -> range:
    return range(disparities.start // 2, disparities.stop // 2 + 1)
