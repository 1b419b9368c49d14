"""The order in which mma.cuh reads a layer's weights."""

import torch
from torch import Tensor

from stereo.runtime.cuda.kernel import has_tensor_cores

TILE_PIXELS = 16


def can_multiply(weight: Tensor) -> bool:
    return weight.dtype == torch.float16 and has_tensor_cores(weight)


def pack_weights(matrices: Tensor) -> Tensor:
    """Matrices (..., outputs, inputs), each as (input piece, eighth of the outputs, lane, halves).

    Lane (g, t) gets quarter t of the input piece, for column g of the product.
    """
    piece = 8 * _pairs_per_piece(matrices.shape[-1])
    return in_product_order(matrices).unflatten(-1, (-1, piece)).transpose(-3, -2).contiguous()


def in_product_order(matrices: Tensor) -> Tensor:
    """Their rows as the product's columns. Of each eight, column g goes to quarter g / 2."""
    pairs = _pairs_per_piece(matrices.shape[-2])
    return matrices.unflatten(-2, (-1, 4, pairs, 2)).transpose(-4, -3).flatten(-5, -2)


def from_quarters(quarters: Tensor) -> Tensor:
    """The order of channels in which the lanes of each quarter get their row of (4, N)."""
    pieces = quarters.unflatten(1, (-1, 2 * _pairs_per_piece(quarters.numel())))
    return pieces.transpose(0, 1).flatten()


def _pairs_per_piece(channels: int) -> int:
    return 4 if channels % 32 == 0 else 2 if channels % 16 == 0 else 1
