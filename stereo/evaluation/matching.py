"""The form in which evaluation takes a method: one function, for any range."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from stereo.matcher import Matcher

_OF_MODEL = ("method", "weights", "model", "gdn", "preset", "settings")


class Matched(Protocol):
    @property
    def disparity(self) -> Any: ...
    @property
    def confidence(self) -> Any: ...
    @property
    def disparities(self) -> range: ...


Match = Callable[[np.ndarray, np.ndarray, int | None, int | None], Matched]
"""Takes the left and right view, `disp_min` and `disp_max`."""


def match_with(**options: Any) -> Match:
    """A `Match` that runs `Matcher(**options)`, set up anew whenever the range changes.

    A global disparity network keeps to its own length of range.
    """
    from stereo.matcher import Matcher  # Imports torch, which scoring files does not need.
    from stereo.models.loading import choose_model

    has_gdn = bool(options.get("gdn"))
    of_model = {name: options.pop(name) for name in _OF_MODEL if name in options}
    # Read, and warned about, only once.
    options["model"] = choose_model(**of_model, device=options.get("device", "auto"))

    def build(disp_min: int | None, disp_max: int | None) -> Matcher:
        return Matcher(disp_min=disp_min, disp_max=disp_max, checks=False, **options)

    match = match_by(build)
    if has_gdn:
        return lambda left, right, disp_min, disp_max: match(left, right, disp_min, None)
    return match


def match_by(build: Callable[[int | None, int | None], "Matcher"]) -> Match:
    """A `Match` that runs what `build` gives for the range, and keeps that until it changes."""
    matcher = lru_cache(maxsize=1)(build)

    def match(
        left: np.ndarray, right: np.ndarray, disp_min: int | None, disp_max: int | None
    ) -> Matched:
        chosen = matcher(disp_min, disp_max)
        chosen.find_range(left, right)  # If none is given. A set's pairs show different scenes.
        return chosen(left, right)

    return match
