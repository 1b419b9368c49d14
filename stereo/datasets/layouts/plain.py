"""A user's own files: the folders left/, right/, truth/ and mask/, or four files of those names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from stereo.datasets.layouts import entries, files_by_stem
from stereo.datasets.pairs import Dataset, Pair, Truth, Views
from stereo.datasets.truth import read_any_truth, read_calib, with_occlusions
from stereo.io.disparity import DISPARITY_SUFFIXES
from stereo.io.files import as_stored
from stereo.io.images import HEIC_SUFFIXES, IMAGE_SUFFIXES, read_mask

_SUFFIXES = {
    "left": IMAGE_SUFFIXES,
    "right": IMAGE_SUFFIXES,
    "truth": DISPARITY_SUFFIXES,
    "mask": IMAGE_SUFFIXES,
}
FOREIGN = "foreign"
"""The kind of a set that has no reader here. Some name their images as Middlebury does."""

# A name that only such a set's folders hold, and torchvision's class for it.
_FOREIGN_SETS = {
    "Booster": (r"disp_00\.npy|calib_00-0\d\.xml", None),
    "CREStereo": (r".+_left\.disp\.png", "CREStereo"),
    "FallingThings": (r".+\.left\.depth\.png", "FallingThingsStereo"),
    "InStereo2K": (r"left_disp\.png", "InStereo2k"),
    "Sintel": (r"(clean|final)_left", "SintelStereo"),
}


@dataclass(frozen=True)
class PlainPair(Pair):
    mask: Path | None
    calib: Path

    def read_views(self) -> Views:
        """With depth as truth, they are rectified by its calibration if they are raw."""
        (left, right), sensor = super().read_views(), self.options.truth_depth
        return sensor.camera_for(left).rectify(left, right) if sensor else (left, right)

    def read_truth(self) -> Truth:
        disparity, sensor = read_any_truth(self.truth, self.options), self.options.truth_depth
        if sensor and self.mask:
            return Truth.masked(disparity, sensor.rectified(read_mask(self.mask, self.options)))
        return with_occlusions(disparity, self.options, self.mask)

    def default_disp_max(self) -> int | None:
        return read_calib(self.calib).ndisp if self.calib.exists() else None


def recognize(folder: Path, root: Path) -> Dataset | None:
    return _many_pairs(folder) or _one_pair(folder, root)


def _many_pairs(folder: Path) -> Dataset | None:
    if not ((folder / "left").is_dir() or (folder / "right").is_dir()):
        return None
    files = {role: files_by_stem(folder / role, suffixes) for role, suffixes in _SUFFIXES.items()}
    for side in ("left", "right"):  # So that reading names the format.
        files[side] = files[side] or files_by_stem(folder / side, HEIC_SUFFIXES)

    def pair(stem: str) -> Pair:
        own = {role: by_stem[stem] for role, by_stem in files.items() if stem in by_stem}
        return _pair(stem, folder, own, missing=lambda role: folder / role / stem)

    stems = sorted({*files["left"], *files["right"], *files["truth"]})
    return Dataset("plain", folder, tuple(map(pair, stems))) if stems else None


def _one_pair(folder: Path, root: Path) -> Dataset | None:
    files: dict[str, Path] = {}
    for role, suffixes in _SUFFIXES.items():
        files |= files_by_stem(folder, suffixes, stems=[role])
    if "left" not in files and "right" not in files:
        return None
    return Dataset("plain", root, (_pair(folder.name, folder, files, missing=folder.joinpath),))


def _pair(name: str, folder: Path, files: dict[str, Path], missing: Callable[[str], Path]) -> Pair:
    """`missing` says where the file of a role would be, without its extension."""
    usual = {"left": ".png", "right": ".png", "truth": ".pfm"}
    left, right, truth = (files.get(role, Path(f"{missing(role)}{usual[role]}")) for role in usual)
    return PlainPair(name, left, right, truth, files.get("mask"), as_stored(folder / "calib.txt"))


def recognize_foreign(folder: Path, root: Path) -> Dataset | None:
    """For a set that has no reader: one without pairs, whose note says what it is."""
    inside = entries(folder)
    if any(path.stem == "truth" for path in inside):  # The user has converted it.
        return None
    for title, (pattern, reader) in _FOREIGN_SETS.items():
        if any(re.fullmatch(pattern, path.name) for path in inside):
            remedy = f"pass torchvision.datasets.{reader} to stereo.evaluate in Python, or "
            note = (
                f"{folder} looks like {title}, which stereo does not read. To score it, "
                f"{remedy if reader else ''}copy its files to left/, right/ and truth/."
            )
            return Dataset(FOREIGN, folder, notes=(note,))
    return None
