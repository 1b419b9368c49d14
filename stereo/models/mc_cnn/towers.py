"""The towers of MC-CNN and ResMatch, which give each pixel a descriptor."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from stereo.models.layers import Convolution, Tower
from stereo.ops import normalize


class PlainTower(Tower):
    """MC-CNN's. The accurate network has a ReLU after the last layer too."""

    def __init__(
        self, inputs: int, layers: int, channels: int, kernel: int, relu_last: bool
    ) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            Convolution(channels if i else inputs, channels, size=kernel) for i in range(layers)
        )
        self.relu_last = relu_last
        self.radius = layers * (kernel // 2)

    def unnormalized(self, images: Tensor) -> Tensor:
        last, features = cast(Convolution, self.convs[-1]), self.hidden(images)
        return last.relu(features) if self.relu_last else last(features)

    def of_patches(self, patches: Tensor) -> Tensor:
        """Patches (N, C, 2 radius + 1, 2 radius + 1) to unnormalised descriptors (N, channels)."""
        *hidden, last = cast(Sequence[Convolution], self.convs)
        for conv in hidden:
            patches = conv.unpadded(patches).relu_()
        descriptors = last.unpadded(patches).flatten(1)
        return descriptors.relu() if self.relu_last else descriptors


class HighwayTower(nn.Module):
    """ResMatch's: each layer is a transition, and then one inner block or an outer one of two."""

    def __init__(self, inputs: int, layers: int, channels: int, has_outer_blocks: bool) -> None:
        super().__init__()
        self.transitions = nn.ModuleList(
            Convolution(channels if i else inputs, channels) for i in range(layers)
        )
        self.blocks = nn.ModuleList(HighwayBlock(channels, has_outer_blocks) for _ in range(layers))
        self.radius = layers

    def forward(self, images: Tensor) -> Tensor:
        return normalize(self.unnormalized(images))

    def unnormalized(self, images: Tensor) -> Tensor:
        for transition, block in self._layers():
            images = block(transition.relu(images))
        return images

    def of_patches(self, patches: Tensor) -> Tensor:
        """The blocks pad even a patch, so this differs from the descriptor in a whole image."""
        for transition, block in self._layers():
            patches = block(transition.unpadded(patches).relu_())
        return patches.flatten(1)

    def _layers(self) -> list[tuple[Convolution, nn.Module]]:
        return list(zip(cast(Sequence[Convolution], self.transitions), self.blocks, strict=True))


class HighwayBlock(nn.Module):
    """A residual sum whose shortcut is scaled by one learned number.

    An inner block's branch is two convolutions, and an outer one's is two inner blocks.
    """

    def __init__(self, channels: int, is_outer: bool = False) -> None:
        super().__init__()
        self.shortcut = nn.Parameter(torch.ones(()))
        self.first, self.second = (
            HighwayBlock(channels) if is_outer else Convolution(channels, channels)
            for _ in range(2)
        )

    def forward(self, features: Tensor) -> Tensor:
        first = self.first.relu if isinstance(self.first, Convolution) else self.first
        return self.second(first(features)).addcmul_(features, self.shortcut.to(features.dtype))
