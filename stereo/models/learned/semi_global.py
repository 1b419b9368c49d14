"""What a level with a volume starts from: the costs of its descriptors, SGM, and the winners."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo import ops
from stereo.models.learned.config import LearnedSettings
from stereo.models.learned.stages import Stage
from stereo.ops._volumes import RIVAL_DISTANCE, out_of_range, padded_count, seen_from_right
from stereo.ops.guided_sgm import guided_sgm
from stereo.runtime.cuda.streams import side_by_side

Describe = Callable[[Tensor], Tensor]
"""From views (6, B, H, W) to descriptors (2 B, C, H, W)."""


class Winners(NamedTuple):
    """Each is float32 (B, H, W)."""

    winner: Tensor
    """With a parabola fit."""
    runner_up: Tensor
    """The best disparity more than 2 px from the winner; if there is none, the whole winner."""
    margin: Tensor
    lowest: Tensor
    right_winner: Tensor
    """Whole; the start of the range for a right pixel that no left one can match."""


class SemiGlobalMatch(NamedTuple):
    totals: Tensor
    """(B, H, W, D), as `guided_sgm` gives them."""
    winners: Winners
    disparities: range

    def volumes(self) -> dict[str, Tensor]:
        """The fields of a `Result`."""
        totals = self.totals[..., : len(self.disparities)].float()
        totals = totals.masked_fill(out_of_range(totals, self.disparities), torch.inf)
        of_right = seen_from_right(totals, self.disparities.start)
        return {"cost_volume": totals, "right_cost_volume": of_right}


class SemiGlobalMatcher:
    def __init__(self, settings: LearnedSettings, jitters: bool) -> None:
        self.settings, self.jitters = settings, jitters

    def __call__(
        self, describe: Describe, views: Tensor, disparities: range
    ) -> tuple[Tensor, SemiGlobalMatch]:
        """The negated cosines (B, H, W, D), and what SGM makes of them."""
        start, count, left = disparities.start, len(disparities), views[0]
        limits = {"disp_min": start, "disp_max": start + padded_count(count)}
        correlations = ops.correlation_volume(*describe(views).chunk(2), **limits)  # type: ignore[arg-type]
        penalties = self.settings.penalties(left, self.jitters)
        totals = guided_sgm(correlations, left, penalties, count, self.settings.paths)
        winners = winner_takes_all(totals, disparities)
        return correlations, SemiGlobalMatch(totals, winners, disparities)

    def at_two_sizes(
        self, local: Describe, wide: Describe, views: Tensor, disparities: range
    ) -> tuple[Tensor, SemiGlobalMatch, SemiGlobalMatch]:
        """Also the match of the `wide` descriptor at half the size, which neither waits for."""
        own, coarser = side_by_side(
            views.device,
            lambda: self(local, views, disparities),
            lambda: self(wide, halved(views), halved_range(disparities))[1],
            hurry=True,
        )
        return *own, coarser


@Stage
def winner_takes_all(totals: Tensor, disparities: range) -> Winners:
    """Of equal totals, the first wins."""
    costs, count = totals[..., : len(disparities)].float(), len(disparities)
    x, cell = (torch.arange(size, device=totals.device) for size in costs.shape[2:])
    best = costs.argmin(3, keepdim=True)
    rival = costs.masked_fill((cell - best).abs() <= RIVAL_DISTANCE, torch.inf).argmin(3, True)
    rival = rival.where((rival - best).abs() > RIVAL_DISTANCE, best)
    cells = torch.cat([best, (best - 1).clamp(min=0), (best + 1).clamp(max=count - 1), rival], 3)
    lowest, before, after, second = costs.gather(3, cells).unbind(3)
    best, rival, before, after = best[..., 0], rival[..., 0], before - lowest, after - lowest
    offset = ((before - after) / (2 * (before + after))).where((best > 0) & (best < count - 1), 0)

    # A right pixel's costs lie on a diagonal of its row's (W, D).
    partners = x[:, None] + disparities.start + cell
    diagonals = (partners.clamp(0, len(x) - 1) * count + cell).flatten()
    of_right = costs.flatten(2).index_select(2, diagonals).view_as(costs)
    right = of_right.masked_fill((partners < 0) | (partners >= len(x)), torch.inf).argmin(3)
    start = float(disparities.start)
    return Winners(start + best + offset, start + rival, second - lowest, lowest, start + right)


@Stage
def halved(views: Tensor) -> Tensor:
    return F.avg_pool2d(views, 2)


def halved_range(disparities: range) -> range:
    return range(disparities.start // 2, disparities.stop // 2 + 1)
