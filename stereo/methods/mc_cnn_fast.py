"""MC-CNN's fast method: the cost is the cosine between learned descriptors."""

import torch
from torch import Tensor

from stereo import ops
from stereo.methods.mc_cnn import McCnnSettings, match_by_cost
from stereo.methods.method import Footprint, Maps, Method
from stereo.networks.fast_tower import FastTower
from stereo.ops._checks import View

PRESETS = {
    "kitti2012": McCnnSettings(
        p1=4, p2=55.72, q1=3, q2=2.5, alpha=1.5, edge_threshold=0.02,
        blur_sigma=7.74, blur_threshold=5,
    ),
    "kitti2015": McCnnSettings(
        p1=2.3, p2=18.38, q1=3, q2=2, alpha=1.25, edge_threshold=0.08,
        blur_sigma=4.64, blur_threshold=5,
    ),
    "middlebury": McCnnSettings(
        p1=2.3, p2=24.3, q1=4, q2=2, alpha=1.5, edge_threshold=0.08,
        blur_sigma=6, blur_threshold=2, fill=False,
    ),
}  # fmt: skip


def match(
    left: Tensor, right: Tensor, disparities: range, settings: McCnnSettings, tower: FastTower
) -> Maps:
    descriptors = tower(torch.cat([left, right])).chunk(2)

    def cost(disp_min: int, disp_max: int, view: View) -> Tensor:
        volume = ops.correlation_volume(
            *descriptors, disp_min=disp_min, disp_max=disp_max, view=view
        )
        fix_border(volume, tower.radius, view)
        return volume

    return match_by_cost(cost, left, right, disparities, settings, at_once=True)


def fix_border(volume: Tensor, radius: int, view: View) -> None:
    """In place, give the outer columns, whose descriptors saw padding, the nearest clean costs."""
    if volume.shape[2] <= radius:
        return
    if view == "left":
        border, clean = volume[:, :, -radius:], volume[:, :, -radius - 1, None]
    else:
        border, clean = volume[:, :, :radius], volume[:, :, radius, None]
    # Which cells are out of range differs between columns, and must not be copied.
    border.copy_(torch.where(torch.maximum(border, clean).isposinf(), border, clean))


def _footprint(_settings: McCnnSettings, on_gpu: bool) -> Footprint:
    return Footprint(600, 8.5) if on_gpu else Footprint(1600, 9)


METHOD = Method(match, PRESETS["kitti2015"], _footprint, PRESETS, FastTower)
