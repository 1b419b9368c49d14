"""Reading along image rows, at whole and at fractional disparities."""

import torch
import torch.nn.functional as F
from torch import Tensor

FAR = 2**23  # Outside every row, and still exact in float32.


def partner_columns(disparity: Tensor, sign: int = 1) -> Tensor:
    return torch.arange(disparity.shape[-1], device=disparity.device) - sign * disparity


def split_position(x: Tensor) -> tuple[Tensor, Tensor]:
    """The column to the left of x, and the weight of the one to its right (see position.cuh)."""
    x = x.nan_to_num(-FAR).clamp(-FAR, FAR)
    column = x.floor()
    return column.long(), x - column


def gather_columns(rows: Tensor, columns: Tensor) -> Tensor:
    """`gather` along the last axis, with zeros outside it."""
    return F.pad(rows, (1, 1)).gather(-1, columns.clamp(-1, rows.shape[-1]) + 1)


def scatter_columns(values: Tensor, columns: Tensor, width: int) -> Tensor:
    """The gradient of `gather_columns`."""
    rows = values.new_zeros((*values.shape[:-1], width + 2))
    return rows.scatter_add_(-1, columns.clamp(-1, width) + 1, values)[..., 1:-1]


def at_partner(right_map: Tensor, disparity: Tensor) -> tuple[Tensor, Tensor]:
    """The right map at each left pixel's nearest partner, and whether that is in the frame."""
    width = disparity.shape[2]
    partner = torch.arange(width, device=disparity.device) - disparity.round().long()
    nearest = partner.clamp(0, width - 1)
    return right_map.gather(2, nearest), nearest == partner
