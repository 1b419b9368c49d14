"""The two output formats: NumPy arrays with a manifest, and the files that MC-CNN trains from.

In MC-CNN's, pairs are numbered from 1, and 0 stands for unknown truth.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stereo.datasets.layouts import preprocessed as layout
from stereo.datasets.model import read_views
from stereo.datasets.preprocessing.samples import Options, Sample, SampleReader
from stereo.errors import InputError
from stereo.io.files import as_stored
from stereo.io.images import check_same_size, read_image

_ARRAYS = {
    layout.LEFT: "float32 (H, W), or (H, W, 3) in RGB; mean 0 and standard deviation 1",
    layout.RIGHT: "as the left view",
    layout.TRUTH: "float32 (H, W); x_left - x_right in pixels, NaN where unknown; not for test",
    layout.PIXELS: "records (y, x, disparity) of the pixels to train on, from 0; not for test",
}
KITTI_HEIGHT, KITTI_WIDTH = 350, 1242
# By how many there are: of a long series, three are spread over its range.
_EXPOSURES_USED = {5: (0, 2, 4), 6: (0, 2, 4), 7: (1, 3, 5), 8: (1, 3, 5)}


class ArraysWriter:
    def __init__(self, folder: Path, kind: str, options: Options) -> None:
        self._folder, self._kind, self._options = folder, kind, options
        self._entries: list[dict[str, Any]] = []

    def add(self, sample: Sample, split: str, pixels: np.ndarray) -> None:
        # By number, since training and test pairs share names.
        place = f"pairs/{len(self._entries):06d}"
        arrays = {layout.LEFT: sample.left, layout.RIGHT: sample.right}
        if split != "test":
            arrays |= {layout.TRUTH: sample.truth, layout.PIXELS: pixels}
        (self._folder / place).mkdir(parents=True)
        for name, array in arrays.items():
            np.save(self._folder / place / name, array)
        self._entries.append(
            {
                "name": sample.pair.name,
                "split": split,
                "folder": place,
                "shape": sample.left.shape,
                "original_shape": sample.original_shape,
                "disp_max": sample.disp_max,
                "pixels": len(pixels),
            }
        )

    def finish(self, tally: dict[str, int]) -> None:
        recorded = ("colour", "remove_saturated", "seed", "halve_above")
        manifest = {
            "format": layout.FORMAT,
            "version": layout.VERSION,
            "source": self._kind,
            "options": {name: getattr(self._options, name) for name in recorded},
            "arrays": _ARRAYS,
            "pixels": tally,
            "pairs": self._entries,
        }
        (self._folder / layout.MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode())


class _Bin:
    """An array on disk that grows along its first axis."""

    def __init__(self, path: Path) -> None:
        self._path, self._length = path, 0
        # How the format spells an array with nothing in it.
        path.write_bytes(b"")
        self._write_beside(".dim", "0")

    def extend(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")).data)
        self._length += len(rows)
        self._write_beside(".dim", "".join(f"{size}\n" for size in (self._length, *rows.shape[1:])))
        self._write_beside(".type", rows.dtype.name)

    def _write_beside(self, ending: str, text: str) -> None:
        self._path.with_name(self._path.name + ending).write_bytes(text.encode())


class _PixelLists:
    """`nnz_tr.bin` and `nnz_te.bin`: rows of (pair number, y, x, disparity)."""

    def __init__(self, folder: Path) -> None:
        self._lists = {
            "training": _Bin(folder / "nnz_tr.bin"),
            "validation": _Bin(folder / "nnz_te.bin"),
        }

    def add(self, number: int, split: str, pixels: np.ndarray) -> None:
        columns = np.full(len(pixels), number), pixels["y"], pixels["x"], pixels["disparity"]
        self._lists[split].extend(np.stack(columns, axis=1, dtype=np.float32))


class KittiWriter:
    def __init__(self, folder: Path, training: Sequence[int], validation: Sequence[int]) -> None:
        _Bin(folder / "tr.bin").extend(np.array(training, np.int64) + 1)
        _Bin(folder / "te.bin").extend(np.array(validation, np.int64) + 1)
        self._left, self._right, self._truth, self._metadata = (
            _Bin(folder / f"{name}.bin") for name in ("x0", "x1", "dispnoc", "metadata")
        )
        self._pixel_lists, self._number = _PixelLists(folder), 0

    def add(self, sample: Sample, split: str, pixels: np.ndarray) -> None:
        height, width = sample.original_shape
        file_number = sample.pair.name.removesuffix("_10")
        if height < KITTI_HEIGHT or width > KITTI_WIDTH or not file_number.isdecimal():
            raise InputError(
                f"MC-CNN's files take numbered pairs of at least {KITTI_HEIGHT} rows and at most "
                f"{KITTI_WIDTH} columns, and this is {width} x {height}. Use --format arrays."
            )

        def padded(image: np.ndarray) -> np.ndarray:
            return np.pad(_channels_first(image), ((0, 0), (0, 0), (0, KITTI_WIDTH - width)))[None]

        self._number += 1
        self._left.extend(padded(sample.left))
        self._right.extend(padded(sample.right))
        self._metadata.extend(np.array([[height, width, int(file_number)]], np.int32))
        if split != "test":
            self._truth.extend(padded(np.nan_to_num(sample.unoccluded_truth)))
            self._pixel_lists.add(self._number, split, pixels)

    def finish(self, tally: dict[str, int]) -> None:
        """Every file is whole after each pair."""


class MiddleburyWriter:
    def __init__(self, folder: Path, validation: Sequence[int], reader: SampleReader) -> None:
        _Bin(folder / "te.bin").extend(np.array(validation, np.int32) + 1)
        self._folder, self._reader = folder, reader
        self._meta, self._pixel_lists = _Bin(folder / "meta.bin"), _PixelLists(folder)
        self._number = 0
        self._submitted: list[str] = []

    def add(self, sample: Sample, split: str, pixels: np.ndarray) -> None:
        self._number += 1
        self._meta.extend(np.array([[*sample.truth.shape, sample.disp_max]], np.int32))
        scene = sample.pair.left.parent
        # The right view again under another exposure and lighting, in the 2014 scenes.
        others = [
            path for name in ("im1E.png", "im1L.png") if (path := as_stored(scene / name)).exists()
        ]
        views = {sample.pair.left: sample.left, sample.pair.right: sample.right}
        views |= {path: self._reader.view(read_image(path, sample.pair.options)) for path in others}
        check_same_size(views)
        self._images(1).extend(np.stack([_channels_first(view) for view in views.values()]))
        if split == "test":
            self._submitted.append(f"{scene.parent.name}/{scene.name}\n")
            return
        self._add_lightings(sample)
        truth = np.nan_to_num(sample.unoccluded_truth)
        _Bin(self._folder / f"dispnoc{self._number}.bin").extend(truth)
        self._pixel_lists.add(self._number, split, pixels)

    def finish(self, tally: dict[str, int]) -> None:
        (self._folder / "fname_submit.txt").write_bytes("".join(self._submitted).encode())

    def _add_lightings(self, sample: Sample) -> None:
        for index, exposures in enumerate(sample.pair.lightings(), start=2):
            images = self._images(index)
            for exposure in _EXPOSURES_USED.get(len(exposures), range(len(exposures))):
                stored = read_views(*exposures[exposure], sample.pair.options)
                views = [self._reader.view(view) for view in stored]
                check_same_size({exposures[exposure][0]: views[0], "the truth": sample.truth})
                images.extend(np.stack([_channels_first(view) for view in views])[None])

    def _images(self, index: int) -> _Bin:
        return _Bin(self._folder / f"x_{self._number}_{index}.bin")


def _channels_first(image: np.ndarray) -> np.ndarray:
    return np.atleast_3d(image).transpose(2, 0, 1)
