"""3 x 3 convolutions on the CPU with a quarter of the products, for inference. Private.

This is F(4 x 4, 3 x 3) of Lavin and Gray (2016). A tile of 6 x 6 pixels is transformed, each of its
36 points is multiplied by a matrix of its own, and 4 x 4 pixels are transformed back. Tiles go
through all three steps a few at a time, so only the features and the result leave the cache.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import wrap_torch_function

from stereo.ops._registration import torch_op
from stereo.ops.normalize import EPSILON
from stereo.runtime.cpu.floats import HALF, WIDTH, load, load_halves, splat, store, sum_lanes
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.matmul import COLUMNS, ROWS, multiply_rows, pack_panels, store_rows
from stereo.runtime.cpu.memory import recycled, scratch_floats
from stereo.runtime.cpu.vectors import prefetch
from stereo.runtime.cuda.kernel import ceil_div, dense

_STEP, _SIDE, _POINTS = 4, 6, 36
_TILES = 3 * ROWS
_AHEAD = 2 * _STEP  # Pixels, to prefetch.
# The paper's G, times 24.
_FILTER_TRANSFORM = ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24))


def transform_filters(weight: Tensor) -> Tensor | None:
    """Filters (outputs, inputs, 3, 3) as `winograd_conv` takes them; None if it cannot."""
    outputs, inputs, *size = weight.shape
    if size != [3, 3] or outputs % WIDTH or inputs % HALF or weight.dtype != torch.float32:
        return None
    along, taps = torch.tensor(_FILTER_TRANSFORM), pack_panels(weight.flatten(2).movedim(2, 0))
    with torch.autocast("cpu", enabled=False):
        return torch.tensordot(torch.kron(along, along).float() / 24**2, taps, 1)


@wrap_torch_function(lambda features, *_, **__: (features,))  # For a progress bar to count.
def winograd_conv(
    features: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    dilation: int,
    normalizes: bool,
) -> Tensor:
    """What `narrow_conv` is on the GPU, for float32."""
    return _winograd_conv(features, filters, bias, residual, dilation, normalizes)


def _output(features: Tensor, filters: Tensor, *_: object) -> Tensor:
    batch, _channels, height, width = features.shape
    return features.new_empty((batch, height, width, filters.shape[1] * WIDTH)).permute(0, 3, 1, 2)


@torch_op(fake=_output)
def _winograd_conv(
    features: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    dilation: int,
    normalizes: bool,
) -> Tensor:
    (batch, _, height, width), outputs = features.shape, filters.shape[1] * WIDTH
    output = recycled((batch, height, width, outputs))
    features = dense(features.permute(0, 2, 3, 1))
    bias = output.new_zeros(outputs) if bias is None else bias
    added = output[:0] if residual is None else dense(residual.permute(0, 2, 3, 1))
    # A dilated convolution is a plain one on each of several interleaved grids.
    starts = (at[at % (_STEP * dilation) < dilation] for at in map(torch.arange, (height, width)))
    corners = torch.cartesian_prod(torch.arange(batch), *starts)
    tensors = corners, features, filters, bias, added, output
    parallel_for(_convolve_share, len(corners), *tensors, dilation, normalizes)
    return output.permute(0, 3, 1, 2)


def _convolve_share(
    start: int,
    stop: int,
    corners: np.ndarray,
    features: np.ndarray,
    filters: np.ndarray,
    *rest: Any,
) -> None:
    shapes = [
        (_TILES, _POINTS, n)
        for n in (ceil_div(features.shape[3], WIDTH) * WIDTH, filters.shape[1] * WIDTH)
    ]
    buffers = scratch_floats(*shapes, (_POINTS, WIDTH))
    buffers[0][:] = 0  # Unused rows are multiplied too, and denormal numbers would be slow.
    pixels = np.empty((_TILES, _POINTS), np.intp)
    _convolve_tiles(corners[start:stop], features, filters, *rest, *buffers, pixels)


@cpu_kernel()
def _convolve_tiles(
    corners: np.ndarray,
    features: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    residual: np.ndarray,
    output: np.ndarray,
    dilation: int,
    normalizes: bool,
    points: np.ndarray,
    products: np.ndarray,
    halfway: np.ndarray,
    pixels: np.ndarray,
) -> None:
    inputs, pitch, outputs = features.shape[3], points.shape[2], output.shape[3]
    floor = np.float32(-np.inf if normalizes else 0)
    for first in range(0, len(corners), len(points)):
        count = min(len(points), len(corners) - first)
        for tile in range(count):
            _locate(corners[first + tile], dilation, features, pixels[tile])
            _transform(features, pixels[tile], halfway, points[tile])
        for point in range(_POINTS):
            for channel in range(0, outputs, COLUMNS):
                panels = filters, (point * outputs + channel) * inputs
                for tile in range(0, count, ROWS):
                    row = tile * _POINTS + point
                    six = points, row * pitch, _POINTS * pitch
                    sums = products, row * outputs + channel, _POINTS * outputs
                    multiply_rows(six, panels, sums, inputs, outputs - channel)
        for tile in range(count):
            _transform_back(products[tile], pixels[tile], halfway, bias, residual, floor, output)
            if normalizes:
                _normalize(pixels[tile], output)


@cpu_kernel(inline=True)
def _locate(corner: np.ndarray, dilation: int, features: np.ndarray, pixels: np.ndarray) -> None:
    """Number a tile's pixels within the batch. Those outside the image get -1."""
    _, height, width, _ = features.shape
    for i in range(_SIDE):
        for j in range(_SIDE):
            y, x = corner[1] + (i - 1) * dilation, corner[2] + (j - 1) * dilation
            is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            pixels[i * _SIDE + j] = (corner[0] * height + y) * width + x if is_inside else -1


@cpu_kernel(inline=True)
def _transform(
    features: np.ndarray, pixels: np.ndarray, halfway: np.ndarray, points: np.ndarray
) -> None:
    pitch = points.shape[1]
    for channel in range(0, pitch, WIDTH):
        for i in range(0, _POINTS, _SIDE):
            row = (
                _read(features, pixels[i], channel),
                _read(features, pixels[i + 1], channel),
                _read(features, pixels[i + 2], channel),
                _read(features, pixels[i + 3], channel),
                _read(features, pixels[i + 4], channel),
                _read(features, pixels[i + 5], channel),
            )
            store_rows(halfway, i * WIDTH, np.intp(WIDTH), _forward(row))
        for j in range(_SIDE):
            column = _load_six(halfway, j * WIDTH, np.intp(_SIDE * WIDTH))
            store_rows(points, j * pitch + channel, _SIDE * pitch, _forward(column))


@cpu_kernel(inline=True)
def _read(features: np.ndarray, pixel: int, channel: int) -> Any:
    channels = features.shape[3]
    at, half = pixel * channels + channel, HALF if channel + HALF < channels else 0
    prefetch(features, at + _AHEAD * channels)
    return load_halves(features, at, at + half) if pixel >= 0 else splat(0)


@cpu_kernel(inline=True)
def _transform_back(
    products: np.ndarray,
    pixels: np.ndarray,
    halfway: np.ndarray,
    bias: np.ndarray,
    residual: np.ndarray,
    floor: float,
    output: np.ndarray,
) -> None:
    channels = len(bias)
    for channel in range(0, channels, WIDTH):
        for j in range(_SIDE):
            four = _backward(products, j * channels + channel, _SIDE * channels)
            for i in range(_STEP):
                store(halfway, (i * _SIDE + j) * WIDTH, four[i])
        for i in range(_STEP):
            four = _backward(halfway, i * _SIDE * WIDTH, np.intp(WIDTH))
            for j in range(_STEP):
                at = pixels[(i + 1) * _SIDE + j + 1] * channels + channel
                if at >= 0:
                    total = four[j] + load(bias, channel)
                    if len(residual):
                        total += load(residual, at)
                        prefetch(residual, at + _AHEAD * channels)
                    prefetch(output, at + _AHEAD * channels)
                    store(output, at, max(floor, total))


@cpu_kernel(inline=True)
def _normalize(pixels: np.ndarray, output: np.ndarray) -> None:
    channels = output.shape[3]
    for inner in range(_STEP * _STEP):
        first = pixels[(inner // _STEP + 1) * _SIDE + inner % _STEP + 1] * channels
        if first >= 0:
            squares = splat(0)
            for at in range(first, first + channels, WIDTH):
                squares += load(output, at) * load(output, at)
            scale = np.float32(1) / np.sqrt(sum_lanes(squares) + np.float32(EPSILON))
            for at in range(first, first + channels, WIDTH):
                store(output, at, scale * load(output, at))


@cpu_kernel(inline=True)
def _forward(six: Any) -> Any:
    """The paper's transposed B times six vectors."""
    a, b, c, d, e, f = six
    even, odd, far, near = e - 4 * c, d - 4 * b, e - c, d - b
    return (
        4 * a + (e - 5 * c),
        even + odd,
        even - odd,
        far + 2 * near,
        far - 2 * near,
        4 * b + (f - 5 * d),
    )


@cpu_kernel(inline=True)
def _backward(array: np.ndarray, first: int, stride: int) -> Any:
    """Likewise its transposed A."""
    a, b, c, d, e, f = _load_six(array, first, stride)
    b, c, d, e = b + c, b - c, d + e, d - e
    return a + b + d, c + 2 * e, b + 4 * d, c + 8 * e + f


@cpu_kernel(inline=True)
def _load_six(array: np.ndarray, first: int, stride: int) -> Any:
    a, b, c = load(array, first), load(array, first + stride), load(array, first + 2 * stride)
    at = first + 3 * stride
    return a, b, c, load(array, at), load(array, at + stride), load(array, at + 2 * stride)
