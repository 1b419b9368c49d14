"""Recognising data sets from their folders."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from stereo._utils.progress import listing
from stereo._utils.spelling import option
from stereo.datasets.layouts import (
    entries,
    kitti,
    mc_cnn,
    middlebury,
    plain,
    preprocessed,
    sceneflow,
)
from stereo.datasets.pairs import Dataset, Pair
from stereo.errors import FileError, InputError
from stereo.io.disparity import DISPARITY_SUFFIXES
from stereo.io.files import AS_TAGGED, AnyPath, ReadOptions
from stereo.io.images import IMAGE_SUFFIXES

_log = logging.getLogger(__name__)

# Where files look alike, the more particular layout comes first.
_RECOGNIZERS = (
    preprocessed.recognize,
    mc_cnn.recognize_kitti,
    mc_cnn.recognize_middlebury,
    kitti.recognize,
    middlebury.recognize_eth3d,
    middlebury.recognize_early,
    middlebury.recognize,
    sceneflow.recognize,
    plain.recognize_foreign,
    plain.recognize,
)
_LEVELS_DOWN = 4  # Two more than the scenes of MiddEval3 lie beneath its root.
_DATA_SUFFIXES = {*IMAGE_SUFFIXES, *DISPARITY_SUFFIXES, ".bin", ".dim", ".type"}
_DATA_NAMES = {"calib.txt", "cameras.txt", "images.txt", "manifest.json", "fname_submit.txt"}


def open_dataset(
    root: AnyPath,
    resolution: str | None = None,
    kinds: Collection[str] | None = None,
    options: ReadOptions = AS_TAGGED,
) -> Dataset:
    """The one data set in or near `root`, among `kinds`; `resolution` is MiddEval3's Q, H or F."""
    datasets = find_datasets(root, options)
    if kinds is not None:
        present = ", ".join(sorted({dataset.kind for dataset in datasets}))
        datasets = [dataset for dataset in datasets if dataset.kind in kinds]
        if not datasets:
            raise InputError(f"{root} holds {present} data. Name a folder of {' or '.join(kinds)}.")
    if resolution is not None:
        datasets = [dataset for dataset in datasets if dataset.resolution == resolution]
        if not datasets:
            raise InputError(f"{root} holds no MiddEval3 folder at resolution {resolution}.")
    if len(datasets) > 1:
        found = [
            f"{dataset.kind} in {dataset.root}"
            + (f", with {option('resolution', size)}" if (size := dataset.resolution) else "")
            for dataset in datasets
        ]
        raise InputError(f"{root} holds several data sets. Name one of them:{listing(found)}")
    return datasets[0]


def find_datasets(root: AnyPath, options: ReadOptions = AS_TAGGED) -> list[Dataset]:
    """Every data set in `root` or a few levels below; failing that, the one it is a part of."""
    root = Path(root)
    if not root.is_dir():
        raise FileError(f"{root} is not a folder. Name the folder that the data was unpacked to.")
    root = root.resolve()
    unread: list[Dataset] = []
    for start, levels in ((root, _LEVELS_DOWN), (root.parent, 0)):
        groups = defaultdict(list)
        for part in _search(start, start, levels):
            if part.kind == plain.FOREIGN:
                unread.append(part)
            else:
                groups[part.kind, part.root, part.resolution].append(part)
        if found := [_join(group, options) for group in groups.values() if _is_certain(group)]:
            return found
    if unread:
        raise InputError(unread[0].notes[0])
    raise InputError(
        f"Found no data set in {root}. Expected the folders of KITTI, Middlebury, ETH3D or "
        "Scene Flow with their truth, or your own files in left/, right/ and truth/."
    )


def files_of(dataset: Dataset) -> Iterator[Path]:
    """Images, truth and calibration, which no output may replace. Earlier scores are not listed."""
    pairs = (*dataset.pairs, *dataset.test_pairs, *dataset.validation_pairs)
    # Links and truth that is unpacked apart lead out of the root.
    folders = {path.parent for pair in pairs for path in (pair.left, pair.right, *pair.truth_files)}
    folders |= {path for path in entries(dataset.root) if path.is_dir()}
    for path in chain(dataset.root.rglob("*"), *(folder.glob("*") for folder in folders)):
        name, suffix = path.name.lower(), path.suffix.lower()
        is_kitti_calib = suffix == ".txt" and path.parent.name.startswith("calib")
        if suffix in _DATA_SUFFIXES or name in _DATA_NAMES or is_kitti_calib:
            yield path


def _search(folder: Path, root: Path, levels: int) -> Iterator[Dataset]:
    inside = entries(folder)  # First, as this names a folder that may not be entered.
    for recognize in _RECOGNIZERS:
        if (part := recognize(folder, root)) is not None:
            yield part
            return
    if levels > 0:
        for entry in inside:
            if entry.is_dir():
                yield from _search(entry, root, levels - 1)


def _is_certain(parts: list[Dataset]) -> bool:
    """Many sets number their images as Middlebury does. Its own have truth or a calib.txt too."""
    return parts[0].kind != "middlebury" or any(
        part.test_pairs or any(path.exists() for pair in part.pairs for path in pair.truth_files)
        for part in parts
    )


def _join(parts: list[Dataset], options: ReadOptions) -> Dataset:
    if options.truth_depth and parts[0].kind != "plain":
        _log.warning(
            "%s is %s data, whose truth is read as disparity.", parts[0].root, parts[0].kind
        )
        options = options._replace(truth_depth=None, truth_scale=None)

    def joined(lists: Iterable[Iterable[Pair]]) -> tuple[Pair, ...]:
        return tuple(replace(pair, options=options) for pair in chain(*lists))

    dataset = replace(
        parts[0],
        pairs=joined(part.pairs for part in parts),
        test_pairs=joined(part.test_pairs for part in parts),
        validation_pairs=joined(part.validation_pairs for part in parts),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )
    counts = Counter(pair.name for pair in dataset.pairs)
    if twins := sorted(f"{p.name}: {p.left}" for p in dataset.pairs if counts[p.name] > 1):
        raise InputError(
            f"{dataset.root} holds pairs of the same name. Name a deeper folder:{listing(twins)}"
        )
    return dataset
