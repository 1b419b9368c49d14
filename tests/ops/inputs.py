"""Seeded inputs of awkward sizes, and the comparison with a reference."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from stereo.ops._volumes import padded


class Case(NamedTuple):
    batch: int
    height: int
    width: int
    disp_min: int
    disp_max: int

    @property
    def shape(self):
        return self.batch, self.height, self.width

    @property
    def disparities(self):
        return range(self.disp_min, self.disp_max)

    @property
    def limits(self):
        return {"disp_min": self.disp_min, "disp_max": self.disp_max}

    def random(self, stream):
        return np.random.default_rng([stream, self.height, self.width])

    def images(self, channels=1):
        """Few levels, so that there are ties, and steps that equal a threshold of 0.25."""
        shape = (2, self.batch, channels, self.height, self.width)
        return torch.from_numpy(self.random(0).integers(0, 5, shape) / 4).float().unbind()

    def volume(self, view="left", dtype=torch.float32):
        costs = self.random(1).uniform(-1, 3, (*self.shape, len(self.disparities)))
        sign = 1 if view == "left" else -1
        partners = np.arange(self.width)[:, None] - sign * np.array(self.disparities)
        costs[..., (partners < 0) | (partners >= self.width)] = np.inf
        return torch.from_numpy(costs).to(dtype)

    def disparity(self, stream=2, steps_per_pixel=1):
        """Short runs of equal values within the range, and a few unknown pixels."""
        random = self.random(stream)
        low, high = (steps_per_pixel * d for d in (self.disp_min, self.disp_max))
        runs = random.integers(low, min(high, low + 12 * steps_per_pixel), self.shape)
        values = runs[..., np.arange(self.width) // 3] / steps_per_pixel
        values[random.random(self.shape) < 0.05] = np.nan
        return torch.from_numpy(values).float()

    def status(self, shares=(0.2, 0.2, 0.45, 0.1, 0.05)):
        return torch.from_numpy(self.random(3).choice(5, self.shape, p=shares)).byte()


CASES = {
    "one pixel": Case(1, 1, 1, 0, 1),
    "batch": Case(2, 11, 19, 0, 8),
    "signed": Case(1, 6, 37, -5, 8),
    "negative": Case(1, 5, 18, -9, -3),
    "portrait, from 3": Case(1, 21, 7, 3, 5),
    "wider than the image": Case(1, 3, 40, -20, 50),
    "several warps": Case(1, 2, 150, -140, 141),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
each_view = pytest.mark.parametrize("view", ["left", "right"])
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=["f32", "f16"])


class Recorder(TorchDispatchMode):
    """Lists the calls of our ops, with their arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "stereo":
            self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


def for_each_image(reference, *batches):
    return np.stack([reference(*(t.numpy() for t in row)) for row in zip(*batches, strict=True)])


def on(device, *tensors):
    return [tensor.to(device) for tensor in tensors]


def assert_matches(actual, expected, tolerance=None):
    """By default to 1e-5; float16 to two units of its last place."""
    if tolerance is None:
        tolerance = 2e-3 if actual.dtype == torch.float16 else 1e-5
    torch.testing.assert_close(
        actual.cpu().double(),
        torch.as_tensor(expected).double(),
        rtol=tolerance,
        atol=tolerance,
        equal_nan=True,
    )


def as_learned_volume(volume, device):
    """Padded, and of the type that the learned method uses on the device."""
    return padded(volume.to(device, learned_dtype(device)))


def learned_dtype(device):
    return torch.float16 if torch.empty(0, device=device).is_cuda else torch.float32
