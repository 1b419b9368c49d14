"""Runs a model for inference, on images that are on its device and over a chosen range."""

from collections.abc import Sequence

import torch
from torch import Tensor

from stereo.models.intensity import Intensity, to_channels
from stereo.models.model import Model
from stereo.ops._registration import direct_calls
from stereo.result import Result
from stereo.runtime.cpu.recycling import recycling


class Engine:
    def __init__(self, model: Model, device: torch.device) -> None:
        self.model, self.device = model.for_inference(device), device

    def __call__(
        self, left: Intensity, right: Intensity, disparities: range, **options: bool
    ) -> Result[Tensor]:
        limits = {"disp_min": disparities.start, "disp_max": disparities.stop}
        # The caller's autocast would change our types.
        with (
            torch.no_grad(),
            torch.autocast(self.device.type, enabled=False),
            direct_calls(),
            recycling(),
        ):
            return self.model(left, right, **limits, **options)

    def standardize(self, images: Tensor) -> Intensity:
        with direct_calls():
            return Intensity.of(images, self.model.inputs)

    def alike(self, left: Tensor, right: Tensor) -> list[Tensor]:
        """The views with one type and shape, so that they go through each launch together."""
        if left.dtype == right.dtype and left.shape == right.shape:
            return [left, right]
        return [to_channels(view, self.model.inputs) for view in (left, right)]

    def left_maps(self, both: Tensor, disparities: range) -> Sequence[Tensor]:
        result = self(*self.standardize(both).halves(), disparities)
        return result.disparity, result.confidence, result.status

    def right_maps(self, both: Tensor, disparities: range) -> Sequence[Tensor]:
        # In a mirror, the right view is the left one.
        other, own = self.standardize(both).mirrored().halves()
        return [self(own, other, disparities).disparity.flip(-1)]

    def working_bytes(self, pixels: int, disparities: int) -> int:
        return self.model.working_bytes(pixels, disparities, self.device.type == "cuda")
