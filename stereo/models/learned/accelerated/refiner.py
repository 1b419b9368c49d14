"""A pass of the refiner for inference, with its outer layers fused with the stages next to them.

The GPU runs those layers on tensor cores.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from stereo.models.learned import networks
from stereo.models.learned.accelerated import refiner_cpu
from stereo.models.learned.accelerated.candidates import (
    HEAD,
    VOLUMES,
    is_served,
    kernel_inputs,
    say_once,
)
from stereo.models.learned.accelerated.candidates_cpu import SLOTS
from stereo.models.learned.candidates import FEATURES
from stereo.models.learned.evidence import Evidence
from stereo.models.learned.losses import LevelLoss
from stereo.models.learned.networks import QUAD, Refiner
from stereo.ops.common.mma import TILE_PIXELS, can_multiply, pack_weights
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_INPUT = Kernel("learned/fused_refiner", "refiner_input", samples=VOLUMES)
_OUTPUT = Kernel("learned/fused_refiner", "refiner_output")


def pack(refiner: Refiner) -> None:
    """From now on the refiner runs fused, if it can. Its weights must not change any more."""
    stem, double_up = (layer.weight.flatten(1) for layer in (refiner.stem, refiner.double_up))
    layers = stem, refiner.stem.bias, double_up, refiner.head.weight, refiner.head.bias
    if (stem.shape[1], len(refiner.head.weight)) == (SLOTS * FEATURES, HEAD):
        refiner.packed = (_pack_for_gpu if stem.is_cuda else refiner_cpu.pack_layers)(*layers)  # type: ignore[arg-type]
    if refiner.packed is None:
        say_once("refiner")


def _pack_for_gpu(
    stem: Tensor, stem_bias: Tensor, double_up: Tensor, head: Tensor, head_bias: Tensor
) -> list[Tensor] | None:
    if len(stem) not in _INPUT.sizes or not can_multiply(stem):
        return None
    # In pieces of eight for each quarter: every fourth slot, then the same two pieces for all.
    rows = torch.arange(HEAD, device=head.device)
    rows = torch.cat(
        [rows[:SLOTS].view(8, 4).T, *rows[SLOTS:].view(-1, 1, 8).expand(-1, 4, 8)]
    ).flatten()
    by_member, head = pack_weights(double_up.unflatten(0, (QUAD, -1))), pack_weights(head[rows])
    return [pack_weights(stem), stem_bias, by_member, head, head_bias[rows]]


@networks.refine.on("cpu")
@networks.refine.on("cuda")
def _refine(
    evidence: Evidence,
    refiner: Refiner,
    proposals: Tensor,
    state: Tensor | None,
    radius: float,
    loss: LevelLoss | None,
) -> tuple[Tensor, Tensor] | None:
    layers, table = refiner.packed, refiner.table
    if layers is None or loss or not is_served(evidence, table, refiner.gains):
        return None
    tensors, numbers = kernel_inputs(evidence, proposals, table)
    run_input, run_output = refiner_cpu.run_input, refiner_cpu.run_output
    if proposals.is_cuda:
        run_input, run_output = _run_input, _run_output
    features, full = run_input(proposals.shape[2:], layers[:2], tensors, numbers)
    state = refiner.next_state(full, state)
    inputs = table, dense(proposals[0]), features, full, dense(state)
    return run_output(inputs, layers[2:], radius, evidence.disparities), state


def _run_input(
    shape: torch.Size, layers: list[Tensor], tensors: list[Tensor | None], numbers: list[int]
) -> tuple[Tensor, Tensor]:
    """The features, laid out for `_run_output`, and the stem's result (B, H / 2, W / 2, 4 C)."""
    (batch, height, width), bias, blocks = shape, layers[1], _blocks(shape)
    features = bias.new_empty((blocks, QUAD * TILE_PIXELS, SLOTS, FEATURES))
    full = bias.new_empty((batch, height // 2, width // 2, QUAD * len(bias)))
    arguments = *tensors, *layers, features, full, shape.numel(), height, width, *numbers
    _INPUT.sizes[len(bias)](*arguments, blocks=blocks, block=(WARP, QUAD))
    return features, full


def _run_output(
    inputs: Sequence[Tensor], layers: list[Tensor], radius: float, disparities: range
) -> Tensor:
    shape, channels = inputs[1].shape[1:], inputs[3].shape[3] // QUAD
    estimate = inputs[1].new_empty((3, *shape))
    numbers = shape.numel(), *shape[1:], radius, disparities[0], disparities[-1]
    kernel = _OUTPUT.sizes[channels]
    kernel(*inputs, *layers, estimate, *numbers, blocks=_blocks(shape), block=(WARP, QUAD))
    return estimate


def _blocks(shape: torch.Size) -> int:
    batch, height, width = shape
    return batch * height // 2 * ceil_div(width // 2, TILE_PIXELS)
