"""The published recipe's batches, which are cut around single pixels that have truth.

A matching network gets three patches for each: the left one, a right one that matches and one that
does not, each under a random warp and change of light. A gdn gets a 9 x 9 window of the volume.
"""

import math
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo import distributed
from stereo.datasets import Pair
from stereo.datasets.pairs import naming
from stereo.errors import InputError
from stereo.inference.inputs import InputPair
from stereo.models.intensity import Intensity
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork, Reflective
from stereo.models.mc_cnn.patch_networks import PatchNetwork
from stereo.ops._registration import direct_calls
from stereo.training.plan import Batches
from stereo.training.published.plan import PublishedPlan, PublishedSettings

PIXEL = np.dtype([("pair", "i4"), ("y", "i4"), ("x", "i4"), ("disparity", "f4")])
_SHARPNESS = -0.75  # The parameter of OpenCV's bicubic interpolation.
_PAIRS_AT_ONCE = 8


def choose_pairs(sets: Sequence[Sequence[Pair]], subset: float, seed: int) -> list[Pair]:
    """The share `subset` of each set's pairs, drawn at random."""
    random, chosen = np.random.default_rng(seed), []
    for pairs in sets:
        kept = random.permutation(len(pairs))[: max(int(subset * len(pairs)), 1)]
        chosen += [pairs[index] for index in sorted(kept)]
    return chosen


def standardized(left: np.ndarray, right: np.ndarray, channels: int) -> tuple[Tensor, Tensor]:
    """The views as the methods read them, each (1, channels, H, W)."""
    views = InputPair.of(left, right)
    with direct_calls():
        return Intensity.of(views.left, channels).values, Intensity.of(views.right, channels).values


class Bank:
    """Images of many sizes in one tensor, so that one launch reads from any of them."""

    def __init__(self, images: Sequence[Tensor], device: torch.device) -> None:
        """Each image is (C, H, W)."""
        sizes = torch.tensor([image.shape[1:] for image in images])
        counts = sizes.prod(1)
        self._places = torch.column_stack([counts.cumsum(0) - counts, sizes]).to(device)
        self._values = images[0].new_empty((int(counts.sum()), len(images[0])), device=device)
        for image, values in zip(images, self._values.split(counts.tolist()), strict=True):
            values.copy_(image.flatten(1).T)

    def read(self, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
        """Pixels (..., C) at indices that broadcast to (...). Outside an image they are 0."""
        start, height, width = self._places[image].unbind(-1)
        is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        return self._values[(start + y * width + x) * is_inside] * is_inside[..., None]

    def sample(self, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
        """As `read`, but bicubically at real coordinates."""
        (rows, of_rows), (columns, of_columns) = _taps(y), _taps(x)
        values = self.read(image[..., None, None], rows[..., :, None], columns[..., None, :])
        weights = of_rows[..., :, None] * of_columns[..., None, :]
        return (values * weights[..., None]).sum((-3, -2))


def _taps(position: Tensor) -> tuple[Tensor, Tensor]:
    """The four indices around each position, and their weights."""
    indices = position.floor()[..., None] + torch.arange(-1, 3, device=position.device)
    distance, a = (indices - position[..., None]).abs(), _SHARPNESS
    inner = ((a + 2) * distance - (a + 3)) * distance.square() + 1
    outer = a * (distance - 1) * (distance - 2).square()
    return indices.long(), inner.where(distance < 1, outer)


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


class _PixelBatches(Batches):
    """Each epoch takes every pixel with truth once, and the processes share each step's pixels."""

    def __init__(
        self, plan: PublishedPlan, pairs: Sequence[Pair], channels: int, per_process: int
    ) -> None:
        self._plan, self._per_process = plan, per_process
        self._pairs = [pair.in_colour() if channels > 1 else pair for pair in pairs]
        self._pixels = np.concatenate([_list_pixels(*each) for each in enumerate(self._pairs)])
        self._per_step = per_process * distributed.world_size()
        self.steps_per_epoch = len(self._pixels) // self._per_step
        if not self.steps_per_epoch:
            raise InputError(
                f"A step takes {self._per_step} pixels, but the data has truth for only "
                f"{len(self._pixels)}. Add pairs, or lower --batch."
            )
        self._order, self._shuffling = lru_cache(2)(self._shuffle), threading.Lock()

    def _pixels_of(self, step: int, rank: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        first = place * self._per_step + rank * self._per_process
        with self._shuffling:
            return self._pixels[self._order(epoch)[first : first + self._per_process]]

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._plan.seed, epoch]).permutation(len(self._pixels))


def _list_pixels(index: int, pair: Pair) -> np.ndarray:
    with naming(pair):
        truth = pair.read_all()[2]
    y, x = np.nonzero(truth.visible)
    return np.rec.fromarrays([np.full_like(y, index), y, x, truth.disparity[y, x]], PIXEL)


class PatchBatches(_PixelBatches):
    """All images stay on the device, where the patches are cut."""

    def __init__(
        self, plan: PublishedPlan, model: PatchNetwork, pairs: Sequence[Pair], device: torch.device
    ) -> None:
        super().__init__(plan, pairs, model.inputs, plan.batch // 2)
        self._radius = model.tower.radius
        images, exposures = [], []
        for pair in self._pairs:
            with naming(pair):
                lightings = pair.read_lightings()
            exposures.append(list(map(len, lightings)))
            for views in (views for lighting in lightings for views in lighting):
                images += [view[0] for view in standardized(*views, model.inputs)]
        self._bank = Bank(images, device)
        self._exposures = np.array([*zip_longest(*exposures, fillvalue=0)]).T
        """By pair and lighting, how many shots the bank holds: each a left and a right view."""

    def draw(self, step: int, rank: int) -> dict[str, np.ndarray]:
        pixels = self._pixels_of(step, rank)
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

    def _draw_views(self, pairs: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """The right view may have another exposure than the left, or the lighting before."""
        counts, settings = self._exposures, self._plan.settings
        first_shots = counts.cumsum().reshape(counts.shape) - counts
        lighting = random.integers(np.count_nonzero(counts[pairs], axis=1))
        exposure, fresh, for_exposure, for_lighting = random.random((4, len(pairs)))
        right_exposure = np.where(for_exposure < settings.other_exposure, fresh, exposure)
        right_lighting = np.maximum(lighting - (for_lighting < settings.other_lighting), 0)

        def shot(lighting: np.ndarray, exposure: np.ndarray) -> np.ndarray:
            return first_shots[pairs, lighting] + (exposure * counts[pairs, lighting]).astype(int)

        return [2 * shot(lighting, exposure), 2 * shot(right_lighting, right_exposure) + 1]


class WindowBatches(_PixelBatches):
    """An epoch goes through the pairs in random groups, so that only a few volumes are held."""

    def __init__(
        self, plan: PublishedPlan, model: Reflective, pairs: Sequence[Pair], device: torch.device
    ) -> None:
        super().__init__(plan, pairs, model.inputs, plan.batch)
        self._model, self._device = model, device
        self._held: dict[int, int] = {}
        """For each pair in the bank, its place there."""
        self._bank: Bank | None = None

    def draw(self, step: int, rank: int) -> dict[str, np.ndarray]:
        batch, groups = self._pixels_of(step, rank), self._groups(step // self.steps_per_epoch)[0]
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

    def _groups(self, epoch: int) -> tuple[np.ndarray, np.random.Generator]:
        """Each pair's group, and the generator to draw the rest of the epoch from."""
        random = np.random.default_rng([self._plan.seed, epoch])
        return random.permutation(len(self._pairs)) // _PAIRS_AT_ONCE, random

    def _shuffle(self, epoch: int) -> np.ndarray:
        groups, random = self._groups(epoch)
        order = random.permutation(len(self._pixels))
        return order[np.argsort(groups[self._pixels["pair"][order]], kind="stable")]

    def _evidence(self, index: int) -> Tensor:
        with naming(pair := self._pairs[index]):
            views = standardized(*pair.read_views(), self._model.inputs)
        left, right = (view.to(self._device) for view in views)
        return self._model.evidence(left, right)[0].half()
