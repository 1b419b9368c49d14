"""Cross-based cost aggregation: each pixel's support region, and the mean cost over it."""

import numpy as np
import torch
from torch import Tensor

from stereo.ops._checks import (
    BYTE,
    COST,
    FLOAT,
    View,
    check_number,
    check_tensors,
    check_volume_range,
    check_whole,
    orient,
)
from stereo.ops._registration import like_first, torch_op
from stereo.ops._volumes import empty_volume, partner_rows
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import WARP, Kernel, dense

_ARMS = Kernel("mc_cnn/cross_arms")
MAX_ARM_LENGTH = 255
_SUM_SEGMENTS = Kernel("mc_cnn/cross_aggregate", "sum_segments")
_AVERAGE_SEGMENTS = Kernel("mc_cnn/cross_aggregate", "average_segments")
_LEFT, _RIGHT, _UP, _DOWN = range(4)


def cross_arms(image: Tensor, *, max_length: int, threshold: float) -> Tensor:
    """How many pixels to the left, right, top and bottom differ by less than `threshold`.

    The nearest neighbour always counts, if there is one.

    Args:
        image: float32 (B, 1, H, W).
        max_length: 1 to 255. MC-CNN's `L1` is one more.

    Returns:
        The four lengths, uint8 (B, H, W, 4).
    """
    check_tensors(image=(image, "B 1 H W", FLOAT))
    check_whole("max_length", max_length, 1, MAX_ARM_LENGTH)
    check_number("threshold", threshold)
    return _cross_arms(image, max_length, threshold)


@torch_op(fake=lambda image, *_: empty_volume(image, 4, torch.uint8))
def _cross_arms(image: Tensor, max_length: int, threshold: float) -> Tensor:
    batch, _, height, width = image.shape
    planes, arms = dense(image[:, 0]), empty_volume(image, 4, torch.uint8)
    if image.is_cuda:
        pixels = planes.numel()
        _ARMS.elementwise(pixels, planes, arms, pixels, height, width, max_length, threshold)
    else:
        parallel_for(_arm_rows, batch * height, planes, arms, max_length, np.float32(threshold))
    return arms


@cpu_kernel(stage="cross_arms")
def _arm_rows(
    start: int, stop: int, planes: np.ndarray, arms: np.ndarray, max_length: int, threshold: float
) -> None:
    _, height, width = planes.shape
    for row in range(start, stop):
        image, y = divmod(row, height)
        plane = planes[image]
        for x in range(width):
            directions = (-1, 0, x), (1, 0, width - 1 - x), (0, -1, y), (0, 1, height - 1 - y)
            for arm, (dx, dy, room) in enumerate(directions):
                limit = min(room, max_length)
                length = min(1, limit)
                while length < limit:
                    reached = plane[y + (length + 1) * dy, x + (length + 1) * dx]
                    if not abs(reached - plane[y, x]) < threshold:
                        break
                    length += 1
                arms[image, y, x, arm] = length


def cross_aggregate(
    volume: Tensor, left_arms: Tensor, right_arms: Tensor, *, disp_min: int = 0, view: View = "left"
) -> Tensor:
    """Average each cost over the region that the crosses of both matched pixels share.

    Args:
        volume: float32 or float16 (B, H, W, D). Cells out of range are kept.
        left_arms, right_arms: uint8 (B, H, W, 4), from `cross_arms`.
    """
    check_tensors(
        volume=(volume, "B H W D", COST),
        left_arms=(left_arms, "B H W 4", BYTE),
        right_arms=(right_arms, "B H W 4", BYTE),
    )
    check_volume_range(volume, disp_min)
    own_arms, other_arms, sign = orient(left_arms, right_arms, view)
    return _cross_aggregate(volume, own_arms, other_arms, disp_min, sign)


@torch_op(fake=like_first)
def _cross_aggregate(
    volume: Tensor, own_arms: Tensor, other_arms: Tensor, disp_min: int, sign: int
) -> Tensor:
    batch, height, width, count = volume.shape
    segments = volume.new_empty(volume.shape, dtype=torch.float32)
    if volume.is_cuda:
        output = like_first(volume)
        inputs = dense(volume), dense(own_arms), dense(other_arms)
        pixels = batch * height * width
        sizes = pixels, height, width, disp_min, count, sign
        _SUM_SEGMENTS.elementwise(pixels * WARP, *inputs, segments, *sizes)
        _AVERAGE_SEGMENTS.elementwise(pixels * WARP, *inputs, segments, output, *sizes)
        return output

    # A partner outside the image gets arms of length 0, which keeps its cell as it is.
    partner_arms = partner_rows(other_arms.transpose(2, 3), disp_min, count, sign, outside=0)
    areas, output = volume.new_empty(volume.shape, dtype=torch.int16), like_first(segments)
    shared = areas, dense(own_arms), partner_arms, sign
    parallel_for(_sum_arms, batch * height, dense(volume.float()), segments, *shared, False)
    parallel_for(_sum_arms, batch * height, segments, output, *shared, True)
    return output.to(volume.dtype)


@cpu_kernel(stage="cross_aggregate")
def _sum_arms(
    start: int,
    stop: int,
    volume: np.ndarray,
    output: np.ndarray,
    areas: np.ndarray,
    own_arms: np.ndarray,
    partner_arms: np.ndarray,
    sign: int,
    vertical: bool,
) -> None:
    """Along rows it gives sums and their `areas`. Along columns it takes those, and gives means."""
    _, height, width, count = volume.shape
    back, ahead, length = (_UP, _DOWN, height) if vertical else (_LEFT, _RIGHT, width)
    area = np.empty(count, np.int32)
    for row in range(start, stop):
        image, y = divmod(row, height)
        for x in range(width):
            sums, arms = output[image, y, x], own_arms[image, y, x]
            sums[:] = 0
            area[:] = 0
            at, first = y if vertical else x, width - 1 - x if sign > 0 else x
            for step in range(-min(int(arms[back]), at), min(int(arms[ahead]) + 1, length - at)):
                reach = partner_arms[image, y, back if step < 0 else ahead, first:]
                source = (image, y + step, x) if vertical else (image, y, x + step)
                costs, sizes, distance = volume[source], areas[source], np.uint8(abs(step))
                for cell in range(count):
                    is_shared, cost = reach[cell] >= distance, costs[cell]
                    sums[cell] += cost if is_shared else np.float32(0)
                    area[cell] += (sizes[cell] if vertical else 1) * is_shared
            for cell in range(count):
                if vertical:
                    sums[cell] /= np.float32(area[cell])
                else:
                    areas[image, y, x, cell] = area[cell]
