"""The fused refiner on the CPU. A row of quads, which is two lines, stays in the cache."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo.models.learned.accelerated.candidates_cpu import (
    UNIT,
    Inputs,
    describe_line,
    kept_shapes,
    scratch_shapes,
)
from stereo.models.learned.accelerated.maps_cpu import blend_near_mode, transpose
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
from stereo.models.learned.features import channels_first
from stereo.models.learned.networks import Refiner
from stereo.runtime.cpu.floats import WIDTH, load, load_one, magnitude, splat, store
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.matmul import LINEAR, RELU, multiply, pack_panels
from stereo.runtime.cpu.memory import recycled, scratch_floats

_POLISHED_ROWS = 2  # At a time: few enough to stay in the cache.


class _Layers(NamedTuple):
    """`halve` and `double_up` have a matrix for each of a quad's two lines."""

    stem: np.ndarray
    stem_bias: np.ndarray
    halve: np.ndarray
    halve_bias: np.ndarray
    recall: np.ndarray
    double_up: np.ndarray
    head: np.ndarray
    head_bias: np.ndarray


def pack(refiner: Refiner) -> list[Tensor] | None:
    layers = refiner.stem, refiner.halve, refiner.recall, refiner.double_up
    stem, halve, recall, double_up = (layer.weight.flatten(1) for layer in layers)
    if len(stem) % WIDTH or len(halve) % WIDTH or stem.dtype != torch.float32:
        return None
    parts: list[Any] = [
        *(pack_panels(stem), refiner.stem.bias),
        *(pack_panels(halve.unflatten(1, (2, -1)).transpose(0, 1)), refiner.halve.bias),
        *(pack_panels(recall), pack_panels(double_up.unflatten(0, (2, -1)))),
        *(pack_panels(refiner.head.weight), refiner.head.bias),
    ]
    return parts


def refine(
    refiner: Refiner, packed: list[Tensor], given: Inputs, state: Tensor | None, radius: float
) -> tuple[Tensor, Tensor]:
    """What `to_estimate` takes, and the next state."""
    (_, batch, height, width), layers = given.views.shape, _Layers(*(a.numpy() for a in packed))
    hidden = recycled((batch, height // 2, width // 2, len(layers.halve_bias)))
    raw, rows = hidden.new_empty((3, batch, height, width)), batch * height // 2
    earlier = (hidden[:0] if state is None else state.contiguous()).flatten(0, 1)
    common, choice = (given, layers, hidden.flatten(0, 1)), (np.float32(radius), raw.flatten(1, 2))
    if refiner.u_net is None:
        parallel_for(_polish, rows, *common, earlier, *choice)
        return raw, hidden
    kept = _to_keep(rows, given, layers)
    parallel_for(_encode, rows, kept, *common, earlier)
    state = refiner.in_context(channels_first(hidden)).contiguous()
    parallel_for(_choose, rows, kept, given, layers, state.flatten(0, 1), *choice)
    return raw, state


def _to_keep(rows: int, given: Inputs, layers: _Layers) -> tuple[np.ndarray, ...]:
    """By row and line: the stem's result, and what `describe_line` gives in its `kept_shapes`."""
    shapes = (given.views.shape[3], len(layers.stem_bias)), *kept_shapes(given)
    kinds = torch.float32, torch.int16, torch.float32
    return tuple(recycled((rows, 2, *s), k).numpy() for s, k in zip(shapes, kinds, strict=True))


def _polish(start: int, stop: int, given: Inputs, layers: _Layers, hidden: Any, *rest: Any) -> None:
    """With no U-Net between the two halves of a pass, only a few rows are kept at a time."""
    kept, (earlier, *choice) = _to_keep(_POLISHED_ROWS, given, layers), rest
    for first in range(start, stop, _POLISHED_ROWS):
        part = first, min(first + _POLISHED_ROWS, stop), kept, given, layers, hidden
        _encode(*part, earlier)
        _choose(*part, *choice)


def _encode(
    start: int, stop: int, kept: Any, given: Inputs, layers: _Layers, hidden: Any, earlier: Any
) -> None:
    scratch = scratch_floats(*scratch_shapes(given), (2, *hidden.shape[1:]))
    _encode_rows(start, stop, kept, given, layers, hidden, earlier, *scratch)


def _choose(
    start: int, stop: int, kept: Any, given: Inputs, layers: _Layers, state: Any, *choice: Any
) -> None:
    """`choice` is the radius and the output."""
    (width, channels), pixels = kept[0].shape[2:], kept[1].shape[2] * WIDTH
    scratch = scratch_floats((width, channels), (pixels, len(layers.head_bias)), (3, pixels))
    scratch[1][width:] = 0  # Lanes past the line's end read these rows of the head's result.
    _choose_rows(start, stop, kept, given.proposals[0], layers, state, *choice, *scratch)


# A call from Python for each layer of each row would keep the threads waiting for the GIL.
@cpu_kernel()
def _encode_rows(
    start: int,
    stop: int,
    kept: Any,
    given: Inputs,
    layers: _Layers,
    hidden: np.ndarray,
    earlier: np.ndarray,
    features: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """From the evidence and the `earlier` state, which may be empty, to the U-Net's input."""
    (full, fixed, offsets), (_, pairs, channels) = kept, hidden.shape
    by_pair, zeros = full.reshape(len(full), 2, pairs, -1), np.zeros(channels, np.float32)
    none, upper = features[:0], sums[1]
    recalled = sums[0] if len(earlier) else none
    for row in range(start, stop):
        place = row % len(full)
        for line in range(2):
            at = place, line
            describe_line(2 * row + line, given, features, scratch, fixed[at], offsets[at])
            multiply(features[: 2 * pairs], layers.stem, layers.stem_bias, none, full[at], RELU)
        if len(earlier):
            scale = pairs // earlier.shape[1]
            multiply(earlier[row // scale], layers.recall, zeros, none, recalled, LINEAR)
            _repeat_rows(recalled, scale)
        multiply(by_pair[place, 0], layers.halve[0], zeros, recalled, upper, LINEAR)
        multiply(by_pair[place, 1], layers.halve[1], layers.halve_bias, upper, hidden[row], RELU)


@cpu_kernel()
def _choose_rows(
    start: int,
    stop: int,
    kept: Any,
    current: np.ndarray,
    layers: _Layers,
    state: np.ndarray,
    radius: float,
    output: np.ndarray,
    merged: np.ndarray,
    heads: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """From the next state to what `to_estimate` takes."""
    (full, fixed, offsets), (width, channels) = kept, merged.shape
    by_pair, pairs = full.reshape(len(full), 2, width // 2, -1), merged.reshape(width // 2, -1)
    zeros = np.zeros(2 * channels, np.float32)
    for y in range(2 * start, 2 * stop):
        at = y // 2 % len(full), y % 2
        multiply(state[y // 2], layers.double_up[y % 2], zeros, by_pair[at], pairs, RELU)
        multiply(merged, layers.head, layers.head_bias, heads[:0], heads, LINEAR)
        _select(heads, fixed[at], offsets[at], radius, chosen)
        for x in range(width):
            output[0, y, x] = load_one(current, y * width + x) + chosen[0, x]
            output[1, y, x], output[2, y, x] = chosen[1, x], chosen[2, x]


@cpu_kernel(inline=True)
def _repeat_rows(rows: np.ndarray, times: int) -> None:
    """Enlarge in place: row i becomes a copy of row i // times."""
    count, channels = rows.shape
    for row in range(count - 1 if times > 1 else 0, 0, -1):
        for at in range(0, channels, WIDTH):
            store(rows, row * channels + at, load(rows, row // times * channels + at))


@cpu_kernel()
def _select(
    heads: np.ndarray, fixed: np.ndarray, offsets: np.ndarray, radius: float, chosen: np.ndarray
) -> None:
    """`select_candidates` for a line."""
    (pixels, depth), count = heads.shape, offsets.shape[1]
    head, tail = np.empty((depth, WIDTH), np.float32), depth - TAIL
    for x in range(0, pixels, WIDTH):
        transpose(heads, x * depth, head)
        for k in range(count):
            at, logit = x * count + k * WIDTH, splat(0)
            for feature in range(FEATURES):
                key = load(fixed, at * FEATURES + feature * WIDTH)
                logit += load(head, (tail + MAGNITUDE_QUERY + feature) * WIDTH) * magnitude(key)
                if feature < SIGNED_FEATURES:
                    logit += load(head, (tail + SIGNED_QUERY + feature) * WIDTH) * key
            store(head, k * WIDTH, load(head, k * WIDTH) + logit * (1 / UNIT))
        move = blend_near_mode(head, offsets, x * count, count, radius)
        store(chosen, x, move + RESIDUAL_SCALE * load(head, (tail + RESIDUAL) * WIDTH))
        store(chosen, pixels + x, load(head, (tail + CONFIDENCE) * WIDTH))
        store(chosen, 2 * pixels + x, load(head, (tail + UNCERTAINTY) * WIDTH))
