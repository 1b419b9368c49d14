"""3 x 3 convolutions of few channels on Hopper's own tensor cores, for inference. Private."""

import torch.nn.functional as F
from torch import Tensor

from stereo.ops.common.mma import can_multiply, in_product_order
from stereo.ops.common.narrow_conv import FIRST_INPUTS
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, count_processors, dense, target_of

_INNER = Kernel("common/staged_conv")
_FIRST = Kernel("common/staged_conv", "staged_conv_first")
WARPGROUPS, PATCH_WIDTH, PATCH_HEIGHT = 4, 16, 8
CHUNK, STAGED = 8, (PATCH_WIDTH + 2) * (PATCH_HEIGHT + 2)  # Channels; and pixels, with a margin.
SHARING_CHANNELS = 32  # Up to so many, two blocks fit on a multiprocessor.
# Narrow filters are soon loaded again, and blocks that end soon let more urgent kernels in.
_MOST_PATCHES = 8


def pack_chunks(weight: Tensor) -> Tensor | None:
    """Filters (outputs, inputs, 3, 3) as `staged_conv` takes them; None if it cannot."""
    outputs, inputs, *size = weight.shape
    fits = size == [3, 3] and outputs in _INNER.sizes and inputs in (outputs, FIRST_INPUTS)
    if not (fits and can_multiply(weight) and target_of(weight).has_warpgroups):
        return None
    matrix = in_product_order(weight.permute(0, 2, 3, 1).flatten(1))
    padded = F.pad(matrix, (0, -matrix.shape[1] % (2 * CHUNK)))
    return padded.unflatten(1, (-1, CHUNK)).transpose(0, 1).contiguous()


def staged_conv(
    features: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    normalizes: bool,
) -> Tensor:
    """As `narrow_conv` with no dilation."""
    (batch, inputs, height, width), outputs = features.shape, filters.shape[1]
    output = features.new_empty((batch, height, width, outputs))
    added = None if residual is None else dense(residual.permute(0, 2, 3, 1))
    tensors = dense(features.permute(0, 2, 3, 1)), filters, bias, added, output
    patches = batch * ceil_div(height, PATCH_HEIGHT) * ceil_div(width, PATCH_WIDTH)
    pitch = 1 << (inputs - 1).bit_length()
    is_narrow = outputs <= SHARING_CHANNELS
    resident = (2 if is_narrow else 1) * count_processors(output.device)
    (_INNER if inputs == outputs else _FIRST).sizes[outputs](
        *(*tensors, batch, height, width, normalizes),
        blocks=max(min(patches, resident), patches // _MOST_PATCHES if is_narrow else 0),
        block=(4 * WARP, WARPGROUPS),
        shared_bytes=filters.nbytes + WARPGROUPS * STAGED * pitch * features.itemsize,
    )
    return output.permute(0, 3, 1, 2)
