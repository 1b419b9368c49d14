"""Matrix products for kernels that keep their operands in the cache, on one thread each."""

from typing import Any

import numpy as np
from torch import Tensor

from stereo.runtime.cpu.floats import WIDTH, load, load_one, splat, store
from stereo.runtime.cpu.kernel import cpu_kernel
from stereo.runtime.cpu.vectors import HAS_AVX512, prefetch

ROWS = 6  # Their sums fill 12 of AVX2's 16 registers.
# With AVX-512 they fill only six, too few to keep its adders busy. So it takes two panels at once.
COLUMNS = WIDTH * (1 + HAS_AVX512)
RELU, LINEAR = np.float32(0), np.float32(-np.inf)  # The floor of a layer's result.


def pack_panels(weights: Tensor) -> Tensor:
    """Matrices (..., outputs, inputs) as (..., outputs / 16, inputs, 16)."""
    return weights.unflatten(-2, (-1, WIDTH)).mT.contiguous()


@cpu_kernel(inline=True)
def multiply_rows(rows: Any, panels: Any, output: Any, depth: int, remaining: int) -> None:
    """Six rows times `COLUMNS` columns, or times those `remaining` if they are fewer.

    `rows` and `output` are each an array, the flat index of the first row, and the rows' stride.
    `panels` is an array and a flat index.
    """
    (weights, panel), (target, at, stride) = panels, output
    zero, second = splat(0), panel + WIDTH * depth
    low = high = zero, zero, zero, zero, zero, zero
    if COLUMNS > WIDTH and remaining > WIDTH:
        for k in range(depth):
            prefetch(weights, second + WIDTH * depth + COLUMNS * k)  # The next two panels.
            prefetch(weights, second + WIDTH * depth + COLUMNS * k + WIDTH)
            low = _add_products(low, rows, k, load(weights, panel + WIDTH * k))
            high = _add_products(high, rows, k, load(weights, second + WIDTH * k))
        store_rows(target, at + WIDTH, stride, high)
    else:
        for k in range(depth):
            prefetch(weights, second + WIDTH * k)
            low = _add_products(low, rows, k, load(weights, panel + WIDTH * k))
    store_rows(target, at, stride, low)


@cpu_kernel(inline=True)
def _add_products(sums: Any, rows: Any, k: int, weights: Any) -> Any:
    array, first, stride = rows
    return (
        sums[0] + weights * load_one(array, first + k),
        sums[1] + weights * load_one(array, first + k + stride),
        sums[2] + weights * load_one(array, first + k + 2 * stride),
        sums[3] + weights * load_one(array, first + k + 3 * stride),
        sums[4] + weights * load_one(array, first + k + 4 * stride),
        sums[5] + weights * load_one(array, first + k + 5 * stride),
    )


@cpu_kernel(inline=True)
def store_rows(array: np.ndarray, first: int, stride: int, six: Any) -> None:
    store(array, first, six[0])
    store(array, first + stride, six[1])
    store(array, first + 2 * stride, six[2])
    store(array, first + 3 * stride, six[3])
    store(array, first + 4 * stride, six[4])
    store(array, first + 5 * stride, six[5])


def linear(
    rows: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray | None,
    residual: np.ndarray | None,
    output: np.ndarray,
    relu: bool = True,
) -> None:
    """Contiguous rows times the panels, as far as the output is wide, plus bias and residual."""
    bias = np.zeros(output.shape[1], np.float32) if bias is None else bias
    residual = output[:0] if residual is None else residual
    multiply(rows, panels, bias, residual, output, RELU if relu else LINEAR)


@cpu_kernel()
def multiply(
    rows: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    residual: np.ndarray,
    output: np.ndarray,
    floor: float,
) -> None:
    """`linear` for other kernels to call. An empty residual stands for none."""
    (count, depth), outputs = rows.shape, output.shape[1]
    lines = ROWS * depth * COLUMNS // (WIDTH * outputs)  # Of the next rows, to fetch each time.
    # The last six rows overlap those before. If there are not six, each is taken six times.
    step = 1 if count >= ROWS else 0
    for start in range(0, count, ROWS if step else 1):
        row = min(start, count - ROWS) if step else start
        six, ahead = (rows, row * depth, step * depth), (row + ROWS) * depth
        for channel in range(0, outputs, COLUMNS):
            for _ in range(lines):
                prefetch(rows, ahead)
                ahead += WIDTH
            sums = output, row * outputs + channel, step * outputs
            multiply_rows(six, (panels, channel * depth), sums, depth, outputs - channel)
        for i in range(row, row + (ROWS if step else 1)):
            for channel in range(0, outputs, WIDTH):
                at = i * outputs + channel
                total = load(output, at) + load(bias, channel)
                if len(residual):
                    total += load(residual, at)
                    prefetch(residual, at + ROWS * outputs)
                store(output, at, max(floor, total))
                prefetch(output, at + ROWS * outputs)
