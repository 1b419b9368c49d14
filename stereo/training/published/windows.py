"""Batches for a global disparity network: 9 x 9 windows of the volumes around the pixels."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from stereo import distributed
from stereo.datasets import Pair
from stereo.datasets.model import naming
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork
from stereo.models.mc_cnn.reflective import Reflective
from stereo.training.plan import Batches
from stereo.training.published.plan import PublishedPlan
from stereo.training.published.samples import Bank, check_enough, list_pixels, standardized

_PAIRS_AT_ONCE = 8


class WindowBatches(Batches):
    """An epoch goes through the pairs in random groups, so that only a few volumes are held."""

    def __init__(
        self, plan: PublishedPlan, model: Reflective, pairs: Sequence[Pair], device: torch.device
    ) -> None:
        self._plan, self._model, self._device = plan, model, device
        self._pairs = [pair.in_colour() if model.inputs > 1 else pair for pair in pairs]
        self._pixels = [list_pixels(pair, i) for i, pair in enumerate(self._pairs)]
        self._per_step, total = plan.batch * distributed.world_size(), sum(map(len, self._pixels))
        check_enough(total, self._per_step)
        self.steps_per_epoch = total // self._per_step
        self._order, self._shuffling = lru_cache(2)(self._shuffle), threading.Lock()
        self._held: dict[int, int] = {}
        """For each pair in the bank, its place there."""
        self._bank: Bank | None = None

    def draw(self, step: int, rank: int) -> dict[str, np.ndarray]:
        epoch, place = divmod(step, self.steps_per_epoch)
        first = place * self._per_step + rank * self._plan.batch
        with self._shuffling:
            pixels, groups = self._order(epoch)
        batch = pixels[first : first + self._plan.batch]
        # At the turn from one group to the next, a batch draws on both.
        return {"pixels": batch, "pairs": np.flatnonzero(np.isin(groups, groups[batch["pair"]]))}

    def load(self, drawn: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        pixels, pairs = drawn["pixels"], drawn["pairs"].tolist()
        if self._bank is None or not self._held.keys() >= set(pairs):
            self._bank = None  # Its memory serves the next.
            self._bank = Bank([self._evidence(index) for index in pairs], self._device)
            self._held = {index: place for place, index in enumerate(pairs)}
        places = [self._held[index] for index in pixels["pair"].tolist()]
        indices = torch.from_numpy(np.stack([places, pixels["y"], pixels["x"]]))
        image, y, x = indices.to(self._device)[..., None, None]
        radius = GlobalDisparityNetwork.radius
        offsets = torch.arange(-radius, radius + 1, device=y.device)
        return {
            "windows": self._bank.read(image, y + offsets[:, None], x + offsets),
            "truth": torch.from_numpy(pixels["disparity"].copy()),
        }

    def make(self, loaded: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The windows (N, D, 9, 9), and the truth (N,) at their centres."""
        return loaded["windows"].float().permute(0, 3, 1, 2), loaded["truth"]

    def _shuffle(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """The pixels in order, and each pair's group."""
        random = np.random.default_rng([self._plan.seed, epoch])
        groups = random.permutation(len(self._pairs)) // _PAIRS_AT_ONCE
        pixels = random.permutation(np.concatenate(self._pixels))
        return pixels[np.argsort(groups[pixels["pair"]], kind="stable")], groups

    def _evidence(self, index: int) -> Tensor:
        with naming(pair := self._pairs[index]):
            views = standardized(*pair.read_views(), self._model.inputs)
        left, right = (view.to(self._device) for view in views)
        return self._model.evidence(left, right)[0].half()
