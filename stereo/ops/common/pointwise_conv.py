"""Layers that read one pixel, with their sum and ReLU in one pass on the CPU. Private.

For inference beneath torch's dispatcher. Features are float32 (B, C, H, W), fastest channels-last.
"""

import numpy as np
import torch
from torch import Tensor
from torch.overrides import wrap_torch_function

from stereo.ops._registration import is_direct
from stereo.runtime.cpu.floats import WIDTH
from stereo.runtime.cpu.kernel import parallel_for
from stereo.runtime.cpu.matmul import linear, pack_panels
from stereo.runtime.cpu.memory import recycled
from stereo.runtime.cuda.kernel import dense


def can_fuse(features: Tensor, outputs: int) -> bool:
    return (
        is_direct() and features.is_cpu and features.dtype == torch.float32 and not outputs % WIDTH
    )


@wrap_torch_function(lambda features, *_: (features,))  # For a progress bar to count.
def pointwise_conv(
    features: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None
) -> Tensor:
    """relu(conv(features) + residual), for filters of 1 x 1."""
    output = recycled((len(features), *features.shape[2:], len(weight)))
    added = _pixels(residual) if residual is not None else None
    layer = pack_panels(weight.flatten(1)), bias
    parallel_for(
        _multiply_pixels,
        output.shape[:3].numel(),
        _pixels(features),
        *layer,
        added,
        output.flatten(0, 2),
    )
    return output.permute(0, 3, 1, 2)


def _pixels(features: Tensor) -> Tensor:
    return dense(features.permute(0, 2, 3, 1)).flatten(0, 2)


def _multiply_pixels(
    start: int,
    stop: int,
    features: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray | None,
    added: np.ndarray | None,
    output: np.ndarray,
) -> None:
    linear(
        features[start:stop],
        panels,
        bias,
        None if added is None else added[start:stop],
        output[start:stop],
    )
