"""The matching costs that compare 9 x 9 windows: census and absolute differences."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo.ops._checks import COST, FLOAT, View, check_dtype, check_range, check_tensors, orient
from stereo.ops._registration import torch_op
from stereo.ops._volumes import empty_volume, partner_rows
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.vectors import popcount
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_SIGNATURES = Kernel("volumes/census_cost", "census_signatures")
_HAMMING_DISTANCES = Kernel("volumes/census_cost")
RADIUS = 4
SIDE = 2 * RADIUS + 1
_DIFFERENCES = Kernel("volumes/ad_cost")
STRIP = 8  # The rows that one warp of `_DIFFERENCES` walks down.


def census_cost(
    left: Tensor,
    right: Tensor,
    *,
    disp_max: int,
    disp_min: int = 0,
    view: View = "left",
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """In how many places of a 9 x 9 window only one view is darker than its centre: 0 to 80.

    A place outside either image counts as a difference. Channels are averaged.

    Args:
        left, right: float32 (B, C, H, W).

    Returns:
        The volume (B, H, W, disp_max - disp_min) of type `dtype`.
    """
    return _census_cost(*_checked(left, right, disp_min, disp_max, view, dtype))


def _checked(
    left: Tensor, right: Tensor, disp_min: int, disp_max: int, view: View, dtype: torch.dtype
) -> tuple[Tensor, Tensor, int, int, int, torch.dtype]:
    check_tensors(left=(left, "B C H W", FLOAT), right=(right, "B C H W", FLOAT))
    count = check_range(disp_min, disp_max)
    check_dtype("dtype", dtype, COST)
    own, other, sign = orient(left, right, view)
    return own, other, disp_min, count, sign, dtype


def _like_volume(own: Tensor, _other: Tensor, _disp_min: int, count: int, *rest: Any) -> Tensor:
    return empty_volume(own, count, dtype=rest[-1])


@torch_op(fake=_like_volume)
def _census_cost(
    own: Tensor, other: Tensor, disp_min: int, count: int, sign: int, dtype: torch.dtype
) -> Tensor:
    batch, channels, height, width = own.shape
    signatures = _signatures(own, bit_outside=False), _signatures(other, bit_outside=True)
    volume = empty_volume(own, count, dtype if own.is_cuda else torch.float32)
    if own.is_cuda:
        pixels = batch * height * width
        sizes = pixels, channels, height, width
        _HAMMING_DISTANCES.elementwise(
            pixels * WARP, *signatures, volume, *sizes, disp_min, count, sign
        )
    else:
        parallel_for(_hamming_rows, batch * height, *signatures, volume, disp_min, sign)
    return volume.to(dtype)


def _signatures(images: Tensor, bit_outside: bool) -> Tensor:
    """Four words a pixel, laid out as census_cost.cu describes."""
    images = dense(images)
    batch, channels, height, width = images.shape
    signatures = images.new_empty((*images.shape, 4), dtype=torch.int32)
    if images.is_cuda:
        pixels = images.numel()
        _SIGNATURES.elementwise(pixels, images, signatures, pixels, height, width, bit_outside)
    else:
        rows = batch * channels * height
        parallel_for(
            _signature_rows, rows, images.flatten(0, 1), signatures.flatten(0, 1), bit_outside
        )
    return signatures


@cpu_kernel(stage="census_cost")
def _signature_rows(
    start: int, stop: int, planes: np.ndarray, signatures: np.ndarray, bit_outside: bool
) -> None:
    _, height, width = planes.shape
    for row in range(start, stop):
        plane, y = divmod(row, height)
        for x in range(width):
            words = signatures[plane, y, x]
            words[:] = 0
            for i in range(SIDE):
                for j in range(SIDE):
                    v, u = y + i - RADIUS, x + j - RADIUS
                    place = i % 3 * SIDE + j
                    if not 0 <= u < width:
                        words[3] |= 1 << place
                    elif 0 <= v < height:
                        words[i // 3] |= (planes[plane, v, u] < planes[plane, y, x]) << place
                    else:
                        words[i // 3] |= bit_outside << place


@cpu_kernel(stage="census_cost")
def _hamming_rows(
    start: int,
    stop: int,
    own: np.ndarray,
    other: np.ndarray,
    volume: np.ndarray,
    disp_min: int,
    sign: int,
) -> None:
    _, channels, height, width, _ = own.shape
    for row in range(start, stop):
        image, y = divmod(row, height)
        for x in range(width):
            costs = volume[image, y, x]
            for cell in range(len(costs)):
                partner = x - sign * (disp_min + cell)
                if not 0 <= partner < width:
                    costs[cell] = np.inf
                    continue
                total = 0
                for channel in range(channels):
                    a, b = own[image, channel, y, x], other[image, channel, y, partner]
                    for word in range(3):
                        total += popcount(a[word] ^ b[word] | a[3] | b[3])
                costs[cell] = np.float32(total) / np.float32(channels)


def ad_cost(
    left: Tensor,
    right: Tensor,
    *,
    disp_max: int,
    disp_min: int = 0,
    view: View = "left",
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """The mean absolute difference over the channels and a 9 x 9 window, cut off at the borders.

    Args:
        left, right: float32 (B, C, H, W).

    Returns:
        The volume (B, H, W, disp_max - disp_min) of type `dtype`.
    """
    return _ad_cost(*_checked(left, right, disp_min, disp_max, view, dtype))


@torch_op(fake=_like_volume)
def _ad_cost(
    own: Tensor, other: Tensor, disp_min: int, count: int, sign: int, dtype: torch.dtype
) -> Tensor:
    batch, _, height, width = own.shape
    if own.is_cuda:
        volume = empty_volume(own, count, dtype)
        threads, images = batch * ceil_div(height, STRIP) * width * WARP, map(dense, (own, other))
        _DIFFERENCES.elementwise(threads, *images, volume, *own.shape, disp_min, count, sign)
    else:
        volume = empty_volume(own, count, torch.float32)
        partners = partner_rows(other, disp_min, count, sign, outside=0)
        exists = partner_rows(other.new_ones(width), disp_min, count, sign, outside=0)
        parallel_for(_difference_rows, batch * height, dense(own), partners, exists, volume, sign)
    return volume.to(dtype)


@cpu_kernel(stage="ad_cost")
def _difference_rows(
    start: int,
    stop: int,
    own: np.ndarray,
    partners: np.ndarray,
    exists: np.ndarray,
    volume: np.ndarray,
    sign: int,
) -> None:
    _, channels, height, width = own.shape
    count = volume.shape[3]
    column_sums = np.empty((width, count), np.float32)
    columns = np.empty(count, np.float32)
    for row in range(start, stop):
        image, y = divmod(row, height)
        top, bottom = max(y - RADIUS, 0), min(y + RADIUS + 1, height)
        column_sums[:] = 0
        for x in range(width):
            first, sums = width - 1 - x if sign > 0 else x, column_sums[x]
            for channel in range(channels):
                for v in range(top, bottom):
                    value, others = own[image, channel, v, x], partners[image, channel, v, first:]
                    for cell in range(count):
                        sums[cell] += abs(value - others[cell])

        terms = np.float32((bottom - top) * channels)
        for x in range(width):
            costs = volume[image, y, x]
            costs[:] = 0
            columns[:] = 0
            for u in range(max(x - RADIUS, 0), min(x + RADIUS + 1, width)):
                counts, sums = exists[width - 1 - u if sign > 0 else u :], column_sums[u]
                for cell in range(count):
                    costs[cell] += counts[cell] * sums[cell]
                    columns[cell] += counts[cell]
            in_range = exists[width - 1 - x if sign > 0 else x :]
            for cell in range(count):
                mean = costs[cell] / (columns[cell] * terms)
                costs[cell] = mean if in_range[cell] else np.float32(np.inf)
