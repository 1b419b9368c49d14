"""What a level's refiner judges its candidates by, and the maps that it reads them from."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo import ops
from stereo.models.learned.features import pixel_planes
from stereo.models.learned.semi_global import SemiGlobalMatch, Winners
from stereo.models.learned.stages import Stage
from stereo.ops._rows import at_partner
from stereo.result import Status

AGREEMENT = 1.5  # Pixels by which the two views' winners may differ.
LEAST_TRUST, MIN_WEIGHT = 0.3, 1e-4
_BRIGHTNESS_STEPS = (4, 8)
MEAN_STEP = 4  # Each size of cell for the proposed means is so many times the one before.
BACKGROUND_STEP, BACKGROUND_REACH = 8, 6  # Pixels between samples, and samples to each side.
_NO_DISTANCE = -1e9


class Map(IntEnum):
    """The planes of `Evidence.maps`."""

    BRIGHTER_BY = 0  # The left view minus the right one, over cells of 32 px.
    RIGHT_WINNER = 1
    LOWEST = 2  # Of the level's own totals.
    COARSE_LOWEST = 3


class Evidence(NamedTuple):
    """What stays the same over a level's passes. H and W are even."""

    views: Tensor
    disparities: range
    maps: Tensor
    """(4, B, H, W)."""
    planes: Tensor
    """(B, H, W, planes), from `pixel_planes`."""
    costs: Tensor
    """Negated cosines (B, H, W, D). With no volume, the descriptors (2 B, H, W, C) instead."""
    totals: Tensor | None
    """SGM's, (B, H, W, D), if the level has a volume."""
    coarse: SemiGlobalMatch
    """That of the nearest coarser size that has one."""
    proposals: Tensor
    """(2, P, B, H, W): disparities and confidences. The first is the map to start from."""

    @property
    def device(self) -> torch.device:
        return self.views.device

    def coarse_scale(self) -> int:
        return self.views.shape[3] // self.coarse.totals.shape[2]


def evidence_with_volume(
    views: Tensor,
    correlations: Tensor,
    match: SemiGlobalMatch,
    coarse: SemiGlobalMatch,
    start: Tensor | None,
    plane_names: Sequence[str],
) -> Evidence:
    """`start` is the coarser level's disparity and confidence (2, B, H, W), if there is one."""
    own = match.winners
    proposals, difference, coarse_lowest = sgm_proposals(views, own, coarse.winners, start)
    consistent = proposals[1, 1]
    brighter_by = wide_mean(difference, consistent, _BRIGHTNESS_STEPS)
    maps = torch.stack([brighter_by, own.right_winner, own.lowest, coarse_lowest])
    planes = pixel_planes(views[0], [own.lowest, own.margin, consistent], plane_names)
    volumes = correlations, match.totals, coarse
    return Evidence(views, match.disparities, maps, planes, *volumes, proposals)


def evidence_without_volume(
    views: Tensor,
    disparities: range,
    descriptors: Tensor,
    coarse: SemiGlobalMatch,
    start: Tensor,
    brighter_by: Tensor,
    plane_names: Sequence[str],
) -> Evidence:
    """The winners of the `coarse` match, and the coarser level's brightness, stand in for own."""
    proposals, maps, of_sgm = inherited_maps(start, coarse.winners, brighter_by)
    planes = pixel_planes(views[0], list(of_sgm), plane_names)
    vectors = descriptors.permute(0, 2, 3, 1)
    return Evidence(views, disparities, maps, planes, vectors, None, coarse, proposals)


@Stage
def sgm_proposals(
    views: Tensor, own: Winners, coarse: Winners, start: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The first six `PROPOSALS`, left minus right at the winner, and the coarse lowest total."""
    halved = torch.stack([2 * coarse.winner, coarse.margin.tanh(), coarse.lowest])
    enlarged = F.interpolate(halved, scale_factor=2.0)
    agrees = _is_consistent(own)
    status = (~agrees).byte() * Status.OCCLUDED.value
    from_left = ops.fill_occlusions(own.winner, status)
    from_right = ops.fill_occlusions(own.winner.flip(2), status.flip(2)).flip(2)

    consistent, confidence = agrees.float(), own.margin.tanh()
    trust = consistent * (LEAST_TRUST + (1 - LEAST_TRUST) * confidence)
    proposals = [
        torch.stack([torch.minimum(from_left, from_right), trust]) if start is None else start,
        torch.stack([own.winner, consistent]),
        torch.stack([own.runner_up, 1 - confidence]),
        torch.stack([from_left, consistent]),
        torch.stack([from_right, consistent]),
        enlarged[:2] if start is None else start,
    ]
    return torch.stack(proposals, 1), views[0] - at_partner(views[3], own.winner)[0], enlarged[2]


@Stage
def inherited_maps(
    start: Tensor, coarse: Winners, brighter_by: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The first three `FINE_PROPOSALS`, the maps of `Evidence`, and SGM's part of `PixelFacts`."""
    scale = start.shape[3] / coarse.winner.shape[2]
    in_pixels = [scale * each for each in (coarse.winner, coarse.runner_up, coarse.right_winner)]
    others = coarse.lowest, coarse.margin, _is_consistent(coarse).float()
    enlarged = F.interpolate(torch.stack([*in_pixels, *others]), scale_factor=scale)
    winner, runner_up, right_winner, lowest, margin, consistent = enlarged
    brighter_by = F.interpolate(brighter_by[None], scale_factor=2.0)[0]

    proposals = (
        start,
        torch.stack([winner, consistent]),
        torch.stack([runner_up, 1 - margin.tanh()]),
    )
    maps = brighter_by, right_winner, lowest, lowest
    return torch.stack(proposals, 1), torch.stack(maps), enlarged[3:]


@Stage
def proposals_around(
    evidence: Evidence, current: Tensor, fitted: Tensor | None, with_background: bool
) -> Tensor:
    """All proposals for one pass, given the current disparity and confidence (2, B, H, W).

    `fitted` are two such maps from `PlaneFit`, which take the place of the widest mean.
    """
    has_volume = evidence.totals is not None
    steps = [MEAN_STEP] * (3 if has_volume and fitted is None else 2)
    means = _cell_means(current[0], current[1] * current[1], steps, len(steps))
    parts = [current[:, None], evidence.proposals[:, 1:], means]
    parts += [] if fitted is None else [fitted[:, None]]
    parts += [_farthest_surfaces(means[:, 1])] if with_background and has_volume else []
    return torch.cat(parts, 1)


def _farthest_surfaces(means: Tensor) -> Tensor:
    """`BACKGROUND_PROPOSALS`, from means over cells and their weights (2, B, H, W).

    Nothing in a blank sky says how far it is, but it lies behind all else.
    """
    disparity, weight = means[:, :, None, ::BACKGROUND_STEP, ::BACKGROUND_STEP]
    is_sure = weight >= weight.amax((2, 3), keepdim=True) / 2
    distance = (-disparity).where(is_sure, _NO_DISTANCE)
    anywhere = distance.amax((2, 3), keepdim=True).expand_as(distance)
    nearby = F.max_pool2d(distance, 2 * BACKGROUND_REACH + 1, 1, BACKGROUND_REACH)
    is_found = nearby > _NO_DISTANCE
    planes = [
        -anywhere,
        -nearby.where(is_found, anywhere),
        torch.ones_like(weight),
        is_found.float(),
    ]
    enlarged = F.interpolate(torch.cat(planes, 1), scale_factor=float(BACKGROUND_STEP))
    return enlarged[..., : means.shape[2], : means.shape[3]].transpose(0, 1).unflatten(0, (2, 2))


@Stage
def wide_mean(values: Tensor, weights: Tensor, steps: Sequence[int]) -> Tensor:
    """The weighted mean around each pixel, over cells whose side is the product of the `steps`."""
    return _cell_means(values, weights, steps, 1)[0, 0]


def _cell_means(values: Tensor, weights: Tensor, steps: Sequence[int], kept: int) -> Tensor:
    """Weighted means over cells that grow by each of the `steps` in turn, enlarged bilinearly.

    The map is stretched until cells tile it exactly: on a floor, a shift of a few rows is a large
    error.

    Returns:
        (2, kept, B, H, W): the means and the mean weights, for the largest sizes of cell.
    """
    weights = weights + MIN_WEIGHT
    sums, by_size = torch.stack([values * weights, weights]), []
    for step in steps:
        stretched = [side + -side % step for side in sums.shape[2:]]
        sums = F.avg_pool2d(F.interpolate(sums, stretched, mode="bilinear"), step)
        by_size.append(sums)
    enlarged = [F.interpolate(each, values.shape[1:], mode="bilinear") for each in by_size[-kept:]]
    totals, weights = torch.stack(enlarged, 1)
    return torch.stack([totals / weights, weights])


def _is_consistent(winners: Winners) -> Tensor:
    seen, in_frame = at_partner(winners.right_winner, winners.winner)
    return in_frame & ((seen - winners.winner).abs() <= AGREEMENT)
