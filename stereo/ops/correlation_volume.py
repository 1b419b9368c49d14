"""The matching cost of learned features."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.ops._checks import View, check_number, check_range, feature_pair, orient, sum_dtype
from stereo.ops._registration import torch_op
from stereo.ops._volumes import empty_volume
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense, has_tensor_cores

_PLAIN = Kernel("volumes/correlation_volume")
_BACKWARD = Kernel("volumes/correlation_volume", "correlation_volume_backward")
_TILES = Kernel("volumes/correlation_tiles")
WARPS, PIXELS, SPAN, GROUP = 4, 16, 64, 32  # A group is the channels of one round of loads.


def correlation_volume(
    left: Tensor,
    right: Tensor,
    *,
    disp_max: int,
    disp_min: int = 0,
    view: View = "left",
    fill: float = math.inf,
) -> Tensor:
    """The negated dot product of matched feature vectors. Differentiable once.

    Args:
        left, right: (B, C, H, W), of one floating type. float16 runs on tensor cores, and is
            fastest channels-last with C a multiple of 32.
        fill: the cost where the partner is outside the image. It has no gradient. Give a finite one
            if a network reads the volume, since +inf would make its gradients NaN.

    Returns:
        The volume (B, H, W, disp_max - disp_min), of the features' type.
    """
    left, right = feature_pair(left, right)
    check_number("fill", fill, -math.inf)
    count = check_range(disp_min, disp_max)
    own, other, sign = orient(left, right, view)
    return _correlation_volume(own, other, disp_min, count, sign, fill)


def _vectors(features: Tensor) -> Tensor:
    return dense(features.permute(0, 2, 3, 1))


@torch_op(fake=lambda own, _other, _disp_min, count, *_: empty_volume(own, count, own.dtype))
def _correlation_volume(
    own: Tensor, other: Tensor, disp_min: int, count: int, sign: int, fill: float
) -> Tensor:
    batch, channels, height, width = own.shape
    if not own.is_cuda:
        volume = empty_volume(own, count, sum_dtype(own))
        rows = [_vectors(side).to(volume.dtype).flatten(0, 1) for side in (own, other)]
        options = disp_min, sign, float(fill)
        parallel_for(_volume_rows, batch * height, *rows, volume.flatten(0, 1), *options)
        return volume.to(own.dtype)

    volume = empty_volume(own, count, own.dtype)
    if own.dtype == torch.float16 and has_tensor_cores(own):
        vectors = [_vectors(side) for side in (own, other)]
        if missing := -channels % GROUP:
            vectors = [F.pad(side, (0, missing)) for side in vectors]
        warps = batch * height * ceil_div(width, PIXELS) * ceil_div(count, SPAN)
        sizes = batch * height, channels + missing, width, disp_min, count, sign, fill
        _TILES(*vectors, volume, *sizes, blocks=ceil_div(warps, WARPS), block=(WARPS * WARP, 1))
    else:
        pixels = batch * height * width
        tensors, shape = (dense(own), dense(other), volume), (pixels, *own.shape[1:])
        _PLAIN.elementwise(pixels * WARP, *tensors, *shape, disp_min, count, sign, fill)
    return volume


def _like_vectors(_gradient: Tensor, opposite: Tensor, *_: Any) -> Tensor:
    batch, channels, height, width = opposite.shape
    return opposite.new_empty((batch, height, width, channels)).permute(0, 3, 1, 2)


@torch_op(fake=_like_vectors)
def _correlation_volume_backward(
    gradient: Tensor, opposite: Tensor, disp_min: int, sign: int, is_own: bool
) -> Tensor:
    batch, height, width, count = gradient.shape
    dtype = opposite.dtype if opposite.is_cuda else sum_dtype(opposite)
    output = _like_vectors(gradient, opposite.to(dtype))
    tensors = dense(gradient).to(dtype), _vectors(opposite).to(dtype), _vectors(output)
    if opposite.is_cuda:
        pixels = batch * height * width
        sizes = pixels, opposite.shape[1], width, disp_min, count
        _BACKWARD.elementwise(pixels * WARP, *tensors, *sizes, sign, is_own)
    else:
        rows = [tensor.flatten(0, 1) for tensor in tensors]
        parallel_for(_gradient_rows, batch * height, *rows, disp_min, sign, is_own)
    return output.to(opposite.dtype)


def _gradients(
    gradient: Tensor, own: Tensor, other: Tensor, disp_min: int, _count: int, sign: int, *_: Any
) -> tuple[Tensor, Tensor]:
    of_own = _correlation_volume_backward(gradient, other, disp_min, sign, True)
    return of_own, _correlation_volume_backward(gradient, own, disp_min, sign, False)


_correlation_volume.register_gradient(_gradients)


@cpu_kernel("reassoc", "contract", "nsz")
def _volume_rows(
    start: int,
    stop: int,
    own: np.ndarray,
    other: np.ndarray,
    volume: np.ndarray,
    disp_min: int,
    sign: int,
    fill: float,
) -> None:
    _, width, channels = own.shape
    for row in range(start, stop):
        for x in range(width):
            vector, costs = own[row, x], volume[row, x]
            for cell in range(len(costs)):
                partner = x - sign * (disp_min + cell)
                if not 0 <= partner < width:
                    costs[cell] = fill
                    continue
                match = other[row, partner]
                cost = volume.dtype.type(0)
                for channel in range(channels):
                    cost -= vector[channel] * match[channel]
                costs[cell] = cost


@cpu_kernel("contract")
def _gradient_rows(
    start: int,
    stop: int,
    gradient: np.ndarray,
    opposite: np.ndarray,
    output: np.ndarray,
    disp_min: int,
    sign: int,
    is_own: bool,
) -> None:
    _, width, count = gradient.shape
    for row in range(start, stop):
        for x in range(width):
            sums = output[row, x]
            sums[:] = 0
            for cell in range(count):
                partner = x - (sign if is_own else -sign) * (disp_min + cell)
                if 0 <= partner < width:
                    weight = gradient[row, x if is_own else partner, cell]
                    match = opposite[row, partner]
                    for channel in range(len(sums)):
                        sums[channel] -= weight * match[channel]
