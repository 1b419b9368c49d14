"""One view's image as the other view sees it at a disparity."""

from typing import Literal

import torch
from torch import Tensor

from stereo.errors import InputError
from stereo.ops._checks import FEATURE, View, check_tensors, has_kernel, orient, sum_dtype, widened
from stereo.ops._registration import like_first, torch_op
from stereo.ops._rows import gather_columns, partner_columns, scatter_columns, split_position
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_FORWARD = Kernel("maps/warp")
_BACKWARD = Kernel("maps/warp", "warp_backward")
CHANNELS = 4  # A thread loads so many at once.
_SHARED_FLOATS = 12 * 1024  # What a block may have on every card.
_THREADS = 256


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
        _FORWARD.elementwise(pixels, *tensors, pixels, *image.shape[1:], sign, border)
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
        threads = ceil_div(width, ceil_div(width, _THREADS) * WARP) * WARP  # Even shares of a row.
        _BACKWARD(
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
