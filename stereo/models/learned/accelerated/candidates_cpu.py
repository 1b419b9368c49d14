"""`describe_candidates` in Numba, a row of quads at a time. A pixel's slots fill whole vectors."""

from typing import Any

import numpy as np

from stereo.models.learned.candidates import FEATURES, MOST_COST
from stereo.models.learned.config import Gains
from stereo.models.learned.evidence import Map
from stereo.models.learned.networks import QUAD
from stereo.runtime.cpu.floats import (
    WIDTH,
    copysign,
    load,
    load_one,
    load_pairs,
    log2,
    magnitude,
    store,
    sum_lanes,
    truncate,
    where,
)
from stereo.runtime.cpu.kernel import cpu_kernel
from stereo.runtime.cpu.memory import scratch_floats
from stereo.runtime.cpu.vectors import prefetch

_OFFSET, _VIEW, _PHOTO, _COST, _TOTAL, _STEP = Gains()
# For each feature but the last, which has no logarithm: without a volume, and with one.
_GAINS = np.array(
    [[_OFFSET, _VIEW, _PHOTO, _COST, g, _TOTAL, _STEP] for g in (_PHOTO, _TOTAL)], "f4"
)
_HALF_LOG_2, _HUGE, _MOST_COST = map(np.float32, (np.log(2) / 2, 1e30, MOST_COST))
_RUN, _AHEAD = 16, 2  # Pixels: whose features stay in the first cache, and to prefetch.
_BRIGHTER_BY, _RIGHT_WINNER, _LOWEST, _COARSE_LOWEST = map(int, Map)
_RIGHT = 3  # The right view's first plane.


def describe_rows(
    start: int, stop: int, features: np.ndarray, offsets: np.ndarray, *inputs: Any
) -> None:
    pixels, slots = features.shape[1], offsets.shape[2] + 1
    by_feature, by_slot = scratch_floats((pixels, FEATURES, slots), (pixels, slots))
    for row in range(start, stop):
        describe_row(row, by_feature, by_slot, *inputs)
        features[row] = by_feature.swapaxes(1, 2).reshape(pixels, -1)
        offsets[row] = by_slot[:, :-1]


def describe_row(row: int, features: np.ndarray, offsets: np.ndarray, *inputs: Any) -> None:
    """A row of quads, counted through the batch.

    Features are (2 W, 8, slots), and offsets (2 W, slots). `inputs` are those of `kernel_inputs`.
    """
    *maps, costs, totals, coarse_totals = inputs[:9]
    # An empty array stands for none, which would have Numba compile everything a second time.
    totals = coarse_totals[:0] if totals is None else totals
    _describe_row(row, features, offsets, *maps, costs, totals, coarse_totals, *inputs[9:])


@cpu_kernel()
def _describe_row(
    row: int,
    features: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    proposals: np.ndarray,
    confidences: np.ndarray,
    views: np.ndarray,
    maps: np.ndarray,
    planes: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
    coarse_totals: np.ndarray,
    disp_min: int,
    count: int,
    coarse_min: int,
    coarse_count: int,
    coarse_shift: int,
    slots: int,
) -> None:
    _, batch, height, width = proposals.shape
    plane, pitch, has_volume = batch * height * width, costs.shape[3], len(totals) > 0
    ceiling, to_coarse = _MOST_COST - np.float32(1), np.float32(1 / (1 << coarse_shift))
    for member in range(2):
        line = (2 * row + member) * width
        coarse_line = ((2 * row + member) >> coarse_shift) * (width >> coarse_shift)
        _read_origins(2 * row + member, table, proposals, confidences, views, features)
        for x in range(width):
            pixel, place = line + x, _place(member, x)
            first = place * FEATURES * slots
            coarse_cell = (coarse_line + (x >> coarse_shift)) * coarse_totals.shape[3]
            if has_volume:
                for ahead in range(0, pitch, WIDTH):
                    prefetch(costs, (pixel + _AHEAD) * pitch + ahead)
                    prefetch(totals, (pixel + _AHEAD) * pitch + ahead)
            else:
                _multiply_descriptors(costs, pixel, plane + line, x, width, features, place)
            for slot in range(0, slots, WIDTH):
                at = first + slot
                disparity = load(features, at)
                offset = disparity - load_one(proposals, pixel)
                store(offsets, place * slots + slot, offset)
                store(features, at, offset)

                partner = x - disparity
                in_frame = partner == min(max(partner, 0), width - 1)
                seen = _sample(maps, _RIGHT_WINNER * plane + line, width, partner, _HUGE)
                right = _sample(views, _RIGHT * plane + line, width, partner, _HUGE)
                left = load_one(views, pixel) - load_one(maps, _BRIGHTER_BY * plane + pixel)
                store(features, at + slots, where(in_frame, seen - disparity, 0))
                store(features, at + 2 * slots, where(in_frame, left - right, 0))

                if has_volume:
                    cell, lowest = disparity - disp_min, load_one(maps, _LOWEST * plane + pixel)
                    cost = _sample(costs, pixel * pitch, count, cell, ceiling) + 1
                    second_opinion = _sample(totals, pixel * pitch, count, cell, _HUGE) - lowest
                else:
                    cost = where(in_frame, load(features, at + 3 * slots), _MOST_COST)
                    blue = _sample(views, (_RIGHT + 1) * plane + line, width, partner, _HUGE)
                    red = _sample(views, (_RIGHT + 2) * plane + line, width, partner, _HUGE)
                    blue = blue - load_one(views, plane + pixel)
                    red = red - load_one(views, 2 * plane + pixel)
                    second_opinion = where(in_frame, magnitude(blue) + magnitude(red), 0)
                store(features, at + 3 * slots, cost)
                store(features, at + 4 * slots, second_opinion)

                cell = to_coarse * disparity - coarse_min
                total = _sample(coarse_totals, coarse_cell, coarse_count, cell, _HUGE)
                total = total - load_one(maps, _COARSE_LOWEST * plane + pixel)
                store(features, at + 5 * slots, total)
            _squash(features, first, int(has_volume))
            offsets[place, slots - 1] = 0
            for feature in range(FEATURES):
                features[place, feature, slots - 1] = load_one(planes, pixel * FEATURES + feature)


@cpu_kernel(inline=True)
def _place(member: int, x: int) -> np.uintp:
    """Where a pixel of the upper (0) or lower (1) line lies in a row of quads."""
    return np.uintp((x >> 1) * QUAD + 2 * member + (x & 1))


@cpu_kernel(inline=True)
def _read_origins(
    line: int,
    table: np.ndarray,
    proposals: np.ndarray,
    confidences: np.ndarray,
    views: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill in the last two features, and put each candidate's disparity where the first will be."""
    _, batch, height, width = proposals.shape
    plane, top, member = batch * height * width, line // height * height, line % 2
    for first in range(0, width, _RUN):
        for k in range(len(table)):
            source, dx = table[k, 0] * plane, table[k, 1]
            start = min(max(line + table[k, 2], top), top + height - 1) * width
            added, slot = np.float32(0.5 * table[k, 3]), np.uintp(k)
            for x in range(first, min(first + _RUN, width)):
                origin, place = start + min(max(x + dx, 0), width - 1), _place(member, x)
                step = np.float32(0)
                for colour in range(_RIGHT):
                    own = load_one(views, colour * plane + line * width + x)
                    step += abs(load_one(views, colour * plane + origin) - own)
                features[place, 0, slot] = load_one(proposals, source + origin) + added
                features[place, 6, slot] = step
                features[place, 7, slot] = load_one(confidences, source + origin)
    for x in range(width):
        features[_place(member, x), 0, len(table)] = 0


@cpu_kernel(inline=True)
def _multiply_descriptors(
    descriptors: np.ndarray,
    pixel: int,
    other_line: int,
    x: int,
    width: int,
    features: np.ndarray,
    place: np.uintp,
) -> None:
    """Put 1 - cosine where the fourth feature will be. A descriptor is two vectors."""
    low, high = load(descriptors, 2 * WIDTH * pixel), load(descriptors, 2 * WIDTH * pixel + WIDTH)
    last = np.float32(width - 1)
    for slot in range(features.shape[2]):
        partner = np.float32(x) - features[place, 0, slot]
        partner = min(partner, last) if partner > 0 else np.float32(0)
        column = min(int(partner), width - 2)
        at, share = 2 * WIDTH * (other_line + column), partner - np.float32(column)
        before = low * load(descriptors, at) + high * load(descriptors, at + WIDTH)
        after = low * load(descriptors, at + 2 * WIDTH) + high * load(descriptors, at + 3 * WIDTH)
        cosine = sum_lanes(before + share * (after - before))
        features[place, 3, slot] = min(np.float32(1) - cosine, _MOST_COST)


@cpu_kernel(inline=True)
def _sample(array: np.ndarray, first: int, count: int, position: Any, ceiling: float) -> Any:
    """Interpolate among the `count` elements from a flat index on, each cut off at `ceiling`."""
    position = min(max(position, 0), count - 1)  # In this order, NaN becomes 0.
    whole = min(truncate(position), max(count - 2, 0))
    before, after = load_pairs(array, first, whole)
    before, after = min(before, ceiling), min(after, ceiling)
    return before + (position - whole) * (after - before)


@cpu_kernel(inline=True)
def _squash(features: np.ndarray, first: int, has_volume: int) -> None:
    """In place, sign(v) log(1 + gain |v|) / 2."""
    slots = features.shape[2]
    for slot in range(first, first + slots, WIDTH):
        for feature in range(FEATURES - 1):
            values = load(features, slot + feature * slots)
            size = log2(1 + _GAINS[has_volume, feature] * magnitude(values)) * _HALF_LOG_2
            store(features, slot + feature * slots, copysign(size, values))
