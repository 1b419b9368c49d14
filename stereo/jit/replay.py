"""Turns a function that is called again and again in the same way into one CUDA graph."""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor

Function = Callable[..., Sequence[Tensor]]
_capturing = threading.Lock()  # torch allows one capture at a time in a process.


class Replay:
    """Calls `function(*tensors, option)`, which must not wait for the GPU or keep state.

    The second call in a row with the same shapes, types and option is captured, so a single call
    pays nothing. Only the latest graph is kept, with the memory that it works in.
    """

    def __init__(self) -> None:
        self._key: object = None
        self._graph: _Graph | None = None
        self._should_capture = False
        self._lock = threading.Lock()

    def __call__(
        self, function: Function, tensors: Sequence[Tensor], option: Hashable
    ) -> Sequence[Tensor]:
        if not tensors[0].is_cuda or torch.cuda.is_current_stream_capturing():
            return function(*tensors, option)
        key = [(tensor.shape, tensor.dtype) for tensor in tensors], option
        with self._lock:
            if key != self._key:
                self._key, self._graph = None, None
                results = function(*tensors, option)
                self._key, self._should_capture = key, True
                return results
            if self._should_capture:
                self._should_capture = False
                with suppress(torch.OutOfMemoryError):  # A graph cannot reuse memory as tightly.
                    self._graph = _Graph(function, tensors, option)
            return self._graph(tensors) if self._graph else function(*tensors, option)


class _Graph:
    def __init__(self, function: Function, tensors: Sequence[Tensor], option: Hashable) -> None:
        self._device = tensors[0].device
        self._graph = torch.cuda.CUDAGraph()
        with _capturing, torch.cuda.device(self._device), torch.inference_mode(False):
            self._inputs = [tensor.new_empty(tensor.shape) for tensor in tensors]
            stream = _capture_stream(self._device)
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._outputs = function(*self._inputs, option)
        self._stream = torch.cuda.current_stream(self._device)

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        stream = torch.cuda.current_stream(self._device)
        if stream != self._stream:  # The last replay may still be using the same memory.
            stream.wait_stream(self._stream)
            self._stream = stream
            for held in self._inputs:
                held.record_stream(stream)
        for held, tensor in zip(self._inputs, tensors, strict=True):
            held.copy_(tensor)
        self._graph.replay()
        return [output.clone() for output in self._outputs]


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
