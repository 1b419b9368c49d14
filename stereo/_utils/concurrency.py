"""Work on other threads that keeps its order, and signals that end long work cleanly."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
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


@contextmanager
def holding(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Meanwhile, the context variable has this value."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[..., None]) -> Iterator[None]:
    """Meanwhile, these signals go to the handler. Only the main thread can ask for that."""
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number in previous:
            if signal.getsignal(number) is handler:  # It may have put another in its place.
                signal.signal(number, previous[number])


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Meanwhile, Ctrl-C, SIGTERM and a terminal that closes only set this event."""
    requested, numbers = threading.Event(), [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # Not under `nohup`, which asks to go on.
    with handling(numbers, lambda *_: requested.set()):
        yield requested
