"""The network that weights files of version 1 hold: one level, and so no upsampler."""

from dataclasses import replace
from typing import Any

import torch

from stereo.errors import InputError
from stereo.models.learned.model import Learned
from stereo.models.learned.settings import LearnedSettings
from stereo.models.model import Footprint

_UPGRADE = "`stereo train --weights OLD --set refiner_channels=192` makes a pyramid of these."
_UNFUSED_BYTES = 500  # More for each pixel.


class SingleLevel(Learned):
    format_version = 1
    settings = LearnedSettings(passes=3, levels=1)
    presets = {"balanced": settings}  # noqa: RUF012
    widths = (6 / 16, 6 / 16, 8 / 16, 1, 1, 1)

    def __init__(self, descriptor_channels: int = 32, refiner_channels: int = 128) -> None:
        super().__init__(descriptor_channels, refiner_channels)
        del self.upsampler

    def configure(self, preset: str | None, changes: Any) -> None:
        if preset in Learned.presets.keys() - self.presets.keys():
            raise InputError(f"The preset {preset} needs weights of version 2. {_UPGRADE}")
        if isinstance(changes, LearnedSettings) and changes.passes:  # Another matcher's.
            changes = replace(changes, levels=1)
        super().configure(preset, changes)
        if self.settings.levels > 1:
            raise InputError(f"Weights of version 1 have one level. {_UPGRADE}")

    def for_inference(self, device: torch.device) -> "SingleLevel":
        super().for_inference(device)
        if device.type == "cpu":  # The fused layers round to 16 bits, which would move stored maps.
            self.refiner.packed = None
        return self

    def footprint(self, on_gpu: bool) -> Footprint:
        per_pixel, per_cell = super().footprint(on_gpu)
        return Footprint(per_pixel + (0 if on_gpu else _UNFUSED_BYTES), per_cell)
