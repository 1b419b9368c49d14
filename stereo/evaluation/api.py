"""`stereo.evaluate` and `stereo.write_submission`: the commands, for a program's own methods."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stereo.datasets import Dataset, Pair, files_of
from stereo.datasets.arrays import as_map
from stereo.datasets.pairs import naming
from stereo.datasets.tensors import StereoDataset, as_dataset, as_tensor
from stereo.errors import InputError, InputTypeError
from stereo.evaluation import records, submission, tables
from stereo.evaluation.comparison import Comparison, Evaluation, Observer, benchmark_for, compare
from stereo.evaluation.estimates import Estimate, MethodRun, ResultFiles, Source, match_by
from stereo.evaluation.report import Report
from stereo.evaluation.saving import savers_for, staged
from stereo.io.files import AnyPath, check_outputs
from stereo.matcher import Matcher
from stereo.models import METHODS
from stereo.models.foreign import Caller, device_of
from stereo.models.model import Model
from stereo.runtime.devices import resolve_device

_log = logging.getLogger(__name__)

Device = str | torch.device | None


class ScoreTable(Mapping[str, Any]):
    """`scores[mask][measure]`, or for a dict of methods `scores[method][mask][measure]`.

    `pairs`, `auc` and `seconds` too are then given by method.
    """

    def __init__(
        self, comparison: Comparison, by_method: bool, dataset: Dataset, report: Report | None
    ) -> None:
        self._comparison, self._by_method = comparison, by_method
        self._dataset, self._report = dataset, report
        self._totals = self._each(lambda evaluation: records.as_numbers(evaluation.total))

    def __getitem__(self, key: str) -> Any:
        return self._totals[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._totals)

    def __len__(self) -> int:
        return len(self._totals)

    def __repr__(self) -> str:
        return self.to_markdown().rstrip()

    @property
    def pairs(self) -> Any:
        """Each pair's own figures: `pairs[name][mask][measure]`."""
        return self._each(lambda e: {p.name: records.as_numbers(p.scores) for p in e.pairs})

    @property
    def auc(self) -> Any:
        """The area under the curve of error against density; None without a confidence."""
        return self._each(lambda each: (curves := each.sparsification) and curves.auc)

    @property
    def seconds(self) -> Any:
        """The mean time for a pair."""
        return self._each(lambda evaluation: evaluation.seconds)

    def to_markdown(self) -> str:
        return tables.to_markdown(tables.total_table(self._comparison))

    def to_latex(self) -> str:
        return tables.to_latex(tables.total_table(self._comparison))

    def to_json(self) -> str:
        return records.to_json(self._comparison)

    def to_csv(self) -> str:
        return records.to_csv(self._comparison)

    def write_report(self, path: AnyPath) -> None:
        """Write one HTML page with the tables, and each pair's maps side by side."""
        if self._report is None:
            raise InputError("No pictures were kept. Evaluate again, without report=False.")
        check_outputs([Path(path)], files_of(self._dataset))
        records.write_texts({Path(path): self._report.to_html(self._comparison)})

    def _each(self, view: Callable[[Evaluation], Any]) -> Any:
        views = {name: view(evaluation) for name, evaluation in self._comparison.items()}
        return views if self._by_method else next(iter(views.values()))


def evaluate(
    methods: Any,
    data: Any,
    *,
    benchmark: str | None = None,
    device: Device = None,
    skip_broken: bool = False,
    report: bool = True,
    save: AnyPath | None = None,
    preview: AnyPath | None = None,
) -> ScoreTable:
    """The figures of `stereo evaluate`, for one method or for a dict of them by name.

    Args:
        methods: a `Matcher`; a module from `load_model`; a folder of results; or any callable
            from two float32 tensors (1, 3, H, W), from 0 to 1, to disparity.
        data: a folder, what `open_dataset` gives, a stereo data set of torchvision, or any other
            with the items of either.
        benchmark: whose rules; by default those of the folder's benchmark, else plain.
        device: where a callable gets its images; by default with a module's weights, else the CPU.
        skip_broken: name the pairs that fail, and score the rest.
        report: keep the small pictures that `write_report` needs. False saves time and memory.
        save, preview: new or empty folders, for the maps as PFM files and in colour.
    """
    if isinstance(report, str | os.PathLike):  # As the command's --report takes it.
        raise InputTypeError("report is True or False. Give the path to the scores' write_report.")
    by_method = isinstance(methods, Mapping)
    named = methods if by_method else {name_of(methods): methods}
    if not named:
        raise InputError("The dict of methods is empty.")
    sources = {str(name): source_of(method, device) for name, method in named.items()}
    dataset = as_dataset(data)
    rules = benchmark_for(dataset, benchmark)
    page = Report(rules) if report else None
    with staged(savers_for(sources, rules, save, preview)) as savers:
        observers: list[Observer] = [*savers, *filter(None, [page])]
        comparison = compare(dataset, sources, rules, skip_broken=skip_broken, observers=observers)
    for note in tables.first_of(comparison).notes:
        _log.info("%s", note)
    return ScoreTable(comparison, by_method, dataset, page)


def write_submission(
    path: AnyPath,
    method: Any,
    data: AnyPath | StereoDataset,
    *,
    name: str = "stereo",
    sparse: bool = False,
    seconds: float | None = None,
    partial: bool = False,
    device: Device = None,
) -> None:
    """Write the zip file of `stereo submit`, from any method that `evaluate` takes.

    Args:
        data: the benchmark's folder, or any split of it from `open_dataset`. The archive holds the
            pairs that the server wants, untransformed.
        name, sparse: for Middlebury, the NAME in disp0NAME.pfm, and whether maps may have holes.
        seconds: for a folder of results, the time to state for a pair that has no time file.
        partial: write a trial archive although pairs are missing.
    """
    if not isinstance(data, str | os.PathLike | StereoDataset):
        raise InputTypeError(
            f"data must be a folder or come from open_dataset, not {type(data).__name__}."
        )
    dataset = data.files if isinstance(data, StereoDataset) else as_dataset(data)
    options = submission.SubmissionOptions(name, sparse, seconds, partial)
    submission.write_submission(Path(path), dataset, source_of(method, device), options)


class NetworkRun(Source):
    """Calls a network once for each pair. Only what it gives itself is scored."""

    def __init__(self, network: Callable[[Tensor, Tensor], Any], device: Device) -> None:
        self._call = Caller(network)
        self._device = device_of(network) if device is None else resolve_device(device)
        self.description = f"{self._call.name}, device {self._device}"

    def estimate(self, pair: Pair) -> Estimate:
        with naming(pair):
            left, right = map(as_tensor, pair.read_views())
        start = time.perf_counter()
        maps = self._call(left[None].to(self._device), right[None].to(self._device))
        names = [name for name in ("disparity", "confidence") if name in maps]
        found = {name: as_map(maps[name], f"The {name} of {self._call.name}") for name in names}
        return Estimate(found["disparity"], found.get("confidence"), time.perf_counter() - start)


def source_of(method: Any, device: Device) -> Source:
    if isinstance(method, str | os.PathLike):
        if method in METHODS and not Path(method).is_dir():
            raise InputError(f"A string names a folder. Give stereo.Matcher(method={method!r}).")
        return ResultFiles(Path(method))
    if isinstance(method, Model):
        has_weights = next(method.parameters(), None) is not None
        own = device_of(method) if has_weights else "auto"
        method = Matcher(weights=method, device=own if device is None else device)
    if isinstance(method, Matcher):
        # Only copies of it run: over its range if it was given one, else over the data set's.
        given, description = method.rig.range, f"{name_of(method)}, device {method.device}"
        match = match_by(method.for_scoring)
        return MethodRun(match, description, given.disp_min or 0, given.disp_max)
    if not callable(method):
        raise InputTypeError(
            "A method must be a Matcher, a callable from two images to disparity, or a folder of "
            f"results, not {type(method).__name__}. Give several as a dict, by name."
        )
    return NetworkRun(method, device)


def name_of(method: Any) -> str:
    if isinstance(method, str | os.PathLike):
        return os.fspath(method)
    if isinstance(method, Matcher | Model):
        return (method.runner.model if isinstance(method, Matcher) else method).method
    return Caller(method).name
