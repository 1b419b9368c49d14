"""Between our data sets and torch's: a folder as a torch `Dataset`, and any such as pairs."""

import math
import os
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, Subset

from stereo.datasets import discovery
from stereo.datasets.arrays import as_map, as_view
from stereo.datasets.pairs import Dataset, Pair, Truth, Views, keep_only, naming
from stereo.datasets.truth import DepthTruth
from stereo.errors import FileError, InputError, InputTypeError
from stereo.geometry.calibration import Calibration
from stereo.io.files import AnyPath, ReadOptions
from stereo.io.images import check_same_size, colours_over_black

Item = dict[str, Any]

_SPLITS = {"training": "pairs", "validation": "validation_pairs", "test": "test_pairs"}

_Loaded = tuple[np.ndarray, np.ndarray, Truth]

_INSTEREO2K_SCALE, _TORCHVISIONS_SCALE = 100, 1024  # What its files hold for one pixel.
_MOST_PAIRS = 1_000_000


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
            left, right, truth = pair.read_all(has_truth=self.split != "test")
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


@dataclass(frozen=True)
class ItemPair(Pair):
    """An item of a torch data set. It has no files: its paths only name its parts in messages."""

    load: Callable[[int], _Loaded]
    index: int

    @property
    def view_files(self) -> tuple[Path, ...]:
        return ()

    @property
    def truth_files(self) -> tuple[Path, ...]:
        return ()

    def read_views(self) -> Views:
        return self.load(self.index)[:2]

    def read_truth(self) -> Truth:
        return self.load(self.index)[2]


def as_dataset(data: Any) -> Dataset:
    """The pairs of a folder or a torch data set. Ours keep their benchmark, if untransformed."""
    if isinstance(data, str | os.PathLike):
        return discovery.open_dataset(data)
    if isinstance(data, Mapping) or not (isinstance(data, Sized) and hasattr(data, "__getitem__")):
        raise InputTypeError(
            f"data must be a folder, or a data set with a length and items by index, not "
            f"{type(data).__name__}. Of a DataLoader, pass its `dataset`."
        )
    if len(data) > _MOST_PAIRS:
        raise InputError(
            f"The data set has {len(data):,} pairs, and at most {_MOST_PAIRS:,} are scored. Take a "
            "Subset, or give generated_dataset a length."
        )
    places = [_locate(data, index) for index in range(len(data))]
    if not places:
        raise InputError("The data set is empty.")
    first = places[0][0]
    is_as_stored = type(first) is StereoDataset and first.transform is None
    if is_as_stored and all(base is first for base, _ in places):
        return _of_files(first, tuple(first.pairs[index] for _, index in places))
    return _of_items(type(data).__name__, places)


def _locate(data: Any, index: int) -> tuple[Any, int]:
    """The data set that an item comes from, and its index there."""
    if type(data) is Subset:
        return _locate(data.dataset, int(data.indices[index]))
    if type(data) is ConcatDataset:
        part = bisect_right(data.cumulative_sizes, index)
        return _locate(data.datasets[part], index - [0, *data.cumulative_sizes][part])
    return data, index


def _of_files(data: StereoDataset, pairs: tuple[Pair, ...]) -> Dataset:
    files = replace(data.files, pairs=(), validation_pairs=(), test_pairs=())
    if data.split == "test":
        return replace(files, test_pairs=pairs)
    if data.split == "training" and data.files.validation_pairs:
        note = "These are the training pairs. Open split='validation' for those held out."
        files = replace(files, notes=(*files.notes, note))
    return replace(files, pairs=pairs)


def _of_items(title: str, places: list[tuple[Any, int]]) -> Dataset:
    bases = {id(base): base for base, _ in places}
    factors = {key: _truth_correction(base) for key, base in bases.items()}

    @lru_cache(maxsize=1)  # A random transform must give views and truth of one draw.
    def load(index: int) -> _Loaded:
        base, own_index = places[index]
        return _read_item(_item_of(base, own_index), factors[id(base)])

    paths = Path("left"), Path("right"), Path("disparity")
    pairs = tuple(ItemPair(name, *paths, load, index) for index, name in enumerate(_names(places)))
    notes = tuple(
        f"The truth of {type(bases[key]).__name__} is multiplied by {factor:.4g}, to give pixels."
        for key, factor in factors.items()
        if factor != 1
    )
    return Dataset("plain", Path(title), pairs, notes=notes)


def _truth_correction(data: Any) -> float:
    """What the disparities of a data set's items must be multiplied by to give pixels.

    torchvision 0.29 has two faults. Its classes are known here by name and not imported; and since
    a later release may mend either fault, this looks at what the present one gives.
    """
    kinds = {kind.__name__ for kind in type(data).__mro__}
    if "Kitti2015Stereo" in kinds:
        folder = Path(data.root, "Kitti2015", "training")
        views, maps = (
            len(list(folder.glob(f"{name}/*.png"))) for name in ("image_2", "disp_occ_0")
        )
        if len(data) == views != maps:  # It lists each scene's second frame too.
            raise InputError(
                f"{type(data).__name__} lists {views} pairs but {maps} maps of truth, so they do "
                "not go together. Open KITTI with stereo.open_dataset."
            )
    if "InStereo2k" not in kinds:
        return 1.0
    # Its files hold whole hundredths of a pixel, as its authors state.
    steps = _read_item(_item_of(data, 0), _INSTEREO2K_SCALE)[2].disparity
    is_mended = np.allclose(steps, np.rint(steps), rtol=0, atol=0.02, equal_nan=True)
    return 1.0 if is_mended else _TORCHVISIONS_SCALE / _INSTEREO2K_SCALE


def _item_of(data: Any, index: int) -> Any:
    try:
        return data[index]
    except OSError as error:
        raise FileError(f"Its data set cannot read it: {error}") from error


def _names(places: list[tuple[Any, int]]) -> list[str]:
    """The pairs' own names if all have distinct ones, else the indices. No item is read."""
    names = [base.pairs[index].name for base, index in places if isinstance(base, StereoDataset)]
    return names if len(set(names)) == len(places) else list(map(str, range(len(places))))


def _read_item(item: Any, factor: float) -> _Loaded:
    if isinstance(item, Mapping) and {"left", "right", "disparity"} <= item.keys():
        left, right, values, mask = map(item.get, ("left", "right", "disparity", "visible"))
    elif isinstance(item, tuple | list) and len(item) in (3, 4):
        left, right, values, mask = (*item, None)[:4]
    else:
        raise InputError(
            "An item must be a dict with left, right and disparity, or as in torchvision a tuple "
            "(left, right, disparity[, valid mask])."
        )
    if values is None:
        raise InputError("It has no truth. Score a training split.")
    left, right = as_view(left), as_view(right)
    disparity = as_map(values, "Its disparity") * np.float32(factor)
    chosen = None if mask is None else as_map(mask, "Its mask") > 0
    maps = {"left": left, "right": right, "disparity": disparity}
    check_same_size(maps if chosen is None else maps | {"the mask": chosen})
    if isinstance(item, Mapping):
        return left, right, Truth.masked(disparity, chosen)
    # torchvision keeps a PNG's 0 for unknown. Only some of its masks leave out occluded pixels.
    is_known = disparity != 0 if chosen is None else chosen | (disparity != 0)
    return left, right, Truth.masked(keep_only(disparity, is_known), chosen, "valid")
