"""Disparity files. In memory a map is float32 pixels with NaN for unknown, whatever the format."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from stereo._utils.spelling import option
from stereo.errors import InputError, InputTypeError
from stereo.io.arrays import decode_npy, decode_pfm, encode_npy, encode_pfm
from stereo.io.decoding import mask_nodata
from stereo.io.files import AS_TAGGED, AnyPath, ReadOptions, check_suffix, read_bytes, write_files
from stereo.io.images import decode_image, encode_image, has_data
from stereo.io.tiff import encode_tiff

_KITTI_STEPS_PER_PIXEL = 256
_KITTI_LIMIT = 2**16 // _KITTI_STEPS_PER_PIXEL


def read_disparity(path: AnyPath) -> np.ndarray:
    """Read a .pfm, KITTI .png, .npy or .tif file as (H, W) float32, with NaN for unknown."""
    return read_estimate(path, AS_TAGGED)


def read_estimate(path: AnyPath, options: ReadOptions) -> np.ndarray:
    return _read_map(path, options, None, "Save it as a KITTI PNG, or as float pixels.")


def read_truth(path: AnyPath, options: ReadOptions) -> np.ndarray:
    remedy = f"Give {option('truth_scale')}: the value that stands for one pixel."
    return _read_map(path, options, options.truth_scale, remedy)


def scale_of(path: AnyPath, options: ReadOptions = AS_TAGGED) -> float:
    """What a file holds for one pixel of disparity, or for one metre if the truth is depth."""
    in_png = 1000 if options.truth_depth else _KITTI_STEPS_PER_PIXEL
    return options.truth_scale or (in_png if Path(path).suffix.lower() == ".png" else 1)


def write_disparity(path: AnyPath, disparity: Any) -> None:
    """Write an (H, W) array or tensor in the format of the extension; NaN means unknown."""
    write_files({Path(path): encode_disparity(path, disparity)})


def encode_disparity(path: AnyPath, disparity: Any) -> bytes:
    """What `write_disparity` would write."""
    return encode_map(path, as_disparity_map(disparity))


def encode_map(path: AnyPath, values: np.ndarray) -> bytes:
    """The same for a float32 map that needs no checks. In a depth map, -inf stays."""
    return _ENCODERS[check_suffix(path, _ENCODERS, "disparity")](values)


def as_disparity_map(disparity: Any, source: object = "The disparity") -> np.ndarray:
    """A new (H, W) float32 array of an array or tensor, with NaN for all that is not finite."""
    if hasattr(disparity, "detach"):  # A tensor; asking torch would mean importing it.
        disparity = disparity.detach().float().cpu()
    values = np.asarray(disparity)
    if values.dtype.kind not in "fiu":
        raise InputTypeError(f"{source} must hold real numbers, not {values.dtype}.")
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"{source} must be one map of shape (H, W), not {values.shape}.")
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float32, order="C")
    values[~np.isfinite(values) | np.ma.getmask(disparity)] = np.nan
    return values


def exceeds_kitti_png(disparity: np.ndarray) -> np.ndarray:
    return (disparity < 0) | (disparity >= _KITTI_LIMIT)


def _encode_pfm(disparity: np.ndarray) -> bytes:
    # The benchmarks that use PFM mark unknown with +inf.
    return encode_pfm(np.where(np.isnan(disparity), np.inf, disparity))


def _read_map(path: AnyPath, options: ReadOptions, scale: float | None, remedy: str) -> np.ndarray:
    suffix, content = check_suffix(path, _ENCODERS, "disparity"), read_bytes(path)
    if suffix in (".pfm", ".npy"):
        values = (decode_pfm if suffix == ".pfm" else decode_npy)(content, path)
        if suffix == ".npy" and set(values.shape[:-2]) == {1}:  # Such as (1, 1, H, W).
            values = values.reshape(values.shape[-2:])
        if values.ndim == 2 and values.dtype.kind in "fiu":
            values = mask_nodata(values, options.nodata)
    else:
        values = decode_image(content, path, options)
        _check_is_data(values, path, scale is not None, remedy)
        # A TIFF may have its own mark for unknown, and can then hold a true 0.
        if suffix == ".png" or (values.dtype.kind == "u" and not np.ma.isMaskedArray(values)):
            values = mask_nodata(values, 0)
        values = np.ma.masked_where(~has_data(np.ma.getdata(values)), np.atleast_3d(values)[..., 0])
    return as_disparity_map(values, source=path) / np.float32(scale or scale_of(path))


def _check_is_data(image: np.ndarray, path: AnyPath, has_scale: bool, remedy: str) -> None:
    kind = f"{8 * image.itemsize}-bit"
    if image.ndim == 3 and np.ptp(np.nan_to_num(image[..., :3]), axis=2).any():
        raise InputError(f"{path} is {kind} colour, not one map. Give the data, not a preview.")
    is_png = Path(path).suffix.lower() == ".png"
    if not has_scale and (image.dtype != np.uint16 if is_png else image.dtype.kind != "f"):
        content = f"is {kind} grey" if is_png else f"holds {image.dtype}"
        raise InputError(f"{path} {content}, whose scale is unknown. {remedy}")


def _encode_kitti_png(disparity: np.ndarray) -> bytes:
    low, high = np.fmin.reduce(disparity, None), np.fmax.reduce(disparity, None)  # Without NaN.
    if low < 0 or high >= _KITTI_LIMIT:
        raise InputError(
            f"A KITTI PNG holds disparities from 0 to just under {_KITTI_LIMIT}, but this map "
            f"spans {low:g} to {high:g}. Write .pfm or .tif."
        )
    # As in KITTI's kit: round down, but never to 0, which is for NaN. `fmax` turns that into 0.
    steps = np.maximum(disparity * _KITTI_STEPS_PER_PIXEL, 1)
    return encode_image(".png", np.fmax(steps, 0, steps).astype(np.uint16))


_ENCODERS: dict[str, Callable[[np.ndarray], bytes]] = {
    ".pfm": _encode_pfm,
    ".png": _encode_kitti_png,
    ".npy": encode_npy,
    ".tif": encode_tiff,
    ".tiff": encode_tiff,
}
DISPARITY_SUFFIXES = tuple(_ENCODERS)
