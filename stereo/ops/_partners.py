"""Reads a map of the right view through the left one's disparity."""

import torch
from torch import Tensor


def at_partner(right_map: Tensor, disparity: Tensor) -> tuple[Tensor, Tensor]:
    """The right map at each left pixel's nearest partner, and whether that is in the frame."""
    width = disparity.shape[2]
    partner = torch.arange(width, device=disparity.device) - disparity.round().long()
    nearest = partner.clamp(0, width - 1)
    return right_map.gather(2, nearest), nearest == partner
