"""MC-CNN's preprocessed folders, for KITTI and for Middlebury. They number their pairs from 1.

An array is a raw `NAME.bin`, with its shape in `.bin.dim` and its type in `.bin.type`.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path, PurePosixPath

import numpy as np

from stereo.datasets.pairs import Dataset, Pair, Truth, Views, keep_only
from stereo.errors import FileError, InputError
from stereo.io.files import read_text

_KIND = "mc-cnn"
TRAINING_PIXELS, VALIDATION_PIXELS = "nnz_tr.bin", "nnz_te.bin"
_TYPES = {"float32": "<f4", "int32": "<i4", "int64": "<i8"}
_KITTI_DISP_MAX = 228
_SCENE_SCORED_THRICE = 5  # MC-CNN also scores it with each of the other right views.
_OTHER_RIGHT_VIEWS = {2: "E", 3: "L"}  # Another exposure, and another lighting.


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
            raise _misfit(self.pixels, "its pixels are out of order or outside the image")
        visible[y.astype(int), x.astype(int)] = True
        return Truth(disparity, visible & np.isfinite(disparity), {"nonocc": disparity})

    def _listed(self) -> np.ndarray:
        """Rows of (number, y, x, disparity). The list is in the order of the pairs."""
        rows = map_array(self.pixels, None, 4)
        return rows[bisect_left(rows[:, 0], self.number) : bisect_right(rows[:, 0], self.number)]


def _as_view(planes: np.ndarray) -> np.ndarray:
    """Mapped (C, H, W) as a new standardised float32 view, (H, W) or (H, W, C)."""
    return np.array(planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0), np.float32)


def _read_numbers(path: Path, count: int) -> list[int]:
    """A list of some of the first `count` pairs."""
    numbers = map_array(path, None).tolist()
    if not set(numbers) <= set(range(1, count + 1)):
        raise _misfit(path, f"it names pairs outside 1 to {count}")
    return list(map(int, numbers))


def map_array(path: Path, *shape: int | None) -> np.ndarray:
    """A read-only view of the file, checked against `shape`, in which None is any size.

    An absent array, whose `.dim` says 0, has no rows.
    """
    sizes = _read_sizes(path)
    if sizes == (0,):
        return np.empty((0, *(size or 0 for size in shape[1:])), np.int32)
    fits = all(wanted in (None, size) for wanted, size in zip(shape, sizes, strict=False))
    if len(sizes) != len(shape) or not fits:
        expected = " x ".join("any" if size is None else str(size) for size in shape)
        raise _misfit(path, f"it is {' x '.join(map(str, sizes))} instead of {expected}")
    if (name := read_text(f"{path}.type").strip()) not in _TYPES:
        raise _misfit(path, f"its type {name[:20]!r} is none of {', '.join(_TYPES)}")
    dtype = np.dtype(_TYPES[name])
    try:
        needed, found = math.prod(sizes) * dtype.itemsize, path.stat().st_size
        if needed != found:
            raise _misfit(path, f"it has {found} bytes instead of {needed}")
        return np.memmap(path, dtype, "r", shape=sizes) if needed else np.empty(sizes, dtype)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Restore it.") from error


def _is_absent(path: Path) -> bool:
    return _read_sizes(path) == (0,)


def _misfit(path: Path, reason: str) -> InputError:
    return InputError(f"{path} is damaged or incomplete ({reason}). Preprocess the data again.")


def _read_sizes(path: Path) -> tuple[int, ...]:
    words = read_text(f"{path}.dim").split()
    if not all(word.isdecimal() for word in words):
        raise _misfit(path, "its .dim file holds more than sizes")
    return tuple(map(int, words))


@dataclass(frozen=True)
class KittiPair(NumberedPair):
    """Of data.kitti or data.kitti2015: all pairs are in one array, cropped and padded alike."""

    original_shape: tuple[int, int]

    def read_views(self) -> Views:
        return _as_view(self._own(self.left)), _as_view(self._own(self.right))

    def read_truth(self) -> Truth:
        return self._truth_of(self._own(self.truth)[0])

    def at_original_size(self, estimate: np.ndarray) -> np.ndarray:
        cropped_rows = self.original_shape[0] - len(estimate)
        return np.pad(estimate, ((cropped_rows, 0), (0, 0)), constant_values=np.nan)

    def _own(self, path: Path) -> np.ndarray:
        """(C, H, W), without the padding."""
        images, (height, width) = map_array(path, None, None, None, None), self.original_shape
        count, _, stored_height, stored_width = images.shape
        if count < self.number or stored_height > height or not 0 < width <= stored_width:
            raise _misfit(path, "it does not fit metadata.bin")
        return images[self.number - 1, :, :, :width]


def recognize_kitti(folder: Path, root: Path) -> Dataset | None:
    if not any((folder / name).is_file() for name in ("x0.bin.dim", "dispnoc.bin.dim")):
        return None
    files = folder / "x0.bin", folder / "x1.bin", folder / "dispnoc.bin"
    metadata = map_array(folder / "metadata.bin", None, 3)
    with_truth = min(len(map_array(files[2], None, None, None, None)), len(metadata))

    def pair(number: int, pixels: str = TRAINING_PIXELS) -> Pair:
        height, width, file_number = map(int, metadata[number - 1])
        name, shape = f"{file_number:06d}_10", (height, width)
        return KittiPair(name, *files, number, folder / pixels, shape, disp_max=_KITTI_DISP_MAX)

    training, held_out = (_read_numbers(folder / n, with_truth) for n in ("tr.bin", "te.bin"))
    return Dataset(
        _KIND,
        folder,
        pairs=tuple(map(pair, training)),
        validation_pairs=tuple(pair(number, VALIDATION_PIXELS) for number in held_out),
        test_pairs=tuple(map(pair, range(with_truth + 1, len(metadata) + 1))),
    )


@dataclass(frozen=True)
class MiddleburyPair(NumberedPair):
    """Of data.mb.RECT_COLOR: scene N has x_N_1.bin to evaluate, and a file for each lighting."""

    shape: tuple[int, int]
    submitted_in: str = ""
    right_index: int = 1

    @property
    def collection(self) -> str:
        return self.submitted_in

    def read_views(self) -> Views:
        if _is_absent(self.left):  # The scenes before 2014 are stored for training only.
            exposures = self._lighting(self._lighting_file(0))
            left, right = exposures[len(exposures) // 2]
        else:
            left, right = self._evaluated()[[0, self.right_index]]
        return _as_view(left), _as_view(right)

    def read_lightings(self) -> list[list[Views]]:
        files = takewhile(Path.exists, map(self._lighting_file, count()))
        return [
            [(_as_view(left), _as_view(right)) for left, right in self._lighting(path)]
            for path in files
        ] or [[self.read_views()]]

    def read_truth(self) -> Truth:
        return self._truth_of(map_array(self.truth, *self.shape))

    def at_original_size(self, estimate: np.ndarray) -> np.ndarray:
        return estimate

    def with_other_right_views(self) -> list[Pair]:
        stored = 0 if _is_absent(self.left) else len(self._evaluated())
        return [
            replace(self, name=self.name + letter, right_index=index)
            for index, letter in _OTHER_RIGHT_VIEWS.items()
            if index < stored
        ]

    def _evaluated(self) -> np.ndarray:
        if len(views := map_array(self.left, None, None, *self.shape)) < 2:
            raise _misfit(self.left, "it lacks the right view")
        return views

    def _lighting(self, path: Path) -> np.ndarray:
        # With `perfect` these are rectified apart from the truth, so their size is their own.
        if not len(exposures := map_array(path, None, 2, None, None, None)):
            raise _misfit(path, "it holds no exposure")
        return exposures

    def _lighting_file(self, index: int) -> Path:
        return self.left.with_name(f"x_{self.number}_{index + 2}.bin")


def extra_validation_pairs(held_out: Sequence[Pair]) -> list[Pair]:
    """Those that MC-CNN scores after the held-out ones. They must not be trained on again."""
    return [
        extra
        for pair in held_out
        if isinstance(pair, MiddleburyPair) and pair.number == _SCENE_SCORED_THRICE
        for extra in pair.with_other_right_views()
    ]


def recognize_middlebury(folder: Path, root: Path) -> Dataset | None:
    if not (folder / "x_1_1.bin.dim").is_file():
        return None
    meta, submitted = map_array(folder / "meta.bin", None, 3), _read_submitted(folder)
    if (with_truth := len(meta) - len(submitted)) < 0:
        raise _misfit(folder / "meta.bin", "it has fewer scenes than fname_submit.txt")

    def pair(number: int, pixels: str = TRAINING_PIXELS) -> MiddleburyPair:
        height, width, disp_max = map(int, meta[number - 1])
        views, truth = folder / f"x_{number}_1.bin", folder / f"dispnoc{number}.bin"
        given = f"scene{number}", views, views, truth, number, folder / pixels, (height, width)
        return MiddleburyPair(*given, disp_max=disp_max if disp_max > 0 else None)

    held_out = _read_numbers(folder / "te.bin", with_truth)
    return Dataset(
        _KIND,
        folder,
        pairs=tuple(pair(n) for n in range(1, with_truth + 1) if n not in held_out),
        validation_pairs=tuple(pair(number, VALIDATION_PIXELS) for number in held_out),
        test_pairs=tuple(
            replace(pair(number), name=scene.name, submitted_in=scene.parent.name)
            for number, scene in enumerate(submitted, with_truth + 1)
        ),
    )


def _read_submitted(folder: Path) -> list[PurePosixPath]:
    """Names such as trainingH/Adirondack, of the last scenes."""
    path = folder / "fname_submit.txt"
    if path.is_file() and not path.stat().st_size:
        return []
    return [PurePosixPath(line) for line in read_text(path).splitlines() if line]
