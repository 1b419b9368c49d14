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
    """OpenCV is fast but knows only whole windows. The others are done again."""
    from stereo.io.opencv import cv2  # Here, so that the other ops work where it cannot load.

    for values, medians in zip(maps, output, strict=True):
        cv2.medianBlur(values, _SIDE, medians)
        is_unknown, window = np.isnan(values).view(np.uint8), np.ones((_SIDE, _SIDE), np.uint8)
        is_partial = cv2.dilate(is_unknown, window, borderValue=(1,))
        spread(_redo_rows, len(values), values, is_partial, medians)


@cpu_kernel()
def _redo_rows(
    start: int, stop: int, values: np.ndarray, is_partial: np.ndarray, medians: np.ndarray
) -> None:
    height, width = values.shape
    ordered = np.empty(_SIDE * _SIDE, np.float32)
    for y in range(start, stop):
        for x in range(width):
            if not is_partial[y, x]:
                continue
            known = 0
            for v in range(max(y - _RADIUS, 0), min(y + _RADIUS + 1, height)):
                for u in range(max(x - _RADIUS, 0), min(x + _RADIUS + 1, width)):
                    if np.isnan(values[v, u]):
                        continue
                    place, known = known, known + 1
                    while place > 0 and ordered[place - 1] > values[v, u]:
                        ordered[place], place = ordered[place - 1], place - 1
                    ordered[place] = values[v, u]
            medians[y, x] = np.nan if np.isnan(values[y, x]) else ordered[known // 2]
