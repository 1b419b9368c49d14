"""The refiner's input and output layers, fused with the ops next to them. Private.

They give what `describe_candidates`, those layers and `select_candidates` give, with no gradient.
The GPU runs them on tensor cores.
"""

import torch
from torch import Tensor

from stereo.ops._registration import like_first, torch_op
from stereo.ops.common.mma import TILE_PIXELS, can_multiply, pack_weights
from stereo.ops.learned import fused_refiner_cpu
from stereo.ops.learned.describe_candidates import (
    FEATURES_PER_SLOT,
    QUAD,
    SLOTS,
    VOLUMES,
    candidate_table,
)
from stereo.ops.learned.select_candidates import HEAD
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_INPUT = Kernel("learned/fused_refiner", "refiner_input", samples=VOLUMES)
_OUTPUT = Kernel("learned/fused_refiner", "refiner_output")


def pack_layers(
    stem: Tensor, stem_bias: Tensor, double_up: Tensor, head: Tensor, head_bias: Tensor
) -> list[Tensor] | None:
    """Matrices (outputs, inputs) and biases as the kernels read them; None if they cannot."""
    if not stem.is_cuda:
        return fused_refiner_cpu.pack_layers(stem, stem_bias, double_up, head, head_bias)
    if len(stem) not in _INPUT.sizes or not can_multiply(stem):
        return None
    # In pieces of eight for each quarter: every fourth slot, then the same two pieces for all.
    rows = torch.arange(HEAD, device=head.device)
    rows = torch.cat(
        [rows[:SLOTS].view(8, 4).T, *rows[SLOTS:].view(-1, 1, 8).expand(-1, 4, 8)]
    ).flatten()
    by_member, head = pack_weights(double_up.unflatten(0, (QUAD, -1))), pack_weights(head[rows])
    return [pack_weights(stem), stem_bias, by_member, head, head_bias[rows]]


def _features_and_stem(inputs: list[Tensor], packed: list[Tensor], *_: int) -> list[Tensor]:
    (batch, height, width), bias = inputs[0].shape[1:], packed[1]
    if not bias.is_cuda:
        return fused_refiner_cpu.features_and_stem(inputs[0], len(bias), bias.new_empty)
    return [
        bias.new_empty((_blocks(inputs[0]), QUAD * TILE_PIXELS, SLOTS, FEATURES_PER_SLOT)),
        bias.new_empty((batch, height // 2, width // 2, QUAD * len(bias))),
    ]


@torch_op(fake=_features_and_stem)
def refiner_input(inputs: list[Tensor], packed: list[Tensor], ranges: list[int]) -> list[Tensor]:
    """The features, laid out for `refiner_output`, and the stem's result (B, H/2, W/2, 4 C).

    Args:
        inputs: the proposals, their confidences, and the tensors of `Evidence`.
    """
    if not inputs[0].is_cuda:
        return fused_refiner_cpu.run_input(inputs, packed, ranges)
    (batch, height, width), outputs = inputs[0].shape[1:], _features_and_stem(inputs, packed)
    tensors = candidate_table(inputs[0].device), *inputs, *packed[:2], *outputs
    sizes, blocks = (batch * height * width, height, width, *ranges), _blocks(inputs[0])
    _INPUT.sizes[len(packed[1])](*tensors, *sizes, blocks=blocks, block=(WARP, QUAD))
    return outputs


@torch_op(fake=lambda inputs, *_: like_first(inputs[0][:2]))
def refiner_output(inputs: list[Tensor], packed: list[Tensor], low: int, high: int) -> Tensor:
    """(2, B, H, W): the new disparity, from `low` to `high`, and its confidence.

    Args:
        inputs: the proposals, both results of `refiner_input`, and the U-Net's (B, H/2, W/2, C).
    """
    (batch, height, width), output = inputs[0].shape[1:], like_first(inputs[0][:2])
    if not output.is_cuda:
        fused_refiner_cpu.run_output(inputs, packed, low, high, output)
        return output
    tensors = candidate_table(output.device), *map(dense, inputs), *packed[2:], output
    sizes, blocks = (batch * height * width, height, width, low, high), _blocks(inputs[0])
    _OUTPUT.sizes[len(packed[1])](*tensors, *sizes, blocks=blocks, block=(WARP, QUAD))
    return output


def _blocks(proposals: Tensor) -> int:
    _, batch, height, width = proposals.shape
    return batch * height // 2 * ceil_div(width // 2, TILE_PIXELS)
