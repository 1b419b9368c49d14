"""`describe_candidates` in Numba, a line at a time. A vector is a span of 16 neighbouring pixels.

Each step goes through all of a span's candidates before the next begins. In such short loops a CPU
works on several candidates at once, and does not wait for each one's scattered reads.
"""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from stereo.models.learned.accelerated.maps_cpu import squashed
from stereo.models.learned.candidates import FEATURES, MOST_COST
from stereo.models.learned.config import Gains
from stereo.models.learned.evidence import Map
from stereo.runtime.cpu.floats import (
    WIDTH,
    lane_numbers,
    load,
    load_fours,
    load_one,
    load_pairs,
    magnitude,
    splat,
    store,
    store_fours,
    truncate,
    where,
)
from stereo.runtime.cpu.kernel import cpu_kernel
from stereo.runtime.cpu.memory import scratch_floats
from stereo.runtime.cpu.vectors import prefetch
from stereo.runtime.cuda.kernel import ceil_div

# `select_candidates` needs the features again. They are kept in 16-bit fixed point, which halves
# the traffic, and for logarithms is finer than the GPU's float16.
UNIT, _MOST_FIXED = np.float32(2**12), np.float32(2**15 - 1)
# Where the notes on a candidate have each of their vectors: its features, and what they come from.
_OFFSET, _VIEW, _PHOTO, _COST, _SECOND, _COARSE, _STEP, _CONFIDENCE = range(0, 8 * WIDTH, WIDTH)
_DISPARITY, _COLUMN, _SHARE, _IN_FRAME, _NOTES = range(8 * WIDTH, 13 * WIDTH, WIDTH)
# For each feature but the last, which has no logarithm: without a volume, and with one.
_GAINS = np.array(
    [[*Gains()[:4], second, *Gains()[4:]] for second in (Gains().photometric, Gains().total)], "f4"
)
_HUGE, _MOST_COST = np.float32(1e30), np.float32(MOST_COST)
_BRIGHTER_BY, _RIGHT_WINNER, _LOWEST, _COARSE_LOWEST = map(int, Map)
_RIGHT = 3  # The right view's first plane.

Span = tuple[int, int]  # Its line, counted through the batch, and its first column.


class Inputs(NamedTuple):
    """What `kernel_inputs` gives, as Numba takes it."""

    table: np.ndarray
    proposals: np.ndarray
    confidences: np.ndarray
    views: np.ndarray
    maps: np.ndarray
    planes: np.ndarray
    costs: np.ndarray
    """With no volume, the descriptors instead."""
    totals: np.ndarray
    """Empty if there is no volume. None would have Numba compile everything a second time."""
    coarse_totals: np.ndarray
    disp_min: int
    disp_count: int
    coarse_min: int
    coarse_count: int
    coarse_shift: int
    slots: int


def as_inputs(tensors: list[Tensor | None], numbers: list[int]) -> Inputs:
    none = np.empty((0, 0, 0, 0), np.float32)
    arrays: list[Any] = [none if each is None else each.detach().numpy() for each in tensors]
    return Inputs._make(arrays + numbers)


def kept_shapes(given: Inputs) -> list[tuple[int, ...]]:
    """Of a line's features in fixed point, and its offsets: by span, candidate and then pixel."""
    spans, count = ceil_div(given.views.shape[3], WIDTH), len(given.table)
    return [(spans, count, FEATURES, WIDTH), (spans, count, WIDTH)]


def scratch_shapes(given: Inputs) -> list[tuple[int, ...]]:
    """Of a line's features by pixel, and of what `describe_line` needs for itself."""
    pixels = ceil_div(given.views.shape[3], WIDTH) * WIDTH
    return [(pixels, given.slots * FEATURES), (2, given.slots, WIDTH * WIDTH)]


def describe_lines(
    start: int, stop: int, given: Inputs, features: np.ndarray, offsets: np.ndarray
) -> None:
    """Fills the two results of `describe_candidates`, given as (B H / 2, W / 2, 2, 2, ...)."""
    fixed, by_span = map(np.empty, kept_shapes(given), (np.int16, np.float32))
    by_pixel, scratch = scratch_floats(*scratch_shapes(given))
    for line in range(start, stop):
        describe_line(line, given, by_pixel, scratch, fixed, by_span)
        for whole, part in ((features, by_pixel), (offsets, by_span.swapaxes(1, 2))):
            whole[line // 2, :, line % 2] = part.reshape(-1, 2, whole.shape[4])[: whole.shape[1]]


@cpu_kernel()
def describe_line(
    line: int,
    given: Inputs,
    features: np.ndarray,
    scratch: np.ndarray,
    fixed: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Fills a line's `features`, `fixed` and `offsets`.

    The steps leave their results in `notes`, twelve vectors for each of the span's candidates.
    Any of them may overwrite the `buffer`.
    """
    notes, buffer = scratch[0], scratch[1]
    width, count, depth = given.views.shape[3], len(given.table), features.shape[1]
    has_volume = int(len(given.totals) > 0)
    for x in range(0, width, WIDTH):
        # Past the line's end, lanes repeat its last pixel.
        span, lanes = (line, x), min(lane_numbers(), width - 1 - x)
        _read_origins(given, span, lanes, notes, buffer)
        _compare_views(given, span, notes, buffer)
        if has_volume:
            _sample_volumes(given, span, lanes, notes, buffer)
        else:
            _multiply_descriptors(given, span, notes, buffer)
            _compare_colours(given, span, notes, buffer)
        _sample_coarse_totals(given, span, lanes, notes, buffer)

        for k in range(count):
            store(offsets, x * count + k * WIDTH, load(notes, k * _NOTES + _OFFSET))
            for feature in range(FEATURES - 1):
                at = k * _NOTES + feature * WIDTH
                store(notes, at, squashed(load(notes, at), _GAINS[has_volume, feature]))
        for k in range(count):
            for feature in range(FEATURES):
                scaled = UNIT * load(notes, k * _NOTES + feature * WIDTH)
                at = x * count * FEATURES + (k * FEATURES + feature) * WIDTH
                store(fixed, at, min(max(scaled, -_MOST_FIXED), _MOST_FIXED))
            for feature in range(0, FEATURES, 4):
                at = k * _NOTES + feature * WIDTH
                a, b = load(notes, at), load(notes, at + WIDTH)
                c, d = load(notes, at + 2 * WIDTH), load(notes, at + 3 * WIDTH)
                store_fours(features, x * depth + k * FEATURES + feature, depth, (a, b, c, d))

    for x in range(width):
        for plane in range(FEATURES):
            value = load_one(given.planes, (line * width + x) * FEATURES + plane)
            features[np.uintp(x), np.uintp(depth - FEATURES + plane)] = value


@cpu_kernel(inline=True)
def _read_origins(
    given: Inputs, span: Span, lanes: Any, notes: np.ndarray, buffer: np.ndarray
) -> None:
    """What each candidate brings from the pixel that it is read at, and where its partner lies."""
    (line, x), table, (_, _, height, width) = span, given.table, given.views.shape
    current, top = _read(given.proposals, 0, span, buffer), line // height * height
    grey, blue = _read(given.views, 0, span, buffer), _read(given.views, 1, span, buffer)
    red = _read(given.views, 2, span, buffer)
    for k in range(len(table)):
        origin = min(max(line + table[k, 2], top), top + height - 1), x + table[k, 1]
        disparity = _read(given.proposals, table[k, 0], origin, buffer) + 0.5 * table[k, 3]
        step = magnitude(_read(given.views, 0, origin, buffer) - grey)
        step += magnitude(_read(given.views, 1, origin, buffer) - blue)
        step += magnitude(_read(given.views, 2, origin, buffer) - red)
        at, partner = k * _NOTES, lanes + x - disparity
        column, share = _between(partner, width)
        store(notes, at + _OFFSET, disparity - current)
        store(notes, at + _STEP, step)
        store(notes, at + _CONFIDENCE, _read(given.confidences, table[k, 0], origin, buffer))
        store(notes, at + _DISPARITY, disparity)
        store(notes, at + _COLUMN, column)
        store(notes, at + _SHARE, share)
        store(notes, at + _IN_FRAME, where(partner == min(max(partner, 0), width - 1), 1, 0))


@cpu_kernel(inline=True)
def _compare_views(given: Inputs, span: Span, notes: np.ndarray, buffer: np.ndarray) -> None:
    grey = _read(given.views, 0, span, buffer) - _read(given.maps, _BRIGHTER_BY, span, buffer)
    for at in range(0, len(given.table) * _NOTES, _NOTES):
        in_frame, disparity = load(notes, at + _IN_FRAME), load(notes, at + _DISPARITY)
        seen = _at_partner(given.maps, _RIGHT_WINNER, span, notes, at)
        error = grey - _at_partner(given.views, _RIGHT, span, notes, at)
        store(notes, at + _VIEW, in_frame * (seen - disparity))
        store(notes, at + _PHOTO, in_frame * error)


@cpu_kernel(inline=True)
def _compare_colours(given: Inputs, span: Span, notes: np.ndarray, buffer: np.ndarray) -> None:
    blue, red = _read(given.views, 1, span, buffer), _read(given.views, 2, span, buffer)
    for at in range(0, len(given.table) * _NOTES, _NOTES):
        error = magnitude(_at_partner(given.views, _RIGHT + 1, span, notes, at) - blue)
        error += magnitude(_at_partner(given.views, _RIGHT + 2, span, notes, at) - red)
        store(notes, at + _SECOND, load(notes, at + _IN_FRAME) * error)


@cpu_kernel(inline=True)
def _multiply_descriptors(given: Inputs, span: Span, notes: np.ndarray, buffer: np.ndarray) -> None:
    """The cost is 1 - cosine. A descriptor is two vectors."""
    (line, x), vectors, (_, batch, height, width) = span, given.costs, given.views.shape
    to_right = 2 * WIDTH * batch * height * width
    for lane in range(WIDTH):
        own = 2 * WIDTH * (line * width + min(x + lane, width - 1))
        low, high = load(vectors, own), load(vectors, own + WIDTH)
        for ahead in (own, own + WIDTH, own + to_right, own + to_right + WIDTH):
            prefetch(vectors, ahead + 2 * WIDTH * WIDTH)
        for k in range(len(given.table)):
            column = int(load_one(notes, k * _NOTES + _COLUMN + lane))
            at = to_right + 2 * WIDTH * (line * width + column)
            before = low * load(vectors, at) + high * load(vectors, at + WIDTH)
            after = low * load(vectors, at + 2 * WIDTH) + high * load(vectors, at + 3 * WIDTH)
            share = load_one(notes, k * _NOTES + _SHARE + lane)
            store(buffer, (k * WIDTH + lane) * WIDTH, before + share * (after - before))
    for k in range(len(given.table)):
        cosine, at = splat(0), k * _NOTES
        for first in range(0, WIDTH, 4):
            a, b, c, d = load_fours(buffer, k * WIDTH * WIDTH + first, WIDTH)
            cosine += (a + b) + (c + d)
        cost = min(1 - cosine, _MOST_COST)
        store(notes, at + _COST, where(load(notes, at + _IN_FRAME) == 1, cost, _MOST_COST))


@cpu_kernel(inline=True)
def _sample_volumes(
    given: Inputs, span: Span, lanes: Any, notes: np.ndarray, buffer: np.ndarray
) -> None:
    (line, x), (_, _, width, pitch) = span, given.totals.shape
    first, lowest = (line * width + x) * pitch, _read(given.maps, _LOWEST, span, buffer)
    for at in range(0, len(given.table) * _NOTES, _NOTES):
        cell, share = _between(load(notes, at + _DISPARITY) - given.disp_min, given.disp_count)
        cell += lanes * pitch
        store(notes, at + _COST, 1 + _sample(given.costs, first, cell, share, _MOST_COST - 1))
        store(notes, at + _SECOND, _sample(given.totals, first, cell, share, _HUGE) - lowest)


@cpu_kernel(inline=True)
def _sample_coarse_totals(
    given: Inputs, span: Span, lanes: Any, notes: np.ndarray, buffer: np.ndarray
) -> None:
    (line, x), shift, (_, _, width, pitch) = span, given.coarse_shift, given.coarse_totals.shape
    first, to_coarse = ((line >> shift) * width + (x >> shift)) * pitch, 1 / (1 << shift)
    rows, lowest = truncate(to_coarse * lanes), _read(given.maps, _COARSE_LOWEST, span, buffer)
    for at in range(0, len(given.table) * _NOTES, _NOTES):
        position = to_coarse * load(notes, at + _DISPARITY) - given.coarse_min
        cell, share = _between(position, given.coarse_count)
        total = _sample(given.coarse_totals, first, rows * pitch + cell, share, _HUGE)
        store(notes, at + _COARSE, total - lowest)


@cpu_kernel(inline=True)
def _read(maps: np.ndarray, plane: int, span: Span, buffer: np.ndarray) -> Any:
    """A span of one of the maps (K, B, H, W). The ends of a line repeat."""
    (line, x), (_, batch, height, width) = span, maps.shape
    first = (plane * batch * height + line) * width
    if 0 <= x <= width - WIDTH:
        return load(maps, first + x)
    for lane in range(min(WIDTH, len(buffer))):  # With a fixed count, LLVM would unroll it.
        buffer[0, np.uintp(lane)] = load_one(maps, first + min(max(x + lane, 0), width - 1))
    return load(buffer, 0)


@cpu_kernel(inline=True)
def _at_partner(maps: np.ndarray, plane: int, span: Span, notes: np.ndarray, at: int) -> Any:
    _, batch, height, width = maps.shape
    first = (plane * batch * height + span[0]) * width
    return _sample(maps, first, load(notes, at + _COLUMN), load(notes, at + _SHARE), _HUGE)


@cpu_kernel(inline=True)
def _between(position: Any, count: int) -> Any:
    """As `either_side`: the first of two neighbours among `count`, and the second one's share."""
    position = min(max(position, 0), count - 1)  # In this order, NaN becomes 0.
    whole = min(truncate(position), max(count - 2, 0))
    return whole, position - whole


@cpu_kernel(inline=True)
def _sample(array: np.ndarray, first: int, places: Any, share: Any, ceiling: float) -> Any:
    """Interpolate between the elements at `places` and the next, each cut off at `ceiling`."""
    before, after = load_pairs(array, first, places)
    before, after = min(before, ceiling), min(after, ceiling)
    return before + share * (after - before)
