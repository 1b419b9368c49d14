"""Lets a benchmark watch each kernel launch, on either device."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from stereo._utils.concurrency import holding

Observer = Callable[[str, int], AbstractContextManager[Any]]
"""Takes a kernel's name and the bytes that it must move, and encloses its launch."""

_current: ContextVar[Observer | None] = ContextVar("observer", default=None)


def observing(observer: Observer) -> AbstractContextManager[None]:
    return holding(_current, observer)


def is_observed() -> bool:
    """If so, kernels should run one at a time and not from a graph."""
    return _current.get() is not None


def observed(name: str, arrays: Iterable[Any]) -> AbstractContextManager[Any]:
    if (observer := _current.get()) is None:
        return nullcontext()
    return observer(name, sum(getattr(array, "nbytes", 0) for array in arrays))
