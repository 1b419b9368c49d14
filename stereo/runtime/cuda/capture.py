"""Captures work in a CUDA graph.

CUDA forbids waiting for a whole device while one of its streams is captured, in every capture mode.
A thread that does so gets an error, and breaks the capture. `torch.cuda.graph` would then leave its
stream current, and the allocator and the random generator in their capturing state.
"""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, TypeVar

import torch

Output = TypeVar("Output")
# Lower runs sooner. Each priority has its own pool of streams, and callers rarely draw on this one.
CAPTURE_PRIORITY = -2
_capturing = threading.Lock()  # torch allows one capture at a time in a process.
_turn = threading.Lock()  # The driver can crash if such a wait meets a capture's start or end.
# Failed graphs are kept alive, since torch's allocator of pinned memory still points to them.
_broken: list[torch.cuda.CUDAGraph] = []


def capture(
    device: torch.device, work: Callable[[], Output], *, is_random: bool = True, pool: Any = None
) -> tuple[torch.cuda.CUDAGraph, Output]:
    """The graph, which has not run yet, and the tensors that each replay fills.

    Unless the work `is_random`, torch can be used as before after a capture that failed. Given
    the `pool` of another graph, which must never run at the same time, it shares that one's memory.
    """
    with _capturing, _guarding_waits(), _without_collecting(), torch.cuda.device(device):
        torch.cuda.current_stream().synchronize()
        torch.cuda.empty_cache()  # A graph cannot draw on the cache.
        number = torch.empty((), device=device)
        with torch.cuda.stream(_capture_stream(device)):
            # torch keeps cuBLAS's workspace for each stream, and frees it with any graph made
            # there. Dropping a trivial graph first makes the next one allocate its own.
            _record(number.zero_, is_random=False)[0].reset()
            return _record(work, is_random, pool)


def _record(
    work: Callable[[], Output], is_random: bool, pool: Any = None
) -> tuple[torch.cuda.CUDAGraph, Output]:
    graph, pool = torch.cuda.CUDAGraph(), pool or torch.cuda.graph_pool_handle()
    try:
        with _turn, nullcontext() if is_random else _spare_generator():
            graph.capture_begin(pool, capture_error_mode="thread_local")
        return graph, work()
    finally:
        try:
            with _turn:
                graph.capture_end()  # Only this lets a broken capture's streams work again.
        except RuntimeError:
            _abandon(graph, pool)
            raise


@contextmanager
def _guarding_waits() -> Iterator[None]:
    """Make `torch.cuda.synchronize` take its turn with a capture's start and end, in any thread."""
    wait = torch._C._cuda_synchronize

    def wait_in_turn() -> None:
        with _turn:
            wait()

    torch._C._cuda_synchronize = wait_in_turn
    try:
        yield
    finally:
        torch._C._cuda_synchronize = wait


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The garbage collector may free another graph, which CUDA forbids during a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _spare_generator() -> Iterator[None]:
    """A capture locks the generator's state that it begins with, until it ends well."""
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    state = generator.graphsafe_get_state()
    generator.graphsafe_set_state(generator.clone_state())
    try:
        yield
    finally:
        generator.graphsafe_set_state(state)


def _abandon(graph: torch.cuda.CUDAGraph, pool: Any) -> None:
    """While the allocator believes in a capture, it gives no memory back to the device."""
    graph.reset()
    _broken.append(graph)
    with suppress(RuntimeError):  # Newer releases of torch have ended it themselves.
        torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
        torch._C._cuda_releasePool(torch.cuda.current_device(), pool)


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=CAPTURE_PRIORITY)
