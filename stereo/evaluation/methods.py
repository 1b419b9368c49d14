"""`Estimates` from what a program holds: a matcher, a model, any callable, or a folder."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stereo.datasets import Pair
from stereo.datasets.arrays import as_map
from stereo.datasets.faults import naming
from stereo.datasets.tensors import as_tensor
from stereo.errors import InputError, InputTypeError
from stereo.evaluation.estimates import Estimate, Estimates, MethodRun, ResultFiles
from stereo.evaluation.matching import match_by
from stereo.matcher import Matcher
from stereo.models import METHODS
from stereo.models.foreign import Caller, device_of
from stereo.models.model import Model
from stereo.runtime.devices import resolve_device

Device = str | torch.device | None


class NetworkRun:
    """Calls a network once for each pair. Only what it gives itself is scored."""

    def __init__(self, network: Callable[[Tensor, Tensor], Any], device: Device) -> None:
        self._call = Caller(network)
        self._device = device_of(network) if device is None else resolve_device(device)
        self.description = f"{self._call.name}, device {self._device}"

    def files_needed(self, pair: Pair) -> tuple[Path, ...]:
        return pair.view_files

    def estimate(self, pair: Pair) -> Estimate:
        with naming(pair):
            left, right = map(as_tensor, pair.read_views())
        start = time.perf_counter()
        maps = self._call(left[None].to(self._device), right[None].to(self._device))
        disparity, confidence = (
            as_map(maps[name], f"The {name} of {self._call.name}") if name in maps else None
            for name in ("disparity", "confidence")
        )
        assert disparity is not None
        return Estimate(disparity, confidence, time.perf_counter() - start)


def source_of(method: Any, device: Device) -> Estimates:
    if isinstance(method, str | os.PathLike):
        if method in METHODS and not Path(method).is_dir():
            raise InputError(f"A string names a folder. Give stereo.Matcher(method={method!r}).")
        return ResultFiles(Path(method))
    if isinstance(method, Model):
        has_weights = next(method.parameters(), None) is not None
        own = device_of(method) if has_weights else "auto"
        method = Matcher(weights=method, device=own if device is None else device)
    if isinstance(method, Matcher):
        return _matcher_run(method)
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


def _matcher_run(matcher: Matcher) -> MethodRun:
    """Over its range if it was given one, else over the data set's. Only copies of it run."""
    given = matcher.rig.range
    description = f"{name_of(matcher)}, device {matcher.device}"
    return MethodRun(
        match_by(matcher.for_scoring), description, given.disp_min or 0, given.disp_max
    )
