"""The zip files that the benchmarks' servers take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from stereo._utils.progress import listing
from stereo._utils.spelling import option
from stereo.datasets import Dataset, Pair, official
from stereo.datasets.pairs import Track, check_present, naming
from stereo.errors import InputError
from stereo.evaluation.estimates import Estimate, Source
from stereo.io.disparity import encode_disparity, exceeds_kitti_png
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


# Each server's training pairs and test pairs.
_SERVERS: dict[str, tuple[Sequence[str], Sequence[str]]] = {
    "kitti2012": ((), official.KITTI_2012_TEST),
    "kitti2015": ((), official.KITTI_2015_TEST),
    "middeval3": (official.MIDDEVAL3_TRAINING, official.MIDDEVAL3_TEST),
    "eth3d": (official.ETH3D_TRAINING, official.ETH3D_TEST),
}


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
    pairs = _choose_pairs(dataset, options.partial)
    check_present((pair, {pair.left, *source.files_needed(pair)}) for pair in pairs)

    with staged_file(path) as stage, ZipFile(stage, "w", ZIP_DEFLATED) as archive:
        for pair in track(pairs):
            estimate = source.estimate(pair)
            with naming(pair):
                disparity = pair.at_original_size(estimate.disparity)
                if dataset.kind == "middeval3" and not options.sparse and np.isnan(disparity).any():
                    remedy = f"Fill them, or submit it with {option('sparse', True)}."
                    raise InputError(f"The estimate has holes. {remedy}")
                if dataset.kind.startswith("kitti") and exceeds_kitti_png(disparity).any():
                    raise InputError("KITTI takes disparities from 0 to under 256. Clip yours.")
                map_name, texts = _files(dataset.kind, pair, estimate, options)
                archive.writestr(map_name, encode_disparity(map_name, disparity))
                for name, text in texts.items():
                    archive.writestr(name, text)
    return len(pairs)


def _choose_pairs(dataset: Dataset, partial: bool) -> list[Pair]:
    """The pairs that the server takes, checked against its list of names."""
    training, test = _SERVERS[dataset.kind]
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


def _files(
    kind: str, pair: Pair, estimate: Estimate, options: SubmissionOptions
) -> tuple[str, dict[str, str]]:
    """The name of the pair's map in the archive, and the text files that go with it."""
    if kind.startswith("kitti"):
        return f"disp_0/{pair.name}.png" if kind == "kitti2015" else f"{pair.name}.png", {}
    seconds = options.seconds if estimate.seconds is None else estimate.seconds
    if seconds is None:
        raise InputError(
            f"The server needs its time, and no file gives it. Pass {option('seconds')}."
        )
    if kind == "eth3d":
        stem = f"low_res_two_view/{pair.name}"
        return f"{stem}.pfm", {f"{stem}.txt": f"runtime {seconds:.6f}\n"}
    scene = f"{pair.collection}/{pair.name}"  # Such as trainingQ/Teddy.
    method, ending = options.method_name, "_s" if options.sparse else ""
    return f"{scene}/disp0{method}{ending}.pfm", {f"{scene}/time{method}.txt": f"{seconds:.6f}\n"}
