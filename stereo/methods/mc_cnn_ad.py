"""MC-CNN's stereo method on the absolute-difference cost."""

from functools import partial

from torch import Tensor

from stereo import ops
from stereo.methods.mc_cnn import McCnnSettings, float32_footprint, match_by_cost
from stereo.methods.method import Maps, Method

_KITTI = McCnnSettings(
    p1=0.76, p2=13.93, q1=3.5, q2=2, alpha=2.5, edge_threshold=0.01, blur_sigma=7.74,
    blur_threshold=6, arm_length=2, arm_threshold=0.03, aggregations_after=4,
)  # fmt: skip
_MIDDLEBURY = McCnnSettings(
    p1=0.4, p2=8, q1=3, q2=4, alpha=2.5, edge_threshold=0.08, blur_sigma=7.74,
    blur_threshold=1, arm_length=4, arm_threshold=0.36, aggregations_after=4, fill=False,
)  # fmt: skip


def match(left: Tensor, right: Tensor, disparities: range, settings: McCnnSettings) -> Maps:
    return match_by_cost(partial(ops.ad_cost, left, right), left, right, disparities, settings)


_PRESETS = {"kitti2012": _KITTI, "kitti2015": _KITTI, "middlebury": _MIDDLEBURY}
METHOD = Method(match, _KITTI, float32_footprint, _PRESETS)
