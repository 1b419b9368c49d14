import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from stereo import StereoError
from stereo.io.files import AS_TAGGED
from stereo.io.images import encode_image, read_image, read_joined
from stereo.io.opencv import cv2

RGBA = np.random.default_rng(0).integers(0, 256, (24, 32, 4), dtype=np.uint8)
RGB, GREY = RGBA[..., :3].copy(), RGBA[..., 0].copy()


def assert_identical(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual, expected)


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm", ".bmp", ".PNG"])
@pytest.mark.parametrize("image", [GREY, RGB], ids=["grey", "rgb"])
def test_reads_8_bits_in_rgb_order_from_any_path(tmp_path, suffix, image):
    path = tmp_path / f"левая 左{suffix}"
    Image.fromarray(image).save(path)
    assert_identical(read_image(str(path)), image)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("image", [GREY, RGB], ids=["grey", "rgb"])
def test_keeps_16_bits(tmp_path, suffix, image):
    deep = image.astype(np.uint16) * 16 + 5
    cv2.imwrite(str(tmp_path / f"a{suffix}"), deep if deep.ndim == 2 else deep[..., ::-1])
    assert_identical(read_image(tmp_path / f"a{suffix}"), deep)


def test_12_bit_pgm_as_cameras_write_it(tmp_path):
    deep = GREY.astype(np.uint16) * 16
    (tmp_path / "a.pgm").write_bytes(b"P5\n# gain 2\n32 24\n4095\n" + deep.astype(">u2").tobytes())
    assert_identical(read_image(tmp_path / "a.pgm"), deep)


def test_the_transparent_level_of_16_bit_grey_has_no_data(tmp_path):
    Image.fromarray(np.uint16([[0, 300, 4000]])).save(tmp_path / "a.png", transparency=300)
    image = read_image(tmp_path / "a.png")
    assert (image[0, :, 0].tolist(), image[0, :, 3].tolist()) == ([0, 300, 4000], [65535, 0, 65535])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("mode", "plain"), [("P", "RGB"), ("LA", "RGBA"), ("RGBA", "RGBA"), ("1", "L")]
)
def test_palette_alpha_and_packed_bits(tmp_path, suffix, mode, plain):
    image = Image.fromarray(RGBA if "A" in mode else RGB).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    assert_identical(read_image(tmp_path / f"a{suffix}"), np.array(image.convert(plain)))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as image:
        assert_identical(read_image(path), np.array(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".ppm", ".bmp", ".webp"])
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.9])
def test_truncated_file_is_refused_quietly(tmp_path, capfd, recwarn, suffix, kept):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(RGB).save(path)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(StereoError, match=rf"a\{suffix} is .*truncated"):
        read_image(path)
    assert capfd.readouterr().err == ""
    assert not recwarn


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "is empty"),
        (b"<html>", "not an image"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC, which is not read"),
    ],
)
def test_what_is_no_image_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(StereoError, match=cause):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    "content",
    [
        b"\x89PNG\r\n\x1a\n"
        + png_chunk(b"IHDR", struct.pack(">IIBBBBB", 90_000, 90_000, 8, 2, 0, 0, 0))
        + png_chunk(b"IDAT", zlib.compress(bytes(100))),
        b"P5\n90000 90000\n255\n" + bytes(100),
        encode_image(".jpg", GREY).replace(b"\x08\0\x18\0\x20", b"\x08\xff\0\xff\0"),
        cv2.imencode(".bmp", GREY)[1].tobytes().replace(b"\x20\0\0\0\x18\0", b"\0\xff\0\0\0\xff"),
    ],
    ids=["png", "pgm", "jpeg", "bmp"],
)
def test_absurd_size_is_refused(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(StereoError, match="beyond the limit"):
        read_image(tmp_path / "a")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [100, 500], ids=["refuses", "warns"])
@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".png"])
def test_pillows_lower_limit_neither_applies_nor_changes(tmp_path, monkeypatch, suffix, limit):
    Image.fromarray(RGB).save(path := tmp_path / f"a{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert read_joined(path, "side-by-side", AS_TAGGED).shape == RGB.shape
    assert limit == Image.MAX_IMAGE_PIXELS


def test_a_flaw_outside_the_pixels_makes_no_noise(tmp_path, capfd):
    deep = RGB.astype(np.uint16) * 200
    content = cv2.imencode(".png", deep[..., ::-1])[1].tobytes()
    bad_profile = png_chunk(b"iCCP", b"x\0\0" + zlib.compress(b"not a profile"))
    (tmp_path / "a.png").write_bytes(content[:33] + bad_profile + content[33:])
    assert_identical(read_image(tmp_path / "a.png"), deep)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("suffix", "image", "cause"),
    [(".png", GREY / 255, "float image"), (".jpg", np.zeros((1, 70_000), np.uint8), "65,500")],
)
def test_a_writer_refuses_what_its_format_would_lose(suffix, image, cause):
    with pytest.raises(StereoError, match=cause):
        encode_image(suffix, image)


def test_missing_libgl_gets_advice(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import stereo.io.images"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "opencv-python-headless" in run.stderr.splitlines()[-1]
