"""The census method's descriptor. Private."""

import numpy as np
import torch
from torch import Tensor

from stereo.jit.cpu import cpu_kernel, spread
from stereo.jit.kernel import Kernel, ceil_div, dense

_KERNEL = Kernel("census_words")
_RADIUS, _ROWS = 3, 4  # As in census_words.cu.

# Each bit's (dx, dy) of the pixel that is brighter, and of the one it is compared with. Opposite
# pixels of a wide window hold up under noise; the centre's neighbours keep outlines sharp.
_WIDE = [(dx, dy, -dx, -dy) for dy in range(-3, 4) for dx in range(-3, 4)][:24]
_NEAR = [(dx, dy, 0, 0) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]
_TESTS = np.array(_WIDE + _NEAR) + _RADIUS


def census_words(left: Tensor, right: Tensor) -> Tensor:
    """float32 images (B, H, W) as int32 (2, B, H, W). Past the border, the image repeats it."""
    batch, height, width = left.shape
    words = left.new_empty((2, batch, height, width), dtype=torch.int32)
    if left.is_cuda:
        threads = 2 * batch * ceil_div(height, _ROWS) * width
        _KERNEL.spread(threads, dense(left), dense(right), words, batch, height, width)
    else:
        for images, results in zip((left, right), words, strict=True):
            spread(_compare_rows, batch * height, dense(images), results)
    return words


@cpu_kernel()
def _compare_rows(start: int, stop: int, images: np.ndarray, words: np.ndarray) -> None:
    _, height, width = words.shape
    framed = np.empty((2 * _RADIUS + 1, width + 2 * _RADIUS), np.float32)
    for row in range(start, stop):
        image, y = divmod(row, height)
        for i, line in enumerate(framed):
            source = images[image, min(max(y + i - _RADIUS, 0), height - 1)]
            line[:_RADIUS], line[-_RADIUS:] = source[0], source[-1]
            inner = line[_RADIUS:]
            for x in range(width):
                inner[x] = source[x]
        results = words[image, y]
        results[:] = 0
        for bit, (dx, dy, du, dv) in enumerate(_TESTS):
            first, second, mask = framed[dy, dx:], framed[dv, du:], np.int32(1 << bit)
            for x in range(width):
                results[x] |= mask if first[x] > second[x] else np.int32(0)
