"""Brings a pair into the form that methods match, with rows that line up, and its maps back."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from stereo.errors import InputError
from stereo.models.intensity import to_channels
from stereo.ops._checks import check_flag, check_number

_MAX_OFFSET = 2**20


@dataclass(frozen=True)
class Alignment:
    vertical: bool = False
    """The left view is from the upper camera, so both are transposed."""
    row_offset: float = 0.0
    """How much lower a point lies in the right view, once they are transposed."""

    def __post_init__(self) -> None:
        check_flag("vertical", self.vertical)
        check_number("row_offset", self.row_offset, -_MAX_OFFSET, _MAX_OFFSET)

    def apply(self, left: Tensor, right: Tensor, channels: int = 1) -> tuple[Tensor, Tensor]:
        """To images (B, C, H, W), of which the method reads so many `channels`."""
        if self.vertical:
            left, right = left.mT.contiguous(), right.mT.contiguous()
        if self.row_offset:
            if abs(self.row_offset) > right.shape[2] - 1:
                raise InputError(
                    f"A row offset of {self.row_offset:g} px leaves the views nothing in common. "
                    "Measure it with `stereo check`."
                )
            right = _raised(to_channels(right, channels), self.row_offset)
        return left, right

    def shape_of(self, shape: torch.Size) -> torch.Size:
        """What `apply` makes of a left view of that shape."""
        return torch.Size([*shape[:2], shape[3], shape[2]]) if self.vertical else shape

    def restore(self, name: str, maps: Tensor) -> Tensor:
        """That field of a `Result`, (B, H, W) or a volume, onto the image that was given."""
        if name.startswith("right") and (rows := round(self.row_offset)):
            maps = _raised(maps.movedim(1, -2), -rows).movedim(-2, 1)
        return maps.transpose(1, 2).contiguous() if self.vertical else maps


def _raised(images: Tensor, offset: float) -> Tensor:
    """Row y of the result (..., H, W) is row y + `offset`, or NaN if there is none."""
    height, whole = images.shape[-2], math.floor(offset)
    rows = torch.arange(whole, whole + height, device=images.device)
    raised = torch.zeros_like(images)
    # Cubic, since a linear blend would leave one view more blurred than the other.
    for tap in range(-1, 3):
        if weight := _catmull_rom(abs(whole + tap - offset)):
            raised.add_(images.index_select(-2, (rows + tap).clamp(0, height - 1)), alpha=weight)
    raised[..., : max(math.ceil(-0.5 - offset), 0), :] = math.nan
    raised[..., max(math.floor(height + 0.5 - offset), 0) :, :] = math.nan
    return raised


def _catmull_rom(distance: float) -> float:
    if distance < 1:
        return (1.5 * distance - 2.5) * distance**2 + 1
    return -0.5 * (distance - 1) * (distance - 2) ** 2
