"""What commands show: the library's log on standard error, and tables."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any, TextIO

import click

from stereo.errors import without_secrets

# Control characters and changes of direction, but not the line breaks before an indented list.
_UNPRINTABLE = re.compile(r"[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\n(?!  )")


def printable(text: str) -> str:
    """Without passwords, and with escapes for what a name may hold and a terminal would obey."""
    text = without_secrets(text)
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], click.format_filename(text))


def echo(line: str, err: bool = False) -> None:
    """`click.echo` for a line with names in it."""
    click.echo(printable(line), err=err)


class _Dispensable:
    """A text stream that drops what cannot be written. All messages pass it, also click's own."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(without_secrets(text) if isinstance(text, str) else text)
            self._stream.flush()
        except OSError:  # From now on, and for what is still buffered.
            with suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)


@contextmanager
def dispensable_stderr() -> Iterator[None]:
    """Let the work go on if standard error is closed or full, or its reader has left."""
    # Opened first, this also takes a closed descriptor 2, which else an output file would get.
    with (
        open(os.devnull, "w") as nowhere,  # noqa: PTH123
        redirect_stderr(_Dispensable(sys.stderr or nowhere)),
    ):
        yield


class _EchoHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # click.echo would bypass the stream by which a progress bar keeps lines above it.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def show_log() -> Iterator[None]:
    """Print the notes and warnings of the `stereo` logger while a command runs."""
    logger = logging.getLogger("stereo")
    handler, level = _EchoHandler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class WithoutNotes(logging.Filter):
    """Of the logger with this name and those beneath it, passes only the warnings."""

    def filter(self, record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or not super().filter(record)


@contextmanager
def filtering_log(log_filter: logging.Filter) -> Iterator[None]:
    """Apply a filter to what `show_log` prints."""
    handlers = logging.getLogger("stereo").handlers
    (handler,) = (handler for handler in handlers if isinstance(handler, _EchoHandler))
    handler.addFilter(log_filter)
    try:
        yield
    finally:
        handler.removeFilter(log_filter)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print text in columns beneath the first row: names to the left, figures to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # As Text, so that brackets in a name are not read as markup.
    header, *body = ([Text(printable(cell)) for cell in row] for row in rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", overflow="fold")
    for row in body:
        table.add_row(*row)
    # A file or a pipe has no width to wrap at.
    console = Console()
    (console if console.is_terminal else Console(width=10_000)).print(table)
