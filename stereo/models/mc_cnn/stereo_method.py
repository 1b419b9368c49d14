"""MC-CNN's stereo method, which follows a matching cost, and its two costs with no network."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from stereo import ops
from stereo.models.intensity import Images, standardized, to_grey
from stereo.models.mc_cnn.settings import AD_PRESETS, CENSUS_PRESETS, McCnnSettings
from stereo.models.model import Footprint, Model
from stereo.ops._checks import View
from stereo.ops._volumes import padded_count
from stereo.result import Result, Status
from stereo.runtime.cuda.streams import side_by_side

_OF_SGM = ("p1", "p2", "q1", "q2", "alpha", "edge_threshold")
_VOLUME_FIELDS = {"left": "cost_volume", "right": "right_cost_volume"}

Cost = Callable[[View], Tensor]
"""Gives a view's volume, once. It is padded, so that no later stage has to copy it to pad it."""


def cost_by_op(op: Callable[..., Tensor], disparities: range) -> Cost:
    def cost(view: View) -> Tensor:
        disp_min, count = disparities.start, len(disparities)
        volume = op(disp_min=disp_min, disp_max=disp_min + padded_count(count), view=view)
        volume[..., count:] = math.inf
        return volume

    return cost


class McCnn(Model):
    """A subclass gives the matching cost."""

    settings: McCnnSettings
    has_dear_range = True
    footprints = Footprint(200, 13), Footprint(200, 13)
    """On a GPU and on the CPU."""
    matches_views_at_once = False
    """On a GPU, for twice the memory."""

    def __init__(self, **config: int) -> None:
        super().__init__(**config)
        self.settings = self.presets["kitti2015"]

    @torch.no_grad()
    def forward(
        self,
        left: Images,
        right: Images,
        *,
        disp_max: int,
        disp_min: int = 0,
        cost_volume: bool = False,
    ) -> Result[Tensor]:
        pair, volumes = standardized(left, right, disp_min, disp_max, self.inputs), {}
        cost = self.cost(pair.left.values, pair.right.values, pair.disparities)
        guides = to_grey(pair.left.values), to_grey(pair.right.values)

        def match(view: View) -> tuple[Tensor, Tensor, Tensor]:
            volume = self.regularize(cost, *guides, disp_min, view)
            if cost_volume:
                volumes[_VOLUME_FIELDS[view]] = volume[..., : disp_max - disp_min].float()
            return volume, *self.pick(volume, disp_min)

        if self.matches_views_at_once and not cost_volume:
            of_left, of_right = side_by_side(
                guides[0].device, lambda: match("left"), lambda: match("right")[1:]
            )
        else:  # The right view's volumes are freed before the left one's are made.
            of_right, of_left = match("right")[1:], match("left")
        (volume, disparity, score), (seen, right_score) = of_left, of_right

        status = ops.left_right_status(disparity, seen, disp_min=disp_min, disp_max=disp_max)
        status, confidence = self.judge(status, disparity, score, right_score)
        disparity = self._refine(disparity, status, volume, disp_min)
        return pair.result(disparity, confidence * (status == Status.OK), status, **volumes)

    def cost(self, left: Tensor, right: Tensor, disparities: range) -> Cost:
        raise NotImplementedError

    def regularize(
        self, cost: Cost, left: Tensor, right: Tensor, disp_min: int, view: View
    ) -> Tensor:
        """Aggregation, SGM, and aggregation again."""
        volume = cost(view)  # Made here: as an argument, the caller would keep it in memory.
        settings, arms = self.settings, []
        if settings.aggregations_before or settings.aggregations_after:
            limits: Any = {"max_length": settings.arm_length, "threshold": settings.arm_threshold}
            arms = [ops.cross_arms(image, **limits) for image in (left, right)]
        for _ in range(settings.aggregations_before):
            volume = ops.cross_aggregate(volume, *arms, disp_min=disp_min, view=view)
        penalties = {name: getattr(settings, name) for name in _OF_SGM}
        for _ in range(settings.sgm_passes):
            volume = ops.sgm(volume, left, right, **penalties, disp_min=disp_min, view=view)
        for _ in range(settings.aggregations_after):
            volume = ops.cross_aggregate(volume, *arms, disp_min=disp_min, view=view)
        return volume

    def pick(self, volume: Tensor, disp_min: int) -> tuple[Tensor, Tensor]:
        """Each pixel's whole disparity, and a score of how clearly it won."""
        return ops.winner(volume, disp_min=disp_min)

    def judge(
        self, status: Tensor, disparity: Tensor, score: Tensor, right_score: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The final status, and the confidence."""
        # One path of the four that agrees outright adds a margin of about p2 / 4.
        return status, score / (score + max(self.settings.p2 / 4, 1e-3))

    def footprint(self, on_gpu: bool) -> Footprint:
        return self.footprints[not on_gpu]

    def _refine(self, disparity: Tensor, status: Tensor, volume: Tensor, disp_min: int) -> Tensor:
        settings = self.settings
        if settings.fill_occlusions:
            disparity = ops.fill_occlusions(disparity, status)
        if settings.fill_mismatches:
            disparity = ops.fill_mismatches(disparity, status)
        if settings.subpixel:
            disparity = ops.subpixel(disparity, volume, disp_min=disp_min)
        if settings.median:
            disparity = ops.median(disparity)
        if settings.blur:
            disparity = ops.blur(
                disparity, sigma=settings.blur_sigma, threshold=settings.blur_threshold
            )
        return disparity


class McCnnCensus(McCnn):
    architecture = "mc-cnn-census"
    presets = CENSUS_PRESETS

    def cost(self, left: Tensor, right: Tensor, disparities: range) -> Cost:
        return cost_by_op(partial(ops.census_cost, left, right), disparities)


class McCnnAd(McCnn):
    architecture = "mc-cnn-ad"
    presets = AD_PRESETS

    def cost(self, left: Tensor, right: Tensor, disparities: range) -> Cost:
        return cost_by_op(partial(ops.ad_cost, left, right), disparities)
