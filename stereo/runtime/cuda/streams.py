"""Runs two pieces of GPU work at once."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import torch

from stereo.runtime.cuda.capture import CAPTURE_PRIORITY
from stereo.runtime.observer import is_observed

First = TypeVar("First")
Second = TypeVar("Second")


def side_by_side(
    device: torch.device,
    first: Callable[[], First],
    second: Callable[[], Second],
    hurry: bool = False,
    lane: int = 0,
) -> tuple[First, Second]:
    """Both results. On a GPU each fills the gaps that the other's dependent steps leave.

    Neither may free or change what the other reads. `second` returns tensors or tuples of them.
    It runs on another stream, so the caller cannot reuse the memory that it frees. In a graph,
    its kernels wait for those of `first`, or with `hurry` go before them. A call within `first`
    would queue behind `second`, unless the two have different numbers as their `lane`.
    """
    is_traced = torch.is_grad_enabled() or torch.compiler.is_compiling()
    if device.type != "cuda" or is_traced or is_observed():
        return first(), second()
    own = torch.cuda.current_stream(device)
    side = _partner(own, hurry, lane)
    side.wait_stream(own)
    try:
        with torch.cuda.stream(side):
            of_second = second()
        if not torch.cuda.is_current_stream_capturing():  # A graph's memory is its own.
            _hand_over(of_second, own)
        return first(), of_second
    finally:
        own.wait_stream(side)


def _hand_over(result: Any, stream: torch.cuda.Stream) -> None:
    """Keep another thread's work on the side stream out of this memory while `stream` reads it."""
    if isinstance(result, tuple):
        for part in result:
            _hand_over(part, stream)
    elif isinstance(result, torch.Tensor):
        result.record_stream(stream)


@cache
def _partner(stream: torch.cuda.Stream, hurry: bool, _lane: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(stream.device, priority=CAPTURE_PRIORITY + (-1 if hurry else 1))
