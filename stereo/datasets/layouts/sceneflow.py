"""Scene Flow (FlyingThings3D, Monkaa, Driving): `frames_*pass` and `disparity`, side by side."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from stereo.datasets.layouts import entries, files_by_stem
from stereo.datasets.pairs import Dataset, Pair, Truth, keep_only
from stereo.datasets.truth import with_occlusions
from stereo.io.disparity import read_truth
from stereo.io.files import as_stored

_DISP_MAX = 192  # Papers search and score below this; the truth reaches far beyond.
_FRAMES_FOLDER = re.compile(r"frames_(clean|final)pass(_webp)?")


@dataclass(frozen=True)
class SceneFlowPair(Pair):
    right_truth: Path

    def read_truth(self) -> Truth:
        disparity = read_truth(self.truth, self.options)
        truth = with_occlusions(disparity, self.options, None, self.right_truth)
        in_range = {f"under {_DISP_MAX}": keep_only(disparity, disparity < _DISP_MAX)}
        return replace(truth, regions={**in_range, **truth.regions})


def recognize(folder: Path, root: Path) -> Dataset | None:
    for frames in (folder, *folder.parents):
        if _FRAMES_FOLDER.fullmatch(frames.name):
            pairs = tuple(_pairs_beneath(folder, frames))
            both_splits = (folder / "TRAIN").is_dir() and (folder / "TEST").is_dir()
            note = f"TRAIN and TEST are taken together. For one alone, name {folder / 'TEST'}."
            notes = (note,) if both_splits else ()
            return Dataset("sceneflow", folder, pairs, notes=notes) if pairs else None
    return None


def _pairs_beneath(folder: Path, frames: Path) -> Iterator[Pair]:
    sequence = folder.relative_to(frames)
    truths = frames.with_name("disparity") / sequence
    suffix = ".webp" if frames.name.endswith("_webp") else ".png"
    stems = {stem for side in ("left", "right") for stem in files_by_stem(folder / side, [suffix])}
    for stem in sorted(stems.union(files_by_stem(truths / "left", [".pfm"]))):
        yield SceneFlowPair(
            name=(sequence / stem).as_posix(),
            left=as_stored(folder / "left" / (stem + suffix)),
            right=as_stored(folder / "right" / (stem + suffix)),
            truth=as_stored(truths / "left" / f"{stem}.pfm"),
            right_truth=truths / "right" / f"{stem}.pfm",
            disp_max=_DISP_MAX,
        )
    for entry in entries(folder):
        if entry.is_dir() and entry.name not in ("left", "right"):
            yield from _pairs_beneath(entry, frames)
