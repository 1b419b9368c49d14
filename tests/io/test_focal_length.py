from io import BytesIO

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from stereo.io.jpeg import focal_length

PHONE = {
    "FocalLengthIn35mmFilm": 26,
    "FocalLength": 5.7,
    "ExifImageWidth": 4000,
    "ExifImageHeight": 3000,
}
# A sensor 22.3 mm wide, with 6000 pixels.
REFLEX = {
    "FocalLength": 18.0,
    "FocalPlaneXResolution": 6834.0,
    "ExifImageWidth": 6000,
    "ExifImageHeight": 4000,
}


def photograph(size, tags, kind="JPEG"):
    exif, content = Image.Exif(), BytesIO()
    exif[IFD.Exif] = {Base[name]: value for name, value in tags.items()}
    Image.new("L", size).save(content, kind, exif=exif.tobytes())
    return content.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("size", "tags", "pixels"),
    [
        ((400, 300), PHONE, 26 / 34.61 * 400),  # A 4:3 frame with film's diagonal is so wide.
        ((300, 400), PHONE, 26 / 34.61 * 400),
        ((600, 400), REFLEX, 18 / 22.3 * 600),
        ((600, 400), REFLEX | {"FocalLengthIn35mmFilm": 0}, 18 / 22.3 * 600),
    ],
)
def test_it_is_in_pixels_of_the_picture_as_it_is(size, tags, pixels, kind):
    assert focal_length(photograph(size, tags, kind)) == pytest.approx(pixels, rel=1e-3)


@pytest.mark.parametrize(
    "content",
    [
        photograph((400, 300), {}),
        photograph((400, 300), {"FocalLength": 5.7}),
        photograph((600, 400), REFLEX | {"FocalLength": 0.0}),
        photograph((400, 400), PHONE),
        photograph((400, 300), PHONE)[:50],
    ],
    ids=["no tags", "no sensor", "a manual lens", "cropped", "cut short"],
)
def test_it_is_not_guessed(content):
    assert focal_length(content) is None
