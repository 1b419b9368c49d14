"""Traces the model's `forward` for one size and range, and writes that as an ONNX file."""

import logging
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from stereo.errors import InputError
from stereo.export.conversion import convert
from stereo.export.translation import Translating
from stereo.inference.search_range import SearchRange
from stereo.models.learned.model import Learned
from stereo.ops._checks import check_whole

_log = logging.getLogger(__name__)
_LEAST_SIDE, _MOST_SIDE = 16, 8192


class _Maps(nn.Module):
    def __init__(self, model: Learned, disparities: range) -> None:
        super().__init__()
        self.model, self._disparities = deepcopy(model), disparities

    def forward(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        limits = {"disp_min": self._disparities.start, "disp_max": self._disparities.stop}
        with Translating():
            result = self.model(left, right, **limits)
        return result.disparity[:, None], result.confidence[:, None]


def to_onnx(model: Any, size: tuple[int, int], disp_min: int, disp_max: int) -> bytes:
    """The file for a learned model, and for images of this width and height."""
    for name, side in zip(("The width", "The height"), size, strict=True):
        check_whole(name, side, _LEAST_SIDE, _MOST_SIDE)
    if model.settings.runs > 1:
        raise InputError("Only a single run can be exported. Leave out runs.")
    disparities = SearchRange(disp_min, disp_max, 0).within(width=size[0])
    _log.info("Tracing the model, which takes up to a minute.")
    views = {name: torch.empty(1, 1, *size[::-1]) for name in ("left", "right")}
    converted = convert(_Maps(model, disparities), views, ["disparity", "confidence"])
    stated = {"disp_min": disparities.start, "disp_max": disparities.stop}
    stated |= {name: getattr(model.provenance, name) for name in ("training_data", "licence")}
    for key, value in stated.items():
        converted.metadata_props.add(key=key, value=str(value))
    return converted.SerializeToString()
