"""`Estimates` from what a program holds: a matcher, a model, any callable, or a folder."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stereo.datasets import Pair
from stereo.datasets.arrays import as_map
from stereo.datasets.faults import naming
from stereo.datasets.tensors import as_tensor
from stereo.errors import InputError, InputTypeError
from stereo.evaluation.estimates import Estimate, Estimates, MethodRun, ResultFiles
from stereo.evaluation.matching import match_by
from stereo.matcher import Matcher
from stereo.models import METHODS
from stereo.models.model import Model
from stereo.runtime.devices import resolve_device

Device = str | torch.device | None


class NetworkRun:
    """Calls a network once for each pair, with batches of one and without gradients."""

    def __init__(self, network: Callable[[Tensor, Tensor], Any], device: Device) -> None:
        self._network, self._name = network, name_of(network)
        self._device = _device_of(network) if device is None else resolve_device(device)
        self.description = f"{self._name}, device {self._device}"

    def files_needed(self, pair: Pair) -> tuple[Path, ...]:
        return pair.view_files

    def estimate(self, pair: Pair) -> Estimate:
        with naming(pair):
            left, right = map(as_tensor, pair.read_views())
        start = time.perf_counter()
        with torch.no_grad(), _evaluation_mode(self._network):
            output = self._network(left[None].to(self._device), right[None].to(self._device))
        disparity = getattr(output, "disparity", output)
        if not isinstance(disparity, Tensor | np.ndarray):
            raise InputTypeError(
                f"{self._name} gave a {type(disparity).__name__}. Wrap it in a function that "
                "gives one map of disparity, as a tensor or an array."
            )
        disparity = as_map(disparity, f"The output of {self._name}")
        if (confidence := getattr(output, "confidence", None)) is not None:
            confidence = as_map(confidence, f"The confidence of {self._name}")
        return Estimate(disparity, confidence, time.perf_counter() - start)


def source_of(method: Any, device: Device) -> Estimates:
    if isinstance(method, str | os.PathLike):
        if method in METHODS and not Path(method).is_dir():
            raise InputError(f"A string names a folder. Give stereo.Matcher(method={method!r}).")
        return ResultFiles(Path(method))
    if isinstance(method, Model):
        has_weights = next(method.parameters(), None) is not None
        own = _device_of(method) if has_weights else "auto"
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
    return getattr(method, "__name__", type(method).__name__).strip("<>")


def _matcher_run(matcher: Matcher) -> MethodRun:
    """Over its range if it was given one, else over the data set's. Only copies of it run."""
    given = matcher.rig.range
    description = f"{name_of(matcher)}, device {matcher.device}"
    return MethodRun(
        match_by(matcher.for_scoring), description, given.disp_min or 0, given.disp_max
    )


def _device_of(network: Any) -> torch.device:
    """That of a module's weights. A function says nothing of its own, and gets the CPU."""
    is_module = isinstance(network, nn.Module)
    tensors = chain(network.parameters(), network.buffers()) if is_module else ()
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


@contextmanager
def _evaluation_mode(network: Any) -> Iterator[None]:
    """Each layer gets its own mode back, since training may have frozen some."""
    layers = network.modules() if isinstance(network, nn.Module) else ()
    modes = {layer: layer.training for layer in layers}
    try:
        if modes:
            network.eval()
        yield
    finally:
        for layer, was_training in modes.items():
            layer.training = was_training
