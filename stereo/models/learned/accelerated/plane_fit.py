"""The CUDA forms of the plane fit's stages, for inference."""

import torch
from torch import Tensor

from stereo.models.learned import plane_fit
from stereo.models.learned.plane_fit import WIDTH
from stereo.ops.common.mma import TILE_PIXELS
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense, has_tensor_cores

_INPUTS, _ATTEND, _PLANES = (
    Kernel("learned/plane_fit", name) for name in ("attention_inputs", "attend", "planes_of")
)
WARPS, TILES = 8, 4


@plane_fit.attention_inputs.on("cuda")
def _attention_inputs(head: Tensor, current: Tensor) -> tuple[Tensor, ...] | None:
    if head.requires_grad or head.dtype != torch.float16:
        return None
    batch, rows, columns = cells = head.shape[:3]
    key_count = ceil_div(rows, 2) * ceil_div(columns, 2)
    tokens = (current.new_empty((batch, n, WIDTH)) for n in (rows * columns, key_count, key_count))
    outputs = *tokens, current.new_empty(cells)
    threads = 4 * batch * key_count
    _INPUTS.elementwise(threads, dense(head), dense(current), *outputs, *current.shape[1:])
    return outputs


@plane_fit.attend.on("cuda")
def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor | None:
    if queries.requires_grad or not has_tensor_cores(queries):
        return None
    (batch, count, _), means = queries.shape, queries.new_empty(queries.shape)
    arguments = dense(queries), dense(keys), dense(values), means, count, keys.shape[1]
    _ATTEND(
        *arguments, blocks=batch * ceil_div(count, TILES * TILE_PIXELS), block=(WARPS * WARP, 1)
    )
    return means


@plane_fit.planes_of.on("cuda")
def _planes_of(moments: Tensor, ridge: Tensor, size: torch.Size) -> Tensor | None:
    if moments.requires_grad:
        return None
    fitted = ridge.new_empty((2, len(ridge), *size))
    _PLANES.elementwise(fitted[0].numel(), dense(moments), dense(ridge), fitted, *fitted.shape[1:])
    return fitted
