"""The fused refiner on the CPU, a row of quads at a time, so that its features stay in the cache.

The output layers need the features again. They are kept in 16-bit fixed point, which halves the
traffic, and for logarithms is finer than the GPU's float16. The candidates' offsets follow them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo.models.learned.accelerated.candidates_cpu import CANDIDATES, SLOTS, describe_row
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
    to_estimate,
)
from stereo.models.learned.networks import QUAD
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

_FEATURES, _HEAD = FEATURES * SLOTS, SLOTS + TAIL
_KEPT = _FEATURES + 2 * SLOTS  # In int16, of which an offset takes two.
_AHEAD = 4 * _KEPT
_UNIT, _MOST = np.float32(2**12), np.float32(2**15 - 1)
_LOG2_E, _LEAST_EXPONENT = np.float32(np.log2(np.e)), np.float32(-60)


def pack_layers(
    stem: Tensor, stem_bias: Tensor, double_up: Tensor, head: Tensor, head_bias: Tensor
) -> list[Tensor] | None:
    if len(stem) % WIDTH or stem.dtype != torch.float32:
        return None
    by_feature = stem.unflatten(1, (SLOTS, FEATURES)).mT.flatten(1)
    head_bias = head_bias.clone()
    head_bias[CANDIDATES] = -torch.inf  # The last slot is no candidate.
    return [pack_panels(by_feature), stem_bias, *map(pack_panels, (double_up, head)), head_bias]


def run_input(
    shape: torch.Size, layers: list[Tensor], tensors: list[Tensor | None], numbers: list[int]
) -> tuple[Tensor, Tensor]:
    (batch, height, width), channels = shape, len(layers[1])
    quads, rows = (batch, height // 2, width // 2), batch * height // 2
    kept, full = recycled((*quads, QUAD, _KEPT), torch.int16), recycled((*quads, QUAD * channels))
    outputs = kept.view(rows, -1, _KEPT), full.view(rows, -1, channels)
    parallel_for(_input_rows, rows, *outputs, *layers, *tensors, *numbers)
    return kept, full


def run_output(
    inputs: Sequence[Tensor], layers: list[Tensor], radius: float, disparities: range
) -> Tensor:
    _, proposals, *by_quad = inputs
    kept, full, state = (tensor.flatten(0, 1).flatten(2) for tensor in by_quad)
    raw = proposals.new_empty((3, *proposals.shape[1:]))
    others = np.float32(radius), proposals[0].flatten(0, 1), raw.flatten(1, 2)
    parallel_for(_output_rows, len(full), kept, full, state, *layers, *others)
    return to_estimate(raw, disparities)


def _input_rows(
    start: int,
    stop: int,
    kept: np.ndarray,
    full: np.ndarray,
    stem: np.ndarray,
    bias: np.ndarray,
    *evidence: Any,
) -> None:
    pixels = full.shape[1]
    features, offsets = scratch_floats((pixels, FEATURES, SLOTS), (pixels, SLOTS))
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
    merged, heads = scratch_floats(full.shape[1:], (pixels, _HEAD))
    for row in range(start, stop):
        linear(state[row], double_up, None, full[row], merged)
        linear(merged.reshape(pixels, -1), head, bias, None, heads, relu=False)
        _select(row, heads, kept[row], kept[row].view(np.float32), *others)


@cpu_kernel()
def _keep(features: np.ndarray, offsets: np.ndarray, kept: np.ndarray, floats: np.ndarray) -> None:
    for pixel in range(len(kept)):
        for at in range(0, _FEATURES, WIDTH):
            fixed = min(max(_UNIT * load(features, pixel * _FEATURES + at), -_MOST), _MOST)
            prefetch(kept, pixel * _KEPT + at + _AHEAD)
            store(kept, pixel * _KEPT + at, fixed)
        for at in range(0, SLOTS, WIDTH):
            store(floats, (pixel * _KEPT + _FEATURES) // 2 + at, load(offsets, pixel * SLOTS + at))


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
    for pixel in range(len(heads)):
        low = _logits(heads, pixel * _HEAD, kept, pixel * _KEPT, np.intp(0))
        high = _logits(heads, pixel * _HEAD, kept, pixel * _KEPT, np.intp(WIDTH))
        highest, at = max_lane(max(low, high)), (pixel * _KEPT + _FEATURES) // 2
        low_moves, high_moves = load(floats, at), load(floats, at + WIDTH)
        low_mode = where(low == highest, low_moves, -np.inf)
        mode = max_lane(max(low_mode, where(high == highest, high_moves, -np.inf)))
        low = exp2(max(_LOG2_E * (low - highest), _LEAST_EXPONENT))
        high = exp2(max(_LOG2_E * (high - highest), _LEAST_EXPONENT))
        low = where(splat(radius) < magnitude(low_moves - mode), 0, low)
        high = where(splat(radius) < magnitude(high_moves - mode), 0, high)
        move = sum_lanes(low * low_moves + high * high_moves) / sum_lanes(low + high)
        y, x = 2 * row + pixel // 2 % 2, pixel // QUAD * 2 + pixel % 2
        output[0, y, x] = current[y, x] + (move + RESIDUAL_SCALE * heads[pixel, SLOTS + RESIDUAL])
        output[1, y, x] = heads[pixel, SLOTS + CONFIDENCE]
        output[2, y, x] = heads[pixel, SLOTS + UNCERTAINTY]


@cpu_kernel(inline=True)
def _logits(heads: np.ndarray, head: int, kept: np.ndarray, first: int, slot: int) -> Any:
    total = _UNIT * load(heads, head + slot)
    for feature in range(FEATURES):
        prefetch(kept, first + _AHEAD + feature * SLOTS + 4 * slot)
        keys = load(kept, first + feature * SLOTS + slot)
        total += load_one(heads, head + SLOTS + MAGNITUDE_QUERY + feature) * magnitude(keys)
        if feature < SIGNED_FEATURES:
            total += load_one(heads, head + SLOTS + SIGNED_QUERY + feature) * keys
    return total * (1 / _UNIT)
