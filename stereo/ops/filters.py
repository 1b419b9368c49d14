"""The filters that smooth a disparity map and keep its outlines."""

import math

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from stereo.ops._checks import FLOAT, check_number, check_tensors
from stereo.ops._registration import like_first, torch_op
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import Kernel, ceil_div, dense

_MEDIAN = Kernel("maps/median")
RADIUS = 2  # Of the median.
SIDE = 2 * RADIUS + 1
_BLUR = Kernel("maps/blur")
ROWS = 4  # That one thread blurs.
_BLUR_THREADS = 128
MIN_SIGMA, MAX_SIGMA = 0.01, 50


def median(disparity: Tensor) -> Tensor:
    """The 5 x 5 median, the upper one of an even count. NaN is left out of windows, and stays NaN.

    Args:
        disparity: float32 (B, H, W).
    """
    check_tensors(disparity=(disparity, "B H W", FLOAT))
    return _median(disparity)


@torch_op(fake=like_first)
def _median(disparity: Tensor) -> Tensor:
    batch, height, width = disparity.shape
    output = like_first(disparity)
    if disparity.is_cuda:
        threads = batch * ceil_div(height, 2) * width
        _MEDIAN.elementwise(threads, dense(disparity), output, batch, height, width)
    else:
        for values, medians in zip(dense(disparity), output, strict=True):
            parallel_for(_median_rows, height, values, medians)
    return output


@cpu_kernel(stage="median")
def _median_rows(start: int, stop: int, values: np.ndarray, medians: np.ndarray) -> None:
    """Neighbours share their sorted columns. Windows that lack a value are then done again."""
    height, width = values.shape
    columns, window = np.empty((SIDE, width), np.float32), np.empty((SIDE, SIDE), np.float32)
    for y in range(start, stop):
        is_whole = RADIUS <= y < height - RADIUS and width >= SIDE
        is_whole = is_whole and _sort_columns(values[y - RADIUS :], columns)
        if is_whole:
            inner = medians[y, RADIUS:]
            for x in range(width - 2 * RADIUS):
                inner[x] = _median_of_sorted(columns, x)
        x = 0
        while x < width:
            _gather(values, y, x, window)
            _sort_columns(window, window)
            middle = _median_of_sorted(window, np.intp(0))  # A literal would be compiled apart.
            medians[y, x] = np.nan if np.isnan(values[y, x]) else middle
            x = width - RADIUS if is_whole and x + 1 == RADIUS else x + 1


@cpu_kernel(inline=True)
def _gather(values: np.ndarray, y: int, x: int, window: np.ndarray) -> None:
    """Missing values become +inf and -inf by turns, which keeps the median of the others."""
    filler = np.float32(np.inf)
    for i in range(SIDE):
        for j in range(SIDE):
            v, u = y + i - RADIUS, x + j - RADIUS
            if 0 <= v < len(values) and 0 <= u < values.shape[1] and not np.isnan(values[v, u]):
                window[i, j] = values[v, u]
            else:
                window[i, j], filler = filler, -filler


@cpu_kernel(inline=True)
def _sort_columns(rows: np.ndarray, columns: np.ndarray) -> bool:
    """Sort the first five rows, and say whether they are free of NaN."""
    has_nan = False
    for x in range(rows.shape[1]):
        a, b, c, d, e = rows[0, x], rows[1, x], rows[2, x], rows[3, x], rows[4, x]
        has_nan |= np.isnan(a) | np.isnan(b) | np.isnan(c) | np.isnan(d) | np.isnan(e)
        columns[0, x], columns[1, x], columns[2, x], columns[3, x], columns[4, x] = _sort(
            a, b, c, d, e
        )
    return not has_nan


@cpu_kernel(inline=True)
def _median_of_sorted(columns: np.ndarray, x: int) -> float:
    """Once the rows are sorted too, the median lies on the three middle antidiagonals."""
    a, b, c = _sort_five(columns[0], x), _sort_five(columns[1], x), _sort_five(columns[2], x)
    d, e = _sort_five(columns[3], x), _sort_five(columns[4], x)
    low = _order(_order(a[3], b[2])[1], _order(c[1], d[0])[1])[1]
    middle = _sort(a[4], b[3], c[2], d[1], e[0])[2]
    high = _order(_order(b[4], c[3])[0], _order(d[2], e[1])[0])[0]
    low, high = _order(low, high)
    return _order(low, _order(middle, high)[0])[1]


@cpu_kernel(inline=True)
def _sort_five(row: np.ndarray, x: int) -> tuple[float, ...]:
    return _sort(row[x], row[x + 1], row[x + 2], row[x + 3], row[x + 4])


@cpu_kernel(inline=True)
def _sort(a: float, b: float, c: float, d: float, e: float) -> tuple[float, ...]:
    (a, d), (b, e) = _order(a, d), _order(b, e)
    (a, c), (b, d) = _order(a, c), _order(b, d)
    (a, b), (c, e) = _order(a, b), _order(c, e)
    (b, c), (d, e) = _order(b, c), _order(d, e)
    c, d = _order(c, d)
    return a, b, c, d, e


@cpu_kernel(inline=True)
def _order(a: float, b: float) -> tuple[float, float]:
    """In this form each is one instruction, unlike `min` and `max`, which look for NaN."""
    return a if a < b else b, a if a > b else b


def blur(disparity: Tensor, *, sigma: float, threshold: float) -> Tensor:
    """A Gaussian mean over the neighbours whose disparity differs by less than `threshold`.

    The window reaches ceil(3 sigma) pixels each way. NaN is left out of it, and stays NaN.

    Args:
        disparity: float32 (B, H, W).
        sigma: in pixels, from 0.01 to 50.
    """
    check_tensors(disparity=(disparity, "B H W", FLOAT))
    check_number("sigma", sigma, MIN_SIGMA, MAX_SIGMA)
    check_number("threshold", threshold)
    return _blur(disparity, sigma, threshold)


@torch_op(fake=like_first)
def _blur(disparity: Tensor, sigma: float, threshold: float) -> Tensor:
    batch, height, width = disparity.shape
    radius = math.ceil(3 * sigma)
    output = like_first(disparity)
    if disparity.is_cuda:
        arguments = dense(disparity), output, batch, height, width, radius, sigma, threshold
        blocks = ceil_div(batch * ceil_div(height, ROWS) * width, _BLUR_THREADS)
        _BLUR(
            *arguments, blocks=blocks, block=(_BLUR_THREADS, 1), shared_bytes=4 * (2 * radius + 1)
        )
    else:
        framed = dense(F.pad(disparity, (radius,) * 4, value=math.nan))
        gaussian = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).astype(np.float32)
        parallel_for(_blur_rows, batch * height, framed, output, gaussian, np.float32(threshold))
    return output


@cpu_kernel("contract", stage="blur")
def _blur_rows(
    start: int,
    stop: int,
    framed: np.ndarray,
    output: np.ndarray,
    gaussian: np.ndarray,
    threshold: float,
) -> None:
    _, height, width = output.shape
    radius, zero = len(gaussian) // 2, np.float32(0)
    sums, weights = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(start, stop):
        image, y = divmod(row, height)
        centres = framed[image, y + radius, radius:]
        sums[:] = 0
        weights[:] = 0
        for i in range(len(gaussian)):
            for j in range(len(gaussian)):
                values, weight = framed[image, y + i, j:], gaussian[i] * gaussian[j]
                for x in range(width):
                    difference = values[x] - centres[x]
                    is_near = abs(difference) < threshold
                    sums[x] += weight * difference if is_near else zero
                    weights[x] += weight if is_near else zero
        for x in range(width):
            output[image, y, x] = centres[x] + (sums[x] / weights[x] if weights[x] > 0 else zero)
