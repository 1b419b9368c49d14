"""The median filter."""

import numpy as np
from torch import Tensor

from stereo.jit.cpu import cpu_kernel, spread
from stereo.jit.kernel import Kernel, dense
from stereo.ops._checks import FLOAT, check_tensors
from stereo.ops._stage import like_first, stage

_KERNEL = Kernel("median")
_RADIUS = 2
_SIDE = 2 * _RADIUS + 1


def median(disparity: Tensor) -> Tensor:
    """The 5 x 5 median, the upper one of an even count. NaN is left out of windows, and stays NaN.

    Args:
        disparity: float32 (B, H, W).
    """
    check_tensors(disparity=(disparity, "B H W", FLOAT))
    return _median(disparity)


@stage(fake=like_first)
def _median(disparity: Tensor) -> Tensor:
    _, height, width = disparity.shape
    output = like_first(disparity)
    if disparity.is_cuda:
        _KERNEL.spread(output.numel(), dense(disparity), output, output.numel(), height, width)
    else:
        _filter_on_cpu(dense(disparity).detach().numpy(), output.numpy())
    return output


def _filter_on_cpu(maps: np.ndarray, output: np.ndarray) -> None:
    """OpenCV is fast but knows only whole windows. Rows that have others are done again."""
    from stereo.io.opencv import cv2  # Here, so that the other ops work where it cannot load.

    for values, medians in zip(maps, output, strict=True):
        cv2.medianBlur(values, _SIDE, medians)
        spread(_redo_rows, len(values), values, medians)


@cpu_kernel()
def _has_nan(values: np.ndarray) -> bool:
    found = False
    for i in range(len(values)):
        found |= values[i] != values[i]
    return found


@cpu_kernel()
def _redo_rows(start: int, stop: int, values: np.ndarray, medians: np.ndarray) -> None:
    height, width = values.shape
    window = np.empty(32, np.float32)  # A length that vector instructions divide.
    for y in range(start, stop):
        rows = values[max(y - _RADIUS, 0) : y + _RADIUS + 1].ravel()
        is_whole = len(rows) == _SIDE * width and not _has_nan(rows)
        x = 0
        while x < width:
            known, median = 0, -np.float32(np.inf)
            window[:] = np.nan
            for v in range(max(y - _RADIUS, 0), min(y + _RADIUS + 1, height)):
                for u in range(max(x - _RADIUS, 0), min(x + _RADIUS + 1, width)):
                    window[known] = values[v, u]
                    known += not np.isnan(values[v, u])
            # It is the largest value that has at most half of the values below it.
            for i in range(known):
                smaller = np.int32(0)
                for j in range(32):
                    smaller = np.int32(smaller + (window[j] < window[i]))
                median = max(median, window[i] if smaller <= known // 2 else median)
            medians[y, x] = np.nan if np.isnan(values[y, x]) else median
            x = max(x + 1, width - _RADIUS) if is_whole and x + 1 >= _RADIUS else x + 1
