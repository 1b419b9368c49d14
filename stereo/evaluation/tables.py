"""A comparison as tables for people: plain, Markdown and LaTeX. Any name in them stays text."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from stereo.evaluation.benchmarks import unit_of
from stereo.evaluation.comparison import Comparison, Evaluation, PairResult

Rows = list[list[str]]
"""A table of text, its header first."""

_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$]")
_LATEX_SPECIALS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would belong to the command before.
    | {character: f"{{{character}}}" for character in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)

_MOST_VARIANTS_SHOWN = 3
_HIGHER_IS_BETTER = "density (%)"


class Best(str):
    """A figure that no other method beats, and that is set in bold."""


class Table(NamedTuple):
    rows: Rows
    name_columns: int = 1
    """How many columns hold names. Figures follow them."""


def to_markdown(table: Table) -> str:
    """GitHub's kind, padded so that it also reads as plain text."""
    rows = _cells(table, lambda text: _MARKDOWN_SPECIALS.sub(r"\\\g<0>", text), "**{}**")
    rule = [
        "-" * len(cell) if index < table.name_columns else ":".rjust(len(cell), "-")
        for index, cell in enumerate(rows[0])
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], rule, *rows[1:]))


def to_latex(table: Table) -> str:
    """A `tabular` with the rules of the booktabs package."""
    rows = _cells(table, _escape_latex, r"\textbf{{{}}}")
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    columns = ("l" * table.name_columns).ljust(len(rows[0]), "r")
    lines = rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX_SPECIALS))  # Two would join as a dash.


def _cells(table: Table, escape: Callable[[str], str], bold: str) -> Rows:
    """Escaped, and padded to the width of their column."""

    def written(cell: str) -> str:
        text = escape("".join(c if c.isprintable() else ascii(c)[1:-1] for c in cell))
        return bold.format(text) if isinstance(cell, Best) else text

    rows = [[written(cell) for cell in row] for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            cell.ljust(width) if index < table.name_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        for row in rows
    ]


def first_of(comparison: Comparison) -> Evaluation:
    """For what all methods share: benchmark, data, masks, notes and the names of the pairs."""
    return next(iter(comparison.values()))


def conditions(comparison: Comparison) -> dict[str, list[str]]:
    """What a reader must know to compare the scores: a line, or one a method where they differ."""
    by_method = {name: _conditions(evaluation) for name, evaluation in comparison.items()}
    lines = {}
    for title in _conditions(first_of(comparison)):
        values = {name: each[title] for name, each in by_method.items()}
        distinct = [*dict.fromkeys(values.values())]
        named = [labelled(name, value) for name, value in values.items()]
        lines[title] = named if len(distinct) > 1 else distinct
    return lines


def labelled(name: str, text: str) -> str:
    """A method's description may start with its name already."""
    return text if text.startswith(f"{name}, ") else f"{name}: {text}"


def total_table(comparison: Comparison) -> Table:
    """As papers set it: a row for each mask and method, and a column a measure."""
    rows: Rows = []
    for region in first_of(comparison).total:
        figures = _figures(comparison, region)
        if not rows:
            figures["time (s)"] = [_format_seconds(e.seconds) for e in comparison.values()]
            rows.append(["mask", "method", *figures])
        for index, name in enumerate(comparison):
            cells = (figures[title][index] if title in figures else "" for title in rows[0][2:])
            rows.append(["" if index else region, name, *cells])
    return Table(rows, name_columns=2)


def total_rows(comparison: Comparison) -> Rows:
    """Narrow enough for a terminal: a row a measure, and a column a mask or a method."""
    total = first_of(comparison).total
    figures = {region: _figures(comparison, region) for region in total}
    for region, scores in total.items():
        figures[region]["pixels"] = [f"{scores['density'].pixels:,}"] * len(comparison)
    if len(comparison) == 1:
        return [["mask", *total]] + [
            [title, *(each.get(title, [""])[0] for each in figures.values())]
            for title in next(iter(figures.values()))
        ]
    return [["", *comparison]] + [
        row for region, each in figures.items() for row in section(region, each.items())
    ]


def pair_rows(comparison: Comparison) -> Rows:
    """A row a pair, with the figure that ranks."""
    first = first_of(comparison)
    if len(comparison) > 1:
        return [[headline_title(first), *comparison]] + [
            [pairs[0].name, *ranked([first.headline(pair.scores) for pair in pairs])]
            for pairs in zip(*(each.pairs for each in comparison.values()), strict=True)
        ]
    region = next(iter(first.total))
    return [["pair", headline_title(first), "density (%)", "resolution", "range", "time (s)"]] + [
        [
            pair.name,
            format_figure(first.headline(pair.scores)),
            format_figure(pair.scores[region]["density"].value),
            pair.resolution,
            _describe_range(pair),
            _format_seconds(pair.seconds),
        ]
        for pair in first.pairs
    ]


def headline_title(evaluation: Evaluation) -> str:
    measure = evaluation.benchmark.headline
    return f"{measure} {next(iter(evaluation.total))} ({unit_of(measure)})"


def section(title: str, rows: Iterable[tuple[str, Sequence[str]]]) -> Rows:
    """Named rows, indented beneath a title."""
    body = [[f"  {name}", *cells] for name, cells in rows]
    return [[title, *[""] * (len(body[0]) - 1)], *body]


def ranked(values: Sequence[float], higher_is_better: bool = False) -> list[str]:
    """One measure of several methods, with the best marked unless they all read the same."""
    cells = [format_figure(value) for value in values]
    known = [value for value in values if not math.isnan(value)]
    if len(set(map(format_figure, known))) < 2:
        return cells
    best = format_figure(max(known) if higher_is_better else min(known))
    return [Best(cell) if cell == best else cell for cell in cells]


def format_figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.2f}"


def _figures(comparison: Comparison, region: str) -> dict[str, list[str]]:
    """By title, a cell for each method. Confidence is judged in the first region only."""
    total = first_of(comparison).total
    values = {
        f"{measure} ({unit_of(measure)})": [
            each.total[region][measure].value for each in comparison.values()
        ]
        for measure in total[region]
    }
    curves = [each.sparsification for each in comparison.values()]
    if any(curves) and region == next(iter(total)):
        values["AUC (%)"] = [curve.auc if curve else math.nan for curve in curves]
        values["optimal AUC (%)"] = [curve.optimal_auc if curve else math.nan for curve in curves]
    return {title: ranked(each, title == _HIGHER_IS_BETTER) for title, each in values.items()}


def _conditions(evaluation: Evaluation) -> dict[str, str]:
    pairs, seconds = evaluation.pairs, evaluation.seconds
    count = str(len(pairs))
    if evaluation.skipped:
        count += f" of {len(pairs) + len(evaluation.skipped)}; the rest were skipped"
    return {
        "Data": evaluation.data,
        "Estimates": evaluation.source,
        "Pairs": count,
        "Resolution": _variants([pair.resolution for pair in pairs]),
        "Range": _variants([_describe_range(pair) for pair in pairs]),
        "Time": "not known" if seconds is None else f"{_format_seconds(seconds)} s a pair",
        "Rules": evaluation.benchmark.rules,
    }


def _format_seconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.3g}"


def _describe_range(pair: PairResult) -> str:
    return "not known" if pair.searched is None else "[{}, {})".format(*pair.searched)


def _variants(values: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(values))
    rest = len(distinct) - _MOST_VARIANTS_SHOWN
    return "; ".join(distinct[:_MOST_VARIANTS_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
