"""Any torch data set as pairs to score: ours, torchvision's, or the user's own."""

import os
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from stereo.datasets.arrays import as_map, as_view
from stereo.datasets.discovery import open_dataset
from stereo.datasets.model import Dataset, Pair, Truth, keep_only
from stereo.datasets.tensors import StereoDataset
from stereo.errors import FileError, InputError, InputTypeError
from stereo.io.images import check_same_size

_Loaded = tuple[np.ndarray, np.ndarray, Truth]

_INSTEREO2K_SCALE, _TORCHVISIONS_SCALE = 100, 1024
_MOST_PAIRS = 1_000_000


@dataclass(frozen=True)
class ItemPair(Pair):
    """It has no files: its paths only name the parts in messages."""

    load: Callable[[int], _Loaded]
    index: int

    @property
    def view_files(self) -> tuple[Path, ...]:
        return ()

    @property
    def truth_files(self) -> tuple[Path, ...]:
        return ()

    def read_views(self) -> tuple[np.ndarray, np.ndarray]:
        return self.load(self.index)[:2]

    def read_truth(self) -> Truth:
        return self.load(self.index)[2]

    def default_disp_max(self) -> None:
        return None


def as_dataset(data: Any) -> Dataset:
    """Of a folder or a torch data set. Untransformed pairs of ours keep their benchmark."""
    if isinstance(data, str | os.PathLike):
        return open_dataset(data)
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
    """Ours where they tell the items apart, else the indices: no item is read to find its name."""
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
    if chosen is None:
        return left, right, Truth.masked(keep_only(disparity, disparity != 0), None)
    disparity = keep_only(disparity, chosen | (disparity != 0))
    regions = {"valid": keep_only(disparity, chosen), "all": disparity}
    return left, right, Truth(disparity, chosen & np.isfinite(disparity), regions)
