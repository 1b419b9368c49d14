"""KITTI 2012 and 2015: one folder a kind of file, and `NNNNNN_10.png` in each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stereo.datasets.layouts import entries
from stereo.datasets.pairs import Dataset, Pair, Truth, keep_only
from stereo.io.disparity import read_truth
from stereo.io.files import as_stored
from stereo.io.images import check_same_size, read_image

_DISP_MAX = 192


class _Year(NamedTuple):
    views: tuple[tuple[str, str], ...]  # Grey first, colour last.
    truths: Mapping[str, str]  # Region to folder.
    objects: str | None = None  # The folder that tells cars from the background.


_YEARS = {
    "kitti2012": _Year(
        views=(("image_0", "image_1"), ("colored_0", "colored_1")),
        truths={
            "noc": "disp_noc",
            "occ": "disp_occ",
            "refl noc": "disp_refl_noc",
            "refl occ": "disp_refl_occ",
        },
    ),
    "kitti2015": _Year(
        views=(("image_2", "image_3"),),
        truths={"noc": "disp_noc_0", "occ": "disp_occ_0"},
        objects="obj_map",
    ),
}


@dataclass(frozen=True)
class KittiPair(Pair):
    colour_views: tuple[Path, Path]
    truths: Mapping[str, Path]
    objects: Path | None

    @property
    def truth_files(self) -> tuple[Path, ...]:
        return (*self.truths.values(), *([self.objects] if self.objects else []))

    def read_truth(self) -> Truth:
        regions = {region: read_truth(path, self.options) for region, path in self.truths.items()}
        sizes = {self.truths[region]: truth for region, truth in regions.items()}
        check_same_size(sizes)
        narrowest = next(iter(regions.values()))
        widest = regions.get("occ", narrowest)
        if self.objects:
            objects = np.atleast_3d(read_image(self.objects))[..., :3].max(axis=2) > 0
            check_same_size({**sizes, self.objects: objects})
            for region in self.truths:
                regions[f"{region} bg"] = keep_only(regions[region], ~objects)
                regions[f"{region} fg"] = keep_only(regions[region], objects)
        visible = np.isfinite(narrowest)
        return Truth(np.where(visible, narrowest, widest), visible, regions)

    def in_colour(self) -> Pair:
        return replace(self, left=self.colour_views[0], right=self.colour_views[1])


def recognize(folder: Path, root: Path) -> Dataset | None:
    present = {entry.name for entry in entries(folder)}
    for kind, year in _YEARS.items():
        if pairs := _list_pairs(folder, year, present):
            home = folder.parent if folder.name in ("training", "testing") else folder
            if folder.name != "training" and present.isdisjoint(year.truths.values()):
                return Dataset(kind, home, test_pairs=pairs)
            return Dataset(kind, home, pairs, notes=_notes(year, present))
    return None


def _list_pairs(folder: Path, year: _Year, present: set[str]) -> tuple[Pair, ...]:
    views = next((names for names in year.views if present.intersection(names)), year.views[0])
    truths = {region: name for region, name in year.truths.items() if name in present}
    # A file in any folder makes a pair, so that one with a gap is reported and not passed over.
    stems = {
        path.stem
        for name in (*views, *truths.values())
        for path in entries(folder / name)
        if path.name.lower().endswith("_10.png")
    }
    if truths.keys().isdisjoint({"noc", "occ"}):
        truths = {"noc": year.truths["noc"]}
    colour_left, colour_right = year.views[-1]

    def file(name: str, stem: str) -> Path:
        return as_stored(folder / name / f"{stem}.png")

    return tuple(
        KittiPair(
            name=stem,
            left=file(views[0], stem),
            right=file(views[1], stem),
            truth=file(next(iter(truths.values())), stem),
            colour_views=(file(colour_left, stem), file(colour_right, stem)),
            truths={region: file(name, stem) for region, name in truths.items()},
            objects=file(year.objects, stem) if year.objects and year.objects in present else None,
            disp_max=_DISP_MAX,
        )
        for stem in sorted(stems)
    )


def _notes(year: _Year, present: set[str]) -> tuple[str, ...]:
    optional = {**year.truths, **({"bg and fg": year.objects} if year.objects else {})}
    return tuple(
        f"There is no {name} folder, so the {region} figures are left out."
        for region, name in optional.items()
        if name not in present
    )
