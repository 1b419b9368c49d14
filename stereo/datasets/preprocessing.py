"""Preparing KITTI and Middlebury for training, as MC-CNN does.

Each pair is read, resized and standardised, its pixels to train on are listed, and a writer stores
it: as NumPy arrays with a manifest, or in MC-CNN's files. Views are prepared on the CPU whatever
the device, so that the files are the same anywhere.
"""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch

from stereo import ops
from stereo._utils.prefetch import map_ahead
from stereo.datasets.layouts import preprocessed as layout
from stereo.datasets.layouts.preprocessed import PIXEL_DTYPE
from stereo.datasets.model import Dataset, Pair, Track, check_present, keep_only, naming, read_views
from stereo.errors import InputError
from stereo.io.files import as_stored, staged_folder
from stereo.io.images import check_same_size, read_image
from stereo.models.intensity import to_grey
from stereo.ops._registration import direct_calls
from stereo.ops.common.standardize import standardize
from stereo.runtime.devices import resolve_device

_LEAST_DISPARITY = 0.5
_MOST_READERS = 8
_MOST_HELD_OUT = 40  # What MC-CNN holds out of either KITTI year.
_ARRAYS = {
    layout.LEFT: "float32 (H, W), or (H, W, 3) in RGB; mean 0 and standard deviation 1",
    layout.RIGHT: "as the left view",
    layout.TRUTH: "float32 (H, W); x_left - x_right in pixels, NaN where unknown; not for test",
    layout.PIXELS: "records (y, x, disparity) of the pixels to train on, from 0; not for test",
}
KITTI_HEIGHT, KITTI_WIDTH = 350, 1242
# Of a lighting with five or more exposures, only three are stored. By their number.
_EXPOSURES_USED = {5: (0, 2, 4), 6: (0, 2, 4), 7: (1, 3, 5), 8: (1, 3, 5)}


@dataclass(frozen=True)
class Options:
    output_format: Literal["arrays", "mc-cnn"] = "arrays"
    colour: bool = False
    remove_saturated: bool = False
    """Off by default: MC-CNN's test for it reads the standardised image, and removes nothing."""
    hold_out: int | None = None
    """How many pairs to hold out; by default a quarter, but at most 40."""
    seed: int = 42
    halve_above: int | None = None
    """Pairs with a side longer than this are halved."""
    device: str = "auto"


@dataclass(frozen=True)
class Sample:
    """One pair, ready to be written. A test pair's maps are all unknown."""

    pair: Pair
    original_shape: tuple[int, ...]
    left: np.ndarray  # (H, W) or (H, W, 3), float32.
    right: np.ndarray
    truth: np.ndarray
    unoccluded_truth: np.ndarray
    saturated: np.ndarray
    disp_max: int | None


@dataclass(frozen=True)
class SampleReader:
    options: Options
    bottom_rows: int | None
    """Keep only so many rows."""

    def read(self, pair: Pair, has_truth: bool) -> Sample:
        with naming(pair):
            if has_truth:
                left, right, known = pair.read_all()
                truth, unoccluded = known.disparity, keep_only(known.disparity, known.visible)
            else:
                left, right = pair.read_views()
                truth = unoccluded = np.full(left.shape[:2], np.nan, np.float32)
            disp_max = pair.default_disp_max()
            if disp_max is not None and self._halves(left):
                disp_max //= 2
            return Sample(
                pair,
                original_shape=left.shape[:2],
                left=self.view(left),
                right=self.view(right),
                truth=self._truth(truth),
                unoccluded_truth=self._truth(unoccluded),
                saturated=self._resize(_saturated(left)) > 0,
                disp_max=disp_max,
            )

    def view(self, image: np.ndarray) -> np.ndarray:
        """Resized, with the chosen channels, and with mean 0 and deviation 1 over all of them."""
        pixels = self._resize(np.atleast_3d(image)[..., :3]).astype(np.float32)
        if not pixels.max() > pixels.min():
            raise InputError("A view is of one flat colour. Restore it, or remove the pair.")
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        if self.options.colour:
            return standardize(batch.expand(1, 3, -1, -1))[0].permute(1, 2, 0).contiguous().numpy()
        return standardize(to_grey(batch))[0, 0].numpy()

    def _resize(self, image: np.ndarray) -> np.ndarray:
        return self._crop(_blocks(image).mean(axis=0) if self._halves(image) else image)

    def _truth(self, disparity: np.ndarray) -> np.ndarray:
        if self._halves(disparity):
            # The second smallest of four, unknown last: never a value between two surfaces.
            disparity = np.sort(_blocks(disparity), axis=0)[1] / 2
        return self._crop(disparity)

    def _halves(self, image: np.ndarray) -> bool:
        limit = self.options.halve_above
        return limit is not None and max(image.shape[:2]) > limit

    def _crop(self, image: np.ndarray) -> np.ndarray:
        return image if self.bottom_rows is None else image[-self.bottom_rows :]


def _blocks(image: np.ndarray) -> np.ndarray:
    """The four pixels of each 2 x 2 block along a new first axis; an odd edge is dropped."""
    height, width = (side - side % 2 for side in image.shape[:2])
    return np.stack([image[y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)])


def _saturated(image: np.ndarray) -> np.ndarray:
    white = 1.0 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    if image.ndim == 2:
        return image >= white
    return np.minimum(np.minimum(image[..., 0], image[..., 1]), image[..., 2]) >= white


Step = Callable[[np.ndarray, Sample], np.ndarray]
"""Takes the truth that is left, and returns it with more pixels unknown."""


def removal_steps(geometry_on: torch.device | None, saturated: bool) -> dict[str, Step]:
    """The steps in order, by what they remove. With no device, the set's mask alone is trusted."""
    steps: dict[str, Step] = {
        "occluded, by the data set": lambda _, sample: sample.unoccluded_truth
    }
    if geometry_on is not None:
        steps["match out of frame"] = _on_device(ops.remove_nonvisible, geometry_on)
        steps["occluded, by geometry"] = _on_device(ops.remove_occluded, geometry_on)
    if saturated:
        steps["saturated"] = lambda truth, sample: keep_only(truth, ~sample.saturated)
    steps[f"disparity up to {_LEAST_DISPARITY} px"] = lambda truth, _: keep_only(
        truth, truth > _LEAST_DISPARITY
    )
    return steps


def training_pixels(sample: Sample, steps: Mapping[str, Step]) -> tuple[np.ndarray, dict[str, int]]:
    """The (y, x, disparity) records in row order, and a tally of what each step removed."""
    truth = sample.truth
    tally = {"with truth": _count_known(truth)}
    for name, step in steps.items():
        before, truth = _count_known(truth), step(truth, sample)
        tally[f"removed: {name}"] = before - _count_known(truth)

    y, x = np.nonzero(np.isfinite(truth))
    pixels = np.empty(len(y), PIXEL_DTYPE)
    pixels["y"], pixels["x"], pixels["disparity"] = y, x, truth[y, x]
    return pixels, tally | {"listed": len(pixels)}


def _on_device(op: Callable[[torch.Tensor], torch.Tensor], device: torch.device) -> Step:
    def step(truth: np.ndarray, _: Sample) -> np.ndarray:
        with direct_calls():
            return op(torch.from_numpy(truth).to(device)[None])[0].cpu().numpy()

    return step


def _count_known(truth: np.ndarray) -> int:
    return int(np.count_nonzero(np.isfinite(truth)))


class Outcome(NamedTuple):
    pairs: dict[str, int]
    """How many are for training, validation and test."""
    pixels: dict[str, int]
    """How many had truth, how many each step removed, and how many were listed."""


class _Writer(Protocol):
    def add(self, sample: Sample, split: str, pixels: np.ndarray) -> None: ...
    def finish(self, tally: dict[str, int]) -> None: ...


def preprocess(dataset: Dataset, out: Path, options: Options, track: Track = iter) -> Outcome:
    """Write the new folder `out`, whole or not at all. Memory holds only a few pairs at a time."""
    if not dataset.pairs:
        raise InputError(f"{dataset.root} holds no pairs with truth. Unpack its training folder.")
    training, validation = split_indices(len(dataset.pairs), options.hold_out, options.seed)
    held_out = set(validation)
    splits = ["validation" if i in held_out else "training" for i in range(len(dataset.pairs))]
    splits += ["test"] * len(dataset.test_pairs)
    pairs = [p.in_colour() if options.colour else p for p in (*dataset.pairs, *dataset.test_pairs)]
    check_present(
        (pair, (pair.left, pair.right, *(() if split == "test" else pair.truth_files)))
        for pair, split in zip(pairs, splits, strict=True)
    )

    is_kitti, is_mc_cnn = dataset.kind.startswith("kitti"), options.output_format == "mc-cnn"
    rows = KITTI_HEIGHT if is_kitti and is_mc_cnn else None
    reader = SampleReader(options, bottom_rows=rows)
    device = resolve_device(options.device) if is_kitti else None
    steps = removal_steps(device, options.remove_saturated)

    def read(index: int) -> Sample:
        return reader.read(pairs[index], has_truth=splits[index] != "test")

    tally: Counter[str] = Counter()
    samples = map_ahead(read, range(len(pairs)), min(os.cpu_count() or 1, _MOST_READERS))
    with staged_folder(out) as folder:
        writer: _Writer
        if not is_mc_cnn:
            writer = ArraysWriter(folder, dataset.kind, options)
        elif is_kitti:
            writer = KittiWriter(folder, training, validation)
        else:
            writer = MiddleburyWriter(folder, validation, reader)
        for pair, split, sample in zip(track(pairs), splits, samples, strict=True):
            pixels, removed = training_pixels(sample, steps)
            tally.update(removed)
            with naming(pair):
                writer.add(sample, split, pixels)
        writer.finish(dict(tally))
    counts = {split: splits.count(split) for split in ("training", "validation", "test")}
    return Outcome(counts, dict(tally))


def split_indices(count: int, held_out: int | None, seed: int) -> tuple[list[int], list[int]]:
    """The training and the validation indices, by the shuffle of Torch7's `randperm`."""
    if held_out is None:
        held_out = min(count // 4, _MOST_HELD_OUT)
    if not 0 <= held_out < count:
        raise InputError(f"Cannot hold out {held_out} of {count} pairs. Leave one to train on.")
    # RandomState is MT19937 with the classic seeding, and its stream is frozen for good.
    draws = np.random.RandomState(seed).randint(0, 2**32, count - 1, dtype=np.uint32)
    order = list(range(count))
    for index, draw in enumerate(draws.tolist()):
        other = index + draw % (count - index)
        order[index], order[other] = order[other], order[index]
    return order[held_out:], order[:held_out]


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
    """One of MC-CNN's arrays on disk, which grows along its first axis.

    In these files, pairs are numbered from 1, and 0 stands for unknown truth.
    """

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
