"""Where estimates come from: a method that runs now, or the files of any program."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from stereo._utils.progress import listing
from stereo._utils.spelling import by_caller
from stereo.datasets import Pair
from stereo.datasets.layouts import entries
from stereo.datasets.pairs import naming
from stereo.errors import FileError, InputError
from stereo.evaluation.matching import Match
from stereo.io.disparity import DISPARITY_SUFFIXES, as_disparity_map, read_estimate
from stereo.io.files import as_stored, normalized, read_text

_WARM_UP_ROWS = 32
_TRUTH_ENDINGS = ("GT", "y", "-n", "-sd")  # Of the disp0 files that Middlebury itself ships.


@dataclass(frozen=True)
class Estimate:
    disparity: np.ndarray
    confidence: np.ndarray | None = None
    seconds: float | None = None
    searched: tuple[int, int] | None = None
    """The range [min, max), where it is known."""


class Estimates(Protocol):
    """Gives each pair's estimate. A fault in that pair's files is a `BrokenPairError`."""

    description: str

    def files_needed(self, pair: Pair) -> tuple[Path, ...]: ...
    def estimate(self, pair: Pair) -> Estimate: ...


class MethodRun:
    """Runs a method on each pair, by default over the range that suits its data set."""

    def __init__(
        self,
        match: Match,
        description: str,
        disp_min: int | None = None,
        disp_max: int | None = None,
    ) -> None:
        self.description = description
        self._match, self._disp_min, self._disp_max = match, disp_min, disp_max
        self._last_range: tuple[int | None, int | None] | None = None

    def files_needed(self, pair: Pair) -> tuple[Path, ...]:
        return pair.view_files

    def estimate(self, pair: Pair) -> Estimate:
        with naming(pair):
            left, right = pair.read_views()
            disp_max = pair.default_disp_max() if self._disp_max is None else self._disp_max
        limits = self._disp_min, disp_max
        # A new range may mean loading and compiling, which is no part of a pair's time.
        # With no range, a strip must not be what the method finds one from.
        if limits != self._last_range:
            rows = slice(None if disp_max is None else _WARM_UP_ROWS)
            self._match(left[rows], right[rows], *limits)
            self._last_range = limits

        start = time.perf_counter()
        result = self._match(left, right, *limits)
        seconds = time.perf_counter() - start
        found = result.disparities.start, result.disparities.stop
        searched = found if disp_max is None else (self._disp_min or 0, disp_max)
        return Estimate(as_disparity_map(result.disparity), result.confidence, seconds, searched)


class ResultFiles:
    """Finds `<pair>.<extension>`, or Middlebury's `<pair>/disp0<method>.pfm`, beneath a folder."""

    def __init__(self, folder: Path, method_name: str | None = None) -> None:
        if not folder.is_dir():
            raise FileError(f"{folder} is not a folder. Name the one that holds the results.")
        self.description = f"files in {folder}"
        self._folder = folder
        self._files: dict[str, list[Path]] = defaultdict(list)
        for path in _disparity_files(folder):
            parts = path.absolute().parent.parts
            if (method := _middlebury_method(path)) is None:
                parts = (*parts, path.stem)
            elif method in _TRUTH_ENDINGS or method_name not in (None, method):
                continue
            # A pair's name may be a path, as in Scene Flow, so every tail is a key.
            for start in range(len(parts)):
                self._files[normalized("/".join(parts[start:]))].append(path)

    def files_needed(self, pair: Pair) -> tuple[Path, ...]:
        return tuple(self._files.get(normalized(pair.name), [self._folder / f"{pair.name}.pfm"]))

    def estimate(self, pair: Pair) -> Estimate:
        path, *others = self.files_needed(pair)
        with naming(pair):
            if others:
                pick = by_caller(command=", or pick a Middlebury method with --name", python="")
                raise InputError(
                    f"Several files could be its result. Name a deeper folder{pick}:"
                    f"{listing([str(p) for p in (path, *others)])}"
                )
            return Estimate(read_estimate(path, pair.options), seconds=_read_seconds(path))


def result_files(folder: Path) -> Iterator[Path]:
    """All that `ResultFiles` may read."""
    for path in _disparity_files(folder):
        yield from (path, _time_file(path))


def _disparity_files(folder: Path) -> Iterator[Path]:
    for entry in entries(folder):
        if entry.is_dir():
            yield from _disparity_files(entry)
        elif entry.suffix.lower() in DISPARITY_SUFFIXES:
            yield entry


def _middlebury_method(result: Path) -> str | None:
    """The NAME of disp0NAME.pfm."""
    match = re.fullmatch(r"disp0(.*)\.(?i:pfm)", result.name)
    return match[1] if match else None


def _time_file(result: Path) -> Path:
    """Where the time is noted beside a result, in Middlebury's or ETH3D's way."""
    if (method := _middlebury_method(result)) is not None:
        return as_stored(result.with_name(f"time{method.removesuffix('_s')}.txt"))
    return as_stored(result.with_suffix(".txt"))


def _read_seconds(result: Path) -> float | None:
    if not (path := _time_file(result)).is_file():
        return None
    text = read_text(path).strip().lower().removeprefix("runtime")
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise InputError(f"{path} must hold the seconds taken, as in '0.25' or 'runtime 0.25'.")
    return seconds
