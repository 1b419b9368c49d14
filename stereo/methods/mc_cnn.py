"""MC-CNN's stereo method: everything that follows the matching cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from stereo import ops
from stereo.jit.streams import side_by_side
from stereo.methods.method import Footprint, Maps
from stereo.ops._checks import View, check_flag, check_number, check_whole
from stereo.ops._volumes import padded_count
from stereo.ops.blur import MAX_SIGMA, MIN_SIGMA
from stereo.ops.cross_arms import MAX_ARM_LENGTH
from stereo.ops.sgm import check_penalties
from stereo.status import Status

Cost = Callable[..., Tensor]
"""Takes `disp_min`, `disp_max` and `view` as keywords, and gives that view's volume."""

_MAX_REPEATS = 64


@dataclass(frozen=True)
class McCnnSettings:
    """Intensities are in standard deviations of the image. MC-CNN's names are in the comments."""

    p1: float  # pi1
    p2: float  # pi2
    q1: float  # sgm_q1
    q2: float  # sgm_q2
    alpha: float  # alpha1
    edge_threshold: float  # tau_so
    blur_sigma: float
    blur_threshold: float  # blur_t
    arm_length: int = 1  # L1 - 1
    arm_threshold: float = 0.0  # tau1
    aggregations_before: int = 0  # cbca_i1
    aggregations_after: int = 0  # cbca_i2
    sgm_passes: int = 1  # sgm_i
    fill: bool = True

    def __post_init__(self) -> None:
        check_penalties(self.p1, self.p2, self.q1, self.q2, self.alpha)
        for name in ("edge_threshold", "blur_threshold", "arm_threshold"):
            check_number(name, getattr(self, name))
        for name in ("aggregations_before", "aggregations_after", "sgm_passes"):
            check_whole(name, getattr(self, name), 0, _MAX_REPEATS)
        check_number("blur_sigma", self.blur_sigma, MIN_SIGMA, MAX_SIGMA)
        check_whole("arm_length", self.arm_length, 1, MAX_ARM_LENGTH)
        check_flag("fill", self.fill)


def float32_footprint(_settings: McCnnSettings, _on_gpu: bool) -> Footprint:
    return Footprint(200, 13)


def match_by_cost(
    cost: Cost,
    left: Tensor,
    right: Tensor,
    disparities: range,
    settings: McCnnSettings,
    at_once: bool = False,
) -> Maps:
    """`at_once` lets a GPU work on both views together, for twice the memory."""
    disp_min, disp_max = disparities.start, disparities.stop

    def volume_of(view: View) -> Tensor:
        # With a few more cells, all out of range, no later stage has to copy the volume to pad it.
        count = len(disparities)
        volume = cost(disp_min=disp_min, disp_max=disp_min + padded_count(count), view=view)
        volume[..., count:] = math.inf
        return volume

    def match_right() -> Tensor:
        volume = regularize(volume_of("right"), left, right, disp_min, "right", settings)
        return ops.winner(volume, disp_min=disp_min)[0]

    def match_left() -> tuple[Tensor, Tensor, Tensor]:
        volume = regularize(volume_of("left"), left, right, disp_min, "left", settings)
        return volume, *ops.winner(volume, disp_min=disp_min)

    if at_once:
        of_left, right_disparity = side_by_side(left.device, match_left, match_right)
    else:  # The right view's volumes are freed before the left one's are made.
        right_disparity, of_left = match_right(), match_left()
    volume, disparity, margin = of_left

    status = ops.left_right_labels(disparity, right_disparity, disp_min=disp_min, disp_max=disp_max)
    if settings.fill:
        disparity = ops.fill_mismatches(ops.fill_occlusions(disparity, status), status)
    disparity = ops.median(ops.subpixel(disparity, volume, disp_min=disp_min))
    disparity = ops.blur(disparity, sigma=settings.blur_sigma, threshold=settings.blur_threshold)

    # One path of the four that agrees outright adds a margin of about p2 / 4.
    confidence = margin / (margin + max(settings.p2 / 4, 1e-3))
    return Maps(disparity, confidence * (status == Status.OK), status)


def regularize(
    volume: Tensor, left: Tensor, right: Tensor, disp_min: int, view: View, settings: McCnnSettings
) -> Tensor:
    """Aggregation, SGM, and aggregation again."""
    arms = []
    if settings.aggregations_before or settings.aggregations_after:
        arms = [
            ops.cross_arms(image, max_length=settings.arm_length, threshold=settings.arm_threshold)
            for image in (left, right)
        ]
    for _ in range(settings.aggregations_before):
        volume = ops.cross_aggregate(volume, *arms, disp_min=disp_min, view=view)
    for _ in range(settings.sgm_passes):
        volume = ops.sgm(
            volume,
            left,
            right,
            p1=settings.p1,
            p2=settings.p2,
            q1=settings.q1,
            q2=settings.q2,
            alpha=settings.alpha,
            threshold=settings.edge_threshold,
            disp_min=disp_min,
            view=view,
        )
    for _ in range(settings.aggregations_after):
        volume = ops.cross_aggregate(volume, *arms, disp_min=disp_min, view=view)
    return volume
