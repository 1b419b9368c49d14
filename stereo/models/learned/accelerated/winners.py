"""`winner_takes_all` in CUDA and Numba."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo.models.learned.semi_global import Winners, winner_takes_all
from stereo.ops._volumes import NO_KEY, RIVAL_DISTANCE, cells_per_lane
from stereo.runtime.cpu.floats import (
    HALF,
    WIDTH,
    lane_numbers,
    load,
    load_halves,
    magnitude,
    min_lane,
    splat,
    store,
    where,
)
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.vectors import prefetch
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_KERNEL = Kernel("learned/winner_takes_all", "winner_takes_all")
WARPS = 4
_AHEAD = 8  # Pixels, to prefetch.


@winner_takes_all.on("cpu")
@winner_takes_all.on("cuda")
def _winner_takes_all(totals: Tensor, disparities: range) -> Winners:
    (batch, height, width, pitch), disp_min, count = totals.shape, disparities[0], len(disparities)
    maps = totals.new_empty((4, batch, height, width), dtype=torch.float32)
    keys = totals.new_full((batch, height, width), NO_KEY, dtype=torch.int32)
    if totals.is_cuda:
        sizes = batch * height, width, disp_min, count, pitch
        blocks = ceil_div(batch * height * ceil_div(width, WARP), WARPS)
        kernel = _KERNEL.sizes[cells_per_lane(count, _KERNEL)]
        kernel(totals, maps, keys, *sizes, blocks=blocks, block=(WARPS * WARP, 1))
    else:
        rows = dense(totals).flatten(0, 1), maps.flatten(1, 2), keys.flatten(0, 1)
        parallel_for(_read_rows, batch * height, *rows, disp_min, count)
    winner, runner_up, margin, lowest = maps
    right_cells = keys.view(torch.int16)[..., ::2]  # The low halves.
    return Winners(winner, runner_up, margin, lowest, right_cells + float(disp_min))


@cpu_kernel()
def _read_rows(
    start: int,
    stop: int,
    totals: np.ndarray,
    maps: np.ndarray,
    right_cells: np.ndarray,
    disp_min: int,
    count: int,
) -> None:
    _, width, pitch = totals.shape
    # The right view's are mirrored: cell c of column x bids for place W - 1 - x + c.
    places = width + pitch + WIDTH
    bids, bidders = np.empty(places, np.float32), np.empty(places, np.float32)
    for row in range(start, stop):
        for place in range(places):
            bids[place], bidders[place] = np.inf, 0
        for x in range(width):
            first = (row * width + x) * pitch
            best, lowest = _lowest(totals, first, pitch, np.float32(-np.inf))
            rival, rival_cost = _lowest(totals, first, pitch, best)
            for cell in range(0, pitch, WIDTH):
                costs, place = _costs(totals, first, pitch, cell), width - 1 - x + cell
                prefetch(totals, first + cell + _AHEAD * pitch)
                wins = costs < load(bids, place)
                store(bids, place, where(wins, costs, load(bids, place)))
                store(bidders, place, where(wins, lane_numbers() + cell, load(bidders, place)))

            offset = 0.0
            if 0 < best < count - 1:
                lower = totals[row, x, int(best) - 1] - lowest
                higher = totals[row, x, int(best) + 1] - lowest
                offset = (lower - higher) / (2 * (lower + higher))
            has_rival = rival_cost < np.inf
            maps[0, row, x] = disp_min + best + offset
            maps[1, row, x] = disp_min + (rival if has_rival else best)
            maps[2, row, x] = rival_cost - lowest if has_rival else 0
            maps[3, row, x] = lowest
        for partner in range(width):
            place = width - 1 - partner - disp_min
            if 0 <= place < places:
                right_cells[row, partner] = bidders[place]


@cpu_kernel(inline=True)
def _costs(totals: np.ndarray, first: int, pitch: int, cell: int) -> Any:
    at = first + cell
    costs = load_halves(totals, at, at + HALF if cell + HALF < pitch else at)
    return where(lane_numbers() < pitch - cell, costs, np.inf)


@cpu_kernel(inline=True)
def _lowest(totals: np.ndarray, first: int, pitch: int, shunned: float) -> tuple[float, float]:
    """The first of the lowest cells that are not near the `shunned` one, and its cost."""
    least, cells = splat(np.inf), splat(0)
    for cell in range(0, pitch, WIDTH):
        numbers = lane_numbers() + cell
        is_near = magnitude(numbers - shunned) < RIVAL_DISTANCE + 1
        costs = where(is_near, np.inf, _costs(totals, first, pitch, cell))
        least, cells = min(costs, least), where(costs < least, numbers, cells)
    lowest = min_lane(least)
    return min_lane(where(least == lowest, cells, np.inf)), lowest
