"""Image file content to pixels, by one library call for each format."""

import logging
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from stereo.errors import InputError
from stereo.io import jpeg, tiff
from stereo.io.arrays import PFM_SIGNATURES, decode_pfm
from stereo.io.files import AS_TAGGED, ReadOptions
from stereo.io.opencv import cv2, silenced, swap_red_and_blue
from stereo.io.pixels import check_size, mask_nodata, reporting_damage, upright

_NOT_READ = {
    b"ftyphe": "HEIC",
    b"ftypmif1": "HEIC",
    b"ftypavi": "AVIF",
    b"JXL ": "JPEG XL",
    b"v/1\x01": "OpenEXR",
    b"ftypcrx": "a camera's raw file",
}

# Else Python prints their remarks on a damaged file, which we report ourselves.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def decode_image(content: bytes, source: object, options: ReadOptions = AS_TAGGED) -> np.ndarray:
    """Grey, RGB or RGBA in the file's own dtype. `source` names the file in errors.

    If the file or `options` give a nodata value, this is a masked array.
    """
    with reporting_damage(source):
        pixels, orientation = _decode(content, source)
    if pixels.shape[2:] == (2,):  # Grey and alpha.
        pixels = pixels[..., [0, 0, 0, 1]]
    pixels = mask_nodata(pixels, options.nodata)
    return upright(pixels, 1 if options.ignore_orientation else orientation, source)


def _decode(content: bytes, source: object) -> tuple[np.ndarray, int]:
    """The pixels as stored, and their EXIF orientation."""
    if content.startswith(PFM_SIGNATURES):
        return decode_pfm(content, source), 1
    if content.startswith(tiff.SIGNATURES):
        return tiff.decode_tiff(content, source)
    if content.startswith(b"\x89PNG"):
        from imagecodecs import png_decode

        orientation = _orientation(PngImageFile(BytesIO(content)), source)
        return png_decode(content), orientation
    # Not Image.open, which has a size limit of its own and warns well below it.
    if content.startswith(jpeg.SIGNATURE):
        orientation = _orientation(photo := JpegImageFile(BytesIO(content)), source)
        jpeg.check_whole(content, photo.width * photo.height)
        return np.array(photo.convert("RGB") if photo.mode == "CMYK" else photo), orientation
    if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        orientation = _orientation(picture := WebPImageFile(BytesIO(content)), source)
        return np.array(picture), orientation
    with silenced():
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        name = next((name for mark, name in _NOT_READ.items() if mark in content[:12]), None)
        fault = "not an image, or is truncated or damaged"
        raise InputError(
            f"{source} is {f'{name}, which is not read' if name else fault}. "
            "Give a whole PNG, JPEG, TIFF, PGM, PPM, BMP, WebP or PFM file."
        )
    return swap_red_and_blue(pixels), 1


def _orientation(header: Image.Image, source: object) -> int:
    check_size(header.width * header.height, source)
    # The base class's method, since a PNG's own would decode the pixels.
    return Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)
