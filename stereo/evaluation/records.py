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
    rows: list[dict[str, Any]] = []
    for name, evaluation in comparison.items():
        method = {"method": _as_text(name)} if len(comparison) > 1 else {}
        document = _document(evaluation)
        for record in (*document["pairs"], document["total"]):
            rows += (method | row for row in _csv_rows(record))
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
    return {
        "version": _JSON_VERSION,
        "benchmark": evaluation.benchmark.title,
        "rules": evaluation.benchmark.rules,
        "data": evaluation.data,
        "estimates": evaluation.source,
        "notes": evaluation.notes,
        "skipped": evaluation.skipped,
        "total": {"pairs": len(evaluation.pairs), **_figures(evaluation, evaluation.total)},
        "pairs": [_pair_record(pair) for pair in evaluation.pairs],
    }


def _pair_record(pair: PairResult) -> dict[str, Any]:
    disp_min, disp_max = pair.searched or (None, None)
    facts = {"resolution": pair.resolution, "disp_min": disp_min, "disp_max": disp_max}
    return {"name": pair.name, **facts, **_figures(pair, pair.scores)}


def _figures(owner: Evaluation | PairResult, scores: Scores) -> dict[str, Any]:
    curve = owner.sparsification
    return {
        "seconds": owner.seconds,
        "auc": curve and curve.auc,
        "optimal_auc": curve and curve.optimal_auc,
        "scores": {region: without_nan(each) for region, each in as_numbers(scores).items()},
    }


def _csv_rows(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Of a pair or the total in the JSON document. Confidence is judged in the first mask only."""
    facts, start = {"pairs": 1, **record}, {"scope": "total"}
    if "name" in facts:
        start = {"scope": "pair", "name": _as_text(facts.pop("name"))}
    scores, areas = facts.pop("scores"), {key: facts.pop(key) for key in ("auc", "optimal_auc")}
    for index, (region, figures) in enumerate(scores.items()):
        yield {**start, "mask": region, **facts, **figures, **({} if index else areas)}


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that looks like a formula."""
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name
