"""Maps and views that the user holds in memory, in the form in which files are read."""

from typing import Any

import numpy as np
from PIL import Image

from stereo.errors import InputError, InputTypeError
from stereo.io.disparity import as_disparity_map
from stereo.io.images import unmasked

_CHANNEL_AXES = (), (1,), (3,), (4,)
_PLAIN_BANDS = "L", "I", "F", "RGB", "RGBA"  # Of PIL's images; others hold indices or inks.


def as_maps(maps: Any, source: str) -> list[np.ndarray]:
    """Float32 maps from (H, W), (B, H, W) or (B, 1, H, W). `source` names them in messages."""
    if isinstance(maps, list | tuple) or (values := _as_array(maps)).dtype.kind not in "bfiu":
        raise InputTypeError(f"{source} must be a tensor or an array of real numbers.")
    if not values.size or values.ndim < 2 or values.shape[1:-2] not in ((), (1,)):
        raise InputError(
            f"{source} must have shape (H, W), (B, H, W) or (B, 1, H, W), not {values.shape}."
        )
    return [as_disparity_map(each * 1) for each in values.reshape(-1, *values.shape[-2:])]


def as_map(values: Any, source: str) -> np.ndarray:
    """As `as_maps`, for a batch of one."""
    first, *others = as_maps(values, source)
    if others:
        raise InputError(f"{source} must be one map, but has shape {tuple(np.shape(values))}.")
    return first


def as_view(image: Any) -> np.ndarray:
    """An image from a PIL image, an array (H, W[, C]) or a tensor ([C, ]H, W)."""
    if isinstance(image, Image.Image) and "".join(image.getbands()) not in _PLAIN_BANDS:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    values = _as_array(image)
    if hasattr(image, "detach") and values.ndim == 3:
        values = values.transpose(1, 2, 0)
    if values.dtype.kind not in "fiu" or values.ndim < 2 or values.shape[2:] not in _CHANNEL_AXES:
        raise InputError(
            "A view must be a PIL image, an array (H, W) or (H, W, C), or a tensor (C, H, W), "
            "with C 1, 3 or 4."
        )
    return unmasked(values)


def _as_array(values: Any) -> np.ndarray:
    if not hasattr(values, "detach"):  # A tensor has it; asking torch would mean importing it.
        return np.asanyarray(values)
    return (values.float() if values.is_floating_point() else values).numpy(force=True)
