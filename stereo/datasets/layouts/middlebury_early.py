"""Middlebury 2001 to 2006: one folder a scene, with truth as 8-bit images of scaled disparity."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stereo._utils.spelling import option
from stereo.datasets.layouts.folders import entries, first_existing
from stereo.datasets.model import Dataset, Pair, Truth, keep_only
from stereo.datasets.official import MIDDLEBURY_2005_TEST
from stereo.datasets.truth import read_unoccluded
from stereo.errors import InputError
from stereo.io.images import read_image
from stereo.io.options import ReadOptions


class _Naming(NamedTuple):
    left: str
    right: str
    left_truth: str
    right_truth: str
    # No file states the grey levels to a pixel; the width tells which edition this is.
    levels_by_width: Mapping[range, int]
    suffixes: tuple[str, ...] = (".png", ".ppm", ".pgm")


def _exactly(width: int) -> range:
    return range(width, width + 1)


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
        {range(425, 440): 8, _exactly(450): 4, _exactly(900): 2, _exactly(1800): 1},
    ),
    # Tsukuba and Map, of 2001.
    _Naming(
        "scene1.row3.col3", "scene1.row3.col4", "truedisp.row3.col3", "truedisp.row3.col4",
        {_exactly(384): 16},
    ),
    _Naming("im0", "im1", "disp0", "disp1", {_exactly(284): 8}, (".pgm",)),
)  # fmt: skip


@dataclass(frozen=True)
class EarlyPair(Pair):
    right_truth: Path
    levels_by_width: Mapping[range, int]

    @property
    def truth_scale(self) -> float:
        return self._levels_per_pixel(read_image(self.truth, self.options), self.truth)

    def read_truth(self) -> Truth:
        disparity = self._read_scaled(self.truth, self.options)
        mask = first_existing(self.truth.with_name("nonocc.png"), self.truth.with_name("occl.png"))
        unoccluded = read_unoccluded(
            disparity, self.options, mask, self.right_truth, read=self._read_scaled
        )
        return Truth.masked(disparity, unoccluded)

    def default_disp_max(self) -> int:
        """All that the truth's 8 bits can hold."""
        return math.ceil(
            256 / abs(self._levels_per_pixel(read_image(self.left, self.options), self.left))
        )

    def lightings(self) -> list[list[tuple[Path, Path]]]:
        found = [
            [(shot / self.left.name, shot / self.right.name) for shot in entries(lighting)]
            for lighting in sorted(self.truth.parent.glob("Illum*"))
        ]
        return found or super().lightings()

    def _read_scaled(self, path: Path, options: ReadOptions) -> np.ndarray:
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


def recognize(folder: Path, root: Path) -> Dataset | None:
    for naming in _NAMINGS:
        pair = _pair_in(folder, naming)
        # One file alone, such as im2.png, could belong to anything.
        if sum(path.exists() for path in (pair.left, pair.right, pair.truth, pair.right_truth)) > 1:
            if folder.name in MIDDLEBURY_2005_TEST and not pair.truth.exists():
                return Dataset("middlebury", root, test_pairs=(pair,))
            return Dataset("middlebury", root, (pair,))
    return None


def _pair_in(folder: Path, naming: _Naming) -> EarlyPair:
    def find(stem: str) -> Path:
        # The archives with all lightings keep the views in folders such as Illum1/Exp1.
        places = (folder, folder / "Illum1" / "Exp1")
        return first_existing(*(at / (stem + end) for at in places for end in naming.suffixes))

    return EarlyPair(
        name=folder.name,
        left=find(naming.left),
        right=find(naming.right),
        truth=find(naming.left_truth),
        right_truth=find(naming.right_truth),
        levels_by_width=naming.levels_by_width,
    )
