"""Folders of each pair's maps, as data or as pictures."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from stereo import distributed
from stereo.datasets import Pair, Truth
from stereo.errors import InputError
from stereo.evaluation.benchmarks import Benchmark
from stereo.evaluation.estimates import Estimate
from stereo.evaluation.pictures import draw_pair
from stereo.io.disparity import encode_disparity
from stereo.io.files import AnyPath, resolved, staged_folder, write_files
from stereo.io.images import encode_image


@dataclass(frozen=True)
class Saver:
    """An `Observer` that writes each estimate where `ResultFiles` finds it again."""

    folder: Path
    subfolders: Sequence[str]
    """One for each method."""

    def paths(self, name: str) -> list[Path]:
        return [self.folder / subfolder / f"{name}.pfm" for subfolder in self.subfolders]

    def observe(self, pair: Pair, estimates: Mapping[str, Estimate], truth: Truth) -> list[bytes]:
        return [encode_disparity("map.pfm", each.disparity) for each in estimates.values()]

    def keep(self, name: str, observation: list[bytes]) -> None:
        write_files(dict(zip(self.paths(name), observation, strict=True)))


@dataclass(frozen=True)
class PictureSaver(Saver):
    benchmark: Benchmark

    def paths(self, name: str) -> list[Path]:
        kinds = [Path(each, kind) for each in self.subfolders for kind in ("disparity", "error")]
        return [self.folder / kind / f"{name}.png" for kind in (Path("truth"), *kinds)]

    def observe(self, pair: Pair, estimates: Mapping[str, Estimate], truth: Truth) -> list[bytes]:
        _, true, maps = draw_pair(estimates.values(), truth, self.benchmark)
        return [encode_image(".png", picture) for picture in (true, *chain(*maps))]


def savers_for(
    methods: Iterable[str], benchmark: Benchmark, save: AnyPath | None, preview: AnyPath | None
) -> list[Saver]:
    if save and preview:
        outer, inner = sorted(resolved(Path(folder)) for folder in (save, preview))
        if inner.is_relative_to(outer):
            raise InputError(f"Both maps and pictures would go to {outer}. Name two folders apart.")
    subfolders = _subfolders(list(methods))
    savers = [Saver(Path(save), subfolders)] if save else []
    return [*savers, PictureSaver(Path(preview), subfolders, benchmark)] if preview else savers


@contextmanager
def staged(savers: Iterable[Saver]) -> Iterator[list[Saver]]:
    """Savers whose folders get their files only if the block ends without an error."""
    with ExitStack() as stages:
        yield [
            saver
            if distributed.rank()
            else replace(saver, folder=stages.enter_context(staged_folder(saver.folder)))
            for saver in savers
        ]


def _subfolders(methods: list[str]) -> list[str]:
    """A lone method needs none. Names are numbered if they could not be told apart as folders."""
    if len(methods) == 1:
        return [""]
    names = ["-".join(re.findall(r"\w+", method))[-60:] for method in methods]
    if all(names) and len({name.casefold() for name in names}) == len(names):
        return names
    return [f"{number}-{name}" for number, name in enumerate(names, 1)]
