"""Decoding through Pillow, which notices damage and knows palettes, but cuts colour to 8 bits."""

import struct
from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from stereo.errors import InputError
from stereo.io.pixels import MAX_PIXELS, damaged, too_large

Reader = Callable[[BytesIO], ImageFile]

_FAILURES = (OSError, SyntaxError, ValueError, EOFError, struct.error)


def decode_with_pillow(reader: Reader, content: bytes, source: object) -> tuple[np.ndarray, int]:
    """The pixels as grey, RGB or RGBA, and the EXIF orientation that has yet to be applied."""
    try:
        # Not Image.open, which has a size limit of its own and warns well below it.
        image = reader(BytesIO(content))
        if image.width * image.height > MAX_PIXELS:
            raise too_large(source)
        reader(BytesIO(content)).verify()  # Decoding alone skips a PNG's checksums.
        image.load()
        return _plain_pixels(image), image.getexif().get(ExifTags.Base.Orientation, 1)
    except InputError:
        raise
    except _FAILURES as error:
        raise damaged(source) from error


def _plain_pixels(image: Image.Image) -> np.ndarray:
    """Without palette, inks or packed bits, and with all that the image holds."""
    if image.mode == "I;16":
        grey = np.array(image)
        if "transparency" not in image.info:
            return grey
        alpha = np.where(grey == image.info["transparency"], 0, 2**16 - 1).astype(np.uint16)
        return np.dstack([grey, grey, grey, alpha])
    if image.has_transparency_data:
        return np.array(image.convert("RGBA"))
    return np.array(image.convert("L" if image.mode in ("1", "L") else "RGB"))
