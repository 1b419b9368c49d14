"""The CPU's forms of `squash`, `asinh`, `box_mean` and the upsampler's `blend_neighbours`.

In torch each is up to 20 short passes, and for every one a thread has to wake.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stereo.io.opencv import cv2
from stereo.models.learned import candidates, features
from stereo.models.learned.features import NEIGHBOURS
from stereo.models.learned.networks import QUAD, UPSAMPLER_HEAD
from stereo.runtime.cpu.floats import (
    WIDTH,
    copysign,
    exp2,
    load,
    load_fours,
    log2,
    magnitude,
    splat,
    square_root,
    store,
    where,
)
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.matmul import LINEAR, multiply, pack_panels
from stereo.runtime.cpu.memory import recycled, scratch_floats
from stereo.runtime.cuda.kernel import ceil_div

_LOG_2, _LOG2_E, _LEAST_EXPONENT = map(np.float32, (np.log(2), np.log2(np.e), -60))


def _is_served(values: Tensor) -> bool:
    return values.dtype == torch.float32 and not values.requires_grad and values.numel() >= WIDTH


@features.squash.on("cpu")
def _squash(values: Tensor, gain: float) -> Tensor | None:
    return _logarithms(values, gain, is_asinh=False)


@features.asinh.on("cpu")
def _asinh(values: Tensor, gain: float) -> Tensor | None:
    return _logarithms(values, gain, is_asinh=True)


def _logarithms(values: Tensor, gain: float, is_asinh: bool) -> Tensor | None:
    if not _is_served(values):
        return None
    output = recycled(values.shape)
    arrays = (each.numpy() for each in (values.contiguous().view(-1), output.view(-1)))
    _take_logarithms(*arrays, np.float32(gain), is_asinh)
    return output


@cpu_kernel()
def _take_logarithms(values: np.ndarray, output: np.ndarray, gain: float, is_asinh: bool) -> None:
    for start in range(0, len(values), WIDTH):
        at = min(start, len(values) - WIDTH)  # The last vector overlaps the one before.
        value = load(values, at)
        if is_asinh:
            size = gain * magnitude(value)
            store(output, at, copysign(_LOG_2 * log2(size + square_root(size * size + 1)), value))
        else:
            store(output, at, squashed(value, gain))


@cpu_kernel(inline=True)
def squashed(values: Any, gain: float) -> Any:
    return copysign(_LOG_2 / 2 * log2(1 + gain * magnitude(values)), values)


@features.box_mean.on("cpu")
def _box_mean(images: Tensor, radius: int) -> Tensor | None:
    if not _is_served(images):
        return None
    box = partial(cv2.blur, ksize=(2 * radius + 1,) * 2, borderType=cv2.BORDER_CONSTANT)
    output, share_inside = recycled(images.shape), box(np.ones(images.shape[1:], np.float32))
    for image, means in zip(images.numpy(), output.numpy(), strict=True):
        np.divide(box(image), share_inside, out=means)
    return output


@candidates.blend_neighbours.on("cpu")
def _blend_neighbours(
    hidden: Tensor, layer: nn.Linear, neighbours: Tensor, radius: float, disparities: range
) -> Tensor | None:
    if not _is_served(hidden) or torch.is_autocast_enabled("cpu") or torch.is_grad_enabled():
        return None
    batch, height, width, _ = hidden.shape
    raw = recycled((3, batch, 2 * height, 2 * width))
    lines = hidden.contiguous().flatten(0, 1), neighbours.contiguous().flatten(1, 2)
    others = raw.flatten(1, 2), pack_panels(layer.weight), layer.bias, np.float32(radius)
    parallel_for(_blend_share, batch * height, *lines, *others)
    return candidates.to_estimate(raw, disparities)


def _blend_share(start: int, stop: int, hidden: np.ndarray, *others: Any) -> None:
    pixels = ceil_div(hidden.shape[1], WIDTH) * WIDTH
    shapes = (pixels, QUAD * UPSAMPLER_HEAD), (UPSAMPLER_HEAD, WIDTH), (NEIGHBOURS, WIDTH)
    scratch = scratch_floats(*shapes)
    scratch[0][hidden.shape[1] :] = scratch[2][:] = 0  # Lanes past the line's end are computed too.
    _blend_lines(start, stop, hidden, *others, *scratch)


@cpu_kernel()
def _blend_lines(
    start: int,
    stop: int,
    hidden: np.ndarray,
    neighbours: np.ndarray,
    output: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    radius: float,
    heads: np.ndarray,
    head: np.ndarray,
    values: np.ndarray,
) -> None:
    width, depth = hidden.shape[1], heads.shape[1]
    for line in range(start, stop):
        multiply(hidden[line], panels, bias, heads[:0], heads, LINEAR)
        for x in range(0, width, WIDTH):
            lanes = min(WIDTH, width - x)
            for k in range(NEIGHBOURS):
                for lane in range(lanes):
                    values[k, lane] = neighbours[k, line, np.uintp(x + lane)]
            for member in range(QUAD):
                transpose(heads, x * depth + member * UPSAMPLER_HEAD, head)
                blend = blend_near_mode(head, values, np.intp(0), len(values), radius)
                store(head, NEIGHBOURS * WIDTH, blend + load(head, NEIGHBOURS * WIDTH))
                for plane in range(3):
                    fine = output[plane, 2 * line + member // 2, 2 * x + member % 2 :]
                    for lane in range(lanes):
                        fine[2 * lane] = head[NEIGHBOURS + plane, lane]


@cpu_kernel(inline=True)
def transpose(rows: np.ndarray, first: int, vectors: np.ndarray) -> None:
    """Fill `vectors` with the columns of 16 rows, from a flat index on."""
    for column in range(0, len(vectors), 4):
        for i, vector in enumerate(load_fours(rows, first + column, rows.shape[1])):
            store(vectors, (column + i) * WIDTH, vector)


@cpu_kernel(inline=True)
def blend_near_mode(
    logits: np.ndarray, values: np.ndarray, first: int, count: int, radius: float
) -> Any:
    """The mean of `count` vectors from a flat index on, weighted by `_softmax_near_mode`."""
    highest, mode, total, weights = splat(-np.inf), splat(0), splat(0), splat(0)
    for at in range(0, count * WIDTH, WIDTH):
        logit = load(logits, at)
        highest, mode = max(logit, highest), where(highest < logit, load(values, first + at), mode)
    for at in range(0, count * WIDTH, WIDTH):
        value = load(values, first + at)
        weight = exp2(max(_LOG2_E * (load(logits, at) - highest), _LEAST_EXPONENT))
        weight = where(splat(radius) < magnitude(value - mode), 0, weight)
        total, weights = total + weight * value, weights + weight
    return total / weights
