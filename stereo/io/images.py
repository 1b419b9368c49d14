"""Images and masks as arrays, and their files, which are read at their own bit depth.

Some cameras deliver both views in one frame, or the sensor's colour mosaic.
"""

import logging
import os
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from PIL import ExifTags
from PIL.Image import Image as PillowImage
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from stereo.errors import InputError, InputTypeError
from stereo.io import jpeg, tiff
from stereo.io.arrays import PFM_SIGNATURES, decode_pfm
from stereo.io.decoding import check_size, mask_nodata, reading_header, reporting_damage, upright
from stereo.io.files import AS_TAGGED, AnyPath, ReadOptions, read_bytes
from stereo.io.opencv import cv2, silenced, swap_red_and_blue
from stereo.io.tiff import TIFF_SUFFIXES, encode_tiff

Image = AnyPath | np.ndarray

IMAGE_SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jps", ".mpo", ".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".bmp",
    ".webp",
)  # fmt: skip
HEIC_SUFFIXES = (".heic", ".heif")
"""Not read, but common enough to be named as that."""

_LONGEST_SIDES = {".png": 1_000_000, ".jpg": 65_500, ".jpeg": 65_500}

_AXES = {"side-by-side": (1, "width"), "top-bottom": (0, "height")}

_WHITES = (1, 2**8 - 1, 2**16 - 1)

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


def read_image(path: AnyPath, options: ReadOptions = AS_TAGGED) -> np.ndarray:
    """The image as a viewer shows it: (H, W) or (H, W, 3 or 4), RGB(A); uint8, uint16, float32."""
    return unmasked(decode_image(read_bytes(path), path, options))


def as_image(image: Image) -> np.ndarray:
    """A caller's path or array, checked, in the form that `read_image` gives."""
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if not isinstance(image, np.ndarray):
        raise InputTypeError(f"Give an image as a path or an array, not {type(image).__name__}.")
    dtype = np.float32 if image.dtype.kind == "f" else image.dtype.newbyteorder("=")
    if dtype not in (np.uint8, np.uint16, np.float32):
        raise InputTypeError(f"An image must be uint8, uint16 or float, not {image.dtype}.")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or image.size == 0:
        raise InputError(
            f"An image must have shape (H, W) or (H, W, C) with C 1, 3 or 4, not {image.shape}."
        )
    return np.ascontiguousarray(image[..., 0] if image.shape[2:] == (1,) else image, dtype)


def size_of(image: np.ndarray) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def as_rgb(image: np.ndarray) -> np.ndarray:
    """A view with three channels, of a grey image too."""
    return np.broadcast_to(np.atleast_3d(image)[..., :3], (*image.shape[:2], 3))


def is_colour(image: np.ndarray) -> bool:
    """By the values: grey is often saved as three equal channels."""
    return bool((np.ptp(as_rgb(image), axis=2) > 0).any())


def as_8_bit_rgb(image: np.ndarray) -> np.ndarray:
    """White is the top of the fewest bits that hold the image, so 12-bit data is not dark."""
    rgb = as_rgb(image)
    if rgb.dtype == np.uint8:
        return rgb
    values = np.nan_to_num(rgb, posinf=0).clip(min=0)
    brightest = int(values.max())
    is_fraction = rgb.dtype.kind == "f" and brightest <= 1
    white = 1 if is_fraction else 2 ** max(brightest.bit_length(), 8) - 1
    return (values * np.float32(255 / white)).round().clip(max=255).astype(np.uint8)


def unmasked(decoded: np.ndarray) -> np.ndarray:
    """In one of our dtypes, with alpha 0 or NaN for what is masked."""
    image = np.ma.filled(decoded, 0)
    if image.dtype not in (np.uint8, np.uint16):
        with np.errstate(over="ignore"):  # What does not fit is infinite, and so no data.
            image = image.astype(np.float32, copy=False)
    if np.ma.is_masked(decoded):
        return blank_outside(image, ~np.atleast_3d(np.ma.getmaskarray(decoded))[..., 0])
    return image


def blank_outside(image: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """The image with no data outside `keep`: NaN if it is float, else as RGBA with alpha 0."""
    if image.dtype.kind == "f":
        return np.where(keep if image.ndim == 2 else keep[..., None], image, np.float32(np.nan))
    if image.shape[2:] != (4,):
        opaque = np.full(keep.shape, np.iinfo(image.dtype).max, image.dtype)
        image = np.dstack([image, opaque] if image.ndim == 3 else [image, image, image, opaque])
    return image * keep[..., None]


def colours_over_black(image: np.ndarray) -> np.ndarray:
    """(H, W, 1 or 3), and 0 where the image has no data."""
    return np.where(has_data(image)[..., None], np.atleast_3d(image)[..., :3], 0)


def has_data(image: np.ndarray) -> np.ndarray:
    """(H, W): False where alpha is 0 or a value is not finite."""
    image = np.atleast_3d(image)
    known = image[..., 3] > 0 if image.shape[2] == 4 else np.ones(image.shape[:2], bool)
    return known & np.isfinite(image).all(axis=2) if image.dtype.kind == "f" else known


def encode_image(suffix: str, image: np.ndarray) -> bytes:
    """A grey, RGB or RGBA image as the content of a file with that extension."""
    if suffix in TIFF_SUFFIXES:
        return encode_tiff(image)
    if image.dtype.kind == "f":  # OpenCV would round it to 8 bits without a word.
        raise InputError(f"A {suffix} file cannot hold a float image. Write .tif.")
    if max(image.shape[:2]) > _LONGEST_SIDES[suffix]:
        raise InputError(
            f"A {suffix} file cannot hold an image of {describe_size(image)}: a side may be at "
            f"most {_LONGEST_SIDES[suffix]:,} pixels. Choose another format."
        )
    return cv2.imencode(suffix, swap_red_and_blue(image))[1].tobytes()


def check_same_size(
    images: Mapping[Any, np.ndarray], remedy: str = "Use files of one pair at one resolution."
) -> None:
    """Refuse images or maps that differ in size. The keys name them in the message."""
    if len({image.shape[:2] for image in images.values()}) > 1:
        sizes = ", ".join(f"{name} is {describe_size(image)}" for name, image in images.items())
        raise InputError(f"Sizes differ: {sizes}. {remedy}")


def describe_size(image: np.ndarray | tuple[int, int]) -> str:
    """As messages give it, for an image or its (width, height)."""
    width, height = image.shape[1::-1] if isinstance(image, np.ndarray) else image
    return f"{width} x {height}"


def read_joined(path: AnyPath, layout: str, options: ReadOptions) -> np.ndarray:
    """A frame for `split_views`. An MPO holds its views apart, and they are joined."""
    content = read_bytes(path)
    frames = [decode_image(content, path, options)]
    with reporting_damage(path):
        if second := jpeg.second_view(content):
            frames.append(decode_image(second, path, options))
            return unmasked(np.ma.concatenate(frames, _AXES[layout][0]))
    return unmasked(frames[0])


def split_views(frame: np.ndarray, layout: str, source: object) -> list[np.ndarray]:
    """The left and right half of a side-by-side frame, or the upper and lower of a top-bottom."""
    axis, side = _AXES[layout]
    if frame.shape[axis] % 2:
        raise InputError(
            f"{source} is {describe_size(frame)}, and an odd {side} cannot be halved into a "
            f"{layout} pair. Cut away the border or the dividing line."
        )
    return [np.ascontiguousarray(half) for half in np.split(frame, 2, axis)]


def demosaic(mosaic: np.ndarray, pattern: str, source: object) -> np.ndarray:
    """RGB at the mosaic's depth. `pattern` is its top left 2 x 2 pixels, row by row, as in rggb."""
    channels = np.atleast_3d(mosaic)[..., :3]  # A video gives grey as three equal channels.
    if (
        mosaic.dtype.kind != "u"
        or min(mosaic.shape[:2]) < 3
        or (channels != channels[..., :1]).any()
    ):
        raise InputError(f"{source} is no Bayer mosaic, which is a grey image of 8 or 16 bits.")
    return cv2.cvtColor(channels[..., 0], getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))


def read_mask(path: AnyPath, options: ReadOptions = AS_TAGGED) -> np.ndarray:
    """True where the image is white, or 1 in an image of 0 and 1. Middlebury's grey is False."""
    levels = _read_colours(path, options).min(axis=2)
    brightest = float(levels.max())
    return levels >= np.float32(next((white for white in _WHITES if white >= brightest), brightest))


def read_view_mask(path: AnyPath, options: ReadOptions = AS_TAGGED) -> np.ndarray:
    """True where the image is over half as bright as at its brightest, which survives JPEG."""
    levels = _read_colours(path, options).max(axis=2)
    if levels.max() <= 0:
        raise InputError(f"{path} masks everything. Paint the pixels to keep white.")
    return levels > levels.max() / 2


def _read_colours(path: AnyPath, options: ReadOptions) -> np.ndarray:
    """A view's nodata value, such as 255, says nothing about its mask."""
    return colours_over_black(read_image(path, options._replace(nodata=None)))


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

        _, orientation = _opened(PngImageFile, content, source)
        return png_decode(content), orientation
    if content.startswith(jpeg.SIGNATURE):
        photo, orientation = _opened(JpegImageFile, content, source)
        jpeg.check_whole(content, photo.width * photo.height)
        return np.array(photo.convert("RGB") if photo.mode == "CMYK" else photo), orientation
    if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        picture, orientation = _opened(WebPImageFile, content, source)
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


def _opened(kind: type[ImageFile], content: bytes, source: object) -> tuple[ImageFile, int]:
    """Pillow's image, not yet decoded, and its EXIF orientation."""
    with reading_header():
        image = kind(BytesIO(content))
    check_size(image.width * image.height, source)
    # The base class's method, since a PNG's own would decode the pixels.
    return image, PillowImage.getexif(image).get(ExifTags.Base.Orientation, 1)
