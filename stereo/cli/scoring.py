"""What the commands that score or submit have in common."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from stereo.cli.console import echo
from stereo.cli.options import PATH, network_files
from stereo.evaluation import BENCHMARK_NAMES

if TYPE_CHECKING:
    from stereo.datasets import Dataset
    from stereo.evaluation.estimates import Estimates
    from stereo.evaluation.run import Comparison

benchmark_choice = click.Choice(BENCHMARK_NAMES)
json_option = click.option("--json", "json_path", type=PATH, help="Write all figures as JSON.")
RESULTS_HELP = (
    "A folder of another program's disparities, named as the pairs are: .pfm, .png (KITTI's 16 "
    "bits), .npy or .tif."
)
results_option = click.option("--results", type=PATH, help=f"{RESULTS_HELP} No method runs then.")
resolution_option = click.option(
    "--resolution",
    type=click.Choice(["Q", "H", "F"]),
    help="Which of MiddEval3's sizes to use, where ROOT holds several.",
)


def choose_source(results: Path | None, name: str | None, matcher: dict[str, Any]) -> "Estimates":
    """The files in `results` if that is given; else the method that `matcher_options` describe."""
    from stereo.evaluation.estimates import ResultFiles

    if results is None:
        return method_run(matcher)
    refuse_options(list(matcher), "has no effect with --results, which runs no method")
    return ResultFiles(results, name)


def method_run(matcher: dict[str, Any]) -> "Estimates":
    from stereo.evaluation.estimates import MethodRun
    from stereo.evaluation.matching import match_with

    options = dict(matcher)
    disp_min, disp_max = options.pop("disp_min"), options.pop("disp_max")
    if options["gdn"]:  # Its range takes the place of the data set's.
        from stereo.matcher import Matcher

        disp_max = Matcher(**matcher).disp_max
    options["device"] = settled_device(options["device"])
    return MethodRun(match_with(**options), describe_method(options), disp_min, disp_max)


def input_files(
    datasets: Iterable["Dataset"], results: Iterable[Path], matcher: Mapping[str, Any]
) -> Iterator[Path | None]:
    """Those that no output may replace."""
    from stereo.datasets import files_of
    from stereo.evaluation.estimates import result_files

    yield from network_files(matcher)
    for folder in results:
        yield from result_files(folder)
    for dataset in datasets:
        yield from files_of(dataset)


def settled_device(device: str) -> str:
    """What `auto` comes to, since a time or a score says little without it."""
    from stereo.runtime.devices import resolve_device

    return str(resolve_device(device))


def describe_method(options: Mapping[str, Any]) -> str:
    """The method with every choice that was made for it."""
    choices = {name: options[name] for name in ("weights", "gdn", "preset", "device")}
    choices |= options["settings"]
    name = str(options.get("model") or options["method"])
    return ", ".join([name, *(f"{k} {v}" for k, v in choices.items() if v)])


def is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT


def refuse_options(names: Sequence[str], reason: str) -> None:
    """Fail if the user gave any of these options."""
    for option in click.get_current_context().command.params:
        if option.name in names and is_given(option.name):
            raise click.UsageError(f"{option.opts[0]} {reason}.")


def print_comparison(comparison: "Comparison", per_pair: bool = False) -> None:
    from stereo.cli.tables import print_table
    from stereo.evaluation import tables

    first = tables.first_of(comparison)
    click.secho(first.benchmark.title, bold=True)
    for title, lines in tables.conditions(comparison).items():
        for index, line in enumerate(lines):
            echo(f"{'' if index else title:<11}{line}")
    if per_pair:
        print_table(tables.pair_rows(comparison))
    print_table(tables.total_rows(comparison))
    for note in first.notes:
        echo(f"Note: {note}", err=True)
