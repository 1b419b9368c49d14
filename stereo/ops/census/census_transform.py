"""The census method's descriptor. Private."""

import numpy as np
import torch
from torch import Tensor

from stereo.ops._registration import torch_op
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.vectors import LANES, load, splat, store, where_greater
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_KERNEL = Kernel("census/census_transform", "census_transform", alignment=1)
RADIUS, ROWS, WARPS = 3, 4, 8
SIDE = 2 * RADIUS + 1

# Each bit's (dx, dy) of the pixel that is brighter, and of the one it is compared with. Opposite
# pixels of a wide window hold up under noise; the centre's neighbours keep outlines sharp.
_WIDE = [(dx, dy, -dx, -dy) for dy in range(-3, 4) for dx in range(-3, 4)][:24]
_NEAR = [(dx, dy, 0, 0) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]
_TESTS = np.array(_WIDE + _NEAR) + RADIUS


@torch_op(fake=lambda left, _: left.new_empty((2, *left.shape), dtype=torch.int32))
def census_transform(left: Tensor, right: Tensor) -> Tensor:
    """float32 images (B, H, W) as int32 (2, B, H, W). Past the border, the image repeats it."""
    batch, height, width = left.shape
    words = left.new_empty((2, batch, height, width), dtype=torch.int32)
    if left.is_cuda:
        tiles = 2 * batch * ceil_div(height, WARPS * ROWS) * ceil_div(width, WARP)
        pair = left.contiguous(), right.contiguous()
        _KERNEL(*pair, words, batch, height, width, blocks=tiles, block=(WARP, WARPS))
    else:
        for images, results in zip((left, right), words, strict=True):
            parallel_for(_compare_rows, batch * height, dense(images), results)
    return words


@cpu_kernel()
def _compare_rows(start: int, stop: int, images: np.ndarray, words: np.ndarray) -> None:
    _, height, width = words.shape
    stride = width + 2 * RADIUS + LANES  # The last lanes of a row run past its end.
    # Row y lies at y modulo 7, so each is framed once.
    framed, results = np.zeros((SIDE, stride), np.float32), np.empty(stride, np.int32)
    starts = np.empty((32, 2), np.intp)
    for row in range(start, stop):
        image, y = divmod(row, height)
        for v in range(y if row == start or y == 0 else y + SIDE - 1, y + SIDE):
            source, line = images[image, min(max(v - RADIUS, 0), height - 1)], framed[v % SIDE]
            line[:RADIUS], line[width + RADIUS :] = source[0], source[-1]
            _copy(source, line[RADIUS:])
        for bit in range(32):
            for i in range(2):
                starts[bit, i] = (y + _TESTS[bit, 2 * i + 1]) % SIDE * stride + _TESTS[bit, 2 * i]
        for x in range(0, width, LANES):
            word, mask = splat(np.int32(0)), splat(np.int32(1))
            for bit in range(32):
                word |= where_greater(
                    load(framed, starts[bit, 0] + x), load(framed, starts[bit, 1] + x), mask
                )
                mask += mask
            store(results, x, word)
        _copy(results[:width], words[image, y])


@cpu_kernel()
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Numba's own assignment to a slice takes a remainder for each element."""
    for i in range(len(source)):
        target[i] = source[i]
