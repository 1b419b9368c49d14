"""MC-CNN's fast network."""

from torch import Tensor, nn

from stereo.networks.layers import Conv3x3, Tower
from stereo.networks.network import Network


class FastTower(Network, Tower):
    """Standardised grey images (B, 1, H, W) to unit descriptors (B, channels, H, W)."""

    architecture = "mc-cnn-fast"

    def __init__(self, layers: int = 4, channels: int = 64) -> None:
        super().__init__(layers=layers, channels=channels)
        self.convs = nn.ModuleList(Conv3x3(channels if i else 1, channels) for i in range(layers))

    @property
    def radius(self) -> int:
        """How many pixels to each side a descriptor depends on."""
        return len(self.convs)

    def inputs(self, images: Tensor) -> Tensor:
        return images.to(self.dtype)
