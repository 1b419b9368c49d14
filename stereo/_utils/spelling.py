"""How a message names an option: as a flag while a command runs, else as a Python keyword."""

from contextlib import AbstractContextManager
from contextvars import ContextVar

from stereo._utils.concurrency import holding

_in_command = ContextVar("in_command", default=False)
_exchange = ContextVar("exchange", default="Exchange left and right")
_LENGTHS = {"baseline", "marker", "max_depth", "min_depth", "square"}  # Their flags need a unit.


def option(name: str, value: object = None) -> str:
    """`--lens fisheye` or `lens='fisheye'`. True stands for a flag, and None for the bare name."""
    if not _in_command.get():
        return name if value is None else f"{name}={value!r}"
    value = f"{value}m" if value and name in _LENGTHS else value
    values = () if value is None or value is True else value
    return " ".join(map(str, (flag(name), *(values if isinstance(values, tuple) else [values]))))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def by_caller(*, command: str, python: str) -> str:
    """For a remedy that differs in more than its spelling."""
    return command if _in_command.get() else python


def as_flags() -> AbstractContextManager[None]:
    return holding(_in_command, True)


def how_to_exchange() -> str:
    """The remedy for swapped views."""
    return _exchange.get()


def exchanging_by(remedy: str) -> AbstractContextManager[None]:
    return holding(_exchange, remedy)
