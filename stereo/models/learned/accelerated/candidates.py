"""The faster forms of describing and selecting candidates, as training and a bare model use them.

The kernels see a pixel as 16 or 32 slots of eight features: its candidates, and then its planes.
"""

import logging
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from stereo.models.learned import candidates
from stereo.models.learned.accelerated import candidates_cpu
from stereo.models.learned.candidates import FEATURES, TAIL
from stereo.models.learned.config import Gains
from stereo.models.learned.evidence import Evidence
from stereo.models.learned.networks import QUAD
from stereo.ops.common.mma import TILE_PIXELS
from stereo.runtime.cpu.kernel import parallel_for
from stereo.runtime.cuda.kernel import WARP, Argument, Kernel, ceil_div, dense, has_tensor_cores

VOLUMES = ("costs", "totals", "coarse_totals")
_COSTS = Kernel("learned/candidate_costs")
_DESCRIBE = Kernel("learned/describe_candidates", samples=VOLUMES)
_SELECT = Kernel("learned/select_candidates")
_SELECT_BACKWARD = Kernel("learned/select_candidates", "select_candidates_backward")
SLOT_COUNTS = 16, 32
OWN, COST_WARPS, DESCRIPTOR_CHANNELS, BLOCK_QUADS = 4, 4, 32, TILE_PIXELS
SLOT_PITCH = (QUAD * BLOCK_QUADS + 2) * FEATURES  # Halves, in shared memory.
OFFSET_GAIN, VIEW_GAIN, PHOTO_GAIN, COST_GAIN, TOTAL_GAIN, STEP_GAIN = _GAINS = Gains()

_log = logging.getLogger(__name__)


@cache
def say_once(what: str) -> None:
    _log.info("No kernel serves this model's %s, so that part runs in plain torch.", what)


def is_served(evidence: Evidence, table: Tensor, gains: Gains) -> bool:
    can_multiply = evidence.costs.is_cpu or has_tensor_cores(evidence.costs)
    has_usual_descriptors = evidence.costs.shape[3] == DESCRIPTOR_CHANNELS and can_multiply
    fits = {
        "candidates": len(table) + 1 in SLOT_COUNTS,
        "planes": evidence.planes.shape[3] == FEATURES,
        "gains": gains == _GAINS,
        "descriptors": evidence.totals is not None or has_usual_descriptors,
    }
    for what in (what for what, does_fit in fits.items() if not does_fit):
        say_once(what)
    return all(fits.values())


def kernel_inputs(
    evidence: Evidence, proposals: Tensor, table: Tensor
) -> tuple[list[Tensor | None], list[int]]:
    """The tensors and the numbers of `Evidence` in evidence.cuh, and of `candidates_cpu.Inputs`."""
    proposals, costs, totals = dense(proposals), dense(evidence.costs), evidence.totals
    (batch, height, width), slots = proposals.shape[2:], len(table) + 1
    if totals is None and costs.is_cuda:
        descriptors, costs = costs, costs.new_empty((batch, height, width, slots))
        blocks = ceil_div(batch * height * ceil_div(width, TILE_PIXELS), COST_WARPS)
        arguments = table, proposals, descriptors, costs, batch, height, width
        _COSTS.sizes[slots](*arguments, blocks=blocks, block=(COST_WARPS * WARP, 1))
    own, coarse = evidence.disparities, evidence.coarse.disparities
    maps = map(dense, (evidence.views, evidence.maps, evidence.planes))
    tensors = [table, proposals[0], dense(proposals[1]), *maps, costs, totals]
    shift = evidence.coarse_scale().bit_length() - 1
    numbers = [own.start, len(own), coarse.start, len(coarse), shift, slots]
    return [*tensors, dense(evidence.coarse.totals)], numbers


def count_blocks(shape: torch.Size) -> int:
    batch, height, width = shape
    return batch * height // 2 * ceil_div(width // 2, BLOCK_QUADS)


def launch_describing(
    kernel: Kernel, tensors: list[Tensor | None], numbers: list[int], *others: Argument
) -> None:
    """For a kernel that calls `describe_block`, with what `kernel_inputs` gives."""
    shape, shared = cast(Tensor, tensors[1]).shape[1:], 2 * SLOT_PITCH * numbers[-1]
    arguments = *tensors, shape.numel(), *shape[1:], *numbers, *others
    kernel(*arguments, blocks=count_blocks(shape), block=(WARP, QUAD), shared_bytes=shared)


@candidates.describe_candidates.on("cpu")
@candidates.describe_candidates.on("cuda")
def _describe_candidates(
    evidence: Evidence, proposals: Tensor, table: Tensor, gains: Gains, dtype: torch.dtype
) -> tuple[Tensor, Tensor] | None:
    if not is_served(evidence, table, gains):
        return None
    (batch, height, width), on_gpu = proposals.shape[2:], proposals.is_cuda
    quads, slots = (batch, height // 2, width // 2, QUAD), len(table) + 1
    inputs = proposals.new_empty((*quads, slots * FEATURES), dtype=dtype if on_gpu else None)
    offsets = proposals.new_empty((*quads, len(table)))
    tensors, numbers = kernel_inputs(evidence, proposals, table)
    if on_gpu:
        launch_describing(_DESCRIBE, tensors, numbers, inputs, offsets)
    else:
        by_line = (each.unflatten(3, (2, 2)).flatten(0, 1) for each in (inputs, offsets))
        given = candidates_cpu.as_inputs(tensors, numbers)
        parallel_for(candidates_cpu.describe_lines, batch * height, given, *by_line)
    return inputs.to(dtype), offsets


@candidates.select_candidates.on("cuda")
def _select_candidates(
    head: Tensor, inputs: Tensor, offsets: Tensor, radius: float, targets: Tensor | None
) -> Tensor | None:
    slots = head.shape[-1] - TAIL
    if slots not in SLOT_COUNTS or (inputs.shape[-1], inputs.dtype) != (
        slots * FEATURES,
        head.dtype,
    ):
        return None
    tensors = (None if each is None else dense(each) for each in (head, inputs, offsets, targets))
    return _Selection.apply(radius, *tensors)


class _Selection(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, radius: float, head: Tensor, *others: Any) -> Tensor:
        pixels, slots = head.shape[:-1].numel(), head.shape[-1] - TAIL
        output = head.new_empty((4, *head.shape[:-1]), dtype=torch.float32)
        _SELECT.elementwise(pixels * slots // OWN, head, *others, output, pixels, slots, radius)
        ctx.slots, ctx.radius = slots, radius
        ctx.save_for_backward(head, *others)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_output: Tensor) -> tuple[Tensor | None, ...]:
        of_head, pixels = torch.empty_like(ctx.saved_tensors[0]), of_output[0].numel()
        tensors = *ctx.saved_tensors, dense(of_output), of_head
        _SELECT_BACKWARD.elementwise(
            pixels * ctx.slots // OWN, *tensors, pixels, ctx.slots, ctx.radius
        )
        return None, of_head, None, None, None
