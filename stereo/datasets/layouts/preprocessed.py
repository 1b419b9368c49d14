"""The folder that `stereo preprocess` writes: a manifest, and NumPy arrays for each pair."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stereo.datasets.pairs import Dataset, Pair, Truth, Views
from stereo.errors import InputError
from stereo.io.arrays import read_npy
from stereo.io.files import read_text
from stereo.io.images import check_same_size

MANIFEST = "manifest.json"
FORMAT = "stereo-preprocessed"
VERSION = 1
LEFT, RIGHT, TRUTH, PIXELS = "left.npy", "right.npy", "truth.npy", "pixels.npy"
PIXEL_DTYPE = np.dtype([("y", "<i4"), ("x", "<i4"), ("disparity", "<f4")])


@dataclass(frozen=True)
class PreprocessedPair(Pair):
    pixels: Path

    @property
    def truth_files(self) -> tuple[Path, ...]:
        return self.truth, self.pixels

    def read_views(self) -> Views:
        """Standardised float32 views."""
        left, right = read_npy(self.left), read_npy(self.right)
        check_same_size({self.left: left, self.right: right})
        return left, right

    def read_truth(self) -> Truth:
        """The truth, in which exactly the listed training pixels are visible."""
        disparity, pixels = read_npy(self.truth), read_npy(self.pixels)
        listed = np.zeros(disparity.shape, bool)
        try:
            listed[pixels["y"], pixels["x"]] = True
        except (IndexError, ValueError) as error:
            raise InputError(f"{self.pixels} does not fit its truth. Preprocess again.") from error
        return Truth.masked(disparity / self.truth_scale, listed)


def recognize(folder: Path, root: Path) -> Dataset | None:
    path = folder / MANIFEST
    # Other programs write files of this name too.
    if not path.is_file() or not (folder / "pairs").is_dir():
        return None
    splits: dict[str, list[Pair]] = {"training": [], "validation": [], "test": []}
    try:
        manifest = json.loads(read_text(path))
        if (manifest["format"], manifest["version"]) != (FORMAT, VERSION):
            raise ValueError(f"it is {manifest['format']} {manifest['version']}")
        for entry in manifest["pairs"]:
            files = (folder / entry["folder"] / name for name in (LEFT, RIGHT, TRUTH, PIXELS))
            pair = PreprocessedPair(entry["name"], *files, disp_max=entry["disp_max"])
            splits[entry["split"]].append(pair)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is no manifest of {FORMAT} {VERSION} ({error}). Preprocess the data again."
        ) from error
    training, validation, test = map(tuple, splits.values())
    return Dataset("preprocessed", folder, training, test_pairs=test, validation_pairs=validation)
