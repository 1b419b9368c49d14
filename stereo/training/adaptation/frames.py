"""Which of a recording's or a camera's frames are adapted to."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from stereo._utils.concurrency import stop_requests
from stereo.errors import InputError
from stereo.sequences.frames import Frame
from stereo.sequences.inputs import Inputs, frames_of, no_sequence
from stereo.sequences.live import LiveFrames

_log = logging.getLogger(__name__)

LEAST_PAIRS, MOST_PAIRS = 4, 40
_NEEDS = f"Adapting takes at least {LEAST_PAIRS} pairs"
_SECONDS_BETWEEN_LIVE_FRAMES = 0.5


class RawPairs(NamedTuple):
    pairs: Iterator[Frame]
    """Each reads the left and the right image for `Pipeline`. A video is decoded as they come."""
    total: int


def pairs_of(left: Any, right: Any, sync_tolerance: float | None = None) -> RawPairs:
    """From the arguments of `adapt`."""
    return _sample(*frames_of(left, right, _NEEDS, sync_tolerance))


def pairs_in(inputs: Inputs) -> RawPairs:
    """From the command's options."""
    if not inputs.is_sequence:
        raise no_sequence(inputs.sources[0], _NEEDS)
    frames = inputs.frames()
    source = _record(frames) if isinstance(frames, LiveFrames) else frames
    pairs, total = _sample(source, frames.expected_count)
    return RawPairs((replace(frame, read=partial(inputs.views, frame)) for frame in pairs), total)


def too_few(count: int) -> str:
    return f"{_NEEDS}, not {count}. Give 15 or more if you can, of differing scenes."


def _sample(frames: Iterable[Frame], expected_count: int) -> RawPairs:
    """Evenly spaced ones, from the first to the last."""
    count = expected_count or sum(1 for _ in frames)
    if count < LEAST_PAIRS:
        raise InputError(too_few(count))
    if count > MOST_PAIRS:
        _log.info("Of %d pairs, %d evenly spaced ones are used.", count, MOST_PAIRS)
    chosen = set(np.linspace(0, count - 1, min(count, MOST_PAIRS)).round().astype(int).tolist())
    numbered = enumerate(islice(frames, count))
    return RawPairs((frame for index, frame in numbered if index in chosen), len(chosen))


def _record(camera: LiveFrames) -> list[Frame]:
    _log.info("Move the camera about while %d pairs are taken. Ctrl-C ends that early.", MOST_PAIRS)
    frames: list[Frame] = []
    due = 0.0
    with camera.connected(), stop_requests() as interrupted:
        for frame in camera.until(lambda: interrupted.is_set() or len(frames) == MOST_PAIRS):
            if (now := time.monotonic()) >= due:
                frames.append(frame)
                due = now + _SECONDS_BETWEEN_LIVE_FRAMES
    return frames
