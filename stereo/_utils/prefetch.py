"""Stages of a pipeline on threads. Each holds a bounded number of items, and keeps their order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice, repeat, takewhile
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def map_ahead(
    function: Callable[[Item], Value], items: Iterable[Item], threads: int, ahead: int = 0
) -> Iterator[Value]:
    """Like `map`, but `function` runs on other threads. `items` is drawn on the caller's."""
    pending: deque[Future[Value]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            # The context says how messages spell options.
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > max(threads, ahead):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def draw_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Like `iter`, but the next item is drawn on another thread meanwhile."""
    draws = map_ahead(lambda rest: list(islice(rest, 1)), repeat(iter(items)), threads=1)
    for drawn in takewhile(bool, draws):
        yield from drawn
