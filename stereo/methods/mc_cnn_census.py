"""MC-CNN's stereo method on the census cost."""

from functools import partial

from torch import Tensor

from stereo import ops
from stereo.methods.mc_cnn import McCnnSettings, float32_footprint, match_by_cost
from stereo.methods.method import Maps, Method

_KITTI = McCnnSettings(
    p1=4, p2=128, q1=3, q2=3.5, alpha=1.25, edge_threshold=1, blur_sigma=7.74, blur_threshold=6,
    arm_length=1, arm_threshold=0.01, aggregations_before=4, aggregations_after=8,
)  # fmt: skip
_MIDDLEBURY = McCnnSettings(
    p1=4, p2=32, q1=4, q2=3, alpha=1.5, edge_threshold=1, blur_sigma=2.78, blur_threshold=3,
    arm_length=4, arm_threshold=0.22, aggregations_before=8, aggregations_after=8, fill=False,
)  # fmt: skip


def match(left: Tensor, right: Tensor, disparities: range, settings: McCnnSettings) -> Maps:
    return match_by_cost(partial(ops.census_cost, left, right), left, right, disparities, settings)


_PRESETS = {"kitti2012": _KITTI, "kitti2015": _KITTI, "middlebury": _MIDDLEBURY}
METHOD = Method(match, _KITTI, float32_footprint, _PRESETS)
