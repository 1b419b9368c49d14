"""Preparing KITTI and Middlebury for training, as MC-CNN does.

Each pair is read, resized and standardised, its pixels to train on are listed, and a writer stores
it: as NumPy arrays with a manifest, or in MC-CNN's files. Views are prepared on the CPU whatever
the device, so that the files are the same anywhere.
"""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

from stereo import ops
from stereo._utils.concurrency import map_ahead
from stereo.datasets.layouts import preprocessed as layout
from stereo.datasets.layouts.mc_cnn import TRAINING_PIXELS, VALIDATION_PIXELS
from stereo.datasets.layouts.preprocessed import PIXEL_DTYPE
from stereo.datasets.pairs import Dataset, Pair, Track, check_present, keep_only, naming, read_views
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
_PIXEL_LISTS = {"training": TRAINING_PIXELS, "validation": VALIDATION_PIXELS}
KITTI_HEIGHT, KITTI_WIDTH = 350, 1242  # What MC-CNN crops and pads the views to.
# Of a lighting with five or more exposures only three are stored: which ones, by their count.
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


class Outcome(NamedTuple):
    pairs: dict[str, int]
    """How many are for training, validation and test."""
    pixels: dict[str, int]
    """How many had truth, how many each step removed, and how many were listed."""


class _Sample(NamedTuple):
    """One pair, ready to be written. A test pair's maps are all unknown."""

    pair: Pair
    split: str
    original_shape: tuple[int, ...]
    left: np.ndarray  # (H, W) or (H, W, 3), float32.
    right: np.ndarray
    truth: np.ndarray
    unoccluded_truth: np.ndarray
    saturated: np.ndarray | None
    disp_max: int | None
    pixels: np.ndarray = np.empty(0, PIXEL_DTYPE)
    """Those to train on."""


def preprocess(dataset: Dataset, out: Path, options: Options, track: Track = iter) -> Outcome:
    """Write the new folder `out`, whole or not at all. Memory holds only a few pairs at a time."""
    if not dataset.pairs:
        raise InputError(f"{dataset.root} holds no pairs with truth. Unpack its training folder.")
    training, validation = split_indices(len(dataset.pairs), options.hold_out, options.seed)
    splits = ["validation" if i in validation else "training" for i in range(len(dataset.pairs))]
    splits += ["test"] * len(dataset.test_pairs)
    pairs = [p.in_colour() if options.colour else p for p in (*dataset.pairs, *dataset.test_pairs)]
    check_present(
        (pair, (pair.left, pair.right, *(() if split == "test" else pair.truth_files)))
        for pair, split in zip(pairs, splits, strict=True)
    )

    is_kitti, is_mc_cnn = dataset.kind.startswith("kitti"), options.output_format == "mc-cnn"
    reader = _Reader(options, bottom_rows=KITTI_HEIGHT if is_kitti and is_mc_cnn else None)
    device = resolve_device(options.device) if is_kitti else None
    threads, tally = min(os.cpu_count() or 1, _MOST_READERS), Counter[str]()
    read = map_ahead(lambda i: reader.read(pairs[i], splits[i]), range(len(pairs)), threads)
    samples = (
        sample._replace(pixels=_training_pixels(sample, device, tally))
        for _, sample in zip(track(pairs), read, strict=True)
    )
    with staged_folder(out) as folder:
        if not is_mc_cnn:
            _write_arrays(folder, samples, dataset.kind, options, tally)
        elif is_kitti:
            _write_kitti(folder, samples, training, validation)
        else:
            _write_middlebury(folder, samples, validation, reader)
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


@dataclass(frozen=True)
class _Reader:
    options: Options
    bottom_rows: int | None
    """Keep only so many rows."""

    def read(self, pair: Pair, split: str) -> _Sample:
        with naming(pair):
            left, right, truth = pair.read_all(has_truth=split != "test")
            disp_max = pair.default_disp_max()
            return _Sample(
                pair,
                split,
                original_shape=left.shape[:2],
                left=self.view(left),
                right=self.view(right),
                truth=self._truth(truth.disparity),
                unoccluded_truth=self._truth(keep_only(truth.disparity, truth.visible)),
                saturated=self._saturated(left) if self.options.remove_saturated else None,
                disp_max=disp_max // 2 if disp_max and self._halves(left) else disp_max,
            )

    def view(self, image: np.ndarray) -> np.ndarray:
        """Resized, with the chosen channels, and with mean 0 and deviation 1 over all of them."""
        pixels = self._resize(np.atleast_3d(image)[..., :3])
        if not pixels.max() > pixels.min():
            raise InputError("A view is of one flat colour. Restore it, or remove the pair.")
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        if self.options.colour:
            return standardize(batch.expand(1, 3, -1, -1))[0].permute(1, 2, 0).contiguous().numpy()
        return standardize(to_grey(batch))[0, 0].numpy()

    def _saturated(self, image: np.ndarray) -> np.ndarray:
        white = 1.0 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
        darkest = reduce(np.minimum, np.atleast_3d(image).transpose(2, 0, 1)[:3])
        return self._resize(darkest >= white) > 0

    def _resize(self, image: np.ndarray) -> np.ndarray:
        if self._halves(image):
            image = _blocks(image).sum(axis=0, dtype=np.float32) / 4
        return self._crop(image).astype(np.float32)

    def _truth(self, disparity: np.ndarray) -> np.ndarray:
        if self._halves(disparity):
            # The second smallest of four is never a value between two surfaces. Both `fmin` and
            # `maximum` take NaN for the largest number, and are much faster than sorting.
            a, b, c, d = _blocks(disparity)
            larger_minimum = np.maximum(np.fmin(a, b), np.fmin(c, d))
            disparity = np.fmin(larger_minimum, np.fmin(np.maximum(a, b), np.maximum(c, d))) / 2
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


def _training_pixels(
    sample: _Sample, device: torch.device | None, tally: Counter[str]
) -> np.ndarray:
    """The (y, x, disparity) records in row order. `tally` gains what each step removes.

    With no device for the geometric tests, the data set's mask alone is trusted.
    """
    truth = sample.truth
    tally["with truth"] += _count_known(truth)

    def remove(reason: str, rest: np.ndarray) -> None:
        nonlocal truth
        tally[f"removed: {reason}"] += _count_known(truth) - _count_known(rest)
        truth = rest

    def after(op: Callable[[torch.Tensor], torch.Tensor]) -> np.ndarray:
        with direct_calls():
            return op(torch.from_numpy(truth).to(device)[None])[0].cpu().numpy()

    remove("occluded, by the data set", sample.unoccluded_truth)
    if device is not None:
        remove("match out of frame", after(ops.remove_nonvisible))
        remove("occluded, by geometry", after(ops.remove_occluded))
    if sample.saturated is not None:
        remove("saturated", keep_only(truth, ~sample.saturated))
    remove(f"disparity up to {_LEAST_DISPARITY} px", keep_only(truth, truth > _LEAST_DISPARITY))

    y, x = np.nonzero(np.isfinite(truth))
    pixels = np.empty(len(y), PIXEL_DTYPE)
    pixels["y"], pixels["x"], pixels["disparity"] = y, x, truth[y, x]
    tally["listed"] += len(pixels)
    return pixels


def _count_known(truth: np.ndarray) -> int:
    return int(np.count_nonzero(np.isfinite(truth)))


def _write_arrays(
    folder: Path, samples: Iterable[_Sample], kind: str, options: Options, tally: Counter[str]
) -> None:
    entries = []
    for number, sample in enumerate(samples):
        place = f"pairs/{number:06d}"  # Not by name, which a training and a test pair may share.
        arrays = {layout.LEFT: sample.left, layout.RIGHT: sample.right}
        if sample.split != "test":
            arrays |= {layout.TRUTH: sample.truth, layout.PIXELS: sample.pixels}
        (folder / place).mkdir(parents=True)
        for name, array in arrays.items():
            np.save(folder / place / name, array)
        entry = {
            "name": sample.pair.name,
            "split": sample.split,
            "folder": place,
            "shape": sample.left.shape,
            "original_shape": sample.original_shape,
            "disp_max": sample.disp_max,
            "pixels": len(sample.pixels),
        }
        entries.append(entry)
    recorded = ("colour", "remove_saturated", "seed", "halve_above")
    manifest = {
        "format": layout.FORMAT,
        "version": layout.VERSION,
        "source": kind,
        "options": {name: getattr(options, name) for name in recorded},
        "arrays": _ARRAYS,
        "pixels": tally,
        "pairs": entries,
    }
    (folder / layout.MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode())


class _Bins:
    """A folder of MC-CNN's arrays. They number the pairs from 1, and hold 0 for unknown truth."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lengths = folder, Counter[str]()
        for name in _PIXEL_LISTS.values():
            self.extend(name, np.empty(0))

    def extend(self, name: str, rows: np.ndarray) -> None:
        """Along the array's first axis. One with no rows has the shape 0, and no type."""
        with (self._folder / name).open("ab") as file:
            file.write(np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")).data)
        self._lengths[name] += len(rows)
        shape = "0"
        if self._lengths[name]:
            shape = "".join(f"{size}\n" for size in (self._lengths[name], *rows.shape[1:]))
            (self._folder / f"{name}.type").write_bytes(rows.dtype.name.encode())
        (self._folder / f"{name}.dim").write_bytes(shape.encode())

    def list_pixels(self, number: int, sample: _Sample) -> None:
        pixels = sample.pixels
        columns = np.full(len(pixels), number), pixels["y"], pixels["x"], pixels["disparity"]
        self.extend(_PIXEL_LISTS[sample.split], np.stack(columns, axis=1, dtype=np.float32))


def _write_kitti(
    folder: Path, samples: Iterable[_Sample], training: Sequence[int], validation: Sequence[int]
) -> None:
    bins = _Bins(folder)
    bins.extend("tr.bin", np.array(training, np.int64) + 1)
    bins.extend("te.bin", np.array(validation, np.int64) + 1)
    for number, sample in enumerate(samples, 1):
        (height, width), file_number = sample.original_shape, sample.pair.name.removesuffix("_10")
        with naming(sample.pair):
            if height < KITTI_HEIGHT or width > KITTI_WIDTH or not file_number.isdecimal():
                raise InputError(
                    f"MC-CNN's files take numbered pairs of at least {KITTI_HEIGHT} rows and at "
                    f"most {KITTI_WIDTH} columns, and this is {width} x {height}. Use --format "
                    "arrays."
                )
        bins.extend("metadata.bin", np.array([[height, width, int(file_number)]], np.int32))
        images = {"x0.bin": sample.left, "x1.bin": sample.right}
        if sample.split != "test":
            images["dispnoc.bin"] = np.nan_to_num(sample.unoccluded_truth)
            bins.list_pixels(number, sample)
        padding = (0, 0), (0, 0), (0, 0), (0, KITTI_WIDTH - width)
        for name, image in images.items():
            bins.extend(name, np.pad(_planes([image]), padding))


def _write_middlebury(
    folder: Path, samples: Iterable[_Sample], validation: Sequence[int], reader: _Reader
) -> None:
    bins, submitted = _Bins(folder), ""
    bins.extend("te.bin", np.array(validation, np.int32) + 1)
    for number, sample in enumerate(samples, 1):
        pair, scene = sample.pair, sample.pair.left.parent
        bins.extend("meta.bin", np.array([[*sample.truth.shape, sample.disp_max]], np.int32))
        # The right view again under another exposure and lighting, in the 2014 scenes.
        others = filter(Path.exists, (as_stored(scene / name) for name in ("im1E.png", "im1L.png")))
        with naming(pair):
            views = {pair.left: sample.left, pair.right: sample.right}
            views |= {path: reader.view(read_image(path, pair.options)) for path in others}
            check_same_size(views)
            bins.extend(f"x_{number}_1.bin", _planes(views.values()))
            if sample.split == "test":
                submitted += f"{scene.parent.name}/{scene.name}\n"
                continue
            for index, exposures in enumerate(pair.lightings(), start=2):
                for exposure in _EXPOSURES_USED.get(len(exposures), range(len(exposures))):
                    shot = list(map(reader.view, read_views(*exposures[exposure], pair.options)))
                    check_same_size({exposures[exposure][0]: shot[0], "the truth": sample.truth})
                    bins.extend(f"x_{number}_{index}.bin", _planes(shot)[None])
        bins.extend(f"dispnoc{number}.bin", np.nan_to_num(sample.unoccluded_truth))
        bins.list_pixels(number, sample)
    (folder / "fname_submit.txt").write_bytes(submitted.encode())


def _planes(images: Iterable[np.ndarray]) -> np.ndarray:
    """(N, C, H, W)."""
    return np.stack([np.atleast_3d(image).transpose(2, 0, 1) for image in images])
