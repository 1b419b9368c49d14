"""Files of plain numbers: Portable Float Maps, and NumPy's .npy with nothing unpickled."""

import re
from io import BytesIO
from tokenize import TokenError
from typing import Any

import numpy as np

from stereo.errors import InputError
from stereo.io.files import AnyPath, read_bytes

PFM_SIGNATURES = (b"Pf", b"PF")

# Exactly one line end follows the scale: the first pixel may itself begin with a blank's byte.
_HEADER = re.compile(
    rb"P(?P<kind>[fF])\s+(?:#[^\n]*\n\s*)*(?P<width>\d{1,12})\s+(?P<height>\d{1,12})\s+"
    rb"(?P<sign>[-+]?)(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?:[ \t]*\r?\n|\s)"
)
_LONGEST_HEADER = 1024


def decode_pfm(content: bytes, source: object) -> np.ndarray:
    """A float32 array, (H, W) or (H, W, 3), top row first. `source` names the file in errors.

    Not by OpenCV, whose reader divides by the scale, of which only the sign counts.
    """
    header = _HEADER.match(content[:_LONGEST_HEADER])
    if header is None:
        raise InputError(
            f"{source} is not a PFM file: it must start with 'Pf', the width, the height and "
            "the scale. Check that the extension fits the content."
        )
    width, height = int(header["width"]), int(header["height"])
    channels = 3 if header["kind"] == b"F" else 1
    expected = 4 * width * height * channels
    pixels = content[header.end() :]
    # Some writers end with a newline; anything more means that the header is wrong.
    if not expected or len(pixels) < expected or pixels[expected:] not in (b"", b"\n", b"\r\n"):
        raise InputError(
            f"{source} is truncated or damaged: {width} x {height} pixels need {expected} bytes, "
            f"but it holds {len(pixels)}. Copy or save it again."
        )
    values = np.frombuffer(pixels, "<f4" if header["sign"] == b"-" else ">f4", expected // 4)
    shape = (height, width) if channels == 1 else (height, width, channels)
    return values.reshape(shape)[::-1].astype(np.float32, order="C")


def encode_pfm(values: np.ndarray) -> bytes:
    """A little-endian, one-channel file of an (H, W) array."""
    height, width = values.shape
    return f"Pf\n{width} {height}\n-1.0\n".encode() + values[::-1].astype("<f4").tobytes()


def read_npy(path: AnyPath) -> np.ndarray:
    return decode_npy(read_bytes(path), path)


def decode_npy(content: bytes, source: object) -> np.ndarray:
    """The array in a file's content. `source` names the file in errors."""
    try:
        return np.lib.format.read_array(BytesIO(content), allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, TokenError, MemoryError, OverflowError) as error:
        raise InputError(
            f"{source} is not a whole NumPy file of numbers. Copy or save it again."
        ) from error


def encode_npy(array: np.ndarray) -> bytes:
    buffer = BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def encode_npz(**arrays: Any) -> bytes:
    buffer = BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()
