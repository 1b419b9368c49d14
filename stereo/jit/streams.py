"""Runs two pieces of GPU work at once."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch

from stereo.jit.observer import is_observed

First = TypeVar("First")
Second = TypeVar("Second")


def side_by_side(
    device: torch.device, first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    """Both results. On a GPU each fills the gaps that the other's dependent steps leave.

    Neither may free or change what the other reads. Memory that `second` returns is safe to use and
    to free: its stream does nothing more until it has waited for the caller's again.
    """
    if device.type != "cuda" or is_observed():
        return first(), second()
    own = torch.cuda.current_stream(device)
    side = _partner(own)
    side.wait_stream(own)
    try:
        with torch.cuda.stream(side):
            of_second = second()
        return first(), of_second
    finally:
        own.wait_stream(side)


@cache
def _partner(stream: torch.cuda.Stream) -> torch.cuda.Stream:
    return torch.cuda.Stream(stream.device, priority=-1)  # From a pool that callers rarely draw on.
