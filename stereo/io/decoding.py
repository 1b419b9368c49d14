"""Image file content to pixels, by whichever library reads that format faithfully."""

import struct

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from stereo.io import pfm, tiff
from stereo.io.opencv import decode_with_opencv
from stereo.io.pillow import Reader, decode_with_pillow
from stereo.io.pixels import upright

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_BIT_DEPTH_OFFSET = 24
_PNG_PIXEL_CHUNKS = (b"IHDR", b"tRNS", b"IDAT", b"IEND")
# OpenCV would accept a truncated JPEG, and let libpng print to standard error.
_PILLOW_FORMATS: dict[bytes, Reader] = {
    _PNG_SIGNATURE: PngImageFile,
    b"\xff\xd8": JpegImageFile,
    b"RIFF": WebPImageFile,
}


def decode_image(content: bytes, source: object) -> np.ndarray:
    """The pixels in the file's own dtype, in RGB order. `source` names the file in errors."""
    if content.startswith(pfm.SIGNATURES):
        return pfm.decode_pfm(content, source)
    if content.startswith(tiff.SIGNATURES):
        return tiff.decode_tiff(content, source)
    for signature, reader in _PILLOW_FORMATS.items():
        if content.startswith(signature):
            pixels, orientation = decode_with_pillow(reader, content, source)
            is_deep = reader is PngImageFile and content[_PNG_BIT_DEPTH_OFFSET] == 16
            if is_deep and pixels.dtype == np.uint8:
                pixels = decode_with_opencv(_without_metadata(content), source)
            return upright(pixels, orientation, source)
    return decode_with_opencv(content, source)


def _without_metadata(png: bytes) -> bytes:
    """Only the chunks that hold pixels, so that libpng finds no colour profile to complain of."""
    kept, start = [_PNG_SIGNATURE], len(_PNG_SIGNATURE)
    while start + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + 12 + length  # With its length, kind and checksum.
        if kind in _PNG_PIXEL_CHUNKS:
            kept.append(png[start:end])
        start = end
    return b"".join(kept)
