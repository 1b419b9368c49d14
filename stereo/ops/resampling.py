"""Differentiable resampling: warping a view by a disparity, and RAFT-Stereo's upsampling."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.errors import InputError
from stereo.ops._checks import FEATURE, View, check_tensors, has_kernel, orient, sum_dtype, widened
from stereo.ops._registration import like_first, like_inputs, torch_op
from stereo.ops._rows import gather_columns, partner_columns, scatter_columns, split_position
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_WARP_IMAGE = Kernel("maps/warp")
_WARP_IMAGE_BACKWARD = Kernel("maps/warp", "warp_backward")
CHANNELS = 4  # A thread loads so many at once.
_SHARED_FLOATS = 12 * 1024  # What a block may have on every card.
_ROW_THREADS = 256  # The most that share a row.
_UPSAMPLE = Kernel("maps/convex_upsample")
_UPSAMPLE_BACKWARD = Kernel("maps/convex_upsample", "convex_upsample_backward")
TAPS, MAX_FACTOR = 9, 16
MAX_THREADS = MAX_FACTOR * WARP


def warp(
    image: Tensor,
    disparity: Tensor,
    *,
    view: View = "left",
    padding: Literal["zeros", "border"] = "zeros",
) -> Tensor:
    """Sample the right image at x - disparity, interpolating linearly. Differentiable once.

    The values are those of `grid_sample` with `align_corners=True`. A disparity that is not finite
    points outside the image.

    Args:
        image: (B, C, H, W), of any floating type.
        disparity: (B, H, W) in pixels, of any floating type.
        view: whose disparity it is. With "right", the left image is sampled at x + disparity.
        padding: what lies outside the image: zeros, or its first and last columns.

    Returns:
        (B, C, H, W), of the image's type.
    """
    check_tensors(image=(image, "B C H W", FEATURE), disparity=(disparity, "B H W", FEATURE))
    if padding not in ("zeros", "border"):
        raise InputError(f"padding must be 'zeros' or 'border', not {padding!r}.")
    sign = orient(image, image, view)[2]
    return _warp(image, disparity.to(sum_dtype(image)), sign, padding == "border")


def _position(image: Tensor, disparity: Tensor, sign: int, border: bool) -> tuple[Tensor, Tensor]:
    x = partner_columns(disparity, sign)[:, None]
    column, fraction = split_position(x.nan_to_num().clamp(0, image.shape[3] - 1) if border else x)
    return column.expand(image.shape), fraction


@torch_op(fake=like_first)
def _warp(image: Tensor, disparity: Tensor, sign: int, border: bool) -> Tensor:
    output = like_first(image)
    if has_kernel(image):
        tensors, pixels = (dense(image), dense(disparity), output), disparity.numel()
        _WARP_IMAGE.elementwise(pixels, *tensors, pixels, *image.shape[1:], sign, border)
        return output
    column, fraction = _position(image, disparity, sign, border)
    left, right = (gather_columns(widened(image), column + side) for side in (0, 1))
    return output.copy_(left.lerp(right, fraction))


def _empty_gradients(
    _gradient: Tensor, image: Tensor, disparity: Tensor, _sign: int, _border: bool, with_image: bool
) -> tuple[Tensor, Tensor]:
    return image.new_empty(image.shape if with_image else (0,)), like_first(disparity)


@torch_op(fake=_empty_gradients)
def _warp_backward(
    gradient: Tensor, image: Tensor, disparity: Tensor, sign: int, border: bool, with_image: bool
) -> tuple[Tensor, Tensor]:
    batch, channels, height, width = image.shape
    of_image, of_disparity = _empty_gradients(gradient, image, disparity, sign, border, with_image)
    step = min(CHANNELS, _SHARED_FLOATS // width) if with_image else CHANNELS
    # The kernel's atomic sums come in any order, whereas torch can sort its own.
    needs_order = with_image and torch.are_deterministic_algorithms_enabled()
    if has_kernel(image) and step and not needs_order:
        threads = (
            ceil_div(width, ceil_div(width, _ROW_THREADS) * WARP) * WARP
        )  # Even shares of a row.
        _WARP_IMAGE_BACKWARD(
            dense(gradient), dense(image), dense(disparity), of_image if with_image else None,
            of_disparity, channels, height, width, sign, border, step,
            blocks=batch * height, block=(threads, 1), shared_bytes=4 * step * width * with_image,
        )  # fmt: skip
        return of_image, of_disparity

    gradient = widened(gradient)
    column, fraction = _position(image, disparity, sign, border)
    left, right = (gather_columns(widened(image), column + side) for side in (0, 1))
    of_disparity.copy_(sign * (gradient * (left - right)).sum(1))
    if border:
        x = partner_columns(disparity, sign)
        of_disparity.masked_fill_(~((x > 0) & (x < width - 1)), 0)
    if with_image:
        of_image.copy_(
            scatter_columns(gradient * (1 - fraction), column, width)
            + scatter_columns(gradient * fraction, column + 1, width)
        )
    return of_image, of_disparity


_warp.register_gradient(_warp_backward, lambda _, *inputs: (*inputs, inputs[0].requires_grad))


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
        shared_bytes=4 * factor * TAPS * WARP if kernel is _UPSAMPLE_BACKWARD else 0,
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
        _launch(_UPSAMPLE, disparity, mask, output, factor=factor)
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
        _launch(
            _UPSAMPLE_BACKWARD,
            disparity,
            mask,
            dense(gradient),
            of_neighbours,
            of_mask,
            factor=factor,
        )
    else:
        weights, neighbours, values = _blend(disparity, mask, factor)
        shares = weights * gradient.reshape(values.shape)
        _by_pixel(of_mask, factor).copy_(shares * (neighbours - values))
        of_neighbours = factor * shares.sum((3, 5)).flatten(2)
    return F.fold(of_neighbours, (height, width), 3, padding=1).squeeze(1), of_mask


_convex_upsample.register_gradient(_convex_upsample_backward)
