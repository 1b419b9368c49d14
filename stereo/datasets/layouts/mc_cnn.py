"""What MC-CNN's two kinds of preprocessed folder share. They number their pairs from 1.

An array is a raw `NAME.bin`, with its shape in `.bin.dim` and its type in `.bin.type`.
"""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stereo.datasets.model import Pair, Truth, keep_only
from stereo.errors import FileError, InputError
from stereo.io.files import read_text

KIND = "mc-cnn"
TRAINING_PIXELS, VALIDATION_PIXELS = "nnz_tr.bin", "nnz_te.bin"
_TYPES = {"float32": "<f4", "int32": "<i4", "int64": "<i8"}


@dataclass(frozen=True)
class NumberedPair(Pair):
    """Its files may hold other pairs too, so they are mapped and only its own part is read."""

    number: int
    pixels: Path

    @property
    def truth_files(self) -> tuple[Path, ...]:
        return self.truth, self.pixels

    def _truth_of(self, stored: np.ndarray) -> Truth:
        """All stored truth is scored, as in MC-CNN, and exactly the listed pixels are visible."""
        disparity = stored.astype(np.float32) / self.truth_scale
        disparity = keep_only(disparity, np.isfinite(stored) & (stored != 0))
        visible = np.zeros(disparity.shape, bool)
        (height, width), (number, y, x, _) = stored.shape, self._listed().T
        is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        if not (is_inside & (number == self.number)).all():
            raise misfit(self.pixels, "its pixels are out of order or outside the image")
        visible[y.astype(int), x.astype(int)] = True
        return Truth(disparity, visible & np.isfinite(disparity), {"nonocc": disparity})

    def _listed(self) -> np.ndarray:
        """Rows of (number, y, x, disparity). The list is in the order of the pairs."""
        rows = map_array(self.pixels, None, 4)
        return rows[bisect_left(rows[:, 0], self.number) : bisect_right(rows[:, 0], self.number)]


def as_view(planes: np.ndarray) -> np.ndarray:
    """Mapped (C, H, W) as a new standardised float32 view, (H, W) or (H, W, C)."""
    return np.array(planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0), np.float32)


def read_numbers(path: Path, count: int) -> list[int]:
    """A list of some of the first `count` pairs."""
    numbers = map_array(path, None).tolist()
    if not set(numbers) <= set(range(1, count + 1)):
        raise misfit(path, f"it names pairs outside 1 to {count}")
    return list(map(int, numbers))


def map_array(path: Path, *shape: int | None) -> np.ndarray:
    """A read-only view of the file, checked against `shape`, in which None is any size.

    An absent array, whose `.dim` says 0, has no rows.
    """
    sizes = _read_sizes(path)
    if sizes == (0,):
        return np.empty((0, *(size or 0 for size in shape[1:])), np.int32)
    if len(sizes) != len(shape) or any(
        a not in (None, b) for a, b in zip(shape, sizes, strict=True)
    ):
        expected = " x ".join("any" if size is None else str(size) for size in shape)
        raise misfit(path, f"it is {' x '.join(map(str, sizes))} instead of {expected}")
    if (name := read_text(f"{path}.type").strip()) not in _TYPES:
        raise misfit(path, f"its type {name[:20]!r} is none of {', '.join(_TYPES)}")
    dtype = np.dtype(_TYPES[name])
    try:
        needed, found = math.prod(sizes) * dtype.itemsize, path.stat().st_size
        if needed != found:
            raise misfit(path, f"it has {found} bytes instead of {needed}")
        return np.memmap(path, dtype, "r", shape=sizes) if needed else np.empty(sizes, dtype)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Restore it.") from error


def is_absent(path: Path) -> bool:
    return _read_sizes(path) == (0,)


def misfit(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is damaged or incomplete ({reason}). Preprocess the data again.")


def _read_sizes(path: Path) -> tuple[int, ...]:
    words = read_text(f"{path}.dim").split()
    if not all(word.isdecimal() for word in words):
        raise misfit(path, "its .dim file holds more than sizes")
    return tuple(map(int, words))
