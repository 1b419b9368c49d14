"""The faster forms of describing and selecting candidates, as training and a bare model use them.

The kernels see a pixel as 32 slots of eight features: 31 candidates, and then its own planes.
"""

import logging
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from stereo.models.learned import candidates
from stereo.models.learned.accelerated import candidates_cpu
from stereo.models.learned.accelerated.candidates_cpu import CANDIDATES, SLOTS
from stereo.models.learned.candidates import FEATURES, TAIL
from stereo.models.learned.config import Gains
from stereo.models.learned.evidence import Evidence
from stereo.models.learned.networks import QUAD
from stereo.ops.common.mma import TILE_PIXELS
from stereo.runtime.cpu.kernel import parallel_for
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense, has_tensor_cores

VOLUMES = ("costs", "totals", "coarse_totals")
_COSTS = Kernel("learned/candidate_costs")
_DESCRIBE = Kernel("learned/describe_candidates", samples=VOLUMES)
_SELECT = Kernel("learned/select_candidates")
_SELECT_BACKWARD = Kernel("learned/select_candidates", "select_candidates_backward")
HEAD, LANES, COST_WARPS, DESCRIPTOR_CHANNELS = SLOTS + TAIL, FEATURES, 4, 32
OFFSET_GAIN, VIEW_GAIN, PHOTO_GAIN, COST_GAIN, TOTAL_GAIN, STEP_GAIN = _GAINS = Gains()

_log = logging.getLogger(__name__)


@cache
def say_once(what: str) -> None:
    _log.info("No kernel serves this model's %s, so that part runs in plain torch.", what)


def is_served(evidence: Evidence, table: Tensor, gains: Gains) -> bool:
    can_multiply = evidence.costs.is_cpu or has_tensor_cores(evidence.costs)
    has_usual_descriptors = evidence.costs.shape[3] == DESCRIPTOR_CHANNELS and can_multiply
    fits = {
        "candidates": len(table) == CANDIDATES,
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
    """The tensors and the numbers of `Evidence` in evidence.cuh, and of `describe_row`."""
    proposals, costs, totals = dense(proposals), dense(evidence.costs), evidence.totals
    batch, height, width = proposals.shape[2:]
    if totals is None and costs.is_cuda:
        descriptors, costs = costs, costs.new_empty((batch, height, width, SLOTS))
        blocks = ceil_div(batch * height * ceil_div(width, TILE_PIXELS), COST_WARPS)
        arguments = table, proposals, descriptors, costs, batch, height, width
        _COSTS(*arguments, blocks=blocks, block=(COST_WARPS * WARP, 1))
    own, coarse = evidence.disparities, evidence.coarse.disparities
    maps = map(dense, (evidence.views, evidence.maps, evidence.planes))
    tensors = [table, proposals[0], dense(proposals[1]), *maps, costs, totals]
    shift = evidence.coarse_scale().bit_length() - 1
    numbers = [own.start, len(own), coarse.start, len(coarse), shift]
    return [*tensors, dense(evidence.coarse.totals)], numbers


@candidates.describe_candidates.on("cpu")
@candidates.describe_candidates.on("cuda")
def _describe_candidates(
    evidence: Evidence, proposals: Tensor, table: Tensor, gains: Gains, dtype: torch.dtype
) -> tuple[Tensor, Tensor] | None:
    if not is_served(evidence, table, gains):
        return None
    (batch, height, width), on_gpu = proposals.shape[2:], proposals.is_cuda
    quads, pixels = (batch, height // 2, width // 2, QUAD), batch * height * width
    inputs = proposals.new_empty((*quads, SLOTS * FEATURES), dtype=dtype if on_gpu else None)
    offsets = proposals.new_empty((*quads, CANDIDATES))
    tensors, numbers = kernel_inputs(evidence, proposals, table)
    if on_gpu:
        sizes = pixels, height, width, *numbers
        _DESCRIBE.elementwise(pixels // QUAD * WARP, *tensors, inputs, offsets, *sizes)
    else:
        by_row = (each.flatten(2, 3).flatten(0, 1) for each in (inputs, offsets))
        parallel_for(candidates_cpu.describe_rows, batch * height // 2, *by_row, *tensors, *numbers)
    return inputs.to(dtype), offsets


@candidates.select_candidates.on("cuda")
def _select_candidates(
    head: Tensor, inputs: Tensor, offsets: Tensor, radius: float, targets: Tensor | None
) -> Tensor | None:
    if (head.shape[-1], inputs.shape[-1]) != (HEAD, SLOTS * FEATURES) or head.dtype != inputs.dtype:
        return None
    tensors = (None if each is None else dense(each) for each in (head, inputs, offsets, targets))
    return _Selection.apply(radius, *tensors)


class _Selection(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, radius: float, head: Tensor, *others: Any) -> Tensor:
        pixels = head.shape[:-1].numel()
        output = head.new_empty((4, *head.shape[:-1]), dtype=torch.float32)
        _SELECT.elementwise(pixels * LANES, head, *others, output, pixels, radius)
        ctx.radius = radius
        ctx.save_for_backward(head, *others)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_output: Tensor) -> tuple[Tensor | None, ...]:
        of_head, pixels = torch.empty_like(ctx.saved_tensors[0]), of_output[0].numel()
        tensors = *ctx.saved_tensors, dense(of_output), of_head
        _SELECT_BACKWARD.elementwise(pixels * LANES, *tensors, pixels, ctx.radius)
        return None, of_head, None, None, None
