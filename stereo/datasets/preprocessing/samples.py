"""Reading a pair, resizing it, standardising its views, and choosing its pixels to train on.

Views are prepared on the CPU whatever the device, so that the files are the same anywhere.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from stereo import ops
from stereo.datasets.faults import naming
from stereo.datasets.layouts.preprocessed import PIXEL_DTYPE
from stereo.datasets.model import Pair, keep_only
from stereo.errors import InputError
from stereo.models.intensity import to_grey
from stereo.ops._registration import direct_calls
from stereo.ops.common.standardize import standardize

_LEAST_DISPARITY = 0.5


@dataclass(frozen=True)
class Options:
    output_format: Literal["arrays", "mc-cnn"] = "arrays"
    colour: bool = False
    remove_saturated: bool = False
    """MC-CNN means to, but tests the standardised image and so removes nothing."""
    hold_out: int | None = None
    """How many pairs to hold out; by default a quarter, but at most 40."""
    seed: int = 42
    halve_above: int | None = None
    """Pairs with a side longer than this are halved."""
    device: str = "auto"


@dataclass(frozen=True)
class Sample:
    """One pair, ready to be written. A test pair's maps are all unknown."""

    pair: Pair
    original_shape: tuple[int, ...]
    left: np.ndarray  # (H, W) or (H, W, 3), float32.
    right: np.ndarray
    truth: np.ndarray
    unoccluded_truth: np.ndarray
    saturated: np.ndarray
    disp_max: int | None


@dataclass(frozen=True)
class SampleReader:
    options: Options
    bottom_rows: int | None
    """Keep only so many rows."""

    def read(self, pair: Pair, has_truth: bool) -> Sample:
        with naming(pair):
            if has_truth:
                left, right, known = pair.read_all()
                truth, unoccluded = known.disparity, keep_only(known.disparity, known.visible)
            else:
                left, right = pair.read_views()
                truth = unoccluded = np.full(left.shape[:2], np.nan, np.float32)
            disp_max = pair.default_disp_max()
            if disp_max is not None and self._halves(left):
                disp_max //= 2
            return Sample(
                pair,
                original_shape=left.shape[:2],
                left=self.view(left),
                right=self.view(right),
                truth=self._truth(truth),
                unoccluded_truth=self._truth(unoccluded),
                saturated=self._resize(_saturated(left)) > 0,
                disp_max=disp_max,
            )

    def view(self, image: np.ndarray) -> np.ndarray:
        """Resized, with the chosen channels, and with mean 0 and deviation 1 over all of them."""
        pixels = self._resize(np.atleast_3d(image)[..., :3]).astype(np.float32)
        if not pixels.max() > pixels.min():
            raise InputError("A view is of one flat colour. Restore it, or remove the pair.")
        batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        if self.options.colour:
            return standardize(batch.expand(1, 3, -1, -1))[0].permute(1, 2, 0).contiguous().numpy()
        return standardize(to_grey(batch))[0, 0].numpy()

    def _resize(self, image: np.ndarray) -> np.ndarray:
        return self._crop(_blocks(image).mean(axis=0) if self._halves(image) else image)

    def _truth(self, disparity: np.ndarray) -> np.ndarray:
        if self._halves(disparity):
            # The second smallest of four, unknown last: never a value between two surfaces.
            disparity = np.sort(_blocks(disparity), axis=0)[1] / 2
        return self._crop(disparity)

    def _halves(self, image: np.ndarray) -> bool:
        limit = self.options.halve_above
        return limit is not None and max(image.shape[:2]) > limit

    def _crop(self, image: np.ndarray) -> np.ndarray:
        return image if self.bottom_rows is None else image[-self.bottom_rows :]


def _blocks(image: np.ndarray) -> np.ndarray:
    """The four pixels of each 2 x 2 block along a new first axis; an odd edge is dropped."""
    height, width = (side - side % 2 for side in image.shape[:2])
    return np.stack([image[y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)])


def _saturated(image: np.ndarray) -> np.ndarray:
    white = 1.0 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    if image.ndim == 2:
        return image >= white
    return np.minimum(np.minimum(image[..., 0], image[..., 1]), image[..., 2]) >= white


Step = Callable[[np.ndarray, Sample], np.ndarray]
"""Takes the truth that is left, and returns it with more pixels unknown."""


def removal_steps(geometry_on: torch.device | None, saturated: bool) -> dict[str, Step]:
    """The steps in order, by what they remove. With no device, the set's mask alone is trusted."""
    steps: dict[str, Step] = {
        "occluded, by the data set": lambda _, sample: sample.unoccluded_truth
    }
    if geometry_on is not None:
        steps["match out of frame"] = _on_device(ops.remove_nonvisible, geometry_on)
        steps["occluded, by geometry"] = _on_device(ops.remove_occluded, geometry_on)
    if saturated:
        steps["saturated"] = lambda truth, sample: keep_only(truth, ~sample.saturated)
    steps[f"disparity up to {_LEAST_DISPARITY} px"] = lambda truth, _: keep_only(
        truth, truth > _LEAST_DISPARITY
    )
    return steps


def training_pixels(sample: Sample, steps: Mapping[str, Step]) -> tuple[np.ndarray, dict[str, int]]:
    """The (y, x, disparity) records in row order, and a tally of what each step removed."""
    truth = sample.truth
    tally = {"with truth": _count_known(truth)}
    for name, step in steps.items():
        before, truth = _count_known(truth), step(truth, sample)
        tally[f"removed: {name}"] = before - _count_known(truth)

    y, x = np.nonzero(np.isfinite(truth))
    pixels = np.empty(len(y), PIXEL_DTYPE)
    pixels["y"], pixels["x"], pixels["disparity"] = y, x, truth[y, x]
    return pixels, tally | {"listed": len(pixels)}


def _on_device(op: Callable[[torch.Tensor], torch.Tensor], device: torch.device) -> Step:
    def step(truth: np.ndarray, _: Sample) -> np.ndarray:
        with direct_calls():
            return op(torch.from_numpy(truth).to(device)[None])[0].cpu().numpy()

    return step


def _count_known(truth: np.ndarray) -> int:
    return int(np.count_nonzero(np.isfinite(truth)))
