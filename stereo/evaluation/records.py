"""Every figure of a comparison as JSON and CSV, for programs."""

import csv
import json
import math
from collections.abc import Iterator, Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from stereo.evaluation.benchmarks import Scores
from stereo.evaluation.comparison import Comparison, Evaluation, PairResult
from stereo.evaluation.measures import Sparsification
from stereo.io.files import write_files

_JSON_VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_json(comparison: Comparison) -> str:
    return json_by_method({name: _document(each) for name, each in comparison.items()})


def json_by_method(documents: Mapping[str, Any]) -> str:
    """A lone method's document as it is, and those of several by their names."""
    first, *others = documents.values()
    document = {"version": _JSON_VERSION, "methods": documents} if others else first
    return json.dumps(document, indent=2) + "\n"


def to_csv(comparison: Comparison) -> str:
    """For each method, a row for each pair and mask, and then a row of totals for each mask."""
    rows = [
        ({"method": _as_text(name)} if len(comparison) > 1 else {}) | row
        for name, evaluation in comparison.items()
        for row in _csv_rows(evaluation)
    ]
    text = StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write_texts(texts: Mapping[Path, str]) -> None:
    """As UTF-8, with escapes for what a file's name may hold that is no text."""
    write_files({path: text.encode(errors="backslashreplace") for path, text in texts.items()})


def as_numbers(scores: Scores) -> dict[str, dict[str, float]]:
    """By region, then by measure."""
    return {
        region: {"pixels": figures["density"].pixels}
        | {name: figure.value for name, figure in figures.items()}
        for region, figures in scores.items()
    }


def without_nan(figures: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no NaN."""
    return {name: None if math.isnan(value) else value for name, value in figures.items()}


def _document(evaluation: Evaluation) -> dict[str, Any]:
    def figures(owner: Evaluation | PairResult, scores: Scores) -> dict[str, Any]:
        regions = {region: without_nan(each) for region, each in as_numbers(scores).items()}
        return {**_areas(owner.sparsification), "scores": regions}

    return {
        "version": _JSON_VERSION,
        "benchmark": evaluation.benchmark.title,
        "rules": evaluation.benchmark.rules,
        "data": evaluation.data,
        "estimates": evaluation.source,
        "notes": evaluation.notes,
        "skipped": evaluation.skipped,
        "total": {**_total_facts(evaluation), **figures(evaluation, evaluation.total)},
        "pairs": [
            {"name": pair.name, **_pair_facts(pair), **figures(pair, pair.scores)}
            for pair in evaluation.pairs
        ],
    }


def _csv_rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    def rows(
        start: dict[str, str], facts: dict[str, Any], scores: Scores, curve: Sparsification | None
    ) -> Iterator[dict[str, Any]]:
        for index, (region, figures) in enumerate(as_numbers(scores).items()):
            areas = {} if index else _areas(curve)
            yield {**start, "mask": region, **facts, **without_nan(figures), **areas}

    for pair in evaluation.pairs:
        start = {"scope": "pair", "name": _as_text(pair.name)}
        yield from rows(start, {"pairs": 1, **_pair_facts(pair)}, pair.scores, pair.sparsification)
    facts = _total_facts(evaluation)
    yield from rows({"scope": "total"}, facts, evaluation.total, evaluation.sparsification)


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that looks like a formula."""
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name


def _areas(curve: Sparsification | None) -> dict[str, float | None]:
    return {"auc": curve and curve.auc, "optimal_auc": curve and curve.optimal_auc}


def _pair_facts(pair: PairResult) -> dict[str, Any]:
    disp_min, disp_max = pair.searched or (None, None)
    return {
        "resolution": pair.resolution,
        "disp_min": disp_min,
        "disp_max": disp_max,
        "seconds": pair.seconds,
    }


def _total_facts(evaluation: Evaluation) -> dict[str, Any]:
    return {"pairs": len(evaluation.pairs), "seconds": evaluation.seconds}
