"""From a volume to a disparity: winner takes all, and its subpixel refinement."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo.ops._checks import COST, FLOAT, check_tensors, check_volume_range
from stereo.ops._registration import like_first, torch_op
from stereo.ops._volumes import padded
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import WARP, Kernel, dense

_WINNER = Kernel("sgm/winner")
_SUBPIXEL = Kernel("sgm/subpixel", samples=["volume"])
MIN_CURVATURE = 1e-5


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
