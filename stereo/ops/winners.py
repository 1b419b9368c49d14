"""From a volume to a disparity: the lowest cost, its subpixel fit, and their soft form."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo.ops._checks import (
    COST,
    FEATURE,
    FLOAT,
    check_flag,
    check_number,
    check_tensors,
    check_volume_range,
    has_kernel,
    sum_dtype,
    widened,
)
from stereo.ops._registration import like_first, torch_op
from stereo.ops._volumes import padded
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import WARP, Kernel, dense

_WINNER = Kernel("sgm/winner")
_SUBPIXEL = Kernel("sgm/subpixel", samples=["volume"])
MIN_CURVATURE = 1e-5
_SOFT_ARGMIN = Kernel("volumes/soft_argmin")
_SOFT_ARGMIN_BACKWARD = Kernel("volumes/soft_argmin", "soft_argmin_backward")


def winner(volume: Tensor, *, disp_min: int = 0) -> tuple[Tensor, Tensor]:
    """The whole disparity of lowest cost; among equals, and if none is in range, the smallest.

    Args:
        volume: float32 or float16 (B, H, W, D).

    Returns:
        The disparity, and the margin by which it beats the best one more than 1 px away (0 if
        there is none). Both are float32 (B, H, W).
    """
    check_tensors(volume=(volume, "B H W D", COST))
    check_volume_range(volume, disp_min)
    return _winner(volume, disp_min)


def _two_maps(volume: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    disparity = volume.new_empty(volume.shape[:3], dtype=torch.float32)
    return disparity, torch.empty_like(disparity)


@torch_op(fake=_two_maps)
def _winner(volume: Tensor, disp_min: int) -> tuple[Tensor, Tensor]:
    disparity, margin = _two_maps(volume)
    pixels = disparity.numel()
    if volume.is_cuda:
        tensors = (costs := padded(volume)), disparity, margin
        _WINNER.elementwise(pixels * WARP, *tensors, pixels, disp_min, costs.shape[-1])
    else:
        costs = dense(volume.float()).flatten(0, 2)
        parallel_for(_pick_winners, pixels, costs, disparity.view(-1), margin.view(-1), disp_min)
    return disparity, margin


@cpu_kernel("nnan", "nsz")
def _lowest(costs: np.ndarray) -> float:
    lowest: Any = np.float32(np.inf)
    for cell in range(len(costs)):
        lowest = min(lowest, costs[cell])
    return lowest


@cpu_kernel(stage="winner")
def _pick_winners(
    start: int,
    stop: int,
    volume: np.ndarray,
    disparity: np.ndarray,
    margin: np.ndarray,
    disp_min: int,
) -> None:
    for pixel in range(start, stop):
        costs = volume[pixel]
        lowest, best = _lowest(costs), 0
        while best < len(costs) - 1 and costs[best] != lowest:
            best += 1
        rival = min(_lowest(costs[: max(best - 1, 0)]), _lowest(costs[best + 2 :]))
        disparity[pixel] = disp_min + best
        margin[pixel] = rival - lowest if rival < np.inf else 0


def subpixel(disparity: Tensor, volume: Tensor, *, disp_min: int = 0) -> Tensor:
    """Move each whole disparity, by at most 1 px, to the vertex of a parabola through its costs.

    It stays where a neighbouring cell is missing or out of range, or the costs do not curve up.

    Args:
        disparity: float32 (B, H, W).
        volume: float32 or float16 (B, H, W, D).
    """
    check_tensors(disparity=(disparity, "B H W", FLOAT), volume=(volume, "B H W D", COST))
    check_volume_range(volume, disp_min)
    return _subpixel(disparity, volume, disp_min)


@torch_op(fake=like_first)
def _subpixel(disparity: Tensor, volume: Tensor, disp_min: int) -> Tensor:
    count, output = volume.shape[-1], like_first(disparity)
    if disparity.is_cuda:
        pixels, inputs = output.numel(), map(dense, (disparity, volume))
        _SUBPIXEL.elementwise(pixels, *inputs, output, pixels, disp_min, count)
        return output

    whole = disparity.round()
    cell = whole - disp_min
    cells = (cell.nan_to_num()[..., None] + torch.tensor([-1, 0, 1])).clamp(0, count - 1)
    lower, centre, higher = volume.gather(-1, cells.long()).float().unbind(-1)
    curvature = 2 * (higher + lower - 2 * centre)
    fits = (cell >= 1) & (cell <= count - 2) & (curvature > MIN_CURVATURE) & curvature.isfinite()
    vertex = whole - ((higher - lower) / curvature).clamp(-1, 1)
    return torch.where(fits, vertex, disparity, out=output)


def soft_argmin(
    volume: Tensor, *, disp_min: int = 0, temperature: float = 1.0, maximize: bool = False
) -> Tensor:
    """The mean disparity under softmax(-volume / temperature). Differentiable once.

    The probabilities are never stored. A cost of +inf has no weight and no gradient, and a pixel
    with no other cost gives NaN.

    Args:
        volume: (B, D, H, W), of any floating type. Cell k stands for disparity `disp_min + k`.
        maximize: the volume holds scores and is not negated, as in PSMNet, GwcNet and IGEV.

    Returns:
        (B, H, W) in float32, since 16 bits are too few for a disparity; float64 for float64.
    """
    check_tensors(volume=(volume, "B D H W", FEATURE))
    check_volume_range(volume, disp_min, axis=1)
    check_number("temperature", temperature, 1e-20, 1e20)
    check_flag("maximize", maximize)
    return _soft_argmin(volume, disp_min, 1 if maximize else -1, 1 / temperature)[0]


def _empty_results(volume: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    batch, _count, height, width = volume.shape
    shape, dtype = (batch, height, width), sum_dtype(volume)
    return volume.new_empty(shape, dtype=dtype), volume.new_empty((2, *shape), dtype=dtype)


def _launch(kernel: Kernel, tensors: tuple[Tensor, ...], *options: float) -> None:
    batch, count, height, width = tensors[0].shape
    pixels = batch * height * width
    kernel.elementwise(pixels, *map(dense, tensors), pixels, height * width, count, *options)


def _weights(volume: Tensor, best: Tensor, sign: int, sharpness: float) -> Iterator[Tensor]:
    """The softmax's numerators, one disparity at a time, so that no second volume is needed."""
    for cells in volume.unbind(1):
        yield (sign * widened(cells)).sub_(best).mul_(sharpness).exp_()


@torch_op(fake=_empty_results)
def _soft_argmin(
    volume: Tensor, disp_min: int, sign: int, sharpness: float
) -> tuple[Tensor, Tensor]:
    """The disparity; and for the backward pass, the best score and the sum of the weights."""
    disparity, moments = _empty_results(volume)
    if has_kernel(volume):
        _launch(_SOFT_ARGMIN, (volume, disparity, moments), disp_min, sign, sharpness)
        return disparity, moments

    best, total = moments.zero_()
    best.copy_(volume.amax(1) if sign > 0 else -volume.amin(1))
    best.clamp_(min=torch.finfo(best.dtype).min)  # -inf minus -inf would be NaN.
    disparity.zero_()
    for cell, weight in enumerate(_weights(volume, best, sign, sharpness)):
        total += weight
        disparity.add_(weight, alpha=cell)
    return disparity.div_(total).add_(disp_min), moments


@torch_op(fake=lambda _gradient, volume, *_: like_first(volume))
def _soft_argmin_backward(
    gradient: Tensor,
    volume: Tensor,
    disparity: Tensor,
    moments: Tensor,
    disp_min: int,
    sign: int,
    sharpness: float,
) -> Tensor:
    of_volume = like_first(volume)
    if has_kernel(volume):
        tensors = volume, gradient, disparity, moments, of_volume
        _launch(_SOFT_ARGMIN_BACKWARD, tensors, disp_min, sign, sharpness)
        return of_volume

    best, total = moments
    mean = (disparity - disp_min).masked_fill(total == 0, 0)
    factor = (gradient * (sign * sharpness) / total).masked_fill(total == 0, 0)
    for cell, weight in enumerate(_weights(volume, best, sign, sharpness)):
        of_volume[:, cell] = factor * weight * (cell - mean)
    return of_volume


_soft_argmin.register_gradient(
    _soft_argmin_backward, lambda results, volume, *options: (volume, *results, *options)
)
