"""The loop: read ahead on threads, choose the pixels, hand each pair to a writer."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from stereo._utils.prefetch import map_ahead
from stereo.datasets.faults import check_present, naming
from stereo.datasets.model import Dataset, Track
from stereo.datasets.preprocessing.samples import (
    Options,
    Sample,
    SampleReader,
    removal_steps,
    training_pixels,
)
from stereo.datasets.preprocessing.writers import (
    KITTI_HEIGHT,
    ArraysWriter,
    KittiWriter,
    MiddleburyWriter,
)
from stereo.errors import InputError
from stereo.io.files import staged_folder
from stereo.runtime.devices import resolve_device

_MOST_READERS = 8
_MOST_HELD_OUT = 40  # What MC-CNN holds out of either KITTI year.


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
