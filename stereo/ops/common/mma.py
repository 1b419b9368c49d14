"""The order in which mma.cuh reads a layer's weights."""

import torch
from torch import Tensor

from stereo.runtime.cuda.kernel import has_tensor_cores

TILE_PIXELS = 16


def can_multiply(weight: Tensor) -> bool:
    return weight.dtype == torch.float16 and has_tensor_cores(weight)


def pack_weights(matrices: Tensor) -> Tensor:
    """Matrices (..., outputs, inputs), each as (input piece, eighth of the outputs, lane, halves).

    Lane (g, t) gets quarter t of the input piece, for column g of the product. That column goes to
    the lanes of quarter g / 2.
    """
    outputs, inputs = map(_pairs_per_piece, matrices.shape[-2:])
    rows = matrices.unflatten(-2, (-1, 4, outputs, 2)).transpose(-4, -3).flatten(-5, -2)
    return rows.unflatten(-1, (-1, 8 * inputs)).transpose(-3, -2).contiguous()


def _pairs_per_piece(channels: int) -> int:
    return 4 if channels % 32 == 0 else 2 if channels % 16 == 0 else 1
