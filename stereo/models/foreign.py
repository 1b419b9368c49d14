"""The user's own network as a `Model`: any callable from two RGB images to disparity.

The callable gets float32 tensors (1, 3, H, W) from 0 to 1. It gives one map in pixels, with NaN for
holes, or an object with `disparity` and perhaps `confidence`, `uncertainty` and `status`.
"""

import inspect
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo import ops
from stereo._utils.spelling import option
from stereo.errors import InputError, InputTypeError
from stereo.io.disparity import read_disparity
from stereo.io.files import SAMPLES
from stereo.io.images import read_image
from stereo.models.intensity import Images, Intensity, standardized, to_channels, to_grey
from stereo.models.model import Footprint, Model
from stereo.models.onnx_file import OnnxFile
from stereo.ops._checks import check_flag
from stereo.ops._rows import at_partner
from stereo.result import Result, Status
from stereo.runtime.devices import resolve_device

_log = logging.getLogger(__name__)

Maps = dict[str, Tensor]
_OPTIONAL_MAPS = "confidence", "uncertainty", "status"
_MULTIPLES = 32, 64, 128  # Of the sides, as networks that halve their features need them.

_WINDOW = 7
_NOISE = 0.03  # In standard deviations of the image. Fainter differences are no mismatch.
_LEAST_CONFIDENCE = 0.5

_TOLERANCE, _LEAST_RIGHT = 0.15, 0.6  # A network works if so much of the sample is this close.
_CLEARLY_BETTER = 0.1
_INPUT_RANGES = (0, 1), (0, 255), (-1, 1)


class Caller:
    """Calls a network in evaluation mode, and pads the views if it cannot take their size."""

    def __init__(self, network: Callable[[Tensor, Tensor], Any]) -> None:
        self.network = network
        self.name = getattr(network, "__name__", type(network).__name__).strip("<>")
        self._multiple = 1

    def __call__(self, left: Tensor, right: Tensor) -> Maps:
        """Maps (1, H, W). They have another size only if no padding changes that."""
        height, width = left.shape[2:]
        multiples = [self._multiple, *(each for each in _MULTIPLES if each > self._multiple)]
        paddings = {(0, -width % each, 0, -height % each): each for each in reversed(multiples)}
        failures: list[Maps | Exception] = []
        for padding, multiple in sorted(paddings.items(), key=lambda item: item[1]):
            try:
                maps = self._call(*(F.pad(view, padding, "replicate") for view in (left, right)))
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, ValueError, AssertionError) as error:
                failures.append(error)
                continue
            if maps["disparity"].shape[1:] == (height + padding[3], width + padding[1]):
                self._multiple = multiple
                return {name: values[:, :height, :width] for name, values in maps.items()}
            failures.append(maps)
            if 2 * maps["disparity"].shape[2] <= width + 1:  # It means to give a smaller map.
                break
        if isinstance(failures[0], Exception):
            raise failures[0]
        return failures[0]

    def _call(self, left: Tensor, right: Tensor) -> Maps:
        with torch.no_grad(), _evaluation_mode(self.network):
            output = self.network(left, right)
        maps = {"disparity": getattr(output, "disparity", output)}
        maps |= {n: m for n in _OPTIONAL_MAPS if (m := getattr(output, n, None)) is not None}
        for name, values in maps.items():
            if not isinstance(values, Tensor | np.ndarray):
                raise InputTypeError(
                    f"{self.name} gave a {type(values).__name__}. Wrap it in a function that gives "
                    f"one map of {name}, as a tensor or an array."
                )
            if values.ndim < 2 or values.shape[:-2] not in ((), (1,), (1, 1)):
                raise InputError(
                    f"The {name} of {self.name} must be one map, of shape (H, W), (1, H, W) or "
                    f"(1, 1, H, W), but has shape {tuple(values.shape)}."
                )
            if isinstance(values, np.ndarray):
                values = torch.from_numpy(np.ma.filled(values.astype(np.float32, "C"), np.nan))
            maps[name] = values.to(left.device, torch.float32).reshape(1, *values.shape[-2:])
        return maps


@dataclass(frozen=True)
class ForeignSettings:
    left_right: bool = False
    """Also run the network on the mirrored pair, and keep only what both views agree on."""

    def __post_init__(self) -> None:
        check_flag("left_right", self.left_right)


class Foreign(Model):
    """It does not own the network, and so neither copies, moves nor converts it."""

    settings = ForeignSettings()
    has_volumes = is_capturable = searches_range = False
    may_give_uncertainty = True

    def __init__(self, network: Callable[[Tensor, Tensor], Any], device: torch.device) -> None:
        super().__init__(inputs=3)
        self._call, self.device = Caller(network), device
        self.architecture = self._call.name
        self.fault: str | None = None
        """What `try_on_sample` found wrong."""

    def __deepcopy__(self, _: Any) -> "Foreign":
        return self

    def footprint(self, on_gpu: bool) -> Footprint:
        return Footprint(0, 0)  # Unknown, so it is never cut into tiles.

    def intensity(self, images: Tensor) -> Intensity:
        """RGB from 0 to 1, and black where there is no data."""
        values = to_channels(images, 3)
        known = values.isfinite().all(1)
        values = values.where(known[:, None], 0)
        if images.dtype == torch.uint8:
            return Intensity(values / 255, known)
        # White is the top of the fewest bits that hold the image, give or take some overshoot.
        brightest = values.amax() / 1.2
        white = (brightest.log2().ceil().clamp(min=8).exp2() - 1).where(brightest > 1, 1)
        return Intensity((values / white).clamp(0, 1), known)

    def forward(
        self, left: Images, right: Images, *, disp_max: int, disp_min: int = 0
    ) -> Result[Tensor]:
        left, right = (v if isinstance(v, Intensity) else self.intensity(v) for v in (left, right))
        pair = standardized(left, right, disp_min, disp_max)
        own, other = pair.left.values, pair.right.values
        maps = self._maps(own, other)
        disparity = maps.pop("disparity").nan_to_num(math.nan, math.nan, math.nan)
        is_hole, filled = disparity.isnan(), disparity.nan_to_num()
        if "status" in maps and "confidence" in maps:
            confidence, status = maps.pop("confidence"), maps.pop("status").byte()
        else:
            confidence, status = check_photometrically(own, other, filled)
            confidence = maps.pop("confidence", confidence)
        if self.settings.left_right:
            seen = self._maps(other.flip(3), own.flip(3))["disparity"].flip(2)
            both = ops.left_right_status(filled, seen, disp_min=disp_min, disp_max=disp_max)
            confidence = confidence * (both == Status.OK.value)
            status = status.where(status != Status.OK.value, both)
        confidence = confidence.nan_to_num().clamp(0, 1).masked_fill(is_hole, 0)
        maps.pop("status", None)
        result = pair.result(filled, confidence, status, **maps)
        result.disparity.masked_fill_(is_hole, math.nan)
        result.status.masked_fill_(is_hole, Status.NO_DATA.value)
        return result

    def _maps(self, left: Tensor, right: Tensor) -> Maps:
        pairs = [self._call(*pair) for pair in zip(left.split(1), right.split(1), strict=True)]
        for name, values in pairs[0].items():
            if values.shape[1:] != left.shape[2:]:
                found, size = (f"{each.shape[-1]} x {each.shape[-2]}" for each in (values, left))
                raise InputError(
                    f"{self.method} gave a {name} of {found} for images of {size}. "
                    "Wrap it in a function that gives the map at the images' size and scale."
                )
        return {name: torch.cat([maps[name] for maps in pairs]) for name in pairs[0]}

    def try_on_sample(self) -> None:
        """Find a wrong sign, scale or range of inputs. An ONNX file gets the right ones instead."""
        network = self._call.network
        is_file = isinstance(network, OnnxFile)
        try:
            trials = [self._trial(*each) for each in _INPUT_RANGES[: 2 if is_file else 3]]
        except Exception as error:  # It may still work on the user's own images.
            if is_file:
                raise
            self.fault = f"{self.method} fails on the sample pair, so it is untested: {error!r}"
        else:
            best = max(trials, key=_Trial.merit)
            if isinstance(network, OnnxFile):
                network.white, network.sign = best.inputs[1], math.copysign(1, best.factor)
                sign = "negative" if network.sign < 0 else "positive"
                note = "%s gets images from 0 to %d, and gives %s disparities."
                _log.info(note, self.method, network.white, sign)
                best = _Trial((0, 1), abs(best.factor), best.right)
            self.fault = best.fault(self.method)
        if self.fault:
            _log.warning("%s", self.fault)

    def _trial(self, black: int, white: int) -> "_Trial":
        """Match the sample at half its size, with its values scaled to that range."""
        images = (
            torch.from_numpy(read_image(SAMPLES / f"{side}.png")) for side in ("left", "right")
        )
        left, right = (F.avg_pool2d(i.movedim(2, 0)[None] / 255, 2).to(self.device) for i in images)
        left, right = (black + (white - black) * view.contiguous() for view in (left, right))
        found = self._maps(left, right)["disparity"][0]
        truth = read_disparity(SAMPLES / "truth.png")[:-1:2, :-1:2] / 2
        ratios = found.cpu().numpy() / truth
        if not (ratios := ratios[np.isfinite(ratios)]).size:
            return _Trial((black, white), 1, 0)
        factor = float(np.median(ratios))
        share = np.mean(np.abs(ratios - factor) < _TOLERANCE * abs(factor))
        return _Trial((black, white), factor, float(share))


class _Trial(NamedTuple):
    inputs: tuple[int, int]
    factor: float
    """The network's disparity over the true one."""
    right: float
    """The share of the pixels that are right but for that factor."""

    def merit(self) -> float:
        """Inputs from 0 to 1 are the convention, so others have to do clearly better."""
        return self.right - _CLEARLY_BETTER * (self.inputs != (0, 1))

    def fault(self, name: str) -> str | None:
        if self.right < _LEAST_RIGHT:
            return (
                f"{name} gets only {100 * self.right:.0f} % of the sample pair about right. Load "
                "its trained weights, and check that it takes left and right as RGB from 0 to 1."
            )
        faults = []
        if self.inputs != (0, 1):
            faults.append(
                "it needs inputs in the range {} to {}, but gets 0 to 1".format(*self.inputs)
            )
        if self.factor < 0:
            faults.append("its disparities have the wrong sign: they must be x_left - x_right")
        if abs(abs(self.factor) - 1) > _TOLERANCE:
            faults.append(f"its scale is {abs(self.factor):.3g} times that of pixels")
        finding = f"The sample pair shows that {name} is misused: {'; '.join(faults)}."
        return f"{finding} Wrap it in a function that corrects this." if faults else None


def check_photometrically(left: Tensor, right: Tensor, disparity: Tensor) -> tuple[Tensor, Tensor]:
    """Confidence and status, from how well a disparity (B, H, W) warps one view onto the other.

    A blank part fits at any disparity, and so passes: there the network is believed.
    """
    own, other = Intensity.of(to_grey(torch.cat([left, right]))).values.chunk(2)
    other = ops.warp(other, disparity, padding="border")
    values = torch.cat([own, other, own - other], 1)
    moments = F.pad(torch.cat([values, values.square()], 1), (_WINDOW // 2,) * 4, "replicate")
    means, squares = moments.unfold(2, _WINDOW, 1).mean(4).unfold(3, _WINDOW, 1).mean(4).chunk(2, 1)
    of_own, of_other, of_difference = (squares - means.square()).unbind(1)
    confidence = (1 - of_difference / (of_own + of_other + _NOISE**2)).clamp(0, 1)

    status = (confidence < _LEAST_CONFIDENCE).byte() * Status.MISMATCHED.value
    status.masked_fill_(ops.remove_occluded(disparity).isnan(), Status.OCCLUDED.value)
    status.masked_fill_(~at_partner(disparity, disparity)[1], Status.OUT_OF_FRAME.value)
    return confidence * (status == Status.OK.value), status


def wrap(
    network: Any, device: str | torch.device, settings: Any = None, tries: bool = True
) -> Foreign:
    """From a callable, an ONNX file, or `package.module:function` that returns a callable."""
    if isinstance(network, str | os.PathLike) and not _is_import(network):
        chosen = resolve_device(device)
        network = OnnxFile(Path(network), chosen)
    else:
        network = _made_by(network) if isinstance(network, str) else network
        if not callable(network):
            raise InputTypeError(
                f"{option('model')} must give a module or a function, not {type(network).__name__}."
            )
        # A function does not say where its weights are, and cannot be moved.
        is_module, own = isinstance(network, nn.Module), device_of(network)
        is_free = is_module and own.type == "cpu"
        chosen = resolve_device(own if str(device) == "auto" and not is_free else device)
        if is_module and chosen != own:
            network = deepcopy(network).to(chosen)
    model = Foreign(network, chosen)
    model.configure(None, settings)
    if tries or isinstance(network, OnnxFile):
        model.try_on_sample()
    return model


def _is_import(name: Any) -> bool:
    module, _, function = name.partition(":") if isinstance(name, str) else ("", "", "")
    is_name = all(word.isidentifier() for word in f"{module}.{function}".split("."))
    return is_name and not name.lower().endswith(".onnx")


def _made_by(name: str) -> Any:
    if "" not in sys.path:  # As under `python -m`, but with no say over installed packages.
        sys.path.append("")
    try:
        make = resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Cannot import {name}: {error}. Give package.module:function, with the package "
            "installed, in the current folder or on PYTHONPATH."
        ) from error
    try:
        inspect.signature(make.forward if isinstance(make, nn.Module) else make).bind()
    except TypeError as error:
        raise InputError(
            f"{name} must be a function of no arguments that returns the network."
        ) from error
    return make()


def device_of(network: Any) -> torch.device:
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
