"""The networks of MC-CNN and ResMatch, which tell how well two patches match.

Their sizes are `inputs` (1 for grey, 3 for RGB), the tower's `layers` and `channels`, the `kernel`
of a plain tower, and the `head_layers` and `head_width` of a decision head.
"""

from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from stereo import ops
from stereo.errors import InputError
from stereo.models.layers import count_convolutions
from stereo.models.losses import Objective
from stereo.models.mc_cnn.decision_head import DecisionHead
from stereo.models.mc_cnn.gdn import Reflective
from stereo.models.mc_cnn.losses import patch_network_loss
from stereo.models.mc_cnn.settings import ACCURATE_PRESETS, FAST_PRESETS
from stereo.models.mc_cnn.stereo_method import Cost, McCnn, cost_by_op
from stereo.models.mc_cnn.towers import HighwayTower, PlainTower
from stereo.models.model import Footprint, Model, Network
from stereo.ops._checks import View
from stereo.ops._volumes import seen_from_right

_HEAD = {"head_layers": 4, "head_width": 384}


class PatchNetwork(McCnn):
    """Without a head, the cost is the negated cosine between the tower's descriptors."""

    presets = ACCURATE_PRESETS
    cosine_share = 0.0
    """The share of the loss that is on the descriptors' cosine, beside that on the head."""
    default_sizes: ClassVar[dict[str, int]]
    """The published ones, for which `footprints` are measured."""

    def __init__(self, **changes: int) -> None:
        if unknown := changes.keys() - self.default_sizes.keys():
            raise TypeError(f"{self.architecture} has no size {min(unknown)}")
        super().__init__(**(sizes := self.default_sizes | changes))
        if self.inputs not in (1, 3):
            raise InputError(f"inputs must be 1 for grey or 3 for RGB, not {self.inputs}.")
        if (kernel := sizes.get("kernel", 3)) % 2 == 0 or kernel == 1:
            raise InputError(f"kernel must be odd and at least 3, not {kernel}.")
        layers, channels, is_accurate = sizes["layers"], sizes["channels"], "head_layers" in sizes
        self.head = None
        if is_accurate:
            self.head = DecisionHead(channels, sizes["head_layers"], sizes["head_width"])
        self.tower: PlainTower | HighwayTower
        if "kernel" in sizes:
            self.tower = PlainTower(self.inputs, layers, channels, kernel, relu_last=is_accurate)
        else:
            self.tower = HighwayTower(self.inputs, layers, channels, has_outer_blocks=is_accurate)

    @classmethod
    def size_types(cls) -> dict[str, Any]:
        return dict.fromkeys(sorted(cls.default_sizes), int)

    def describe(self, images: Tensor) -> Tensor:
        """Standardised images (B, inputs, H, W) to what the cost compares, (B, channels, H, W)."""
        images = images.to(self.dtype)
        return self.tower(images) if self.head is None else self.tower.unnormalized(images)

    def cost(self, left: Tensor, right: Tensor, disparities: range) -> Cost:
        own, other = self.describe(torch.cat([left, right])).chunk(2)
        if self.head is None:
            raw = cost_by_op(partial(ops.correlation_volume, own, other), disparities)
        else:  # The head is nearly all of the work, and both views hold the same numbers.
            of_left = self.head.volume(own, other, disparities)
            raw = {"left": of_left, "right": seen_from_right(of_left, disparities.start)}.pop
        return lambda view: fix_border(raw(view), self.tower.radius, view)

    def with_gdn(self, gdn: Network) -> Model:
        return Reflective(self, gdn)

    def objectives(self) -> list[Objective]:
        loss = partial(patch_network_loss, self.tower, self.head, self.cosine_share)
        return [Objective("matching", [self], loss)]

    def footprint(self, on_gpu: bool) -> Footprint:
        """A pixel's share is mostly the tower's features, and a cell's the head's."""
        per_pixel, per_cell = super().footprint(on_gpu)
        growth = {name: max(self.config[name] / n, 1) for name, n in self.default_sizes.items()}
        return Footprint(per_pixel * growth["channels"], per_cell * growth.get("head_width", 1))

    def operations(self, height: int, width: int, disparities: range) -> int:
        of_towers = 2 * width * count_convolutions(self.tower)
        if self.head is None:
            return height * of_towers
        cells = self.head.count_cells(width, disparities)
        return height * (of_towers + cells * self.head.operations_per_cell)


def fix_border(volume: Tensor, radius: int, view: View) -> Tensor:
    """In place, give the outer columns, whose descriptors saw padding, the nearest clean costs."""
    if volume.shape[2] <= radius:
        return volume
    if view == "left":
        border, clean = volume[:, :, -radius:], volume[:, :, -radius - 1, None]
    else:
        border, clean = volume[:, :, :radius], volume[:, :, radius, None]
    # Which cells are out of range differs between columns, and must not be copied.
    border.copy_(torch.where(torch.maximum(border, clean).isposinf(), border, clean))
    return volume


class McCnnFast(PatchNetwork):
    architecture = "mc-cnn-fast"
    default_sizes: ClassVar = {"inputs": 1, "layers": 4, "channels": 64, "kernel": 3}
    presets, matches_views_at_once = FAST_PRESETS, True
    footprints = Footprint(600, 8.5), Footprint(1600, 9)


class McCnnAccurate(PatchNetwork):
    architecture = "mc-cnn-accurate"
    default_sizes: ClassVar = {"inputs": 1, "layers": 4, "channels": 112, "kernel": 3, **_HEAD}
    footprints = Footprint(1700, 16), Footprint(2800, 28)


class ResMatchFast(PatchNetwork):
    architecture = "resmatch-fast"
    default_sizes: ClassVar = {"inputs": 1, "layers": 5, "channels": 112}
    presets, matches_views_at_once = FAST_PRESETS, True
    footprints = Footprint(2000, 8.5), Footprint(4600, 9)


class ResMatchAccurate(PatchNetwork):
    architecture = "resmatch-accurate"
    default_sizes: ClassVar = {"inputs": 1, "layers": 5, "channels": 112, **_HEAD}
    footprints = Footprint(2400, 16), Footprint(5600, 28)
    is_shipped = False


class ResMatchHybrid(PatchNetwork):
    """Matches by its head alone. In training, its descriptors' cosine has to match as well."""

    architecture = "resmatch-hybrid"
    default_sizes: ClassVar = {"inputs": 1, "layers": 5, "channels": 112, **_HEAD, "head_layers": 5}
    footprints = ResMatchAccurate.footprints
    cosine_share = 0.2
