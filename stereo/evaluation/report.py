"""One self-contained HTML page that shows where a method fails."""

import base64
import math
from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO

import jinja2
import numpy as np
from PIL import Image

from stereo.datasets import Pair, Truth
from stereo.evaluation import tables
from stereo.evaluation.benchmarks import Benchmark
from stereo.evaluation.confidence import error_by_density
from stereo.evaluation.estimates import Estimate
from stereo.evaluation.measures import Errors
from stereo.evaluation.run import Evaluation
from stereo.io.preview import colorize, colour_limits

_DENSITIES = np.linspace(0.02, 1, 50)
_AXIS_TOPS = (0.5, 1, 2.5, 5, 10, 15, 25, 50)  # Each gives round labels at its fifths.
_PICTURE_BOUNDS = (800, 800)
_ERROR_COLOURS = {
    "good": (70, 130, 200),
    "bad": (255, 120, 20),
    "no estimate": (255, 255, 255),
    "not scored": (0, 0, 0),
}


@dataclass(frozen=True)
class _Panel:
    pictures: dict[str, str]
    limits: tuple[float, float]
    curves: dict[str, np.ndarray]
    """Percent of bad pixels at each of `_DENSITIES`; empty without confidence."""


class Report:
    """An `Observer` that keeps only small pictures. Pass the evaluation to `encode`."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._panels: dict[str, _Panel] = {}

    def observe(self, pair: Pair, estimate: Estimate, truth: Truth) -> _Panel:
        filled, estimated = self._benchmark.prepare(estimate.disparity, truth)
        ranked_truth = next(iter(truth.regions.values()))
        scored = np.isfinite(ranked_truth)
        errors = Errors.between(filled, ranked_truth, estimated)
        bad = self._benchmark.is_bad(errors)

        limits = colour_limits(truth.disparity)
        pictures = {
            "Left image": _displayable(pair.read_views()[0]),
            "Disparity": colorize(np.where(estimated, filled, np.nan), limits),
            "Error": _error_map(scored, bad, np.isnan(errors.absolute)),
            "Truth": colorize(truth.disparity, limits),
        }
        curves = {}
        confidence = estimate.confidence
        if confidence is not None and confidence.shape == scored.shape and bad.size:
            curves["by confidence"] = error_by_density(bad, confidence[scored], _DENSITIES)
            curves["best possible"] = error_by_density(bad, np.where(bad, 0, 1), _DENSITIES)
        embedded = {title: _embed(picture) for title, picture in pictures.items()}
        return _Panel(embedded, limits, curves)

    def keep(self, name: str, observation: _Panel) -> None:
        self._panels[name] = observation

    def encode(self, evaluation: Evaluation) -> bytes:
        worst_first = sorted(
            evaluation.pairs,
            key=lambda pair: -np.nan_to_num(evaluation.headline(pair.scores), nan=math.inf),
        )
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("stereo.evaluation", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = templates.get_template("report.html").render(
            evaluation=evaluation,
            conditions=tables.conditions(evaluation),
            totals=tables.score_rows(evaluation.total),
            pairs=tables.pair_rows(evaluation, worst_first),
            panels=self._panels,
            plot=_plot(self._panels.values()),
            scale=_embed(colorize(np.linspace(0, 1, 256)[None], (0, 1))),
            error_colours=_ERROR_COLOURS,
        )
        return page.encode(errors="backslashreplace")


def _plot(panels: Iterable[_Panel]) -> dict[str, object] | None:
    """The mean curves as points in the unit square, and the error at the top of the axis."""
    drawn = [panel.curves for panel in panels if panel.curves]
    if not drawn:
        return None
    means = {name: np.mean([curves[name] for curves in drawn], axis=0) for name in drawn[0]}
    highest = max(mean.max() for mean in means.values())
    top = next((top for top in _AXIS_TOPS if top >= highest), 100)
    lines = {name: np.c_[_DENSITIES, mean / top].tolist() for name, mean in means.items()}
    return {"top": top, "lines": lines}


def _error_map(scored: np.ndarray, bad: np.ndarray, missing: np.ndarray) -> np.ndarray:
    good_colour, bad_colour, missing_colour, unscored_colour = _ERROR_COLOURS.values()
    picture = np.full((*scored.shape, 3), unscored_colour, np.uint8)
    picture[scored] = np.select(
        [missing[:, None], bad[:, None]], [missing_colour, bad_colour], good_colour
    )
    return picture


def _displayable(image: np.ndarray) -> np.ndarray:
    """8-bit RGB; deeper and standardised images are stretched to fit."""
    image = np.broadcast_to(np.atleast_3d(image)[..., :3], (*image.shape[:2], 3))
    if image.dtype == np.uint8:
        return image
    image = np.nan_to_num(image)
    return np.interp(image, (image.min(), image.max()), (0, 255)).astype(np.uint8)


def _embed(picture: np.ndarray) -> str:
    image, content = Image.fromarray(picture), BytesIO()
    image.thumbnail(_PICTURE_BOUNDS, Image.Resampling.BOX)
    image.save(content, "WEBP", quality=80, method=2)
    return "data:image/webp;base64," + base64.b64encode(content.getvalue()).decode()
