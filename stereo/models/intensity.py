"""The intensities that methods read: grey or RGB, with mean 0 and standard deviation 1."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo.errors import InputError
from stereo.ops import fill_occlusions
from stereo.ops._checks import FEATURE, check_range, check_tensors
from stereo.ops._registration import is_eager
from stereo.ops._rows import at_partner
from stereo.ops.common.standardize import standardize
from stereo.result import Result, Status
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import Kernel

_TO_GREY = Kernel("common/to_grey", alignment=1)
GREY_WEIGHTS = RED_WEIGHT, GREEN_WEIGHT, BLUE_WEIGHT = 0.299, 0.587, 0.114
_RGBA = 4
_DTYPES = (torch.uint8, torch.uint16, *FEATURE)


class Intensity(NamedTuple):
    values: Tensor
    """(B, C, H, W)."""
    known: Tensor | None = None
    """Which pixels have data, (B, H, W); None if the images are of a kind that always has."""

    @classmethod
    def of(cls, images: Tensor, channels: int = 1) -> "Intensity":
        """The channels of RGB share one mean and one deviation."""
        if not images.is_floating_point() and images.shape[1] != _RGBA:
            values = standardize(images if images.shape[1] <= channels else to_grey(images))
            return cls(values.expand(-1, channels, -1, -1), None)
        values = to_channels(images, channels)
        known = values.isfinite().all(1)
        planes = [_continued(plane, known) for plane in standardize(values).unbind(1)]
        return cls(torch.stack(planes, 1), known)

    def halves(self) -> tuple["Intensity", "Intensity"]:
        """The first and the second half of the batch."""
        known = (None, None) if self.known is None else self.known.chunk(2)
        first, second = map(Intensity, self.values.chunk(2), known)
        return first, second

    def mirrored(self) -> "Intensity":
        return Intensity(self.values.flip(-1), None if self.known is None else self.known.flip(-1))


def to_channels(images: Tensor, channels: int) -> Tensor:
    """Images (B, C, H, W) as float32 grey or RGB. Where alpha is 0 they are NaN."""
    if channels == 1 or images.shape[1] == 1:
        return to_grey(images).expand(-1, channels, -1, -1)
    values = images[:, :3].float()
    return (
        values.where(images[:, 3:].float() > 0, torch.nan) if images.shape[1] == _RGBA else values
    )


def to_grey(images: Tensor) -> Tensor:
    """Images (B, C, H, W) as float32 (B, 1, H, W), unrounded. Where alpha is 0 it is NaN."""
    if images.shape[1] == 1:
        return images.float()
    if (images.dtype, images.shape[1]) == (torch.uint8, 3) and is_eager(images):
        batch, _, height, width = images.shape
        grey = images.new_empty((batch, 1, height, width), dtype=torch.float32)
        pixels = images.permute(0, 2, 3, 1)  # As files and cameras give them.
        if images.is_cuda:
            values = pixels if pixels.is_contiguous() else images.contiguous()
            count = grey.numel()
            _TO_GREY.elementwise(count, values, grey, count, height * width, values is pixels)
        else:
            parallel_for(_weigh_channels, grey.numel(), pixels.contiguous().view(-1), grey.view(-1))
        return grey
    values = images.float()
    red, green, blue = (weight * values[:, i, None] for i, weight in enumerate(GREY_WEIGHTS))
    grey = red + green + blue
    return grey.where(values[:, 3:] > 0, torch.nan) if images.shape[1] == _RGBA else grey


@cpu_kernel(stage="to_grey")
def _weigh_channels(start: int, stop: int, rgb: np.ndarray, grey: np.ndarray) -> None:
    """The same sums as in torch, which takes ten times as long to part the channels."""
    rgb, grey, f32 = rgb[3 * start :], grey[start:stop], np.float32
    red, green, blue = f32(RED_WEIGHT), f32(GREEN_WEIGHT), f32(BLUE_WEIGHT)
    for i in range(len(grey)):
        grey[i] = red * f32(rgb[3 * i]) + green * f32(rgb[3 * i + 1]) + blue * f32(rgb[3 * i + 2])


def _continued(values: Tensor, known: Tensor) -> Tensor:
    """Continue the image over what has no data, along rows and then into empty ones.

    A flat fill would give the gap an outline, which the views would match with each other.
    """
    missing = (~known).byte() * Status.OCCLUDED.value
    along_rows = fill_occlusions(values, missing)
    empty_rows = missing.amin(2, keepdim=True).expand_as(missing)
    return fill_occlusions(along_rows.mT, empty_rows.mT).mT.contiguous()


Images = Tensor | Intensity


class StandardizedPair(NamedTuple):
    left: Intensity
    right: Intensity
    disparities: range

    def result(
        self, disparity: Tensor, confidence: Tensor, status: Tensor, **others: Any
    ) -> Result[Tensor]:
        """The maps, with the pixels marked that have no data in either view."""
        if self.right.known is not None:
            is_seen, _ = at_partner(self.right.known, disparity)
            confidence = confidence * is_seen
            status = status.where(is_seen, Status.OUT_OF_FRAME.value)
        if self.left.known is not None:
            disparity = disparity.where(self.left.known, torch.nan)
            confidence = confidence * self.left.known
            status = status.where(self.left.known, Status.NO_DATA.value)
            if "uncertainty" in others:
                others["uncertainty"] = others["uncertainty"].where(self.left.known, torch.nan)
        maps = {"disparity": disparity, "confidence": confidence, "status": status}
        return Result(**maps, **others, disparities=self.disparities)  # type: ignore[arg-type]


def standardized(
    left: Images, right: Images, disp_min: int, disp_max: int, channels: int = 1
) -> StandardizedPair:
    """A tile or a training crop comes as an `Intensity`, with its whole image's statistics."""
    check_range(disp_min, disp_max)
    if not isinstance(left, Intensity) or not isinstance(right, Intensity):
        views: Any = left, right
        check_tensors(left=(views[0], "B C H W", _DTYPES), right=(views[1], "B K H W", _DTYPES))
        if any(view.shape[1] not in (1, 3, 4) for view in views):
            raise InputError("Images must have shape (B, C, H, W) with C 1, 3 or 4.")
        left, right = (Intensity.of(view.detach(), channels) for view in views)
    return StandardizedPair(left, right, range(disp_min, disp_max))
