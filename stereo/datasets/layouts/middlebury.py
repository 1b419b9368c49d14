"""Middlebury and ETH3D, which have one folder a scene.

In MiddEval3, Middlebury 2014 and 2021, and ETH3D two-view, it holds `im0.png` and PFM truth.
Middlebury 2001 to 2006 have names of their own, and 8-bit images of scaled disparity as truth.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stereo._utils.spelling import option
from stereo.datasets.layouts import entries, first_existing
from stereo.datasets.official import (
    ETH3D_TEST,
    ETH3D_TRAINING,
    MIDDEVAL3_TEST,
    MIDDLEBURY_2005_TEST,
)
from stereo.datasets.pairs import Dataset, Pair, Truth, keep_only
from stereo.datasets.truth import read_calib, with_occlusions
from stereo.errors import InputError
from stereo.io.disparity import read_truth
from stereo.io.files import ReadOptions, as_stored
from stereo.io.images import read_image

_SCENE_FILES = ("im0.png", "im1.png", "disp0GT.pfm")
_MIDDEVAL3_FOLDER = re.compile(r"(?:training|test)(?P<resolution>[QHF])")
_ETH3D_DISP_MAX = 64  # Not calib.txt's ndisp, which is the width of the image.


class ScenePair(Pair):
    def read_truth(self) -> Truth:
        disparity = read_truth(self.truth, self.options)
        vertical = self.truth.with_name("disp0y.pfm")
        return with_occlusions(disparity, self.options, *self._occlusion_files, vertical)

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


def _is_scene(folder: Path) -> bool:
    """Whether the folder holds any file of a scene; what it lacks is reported on reading."""
    return any(as_stored(folder / name).exists() for name in _SCENE_FILES)


def recognize(folder: Path, root: Path) -> Dataset | None:
    if not _is_scene(folder):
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


def recognize_eth3d(folder: Path, root: Path) -> Dataset | None:
    is_eth3d = (
        folder.name in (*ETH3D_TRAINING, *ETH3D_TEST) or as_stored(folder / "cameras.txt").exists()
    )
    if not (is_eth3d and _is_scene(folder)):
        return None
    # The archives are two_view_training, two_view_training_gt and two_view_test.
    archive = folder.parent
    home = archive.parent if archive.name.startswith("two_view_") else archive
    views = archive.parent / archive.name.removesuffix("_gt") / folder.name
    if views != folder and _is_scene(views) and views.is_relative_to(root):
        return Dataset("eth3d", home)  # The search meets this scene again, among the views.
    views = first_existing(views, folder)
    truth_apart = archive.parent / f"{archive.name}_gt" / folder.name
    truth = first_existing(folder / "disp0GT.pfm", truth_apart / "disp0GT.pfm")
    left, right = as_stored(views / "im0.png"), as_stored(views / "im1.png")
    pair = ScenePair(folder.name, left, right, truth, disp_max=_ETH3D_DISP_MAX)
    if folder.name in ETH3D_TEST:
        return Dataset("eth3d", home, test_pairs=(pair,))
    return Dataset("eth3d", home, (pair,), notes=pair.notes())


class _Naming(NamedTuple):
    """What the scenes of some years from 2001 to 2006 call their files."""

    left: str
    right: str
    left_truth: str
    right_truth: str
    # No file states the grey levels to a pixel; the width tells which edition this is.
    levels_by_width: Mapping[range, int]
    suffixes: tuple[str, ...] = (".png", ".ppm", ".pgm")


_NAMINGS = (
    # 2005 and 2006, at a third, half and full size.
    _Naming(
        "view1", "view5", "disp1", "disp5",
        {range(410, 470): 3, range(615, 705): 2, range(1230, 1410): 1},
        (".png",),
    ),
    # 2001; then 2003 at a quarter, half and full size.
    _Naming(
        "im2", "im6", "disp2", "disp6",
        {range(425, 440): 8, range(450, 451): 4, range(900, 901): 2, range(1800, 1801): 1},
    ),
    # Tsukuba and Map, of 2001.
    _Naming(
        "scene1.row3.col3", "scene1.row3.col4", "truedisp.row3.col3", "truedisp.row3.col4",
        {range(384, 385): 16},
    ),
    _Naming("im0", "im1", "disp0", "disp1", {range(284, 285): 8}, (".pgm",)),
)  # fmt: skip


@dataclass(frozen=True)
class EarlyPair(Pair):
    right_truth: Path
    levels_by_width: Mapping[range, int]

    @property
    def truth_scale(self) -> float:
        return self._levels_per_pixel(read_image(self.truth, self.options), self.truth)

    def read_truth(self) -> Truth:
        disparity = self._scaled(self.truth, self.options)
        mask = first_existing(self.truth.with_name("nonocc.png"), self.truth.with_name("occl.png"))
        return with_occlusions(disparity, self.options, mask, self.right_truth, read=self._scaled)

    def default_disp_max(self) -> int:
        """All that the truth's 8 bits can hold."""
        levels = self._levels_per_pixel(read_image(self.left, self.options), self.left)
        return math.ceil(256 / abs(levels))

    def lightings(self) -> list[list[tuple[Path, Path]]]:
        found = [
            [(shot / self.left.name, shot / self.right.name) for shot in shots]
            for lighting in sorted(self.truth.parent.glob("Illum*"))
            if (shots := entries(lighting))
        ]
        return found or super().lightings()

    def _scaled(self, path: Path, options: ReadOptions) -> np.ndarray:
        levels = np.atleast_3d(read_image(path, options))[..., 0]
        if levels.dtype != np.uint8:
            raise InputError(f"{path} holds {levels.dtype}, not 8 bits. Restore the original.")
        return keep_only(levels / np.float32(self._levels_per_pixel(levels, path)), levels > 0)

    def _levels_per_pixel(self, image: np.ndarray, path: Path) -> float:
        if self.options.truth_scale:
            return self.options.truth_scale
        for widths, levels in self.levels_by_width.items():
            if image.shape[1] in widths:
                return levels
        raise InputError(
            f"{path} is {image.shape[1]} pixels wide, like no published size of this scene, so "
            "the scale of its truth is unknown. Restore the original, or give "
            f"{option('truth_scale')}."
        )


def recognize_early(folder: Path, root: Path) -> Dataset | None:
    for naming in _NAMINGS:
        pair = _early_pair_in(folder, naming)
        # One file alone, such as im2.png, could belong to anything.
        if sum(path.exists() for path in (pair.left, pair.right, pair.truth, pair.right_truth)) > 1:
            if folder.name in MIDDLEBURY_2005_TEST and not pair.truth.exists():
                return Dataset("middlebury", root, test_pairs=(pair,))
            return Dataset("middlebury", root, (pair,))
    return None


def _early_pair_in(folder: Path, naming: _Naming) -> EarlyPair:
    def find(stem: str) -> Path:
        # The archives with all lightings keep the views in folders such as Illum1/Exp1.
        places = (folder, folder / "Illum1" / "Exp1")
        return first_existing(*(at / (stem + end) for at in places for end in naming.suffixes))

    stems = naming.left, naming.right, naming.left_truth, naming.right_truth
    left, right, truth, right_truth = map(find, stems)
    return EarlyPair(folder.name, left, right, truth, right_truth, naming.levels_by_width)
