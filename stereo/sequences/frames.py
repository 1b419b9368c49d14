"""What all sequences have in common: named frames, read when they are needed, and pairing by time.

Partners are at most half a frame apart, so a lost image costs only itself. A `tolerance` is the
most seconds between partners that the user allows, and infinite if the user has not said. Then
single pairs may be up to half a frame apart, but not most of them.
"""

import logging
import math
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np

from stereo._utils.spelling import by_caller
from stereo.errors import InputError
from stereo.io.images import check_same_size
from stereo.sequences.ros_messages import CameraInfos

_log = logging.getLogger(__name__)

Part = TypeVar("Part")
Timed = TypeVar("Timed", bound="_Timed")
Item = TypeVar("Item")

SIMULTANEOUS = 0.003
"""Seconds. In this time a robot that turns by 30 degrees a second shifts its view by a pixel."""
_ROUNDING = 1e-6  # Of seconds since 1970, in a float.
_USUAL_PERIOD = 1 / 30
_STAMPS_KEPT = 16
_RECENT_PAIRS = 15
_FAR_OFF = 3  # Times the limit.
_MOST_FAR_OFF = 2  # Among the recent pairs. More, or two in a row, are no jitter.


@dataclass(frozen=True)
class Frame:
    name: str
    files: tuple[Path, ...]
    read: Callable[[], Sequence[np.ndarray]]
    """An image from each source, all of one size; or a `StereoError` that says what is wrong."""
    camera_infos: CameraInfos | None = None
    """In a bag, those that hold for this frame."""
    is_paired: bool = True

    @classmethod
    def of(
        cls,
        name: str,
        files: tuple[Path, ...],
        parts: Sequence[Part],
        image_in: Callable[[Part], np.ndarray],
        sources: Sequence[object] = (),
    ) -> "Frame":
        """Each of the `parts` holds an image. Messages name their `sources`, or else the files."""

        def read() -> list[np.ndarray]:
            images = list(map(image_in, parts))
            check_same_size(dict(zip(sources or files, images, strict=True)))
            return images

        return cls(name, files, read)

    @classmethod
    def broken(
        cls, name: str, files: tuple[Path, ...], fault: str, is_paired: bool = True
    ) -> "Frame":
        def read() -> list[np.ndarray]:
            raise InputError(fault)

        return cls(name, files, read, is_paired=is_paired)


class Frames(Protocol):
    """Can be gone through again and again."""

    expected_count: int
    """For a video only an estimate, and 0 if it gives none."""
    files: list[Path]
    known_names: list[str]
    """Those that are known without decoding."""

    @property
    def rate(self) -> float:
        """Frames a second."""

    def __iter__(self) -> Iterator[Frame]: ...


class _Timed(Protocol):
    @property
    def seconds(self) -> float: ...


def frame_period(*cameras: Iterable[float], default: float = _USUAL_PERIOD) -> float:
    """The seconds between two frames of the fastest camera, from each one's stamps in order."""
    steps = ([b - a for a, b in pairwise(stamps) if b > a] for stamps in cameras)
    return min(map(statistics.median_low, filter(None, steps)), default=default)


def check_synchronised(
    left: Sequence[float], right: Sequence[float], tolerance: float, names: Sequence[object]
) -> None:
    """Refuse two cameras whose stamps usually differ by more than is allowed."""
    if not (left and right):
        return
    lefts, rights = np.sort(left), np.sort(right)
    nearest = rights[np.searchsorted((rights[:-1] + rights[1:]) / 2, lefts)]
    offsets = nearest - lefts
    # An image whose partner was lost says nothing about the cameras' timing.
    offsets = offsets[np.abs(offsets) <= frame_period(lefts, rights) / 2 + _ROUNDING]
    if not offsets.size:
        return
    usual = statistics.median_low(np.abs(offsets))
    if usual > (SIMULTANEOUS if math.isinf(tolerance) else tolerance) + _ROUNDING:
        raise InputError(
            f"The stamps of {names[0]} and {names[1]} usually differ by {1000 * usual:.3g} ms. "
            + _remedy(np.abs(offsets).max())
        )


class DriftWatch:
    """Notices cameras that fall out of step in the course of a recording."""

    def __init__(self, tolerance: float) -> None:
        self._limit = SIMULTANEOUS + _ROUNDING if math.isinf(tolerance) else math.inf
        self._recent = deque([0.0] * _RECENT_PAIRS, _RECENT_PAIRS)

    def checked(self, frame: Frame, left: float, right: float) -> Frame:
        """Call it with each pair and its stamps. A pair that is out of step becomes unreadable.

        A few late stamps among good ones count as jitter, but one that is far off gets a warning.
        """
        gap, far_off = abs(right - left), _FAR_OFF * self._limit
        self._recent.append(gap)
        if not gap > self._limit:  # Names without stamps give NaN.
            return frame
        complaint = f"The cameras are out of step here, by {1000 * gap:.3g} ms. {_remedy(gap)}"
        far = [each > far_off for each in self._recent]
        recurs = far[-1] and (far[-2] or sum(far) > _MOST_FAR_OFF)
        if recurs or statistics.median(self._recent) > self._limit:
            return Frame.broken(frame.name, frame.files, complaint)

        def read_with_warning() -> Sequence[np.ndarray]:
            _log.warning("%s", complaint)
            return frame.read()

        return replace(frame, read=read_with_warning) if far[-1] else frame


def _remedy(gap: float) -> str:
    milliseconds = math.floor(1000 * (gap + _ROUNDING)) + 1
    allowance = by_caller(
        command=f"--sync-tolerance {milliseconds}ms", python=f"sync_tolerance={milliseconds / 1000}"
    )
    return (
        "Whatever moves in that time gets a wrong depth. Synchronise the cameras; or, if nothing "
        f"moves or only the stamps are off, add {allowance}."
    )


def pair_by_time(
    left: Iterable[Timed], right: Iterable[Timed], tolerance: float
) -> Iterator[tuple[Timed | None, Timed | None]]:
    """Of two streams in order of time, with None for a missing partner."""
    lefts, rights, tolerance = iter(left), iter(right), tolerance + _ROUNDING
    first, second = next(lefts, None), next(rights, None)
    while first or second:
        lead = second.seconds - first.seconds if first and second else 0
        takes_first, takes_second = lead >= -tolerance, lead <= tolerance
        yield first if takes_first else None, second if takes_second else None
        first = next(lefts, None) if takes_first else first
        second = next(rights, None) if takes_second else second


class Synchronizer(Generic[Item]):
    """Pairs the images of two cameras as they arrive. Each camera has `queue_size` waiting."""

    def __init__(self, queue_size: int, tolerance: float, period: float = _USUAL_PERIOD) -> None:
        """`period` holds until the stamps tell the cameras' own."""
        self._tolerance, self._period = tolerance, period
        self._queues = [deque[tuple[float, Item]](maxlen=queue_size) for _ in range(2)]
        self._stamps = [deque[float](maxlen=_STAMPS_KEPT) for _ in range(2)]

    @property
    def period(self) -> float:
        return frame_period(*self._stamps, default=self._period)

    def add(self, side: int, seconds: float, item: Item) -> tuple[Item, Item] | None:
        """The left and the right item, if this one completes a pair. Older ones are then let go."""
        own, others = self._queues[side], self._queues[1 - side]
        self._stamps[side].append(seconds)
        gaps = [abs(stamp - seconds) for stamp, _ in others]
        if not gaps or min(gaps) > min(self._tolerance, self.period / 2) + _ROUNDING:
            own.append((seconds, item))
            return None
        own.clear()
        for _ in range(gaps.index(min(gaps)) + 1):
            _, partner = others.popleft()
        return (partner, item) if side else (item, partner)
