"""What patches and windows are cut from: the pixels with truth, and the images on the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from stereo.datasets import Pair
from stereo.datasets.model import naming
from stereo.errors import InputError
from stereo.inference.inputs import InputPair
from stereo.models.intensity import Intensity
from stereo.ops._registration import direct_calls

PIXEL = np.dtype([("pair", "i4"), ("y", "i4"), ("x", "i4"), ("disparity", "f4")])
_SHARPNESS = -0.75  # The parameter of OpenCV's bicubic interpolation.


def choose_pairs(sets: Sequence[Sequence[Pair]], subset: float, seed: int) -> list[Pair]:
    """The share `subset` of each set, drawn at random."""
    random, chosen = np.random.default_rng(seed), []
    for pairs in sets:
        kept = random.permutation(len(pairs))[: max(int(subset * len(pairs)), 1)]
        chosen += [pairs[index] for index in sorted(kept)]
    return chosen


def list_pixels(pair: Pair, index: int) -> np.ndarray:
    with naming(pair):
        truth = pair.read_all()[2]
    y, x = np.nonzero(truth.visible)
    return np.rec.fromarrays([np.full_like(y, index), y, x, truth.disparity[y, x]], PIXEL)


def standardized(left: np.ndarray, right: np.ndarray, channels: int) -> tuple[Tensor, Tensor]:
    """The views as the methods read them, each (1, channels, H, W)."""
    views = InputPair.of(left, right)
    with direct_calls():
        return Intensity.of(views.left, channels).values, Intensity.of(views.right, channels).values


def check_enough(pixels: int, per_step: int) -> None:
    if pixels < per_step:
        raise InputError(
            f"A step takes {per_step} pixels, but the data has truth for only {pixels}. "
            "Add pairs, or lower --batch."
        )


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
