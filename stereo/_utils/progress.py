"""Reporting on long work: progress bars, durations in words, and lists of faults."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_MOST_LISTED = 10


def progress_bars(is_shown: bool = True, transient: bool = True) -> "Progress":
    """Shown only on a terminal. They may be nested."""
    from rich.progress import Progress

    console = _console()
    return Progress(
        console=console, transient=transient, disable=not (is_shown and console.is_terminal)
    )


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
