"""The learned upsampling of RAFT-Stereo and IGEV."""

import torch.nn.functional as F
from torch import Tensor

from stereo.errors import InputError
from stereo.ops._checks import FEATURE, check_tensors, has_kernel, sum_dtype, widened
from stereo.ops._registration import like_first, like_inputs, torch_op
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_FORWARD = Kernel("maps/convex_upsample")
_BACKWARD = Kernel("maps/convex_upsample", "convex_upsample_backward")
TAPS, MAX_FACTOR = 9, 16
MAX_THREADS = MAX_FACTOR * WARP


def convex_upsample(disparity: Tensor, mask: Tensor) -> Tensor:
    """Make each fine pixel a weighted mean of 3 x 3 coarse ones. Differentiable once.

    The weights are the softmax of the mask over those nine, row by row. Neighbours outside the map
    count as 0. The result is multiplied by the factor F, so that it is in fine pixels.

    Args:
        disparity: (B, H, W), of any floating type.
        mask: logits of any floating type, either (B, 9 F F, H, W) as in RAFT-Stereo or
            (B, 9, F H, F W) as in IGEV. F follows from the shape, and is at most 16.

    Returns:
        (B, F H, F W) in float32, since 16 bits are too few for a disparity; float64 if the mask is.
    """
    check_tensors(disparity=(disparity, "B H W", FEATURE), mask=(mask, "B C Y X", FEATURE))
    _, height, width = disparity.shape
    for factor in range(1, MAX_FACTOR + 1):
        coarse, fine = (TAPS * factor**2, height, width), (TAPS, factor * height, factor * width)
        if mask.shape[1:] in (coarse, fine):
            return _convex_upsample(disparity.to(sum_dtype(mask)), mask, factor)
    raise InputError(
        f"mask must have shape (B, 9 F F, {height}, {width}) or (B, 9, {height} F, {width} F) for "
        f"a factor F from 1 to {MAX_FACTOR}, not {tuple(mask.shape)}."
    )


def _empty_output(disparity: Tensor, _mask: Tensor, factor: int) -> Tensor:
    batch, height, width = disparity.shape
    return disparity.new_empty((batch, factor * height, factor * width))


def _launch(kernel: Kernel, disparity: Tensor, mask: Tensor, *others: Tensor, factor: int) -> None:
    pixels = disparity.numel()
    kernel(
        dense(disparity), dense(mask), *others, pixels, *disparity.shape[1:], mask.shape[1] == TAPS,
        blocks=ceil_div(pixels, WARP), block=(WARP, factor),
        shared_bytes=4 * factor * TAPS * WARP if kernel is _BACKWARD else 0,
    )  # fmt: skip


def _by_pixel(mask: Tensor, factor: int) -> Tensor:
    """A view (B, 9, H, F, W, F) of either layout."""
    if mask.shape[1] == TAPS:
        return mask.unflatten(3, (-1, factor)).unflatten(2, (-1, factor))
    return mask.unflatten(1, (TAPS, factor, factor)).permute(0, 1, 4, 2, 5, 3)


def _blend(disparity: Tensor, mask: Tensor, factor: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each fine pixel's weights, neighbours and value, in the layout of `_by_pixel`."""
    batch, height, width = disparity.shape
    weights = _by_pixel(widened(mask), factor).contiguous().softmax(1)
    neighbours = F.unfold(factor * disparity[:, None], 3, padding=1)
    neighbours = neighbours.view(batch, TAPS, height, 1, width, 1)
    return weights, neighbours, (weights * neighbours).sum(1, keepdim=True)


@torch_op(fake=_empty_output)
def _convex_upsample(disparity: Tensor, mask: Tensor, factor: int) -> Tensor:
    output = _empty_output(disparity, mask, factor)
    if has_kernel(mask):
        _launch(_FORWARD, disparity, mask, output, factor=factor)
        return output
    return output.copy_(_blend(disparity, mask, factor)[2].reshape(output.shape))


@torch_op(fake=like_inputs)
def _convex_upsample_backward(
    gradient: Tensor, disparity: Tensor, mask: Tensor, factor: int
) -> tuple[Tensor, Tensor]:
    batch, height, width = disparity.shape
    of_mask = like_first(mask)
    if has_kernel(mask):
        of_neighbours = disparity.new_empty((batch, TAPS, height * width))
        _launch(_BACKWARD, disparity, mask, dense(gradient), of_neighbours, of_mask, factor=factor)
    else:
        weights, neighbours, values = _blend(disparity, mask, factor)
        shares = weights * gradient.reshape(values.shape)
        _by_pixel(of_mask, factor).copy_(shares * (neighbours - values))
        of_neighbours = factor * shares.sum((3, 5)).flatten(2)
    return F.fold(of_neighbours, (height, width), 3, padding=1).squeeze(1), of_mask


_convex_upsample.register_gradient(_convex_upsample_backward)
