"""Drops truth that a nearer surface hides in the right view."""

import numpy as np
from torch import Tensor

from stereo.ops._checks import FLOAT, check_tensors
from stereo.ops._registration import like_first, torch_op
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import WARP, Kernel, dense

_KERNEL = Kernel("maps/remove_occluded")
WARPS = 16


def remove_occluded(truth: Tensor) -> Tensor:
    """Set to NaN where some known pixel further right has a strictly smaller x - d.

    Args:
        truth: the left view's disparity, float32 (B, H, W), NaN where unknown.
    """
    check_tensors(truth=(truth, "B H W", FLOAT))
    return _remove_occluded(truth)


@torch_op(fake=like_first)
def _remove_occluded(truth: Tensor) -> Tensor:
    batch, height, width = truth.shape
    output = like_first(truth)
    rows = dense(truth).flatten(0, 1), output.flatten(0, 1)
    if truth.is_cuda:
        _KERNEL(*rows, width, blocks=batch * height, block=(WARP, WARPS))
    else:
        parallel_for(_sweep_rows, batch * height, *rows)
    return output


@cpu_kernel()
def _sweep_rows(start: int, stop: int, truth: np.ndarray, output: np.ndarray) -> None:
    for row in range(start, stop):
        leftmost = np.float32(np.inf)
        for x in range(truth.shape[1] - 1, -1, -1):
            landing = np.float32(x) - truth[row, x]
            if np.isfinite(landing) and landing <= leftmost:
                output[row, x], leftmost = truth[row, x], landing
            else:
                output[row, x] = np.nan
