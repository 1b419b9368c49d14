"""A log that stays readable over thousands of frames, from several threads and processes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_frame: ContextVar[str | None] = ContextVar("frame", default=None)


@contextmanager
def about_frame(name: str) -> Iterator[None]:
    """What this thread logs meanwhile concerns that frame."""
    token = _frame.set(name)
    try:
        yield
    finally:
        _frame.reset(token)


class FrameLabels(logging.Filter):
    """Puts the frame's name before a message. Of notes on frames, the first of a kind passes."""

    def __init__(self, shows_notes: bool) -> None:
        super().__init__()
        self._shows_notes = shows_notes
        self._kinds_shown: set[tuple[str, int]] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        name, kind = _frame.get(), (record.pathname, record.lineno)
        if record.levelno < logging.WARNING:
            if not self._shows_notes or (name is not None and kind in self._kinds_shown):
                return False
            self._kinds_shown.add(kind)
        if name is not None:
            record.msg, record.args = "Frame %s: %s", (name, record.getMessage())
        return True
