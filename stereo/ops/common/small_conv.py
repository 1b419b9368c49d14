"""3 x 3 convolutions of few pixels on tensor cores, for inference. Private."""

from torch import Tensor

from stereo.ops.common.mma import TILE_PIXELS, can_multiply, pack_weights
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_KERNEL = Kernel("common/small_conv")
TILES, GROUP, TAPS = 2, 32, 9


def pack_taps(weight: Tensor) -> Tensor | None:
    """Filters (outputs, inputs, 3, 3) as `small_conv` takes them; None if it cannot."""
    outputs, inputs, *size = weight.shape
    if size != [3, 3] or inputs not in _KERNEL.sizes or outputs % GROUP or not can_multiply(weight):
        return None
    return pack_weights(weight.permute(2, 3, 0, 1).unflatten(2, (-1, GROUP)))


def small_conv(
    features: Tensor, filters: Tensor, bias: Tensor | None, residual: Tensor | None, stride: int
) -> Tensor:
    """relu(conv(features) + bias + residual), for float16 (B, C, H, W), fastest channels-last."""
    (batch, inputs, height, width), groups = features.shape, filters.shape[2]
    shape = batch, ceil_div(height, stride), ceil_div(width, stride), groups * GROUP
    output = features.new_empty(shape)
    added = None if residual is None else dense(residual.permute(0, 2, 3, 1))
    tensors = dense(features.permute(0, 2, 3, 1)), filters, bias, added, output
    blocks = groups * ceil_div(output.shape[:3].numel(), TILES * TILE_PIXELS)
    sizes = batch, height, width, groups * GROUP, stride
    _KERNEL.sizes[inputs](*tensors, *sizes, blocks=blocks, block=(WARP, TAPS + 1))
    return output.permute(0, 3, 1, 2)
