"""A data set as torch takes it."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo.datasets import discovery
from stereo.datasets.model import Dataset, Pair, Truth, naming
from stereo.datasets.truth import DepthTruth
from stereo.errors import InputError, InputTypeError
from stereo.geometry.calibration import Calibration
from stereo.io.files import AnyPath
from stereo.io.images import colours_over_black
from stereo.io.options import ReadOptions

Item = dict[str, Any]

_SPLITS = {"training": "pairs", "validation": "validation_pairs", "test": "test_pairs"}


class StereoDataset(torch.utils.data.Dataset[Item]):
    """One split of a folder. It holds only paths, so the workers of a loader can share it."""

    def __init__(
        self, files: Dataset, split: str, transform: Callable[[Item], Item] | None
    ) -> None:
        self.files, self.split, self.transform = files, split, transform
        self.pairs: tuple[Pair, ...] = getattr(files, _SPLITS[split])

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Item:
        pair = self.pairs[index]
        with naming(pair):
            if self.split == "test":
                left, right = pair.read_views()
                truth = Truth.masked(np.full(left.shape[:2], np.nan, np.float32), None)
            else:
                left, right, truth = pair.read_all()
        item = {
            "name": pair.name,
            "left": as_tensor(left),
            "right": as_tensor(right),
            "disparity": torch.from_numpy(truth.disparity),
            "visible": torch.from_numpy(truth.visible),
        }
        return item if self.transform is None else self.transform(item)

    def __repr__(self) -> str:
        return f"<{len(self)} {self.split} pairs of {self.files.kind} in {self.files.root}>"


def open_dataset(
    root: AnyPath,
    split: str | None = None,
    *,
    transform: Callable[[Item], Item] | None = None,
    resolution: str | None = None,
    colour: bool = False,
    truth_scale: float | None = None,
    truth_depth: Calibration | None = None,
    nodata: float | None = None,
    ignore_orientation: bool = False,
) -> StereoDataset:
    """A torch `Dataset` of the pairs in or near `root`, in any layout that the commands read.

    An item is a dict of `name`; `left` and `right`, (3, H, W) float32 from 0 to 1; `disparity`,
    (H, W) float32 with NaN for unknown; and `visible`, (H, W) bool: known and not occluded.

    Args:
        split: training; validation, which preprocessing held out; or test, whose truth is all
            unknown. By default the first of these that has pairs.
        transform: takes each item to the one that is given out.
        resolution: Q, H or F, where MiddEval3 is present in several.
        colour: take the colour views of KITTI 2012, and not its grey ones.
        truth_depth: the cameras' calibration, if your truth files hold depth and not disparity.
        truth_scale, nodata, ignore_orientation: as the commands' options.
    """
    if truth_scale is not None and not (
        isinstance(truth_scale, Real) and 0 < abs(truth_scale) < math.inf
    ):
        raise InputError(f"truth_scale must be a finite number other than 0, not {truth_scale!r}.")
    if not isinstance(nodata, Real | None):
        raise InputTypeError(f"nodata must be a number, not {nodata!r}.")
    if not isinstance(truth_depth, Calibration | None):
        raise InputTypeError(f"truth_depth must be a stereo.Calibration, not {truth_depth!r}.")
    sensor = truth_depth and DepthTruth(truth_depth)
    options = ReadOptions(nodata, truth_scale, ignore_orientation, sensor)
    files = discovery.open_dataset(root, resolution, options=options)
    if colour:
        pairs, test_pairs = ([p.in_colour() for p in ps] for ps in (files.pairs, files.test_pairs))
        files = replace(files, pairs=tuple(pairs), test_pairs=tuple(test_pairs))
    present = [name for name, field in _SPLITS.items() if getattr(files, field)]
    if not present:
        raise InputError(f"{files.root} holds no pairs. Unpack the images too.")
    if split not in (None, *present):
        raise InputError(f"{files.root} has no split {split!r}: choose {', '.join(present)}.")
    return StereoDataset(files, split or present[0], transform)


def as_tensor(image: np.ndarray) -> Tensor:
    """(3, H, W) float32, black where the image has no data. Integers are scaled to end at 1."""
    white = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    planes = colours_over_black(image).transpose(2, 0, 1).astype(np.float32, order="C") / white
    return torch.from_numpy(planes).expand(3, -1, -1).contiguous()
