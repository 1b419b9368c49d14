"""Reporting on long work: progress bars, durations in words, and lists of faults."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from operator import length_hint
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

Item = TypeVar("Item")
_log = logging.getLogger(__name__)
_MOST_LISTED = 10
_SECONDS_BETWEEN_LINES = 5.0, 600.0  # They grow from the first to the second.


def progress_bars(is_shown: bool = True, transient: bool = True) -> "Progress":
    """Shown only on a terminal. They may be nested."""
    from rich.progress import Progress

    console = _console()
    return Progress(
        console=console, transient=transient, disable=not (is_shown and console.is_terminal)
    )


def tracked(items: Iterable[Item], title: str, total: int = 0) -> Iterator[Item]:
    """Iterate under a bar that says how long is left. With no terminal, log that now and then.

    The `total` is for items without a length, and may be an estimate.
    """
    total = total or length_hint(items)
    (pause, longest), told, first = _SECONDS_BETWEEN_LINES, time.monotonic(), 0.0
    with progress_bars() as bars:
        bar = bars.add_task(title, total=total or None)
        for done, item in enumerate(items, 1):
            yield item
            bars.advance(bar)
            now = time.monotonic()
            first = first or now  # The first item includes compiling, so it does not count.
            if 1 < done < total:
                left = describe_time((now - first) / (done - 1) * (total - done))
                bars.update(bar, description=f"{title}, {left} left")
                if bars.disable and now - told >= pause:
                    _log.info("%s: %d %%, %s left.", title, 100 * done / total, left)
                    told, pause = now, min(1.5 * pause, longest)


@contextmanager
def counting_down(title: str, seconds: float) -> Iterator[None]:
    """Show progress by the clock, for work that has an estimate but no steps to count."""
    is_done = threading.Event()

    def count() -> None:
        if not any(is_done.wait(seconds / 100) for _ in tracked(range(100), title)):
            _log.info("%s takes longer than estimated.", title)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(count)
        try:
            yield
        finally:
            is_done.set()


def describe_time(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


def listing(lines: Sequence[str]) -> str:
    """Indented lines to end a message with, cut short if there are many."""
    rest = len(lines) - _MOST_LISTED
    shown = [*lines[:_MOST_LISTED], *([f"and {rest} more"] if rest > 0 else [])]
    return "".join(f"\n  {line}" for line in shown)


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
