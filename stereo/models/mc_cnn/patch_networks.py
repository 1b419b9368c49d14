"""The networks of MC-CNN and ResMatch, which tell how well two patches match.

Their sizes are `inputs` (1 for grey, 3 for RGB), the tower's `layers` and `channels`, the `kernel`
of a plain tower, and the `head_layers` and `head_width` of a decision head.
"""

from functools import partial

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


class PatchNetwork(McCnn):
    """Without a head, the cost is the negated cosine between the tower's descriptors."""

    presets = ACCURATE_PRESETS
    cosine_share = 0.0
    """Of the loss, beside the head's."""
    measured_channels, measured_head_width = 112, 384
    """The sizes that `footprints` are of."""
    tower: PlainTower | HighwayTower
    head: DecisionHead | None

    def __init__(self, **config: int) -> None:
        super().__init__(**config)
        if self.inputs not in (1, 3):
            raise InputError(f"inputs must be 1 for grey or 3 for RGB, not {self.inputs}.")
        if config.get("kernel", 3) % 2 == 0 or config.get("kernel") == 1:
            raise InputError(f"kernel must be odd and at least 3, not {config['kernel']}.")
        self.head = None
        if "head_layers" in config:
            self.head = DecisionHead(
                config["channels"], config["head_layers"], config["head_width"]
            )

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
        return Footprint(
            per_pixel * max(self.config["channels"] / self.measured_channels, 1),
            per_cell * max(self.config.get("head_width", 0) / self.measured_head_width, 1),
        )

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
    presets, matches_views_at_once = FAST_PRESETS, True
    footprints = Footprint(600, 8.5), Footprint(1600, 9)
    measured_channels = 64

    def __init__(
        self, inputs: int = 1, layers: int = 4, channels: int = 64, kernel: int = 3
    ) -> None:
        super().__init__(inputs=inputs, layers=layers, channels=channels, kernel=kernel)
        self.tower = PlainTower(inputs, layers, channels, kernel, relu_last=False)


class McCnnAccurate(PatchNetwork):
    architecture = "mc-cnn-accurate"
    footprints = Footprint(1700, 16), Footprint(2800, 28)

    def __init__(
        self,
        inputs: int = 1,
        layers: int = 4,
        channels: int = 112,
        kernel: int = 3,
        head_layers: int = 4,
        head_width: int = 384,
    ) -> None:
        head = {"head_layers": head_layers, "head_width": head_width}
        super().__init__(inputs=inputs, layers=layers, channels=channels, kernel=kernel, **head)
        self.tower = PlainTower(inputs, layers, channels, kernel, relu_last=True)


class ResMatchFast(PatchNetwork):
    architecture = "resmatch-fast"
    presets, matches_views_at_once = FAST_PRESETS, True
    footprints = Footprint(2000, 8.5), Footprint(4600, 9)

    def __init__(self, inputs: int = 1, layers: int = 5, channels: int = 112) -> None:
        super().__init__(inputs=inputs, layers=layers, channels=channels)
        self.tower = HighwayTower(inputs, layers, channels, has_outer_blocks=False)


class ResMatchAccurate(PatchNetwork):
    architecture = "resmatch-accurate"
    footprints = Footprint(2400, 16), Footprint(5600, 28)
    is_shipped = False

    def __init__(
        self,
        inputs: int = 1,
        layers: int = 5,
        channels: int = 112,
        head_layers: int = 4,
        head_width: int = 384,
    ) -> None:
        head = {"head_layers": head_layers, "head_width": head_width}
        super().__init__(inputs=inputs, layers=layers, channels=channels, **head)
        self.tower = HighwayTower(inputs, layers, channels, has_outer_blocks=True)


class ResMatchHybrid(PatchNetwork):
    """Matches by its head alone. In training, its descriptors' cosine has to match as well."""

    architecture = "resmatch-hybrid"
    footprints = ResMatchAccurate.footprints
    cosine_share = 0.2

    def __init__(
        self,
        inputs: int = 1,
        layers: int = 5,
        channels: int = 112,
        head_layers: int = 5,
        head_width: int = 384,
    ) -> None:
        head = {"head_layers": head_layers, "head_width": head_width}
        super().__init__(inputs=inputs, layers=layers, channels=channels, **head)
        self.tower = HighwayTower(inputs, layers, channels, has_outer_blocks=True)
