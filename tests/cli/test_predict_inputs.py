"""A pair gives one map, however it was saved."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from stereo import Status, read_disparity
from stereo.io.images import read_image
from stereo.io.opencv import cv2
from stereo.io.preview import colorize
from tests.commands import refusal, succeed
from tests.pairs import sample

LEFT, RIGHT = (np.array(Image.fromarray(v).convert("L").reduce(6)) for v in sample()[:2])
QUICK = ["predict", "--method", "census", "--disp-max", 16, "--no-checks", "--out", "d.pfm"]
PAIR = ["--left", "l.png", "--right", "r.png"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("l.png", LEFT)
    save("r.png", RIGHT)


def save(name, image, mode=None, **options):
    Image.fromarray(image).convert(mode).save(name, **options)


def predict(*options):
    succeed(*QUICK, *options)
    return read_disparity("d.pfm")


def turned(name, image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save(name, np.rot90(image), exif=exif)


def rgb(image, dtype):
    return np.dstack([image] * 3).astype(dtype)


WRITERS = {
    "12 bits.png": lambda name, image: save(name, image.astype(np.uint16) * 16),
    "12 bits.tif": lambda name, image: tifffile.imwrite(name, image.astype(np.uint16) * 16),
    "12 bits.pgm": lambda name, image: cv2.imwrite(name, image.astype(np.uint16) * 16),
    "48 bits.png": lambda name, image: cv2.imwrite(name, rgb(image, np.uint16) * 257),
    "48 bits.tif": lambda name, image: tifffile.imwrite(name, rgb(image, np.uint16) * 257),
    "float.tif": lambda name, image: tifffile.imwrite(name, image / np.float32(255)),
    "rgb.ppm": lambda name, image: save(name, image, "RGB"),
    "rgba.png": lambda name, image: save(name, image, "RGBA"),
    "palette.png": lambda name, image: save(name, image, "P"),
    "turned.png": turned,
    "[левая] 左 100%.PNG": save,
    "no extension": lambda name, image: save(name, image, format="png"),
}
if sys.platform == "linux":
    WRITERS[os.fsdecode(b"latin-1 \xe9.png")] = save


@pytest.mark.parametrize("name", WRITERS, ids=ascii)
def test_one_view_or_both_in_another_form(name):
    clean = predict(*PAIR)
    WRITERS[name](f"l{name}", LEFT)
    WRITERS[name](f"r{name}", RIGHT)
    for right in ("r.png", f"r{name}"):
        np.testing.assert_allclose(
            predict("--left", f"l{name}", "--right", right), clean, atol=0.01
        )


def test_turning_by_exif_is_announced():
    turned("l.png", LEFT)
    assert "Turned l.png by its EXIF orientation" in succeed(*QUICK, *PAIR).stderr


@pytest.mark.parametrize(
    ("option", "join"), [("--side-by-side", np.hstack), ("--top-bottom", np.vstack)]
)
def test_a_frame_with_both_views(option, join):
    clean = predict(*PAIR)
    save("both.png", join([LEFT, RIGHT]))
    np.testing.assert_array_equal(predict(option, "both.png"), clean)
    save("both.png", join([RIGHT, LEFT]))
    np.testing.assert_array_equal(predict(option, "both.png", "--right-first"), clean)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(("name", "white"), [("m.png", 255), ("m.png", 1), ("m.jpg", 255)])
def test_what_is_masked_is_unknown_and_has_no_effect(name, white, dtype, device):
    inside, maps = np.pad(np.ones(LEFT.shape, bool), 30), []
    save(name, inside * np.uint8(white))
    masks = "--left-mask", name, "--right-mask", name
    for border in ("constant", "wrap"):
        for path, image in (("l.png", LEFT), ("r.png", RIGHT)):
            tifffile.imwrite(path, np.pad(image, 30, border).astype(dtype))
        maps.append(predict(*PAIR, *masks, "--status", "s.png", "--device", device))
    np.testing.assert_array_equal(*maps)
    np.testing.assert_array_equal(np.isfinite(maps[0]), inside)
    np.testing.assert_array_equal(read_image("s.png") == Status.NO_DATA, ~inside)


def test_the_previews_scale_can_be_chosen():
    disparity = predict(*PAIR, "--preview", "p.png", "--preview-scale", -5, 40, "--status", "s.png")
    picture = read_image("p.png")[: 3 * len(LEFT) : 3, ::3]
    np.testing.assert_array_equal(
        picture, colorize(disparity, (-5, 40), read_image("s.png") != Status.OK)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give --left and --right, or"),
        (PAIR[:2], "Give --left and --right, or"),
        ([*PAIR, "--top-bottom", "l.png"], "Give --left and --right, or"),
        ([*PAIR, "--right-first"], "needs --side-by-side"),
        ([*PAIR, "l2.png"], "in quotes"),
        (["--side-by-side", "odd.png"], "odd.png is 15 x 9, and an odd width"),
        (["--top-bottom", "odd.png"], "odd height"),
        ([*PAIR, "--right-mask", "odd.png"], "odd.png is 15 x 9, the right view is 124 x 84"),
        ([*PAIR, "--left-mask", "black.png"], "black.png masks everything"),
        ([*PAIR, "--left-mask", "odd.png", "--status", "odd.png"], "named twice"),
        ([*PAIR, "--right", "clear.png"], "right view in clear.png has no data"),
        ([*PAIR, "--recheck", 5], "needs a sequence"),
        ([*PAIR, "--preview-scale", 0, 9], "needs --preview"),
        ([*PAIR, "--preview", "p.png", "--preview-scale", 9, 9], "the smaller first"),
    ],
)
def test_a_mistake_is_named(options, message):
    save("odd.png", LEFT[:9, :15])
    save("black.png", 0 * LEFT)
    save("clear.png", np.dstack([LEFT, 0 * LEFT]))
    assert message in refusal(*QUICK, *options)
    assert not Path("d.pfm").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
@pytest.mark.parametrize("name", ["loop/a.png", "x" * 300 + ".png"], ids=["loop", "long"])
@pytest.mark.parametrize("option", ["--left", "--left-mask", "--preview"])
def test_an_impossible_path_gets_a_message(option, name):
    Path("loop").symlink_to("loop")
    assert refusal("predict", "--method", "census", *PAIR, option, name).startswith("Error: Cannot")
