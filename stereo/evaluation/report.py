"""One self-contained HTML page that shows where each method fails."""

import base64
import math
from collections.abc import Mapping
from io import BytesIO
from typing import NamedTuple

import jinja2
import numpy as np
from PIL import Image

from stereo.datasets import Pair, Truth
from stereo.evaluation import pictures, tables
from stereo.evaluation.benchmarks import Benchmark
from stereo.evaluation.comparison import Comparison
from stereo.evaluation.estimates import Estimate
from stereo.evaluation.measures import DENSITIES
from stereo.evaluation.tables import Best
from stereo.io.images import as_rgb
from stereo.io.preview import colorize

_AXIS_TOPS = (0.5, 1, 2.5, 5, 10, 15, 25, 50)  # Each gives round labels at its fifths.
_PLOTTED = slice(4, None, 5)
_PICTURE_BOUNDS = (800, 800)


class _Panel(NamedTuple):
    left: str
    truth: str
    limits: tuple[float, float]
    maps: dict[str, tuple[str, str]]
    """Each method's disparity and error."""


class Report:
    """An `Observer` that keeps only small pictures. Pass the comparison to `to_html`."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._panels: list[_Panel] = []

    def observe(self, pair: Pair, estimates: Mapping[str, Estimate], truth: Truth) -> _Panel:
        limits, true, maps = pictures.draw_pair(estimates.values(), truth, self._benchmark)
        small = dict(zip(estimates, ((_embed(a), _embed(b)) for a, b in maps), strict=True))
        return _Panel(_embed(_displayable(pair.read_views()[0])), _embed(true), limits, small)

    def keep(self, name: str, observation: _Panel) -> None:
        self._panels.append(observation)

    def to_html(self, comparison: Comparison) -> str:
        first = tables.first_of(comparison)
        headlines = {
            name: [each.headline(pair.scores) for pair in each.pairs]
            for name, each in comparison.items()
        }
        badness = np.nan_to_num(next(iter(headlines.values())), nan=math.inf)
        header, *rows = tables.pair_rows(comparison)
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("stereo.evaluation", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.tests["best"] = lambda cell: isinstance(cell, Best)
        templates.filters["figure"] = tables.format_figure
        worst_first = np.argsort(-badness, kind="stable")
        return templates.get_template("report.html").render(
            first=first,
            conditions=tables.conditions(comparison),
            total=tables.total_table(comparison),
            pair_rows=[header, *(rows[index] for index in worst_first)],
            worst_first=worst_first,
            panels=self._panels,
            headline=tables.headline_title(first),
            headlines=headlines,
            plot=_plot(comparison),
            scale=_embed(colorize(np.linspace(0, 1, 256)[None], (0, 1))),
            error_colours=pictures.ERROR_COLOURS,
            error_steps=pictures.ERROR_UNIT * pictures.ERROR_STEPS,
            hole_colour=pictures.HOLE_COLOUR,
        )


def _plot(comparison: Comparison) -> dict[str, object] | None:
    """Each method's curves as points in the unit square, and the error at the top of the axis."""
    drawn = {name: curves for name, each in comparison.items() if (curves := each.sparsification)}
    if not drawn:
        return None
    highest = max(np.max(curves) for curves in drawn.values())
    top = next((top for top in _AXIS_TOPS if top >= highest), 100)
    lines = {
        name: [np.c_[DENSITIES, curve / top][_PLOTTED].tolist() for curve in curves]
        for name, curves in drawn.items()
    }
    return {"top": top, "lines": lines, "curves": drawn}


def _displayable(image: np.ndarray) -> np.ndarray:
    """8-bit RGB; deeper and standardised images are stretched to fit."""
    image = as_rgb(image)
    if image.dtype == np.uint8:
        return image
    image = np.nan_to_num(image)
    return np.interp(image, (image.min(), image.max()), (0, 255)).astype(np.uint8)


def _embed(picture: np.ndarray) -> str:
    image, content = Image.fromarray(picture), BytesIO()
    image.thumbnail(_PICTURE_BOUNDS, Image.Resampling.BOX)
    image.save(content, "WEBP", quality=80, method=2)
    return "data:image/webp;base64," + base64.b64encode(content.getvalue()).decode()
