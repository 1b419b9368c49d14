"""Where estimates come from: a method that runs now, or the files of any program."""

import math
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stereo._utils.progress import listing
from stereo._utils.spelling import by_caller
from stereo.datasets import Pair
from stereo.datasets.layouts import entries
from stereo.datasets.pairs import naming
from stereo.errors import FileError, InputError
from stereo.io.disparity import DISPARITY_SUFFIXES, as_disparity_map, read_estimate
from stereo.io.files import as_stored, normalized, read_text
from stereo.result import Result

if TYPE_CHECKING:
    from stereo.matcher import Matcher

Match = Callable[[np.ndarray, np.ndarray, int | None, int | None], Result[Any]]
"""A method, for any range. It takes the left and the right view, `disp_min` and `disp_max`."""

_OF_MODEL = ("method", "weights", "model", "gdn", "preset", "settings")
_WARM_UP_ROWS = 32
_TRUTH_ENDINGS = ("GT", "y", "-n", "-sd")  # Of the disp0 files that Middlebury itself ships.


@dataclass(frozen=True)
class Estimate:
    disparity: np.ndarray
    confidence: np.ndarray | None = None
    seconds: float | None = None
    searched: tuple[int, int] | None = None
    """The range [min, max), where it is known."""


class Source(ABC):
    """Gives each pair's estimate. A fault in that pair's files is a `BrokenPairError`."""

    description: str

    def files_needed(self, pair: Pair) -> tuple[Path, ...]:
        return pair.view_files

    @abstractmethod
    def estimate(self, pair: Pair) -> Estimate: ...


def match_with(**options: Any) -> Match:
    """A `Match` that runs `Matcher(**options)`, set up anew whenever the range changes.

    A global disparity network keeps to its own length of range.
    """
    from stereo.matcher import Matcher  # Imports torch, which scoring files does not need.
    from stereo.models.loading import choose_model

    of_model = {name: options.pop(name) for name in _OF_MODEL if name in options}
    # Read, and warned about, only once.
    model = choose_model(**of_model, device=options.get("device", "auto"))

    def build(disp_min: int | None, disp_max: int | None) -> Matcher:
        return Matcher(model=model, disp_min=disp_min, disp_max=disp_max, checks=False, **options)

    match = match_by(build)
    if model.disparity_count:
        return lambda left, right, disp_min, disp_max: match(left, right, disp_min, None)
    return match


def match_by(build: Callable[[int | None, int | None], "Matcher"]) -> Match:
    """A `Match` that runs what `build` gives for the range, and keeps that until it changes."""
    matcher = lru_cache(maxsize=1)(build)

    def match(left: np.ndarray, right: np.ndarray, *limits: int | None) -> Result[Any]:
        chosen = matcher(*limits)
        chosen.find_range(left, right)  # If none is given. A set's pairs show different scenes.
        return chosen(left, right)

    return match


@dataclass
class MethodRun(Source):
    """Runs a method on each pair, by default over the range that suits its data set."""

    match: Match
    description: str = ""
    disp_min: int | None = None
    disp_max: int | None = None
    _last_range: tuple[int | None, int | None] | None = None

    def estimate(self, pair: Pair) -> Estimate:
        with naming(pair):
            left, right = pair.read_views()
            disp_max = pair.default_disp_max() if self.disp_max is None else self.disp_max
        limits = self.disp_min, disp_max
        # A new range may mean loading and compiling, which is no part of a pair's time.
        # A strip of the pair will do for that, unless the method has to find the range from it.
        if limits != self._last_range:
            rows = slice(None if disp_max is None else _WARM_UP_ROWS)
            self.match(left[rows], right[rows], *limits)
            self._last_range = limits

        start = time.perf_counter()
        result = self.match(left, right, *limits)
        seconds = time.perf_counter() - start
        found = result.disparities.start, result.disparities.stop
        searched = found if disp_max is None else (self.disp_min or 0, disp_max)
        return Estimate(as_disparity_map(result.disparity), result.confidence, seconds, searched)


class ResultFiles(Source):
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
