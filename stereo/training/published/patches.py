"""Batches of patches: for each pixel its left one, a right one that matches, and a mismatch.

Each is cut under a random warp and change of light.
"""

import math
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo import distributed
from stereo.datasets import Pair
from stereo.datasets.model import naming
from stereo.models.mc_cnn.patch_networks import PatchNetwork
from stereo.training.plan import Batches
from stereo.training.published.plan import PublishedPlan, PublishedSettings
from stereo.training.published.samples import Bank, check_enough, list_pixels, standardized


class Augmentation(NamedTuple):
    """One value for each patch, (N,).

    A point u lands in the patch at shear @ rotation @ scale @ (u - centre + shift).
    """

    scale_x: Tensor
    scale_y: Tensor
    angle: Tensor
    shear: Tensor
    shift_x: Tensor
    shift_y: Tensor
    brightness: Tensor
    contrast: Tensor

    def sources(self, y: Tensor, x: Tensor, radius: int) -> tuple[Tensor, Tensor]:
        """The y and x (N, size, size) from which the patches around centres (N,) come."""
        scale_x, scale_y, angle, shear, shift_x, shift_y, y, x = (
            values[:, None, None] for values in (*self[:6], y, x)
        )
        offsets = torch.arange(-radius, radius + 1, device=y.device)
        down = offsets[:, None]
        across, cos, sin = offsets - shear * down, angle.cos(), angle.sin()
        return (
            y - shift_y + (sin * across + cos * down) / scale_y,
            x - shift_x + (cos * across - sin * down) / scale_x,
        )


class Uniform:
    """Draws N values at a time, from torch's generator for the device."""

    def __init__(self, like: Tensor) -> None:
        self._like = like

    def between(self, low: float, high: float) -> Tensor:
        return torch.empty_like(self._like).uniform_(low, high)

    def within(self, limit: float) -> Tensor:
        return self.between(-limit, limit)

    def sign(self, may_be_negative: bool = True) -> Tensor:
        return 1 - 2 * (self.between(0, 1) < 0.5 * may_be_negative).float()


def draw_augmentations(
    settings: PublishedSettings, uniform: Uniform
) -> tuple[Augmentation, Augmentation]:
    """For the left patch of each pixel, and for both of its right ones."""
    scale = uniform.between(settings.scale, 1)
    left = Augmentation(
        scale * uniform.between(settings.stretch, 1) * uniform.sign(settings.mirror),
        scale * uniform.sign(settings.flip),
        uniform.within(math.radians(settings.rotation)),
        uniform.within(settings.shear),
        uniform.within(settings.shift),
        uniform.within(settings.shift),
        uniform.within(settings.brightness),
        uniform.between(1 / settings.contrast, settings.contrast),
    )
    contrast = uniform.between(1 / settings.right_contrast, settings.right_contrast)
    return left, left._replace(
        scale_x=left.scale_x * uniform.between(settings.right_stretch, 1),
        angle=left.angle + uniform.within(math.radians(settings.right_rotation)),
        shear=left.shear + uniform.within(settings.right_shear),
        shift_y=left.shift_y + uniform.within(settings.right_shift),
        brightness=left.brightness + uniform.within(settings.right_brightness),
        contrast=left.contrast * contrast,
    )


class Shots(NamedTuple):
    """Where the pairs' views lie in the bank. Each shot is a left view and then a right one."""

    first_lighting: np.ndarray
    lightings: np.ndarray
    """For each pair: the number of its first lighting, and how many it has."""
    first_shot: np.ndarray
    exposures: np.ndarray
    """For each lighting: the number of its first shot, and how many it has."""

    @classmethod
    def of(cls, exposures: Sequence[Sequence[int]]) -> "Shots":
        """From the number of exposures of each lighting of each pair."""
        lightings, shots = np.array(list(map(len, exposures))), np.concatenate(exposures)
        return cls(lightings.cumsum() - lightings, lightings, shots.cumsum() - shots, shots)


class PatchBatches(Batches):
    """All images stay on the device, where the patches are cut."""

    def __init__(
        self,
        plan: PublishedPlan,
        network: PatchNetwork,
        pairs: Sequence[Pair],
        device: torch.device,
    ) -> None:
        self._plan, self._radius = plan, network.tower.radius
        self._processes = distributed.world_size()
        pairs = [pair.in_colour() if network.inputs > 1 else pair for pair in pairs]
        self._pixels = np.concatenate([list_pixels(pair, i) for i, pair in enumerate(pairs)])
        self._count = plan.batch // 2
        check_enough(len(self._pixels), self._count * self._processes)
        self.steps_per_epoch = len(self._pixels) // (self._count * self._processes)

        images, exposures = [], []
        for pair in pairs:
            with naming(pair):
                lightings = pair.read_lightings()
            exposures.append(list(map(len, lightings)))
            for views in (views for lighting in lightings for views in lighting):
                images += [view[0] for view in standardized(*views, network.inputs)]
        self._bank, self._shots = Bank(images, device), Shots.of(exposures)
        self._order, self._shuffling = lru_cache(2)(self._shuffle), threading.Lock()

    def draw(self, step: int, rank: int) -> dict[str, np.ndarray]:
        epoch, place = divmod(step, self.steps_per_epoch)
        first = (place * self._processes + rank) * self._count
        with self._shuffling:
            pixels = self._pixels[self._order(epoch)[first : first + self._count]]
        random = np.random.default_rng([self._plan.seed, step, rank])
        columns = *self._draw_views(pixels["pair"], random), *(pixels[n] for n in ("y", "x"))
        return {"pixels": np.stack([*columns, pixels["disparity"]], dtype=np.float32)}

    def make(self, loaded: Mapping[str, Tensor]) -> Tensor:
        """(3 N, C, size, size): the left patches, the matches, and the mismatches."""
        left, right, y, x, disparity = loaded["pixels"]
        settings, uniform = self._plan.settings, Uniform(x)
        near = uniform.within(settings.match_within)
        far = uniform.between(settings.mismatch_from, settings.mismatch_to) * uniform.sign()
        of_left, of_right = draw_augmentations(settings, uniform)
        changes = Augmentation(*map(torch.cat, zip(of_left, of_right, of_right, strict=True)))

        columns = torch.cat([x, x - disparity + near, x - disparity + far])
        images = torch.cat([left, right, right]).long()[:, None, None]
        patches = self._bank.sample(images, *changes.sources(y.repeat(3), columns, self._radius))
        brightness, contrast = (values[:, None, None, None] for values in changes[-2:])
        return brightness.addcmul(patches, contrast).permute(0, 3, 1, 2)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._plan.seed, epoch]).permutation(len(self._pixels))

    def _draw_views(self, pairs: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """The right view may have another exposure than the left, or the lighting before."""
        shots, settings = self._shots, self._plan.settings
        lighting = random.integers(shots.lightings[pairs])
        exposure, fresh, for_exposure, for_lighting = random.random((4, len(pairs)))
        right_exposure = np.where(for_exposure < settings.other_exposure, fresh, exposure)
        right_lighting = np.maximum(lighting - (for_lighting < settings.other_lighting), 0)

        def shot(lighting: np.ndarray, exposure: np.ndarray) -> np.ndarray:
            index = shots.first_lighting[pairs] + lighting
            return shots.first_shot[index] + (exposure * shots.exposures[index]).astype(int)

        return [2 * shot(lighting, exposure), 2 * shot(right_lighting, right_exposure) + 1]
