"""What all image decoders share: the size limit, damage, the orientation and the nodata value."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from stereo._utils.spelling import by_caller
from stereo.errors import InputError, StereoError

_log = logging.getLogger(__name__)

MAX_PIXELS = 2**30  # OpenCV's limit, applied to every format.
_HUGE = 3.4e38
_limit_lock = threading.Lock()

# EXIF orientation: whether to mirror, then how many quarter turns anticlockwise.
_ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}


def upright(pixels: np.ndarray, orientation: int, source: object) -> np.ndarray:
    """The pixels as a viewer shows them."""
    if orientation in _ORIENTATIONS:
        # Said aloud, because a stale tag on rectified images turns them into a wrong pair.
        hint = by_caller(command=" --ignore-orientation leaves it as stored.", python="")
        _log.info("Turned %s by its EXIF orientation, as a viewer does.%s", source, hint)
        mirror, turns = _ORIENTATIONS[orientation]
        pixels = np.rot90(pixels[:, ::-1] if mirror else pixels, turns)
    return np.asanyarray(pixels, order="C")


def mask_nodata(
    pixels: np.ndarray, nodata: float | None, stored: np.ndarray | None = None
) -> np.ndarray:
    """A masked array without the pixels whose grey or colour is `nodata`, if that is given.

    `stored` are the file's samples where they differ from `pixels`, as a palette's indices do.
    """
    if nodata is None:
        return pixels
    samples = np.atleast_3d(np.ma.getdata(pixels) if stored is None else stored)
    colour = samples[..., : 3 if samples.shape[2] >= 3 else 1]
    with np.errstate(over="ignore", invalid="ignore"):
        marked = colour == (colour.dtype.type(nodata) if colour.dtype.kind == "f" else nodata)
        if abs(nodata) >= _HUGE:  # The end of a float's range, which writers round in the tag.
            marked |= colour * np.sign(nodata) >= _HUGE
    # Pure red has zeros too, whereas a value like -9999 spoils a pixel from any channel.
    missing = marked.all(axis=2) if 0 <= nodata < 2**16 else marked.any(axis=2)
    mask = np.broadcast_to(missing[..., None], np.atleast_3d(pixels).shape).reshape(pixels.shape)
    return np.ma.masked_where(mask, pixels)


def check_size(pixels: int, source: object) -> None:
    if pixels > MAX_PIXELS:
        raise _too_large(source)


@contextmanager
def reading_header() -> Iterator[None]:
    """Meanwhile Pillow has our size limit. Its own is global, and below a phone's largest size."""
    with _limit_lock:
        own, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = own


def _too_large(source: object) -> InputError:
    return InputError(
        f"{source} claims a size beyond the limit of {MAX_PIXELS:,} pixels. "
        "If its header is not damaged, cut the image into parts."
    )


@contextmanager
def reporting_damage(source: object) -> Iterator[None]:
    try:
        yield
    except (StereoError, ImportError, MemoryError):
        raise
    except Exception as error:  # Damage surfaces from the codecs as any type.
        if isinstance(error, Image.DecompressionBombError) or "CV_IO_MAX_IMAGE" in str(error):
            raise _too_large(source) from error
        raise InputError(f"{source} is truncated or damaged. Copy or save it again.") from error
