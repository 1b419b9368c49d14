"""Masks that say which pixels of a view have data."""

import numpy as np

from stereo.errors import InputError
from stereo.io.files import AnyPath
from stereo.io.images import colours_over_black, read_image


def read_view_mask(path: AnyPath) -> np.ndarray:
    """True where the image is over half as bright as at its brightest, which survives JPEG."""
    levels = colours_over_black(read_image(path)).max(axis=2)
    if levels.max() <= 0:
        raise InputError(f"{path} masks everything. Paint the pixels to keep white.")
    return levels > levels.max() / 2


def blank_outside(image: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """The image with no data outside `keep`: NaN if it is float, else as RGBA with alpha 0."""
    if image.dtype.kind == "f":
        return np.where(keep if image.ndim == 2 else keep[..., None], image, np.float32(np.nan))
    if image.shape[2:] != (4,):
        opaque = np.full(keep.shape, np.iinfo(image.dtype).max, image.dtype)
        image = np.dstack([image, opaque] if image.ndim == 3 else [image, image, image, opaque])
    return image * keep[..., None]
