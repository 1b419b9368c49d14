"""The methods and result folders that `evaluate` and `summarize` put in one table."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stereo.cli import scoring
from stereo.cli.options import PATH, combined, compared_options
from stereo.cli.sections import heading
from stereo.models import DEFAULT_METHOD, TRAINED_METHODS

if TYPE_CHECKING:
    from stereo.datasets import Dataset
    from stereo.evaluation.estimates import Estimates

Value = TypeVar("Value")

source_options = combined(
    heading("What to score"),
    compared_options,
    click.option(
        "--results",
        type=PATH,
        multiple=True,
        help=f"{scoring.RESULTS_HELP} Repeatable.",
    ),
    click.option(
        "--name",
        multiple=True,
        help="With --results: take disp0NAME.pfm, where scenes hold several. Repeatable.",
    ),
)
table_options = combined(
    heading("Output"),
    scoring.json_option,
    click.option("--markdown", "markdown_path", type=PATH, help="Write the table as Markdown."),
    click.option("--latex", "latex_path", type=PATH, help="Write the table as LaTeX."),
)


def choose_sources(
    options: Mapping[str, Any], run: Callable[[dict[str, Any]], "Estimates"]
) -> dict[str, "Estimates"]:
    """By name, what `source_options` describe. `run` takes the keywords of one `Matcher`."""
    from stereo.evaluation.estimates import ResultFiles

    matcher = dict(options)
    folders, names = (list(dict.fromkeys(matcher.pop(key))) for key in ("results", "name"))
    sources: dict[str, Estimates] = {}
    if not folders:
        scoring.refuse_options(["name"], "needs --results")
    networks = matcher.pop("model")
    if scoring.is_given("methods") or not (folders or networks):
        sources |= {label: run(keywords) for label, keywords in _variants(**matcher)}
    elif networks:
        scoring.refuse_options(["weights", "gdn", "preset", "settings"], "needs --method")
    else:
        scoring.refuse_options(list(matcher), "has no effect with --results and no --method")
    plain = dict.fromkeys(("weights", "gdn", "preset")) | {"method": DEFAULT_METHOD, "settings": {}}
    del matcher["methods"]
    sources |= {str(network): run(matcher | plain | {"model": network}) for network in networks}
    for folder, name in product(folders, names or [None]):
        label = name if name and len(folders) == 1 else " ".join(filter(None, [str(folder), name]))
        sources[f"{label} (files)" if label in sources else label] = ResultFiles(folder, name)
    return sources


def input_files(datasets: Sequence["Dataset"], options: Mapping[str, Any]) -> Iterator[Path | None]:
    """Those that no output may replace."""
    yield from (path for path in (*options["weights"], *options["model"]) if isinstance(path, Path))
    yield from scoring.input_files(datasets, options["results"], {**options, "weights": None})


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
