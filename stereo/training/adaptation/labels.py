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
from stereo.training.adaptation.pairs import CameraPair
from stereo.training.quick.crops import LoadedPair

# Each run's scale, and whether it sees the pair upside down.
_RUNS = (1, False), (0.5, False), (1, True), (1.5, False), (2, False)
_LEAST_AGREEING, _TOLERANCE = 3, 0.6
_LEAST_CONFIDENCE = 0.2  # Where nothing matches, all runs can make the same guess.


class Labeller:
    """Works with a copy of the model as it is now."""

    def __init__(self, model: Model, device: torch.device, preset: str | None = None) -> None:
        model = deepcopy(model)
        model.configure(preset, {"runs": 1})  # `label` makes several runs itself.
        self._runner, self._device = Runner(model, device), device

    def label(self, pair: CameraPair) -> Tensor:
        """The disparity (1, H, W) on the host, with NaN where the runs disagree."""
        left, right = pair.views.to(self._device).chunk(2)
        runs = [match_resized(self.match, left, right, pair.disparities, *run) for run in _RUNS]
        return consensus(torch.cat(runs)).cpu()

    def agreement(self, pairs: Iterable[CameraPair]) -> float:
        """The percentage of the pixels with data that would get a label."""
        shares = [_count(self.label(pair)) / _count(pair.views[0, 0]) for pair in pairs]
        return 100 * sum(shares) / len(shares)

    def match(self, left: Tensor, right: Tensor, disparities: range) -> Tensor:
        with self._runner.turn():
            maps = self._runner.match(left, right, disparities)
        return maps["disparity"].where(maps["confidence"] >= _LEAST_CONFIDENCE, torch.nan)[None]


def consensus(runs: Tensor) -> Tensor:
    """The median of maps (N, B, H, W), or NaN where too few lie near it."""
    median = runs.nanmedian(0).values
    agreeing = ((runs - median).abs() <= _TOLERANCE).sum(0)
    return median.where(agreeing >= _LEAST_AGREEING, torch.nan)


def for_cropping(pair: CameraPair, labels: Tensor, device: torch.device) -> LoadedPair:
    """The pair as training takes one with truth. Its gaps are filled as matching fills them."""
    views, labels = pair.views.to(device), labels.to(device)
    partner_has_data, in_frame = at_partner(views[1:].isfinite().all(1), labels)
    visible = ops.remove_occluded(labels).isfinite() & in_frame & partner_has_data
    # `Intensity` fills the gaps, but it also standardises, which is undone here.
    mean = views.nanmean((1, 2, 3), keepdim=True)
    deviation = (views - mean).square().nanmean((1, 2, 3), keepdim=True).sqrt()
    filled = (Intensity.of(views, views.shape[1]).values * deviation + mean).clamp(0, 1)
    maps = *filled.movedim(1, 3).squeeze(3), labels[0], visible[0].float()
    return LoadedPair(*(each.contiguous().cpu().numpy() for each in maps))


def _count(values: Tensor) -> int:
    return int(values.isfinite().sum())
