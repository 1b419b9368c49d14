"""A pass of the refiner for inference, with its outer layers fused with the stages next to them.

The GPU runs those layers on tensor cores.
"""

from typing import Any

import torch
from torch import Tensor

from stereo.models.learned import networks
from stereo.models.learned.accelerated import refiner_cpu
from stereo.models.learned.accelerated.candidates import (
    BLOCK_QUADS,
    SLOT_COUNTS,
    VOLUMES,
    count_blocks,
    is_served,
    kernel_inputs,
    launch_describing,
    say_once,
)
from stereo.models.learned.accelerated.candidates_cpu import as_inputs
from stereo.models.learned.candidates import FEATURES, TAIL, to_estimate
from stereo.models.learned.evidence import Evidence
from stereo.models.learned.features import channels_first
from stereo.models.learned.losses import LevelLoss
from stereo.models.learned.networks import QUAD, Refiner
from stereo.ops.common.mma import can_multiply, from_quarters, pack_weights
from stereo.runtime.cuda.kernel import WARP, Kernel, dense

_INPUT = Kernel("learned/fused_refiner", "refiner_input", samples=VOLUMES)
_OUTPUT = {n: Kernel("learned/fused_refiner", f"refiner_output_{n}") for n in SLOT_COUNTS}
_POLISHER = Kernel("learned/fused_refiner", "polisher", samples=VOLUMES)


def pack(refiner: Refiner) -> None:
    """From now on the refiner runs fused, if it can. Its weights must not change any more."""
    slots, stem = len(refiner.candidates) + 1, refiner.stem
    if slots in SLOT_COUNTS and stem.in_channels == slots * FEATURES:
        refiner.packed = (_pack_for_gpu if stem.weight.is_cuda else refiner_cpu.pack)(refiner)
    if refiner.packed is None:
        say_once("refiner")


def _pack_for_gpu(refiner: Refiner) -> list[Tensor] | None:
    """The `Layers` of fused_refiner.cu."""
    layers = refiner.stem, refiner.halve, refiner.recall, refiner.double_up
    stem, halve, recall, double_up = (layer.weight.flatten(1) for layer in layers)
    if len(stem) not in _INPUT.sizes or len(halve) != len(stem) or not can_multiply(stem):
        return None
    # Each quarter gets the logit of every fourth slot, and then the whole tail.
    rows = torch.arange(refiner.head.out_features, device=stem.device)
    rows = from_quarters(torch.cat([rows[:-TAIL].view(-1, 4).T, rows[-TAIL:].expand(4, -1)], 1))
    parts: list[Any] = [
        *(pack_weights(stem), refiner.stem.bias),
        *(pack_weights(halve.unflatten(1, (QUAD, -1)).transpose(0, 1)), refiner.halve.bias),
        *(pack_weights(recall), pack_weights(double_up.unflatten(0, (QUAD, -1)))),
        *(pack_weights(refiner.head.weight[rows]), refiner.head.bias[rows]),
    ]
    return [torch.cat([part.flatten() for part in parts])]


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
    if refiner.packed is None or loss or not is_served(evidence, refiner.table, refiner.gains):
        return None
    inputs, shape = kernel_inputs(evidence, proposals, refiner.table), proposals.shape[2:]
    if not proposals.is_cuda:
        raw, state = refiner_cpu.refine(refiner, refiner.packed, as_inputs(*inputs), state, radius)
        return to_estimate(raw, evidence.disparities), state

    (batch, height, width), (layers,) = shape, refiner.packed
    channels, slots = refiner.stem.out_channels, len(refiner.table) + 1
    hidden = layers.new_empty((batch, height // 2, width // 2, channels))
    recalled = (None, 0) if state is None else (dense(state), int(state.shape != hidden.shape))
    estimate = proposals.new_empty((3, *shape))
    choice = estimate, radius, evidence.disparities[0], evidence.disparities[-1]
    if refiner.u_net is None and slots == SLOT_COUNTS[0]:
        launch_describing(_POLISHER.sizes[channels], *inputs, layers, *recalled, hidden, *choice)
        return estimate, hidden

    features = layers.new_empty((count_blocks(shape), QUAD * BLOCK_QUADS, slots, FEATURES))
    launch_describing(_INPUT.sizes[channels], *inputs, layers, *recalled, hidden, features)
    state = dense(refiner.in_context(channels_first(hidden)))
    given = (
        refiner.table,
        dense(proposals[0]),
        shape.numel(),
        height,
        width,
        layers,
        state,
        features,
    )
    _OUTPUT[slots].sizes[channels](*given, *choice, blocks=len(features), block=(WARP, QUAD))
    return estimate, state
