"""TIFF images, through tifffile, which takes its codecs from imagecodecs."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage, imwrite

from stereo.errors import InputError
from stereo.io.decoding import check_size, mask_nodata, reporting_damage
from stereo.io.files import ReadOptions, read_bytes
from stereo.io.opencv import cv2

_log = logging.getLogger(__name__)

TIFF_SUFFIXES = ".tif", ".tiff"
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_GDAL_NODATA = 42113
_KINDS = ("MINISBLACK", "MINISWHITE", "PALETTE", "RGB", "YCBCR", "SEPARATED")

# Pixel scale, tie points, transformation, the three of the geo keys, and a sensor's RPC model.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)


def decode_tiff(content: bytes, source: object) -> tuple[np.ndarray, int]:
    """The first page as grey or RGB, with alpha if it has any, and its orientation."""
    with TiffFile(BytesIO(content)) as file:
        page = file.pages.first
        check_size(max(page.imagewidth * page.imagelength, math.prod(page.tile or ())), source)
        if page.compression in (2, 3, 4):  # Fax, which imagecodecs lacks on Python 3.10.
            return np.array(TiffImageFile(BytesIO(content)).convert("L")), 1
        _check(page, len(content), source)
        if len(file.pages) > 1 and file.pages[1].shape == page.shape:  # Not a thumbnail.
            _log.warning("%s has several pages, of which only the first is read.", source)
        samples = page.asarray(squeeze=False)[:, 0]  # Planes, H, W, interleaved samples.
        samples = np.moveaxis(samples, 0, -1).reshape(*samples.shape[1:3], -1)
        pixels = _interpret(samples, page)
        with suppress(ValueError):  # No tag, or one such as 1.#QNAN, which is no data anyway.
            nodata = float(page.tags.valueof(_GDAL_NODATA, "").replace(",", "."))
            pixels = mask_nodata(pixels, nodata, samples)
        return pixels, page.tags.valueof("Orientation", 1)


def encode_tiff(image: np.ndarray, georeference: Sequence[Any] = ()) -> bytes:
    """Uncompressed, so that every reader opens it."""
    content, tags = BytesIO(), list(georeference)
    if tags and image.dtype.kind == "f":
        tags.append((_GDAL_NODATA, "s", 0, "nan"))
    kind = "rgb" if image.ndim == 3 else "minisblack"
    imwrite(content, image, photometric=kind, metadata=None, extratags=tags)
    return content.getvalue()


def _check(page: TiffPage, file_size: int, source: object) -> None:
    kind = PHOTOMETRIC(page.photometric).name
    # DNG and most makers' raw formats are TIFFs that start with a thumbnail.
    if kind in ("CFA", "LINEAR_RAW") or (page.is_reduced and page.subifds):
        raise InputError(f"{source} is a camera's raw file. Develop it to a 16-bit TIFF or PNG.")
    if (
        kind not in _KINDS
        or page.samplesperpixel > 4
        or page.imagedepth > 1
        or page.sampleformat > 4
    ):
        raise InputError(
            f"{source} holds {page.dtype} ({kind.lower()}) in the shape {page.shape}, which is no "
            "grey, RGB or RGBA image. Save the one or three bands to match."
        )
    if page.compression not in TIFF.DECOMPRESSORS:
        name = COMPRESSION(page.compression).name
        raise InputError(f"{source} is compressed by {name}, which is not read. Save it with LZW.")
    # tifffile would fill missing strips with zeros.
    ends = np.add(page.dataoffsets, page.databytecounts)
    if not page.size or len(ends) < math.prod(page.chunked) or ends.max() > file_size:
        raise EOFError
    if page.compression == COMPRESSION.NONE and page.size * page.bitspersample > 8 * file_size:
        raise EOFError


def _interpret(samples: np.ndarray, page: TiffPage) -> np.ndarray:
    """From (H, W, samples) to grey or RGB, and alpha."""
    kind, white = page.photometric, 1 if samples.dtype.kind == "f" else 2**page.bitspersample - 1
    if kind == PHOTOMETRIC.SEPARATED:  # CMYK
        return ((1 - samples[..., :3] / white) * (white - samples[..., 3:])).astype(samples.dtype)
    colour, extra = np.split(samples, [3 if samples.shape[2] >= 3 else 1], axis=2)
    if kind == PHOTOMETRIC.PALETTE:
        colour = (np.asarray(page.colormap).T >> 8).astype(np.uint8)[colour[..., 0].astype(int)]
    elif kind == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
        colour = cv2.cvtColor(colour[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    elif page.bitspersample < 8:
        colour, white = colour * np.uint8(255 // white), 255
    if kind == PHOTOMETRIC.MINISWHITE:
        colour = white - colour
    # Padding or a further band is marked as such, but OpenCV writes alpha without a mark.
    if extra.size and EXTRASAMPLE.UNSPECIFIED not in page.extrasamples[-1:]:
        return np.dstack([colour, extra])
    return colour if colour.shape[2] == 3 else colour[..., 0]


def read_georeference(path: Path, options: ReadOptions) -> list[tuple[Any, ...]]:
    """The GeoTIFF tags that place an image on the ground, for maps on the same grid.

    There are none for an image that was turned on reading.
    """
    if not (path.is_file() and read_bytes(path, 4) in SIGNATURES):
        return []
    with reporting_damage(path), TiffFile(path) as file:
        tags = file.pages.first.tags
        if tags.valueof("Orientation", 1) != 1 and not options.ignore_orientation:
            return []
        return [_as_written(tags[code]) for code in _GEO_TAGS if code in tags]


def _as_written(tag: Any) -> tuple[Any, ...]:
    # tifffile writes text only as ASCII or bytes, and the name of a datum may have accents.
    value = tag.value.encode() if isinstance(tag.value, str) else tag.value
    return tag.code, tag.dtype, tag.count, value
