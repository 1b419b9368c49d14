"""Turns a function that is called again and again in the same way into one CUDA graph."""

import logging
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from stereo._utils.spelling import by_caller
from stereo.runtime.cuda.capture import capture
from stereo.runtime.observer import is_observed

Outputs = dict[str, Tensor]
Function = Callable[..., Outputs]
_log = logging.getLogger(__name__)


class GraphCache:
    """Calls `function(*tensors)`, which must not wait for the GPU or keep state.

    The second call in a row with the same shapes, types and `key` is captured, so a single call
    pays nothing. Only the latest graph is kept, with the memory that it works in.
    """

    def __init__(self, is_enabled: bool = True) -> None:
        self.is_enabled = is_enabled
        self._key: object = None
        self._graph: _Graph | None = None
        self._should_capture = False

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphCache, (self.is_enabled,)

    def clear(self) -> None:
        self._key, self._graph = None, None

    def upload(self, tensors: Sequence[Tensor], device: torch.device) -> Sequence[Tensor]:
        """From the host, straight into the graph's inputs if they fit. Those hold for one call."""
        if self._graph and self._graph.is_laid_out_as(tensors):
            return self._graph.load(tensors)
        return [tensor.to(device, non_blocking=True) for tensor in tensors]

    def __call__(
        self,
        function: Function,
        tensors: Sequence[Tensor],
        key: object,
        borrowed: Container[str] = (),
    ) -> Outputs:
        """`key` must differ whenever the function does.

        The `borrowed` outputs are not copied, and so hold only until the next call.
        """
        may_replay = self.is_enabled and tensors[0].is_cuda and not is_observed()
        if not may_replay or torch.cuda.is_current_stream_capturing():
            return function(*tensors)
        key = _kinds(tensors), key
        if key != self._key:
            self.clear()
            outputs = function(*tensors)
            self._key, self._should_capture = key, True
            return outputs
        if self._should_capture:
            self._should_capture = False
            self._graph = self._try_capture(function, tensors)
            if self._graph is None:
                torch.cuda.empty_cache()  # Nothing else could use what the attempt has taken.
                return _after_broken_capture(lambda: function(*tensors))
        if self._graph is None:
            return function(*tensors)
        replayed = self._graph(tensors).items()
        return {name: each if name in borrowed else _copied(each) for name, each in replayed}

    def _try_capture(self, function: Function, tensors: Sequence[Tensor]) -> "_Graph | None":
        try:
            return _Graph(function, tensors)
        except torch.OutOfMemoryError:  # A graph cannot reuse memory as tightly.
            return None
        except RuntimeError as error:  # A fault of the function's own shows in the plain call.
            self.is_enabled = False  # Each further attempt would fail the other thread's wait too.
            _log.warning(
                "A CUDA graph could not be captured, as happens when another thread waits for the "
                "whole GPU (%s). Kernels are now launched one by one. %s does so from the start.",
                str(error).partition("\n")[0],
                by_caller(command="--no-cuda-graphs", python="cuda_graphs=False"),
            )
            return None


def _copied(tensor: Tensor) -> Tensor:
    """`clone` would hand the work to the copy engine, which takes twice as long for a map."""
    return tensor * 1 if tensor.dtype in (torch.float32, torch.uint8) else tensor.clone()


def _kinds(tensors: Sequence[Tensor]) -> list[tuple[torch.Size, torch.dtype]]:
    return [(tensor.shape, tensor.dtype) for tensor in tensors]


def _layout(tensors: Sequence[Tensor]) -> list[tuple[object, ...]]:
    last = torch.channels_last
    return [
        (t.shape, t.dtype, t.is_contiguous(), t.is_contiguous(memory_format=last)) for t in tensors
    ]


def _after_broken_capture(call: Callable[[], Outputs]) -> Outputs:
    """cuDNN and cuBLAS may each keep the capture's error, and report it on their next call."""
    for _library in ("cuDNN", "cuBLAS"):
        with suppress(RuntimeError):
            return call()
    return call()


class _Graph:
    def __init__(self, function: Function, tensors: Sequence[Tensor]) -> None:
        self._device = tensors[0].device
        with torch.inference_mode(False), torch.no_grad():
            # Alike inputs are parts of one tensor, which one launch fills.
            self._whole = torch.cat(tuple(tensors)) if len(set(_kinds(tensors))) == 1 else None
            self._inputs = (
                [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]
                if self._whole is None
                else self._whole.chunk(len(tensors))
            )
            self._graph, self._outputs = capture(
                self._device, lambda: function(*self._inputs), is_random=False
            )
        self._stream, self._layout = torch.cuda.current_stream(self._device), _layout(self._inputs)

    def is_laid_out_as(self, tensors: Sequence[Tensor]) -> bool:
        """Else an upload would reorder them on the host, which takes longer than a frame."""
        return _layout(tensors) == self._layout

    def __call__(self, tensors: Sequence[Tensor]) -> Outputs:
        if tensors is not self._inputs:
            self.load(tensors)
        self._graph.replay()
        return self._outputs

    def load(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        # By its handle, since the GPU idles while a `Stream` is made.
        if torch._C._cuda_getCurrentRawStream(self._device.index) != self._stream.cuda_stream:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_stream(self._stream)  # The last replay may still be using the same memory.
            self._stream = stream
            for own in self._inputs:
                own.record_stream(stream)
        if self._whole is not None and tensors[0].is_cuda:
            torch.cat(tuple(tensors), out=self._whole)
        else:
            for own, tensor in zip(self._inputs, tensors, strict=True):
                own.copy_(tensor, non_blocking=True)
        return self._inputs
