"""What the commands that score or submit share: their options, and the methods that those name."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from stereo.cli.console import echo, print_table
from stereo.cli.options import combined, compared_options, heading, network_files, path_option
from stereo.evaluation import BENCHMARK_NAMES
from stereo.models import DEFAULT_METHOD, TRAINED_METHODS

if TYPE_CHECKING:
    from stereo.datasets import Dataset
    from stereo.evaluation.comparison import Comparison
    from stereo.evaluation.estimates import MethodRun, Source

Value = TypeVar("Value")

benchmark_choice = click.Choice(BENCHMARK_NAMES)
json_option = path_option("--json", "json_path", help="Write all figures as JSON.")
RESULTS_HELP = (
    "A folder of another program's disparities, named as the pairs are: .pfm, .png (KITTI's 16 "
    "bits), .npy or .tif."
)
results_option = path_option("--results", help=f"{RESULTS_HELP} No method runs then.")
resolution_option = click.option(
    "--resolution",
    type=click.Choice(["Q", "H", "F"]),
    help="Which of MiddEval3's sizes to use, where ROOT holds several.",
)

source_options = combined(
    heading("What to score"),
    compared_options,
    path_option("--results", multiple=True, help=f"{RESULTS_HELP} Repeatable."),
    click.option(
        "--name",
        multiple=True,
        help="With --results: take disp0NAME.pfm, where scenes hold several. Repeatable.",
    ),
)
table_options = combined(
    heading("Output"),
    json_option,
    path_option("--markdown", "markdown_path", help="Write the table as Markdown."),
    path_option("--latex", "latex_path", help="Write the table as LaTeX."),
)


def method_run(matcher: Mapping[str, Any], kind: "type[MethodRun]") -> "MethodRun":
    """For the keywords of one `Matcher`. It is described with every choice that was made for it."""
    from stereo.evaluation.estimates import match_with
    from stereo.matcher import Matcher
    from stereo.runtime.devices import resolve_device

    # What `auto` comes to, since a time or a score says little without it.
    options = {**matcher, "device": str(resolve_device(matcher["device"]))}
    disp_min, disp_max = options.pop("disp_min", None), options.pop("disp_max", None)
    if options["gdn"]:  # Its range takes the place of the data set's.
        disp_max = Matcher(**matcher).disp_max
    choices = {name: options[name] for name in ("weights", "gdn", "preset", "device")}
    words = [f"{name} {value}" for name, value in (choices | options["settings"]).items() if value]
    description = ", ".join([str(options.get("model") or options["method"]), *words])
    return kind(match_with(**options), description, disp_min, disp_max)


def input_files(datasets: Iterable["Dataset"], options: Mapping[str, Any]) -> Iterator[Path | None]:
    """Those that no output may replace. An option may be given once, or be repeatable."""
    from stereo.datasets import files_of
    from stereo.evaluation.estimates import result_files

    def paths(name: str) -> list[Path]:
        values = options[name] if isinstance(options[name], tuple) else [options[name]]
        return [value for value in values if isinstance(value, Path)]

    yield from (*network_files({**options, "weights": None}), *paths("weights"), *paths("model"))
    for folder in paths("results"):
        yield from result_files(folder)
    for dataset in datasets:
        yield from files_of(dataset)


def is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT


def refuse_options(names: Sequence[str], reason: str) -> None:
    """Fail if the user gave any of these options."""
    for option in click.get_current_context().command.params:
        if option.name in names and is_given(option.name):
            raise click.UsageError(f"{option.opts[0]} {reason}.")


def print_comparison(comparison: "Comparison", per_pair: bool = False) -> None:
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


def choose_sources(options: Mapping[str, Any], kind: "type[MethodRun]") -> dict[str, "Source"]:
    """By name, what `source_options` describe. Methods run as this `kind`."""
    from stereo.evaluation.estimates import ResultFiles

    matcher, run = dict(options), partial(method_run, kind=kind)
    folders, names = (list(dict.fromkeys(matcher.pop(key))) for key in ("results", "name"))
    sources: dict[str, Source] = {}
    if not folders:
        refuse_options(["name"], "needs --results")
    networks = matcher.pop("model")
    if is_given("methods") or not (folders or networks):
        sources |= {label: run(keywords) for label, keywords in _variants(**matcher)}
    elif networks:
        refuse_options(["weights", "gdn", "preset", "settings"], "needs --method")
    else:
        refuse_options(list(matcher), "has no effect with --results and no --method")
    plain = dict.fromkeys(("weights", "gdn", "preset")) | {"method": DEFAULT_METHOD, "settings": {}}
    del matcher["methods"]
    sources |= {str(network): run(matcher | plain | {"model": network}) for network in networks}
    for folder, name in product(folders, names or [None]):
        label = name if name and len(folders) == 1 else " ".join(filter(None, [str(folder), name]))
        sources[f"{label} (files)" if label in sources else label] = ResultFiles(folder, name)
    return sources


def _variants(methods: Sequence[str], **options: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each method with each of its presets and weights: a label, and the keywords of `Matcher`."""
    from stereo._utils.settings import types_of
    from stereo.models.loading import find_model

    models = {method: find_model(method)() for method in methods}
    presets = _share(options["preset"], models, lambda m, preset: preset in models[m].presets)
    settings = _share(options["settings"], models, lambda m, s: s in types_of(models[m].settings))
    weights = _share(options["weights"], models, lambda m, _: m in TRAINED_METHODS)
    gdns = _share([options["gdn"]], models, lambda m, _: m in TRAINED_METHODS and m != "learned")
    for method in models:
        own = {
            "method": method,
            "settings": {name: options["settings"][name] for name in settings[method]},
            "gdn": next(iter(gdns[method]), None),
        }
        for path, preset in product(weights[method] or [None], presets[method] or [None]):
            words = method, path and _shortest_name(path, weights[method]), preset
            yield " ".join(filter(None, words)), options | own | {"weights": path, "preset": preset}


def _share(
    values: Collection[Value], methods: Collection[str], takes: Callable[[str, Value], bool]
) -> dict[str, list[Value]]:
    """Give each value to the methods that take it. If none does, all get it, and say why not."""
    takers = {value: [m for m in methods if takes(m, value)] or methods for value in values}
    return {method: [value for value in takers if method in takers[value]] for method in methods}


def _shortest_name(path: Path, paths: Sequence[Path]) -> str:
    return path.stem if [each.stem for each in paths].count(path.stem) == 1 else str(path)
