"""Labels without truth: the disparity on which several runs of the model agree."""

from collections.abc import Iterable
from copy import deepcopy

import torch
from torch import Tensor

from stereo import ops
from stereo.inference.runner import Runner
from stereo.models.intensity import Intensity
from stereo.models.learned.ensemble import match_resized
from stereo.models.model import Model
from stereo.ops._rows import at_partner
from stereo.training.adaptation.pairs import GreyPair
from stereo.training.quick.crops import LoadedPair

# Each run's scale, and whether it sees the pair upside down.
_RUNS = (1, False), (0.5, False), (1, True), (1.5, False), (2, False)
_LEAST_AGREEING, _TOLERANCE = 3, 0.6


class Labeller:
    """Works with a copy of the model as it is now."""

    def __init__(self, model: Model, device: torch.device, preset: str | None = None) -> None:
        model = deepcopy(model)
        model.configure(preset, {"runs": 1})  # `_consensus` makes several runs itself.
        self._runner, self._device = Runner(model, device), device

    def label(self, pair: GreyPair) -> LoadedPair:
        views, labels = pair.views.to(self._device), self._consensus(pair)
        partner_has_data, in_frame = at_partner(views[1].isfinite(), labels)
        visible = ops.remove_occluded(labels).isfinite() & in_frame & partner_has_data
        maps = *_continued(views)[:, 0], labels[0], visible[0].float()
        return LoadedPair(*(plane.cpu().numpy() for plane in maps))

    def agreement(self, pairs: Iterable[GreyPair]) -> float:
        """The percentage of the pixels with data that would get a label."""
        shares = [_count(self._consensus(pair)) / _count(pair.views[0]) for pair in pairs]
        return 100 * sum(shares) / len(shares)

    def match(self, left: Tensor, right: Tensor, disparities: range) -> Tensor:
        with self._runner.turn():
            return self._runner.match(left, right, disparities)["disparity"][None]

    def _consensus(self, pair: GreyPair) -> Tensor:
        left, right = pair.views.to(self._device).chunk(2)
        runs = [match_resized(self.match, left, right, pair.disparities, *run) for run in _RUNS]
        return consensus(torch.cat(runs))


def consensus(runs: Tensor) -> Tensor:
    """The median of maps (N, B, H, W), or NaN where too few lie near it."""
    median = runs.nanmedian(0).values
    agreeing = ((runs - median).abs() <= _TOLERANCE).sum(0)
    return median.where(agreeing >= _LEAST_AGREEING, torch.nan)


def _continued(views: Tensor) -> Tensor:
    """The views with their gaps filled, in the way that matching fills them."""
    mean = views.nanmean((2, 3), keepdim=True)
    deviation = (views - mean).square().nanmean((2, 3), keepdim=True).sqrt()
    return (Intensity.of(views).values * deviation + mean).clamp(0, 1)


def _count(values: Tensor) -> int:
    return int(values.isfinite().sum())
