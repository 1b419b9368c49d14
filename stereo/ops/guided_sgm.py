"""The learned method's SGM. Private: its callers are ours, so it checks no arguments."""

import numpy as np
from torch import Tensor

from stereo.ops._registration import like_first, torch_op
from stereo.ops._volumes import cells_per_lane, empty_checkpoints
from stereo.runtime.cpu.floats import (
    HALF,
    WIDTH,
    lane_numbers,
    load,
    load_halves,
    min_lane,
    splat,
    store,
    store_halves,
    where,
)
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.memory import recycled
from stereo.runtime.cpu.vectors import prefetch
from stereo.runtime.cuda.kernel import WARP, Kernel, dense

_ROWS = Kernel("learned/guided_sgm", "guided_sgm_rows", samples=["checkpoints"])
_COLUMNS = Kernel("learned/guided_sgm", "guided_sgm_columns", samples=["checkpoints"])
DIRECTIONS = ((1, 0), (0, 1), (1, 1), (-1, 1))  # (dx, dy); each is also walked backwards.
COST_OUT_OF_FRAME = 0.7
MOST_STEPS, MOST_CELLS = 8, 64  # Of a segment, and of a lane in all those steps.
_AHEAD = 4  # Pixels along the path, to prefetch.


@torch_op(fake=like_first)
def guided_sgm(
    correlations: Tensor, image: Tensor, penalties: Tensor, count: int, paths: int
) -> Tensor:
    """The mean over 4 or 8 paths of the cost 1 - cosine, cut to [0, 1] and 0.7 out of frame.

    Args:
        correlations: (B, H, W, D) from `correlation_volume`, float16 on the GPU. D is `count`
            rounded up to a multiple of 8, and the cells past `count` come out as +inf.
        image: the left one, (B, H, W).
        penalties: (B, 3): P1, P2 and the intensity step at which P2 has halved.
    """
    tensors = dense(correlations), dense(image), dense(penalties)
    if correlations.is_cuda:
        return _run_on_gpu(*tensors, count, paths)
    (batch, height, width), total = image.shape, recycled(correlations.shape)
    for dx, dy in DIRECTIONS[: paths // 2]:
        lines = batch * (width if dy else height)
        parallel_for(_walk_lines, lines, *tensors, total, count, dx, dy, 1 / paths)
    return total


def checkpoint_bytes(count: int) -> int:
    """For each pixel on a GPU. Long ranges leave registers for few steps, and so take many."""
    steps, words = _segment(cells_per_lane(count, _ROWS))
    return 4 * words // steps


def _segment(size: int) -> tuple[int, int]:
    """Its steps, as the kernel's STEPS, and the words of its checkpoint."""
    return max(min(MOST_STEPS, MOST_CELLS // size), 1), WARP * size // 2


def _run_on_gpu(volume: Tensor, image: Tensor, penalties: Tensor, count: int, paths: int) -> Tensor:
    (batch, height, width), size = image.shape, cells_per_lane(count, _ROWS)
    total = like_first(volume)
    tensors = volume, image, penalties, total, empty_checkpoints(volume, *_segment(size))
    arguments = *tensors, height, width, count, 1 / paths
    _ROWS.sizes[size](*arguments, blocks=batch * height, block=(WARP, 2))
    for dx, _ in DIRECTIONS[1 : paths // 2]:
        _COLUMNS.sizes[size](*arguments, dx, blocks=batch * width, block=(WARP, 2))
    return total


@cpu_kernel()
def _walk_lines(
    start: int,
    stop: int,
    correlations: np.ndarray,
    images: np.ndarray,
    penalties: np.ndarray,
    total: np.ndarray,
    count: int,
    dx: int,
    dy: int,
    share: float,
) -> None:
    """The first path, which runs to the right, overwrites `total`."""
    _, height, width, pitch = correlations.shape
    lines, length = (width, height) if dy else (height, width)
    path = np.empty(pitch + 3 * WIDTH, np.float32)  # L, between guards.
    for line in range(start, stop):
        batch, index = divmod(line, lines)
        p1, p2, edge = penalties[batch, 0], penalties[batch, 1], penalties[batch, 2]
        for cell in range(len(path)):
            path[cell] = np.inf
        lowest = np.float32(0)
        for step in range(2 * length):
            sense, position = (1, step) if step < length else (-1, 2 * length - 1 - step)
            y, x = (position, (index + position * dx) % width) if dy else (index, position)
            v, u = y - sense * dy, x - sense * dx
            jump = np.float32(0)  # A free jump makes the path start afresh.
            if 0 <= v < height and 0 <= u < width:
                jump = max(p1, p2 * edge / (edge + abs(images[batch, y, x] - images[batch, v, u])))

            first = ((batch * height + y) * width + x) * pitch
            ahead = _AHEAD * sense * (dy * width + dx) * pitch
            below, least = load(path, WIDTH - 1), splat(np.inf)
            for cell in range(0, pitch, WIDTH):
                at, own = first + cell, WIDTH + cell
                second = at + HALF if cell + HALF < pitch else at
                prefetch(correlations, at + ahead)
                prefetch(total, at + ahead)
                values = load_halves(correlations, at, second)
                cost = where(values < np.inf, min(max(1 + values, 0), 1), COST_OUT_OF_FRAME)
                best = min(min(below, load(path, own + 1)) + p1, load(path, own))
                new = cost + min(best - lowest, jump)
                new = where(lane_numbers() < count - cell, new, np.inf)
                below, least = load(path, own + WIDTH - 1), min(least, new)
                store(path, own, new)
                before = load_halves(total, at, second) if dy or sense < 0 else splat(0)
                store_halves(total, at, second, before + share * new)
            lowest = min_lane(least)
