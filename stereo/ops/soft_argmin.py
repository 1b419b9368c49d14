"""Disparity regression: a softmax over a volume, and the mean disparity under it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from stereo.ops._checks import (
    FEATURE,
    check_flag,
    check_number,
    check_tensors,
    check_volume_range,
    has_kernel,
    sum_dtype,
    widened,
)
from stereo.ops._registration import like_first, torch_op
from stereo.runtime.cuda.kernel import Kernel, dense

_FORWARD = Kernel("volumes/soft_argmin")
_BACKWARD = Kernel("volumes/soft_argmin", "soft_argmin_backward")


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
        _launch(_FORWARD, (volume, disparity, moments), disp_min, sign, sharpness)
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
        _launch(_BACKWARD, tensors, disp_min, sign, sharpness)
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
