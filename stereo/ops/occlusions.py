"""Pixels that only one view sees: finding them, filling them, and dropping them from the truth."""

import math

import numpy as np
import torch
from torch import Tensor

from stereo.ops._checks import BYTE, FLOAT, check_range, check_tensors
from stereo.ops._registration import like_first, torch_op
from stereo.result import Status
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import WARP, Kernel, dense

_LEFT_RIGHT_STATUS = Kernel("maps/left_right_status")
_FILL_OCCLUSIONS = Kernel("maps/fill_occlusions")
_FILL_MISMATCHES = Kernel("maps/fill_mismatches")
# The steps of the 16 rays, in half pixels. They go round the edge of a square.
_RAYS = tuple((x, y) for x in range(-2, 3) for y in range(-2, 3) if 2 in (abs(x), abs(y)))
_REMOVE_NONVISIBLE = Kernel("maps/remove_nonvisible")
_REMOVE_OCCLUDED = Kernel("maps/remove_occluded")
WARPS = 16  # That share a row in `_REMOVE_OCCLUDED`.


def left_right_status(left: Tensor, right: Tensor, *, disp_max: int, disp_min: int = 0) -> Tensor:
    """Give each left pixel a `stereo.Status`.

    It is OK if its partner's disparity is within 1 px of its own. Otherwise it is MISMATCHED if
    some other disparity of the range would pass that test, and OCCLUDED if none would. A partner
    outside the image gives OUT_OF_FRAME, and NaN gives NO_DATA.

    Args:
        left, right: the disparity of each view, float32 (B, H, W).

    Returns:
        uint8 (B, H, W).
    """
    check_tensors(left=(left, "B H W", FLOAT), right=(right, "B H W", FLOAT))
    check_range(disp_min, disp_max)
    return _left_right_status(left, right, disp_min, disp_max)


@torch_op(fake=lambda left, *_: left.new_empty(left.shape, dtype=torch.uint8))
def _left_right_status(left: Tensor, right: Tensor, disp_min: int, disp_max: int) -> Tensor:
    status = left.new_empty(left.shape, dtype=torch.uint8)
    maps = dense(left), dense(right), status
    if left.is_cuda:
        _LEFT_RIGHT_STATUS.elementwise(
            left.numel(), *maps, left.numel(), left.shape[-1], disp_min, disp_max
        )
    else:
        rows = [tensor.flatten(0, 1) for tensor in maps]
        parallel_for(_check_rows, len(rows[0]), *rows, disp_min, disp_max)
    return status


@cpu_kernel(stage="left_right_status")
def _check_rows(
    start: int,
    stop: int,
    left: np.ndarray,
    right: np.ndarray,
    status: np.ndarray,
    disp_min: int,
    disp_max: int,
) -> None:
    width = left.shape[1]
    for row in range(start, stop):
        for x in range(width):
            disparity = left[row, x]
            partner = x - np.rint(disparity)
            if np.isnan(disparity):
                verdict = Status.NO_DATA
            elif not 0 <= partner < width:
                verdict = Status.OUT_OF_FRAME
            elif abs(disparity - right[row, int(partner)]) <= 1:
                verdict = Status.OK
            else:
                verdict = Status.OCCLUDED
                for d in range(max(disp_min, x - width + 1), min(disp_max, x + 1)):
                    if abs(np.float32(d) - right[row, x - d]) <= 1:
                        verdict = Status.MISMATCHED
                        break
            status[row, x] = verdict.value


def fill_occlusions(disparity: Tensor, status: Tensor) -> Tensor:
    """Give OCCLUDED and OUT_OF_FRAME pixels the value of the nearest OK pixel on their left.

    Failing that they take the nearest on their right, and failing that they keep their own.

    Args:
        disparity: float32 (B, H, W).
        status: uint8 (B, H, W), from `left_right_status`.
    """
    check_tensors(disparity=(disparity, "B H W", FLOAT), status=(status, "B H W", BYTE))
    return _fill_occlusions(disparity, status)


@torch_op(fake=like_first)
def _fill_occlusions(disparity: Tensor, status: Tensor) -> Tensor:
    batch, height, width = disparity.shape
    output = like_first(disparity)
    rows = [dense(tensor).flatten(0, 1) for tensor in (disparity, status, output)]
    if disparity.is_cuda:
        _FILL_OCCLUSIONS.elementwise(batch * height * WARP, *rows, batch * height, width)
    else:
        parallel_for(_fill_along_rows, batch * height, *rows)
    return output


@cpu_kernel(stage="fill_occlusions")
def _fill_along_rows(
    start: int, stop: int, disparity: np.ndarray, status: np.ndarray, output: np.ndarray
) -> None:
    width = disparity.shape[1]
    for row in range(start, stop):
        source = 0
        while source < width and status[row, source] != Status.OK:
            source += 1
        for x in range(width):
            own = status[row, x]
            if own == Status.OK:
                source = x
            is_hidden = own in (Status.OCCLUDED.value, Status.OUT_OF_FRAME.value)
            output[row, x] = disparity[row, source if is_hidden and source < width else x]


def fill_mismatches(disparity: Tensor, status: Tensor) -> Tensor:
    """Give each MISMATCHED pixel the median of the first other pixels along 16 rays.

    A ray that leaves the image or ends on NaN gives nothing. With nothing, the pixel is kept.

    Args:
        disparity: float32 (B, H, W), usually after `fill_occlusions`.
        status: uint8 (B, H, W), from `left_right_status`.
    """
    check_tensors(disparity=(disparity, "B H W", FLOAT), status=(status, "B H W", BYTE))
    return _fill_mismatches(disparity, status)


@torch_op(fake=like_first)
def _fill_mismatches(disparity: Tensor, status: Tensor) -> Tensor:
    batch, height, width = disparity.shape
    output = like_first(disparity)
    maps = dense(disparity), dense(status), output
    if disparity.is_cuda:
        _FILL_MISMATCHES.elementwise(
            output.numel() * len(_RAYS), *maps, output.numel(), height, width
        )
    else:
        parallel_for(_fill_from_rays, batch * height, *maps)
    return output


@cpu_kernel(stage="fill_mismatches")
def _fill_from_rays(
    start: int, stop: int, disparity: np.ndarray, status: np.ndarray, output: np.ndarray
) -> None:
    _, height, width = disparity.shape
    ends = np.empty(len(_RAYS), np.float32)
    for row in range(start, stop):
        image, y = divmod(row, height)
        for x in range(width):
            output[image, y, x] = disparity[image, y, x]
            if status[image, y, x] != Status.MISMATCHED:
                continue
            found = 0
            for step_x, step_y in _RAYS:
                x2, y2 = 2 * x + step_x, 2 * y + step_y
                while 0 <= x2 < 2 * width - 1 and 0 <= y2 < 2 * height - 1:
                    source = image, (y2 + 1) // 2, (x2 + 1) // 2
                    if status[source] != Status.MISMATCHED:
                        ends[found] = disparity[source]
                        found += not np.isnan(disparity[source])
                        break
                    x2, y2 = x2 + step_x, y2 + step_y
            for end in ends[:found]:
                smaller = equal = 0
                for other in ends[:found]:
                    smaller += other < end
                    equal += other == end
                if smaller <= found // 2 < smaller + equal:
                    output[image, y, x] = end
                    break


def remove_nonvisible(truth: Tensor) -> Tensor:
    """Set to NaN where x - d lies outside the right image or, as in MC-CNN, exactly on column 0.

    Args:
        truth: the left view's disparity, float32 (B, H, W), NaN where unknown.
    """
    check_tensors(truth=(truth, "B H W", FLOAT))
    return _remove_nonvisible(truth)


@torch_op(fake=like_first)
def _remove_nonvisible(truth: Tensor) -> Tensor:
    truth, width = dense(truth), truth.shape[-1]
    if truth.is_cuda:
        output = like_first(truth)
        _REMOVE_NONVISIBLE.elementwise(truth.numel(), truth, output, truth.numel(), width)
        return output
    x = torch.arange(width, dtype=torch.float32)
    return truth.where((truth < x) & (truth >= x - (width - 1)), math.nan)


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
        _REMOVE_OCCLUDED(*rows, width, blocks=batch * height, block=(WARP, WARPS))
    else:
        parallel_for(_sweep_rows, batch * height, *rows)
    return output


@cpu_kernel(stage="remove_occluded")
def _sweep_rows(start: int, stop: int, truth: np.ndarray, output: np.ndarray) -> None:
    for row in range(start, stop):
        leftmost = np.float32(np.inf)
        for x in range(truth.shape[1] - 1, -1, -1):
            landing = np.float32(x) - truth[row, x]
            if np.isfinite(landing) and landing <= leftmost:
                output[row, x], leftmost = truth[row, x], landing
            else:
                output[row, x] = np.nan
