"""What all sequences have in common: named frames, which are read when they are needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from stereo.errors import InputError
from stereo.io.images import check_same_size
from stereo.sequences.ros_messages import CameraInfos

Part = TypeVar("Part")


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
