"""From what the user names to frames, and from a frame's images to its left and right view."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from stereo._utils.progress import listing
from stereo.errors import FileError, InputError, InputTypeError
from stereo.io.decoding import mask_nodata
from stereo.io.files import AS_TAGGED, AnyPath, ReadOptions, as_stored, exists
from stereo.io.images import (
    blank_outside,
    check_same_size,
    demosaic,
    has_data,
    read_image,
    read_joined,
    read_view_mask,
    split_views,
    unmasked,
)
from stereo.sequences.bags import BagFrames
from stereo.sequences.folders import FolderFrames, is_listing
from stereo.sequences.frames import Frame, Frames
from stereo.sequences.live import Camera, LiveFrames
from stereo.sequences.videos import VIDEO_SUFFIXES, VideoFrames

Views = tuple[np.ndarray, np.ndarray]

NAME = "{name}"
_SIDES = "left", "right"
_MOST_BAD_AT_THE_START = 100  # Then the cause is rather an option, such as a wrong mask.


def for_frame(pattern: Path, name: str) -> Path:
    return Path(str(pattern).replace(NAME, name))


def is_sequence(source: Path) -> bool:
    return is_listing(source) or source.suffix.lower() in VIDEO_SUFFIXES


def open_frames(
    *sources: Path, image_in: Callable[[Path], np.ndarray] = read_image, tolerance: float = math.inf
) -> Frames:
    """From a left and a right source, or from one whose images hold both views."""
    if all(map(is_listing, sources)):
        return FolderFrames(sources, image_in, tolerance)
    if all(is_sequence(source) and not is_listing(source) for source in sources):
        return VideoFrames(sources, tolerance)
    kinds = (f"{source} {_kind(source)}" for source in sources)
    raise InputError(f"{', but '.join(kinds)}. Give both views in the same form.")


def _kind(source: Path) -> str:
    if is_listing(source):
        return "is a folder or glob"
    if not exists(source):
        return "does not exist"
    return "is a video" if is_sequence(source) else "is a single file"


def frames_of(
    left: Any, right: Any, needs: str, sync_tolerance: float | None
) -> tuple[Iterable[Frame], int]:
    """From two folders, globs or videos, or two lists, whose items are passed on as they are.

    The count is that of `Frames.expected_count`. `needs` is as for `no_sequence`.
    """
    tolerance = math.inf if sync_tolerance is None else sync_tolerance
    if not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise InputError(f"sync_tolerance must be a number of seconds, not {sync_tolerance!r}.")
    if isinstance(left, str | os.PathLike) and isinstance(right, str | os.PathLike):
        if not (is_sequence(Path(left)) or is_sequence(Path(right))):
            raise no_sequence(left, needs)
        frames = open_frames(Path(left), Path(right), tolerance=tolerance)
        return frames, frames.expected_count
    if not all(isinstance(side, list | tuple | np.ndarray) for side in (left, right)):
        raise InputTypeError(
            "Give left and right as two folders, globs or videos, or as two lists."
        )
    if len(left) != len(right):
        raise InputError(f"There are {len(left)} left images, but {len(right)} right ones.")
    pairs = enumerate(zip(left, right, strict=True))
    return [Frame(str(index), (), partial(list, pair)) for index, pair in pairs], len(left)


def no_sequence(source: AnyPath, needs: str) -> InputError:
    """`needs` is a clause that says how many pairs the work takes."""
    return InputError(
        f"{source} is no folder, glob or video. {needs}; check the path, and put a glob in quotes."
    )


@dataclass
class Inputs:
    """A command's input options. Views are halved, ordered, demosaiced and masked as they say."""

    sources: tuple[Path, ...]
    """A left and a right one, or one whose images have a `layout`; or one bag; none if live."""
    layout: str | None = None
    right_first: bool = False
    masks: tuple[Path | None, Path | None] = None, None
    """For all frames, or with `NAME` for each."""
    options: ReadOptions = AS_TAGGED
    bayer: str | None = None
    tolerance: float = math.inf
    """The most seconds between partners."""
    topics: tuple[str, ...] | None = None
    """Only for a bag, where they take the sources' place. If there are none, they are found."""
    cameras: tuple[Camera, ...] = ()

    def __post_init__(self) -> None:
        self._read_mask = lru_cache(len(_SIDES))(partial(read_view_mask, options=self.options))

    @property
    def is_sequence(self) -> bool:
        return bool(self.cameras) or self.topics is not None or any(map(is_sequence, self.sources))

    @cached_property
    def bag(self) -> BagFrames | None:
        if self.topics is None:
            return None
        return BagFrames(self.sources[0], self.topics, self.tolerance)

    def single_frame(self) -> Frame:
        return Frame.of(self.sources[0].stem, self.sources, self.sources, self._read)

    def frames(self) -> Frames:
        if self.cameras and all(camera.is_video_file() for camera in self.cameras):
            return VideoFrames([camera.address for camera in self.cameras], self.tolerance)
        if self.cameras:
            return LiveFrames(self.cameras, self.tolerance)
        return self.bag or open_frames(*self.sources, image_in=self._read, tolerance=self.tolerance)

    @contextmanager
    def opened(self) -> Iterator[Frames]:
        """The frames, with live cameras connected."""
        frames = self.frames()
        with frames.connected() if isinstance(frames, LiveFrames) else nullcontext():
            yield frames

    def first_readable(self, frames: Frames) -> tuple[Frame, Views]:
        """The frame from which a sequence is set up or checked."""
        faults = []
        for frame in islice((frame for frame in frames if frame.is_paired), _MOST_BAD_AT_THE_START):
            try:
                return frame, self.views(frame)
            except (InputError, FileError) as error:
                faults.append(f"{frame.name}: {error}")
        raise InputError(f"None of the first {len(faults)} frames can be read:{listing(faults)}")

    def _read(self, path: Path) -> np.ndarray:
        options = self.options._replace(nodata=None)  # That is for `views`, which sees videos too.
        return read_joined(path, self.layout, options) if self.layout else read_image(path, options)

    def files(self, frame: Frame) -> list[Path]:
        """All that `views` reads."""
        return [
            *frame.files,
            *(as_stored(for_frame(mask, frame.name)) for mask in self.masks if mask),
        ]

    def views(self, frame: Frame) -> Views:
        images, names = frame.read(), self.cameras or frame.files
        if self.layout:
            images = split_views(images[0], self.layout, names[0])
        if self.bayer:
            images = [demosaic(image, self.bayer, names[-i]) for i, image in enumerate(images)]
        images = [unmasked(mask_nodata(image, self.options.nodata)) for image in images]
        left, right = reversed(images) if self.right_first else images
        return self._masked(left, 0, frame), self._masked(right, 1, frame)

    def _masked(self, image: np.ndarray, side: int, frame: Frame) -> np.ndarray:
        if mask := self.masks[side]:
            mask = as_stored(for_frame(mask, frame.name))
            keep = self._read_mask(mask)
            check_same_size({mask: keep, f"the {_SIDES[side]} view": image})
            image = blank_outside(image, keep)
        may_lack_data = image.dtype.kind == "f" or image.shape[2:] == (4,)
        if may_lack_data and not has_data(image).any():
            raise InputError(
                f"The {_SIDES[side]} view in {(self.cameras or frame.files)[-side]} has no data: "
                "every pixel is transparent, masked, nodata or NaN. If its alpha channel is "
                "unused, save it without one."
            )
        return image
