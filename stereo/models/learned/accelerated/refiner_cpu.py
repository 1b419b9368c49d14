"""The fused refiner on the CPU, a row of quads at a time, so that its features stay in the cache.

The output layers need the features again. They are kept in 16-bit fixed point, which halves the
traffic, and for logarithms is finer than the GPU's float16. The candidates' offsets follow them.
"""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from stereo.models.learned.accelerated.candidates_cpu import describe_row
from stereo.models.learned.candidates import (
    CONFIDENCE,
    FEATURES,
    MAGNITUDE_QUERY,
    RESIDUAL,
    RESIDUAL_SCALE,
    SIGNED_FEATURES,
    SIGNED_QUERY,
    TAIL,
    UNCERTAINTY,
)
from stereo.models.learned.networks import QUAD, Refiner
from stereo.runtime.cpu.floats import (
    WIDTH,
    exp2,
    load,
    load_one,
    magnitude,
    max_lane,
    splat,
    store,
    sum_lanes,
    where,
)
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.matmul import linear, pack_panels
from stereo.runtime.cpu.memory import recycled, scratch_floats
from stereo.runtime.cpu.vectors import prefetch

_KEPT = FEATURES + 2  # int16 for each slot, of which its offset takes two.
_AHEAD = 1280  # int16, to prefetch.
_UNIT, _MOST = np.float32(2**12), np.float32(2**15 - 1)
_LOG2_E, _LEAST_EXPONENT = np.float32(np.log2(np.e)), np.float32(-60)


def pack(refiner: Refiner) -> list[Tensor] | None:
    stem, double_up = (layer.weight.flatten(1) for layer in (refiner.stem, refiner.double_up))
    if len(stem) % WIDTH or stem.dtype != torch.float32:
        return None
    by_feature, head_bias = (
        stem.unflatten(1, (-1, FEATURES)).mT.flatten(1),
        refiner.head.bias.clone(),
    )
    head_bias[-TAIL - 1] = -torch.inf  # The last slot is no candidate.
    panels = map(pack_panels, (by_feature, double_up, refiner.head.weight))
    return [next(panels), cast(Tensor, refiner.stem.bias), *panels, head_bias]


def refine(
    refiner: Refiner,
    layers: list[Tensor],
    proposals: Tensor,
    inputs: tuple[list[Tensor | None], list[int]],
    state: Tensor | None,
    radius: float,
) -> tuple[Tensor, Tensor]:
    """What `to_estimate` takes, and the next state. `inputs` are from `kernel_inputs`."""
    _, batch, height, width = proposals.shape
    rows, channels, slots = batch * height // 2, refiner.stem.out_channels, len(refiner.table) + 1
    kept = recycled((rows, 2 * width, _KEPT * slots), torch.int16)
    full = recycled((rows, 2 * width, channels))
    parallel_for(_input_rows, rows, kept, full, *layers[:2], *inputs[0], *inputs[1])
    state = refiner.next_state(full.view(batch, height // 2, width // 2, -1), state)

    raw = proposals.new_empty((3, batch, height, width))
    by_quad = full.view(rows, width // 2, -1), state.contiguous().flatten(0, 1)
    others = np.float32(radius), proposals[0].flatten(0, 1), raw.flatten(1, 2)
    parallel_for(_output_rows, rows, kept, *by_quad, *layers[2:], *others)
    return raw, state


def _input_rows(
    start: int,
    stop: int,
    kept: np.ndarray,
    full: np.ndarray,
    stem: np.ndarray,
    bias: np.ndarray,
    *evidence: Any,
) -> None:
    pixels, slots = full.shape[1], kept.shape[2] // _KEPT
    features, offsets = scratch_floats((pixels, FEATURES, slots), (pixels, slots))
    for row in range(start, stop):
        describe_row(row, features, offsets, *evidence)
        linear(features.reshape(pixels, -1), stem, bias, None, full[row])
        _keep(features, offsets, kept[row], kept[row].view(np.float32))


def _output_rows(
    start: int,
    stop: int,
    kept: np.ndarray,
    full: np.ndarray,
    state: np.ndarray,
    double_up: np.ndarray,
    head: np.ndarray,
    bias: np.ndarray,
    *others: Any,
) -> None:
    pixels = QUAD * full.shape[1]
    merged, heads = scratch_floats(full.shape[1:], (pixels, len(bias)))
    for row in range(start, stop):
        linear(state[row], double_up, None, full[row], merged)
        linear(merged.reshape(pixels, -1), head, bias, None, heads, relu=False)
        _select(row, heads, kept[row], kept[row].view(np.float32), *others)


@cpu_kernel()
def _keep(features: np.ndarray, offsets: np.ndarray, kept: np.ndarray, floats: np.ndarray) -> None:
    slots = offsets.shape[1]
    for pixel in range(len(kept)):
        first = pixel * _KEPT * slots
        for at in range(0, FEATURES * slots, WIDTH):
            fixed = _UNIT * load(features, pixel * FEATURES * slots + at)
            prefetch(kept, first + at + _AHEAD)
            store(kept, first + at, min(max(fixed, -_MOST), _MOST))
        for at in range(0, slots, WIDTH):
            store(floats, (first + FEATURES * slots) // 2 + at, load(offsets, pixel * slots + at))


@cpu_kernel()
def _select(
    row: int,
    heads: np.ndarray,
    kept: np.ndarray,
    floats: np.ndarray,
    radius: float,
    current: np.ndarray,
    output: np.ndarray,
) -> None:
    """Fills in what `to_estimate` takes."""
    slots = heads.shape[1] - TAIL
    for pixel in range(len(heads)):
        at = (pixel * _KEPT + FEATURES) * slots // 2
        low, low_moves = _logits(heads, kept, pixel, np.intp(0)), load(floats, at)
        high, high_moves = splat(-np.inf), splat(0)
        if slots > WIDTH:
            high, high_moves = _logits(heads, kept, pixel, np.intp(WIDTH)), load(floats, at + WIDTH)
        highest = max_lane(max(low, high))
        low_mode = where(low == highest, low_moves, -np.inf)
        mode = max_lane(max(low_mode, where(high == highest, high_moves, -np.inf)))
        low = exp2(max(_LOG2_E * (low - highest), _LEAST_EXPONENT))
        high = exp2(max(_LOG2_E * (high - highest), _LEAST_EXPONENT))
        low = where(splat(radius) < magnitude(low_moves - mode), 0, low)
        high = where(splat(radius) < magnitude(high_moves - mode), 0, high)
        move = sum_lanes(low * low_moves + high * high_moves) / sum_lanes(low + high)
        y, x = 2 * row + pixel // 2 % 2, pixel // QUAD * 2 + pixel % 2
        output[0, y, x] = current[y, x] + (move + RESIDUAL_SCALE * heads[pixel, slots + RESIDUAL])
        output[1, y, x] = heads[pixel, slots + CONFIDENCE]
        output[2, y, x] = heads[pixel, slots + UNCERTAINTY]


@cpu_kernel(inline=True)
def _logits(heads: np.ndarray, kept: np.ndarray, pixel: int, slot: int) -> Any:
    slots = heads.shape[1] - TAIL
    head, first = pixel * (slots + TAIL), pixel * _KEPT * slots
    total = _UNIT * load(heads, head + slot)
    for feature in range(FEATURES):
        prefetch(kept, first + _AHEAD + feature * slots + 4 * slot)
        keys = load(kept, first + feature * slots + slot)
        total += load_one(heads, head + slots + MAGNITUDE_QUERY + feature) * magnitude(keys)
        if feature < SIGNED_FEATURES:
            total += load_one(heads, head + slots + SIGNED_QUERY + feature) * keys
    return total * (1 / _UNIT)
