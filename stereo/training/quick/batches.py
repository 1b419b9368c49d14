"""Batches of crops: drawn on the host from the step's number, then made on the device."""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.losses import Batch
from stereo.ops._rows import at_partner
from stereo.training.plan import Batches
from stereo.training.quick.camera import add_glare, draw_borders, draw_cameras, photograph
from stereo.training.quick.crops import RealCrops, Sets
from stereo.training.quick.plan import QuickPlan
from stereo.training.scenes.render import render
from stereo.training.scenes.sampling import draw_scenes, draw_tilts
from stereo.training.scenes.textures import make_textures

_MIN_TEXTURES, _MAX_TEXTURES = 16, 640  # One a step: a short run should not wait for many.
_TEXTURES_PER_SET = 32
_ENLARGED_SHARE = 0.12


class CropBatches(Batches):
    def __init__(
        self,
        plan: QuickPlan,
        sets: Sets,
        device: torch.device,
        channels: int = 1,
        textures: np.ndarray | None = None,
    ) -> None:
        self._plan, self._channels = plan, channels
        self._crops = RealCrops(sets, plan.crop, plan.disparities)
        self._generated = plan.batch - plan.real
        if self._generated:
            textures = self._make_textures(sets) if textures is None else textures
            self._textures = torch.from_numpy(textures).to(device)

    def _make_textures(self, sets: Sets) -> np.ndarray:
        photos = [
            self._crops.source(of_set, index).left
            for of_set, pairs in enumerate(sets)
            for index in range(min(len(pairs), _TEXTURES_PER_SET))
        ]
        count = int(np.clip(self._plan.steps, _MIN_TEXTURES, _MAX_TEXTURES))
        return make_textures(count, photos, self._plan.seed)

    def draw(self, step: int, rank: int) -> dict[str, np.ndarray]:
        plan = self._plan
        random = np.random.default_rng([plan.seed, step, rank])
        tilts = draw_tilts(random, plan.batch, plan.crop)
        is_generated = np.arange(plan.batch) >= plan.real
        drawn = {"cameras": draw_cameras(random, ~is_generated)}
        drawn["borders"] = draw_borders(random, plan.batch)
        drawn["is_enlarged"] = is_generated & (random.random(plan.batch) < _ENLARGED_SHARE)
        if plan.real:  # Half the tilt, since the rows of real pairs are a little off already.
            drawn["crops"] = np.stack([self._crops.draw(random, t / 2) for t in tilts[: plan.real]])
        if self._generated:
            drawn["tilts"] = tilts[plan.real :]
            drawn["scenes"] = draw_scenes(
                random, self._generated, plan.crop, plan.disparities, len(self._textures)
            )
        return drawn

    def make(self, loaded: Mapping[str, Tensor]) -> Batch:
        parts = []
        if "crops" in loaded:
            crops = loaded["crops"]
            parts.append((crops[:, :6].unflatten(1, (2, 3)), crops[:, 6], crops[:, 7] > 0))
        if "scenes" in loaded:
            parts.append(render(loaded["scenes"], loaded["tilts"], self._textures, self._plan.crop))
        light, truth, visible = map(torch.cat, zip(*parts, strict=True))
        cameras = loaded["cameras"], loaded["borders"], self._channels
        views, shows_scene = photograph(add_glare(light), *cameras)
        # The preset `best` matches enlarged pairs, so a few are halved and enlarged again.
        views = views.flatten(1, 2)
        enlarged = F.interpolate(F.avg_pool2d(views, 2), scale_factor=2.0, mode="bicubic")
        left, right = enlarged.where(loaded["is_enlarged"][:, None, None, None], views).chunk(2, 1)
        disparities = self._plan.disparities
        truth, visible = usable_truth(truth, visible, shows_scene, disparities)
        return Batch(left, right, truth, visible, disparities)


def usable_truth(
    truth: Tensor, visible: Tensor, shows_scene: Tensor, disparities: range
) -> tuple[Tensor, Tensor]:
    """Truth outside the range becomes unknown, and what a border hides is no longer visible.

    Behind a border the truth stays, so that a model learns to continue the scene there.
    """
    visible = visible & shows_scene[:, 0] & at_partner(shows_scene[:, 1], truth)[0]
    in_range = (truth >= disparities[0]) & (truth <= disparities[-1])
    return truth.where(in_range, torch.nan), visible & in_range
