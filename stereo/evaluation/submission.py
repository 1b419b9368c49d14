"""The zip files that the benchmarks' servers take."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from stereo._utils.progress import listing
from stereo._utils.spelling import option
from stereo.datasets import Dataset, Pair, official
from stereo.datasets.pairs import Track, check_present, naming
from stereo.errors import InputError
from stereo.evaluation.estimates import Estimate, Source
from stereo.io.disparity import encode_disparity
from stereo.io.files import staged_file

_METHOD_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+.-]*")


@dataclass(frozen=True)
class SubmissionOptions:
    method_name: str = "stereo"
    """What Middlebury's file names call the method."""
    sparse: bool = False
    """Whether the maps are for Middlebury's table of results with holes."""
    seconds: float | None = None
    """The time to state for an estimate that comes without one."""
    partial: bool = False
    """Whether to write an archive that lacks some of the benchmark's pairs."""


_Names = Sequence[str]
_Files = Callable[[Pair, Estimate, SubmissionOptions], dict[str, bytes]]


def write_submission(
    path: Path, dataset: Dataset, source: Source, options: SubmissionOptions, track: Track = iter
) -> int:
    """Write the archive whole or not at all, and return the number of pairs in it."""
    if dataset.kind not in _SERVERS:
        raise InputError(
            f"{dataset.root} holds {dataset.kind} data. Submissions are for {', '.join(_SERVERS)}."
        )
    if path.suffix.lower() != ".zip":
        raise InputError(f"A submission is a zip file. End {path} with .zip.")
    if not _METHOD_NAME.fullmatch(options.method_name) or options.method_name == "GT":
        raise InputError(
            f"{options.method_name!r} cannot name a method. Use letters, digits and _+.- only, "
            "and not GT, which marks the truth."
        )
    training, test, files_of = _SERVERS[dataset.kind]
    pairs = _choose_pairs(dataset, training, test, options.partial)
    check_present((pair, {pair.left, *source.files_needed(pair)}) for pair in pairs)

    with staged_file(path) as stage, ZipFile(stage, "w", ZIP_DEFLATED) as archive:
        for pair in track(pairs):
            estimate = source.estimate(pair)
            with naming(pair):
                estimate = replace(estimate, disparity=pair.at_original_size(estimate.disparity))
                for name, content in files_of(pair, estimate, options).items():
                    archive.writestr(name, content)
    return len(pairs)


def _choose_pairs(dataset: Dataset, training: _Names, test: _Names, partial: bool) -> list[Pair]:
    """The pairs that the server takes, checked against its list of names."""
    pairs = [*(dataset.pairs if training else ()), *dataset.test_pairs]
    if not pairs:
        raise InputError(f"{dataset.root} holds no test pairs. Unpack its testing folder too.")
    names = {pair.name for pair in pairs}
    # A server that takes training pairs also takes them alone, for its training table.
    wanted = {*training, *(test if dataset.test_pairs else ())}
    if strangers := sorted(names - wanted):
        raise InputError(f"The benchmark has no such pairs. Move them away:{listing(strangers)}")
    if (missing := sorted(wanted - names)) and not partial:
        raise InputError(
            f"{dataset.root} lacks {len(missing)} of the {len(wanted)} pairs that the server "
            f"needs. Restore them, or pass {option('partial', True)} for a trial archive:"
            f"{listing(missing)}"
        )
    return pairs


def _kitti_files(folder: str) -> _Files:
    return lambda pair, estimate, options: _map_file(f"{folder}{pair.name}.png", estimate)


def _middlebury_files(
    pair: Pair, estimate: Estimate, options: SubmissionOptions
) -> dict[str, bytes]:
    if not options.sparse and np.isnan(estimate.disparity).any():
        raise InputError(
            f"The estimate has holes. Fill them, or submit it with {option('sparse', True)}."
        )
    scene = f"{pair.collection}/{pair.name}"  # Such as trainingQ/Teddy.
    name = options.method_name + ("_s" if options.sparse else "")
    time = {f"{scene}/time{options.method_name}.txt": f"{_seconds(estimate, options)}\n".encode()}
    return _map_file(f"{scene}/disp0{name}.pfm", estimate) | time


def _eth3d_files(pair: Pair, estimate: Estimate, options: SubmissionOptions) -> dict[str, bytes]:
    stem = f"low_res_two_view/{pair.name}"
    time = {f"{stem}.txt": f"runtime {_seconds(estimate, options)}\n".encode()}
    return _map_file(f"{stem}.pfm", estimate) | time


def _map_file(name: str, estimate: Estimate) -> dict[str, bytes]:
    return {name: encode_disparity(name, estimate.disparity)}


def _seconds(estimate: Estimate, options: SubmissionOptions) -> str:
    seconds = options.seconds if estimate.seconds is None else estimate.seconds
    if seconds is None:
        raise InputError(
            f"The server needs its time, and no file gives it. Pass {option('seconds')}."
        )
    return f"{seconds:.6f}"


# Each server's training pairs and test pairs, and the files that it takes for a pair.
_SERVERS: dict[str, tuple[_Names, _Names, _Files]] = {
    "kitti2012": ((), official.KITTI_2012_TEST, _kitti_files("")),
    "kitti2015": ((), official.KITTI_2015_TEST, _kitti_files("disp_0/")),
    "middeval3": (official.MIDDEVAL3_TRAINING, official.MIDDEVAL3_TEST, _middlebury_files),
    "eth3d": (official.ETH3D_TRAINING, official.ETH3D_TEST, _eth3d_files),
}
