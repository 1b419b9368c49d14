"""An ONNX file as a callable that keeps the convention of `foreign`. No code in the file is run."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo.errors import DependencyError, InputError
from stereo.io.files import exists, read_bytes
from stereo.models.intensity import to_grey
from stereo.models.resizing import resized_maps, resized_view

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
_ONLY_FATAL = 4  # onnxruntime's errors reach us as exceptions too.


class OnnxFile:
    """Its inputs are the two views, or one tensor with the channels of both.

    They may be grey or RGB, with the channels first or last, and of a fixed size or not.
    """

    def __init__(self, path: Path, device: torch.device) -> None:
        self.__name__, self._path, self._device = path.name, path, device
        self.white, self.sign = 1, 1.0
        self._session = _open(path, device)
        self._inputs = sorted(self._session.get_inputs(), key=lambda i: "right" in i.name.lower())
        shape = self._inputs[0].shape if self._inputs else []
        counts = (1, 3) if len(self._inputs) == 2 else (2, 6)
        self._is_planar = len(shape) == 4 and (shape[1] in counts or shape[3] not in counts)
        is_alike = all(len(each.shape) == 4 and each.type in _TYPES for each in self._inputs)
        if len(self._inputs) not in (1, 2) or not is_alike:
            found = ", ".join(f"{each.name} {each.shape}" for each in self._inputs)
            raise InputError(
                f"{path} must take two images, each (1, C, H, W), but takes: {found}. "
                "Export it with its other arguments fixed."
            )
        self._size = shape[2:] if self._is_planar else shape[1:3]
        self._is_grey = shape[1 if self._is_planar else 3] == counts[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxFile, (self._path, self._device), {"white": self.white, "sign": self.sign}

    def __call__(self, left: Tensor, right: Tensor) -> SimpleNamespace:
        own = left.shape[2:]
        declared = zip(self._size, own, strict=True)  # A free side is a name, None or -1.
        size = [side if isinstance(side, int) and side > 0 else given for side, given in declared]
        views = [to_grey(view) if self._is_grey else view for view in (left, right)]
        views = [view if list(own) == size else resized_view(view, size) for view in views]
        views, feed = views if len(self._inputs) == 2 else [torch.cat(views, 1)], {}
        for each, view in zip(self._inputs, views, strict=True):
            kind, view = _TYPES[each.type], view if self._is_planar else view.movedim(1, 3)
            view = (255 * view).round().clamp(0, 255) if kind is np.uint8 else self.white * view
            feed[each.name] = view.numpy(force=True).astype(kind, "C")
        try:
            outputs = self._session.run(None, feed)
        except Exception as error:  # onnxruntime's errors have no base class of their own.
            raise InputError(
                f"{self._path} fails on images of {size[1]} x {size[0]}: {error}"
            ) from error
        maps = self._maps(outputs)
        maps["disparity"] *= self.sign
        return SimpleNamespace(**(maps if list(own) == size else resized_maps(maps, own)))

    def _maps(self, outputs: list[Any]) -> dict[str, Tensor]:
        """By their names. Failing that, the disparity is the last of the largest."""
        planes = {}
        for each, values in zip(self._session.get_outputs(), outputs, strict=True):
            values = np.squeeze(values)
            values = values[0] if values.ndim == 3 and len(values) == 2 else values  # A flow's x.
            if values.ndim == 2:
                planes[each.name.lower()] = torch.from_numpy(values.astype(np.float32))[None]
        maps = {name: planes.pop(name) for name in ("confidence", "uncertainty") if name in planes}
        if not planes:
            raise InputError(f"{self._path} gives no map of disparity. Export it with one.")
        name = max(reversed(planes), key=lambda name: (planes[name].numel(), "disp" in name))
        return maps | {"disparity": planes[name]}


def _open(path: Path, device: torch.device) -> Any:
    if path.suffix.lower() != ".onnx":
        raise InputError(
            f"{path} is neither an .onnx file nor package.module:function. Other files of networks "
            "hold code, so load them in a function of your own, and name that."
        )
    if not exists(path):
        read_bytes(path)  # Raises, with the reason.
    try:
        import onnxruntime
    except ImportError as error:
        raise DependencyError(
            "ONNX files need onnxruntime, of the extra `onnx`. Run: pip install onnxruntime"
        ) from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), _ONLY_FATAL
    options.enable_mem_pattern = options.enable_mem_reuse = False  # Either can take gigabytes more.
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index}))
    try:
        return onnxruntime.InferenceSession(str(path), options, providers)
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise InputError(f"onnxruntime cannot load {path}: {error}") from error
