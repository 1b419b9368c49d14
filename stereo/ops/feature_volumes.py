"""The volumes that 3D convolutions read: those of GC-Net, PSMNet, GwcNet and IGEV."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.errors import InputError
from stereo.ops._checks import (
    check_flag,
    check_range,
    check_whole,
    feature_pair,
    has_kernel,
    sum_dtype,
    widened,
)
from stereo.ops._registration import like_first, like_inputs, torch_op
from stereo.runtime.cuda.kernel import Kernel, ceil_div, dense

_CONCAT = Kernel("volumes/concat_volume")
_CONCAT_BACKWARD = Kernel("volumes/concat_volume", "concat_volume_backward")
_GROUPS = Kernel("volumes/group_correlation")
_GROUPS_BACKWARD = Kernel("volumes/group_correlation", "group_correlation_backward")
RUN = 4  # Adjacent pixels that a thread moves with one access.
SPAN = 8  # The disparities of one thread of `_GROUPS`.
CHANNELS = 4  # The channels of one thread of `_GROUPS_BACKWARD`.


def concat_volume(
    left: Tensor, right: Tensor, *, disp_max: int, disp_min: int = 0, mask_left: bool = True
) -> Tensor:
    """The channels of left[x], then those of right[x - d], at each d. Differentiable once.

    Args:
        left, right: (B, C, H, W), of one floating type.
        mask_left: where the partner is outside the image, the left channels are 0 like the right
            ones, as in PSMNet and GwcNet. If False, they stay.

    Returns:
        (B, 2 C, disp_max - disp_min, H, W), as `Conv3d` reads it, of the features' type.
    """
    left, right = feature_pair(left, right)
    check_flag("mask_left", mask_left)
    return _concat_volume(left, right, disp_min, check_range(disp_min, disp_max), mask_left)


def _empty_concatenation(
    left: Tensor, _right: Tensor, _disp_min: int, count: int, *_: Any
) -> Tensor:
    batch, channels, height, width = left.shape
    return left.new_empty((batch, 2 * channels, count, height, width))


def _empty_features(volume: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    batch, channels, _count, height, width = volume.shape
    shape = batch, channels // 2, height, width
    return volume.new_empty(shape), volume.new_empty(shape)


@torch_op(fake=_empty_concatenation)
def _concat_volume(
    left: Tensor, right: Tensor, disp_min: int, count: int, mask_left: bool
) -> Tensor:
    batch, channels, height, width = left.shape
    if has_kernel(left):
        left, right = _in_runs(left), _in_runs(right)
        volume = _empty_concatenation(left, right, disp_min, count)
        sizes = batch, channels, height, width, left.shape[3], disp_min, count
        _CONCAT.elementwise(2 * left.numel() // RUN, left, right, volume, *sizes, mask_left)
        return _cropped(volume, width)

    volume = _empty_concatenation(left, right, disp_min, count).zero_()
    if not mask_left:
        volume[:, :channels] = left[:, :, None]
    for cell, own, partners in _overlaps(width, disp_min, count):
        volume[:, :channels, cell, :, own] = left[..., own]
        volume[:, channels:, cell, :, own] = right[..., partners]
    return volume


@torch_op(fake=_empty_features)
def _concat_volume_backward(
    gradient: Tensor, disp_min: int, count: int, mask_left: bool
) -> tuple[Tensor, Tensor]:
    height, width = gradient.shape[3:]
    if has_kernel(gradient):
        gradient = _in_runs(gradient)
        of_left, of_right = _empty_features(gradient)
        sizes = *of_left.shape[:2], height, width, gradient.shape[4], disp_min, count
        threads = 2 * of_left.numel() // RUN
        _CONCAT_BACKWARD.elementwise(threads, gradient, of_left, of_right, *sizes, mask_left)
        return _cropped(of_left, width), _cropped(of_right, width)

    of_left, of_right = (side.to(sum_dtype(side)).zero_() for side in _empty_features(gradient))
    from_left, from_right = gradient.chunk(2, 1)
    for cell, own, partners in _overlaps(width, disp_min, count):
        of_right[..., partners] += from_right[:, :, cell, :, own]
        if mask_left:
            of_left[..., own] += from_left[:, :, cell, :, own]
    if not mask_left:
        of_left += from_left.sum(2, dtype=of_left.dtype)
    return of_left.to(gradient.dtype), of_right.to(gradient.dtype)


_concat_volume.register_gradient(_concat_volume_backward, lambda _v, _l, _r, *options: options)


def group_correlation(
    left: Tensor, right: Tensor, *, disp_max: int, groups: int, disp_min: int = 0
) -> Tensor:
    """The mean of left[x] * right[x - d] over each group of channels. Differentiable once.

    Args:
        left, right: (B, C, H, W), of one floating type.
        groups: divides C. A group's channels are adjacent.

    Returns:
        (B, groups, disp_max - disp_min, H, W), as `Conv3d` reads it, of the features' type.
        Higher is better, and a partner outside the image gives 0.
    """
    left, right = feature_pair(left, right)
    count, channels = check_range(disp_min, disp_max), left.shape[1]
    check_whole("groups", groups, 1, channels)
    if channels % groups:
        raise InputError(f"groups must divide the {channels} channels, and {groups} does not.")
    return _group_correlation(left, right, disp_min, count, groups)


def _empty_correlations(
    left: Tensor, _right: Tensor, _disp_min: int, count: int, groups: int
) -> Tensor:
    batch, _, height, width = left.shape
    return left.new_empty((batch, groups, count, height, width))


def _grouped(features: Tensor, groups: int) -> Tensor:
    return widened(features).contiguous().unflatten(1, (groups, -1))


@torch_op(fake=_empty_correlations)
def _group_correlation(
    left: Tensor, right: Tensor, disp_min: int, count: int, groups: int
) -> Tensor:
    batch, channels, height, width = left.shape
    if has_kernel(left):
        left, right = _in_runs(left), _in_runs(right)
        volume = _empty_correlations(left, right, disp_min, count, groups)
        tiles = ceil_div(disp_min % RUN + count, SPAN)
        sizes = batch * groups, channels // groups, height, left.shape[3], disp_min, count, tiles
        _GROUPS.elementwise(volume.numel() // (count * RUN) * tiles, left, right, volume, *sizes)
        return _cropped(volume, width)

    volume = _empty_correlations(left, right, disp_min, count, groups).zero_()
    left, right = _grouped(left, groups), _grouped(right, groups)
    for cell, own, partners in _overlaps(width, disp_min, count):
        volume[:, :, cell, :, own] = (left[..., own] * right[..., partners]).mean(2)
    return volume


@torch_op(fake=like_inputs)
def _group_correlation_backward(
    gradient: Tensor, left: Tensor, right: Tensor, disp_min: int, count: int, groups: int
) -> tuple[Tensor, Tensor]:
    batch, _, height, width = left.shape
    channels, dtype = left.shape[1] // groups, left.dtype
    if has_kernel(left):
        gradient, left, right = _in_runs(gradient), _in_runs(left), _in_runs(right)
        of_left, of_right = like_first(left), like_first(right)
        tiles = ceil_div(channels, CHANNELS)
        sizes = batch * groups, channels, height, left.shape[3], disp_min, count, tiles
        threads = gradient.numel() // (count * RUN) * 2 * tiles
        _GROUPS_BACKWARD.elementwise(threads, gradient, left, right, of_left, of_right, *sizes)
        return _cropped(of_left, width), _cropped(of_right, width)

    left, right = _grouped(left, groups), _grouped(right, groups)
    of_left, of_right = left.new_zeros(left.shape), right.new_zeros(right.shape)
    for cell, own, partners in _overlaps(width, disp_min, count):
        weights = widened(gradient[:, :, None, cell, :, own]) / channels
        of_left[..., own].addcmul_(weights, right[..., partners])
        of_right[..., partners].addcmul_(weights, left[..., own])
    return of_left.flatten(1, 2).to(dtype), of_right.flatten(1, 2).to(dtype)


_group_correlation.register_gradient(_group_correlation_backward)


def _in_runs(tensor: Tensor) -> Tensor:
    """The tensor with rows of whole runs, padded with zeros."""
    missing = -tensor.shape[-1] % RUN
    return dense(F.pad(tensor, (0, missing)) if missing else tensor)


def _cropped(tensor: Tensor, width: int) -> Tensor:
    """Undoes `_in_runs`."""
    if tensor.shape[-1] == width:
        return tensor
    return tensor[..., :width].clone(memory_format=torch.contiguous_format)


def _overlaps(width: int, disp_min: int, count: int) -> Iterator[tuple[int, slice, slice]]:
    """Each cell at which the images overlap, with the left columns there and their partners."""
    for cell, disparity in enumerate(range(disp_min, disp_min + count)):
        start, stop = max(disparity, 0), min(width + disparity, width)
        if start < stop:
            yield cell, slice(start, stop), slice(start - disparity, stop - disparity)
