import struct
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from stereo import StereoError
from stereo.io.files import ReadOptions
from stereo.io.images import decode_image, read_joined, split_views

PHOTO = np.random.default_rng(0).integers(0, 256, (96, 128, 3), dtype=np.uint8)
END = b"\xff\xd9"
STRAYS = {
    "none": lambda jpeg: jpeg,
    "before a table": lambda jpeg: jpeg.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1),
    "before the scan": lambda jpeg: jpeg.replace(b"\xff\xda", b"ab\xff\xda", 1),
    "before the end": lambda jpeg: jpeg[:-2] + bytes(range(1, 30)) + END,
    "padding before the end": lambda jpeg: jpeg[:-2] + bytes(2000) + END,
    "padding after the end": lambda jpeg: jpeg + bytes(2000),
    "an unknown revision": lambda jpeg: jpeg.replace(b"JFIF\0\1", b"JFIF\0\7"),
}
each_stray = pytest.mark.parametrize("stray", STRAYS.values(), ids=STRAYS)
each_flavour = pytest.mark.parametrize(
    "flavour", [{}, {"progressive": True}, {"quality": 100}, {"restart_marker_rows": 1}], ids=str
)


def encoded(pixels=PHOTO, mode="RGB", kind="JPEG", **options):
    Image.fromarray(pixels).convert(mode).save(content := BytesIO(), kind, **options)
    return content.getvalue()


@each_stray
@each_flavour
def test_stray_bytes_change_nothing(stray, flavour):
    jpeg = encoded(**flavour)
    np.testing.assert_array_equal(decode_image(stray(jpeg), "f"), Image.open(BytesIO(jpeg)))


def test_the_smallest_file_of_a_size_is_read():
    black = encoded(np.zeros((800, 800), np.uint8), "L", progressive=True, optimize=True)
    assert not decode_image(black, "f").any()


@pytest.mark.parametrize(("mode", "plain"), [("L", "L"), ("CMYK", "RGB")])
def test_grey_and_inks(mode, plain):
    jpeg = encoded(mode=mode)
    np.testing.assert_array_equal(decode_image(jpeg, "f"), Image.open(BytesIO(jpeg)).convert(plain))


@each_stray
@each_flavour
def test_a_failed_copy_is_refused(stray, flavour):
    jpeg = stray(encoded(**flavour))
    half = len(jpeg) // 2
    copies = [jpeg[:half], jpeg[:half].ljust(len(jpeg), b"\0"), jpeg[:half] + END]
    if "progressive" not in flavour:  # There zeros can be a valid scan.
        copies.append(jpeg[: half - 1024] + bytes(1024) + jpeg[half:])
    for copy in copies:
        with pytest.raises(StereoError, match="f is truncated or damaged"):
            decode_image(copy, "f")


@each_stray
@pytest.mark.parametrize("start", [b"\xff\xc0", b"\xff\xc2"])
def test_a_size_that_the_data_cannot_fill_is_refused_before_decoding(monkeypatch, stray, start):
    jpeg = stray(encoded(progressive=start == b"\xff\xc2"))
    at = jpeg.index(start) + 5
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda _: pytest.fail("decoded"))
    with pytest.raises(StereoError, match="truncated or damaged"):
        decode_image(jpeg[:at] + struct.pack(">HH", 20_000, 20_000) + jpeg[at + 4 :], "f")


@pytest.mark.parametrize("layout", ["side-by-side", "top-bottom"])
def test_an_mpo_gives_its_two_views_and_no_thumbnail(tmp_path, layout):
    def views(*others):
        path, frames = tmp_path / "a.mpo", list(map(Image.fromarray, others))
        path.write_bytes(encoded(kind="MPO", save_all=True, append_images=frames))
        return split_views(read_joined(path, layout, ReadOptions()), layout, path)

    expected = [decode_image(encoded(view), "f") for view in (PHOTO, ~PHOTO)]
    np.testing.assert_array_equal(views(~PHOTO), expected)
    np.testing.assert_array_equal(views(PHOTO[::2, ::2]), split_views(expected[0], layout, "f"))
