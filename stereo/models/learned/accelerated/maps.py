"""The CUDA forms of the stages that take maps to maps. On the CPU, torch is fast enough."""

from collections.abc import Sequence

import torch
from torch import Tensor

from stereo import ops
from stereo.models.intensity import GREY_WEIGHTS
from stereo.models.learned import candidates, evidence, features, maps
from stereo.models.learned.accelerated.candidates import say_once
from stereo.models.learned.config import Config
from stereo.models.learned.evidence import Map
from stereo.models.learned.networks import QUAD
from stereo.models.learned.semi_global import Winners
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_VIEWS = Kernel("learned/views_of")
_DESCRIPTOR_INPUTS = Kernel("learned/pixel_features", "descriptor_inputs")
_PLANES = Kernel("learned/pixel_features", "pixel_planes")
_PROPOSALS = Kernel("learned/proposals", "sgm_proposals")
_INHERITED = Kernel("learned/proposals", "inherited_maps")
_SHRINK = Kernel("learned/cell_means", "shrink_to_cells")
_ENLARGE = Kernel("learned/cell_means", "enlarge_cells")
_UPSAMPLER_INPUTS = Kernel("learned/upsampler_inputs")
_BLEND = Kernel("learned/blend_neighbours")
_STATUS = Kernel("learned/read_status")
ROWS, LANES_PER_CELL, THREADS = 16, 4, 256
SGM_PROPOSALS, INHERITED_PROPOSALS = 6, 3
RED_WEIGHT, GREEN_WEIGHT, BLUE_WEIGHT = GREY_WEIGHTS


@features.views_of.on("cuda")
def _views_of(left: Tensor, right: Tensor, cell: int) -> Tensor | None:
    if left.shape != right.shape or not left.dtype == right.dtype == torch.float32:
        return None
    batch, _, height, width = left.shape
    views = left.new_empty((6, batch, height + -height % cell, width + -width % cell))
    sizes = *left.shape, *views.shape[2:]
    _VIEWS.elementwise(2 * views[0].numel(), dense(left), dense(right), views, *sizes)
    return views


@features.descriptor_inputs.on("cuda")
def _descriptor_inputs(views: Tensor, dtype: torch.dtype) -> Tensor:
    _, batch, height, width = views.shape
    inputs = views.new_empty((2 * batch, height, width, features.DESCRIPTOR_INPUTS), dtype=dtype)
    _by_tiles(_DESCRIPTOR_INPUTS, [views], inputs)
    return inputs


@features.pixel_planes.on("cuda")
def _pixel_planes(grey: Tensor, of_sgm: Sequence[Tensor], names: Sequence[str]) -> Tensor | None:
    if tuple(names) != Config.planes or len(names) != candidates.FEATURES:
        say_once("planes")
        return None
    planes = grey.new_empty((*grey.shape, len(names)))
    _by_tiles(_PLANES, [grey, *of_sgm], planes)
    return planes


def _by_tiles(kernel: Kernel, inputs: Sequence[Tensor], output: Tensor) -> None:
    images, height, width, _ = output.shape
    tiles = images * ceil_div(height, ROWS) * ceil_div(width, WARP)
    kernel(*map(dense, inputs), output, images, height, width, blocks=tiles, block=(WARP, ROWS))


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


@evidence.cell_means.on("cuda")
def _cell_means(values: Tensor, weights: Tensor, steps: Sequence[int], kept: int) -> Tensor:
    shape, output = values.shape, values.new_empty((2, kept, *values.shape))
    values, weights = dense(values), dense(weights)
    for index, step in enumerate(steps):
        batch, height, width = values.shape
        cells = batch, ceil_div(height, step), ceil_div(width, step)
        sums = values.new_empty(cells), values.new_empty(cells)
        threads = sums[0].numel() * LANES_PER_CELL
        _SHRINK.elementwise(threads, values, weights, *sums, batch, height, width, step, not index)
        values, weights = sums
        if (plane := index + kept - len(steps)) >= 0:
            _ENLARGE.elementwise(shape.numel(), *sums, output, plane, kept, *shape, *cells[1:])
    return output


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


@candidates.blend_neighbours.on("cuda")
def _blend_neighbours(
    head: Tensor, neighbours: Tensor, radius: float, disparities: range
) -> Tensor | None:
    if head.requires_grad or head.dtype != torch.float16:
        return None
    (batch, height, width), pixels = head.shape[:3], head.shape[:3].numel()
    estimate = neighbours.new_empty((3, batch, 2 * height, 2 * width))
    numbers = pixels, width, radius, disparities[0], disparities[-1]
    _BLEND.elementwise(QUAD * pixels, dense(head), dense(neighbours), estimate, *numbers)
    return estimate


@maps.read_status.on("cuda")
def _read_status(disparity: Tensor, confidence: Tensor) -> Tensor:
    visible, pixels = ops.remove_occluded(disparity), disparity.numel()
    status = torch.empty_like(visible, dtype=torch.uint8)
    inputs = dense(disparity), dense(confidence), visible
    _STATUS.elementwise(pixels, *inputs, status, pixels, disparity.shape[2])
    return status


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else dense(tensor)
