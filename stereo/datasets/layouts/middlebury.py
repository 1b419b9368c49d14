"""Sets with one folder a scene, which holds `im0.png` and PFM truth.

They are MiddEval3, Middlebury 2014 and 2021, and ETH3D two-view, whose truth may be unpacked apart.
"""

import re
from dataclasses import replace
from pathlib import Path

from stereo.datasets.layouts.folders import entries, first_existing
from stereo.datasets.model import Dataset, Pair, Truth
from stereo.datasets.official import ETH3D_TEST, ETH3D_TRAINING, MIDDEVAL3_TEST
from stereo.datasets.truth import read_calib, read_unoccluded
from stereo.io.disparity import read_truth
from stereo.io.files import as_stored

_SCENE_FILES = ("im0.png", "im1.png", "disp0GT.pfm")
_MIDDEVAL3_FOLDER = re.compile(r"(?:training|test)(?P<resolution>[QHF])")
_ETH3D_DISP_MAX = 64  # Not calib.txt's ndisp, which is the width of the image.


class ScenePair(Pair):
    def read_truth(self) -> Truth:
        disparity = read_truth(self.truth, self.options)
        vertical = self.truth.with_name("disp0y.pfm")
        unoccluded = read_unoccluded(disparity, self.options, *self._occlusion_files, vertical)
        return Truth.masked(disparity, unoccluded)

    def notes(self) -> tuple[str, ...]:
        if any(as_stored(path).exists() for path in self._occlusion_files):
            return ()
        return ("Scenes without mask0nocc.png have no nonocc figures.",)

    @property
    def _occlusion_files(self) -> tuple[Path, Path]:
        """The mask, and the right view's truth that can stand in for it."""
        right_truth = self.truth.name.replace("disp0", "disp1")
        return self.truth.with_name("mask0nocc.png"), self.truth.with_name(right_truth)


class MiddleburyPair(ScenePair):
    @property
    def truth_files(self) -> tuple[Path, ...]:
        return self.truth, self._calib

    def read_truth(self) -> Truth:
        ndisp, is_integer = read_calib(self._calib)
        return replace(super().read_truth(), ndisp=ndisp, is_integer=is_integer)

    def default_disp_max(self) -> int:
        return read_calib(self._calib).ndisp

    def lightings(self) -> list[list[tuple[Path, Path]]]:
        found = [
            [(left, as_stored(left.with_name(left.name.replace("im0", "im1")))) for left in lefts]
            for lighting in entries(self.left.with_name("ambient"))
            if (lefts := sorted(lighting.glob("im0e*.[pP][nN][gG]")))
        ]
        return found or super().lightings()

    @property
    def _calib(self) -> Path:
        return as_stored(self.left.with_name("calib.txt"))


def is_scene(folder: Path) -> bool:
    """Whether the folder holds any file of a scene; what it lacks is reported on reading."""
    return any(as_stored(folder / name).exists() for name in _SCENE_FILES)


def recognize(folder: Path, root: Path) -> Dataset | None:
    if not is_scene(folder):
        return None
    truth = first_existing(folder / "disp0GT.pfm", folder / "disp0.pfm")
    left, right = as_stored(folder / "im0.png"), as_stored(folder / "im1.png")
    pair = MiddleburyPair(folder.name, left, right, truth)
    if match := _MIDDEVAL3_FOLDER.fullmatch(folder.parent.name):
        part = Dataset("middeval3", folder.parent.parent, resolution=match["resolution"])
    else:
        part = Dataset("middlebury", root)
    # The 2014 scenes are named like Australia-imperfect.
    if folder.name.partition("-")[0] in MIDDEVAL3_TEST and not truth.exists():
        return replace(part, test_pairs=(pair,))
    return replace(part, pairs=(pair,), notes=pair.notes())


class Eth3dPair(ScenePair):
    def default_disp_max(self) -> int:
        return _ETH3D_DISP_MAX


def recognize_eth3d(folder: Path, root: Path) -> Dataset | None:
    is_eth3d = (
        folder.name in (*ETH3D_TRAINING, *ETH3D_TEST) or as_stored(folder / "cameras.txt").exists()
    )
    if not (is_eth3d and is_scene(folder)):
        return None
    # The archives are two_view_training, two_view_training_gt and two_view_test.
    archive = folder.parent
    home = archive.parent if archive.name.startswith("two_view_") else archive
    views = archive.parent / archive.name.removesuffix("_gt") / folder.name
    if views != folder and is_scene(views) and views.is_relative_to(root):
        return Dataset("eth3d", home)  # The search meets this scene again, among the views.
    views = first_existing(views, folder)
    truth_apart = archive.parent / f"{archive.name}_gt" / folder.name
    truth = first_existing(folder / "disp0GT.pfm", truth_apart / "disp0GT.pfm")
    pair = Eth3dPair(folder.name, as_stored(views / "im0.png"), as_stored(views / "im1.png"), truth)
    if folder.name in ETH3D_TEST:
        return Dataset("eth3d", home, test_pairs=(pair,))
    return Dataset("eth3d", home, (pair,), notes=pair.notes())
