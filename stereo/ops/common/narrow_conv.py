"""3 x 3 convolutions of few channels on tensor cores, for inference. Private."""

from torch import Tensor

from stereo.ops._registration import torch_op
from stereo.ops.common.mma import TILE_PIXELS, can_multiply, pack_weights
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, count_processors, dense

_INNER = Kernel("common/narrow_conv")
_FIRST = Kernel("common/narrow_conv", "narrow_conv_first")
WARPS, ROWS, FIRST_INPUTS, BLOCKS_PER_PROCESSOR = 8, 2, 8, 2


def pack_filters(weight: Tensor) -> Tensor | None:
    """Filters (outputs, inputs, 3, 3) as `narrow_conv` takes them; None if it cannot."""
    outputs, inputs, *size = weight.shape
    fits = size == [3, 3] and outputs in _INNER.sizes and inputs in (outputs, FIRST_INPUTS)
    if not fits or not can_multiply(weight):
        return None
    return pack_weights(weight.permute(2, 3, 0, 1))


def _output(features: Tensor, filters: Tensor, *_: object) -> Tensor:
    batch, _channels, height, width = features.shape
    return features.new_empty((batch, height, width, filters.shape[3])).permute(0, 3, 1, 2)


@torch_op(fake=_output)
def narrow_conv(
    features: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    dilation: int,
    normalizes: bool,
) -> Tensor:
    """conv(features) + bias + residual, then unit length if it `normalizes` and else a ReLU.

    Features are float16 (B, C, H, W), fastest channels-last. The result has their size.
    """
    batch, inputs, height, width = features.shape
    outputs = filters.shape[3]
    output = _output(features, filters).permute(0, 2, 3, 1)
    features = dense(features.permute(0, 2, 3, 1))
    added = None if residual is None else dense(residual.permute(0, 2, 3, 1))
    strips = ceil_div(height, ROWS * dilation) * dilation
    blocks = ceil_div(batch * strips * ceil_div(width, TILE_PIXELS), WARPS)
    blocks = min(blocks, BLOCKS_PER_PROCESSOR * count_processors(output.device))
    tensors, sizes = (features, filters, bias, added, output), (batch, height, width, dilation)
    kernel = (_INNER if inputs == outputs else _FIRST).sizes[outputs]
    kernel(*tensors, *sizes, normalizes, blocks=blocks, block=(WARPS * WARP, 1))
    return output.permute(0, 3, 1, 2)
