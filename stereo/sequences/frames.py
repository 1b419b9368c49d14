"""What all sequences have in common: named frames, which are read when they are needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from stereo.errors import InputError
from stereo.io.images import check_same_size, read_image
from stereo.sequences.ros_messages import CameraInfos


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
    def of_files(
        cls, name: str, *files: Path, image_in: Callable[[Path], np.ndarray] = read_image
    ) -> "Frame":
        def read() -> list[np.ndarray]:
            images = {path: image_in(path) for path in files}
            check_same_size(images)
            return [images[path] for path in files]

        return cls(name, files, read)

    @classmethod
    def of_images(
        cls,
        name: str,
        files: tuple[Path, ...],
        images: Sequence[np.ndarray],
        sources: Sequence[Any],
    ) -> "Frame":
        def read() -> Sequence[np.ndarray]:
            check_same_size(dict(zip(sources, images, strict=True)))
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
