"""The intensities that methods read: grey or RGB, with mean 0 and standard deviation 1."""

from typing import NamedTuple

import torch
from torch import Tensor

from stereo.ops import fill_occlusions
from stereo.ops.common.standardize import standardize
from stereo.result import Status

GREY_WEIGHTS = (0.299, 0.587, 0.114)
_RGBA = 4


class Intensity(NamedTuple):
    values: Tensor
    """(B, C, H, W)."""
    known: Tensor | None = None
    """Which pixels have data, (B, H, W); None if the images are of a kind that always has."""

    @classmethod
    def of(cls, images: Tensor, channels: int = 1) -> "Intensity":
        """The channels of RGB share one mean and one deviation."""
        if not images.is_floating_point() and images.shape[1] != _RGBA:
            is_ready = images.shape[1] == channels
            return cls(standardize(images if is_ready else to_channels(images, channels)), None)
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
    """As `to_grey` for one channel, and likewise as RGB for three."""
    if channels == 1 or images.shape[1] == 1:
        return to_grey(images).expand(-1, channels, -1, -1)
    values = images[:, :3].float()
    return (
        values.where(images[:, 3:].float() > 0, torch.nan) if images.shape[1] == _RGBA else values
    )


def to_grey(images: Tensor) -> Tensor:
    """Images (B, C, H, W) as float32 (B, 1, H, W), unrounded. Where alpha is 0 it is NaN."""
    values = images.float()
    if images.shape[1] == 1:
        return values
    red, green, blue = (weight * values[:, i, None] for i, weight in enumerate(GREY_WEIGHTS))
    grey = red + green + blue
    return grey.where(values[:, 3:] > 0, torch.nan) if images.shape[1] == _RGBA else grey


def _continued(values: Tensor, known: Tensor) -> Tensor:
    """Continue the image over what has no data, along rows and then into empty ones.

    A flat fill would give the gap an outline, which the views would match with each other.
    """
    missing = (~known).byte() * Status.OCCLUDED.value
    along_rows = fill_occlusions(values, missing)
    empty_rows = missing.amin(2, keepdim=True).expand_as(missing)
    return fill_occlusions(along_rows.mT, empty_rows.mT).mT.contiguous()
