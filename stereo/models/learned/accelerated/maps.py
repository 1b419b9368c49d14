"""The CUDA forms of the stages that take maps to maps."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn

from stereo import ops
from stereo.models.learned import candidates, evidence, features, maps
from stereo.models.learned.accelerated.candidates import say_once
from stereo.models.learned.config import BACKGROUND_PROPOSALS, Config
from stereo.models.learned.evidence import BACKGROUND_STEP, MEAN_STEP, Evidence, Map
from stereo.models.learned.networks import QUAD
from stereo.models.learned.semi_global import Winners, halved
from stereo.ops.common.mma import TILE_PIXELS, can_multiply
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_VIEWS = Kernel("learned/views_of", alignment=1)
_HALVED = Kernel("learned/views_of", "halved")
_DESCRIPTOR_INPUTS = Kernel("learned/pixel_features", "descriptor_inputs")
_PLANES = Kernel("learned/pixel_features", "pixel_planes")
_PROPOSALS = Kernel("learned/proposals", "sgm_proposals")
_INHERITED = Kernel("learned/proposals", "inherited_maps")
_SHRINK = Kernel("learned/cell_means", "shrink_to_cells")
_ENLARGE = Kernel("learned/cell_means", "enlarge_cells")
_FARTHEST = Kernel("learned/cell_means", "farthest_surfaces")
_JOIN = Kernel("learned/cell_means", "join_proposals")
_UPSAMPLER_INPUTS = Kernel("learned/upsampler_inputs")
_LINEAR, _BLEND = Kernel("learned/linear"), Kernel("learned/blend_neighbours")
_STATUS = Kernel("learned/read_status", alignment=1)
STRIP_WIDTH, STRIP_HEIGHT = WARP - 4 * features.RADIUS, 8
LANES_PER_CELL, THREADS, BACKGROUND_THREADS = 4, 256, 1024
SGM_PROPOSALS, INHERITED_PROPOSALS, LINEAR_INPUTS, BLEND_CHANNELS = 6, 3, 64, 48


@features.views_of.on("cuda")
def _views_of(left: Tensor, right: Tensor, cell: int) -> Tensor | None:
    if left.shape != right.shape or not left.dtype == right.dtype == torch.float32:
        return None
    if left.stride(1) == right.stride(1) == 0:  # Grey that stands for all three colours.
        left, right = left[:, :1], right[:, :1]
    batch, _, height, width = left.shape
    views = left.new_empty((6, batch, height + -height % cell, width + -width % cell))
    sizes = *left.shape, *views.shape[2:]
    _VIEWS.elementwise(2 * views[0].numel(), left.contiguous(), right.contiguous(), views, *sizes)
    return views


@halved.on("cuda")
def _halved(views: Tensor) -> Tensor | None:
    *planes, height, width = views.shape
    if height % 2 or width % 2 or views.dtype != torch.float32:
        return None
    means = views.new_empty((*planes, height // 2, width // 2))
    _HALVED.elementwise(means.numel(), dense(views), means, means.numel(), width // 2)
    return means


@features.descriptor_inputs.on("cuda")
def _descriptor_inputs(views: Tensor, dtype: torch.dtype) -> Tensor:
    _, batch, height, width = views.shape
    inputs = views.new_empty((2 * batch, height, width, features.DESCRIPTOR_INPUTS), dtype=dtype)
    _by_strips(_DESCRIPTOR_INPUTS, [views], inputs)
    return inputs


@features.pixel_planes.on("cuda")
def _pixel_planes(grey: Tensor, of_sgm: Sequence[Tensor], names: Sequence[str]) -> Tensor | None:
    if tuple(names) != Config.planes or len(names) != candidates.FEATURES:
        say_once("planes")
        return None
    planes = grey.new_empty((*grey.shape, len(names)))
    _by_strips(_PLANES, [grey, *of_sgm], planes)
    return planes


def _by_strips(kernel: Kernel, inputs: Sequence[Tensor], output: Tensor) -> None:
    images, height, width, _ = output.shape
    strips = images * ceil_div(height, STRIP_HEIGHT) * ceil_div(width, STRIP_WIDTH)
    kernel.elementwise(strips * WARP, *map(dense, inputs), output, images, height, width)


@evidence.sgm_proposals.on("cuda")
def _sgm_proposals(
    views: Tensor, own: Winners, coarse: Winners, start: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    batch, height, width = shape = own.winner.shape
    proposals = views.new_empty((2, SGM_PROPOSALS, *shape))
    outputs = proposals, views.new_empty(shape), views.new_empty(shape)
    inputs = views, own.winner, own.runner_up, own.margin, own.right_winner
    tensors = *map(dense, (*inputs, coarse.winner, coarse.margin, coarse.lowest)), _dense(start)
    threads = batch * height * ceil_div(width, WARP) * WARP
    _PROPOSALS.elementwise(threads, *tensors, *outputs, shape.numel(), height, width)
    return outputs


@evidence.inherited_maps.on("cuda")
def _inherited_maps(
    start: Tensor, coarse: Winners, brighter_by: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    shape, scale = start.shape[1:], start.shape[3] // coarse.winner.shape[2]
    proposals = start.new_empty((2, INHERITED_PROPOSALS, *shape))
    outputs = proposals, start.new_empty((len(Map), *shape)), start.new_empty((3, *shape))
    inputs = map(dense, (start, *coarse, brighter_by))
    _INHERITED.elementwise(shape.numel(), *inputs, *outputs, shape.numel(), *shape[1:], scale)
    return outputs


@evidence.wide_mean.on("cuda")
def _wide_mean(values: Tensor, weights: Tensor, steps: Sequence[int]) -> Tensor:
    sums = _cell_sums(dense(values), dense(weights), 1, steps)[-1]
    means = values.new_empty(values.shape)
    _ENLARGE.elementwise(means.numel(), sums, means, *means.shape, prod(steps))
    return means


@evidence.proposals_around.on("cuda")
def _proposals_around(
    known: Evidence, current: Tensor, fitted: Tensor | None, with_background: bool
) -> Tensor:
    current, given, has_volume = dense(current), dense(known.proposals), known.totals is not None
    batch, height, width = shape = current.shape[1:]
    has_large = has_volume and fitted is None
    small, medium, *large = _cell_sums(current, None, 2, [MEAN_STEP] * (2 + has_large))
    total, farthest = given.shape[1] + 2 + has_large + (fitted is not None), None
    if with_background and has_volume:
        samples = ceil_div(height, BACKGROUND_STEP), ceil_div(width, BACKGROUND_STEP)
        total, farthest = total + len(BACKGROUND_PROPOSALS), current.new_empty((batch, 3, *samples))
        _FARTHEST(medium, farthest, *shape, blocks=batch, block=(BACKGROUND_THREADS, 1))
    proposals = current.new_empty((2, total, *shape))
    parts = current, given, small, medium, large[0] if large else None, _dense(fitted), farthest
    _JOIN.elementwise(shape.numel(), *parts, proposals, given.shape[1], total, *shape)
    return proposals


def _cell_sums(
    values: Tensor, weights: Tensor | None, power: int, steps: Sequence[int]
) -> list[Tensor]:
    """For each size of cell, the `sums` of cell_means.cu."""
    by_size = []
    for step in steps:
        batch, height, width = shape = values.shape[-3:]
        sums = values.new_empty((2, batch, ceil_div(height, step), ceil_div(width, step)))
        threads = sums[0].numel() * LANES_PER_CELL
        _SHRINK.elementwise(threads, values, weights, sums, *shape, step, power)
        values, weights, power = sums, None, 0
        by_size.append(sums)
    return by_size


@features.upsampler_inputs.on("cuda")
def _upsampler_inputs(
    views: Tensor, disparity: Tensor, confidence: Tensor, brighter_by: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    shape = disparity.shape
    inputs = views.new_empty((*shape, features.UPSAMPLER_INPUTS), dtype=dtype)
    neighbours = views.new_empty((features.NEIGHBOURS, *shape))
    tensors = *map(dense, (views, disparity, confidence, brighter_by)), inputs, neighbours
    blocks = ceil_div(QUAD * shape.numel(), THREADS)
    _UPSAMPLER_INPUTS(*tensors, *shape, blocks=blocks, block=(THREADS, 1))
    return inputs, neighbours


@features.linear.on("cuda")
def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    (outputs, channels), pixels = weight.shape, inputs.shape[:-1].numel()
    fits = channels == LINEAR_INPUTS and not outputs % 8 and inputs.dtype == weight.dtype
    if torch.is_grad_enabled() or bias is None or not (fits and can_multiply(weight)):
        return None
    output = inputs.new_empty((*inputs.shape[:-1], outputs))
    tensors = map(dense, (inputs, weight, bias, output))
    _LINEAR.elementwise(ceil_div(pixels, TILE_PIXELS) * WARP, *tensors, pixels, outputs)
    return output


@candidates.blend_neighbours.on("cuda")
def _blend_neighbours(
    hidden: Tensor, layer: nn.Linear, neighbours: Tensor, radius: float, disparities: range
) -> Tensor | None:
    if hidden.requires_grad or hidden.shape[3] != BLEND_CHANNELS or not can_multiply(layer.weight):
        return None
    (batch, height, width), pixels = hidden.shape[:3], hidden.shape[:3].numel()
    estimate = neighbours.new_empty((3, batch, 2 * height, 2 * width))
    inputs = map(dense, (hidden, layer.weight, layer.bias, neighbours))
    numbers = pixels, width, radius, disparities[0], disparities[-1]
    _BLEND.elementwise(ceil_div(pixels, TILE_PIXELS) * WARP, *inputs, estimate, *numbers)
    return estimate


@maps.read_status.on("cuda")
def _read_status(disparity: Tensor, confidence: Tensor) -> Tensor:
    visible, pixels = ops.remove_occluded(disparity), disparity.numel()
    status = torch.empty_like(visible, dtype=torch.uint8)
    inputs = disparity.contiguous(), confidence.contiguous(), visible
    _STATUS.elementwise(pixels, *inputs, status, pixels, disparity.shape[2])
    return status


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else dense(tensor)
