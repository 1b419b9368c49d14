"""Options that several commands share, headings for them in the help, and a check for repeats."""

import logging
import os
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from stereo.geometry import METRES_PER
from stereo.io.files import NETS
from stereo.models import DEFAULT_METHOD, METHODS, PRESETS

_HEADINGS: dict[click.Parameter, str] = {}

_log = logging.getLogger(__name__)

Command = TypeVar("Command", bound=Callable[..., Any])
_HELP_WIDTH = 44  # What 80 columns leave beside the options' names.
PRESET_HELP = (
    "For learned: fast, balanced (the default) or best. "
    "For mc-cnn and resmatch: kitti2012, kitti2015 (the default) or middlebury."
)


def heading(title: str) -> Callable[[Any], Any]:
    """Stands among a `SectionedCommand`'s decorators, over the options that it heads."""

    def add_heading(function: Any) -> Any:
        # Decorators apply upwards, so those under a later heading have theirs already.
        for parameter in function.__click_params__:
            _HEADINGS.setdefault(parameter, title)
        return function

    return add_heading


class SectionedCommand(click.Command):
    """Its help lists the options under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections[_HEADINGS.get(parameter, "Other")].append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def warn_of_repeats(context: click.Context, command: click.Command, words: list[str]) -> None:
    """Of an option that is given twice, click keeps the last value without a word.

    `words` follow the command's name. What else is wrong with them is left for click to report.
    """
    trial = click.Context(command, context, resilient_parsing=True, **command.context_settings)
    _, rest, given = command.make_parser(trial).parse_args(list(words))
    for parameter, count in Counter(given).items():
        is_switch = getattr(parameter, "is_flag", False) and not parameter.secondary_opts
        if count > 1 and not (parameter.multiple or is_switch):
            warn_of_repeat("/".join([parameter.opts[0], *parameter.secondary_opts[:1]]))
    if isinstance(command, click.Group) and rest and (inner := command.get_command(trial, rest[0])):
        warn_of_repeats(trial, inner, rest[1:])


def warn_of_repeat(name: str) -> None:
    _log.warning("%s is given more than once. Only the last counts.", name)


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # Globs and patterns come in quotes, where the shell leaves ~ as it is.
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111


class _Network(_Path):
    """An ONNX file's path, or the name of a function."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        is_file = str(value).lower().endswith(".onnx")
        return Path(super().convert(value, param, ctx)) if is_file else value


def _parse_length(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    length = re.fullmatch(rf"\s*(\d+\.?\d*|\.\d+)\s*({'|'.join(METRES_PER)})\s*", text)
    if not length or not float(length[1]):
        raise click.BadParameter(
            f"give a positive length with its unit, such as 120mm, 12cm or 0.12m, not {text!r}."
        )
    return float(length[1]) * METRES_PER[length[2]]


# The library checks paths itself, so that the command and Python give the same messages.
PATH = _Path(path_type=Path)
path_option = partial(click.option, type=PATH)
length_option = partial(click.option, metavar="LENGTH", callback=_parse_length)

device_option = click.option(
    "--device",
    default="auto",
    show_default=True,
    help="cpu, cuda, cuda:N, or auto: the GPU if it works.",
)


def parse_settings(
    _context: click.Context, _parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, str]:
    settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not (equals and re.fullmatch(r"[\w.-]+", name.strip())):
            raise click.BadParameter(f"expected NAME=VALUE, got {assignment!r}")
        if name.strip() in settings:
            warn_of_repeat(f"--set {name.strip()}")
        settings[name.strip()] = value.strip()
    return settings


def method_option(choices: Sequence[str], defaults: Sequence[str] = ()) -> Any:
    """`--method`. With several `defaults` it is repeatable, and the parameter is `methods`."""
    default = f"[default: {', '.join(defaults) or DEFAULT_METHOD}]"
    parts = f"{', '.join(choices)}.{' Repeatable.' if defaults else ''}", default
    # Wrapped here, since click would break the names at their hyphens.
    lines = (textwrap.fill(part, _HELP_WIDTH, break_on_hyphens=False) for part in parts)
    return click.option(
        "--method",
        "methods" if defaults else "method",
        type=click.Choice(choices),
        multiple=bool(defaults),
        default=defaults or DEFAULT_METHOD,
        metavar="NAME",
        help="\n".join(["\b", *lines]),
    )


def range_options(default: str) -> Callable[[Command], Command]:
    return combined(
        click.option(
            "--disp-min",
            type=int,
            help="The smallest disparity searched; may be negative.  [default: 0 with --disp-max]",
        ),
        click.option(
            "--disp-max",
            type=int,
            help=f"One past the largest disparity searched.  [default: {default}]",
        ),
    )


set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=parse_settings,
    help="Change one of the method's settings; a wrong name lists them. Repeatable.",
)
graphs_option = click.option(
    "--cuda-graphs/--no-cuda-graphs",
    default=True,
    help="On a GPU, replay repeated calls from a CUDA graph.  [default: cuda-graphs]",
)


def method_options(is_repeatable: bool = False) -> Callable[[Command], Command]:
    """Those that say which form of a method runs."""
    note = " Repeatable." if is_repeatable else ""
    return combined(
        path_option(
            "--weights",
            multiple=is_repeatable,
            help=f"A .safetensors file, or a .t7 of MC-CNN or ResMatch.{note}  "
            "[default: the shipped weights]",
        ),
        click.option(
            "--preset",
            type=click.Choice(PRESETS),
            multiple=is_repeatable,
            metavar="NAME",
            help=PRESET_HELP + note,
        ),
        set_option,
        path_option(
            "--gdn",
            help="The weights of a global disparity network, which picks the disparities for an "
            "mc-cnn or resmatch network. They fix the range's length.",
        ),
    )


def _matcher_options(is_repeatable: bool, *more: Any) -> Callable[[Command], Command]:
    """Each stands for the keyword of `Matcher` that has its name."""
    return combined(
        method_option(list(METHODS), defaults=(DEFAULT_METHOD,) if is_repeatable else ()),
        method_options(is_repeatable),
        click.option(
            "--model",
            type=_Network(),
            multiple=is_repeatable,
            metavar="NETWORK",
            help="A network of your own: an .onnx file, or package.module:function, which returns "
            "a callable from two RGB tensors to disparity." + " Repeatable." * is_repeatable,
        ),
        *more,
        device_option,
        click.option(
            "--max-memory",
            metavar="SIZE",
            help="Match in bands or tiles to stay within this, such as 512MB or 4GB.  "
            "[default: most of what the device has free]",
        ),
        graphs_option,
    )


def combined(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator that adds the options in this order."""

    def add_options(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def network_files(options: Mapping[str, Any]) -> tuple[Path | None, ...]:
    """Those that `method_options` name, and the shipped ones. No output may replace them."""
    model = options.get("model") if isinstance(options.get("model"), Path) else None
    return options["weights"], options["gdn"], model, *NETS.glob("*.safetensors")


matcher_options = _matcher_options(
    False,
    click.option(
        "--scale",
        type=float,
        default=1.0,
        metavar="FACTOR",
        help="Match at this multiple of the size, such as 0.5. Maps keep their size and unit.",
    ),
)
compared_options = _matcher_options(is_repeatable=True)
pair_range_options = range_options("a third of the width, or more if the scene needs it")
dataset_range_options = range_options("the data set's, or found from each pair")
alignment_options = combined(
    click.option(
        "--vertical",
        is_flag=True,
        help="The cameras are one above the other, and --left is the upper.",
    ),
    click.option(
        "--row-offset",
        type=float,
        default=0.0,
        metavar="PIXELS",
        help="Correct a right view that lies so many pixels lower. `stereo check` measures it.",
    ),
)
pair_options = combined(
    alignment_options,
    click.option(
        "--checks/--no-checks",
        default=True,
        help="Watch every frame: warn of faults, mark what is too near, and leave a frame that is "
        "no pair empty.  [default: checks]",
    ),
)
