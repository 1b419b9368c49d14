"""A calibration holds for one image size: check that the images have it, or scale it to them."""

from dataclasses import replace

import numpy as np

from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.geometry.cameras import Camera, Size, camera_matrix
from stereo.io.images import describe_size

_FARTHEST_OFF_CENTRE = 0.15  # Of the side. Images at 2/3 or 3/2 of the size are farther off.
_SIZE_ROUNDING = 1
_ADD_SIZE = "Add the calibrated images' size to the file, as image_width and image_height."


def has_size(stated: Size | None, size: Size, resized: bool) -> bool:
    """Whether images of `size` are those that a file describes."""
    if stated is None or not resized:
        return stated == size
    return _same_shape(stated, size) or _is_squeezed(stated, size)


def fit_to_size(camera: Camera, size: Size, resized: bool, source: str) -> Camera:
    """The camera that makes images of `size`."""
    if camera.size is None:
        if resized:
            raise InputError(f"{source} gives no image size to scale from. {_ADD_SIZE}")
        _check_centred(camera, size, source)
        return replace(camera, size=size)
    if not has_size(camera.size, size, resized):
        stated = [known for known in (camera.size, camera.rectified_size) if known]
        remedy = "Give the whole images, or the calibration of this camera mode or crop."
        if any(_same_shape(known, size) for known in stated):
            remedy = f"If they were only resized, add {option('resized', True)}."
        elif any(_is_squeezed(known, size) for known in stated):
            remedy = (
                "If each view was squeezed to half its width or height, and not cropped, add "
                f"{option('resized', True)}."
            )
        raise InputError(
            f"{source} is for images of {' or '.join(map(describe_size, stated))}, "
            f"but these are {describe_size(size)}. {remedy}"
        )
    return scaled(camera, np.divide(size, camera.size), size)


def _same_shape(stated: Size, size: Size) -> bool:
    """Whether one factor takes both sides from `stated` to `size`."""
    mismatch = abs(stated[0] * size[1] - stated[1] * size[0])
    return mismatch <= _SIZE_ROUNDING * max(*stated, *size)


def _is_squeezed(stated: Size, size: Size) -> bool:
    """To half the width or half the height, as when two views share a frame of the usual shape."""
    width, height = size
    if size in ((2 * stated[0], stated[1]), (stated[0], 2 * stated[1])):
        return False  # A whole frame with both views.
    return _same_shape(stated, (2 * width, height)) or _same_shape(stated, (width, 2 * height))


def scaled(camera: Camera, factors: np.ndarray, size: Size) -> Camera:
    # Pixel centres are whole numbers, so what stays in place is the corner at -1/2.
    scaling = camera_matrix(*factors, *(factors - 1) / 2)
    rectified_size = None
    if camera.rectified_size:
        width, height = np.ceil(factors * camera.rectified_size)
        rectified_size = int(width), int(height)
    return replace(
        camera,
        size=size,
        lens=camera.lens and replace(camera.lens, matrix=scaling @ camera.lens.matrix),
        projection=None if camera.projection is None else scaling @ camera.projection,
        rectified_size=rectified_size,
    )


def _check_centred(camera: Camera, size: Size, source: str) -> None:
    """Without a stated size, only the principal point can give a wrong one away."""
    matrix = camera.lens.matrix if camera.lens else camera.projection
    assert matrix is not None
    centre = matrix[:2, 2]
    if np.abs(centre / size - 0.5).max() > _FARTHEST_OFF_CENTRE:
        raise InputError(
            f"{source} seems to be for images of about {2 * centre[0]:.0f} x {2 * centre[1]:.0f}, "
            f"going by its principal point, but these are {describe_size(size)}. {_ADD_SIZE}"
        )
