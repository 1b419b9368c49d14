"""From raw pairs to ones that are rectified, checked and of a bounded size."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo._utils.progress import tracked
from stereo.errors import FileError, InputError
from stereo.inference.inputs import Alignment, InputPair
from stereo.models.intensity import to_channels
from stereo.pipeline import Pipeline
from stereo.training.adaptation.frames import LEAST_PAIRS, RawPairs, too_few

_log = logging.getLogger(__name__)

_LEAST_SIDE, _MOST_COLUMNS, _MOST_PIXELS = 32, 2048, 2**20
_SIZE_STEP = 16  # cuDNN plans anew for each size, so sizes that are nearly the same become so.


class CameraPair(NamedTuple):
    name: str
    views: Tensor
    """Left and right, (2, C, H, W) on the host: from 0 to 1, and NaN where there is no data."""
    disparities: range


@dataclass
class PairReader:
    pipeline_for: Callable[[Any], Pipeline]
    """Makes the pipeline from the first left image, whose size the calibration must fit."""
    alignment: Alignment
    checks: bool
    channels: int
    """How many the model reads. A grey pair keeps its one channel in any case."""

    def read(self, raw: RawPairs) -> list[CameraPair]:
        """A few faulty pairs are left out. If most are faulty, so is the rig."""
        pairs, faults, pipeline = [], [], None
        for index, frame in enumerate(tracked(raw.pairs, "Checking pairs", raw.total)):
            try:
                views = frame.read()
            except (InputError, FileError) as fault:
                faults.append((frame.name, fault))
                continue
            pipeline = pipeline or self.pipeline_for(views[0])
            try:
                pairs.append(self._prepare(pipeline, frame.name, views, index))
            except (InputError, FileError) as fault:
                faults.append((frame.name, fault))

        if faults and len(pairs) < max(len(faults), LEAST_PAIRS):
            name, reason = faults[len(faults) // 2]  # A recording's ends are the least typical.
            raise InputError(
                f"Only {len(pairs)} of {len(pairs) + len(faults)} pairs can be used, which is too "
                f"few. Pair {name}: {reason}"
            )
        if len(pairs) < LEAST_PAIRS:
            raise InputError(too_few(len(pairs)))
        for name, reason in faults:
            _log.warning("Pair %s is left out. %s", name, reason)
        return pairs

    def _prepare(self, pipeline: Pipeline, name: str, raw: Any, index: int) -> CameraPair:
        rectified, camera = pipeline.rectify(*raw), pipeline.calibration
        pair = InputPair.of(*rectified)
        if len(pair.left) > 1 or min(pair.left.shape[2:]) < _LEAST_SIDE:
            raise InputError(f"Give single images of at least {_LEAST_SIDE} pixels a side.")
        disp_min, disp_max = pipeline.matcher.scene_range(*rectified)
        if self.checks and (faults := pipeline.matcher.check(*rectified)):
            raise InputError(faults[0])

        vertical = self.alignment.vertical or bool(camera and camera.vertical)
        channels = self.channels if _has_colour(pair.left) or _has_colour(pair.right) else 1
        alignment = Alignment(vertical, self.alignment.row_offset)
        aligned = alignment.apply(pair.left, pair.right, channels)
        views = torch.cat([to_channels(view, channels) for view in aligned]).cpu()
        factor = math.ceil(views.shape[3] / _MOST_COLUMNS)
        views = _from_0_to_1(_window(F.avg_pool2d(views, factor), index), pair.left.dtype)
        disparities = range(disp_min // factor, math.ceil(disp_max / factor))
        # In the layout that a checkpoint gives back, so that a resumed run rounds alike.
        return CameraPair(name, views.contiguous(), disparities)


def _has_colour(image: Tensor) -> bool:
    """A grey camera's video decodes to three equal channels."""
    return bool((image[:, :3].float().diff(dim=1).abs() > 0).any())


def _window(views: Tensor, index: int) -> Tensor:
    """Of a large pair, a band of rows, which lies elsewhere from one pair to the next."""
    height, width = views.shape[2:]
    rows, columns = (n - n % _SIZE_STEP or n for n in (min(height, _MOST_PIXELS // width), width))
    top = (height - rows) * (1, 0, 2)[index % 3] // 2
    return views[..., top : top + rows, :columns]


def _from_0_to_1(views: Tensor, dtype: torch.dtype) -> Tensor:
    known = views.isfinite()
    if not known.flatten(1).any(1).all():
        raise InputError("The part that would be used has no data.")
    # Only 8 bits have a fixed black and white. A thermal camera fills a narrow band of its 16.
    low, high = (0, 255) if dtype == torch.uint8 else views[known].aminmax()
    return ((views - low) / max(high - low, 1e-12)).where(known, torch.nan)
