"""What a photograph's pixels do not tell: whether it is whole, its focal length, a second view."""

import math
import re
from contextlib import suppress
from io import BytesIO

from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.JpegImagePlugin import JpegImageFile
from PIL.MpoImagePlugin import MpoImageFile

from stereo.io.decoding import reading_header

SIGNATURE = b"\xff\xd8"

_MARKER = re.compile(rb"\xff([\xc0-\xfe])(..)", re.DOTALL)
_START_OF_SCAN, _END_OF_IMAGE = b"\xda", b"\xff\xd9"
_LOST_PIXELS = re.compile(r"premature end|bad huffman|instead of RST", re.IGNORECASE)
_HOLE = bytes(256)
_MP_ENTRIES = 0xB002
_FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # Millimetres.
_MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}  # By EXIF's FocalPlaneResolutionUnit.


def check_whole(content: bytes, pixels: int) -> None:
    """Raise a ValueError where Pillow would make pixels up.

    libjpeg reports only a file's first flaw, and cameras write harmless ones, such as stray bytes.
    """
    from simplejpeg import decode_jpeg

    tables, scans = _tables_and_scans(content)
    if pixels > 8 * 64 * len(scans):  # Each block of 8 x 8 takes at least a bit.
        raise ValueError("too little data")
    try:
        decode_jpeg(SIGNATURE + tables + scans, "GRAY", min_height=1, min_width=1)  # At 1/8 size.
    except ValueError as error:
        # A harmless flaw may hide what a failed copy leaves: no end marker, or a run of zeros.
        scans, end, _ = scans.partition(_END_OF_IMAGE)
        stray = re.search(r"(\d+) extraneous bytes", str(error))
        decoded = scans[: -int(stray[1])] if stray else b""
        if _LOST_PIXELS.search(str(error)) or not end or _HOLE in decoded:
            raise


def _tables_and_scans(content: bytes) -> tuple[bytes, bytes]:
    """The header without metadata or stray bytes, and all that follows it."""
    tables, at = [], len(SIGNATURE)
    while (marker := _MARKER.search(content, at)) and marker[1] != _START_OF_SCAN:
        at = marker.start(2) + int.from_bytes(marker[2], "big")
        if marker[1] < b"\xe0":
            tables.append(content[marker.start() : at])
    return b"".join(tables), content[marker.start() :] if marker else b""


@reading_header()
def second_view(content: bytes) -> bytes | None:
    """The JPEG of an MPO's next frame that is like its first, and so no thumbnail or gain map."""
    try:
        mpo = MpoImageFile(BytesIO(content))
    except (SyntaxError, ValueError, TypeError):  # No MPO.
        return None
    first = mpo.size, mpo.mode
    for frame, entry in enumerate(mpo.mpinfo[_MP_ENTRIES] if mpo.mpinfo else ()):
        if not frame or "Thumbnail" in entry["Attribute"]["MPType"]:  # Editors cut those off.
            continue
        mpo.seek(frame)
        if (mpo.size, mpo.mode) == first:
            return content[mpo.offset :]
    return None


@reading_header()
def focal_length(content: bytes) -> float | None:
    """In pixels, by a photograph's EXIF. None if that has none, or is of the uncropped picture."""
    with suppress(Exception):  # Missing or damaged metadata surfaces as any type.
        # Not Image.open for a JPEG, since it warns of a flawed index of further frames.
        photo = (JpegImageFile if content.startswith(SIGNATURE) else Image.open)(BytesIO(content))
        tags, size = photo.getexif().get_ifd(IFD.Exif), photo.size
        as_taken = (
            tags.get(Base.ExifImageWidth) or size[0],
            tags.get(Base.ExifImageHeight) or size[1],
        )
        if not math.isclose(max(size) / min(size), max(as_taken) / min(as_taken), rel_tol=0.01):
            return None
        if equivalent := tags.get(Base.FocalLengthIn35mmFilm):
            focal = equivalent * math.hypot(*size) / _FULL_FRAME_DIAGONAL
        else:
            unit = _MILLIMETRES_PER_UNIT[tags.get(Base.FocalPlaneResolutionUnit, 2)]
            per_millimetre = tags[Base.FocalPlaneXResolution] / unit * max(size) / max(as_taken)
            focal = tags[Base.FocalLength] * per_millimetre
        return float(focal) if 0 < focal < math.inf else None
    return None
