"""census_sgm on the CPU, 32 disparities at a time and always in the order of memory.

The paths that run down the image stop in the middle and leave their results for the upper half, and
those that run up do so for the lower half. Then each goes on through the other half, where all that
a row still lacks are its own two paths. So one byte a cell serves a pair of paths, and each cost is
counted twice. For more than two threads the halves are cut into bands, and the paths first run
ahead to where each band starts.

What is kept of a path is its penalty, L minus the cost. It is at most P2, so two add up in a byte.

Winners are picked for a block of 32 pixels at a time. A sum of paths has 11 bits. The 5 below them
tag which pixel of the block it belongs to, so a plain minimum keeps a right pixel's best sum
together with where that is.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo.ops._volumes import NO_KEY, RIVAL_DISTANCE
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.memory import scratch_bytes
from stereo.runtime.cpu.vectors import (
    COUNTED_BITS,
    LANES,
    add_saturating,
    differing_bits,
    first_equal,
    load,
    low_bytes,
    lowest,
    prefetch,
    splat,
    store,
    widen,
)
from stereo.runtime.cuda.kernel import ceil_div

_TAG_BITS = np.uint16(5)
# Above any sum, and above any L. Not all ones: AVX-512 makes that with an instruction which waits
# for its register's old value, so that each pixel's minimum would wait for the last one's.
_NOTHING, _HIGH = np.uint16(0xFFFE), np.uint8(0xFE)
_LEAST, _BEST, _RIVAL, _LOWER, _HIGHER = range(5)
_LANE = np.arange(LANES, dtype=np.uint32)
_DIRECTIONS = ((0, 1), (1, 1), (-1, 1), (1, 0))  # (dx, dy). The last is that of rows.
_PARTS, _PART_MASK = 32 // COUNTED_BITS, 2**COUNTED_BITS - 1  # A word is compared part by part.
_WINDOW = 2 * LANES
_BARRED = 255  # The L of a cell outside the range.
_FLOOR = 16  # Where a line of `state` keeps its minimum.
_AHEAD = 2048  # Bytes. The hardware's own prefetching stops at each page.


class _Row(NamedTuple):
    """One thread's working memory."""

    sums: np.ndarray
    """Flat. Each pixel of a block has 32 cells of nothing, then its sums; and a last 32 follow."""
    picks: np.ndarray
    """(5, W): the least sum, its cell, the rival's sum, and the least one's neighbours."""
    keys: np.ndarray
    """The right view's. Cell c of column x bids for place W - 1 - x + c + 31."""
    pitch: int
    disp_min: int
    cells: int


def _new_row(width: int, pitch: int, disparities: range) -> _Row:
    sums = np.full(LANES * (LANES + pitch) + 2 * LANES, _NOTHING)
    sums = sums[-sums.ctypes.data % 64 // 2 :]
    keys = np.full(width + pitch + LANES, NO_KEY, np.uint32)
    return _Row(
        sums, np.empty((5, width), np.uint16), keys, pitch, disparities.start, len(disparities)
    )


@cpu_kernel(inline=True)
def _pick_block(row: _Row, first: int, end: int) -> None:
    """Take in the sums of columns `first` to `end`. In loops of their own, pixels overlap."""
    sums, picks, pitch, stride = row.sums, row.picks, row.pitch, LANES + row.pitch
    if row.cells < pitch:
        for i in range(end - first):
            store(sums, i * stride + LANES + row.cells, splat(_NOTHING))
    _bid(row, first, end)
    for x in range(first, end):
        picks[_LEAST, np.uintp(x)] = _lowest(sums, (x - first) * stride + LANES, pitch)
    for x in range(first, end):
        start, least = (x - first) * stride + LANES, splat(picks[_LEAST, np.uintp(x)])
        at = start
        while first_equal(load(sums, at), least) == LANES:
            at += LANES
        at += first_equal(load(sums, at), least)
        picks[_BEST, np.uintp(x)] = at - start
        picks[_LOWER, np.uintp(x)] = sums[np.uintp(at - 1)]
        picks[_HIGHER, np.uintp(x)] = sums[np.uintp(at + 1)]
        for near in range(-RIVAL_DISTANCE, RIVAL_DISTANCE + 1):
            sums[np.uintp(at + near)] = _NOTHING
    for x in range(first, end):
        picks[_RIVAL, np.uintp(x)] = _lowest(sums, (x - first) * stride + LANES, pitch)


@cpu_kernel(inline=True)
def _lowest(sums: np.ndarray, start: int, pitch: int) -> int:
    least = splat(_NOTHING)
    for at in range(start, start + pitch, LANES):
        least = min(least, load(sums, at))
    return lowest(least)


@cpu_kernel(inline=True)
def _bid(row: _Row, first: int, end: int) -> None:
    """A right pixel's cells lie on a diagonal of the block."""
    stride = LANES + row.pitch
    for cell in range(1 - LANES, row.pitch, LANES):
        least = splat(_NOTHING)
        for i in range(end - first):
            least = min(least, load(row.sums, LANES + cell + i * (stride + 1)))
        bid, place = widen(least), row.picks.shape[1] - 1 - first + cell + LANES - 1
        cells = splat(np.uint32(cell)) + load(_LANE, 0) + (bid & splat(np.uint32(LANES - 1)))
        key = (bid >> splat(np.uint32(_TAG_BITS)) << splat(np.uint32(16))) + cells
        store(row.keys, place, min(load(row.keys, place), key))


@cpu_kernel(inline=True)
def _finish_row(
    row: _Row, winners: np.ndarray, margins: np.ndarray, right_keys: np.ndarray
) -> None:
    f32, picks, width = np.float32, row.picks, len(winners)
    for x in range(width):
        least, best = f32(picks[_LEAST, x] >> _TAG_BITS), f32(picks[_BEST, x])
        lower = f32(picks[_LOWER, x] >> _TAG_BITS) - least
        higher = f32(picks[_HIGHER, x] >> _TAG_BITS) - least
        offset = (lower - higher) / (f32(2) * max(lower, higher))
        is_inside = (best > 0) & (best < f32(row.cells - 1))
        winners[x] = f32(row.disp_min) + best + (offset if is_inside else f32(0))
    for x in range(width):
        rival = picks[_RIVAL, x]
        margin = f32(np.int32(rival - picks[_LEAST, x]) >> _TAG_BITS)
        margins[x] = margin if rival != _NOTHING else f32(0)
    for x in range(width):
        place = width - 1 - x - row.disp_min + LANES - 1
        has_bid = LANES - 1 <= place < width + row.cells + LANES - 2
        right_keys[x] = row.keys[np.uintp(place)] if has_bid else NO_KEY
    for place in range(len(row.keys)):
        row.keys[place] = NO_KEY


class _Pair(NamedTuple):
    words: np.ndarray
    """The left ones, (H, W)."""
    partners: np.ndarray
    """(H, windows, parts, 64): the right words. Column x meets cell c at place W - 1 - x + c.

    A window starts every 32 places, so that any 32 in a row lie within one cache line.
    """
    jumps: np.ndarray
    """(directions, H + 2, W + 2): P2 for the step onto each pixel, in a frame of zeros."""
    barred: np.ndarray
    """(pitch,): 255 for the cells past the range."""
    slants: np.ndarray
    """dx of the paths that run down."""
    p1: int


def run(
    words: Tensor,
    left: Tensor,
    winners: tuple[Tensor, Tensor, Tensor],
    disparities: range,
    paths: int,
    penalties: tuple[int, int, float],
) -> None:
    batch, height, width = left.shape
    pitch, slants = ceil_div(len(disparities), LANES) * LANES, paths // 2 - 1
    per_half = max(torch.get_num_threads() // 2, 1)
    edges = [height * band // (2 * per_half) for band in range(2 * per_half + 1)]
    upper, lower = edges[: per_half + 1], edges[per_half:]
    down = [range(top, bottom) for top, bottom in pairwise(lower)]
    up = [range(bottom - 1, top - 1, -1) for bottom, top in pairwise(upper[::-1])]
    stored, partners, states, buffers = scratch_bytes(
        (slants, height, width, pitch),
        (height, ceil_div(width + pitch, LANES), _PARTS, _WINDOW),
        (2 * per_half, slants * width + 2, LANES + pitch),
        (2 * per_half, width, 2 * pitch),
    )
    halves = (range(lower[0]), down), (range(height - 1, lower[0] - 1, -1), up)

    for image in range(batch):
        pair = _prepare(words[:, image], left[image], partners, disparities, slants, penalties)
        for (half, bands), starts in zip(halves, np.split(states, 2), strict=True):
            starts[0], starts[0, :, _FLOOR] = _BARRED, 0
            parallel_for(_run_ahead, width, pair, _limits(half), starts[0], stored, True)
            for band, (before, state) in zip(bands, pairwise(starts), strict=False):
                state[:] = before
                parallel_for(_run_ahead, width, pair, _limits(band), state, stored, False)
        work = [
            (_limits(band), state, buffer, _new_row(width, pitch, disparities))
            for band, state, buffer in zip(down + up, states, buffers, strict=True)
        ]
        parallel_for(_finish_bands, len(work), work, pair, stored, *(m[image] for m in winners))


def _limits(rows: range) -> tuple[int, int, int]:
    return rows.start, rows.stop, rows.step


def _prepare(
    words: Tensor,
    left: Tensor,
    partners: np.ndarray,
    disparities: range,
    slants: int,
    penalties: tuple[int, int, float],
) -> _Pair:
    height, width = left.shape
    pitch = ceil_div(len(disparities), LANES) * LANES
    directions = np.array([*_DIRECTIONS[:slants], _DIRECTIONS[-1]])
    pair = _Pair(
        words[0].numpy(),
        partners,
        np.zeros((slants + 1, height + 2, width + 2), np.uint8),
        np.where(np.arange(pitch) < len(disparities), 0, _BARRED).astype(np.uint8),
        np.array([dx for dx, _ in _DIRECTIONS[:slants]]),
        penalties[0],
    )
    places = np.arange((partners.shape[1] + 1) * LANES)
    columns = np.clip(width - 1 - disparities.start - places, 0, width - 1)
    parallel_for(_mirror_rows, height, words[1], columns, pair.partners)
    parallel_for(_find_jumps, height, left, directions, *map(np.float32, penalties), pair.jumps)
    return pair


@cpu_kernel()
def _mirror_rows(
    start: int, stop: int, words: np.ndarray, columns: np.ndarray, partners: np.ndarray
) -> None:
    windows = partners.shape[1]
    mirrored, mask = np.empty(len(columns), np.uint32), splat(np.uint8(_PART_MASK))
    for y in range(start, stop):
        for place in range(len(columns)):
            mirrored[place] = words[y, np.uintp(columns[place])]
        for window in range(windows):
            for half in range(0, _WINDOW, LANES):
                at = (y * windows + window) * _PARTS * _WINDOW + half
                run = load(mirrored, window * LANES + half)
                for part in range(_PARTS):
                    shifted = run >> splat(np.uint32(COUNTED_BITS * part))
                    store(partners, at + part * _WINDOW, low_bytes(shifted) & mask)


@cpu_kernel()
def _find_jumps(
    start: int,
    stop: int,
    left: np.ndarray,
    directions: np.ndarray,
    p1: float,
    p2: float,
    edge: float,
    jumps: np.ndarray,
) -> None:
    """A step from outside the image stays free, which makes a path start afresh."""
    for index, (dx, dy) in enumerate(directions):
        first = max(dx, 0)
        for y in range(max(start, dy), stop):
            here, before = left[y, first:], left[y - dy, first - dx :]
            row = jumps[index, y + 1, first + 1 :]
            for x in range(left.shape[1] - abs(dx)):
                row[x] = np.int32(max(p1, p2 * (edge / (edge + abs(here[x] - before[x])))))


@cpu_kernel(inline=True)
def _locate(pair: _Pair, y: int, x: int) -> tuple[int, int]:
    """A pixel's word, and the flat index of its first partner."""
    place = pair.words.shape[1] - 1 - x
    window = y * pair.partners.shape[1] + place // LANES
    return pair.words[np.uintp(y), np.uintp(x)], window * _PARTS * _WINDOW + place % LANES


@cpu_kernel(inline=True)
def _cost(pair: _Pair, pixel: tuple[int, int], cell: int) -> Any:
    word, first = pixel
    distance = load(pair.barred, cell)
    for part in range(_PARTS):
        own = word >> COUNTED_BITS * part & _PART_MASK
        others = load(pair.partners, first + 2 * _PARTS * cell + part * _WINDOW)
        distance = add_saturating(distance, differing_bits(own, others))
    return distance


@cpu_kernel(inline=True)
def _begin(pair: _Pair, state: np.ndarray, line: int, p2: int) -> Any:
    """Begin a step. In `state`, a line is 32 barred cells with its minimum among them, then L."""
    first = line * (LANES + len(pair.barred)) + LANES
    floor = splat(state[np.uintp(line), _FLOOR])
    fixed = first, floor, splat(np.uint8(pair.p1)), splat(p2)
    return fixed, load(state, first - 1), splat(_HIGH)


@cpu_kernel(inline=True)
def _advance(state: np.ndarray, step: Any, cell: int, cost: Any) -> Any:
    """Replace 32 cells of L. Gives the step for the next 32, and the penalty."""
    fixed, below, least = step
    first, floor, p1, p2 = fixed
    shifted = add_saturating(min(below, load(state, first + cell + 1)), p1)
    penalty = min(min(load(state, first + cell), shifted) - floor, p2)
    path, below = add_saturating(penalty, cost), load(state, first + cell + LANES - 1)
    store(state, first + cell, path)
    return (fixed, below, min(least, path)), penalty


@cpu_kernel(inline=True)
def _end(state: np.ndarray, line: int, step: Any) -> None:
    state[np.uintp(line), _FLOOR] = lowest(step[2])


@cpu_kernel(inline=True)
def _jump(jumps: np.ndarray, direction: int, dx: int, y: int, x: int, sense: int) -> int:
    """Going up, the step onto a pixel is the one recorded at the pixel before."""
    is_up = sense < 0
    return jumps[np.uintp(direction), np.uintp(y + 1 + is_up), np.uintp(x + 1 + is_up * dx)]


@cpu_kernel()
def _run_ahead(
    start: int,
    stop: int,
    pair: _Pair,
    rows: tuple[int, int, int],
    state: np.ndarray,
    stored: np.ndarray,
    stores: bool,
) -> None:
    """Diagonals wrap round the sides, so line i is in column i + dx y of row y, modulo W."""
    (height, width), pitch = pair.words.shape, len(pair.barred)
    for y in range(*rows):
        for slant in range(len(pair.slants)):
            dx = pair.slants[slant]
            x = (start + dx * y) % width
            for line in range(slant * width + start, slant * width + stop):
                pixel, place = _locate(pair, y, x), ((slant * height + y) * width + x) * pitch
                step = _begin(pair, state, line, _jump(pair.jumps, slant, dx, y, x, rows[2]))
                for cell in range(0, pitch, LANES):
                    step, penalty = _advance(state, step, cell, _cost(pair, pixel, cell))
                    if stores:
                        prefetch(stored, place + cell + _AHEAD)
                        store(stored, place + cell, penalty)
                _end(state, line, step)
                x = x + 1 if x + 1 < width else 0


def _finish_bands(start: int, stop: int, work: list[Any], *shared: Any) -> None:
    for band in work[start:stop]:
        _finish_band(*band, *shared)


@cpu_kernel()
def _finish_band(
    rows: tuple[int, int, int],
    state: np.ndarray,
    buffer: np.ndarray,
    row: _Row,
    pair: _Pair,
    stored: np.ndarray,
    winners: np.ndarray,
    margins: np.ndarray,
    right_keys: np.ndarray,
) -> None:
    width = len(buffer)
    for y in range(*rows):
        _go_right(pair, y, state, stored, buffer)
        for first in range((width - 1) // LANES * LANES, -1, -LANES):
            end = min(first + LANES, width)
            _go_left(pair, y, first, end, rows[2], state, buffer, row.sums)
            for slant in range(1, len(pair.slants)):
                _add_diagonal(pair, slant, y, first, end, rows[2], state, stored, buffer, row.sums)
            _pick_block(row, first, end)
        _finish_row(row, winners[y], margins[y], right_keys[y])


@cpu_kernel(inline=True)
def _go_right(
    pair: _Pair, y: int, state: np.ndarray, stored: np.ndarray, buffer: np.ndarray
) -> None:
    """Leave in `buffer` each 32 costs, then the rightward plus the stored vertical penalties."""
    width, pitch, along = len(buffer), len(pair.barred), len(state) - 2
    for x in range(width):
        pixel, place = _locate(pair, y, x), (y * width + x) * pitch
        step = _begin(pair, state, along, _jump(pair.jumps, len(pair.slants), 0, y, x, 1))
        for cell in range(0, pitch, LANES):
            cost, at = _cost(pair, pixel, cell), 2 * (x * pitch + cell)
            step, penalty = _advance(state, step, cell, cost)
            prefetch(stored, place + cell + _AHEAD)
            store(buffer, at, cost)
            store(buffer, at + LANES, penalty + load(stored, place + cell))
        _end(state, along, step)


@cpu_kernel(inline=True)
def _go_left(
    pair: _Pair,
    y: int,
    first: int,
    end: int,
    sense: int,
    state: np.ndarray,
    buffer: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Take the leftward and the other vertical path through a block, and sum all four."""
    pitch, along = len(pair.barred), len(state) - 2
    for x in range(end - 1, first - 1, -1):
        leftward = _begin(pair, state, along, _jump(pair.jumps, len(pair.slants), 0, y, x + 1, 1))
        vertical = _begin(pair, state, x, _jump(pair.jumps, 0, 0, y, x, sense))
        place, tag = (x - first) * (LANES + pitch) + LANES, splat(np.uint16(x - first))
        for cell in range(0, pitch, LANES):
            at = 2 * (x * pitch + cell)
            cost = load(buffer, at)
            leftward, one = _advance(state, leftward, cell, cost)
            vertical, other = _advance(state, vertical, cell, cost)
            cost += cost
            total = widen(cost + cost) + widen(load(buffer, at + LANES)) + widen(one + other)
            store(sums, place + cell, total << splat(_TAG_BITS) | tag)
        _end(state, along, leftward)
        _end(state, x, vertical)


@cpu_kernel(inline=True)
def _add_diagonal(
    pair: _Pair,
    slant: int,
    y: int,
    first: int,
    end: int,
    sense: int,
    state: np.ndarray,
    stored: np.ndarray,
    buffer: np.ndarray,
    sums: np.ndarray,
) -> None:
    (height, width), pitch, dx = pair.words.shape, len(pair.barred), pair.slants[slant]
    for x in range(end - 1, first - 1, -1):
        line = slant * width + (x - dx * y) % width
        step = _begin(pair, state, line, _jump(pair.jumps, slant, dx, y, x, sense))
        place, at = (
            ((slant * height + y) * width + x) * pitch,
            (x - first) * (LANES + pitch) + LANES,
        )
        for cell in range(0, pitch, LANES):
            cost = load(buffer, 2 * (x * pitch + cell))
            step, penalty = _advance(state, step, cell, cost)
            prefetch(stored, place + cell - _AHEAD)
            both = widen(cost + cost) + widen(penalty + load(stored, place + cell))
            store(sums, at + cell, load(sums, at + cell) + (both << splat(_TAG_BITS)))
        _end(state, line, step)
