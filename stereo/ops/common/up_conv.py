"""A U-Net's step up, with its skip connection and ReLU in one pass, for inference. Private."""

import numpy as np
import torch
from torch import Tensor

from stereo.ops.common.mma import TILE_PIXELS, can_multiply, pack_weights
from stereo.runtime.cpu.floats import WIDTH
from stereo.runtime.cpu.kernel import parallel_for
from stereo.runtime.cpu.matmul import linear, pack_panels
from stereo.runtime.cpu.memory import recycled
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

TILES, WIDE_GROUP, NARROW_GROUP = 2, 64, 48
_KERNELS = {
    WIDE_GROUP: Kernel("common/up_conv"),
    NARROW_GROUP: Kernel("common/up_conv", "up_conv_narrow"),
}


def pack_members(weight: Tensor) -> Tensor | None:
    """Filters (inputs, outputs, 2, 2) as `up_conv` takes them; None if it cannot."""
    (inputs, outputs), matrices = weight.shape[:2], weight.permute(2, 3, 1, 0)
    if not weight.is_cuda:
        fits = weight.dtype == torch.float32 and not outputs % WIDTH
        return pack_panels(matrices.flatten(1, 2)) if fits else None
    for group, kernel in _KERNELS.items():
        if inputs in kernel.sizes and not outputs % group and can_multiply(weight):
            return pack_weights(matrices.unflatten(2, (-1, group)))
    return None


def up_conv(features: Tensor, filters: Tensor, skip: Tensor) -> Tensor:
    """relu(conv(features) + skip), for a transposed 2 x 2 of stride 2, cut to the skip's size.

    Features are (B, C, H, W), fastest channels-last.
    """
    coarse, added = (dense(tensor.permute(0, 2, 3, 1)) for tensor in (features, skip))
    if coarse.is_cuda:
        output, groups = torch.empty_like(added), filters.shape[2]
        kernel = _KERNELS[added.shape[3] // groups].sizes[coarse.shape[3]]
        blocks = groups * ceil_div(coarse.shape[:3].numel(), TILES * TILE_PIXELS)
        kernel(coarse, filters, added, output, *added.shape, blocks=blocks, block=(WARP, 4))
    else:
        output = recycled(added.shape)
        parallel_for(_enlarge_rows, added.shape[:2].numel(), coarse, filters, added, output)
    return output.permute(0, 3, 1, 2)


def _enlarge_rows(
    start: int,
    stop: int,
    features: np.ndarray,
    panels: np.ndarray,
    added: np.ndarray,
    output: np.ndarray,
) -> None:
    _, height, width, channels = output.shape
    pairs = width // 2
    for row in range(start, stop):
        image, y = divmod(row, height)
        coarse, layer = features[image, y // 2], (panels[y % 2], None)
        fine = added[image, y], output[image, y]
        linear(coarse[:pairs], *layer, *(a[: 2 * pairs].reshape(pairs, 2 * channels) for a in fine))
        if width % 2:
            linear(coarse[pairs:], *layer, *(a[-1:] for a in fine))
