"""The correlation pyramid of RAFT-Stereo, and its sampler."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from stereo.errors import InputError
from stereo.ops._checks import (
    FEATURE,
    check_number,
    check_tensors,
    check_whole,
    feature_pair,
    has_kernel,
    sum_dtype,
    widened,
)
from stereo.ops._registration import is_eager, like_inputs, torch_op
from stereo.ops._rows import gather_columns, partner_columns, scatter_columns, split_position
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_FORWARD = Kernel("volumes/correlation_lookup")
_BACKWARD = Kernel("volumes/correlation_lookup", "correlation_lookup_backward")
_MAX_RADIUS, _MAX_LEVELS = 15, 8  # What one block holds.
_SMALL_VOLUME = 2**26  # So many correlations may be held, however small the features are.


def correlation_lookup(
    left: Tensor, right: Tensor, *, radius: int = 4, levels: int = 4, scale: float | None = None
) -> Callable[[Tensor], Tensor]:
    """A function that samples each pixel's correlations around a disparity. Differentiable once.

    Level 0 holds the dot products of a left pixel with its row of the right image, and each further
    level the means of pairs in the one before. Level l is interpolated linearly at (x - d) / 2^l +
    k for k from -radius to radius, and is 0 outside the row and where d is not finite.

    Memory is linear in the pixels. Only level 0 is ever stored, and only if it has no more cells
    than the two feature maps, or than 2^26. If not, each call computes bands of that size anew.

    Args:
        left, right: (B, C, H, W), of one floating type.
        scale: multiplies the dot products. The default is RAFT-Stereo's 1 / sqrt(C); IGEV has 1.

    Returns:
        A function from a disparity (B, H, W) to (B, levels * (2 radius + 1), H, W), level after
        level, of the features' type. Gradients reach the features and the disparity.
    """
    left, right = feature_pair(left, right)
    batch, channels, height, width = left.shape
    check_whole("radius", radius, 0, _MAX_RADIUS)
    check_whole("levels", levels, 1, _MAX_LEVELS)
    radius, levels = int(radius), int(levels)
    if width < 2 ** (levels - 1):
        raise InputError(f"{levels} levels need a width of {2 ** (levels - 1)}, not of {width}.")
    scale = channels**-0.5 if scale is None else scale
    check_number("scale", scale, -1e30, 1e30)

    rows = max(max(2 * left.numel(), _SMALL_VOLUME) // (batch * width * width), 1)
    kept = _all_pairs(left, right, scale) if rows >= height else None

    def lookup(disparity: Tensor) -> Tensor:
        nonlocal kept
        check_tensors(left=(left, "B C H W", FEATURE), disparity=(disparity, "B H W", FEATURE))
        disparity = disparity.to(sum_dtype(left))
        options = radius, levels, disparity.requires_grad and torch.is_grad_enabled()
        if kept is not None and _can_chain(kept, disparity):
            samples, kept = _ChainedLookup.apply(kept, disparity, radius, levels)
            return samples
        if kept is not None:
            return _correlation_lookup(kept, disparity, *options)[0]
        bands = zip(
            left.split(rows, 2), right.split(rows, 2), disparity.split(rows, 1), strict=True
        )
        of_bands = [
            _correlation_lookup(_all_pairs(own, other, scale), band, *options)[0]
            for own, other, band in bands
        ]
        return torch.cat(of_bands, 2)

    return lookup


def _empty_samples(
    volume: Tensor, disparity: Tensor, radius: int, levels: int, with_slopes: bool
) -> tuple[Tensor, Tensor]:
    batch, height, width = disparity.shape
    shape = batch, levels * (2 * radius + 1), height, width
    return volume.new_empty(shape), disparity.new_empty(shape if with_slopes else (0,))


def _empty_volume(like: Tensor, *_: Any) -> Tensor:
    """(B, H, W, W), for a tensor (B, C, H, W)."""
    batch, _channels, height, width = like.shape
    return like.new_empty((batch, height, width, width))


def _launch(kernel: Kernel, tensors: tuple[Any, ...], radius: int, levels: int) -> None:
    batch, height, width = tensors[1].shape
    pixels, taps = batch * height * width, 2 * radius + 2
    kernel(
        *tensors, pixels, height * width, width, radius, levels,
        blocks=ceil_div(pixels, WARP), block=(WARP, taps),
        shared_bytes=4 * levels * WARP * (taps + 1),
    )  # fmt: skip


def _taps(disparity: Tensor, radius: int, levels: int) -> Iterator[tuple[int, Tensor, Tensor]]:
    """For each level: the size of its cells, those around each match, and the match's fraction."""
    offsets = torch.arange(-radius, radius + 2, device=disparity.device)
    match = partner_columns(disparity)[..., None]
    for level in range(levels):
        cell, fraction = split_position(match / 2**level)
        yield 2**level, cell + offsets, fraction


@torch_op(fake=_empty_samples)
def _correlation_lookup(
    volume: Tensor, disparity: Tensor, radius: int, levels: int, with_slopes: bool
) -> tuple[Tensor, Tensor]:
    """The samples, and their derivatives by the disparity, which spare keeping the volume."""
    samples, slopes = _empty_samples(volume, disparity, radius, levels, with_slopes)
    if has_kernel(volume):
        tensors = dense(volume), dense(disparity), samples, slopes if with_slopes else None
        _launch(_FORWARD, tensors, radius, levels)
        return samples, slopes

    pooled, count = widened(volume), 2 * radius + 1
    for level, (size, cells, fraction) in enumerate(_taps(disparity, radius, levels)):
        pooled = F.avg_pool2d(pooled, (1, 2)) if level else pooled
        taps, channels = gather_columns(pooled, cells), slice(level * count, (level + 1) * count)
        samples[:, channels] = taps[..., :-1].lerp(taps[..., 1:], fraction).movedim(3, 1)
        if with_slopes:
            slopes[:, channels] = taps.diff().movedim(3, 1) / -size
    return samples, slopes


@torch_op(fake=_empty_volume)
def _correlation_lookup_backward(
    gradient: Tensor, disparity: Tensor, radius: int, levels: int
) -> Tensor:
    of_volume = _empty_volume(gradient).zero_()
    return _add_gradient(of_volume, gradient, disparity, radius, levels)


def _add_gradient(
    of_volume: Tensor, gradient: Tensor, disparity: Tensor, radius: int, levels: int
) -> Tensor:
    """The sum, for which `of_volume` is overwritten."""
    if has_kernel(gradient):
        _launch(_BACKWARD, (dense(gradient), dense(disparity), of_volume), radius, levels)
        return of_volume

    of_volume, width = widened(of_volume), disparity.shape[2]
    by_level = widened(gradient).movedim(1, 3).chunk(levels, 3)
    for part, (size, cells, fraction) in zip(
        by_level, _taps(disparity, radius, levels), strict=True
    ):
        of_taps = F.pad(part, (0, 1)).lerp(F.pad(part, (1, 0)), fraction) / size
        of_cells = scatter_columns(of_taps, cells, width // size)
        of_volume.unfold(3, size, size).add_(of_cells[..., None])
    return of_volume.to(gradient.dtype)


def _keep(output: tuple[Tensor, Tensor], volume: Tensor, disparity: Tensor, *options: Any) -> Any:
    return disparity, output[1], volume.requires_grad, *options[:2]


def _gradients(
    gradient: Tensor, disparity: Tensor, slopes: Tensor, with_volume: bool, *sizes: Any
) -> tuple[Tensor | None, Tensor | None]:
    of_volume = _correlation_lookup_backward(gradient, disparity, *sizes) if with_volume else None
    return of_volume, (gradient * slopes).sum(1) if slopes.numel() else None


_correlation_lookup.register_gradient(_gradients, _keep)


def _can_chain(volume: Tensor, disparity: Tensor) -> bool:
    """Not if the disparity has a graph, which the next lookup's backward pass would enter."""
    is_trained = torch.is_grad_enabled() and volume.requires_grad
    return is_eager(volume, disparity) and is_trained and not disparity.requires_grad


class _ChainedLookup(torch.autograd.Function):
    """Hands the volume on to the next lookup, so that all add their few cells to one gradient.

    Otherwise each would write a whole volume, and autograd would sum those.
    """

    @staticmethod
    def forward(ctx: Any, volume: Tensor, disparity: Tensor, *sizes: Any) -> tuple[Tensor, Tensor]:
        ctx.sizes = radius, levels = sizes
        ctx.save_for_backward(disparity)
        ctx.set_materialize_grads(False)
        return _correlation_lookup(volume, disparity, radius, levels, False)[0], volume

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, gradient: Tensor | None, total: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        if gradient is not None:
            arguments: Any = gradient, *ctx.saved_tensors, *ctx.sizes
            if total is None:
                total = _correlation_lookup_backward(*arguments)
            elif is_eager(total, gradient):
                total = _add_gradient(total, *arguments)
            else:
                total = total + _correlation_lookup_backward(*arguments)
        return total, None, None, None


def _multiply(output: Tensor, first: Tensor, second: Tensor, scale: float) -> None:
    """Each image gets its own matrix product, which reads the features where they lie.

    One product for the batch would first copy both, and keep the copies for the backward pass.
    """
    for product, *factors in zip(output, first, second, strict=True):
        product.baddbmm_(*factors, beta=0, alpha=scale)


def _by_rows(features: Tensor) -> Tensor:
    return features.transpose(1, 2)


@torch_op(fake=_empty_volume)
def _all_pairs(left: Tensor, right: Tensor, scale: float) -> Tensor:
    """The dot product of each left pixel with every right pixel of its row, times `scale`."""
    volume = _empty_volume(left)
    _multiply(volume, _by_rows(left).mT, _by_rows(right), scale)
    return volume


@torch_op(fake=like_inputs)
def _all_pairs_backward(
    gradient: Tensor, left: Tensor, right: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    of_left, of_right = like_inputs(gradient, left, right)
    _multiply(_by_rows(of_left), _by_rows(right), gradient.mT, scale)
    _multiply(_by_rows(of_right), _by_rows(left), gradient, scale)
    return of_left, of_right


_all_pairs.register_gradient(_all_pairs_backward)
