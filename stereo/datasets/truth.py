"""What goes with a truth file: occlusions, a scene's calib.txt, and for depth the camera."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stereo.datasets.pairs import Truth, keep_only
from stereo.geometry.calibration import Calibration, check_size
from stereo.io.disparity import read_truth, scale_of
from stereo.io.fields import read_fields
from stereo.io.files import ReadOptions, as_stored
from stereo.io.images import check_same_size, read_mask

_AGREEMENT = 1.0  # Pixels, as in the Middlebury SDK's computemask.
_Reader = Callable[[Path, ReadOptions], np.ndarray]


def with_occlusions(
    disparity: np.ndarray,
    options: ReadOptions,
    mask: Path | None,
    right_truth: Path | None = None,
    vertical_truth: Path | None = None,
    read: _Reader = read_truth,
) -> Truth:
    """By the mask if that file exists; else as the right view's truth implies; else with none."""

    def read_if_present(path: Path | None, reader: _Reader) -> np.ndarray | None:
        if path is None or not (path := as_stored(path)).exists():
            return None
        values = reader(path, options)
        check_same_size({path: values, "the left view's truth": disparity})
        return values

    unoccluded = read_if_present(mask, read_mask)
    if unoccluded is None and (right := read_if_present(right_truth, read)) is not None:
        unoccluded = cross_check(disparity, right, read_if_present(vertical_truth, read))
    return Truth.masked(disparity, unoccluded)


def cross_check(
    left: np.ndarray, right: np.ndarray, vertical: np.ndarray | None = None
) -> np.ndarray:
    """True where a pixel's match lies in the frame and has the same disparity.

    `vertical` is the left view's y-disparity, in scenes that are not perfectly rectified.
    """
    height, width = left.shape
    y, x = np.arange(height)[:, None], np.arange(width)
    match_x = np.floor(x - left + 0.5)
    match_y = y if vertical is None else np.floor(y + np.nan_to_num(vertical) + 0.5)
    inside = (match_x >= 0) & (match_x < width) & (match_y >= 0) & (match_y < height)
    rows, columns = (np.where(inside, index, 0).astype(np.intp) for index in (match_y, match_x))
    return inside & (np.abs(left - right[rows, columns]) <= _AGREEMENT)


class DepthTruth:
    """Turns a depth sensor's maps, which are registered to the left image, into disparity."""

    def __init__(self, camera: Calibration | Callable[[np.ndarray], Calibration]) -> None:
        """`camera` may be a function that makes the calibration for images like a given one."""
        self._camera = camera
        self._by_size: dict[tuple[int, ...], Calibration] = {}

    def camera_for(self, image: np.ndarray) -> Calibration:
        if isinstance(self._camera, Calibration):
            return self._camera
        if (size := image.shape[:2]) not in self._by_size:
            self._by_size[size] = self._camera(image)
        return self._by_size[size]

    def read(self, path: Path, options: ReadOptions) -> np.ndarray:
        """The disparity in the rectified left view. A depth of 0 or less is unknown."""
        # Only a PNG has a usual unit. Whole numbers in a TIFF are refused without a scale.
        scale = scale_of(path, options) if path.suffix.lower() == ".png" else options.truth_scale
        depth = read_truth(path, options._replace(truth_scale=scale))
        camera = self.camera_for(depth)
        depth = self.rectified(keep_only(depth, depth > 0))
        if camera.warps:  # Depth runs along the optical axis, which turns.
            y, x = np.ogrid[: depth.shape[0], : depth.shape[1]]
            a, b, c = camera.rotation[:, 2] @ np.linalg.inv(camera.warps[0].view.matrix)
            depth = depth / (a * x + b * y + c)
        return (camera.focal * camera.baseline / depth - camera.doffs).astype(np.float32)

    def rectified(self, values: np.ndarray) -> np.ndarray:
        """A map of the raw left image, never blended across an edge. NaN or False outside."""
        camera = self.camera_for(values)
        warp = camera.warps[0] if camera.warps else None
        check_size("The truth", values.shape[1::-1], warp.raw_size if warp else camera.size)
        if not warp:
            return values
        x, y, is_inside = warp.sources
        rows, columns = np.rint(y).astype(int), np.rint(x).astype(int)
        found = values[rows.clip(0, values.shape[0] - 1), columns.clip(0, values.shape[1] - 1)]
        return found & is_inside if values.dtype == bool else keep_only(found, is_inside)


def read_any_truth(path: Path, options: ReadOptions) -> np.ndarray:
    """The disparity, whether the file holds that or, as the options say, depth."""
    read = options.truth_depth.read if options.truth_depth else read_truth
    return read(path, options)


class SceneCalib(NamedTuple):
    ndisp: int
    is_integer: bool


def read_calib(path: Path) -> SceneCalib:
    fields = read_fields(path)
    [ndisp] = fields.whole_numbers("ndisp", 1, least=1)
    [isint] = fields.whole_numbers("isint", 1, least=0) if fields.find("isint") else [0]
    return SceneCalib(ndisp, bool(isint))
