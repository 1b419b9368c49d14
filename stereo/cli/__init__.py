"""The `stereo` command. Commands import the library inside their body, so help is instant."""

import atexit
import gc
import os
import signal
from contextlib import AbstractContextManager
from difflib import get_close_matches
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import click

from stereo import __version__
from stereo._utils.concurrency import handling
from stereo._utils.spelling import as_flags
from stereo.cli.console import dispensable_stderr, printable, show_log
from stereo.cli.options import warn_of_repeats
from stereo.errors import DeviceError, StereoError

_SECTIONS = {
    "From images to depth": ("predict", "check"),
    "For a camera of your own": ("calibrate", "adapt", "ros", "export"),
    "Measuring": ("evaluate", "summarize", "score", "submit", "bench"),
    "Training": ("train", "preprocess", "mc-cnn"),
    "Installation": ("doctor", "compile"),
}
COMMANDS = tuple(chain(*_SECTIONS.values()))
_MODULES = {"summarize": "evaluate", "score": "evaluate", "submit": "evaluate", "compile": "doctor"}
"""For the commands that have no module of their own name."""


def tune_process() -> None:
    """Settings that a command may make and a library must not. Call before torch is imported.

    Each of them shortens a prediction on the CPU.
    """
    # Volumes are large and short-lived, so faulting in their 4 KiB pages rivals the arithmetic.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Else torch's threads spin after every op, on the cores that our kernels and readers need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Importing torch makes a million objects that never die. Searching them for cycles is waste.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def exiting_on_signals() -> AbstractContextManager[None]:
    """Let SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so that staged files are removed."""

    def leave(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice.
        raise SystemExit(128 + number)

    known = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    # Not one that `nohup` or a host program has taken.
    return handling([n for n in known if signal.getsignal(n) == signal.SIG_DFL], leave)


def _load(name: str) -> click.Command:
    module = import_module(f"stereo.cli.{_MODULES.get(name, name.replace('-', '_'))}")
    commands = (each for each in vars(module).values() if isinstance(each, click.Command))
    return next(command for command in commands if command.name == name)


class _Commands(click.Group):
    """Finds each command in its module, and turns our errors into one message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        limit = formatter.width - 6 - width
        for title, names in _SECTIONS.items():
            rows = [(name.ljust(width), _load(name).get_short_help_str(limit)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with dispensable_stderr(), exiting_on_signals():
            # On Windows click would expand even a glob in quotes, which names a sequence.
            return super().main(*args, windows_expand_args=False, **kwargs)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        is_unknown = args[0] not in COMMANDS and not ctx.resilient_parsing
        if is_unknown and (close := get_close_matches(args[0], COMMANDS, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            warn_of_repeats(ctx, command, words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with show_log(), as_flags():
                return super().invoke(ctx)
        except DeviceError as error:  # It names no file, and may quote a compiler's lines.
            raise click.ClickException(str(error)) from error
        except StereoError as error:
            raise click.ClickException(printable(str(error))) from error
        except OSError as error:  # Even asking whether a path is a folder can fail.
            if error.filename is None:
                raise
            message = f"Cannot use {error.filename}: {error.strerror}. Check the path."
            raise click.ClickException(printable(message)) from error
        except click.UsageError as error:
            if type(error) is not click.UsageError:  # Its subclasses quote the user's words.
                raise
            raise click.UsageError(printable(error.message), error.ctx) from error


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="stereo")
def main() -> None:
    """Turn a left and a right image into disparity, depth and a point cloud.

    `stereo COMMAND --help` explains each command. No GPU is needed.

    \b
    Examples:
      stereo predict --left left.png --right right.png
      stereo predict --left photo1.jpg --right photo2.jpg --self-rectify
      stereo calibrate --left cam0 --right cam1 --board 9x6 --square 25mm --out rig.yaml
      stereo evaluate data/kitti2015 --method learned --results my_maps
    """
    tune_process()
