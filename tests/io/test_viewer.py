"""The page of `--cloud scene.html`, used in Chromium as a person would."""

import os
import re
import shutil
from dataclasses import replace
from io import BytesIO

import cv2
import numpy as np
import pytest
from PIL import Image

import stereo
from stereo.io.clouds import Cloud, encode_cloud
from tests.commands import succeed
from tests.geometry import test_self_rectification as photographs
from tests.test_walkthroughs import follow

CAMERA = stereo.Calibration(size=(200, 150), focal=200, baseline=0.1)
RED, GREEN = (255, 0, 0), (0, 255, 0)
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1000,850"
)


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium then has no sandbox to offer.
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())

    def element(self, selector):
        return self.browser.find_element("css selector", selector)

    def screenshot(self):
        self.browser.execute_async_script("requestAnimationFrame(arguments[0])")
        assert not self.browser.get_log("browser")  # Neither an error nor a blocked request.
        return np.array(Image.open(BytesIO(self.browser.get_screenshot_as_png())).convert("RGB"))

    def find(self, colour):
        """The middle of what has that colour."""
        return (
            np.argwhere(np.abs(self.screenshot() - np.array(colour)).max(axis=2) < 60).mean(axis=0)[
                ::-1
            ]
            + 0.5
        )

    def mouse(self, kind, place, **more):
        event = {"type": kind, "x": float(place[0]), "y": float(place[1]), **more}
        self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def drag(self, start, *path):
        self.mouse("mousePressed", start, button="left", clickCount=1)
        for place in path:
            self.mouse("mouseMoved", place, button="left", buttons=1)
        self.mouse("mouseReleased", (start, *path)[-1], button="left", clickCount=1)

    def touch(self, *moments):
        """Each moment holds the fingers' places."""
        kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
        for kind, places in zip(kinds, [*moments, []], strict=True):
            fingers = [{"x": float(x), "y": float(y), "id": n} for n, (x, y) in enumerate(places)]
            event = {"type": kind, "touchPoints": fingers}
            self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", event)

    def measure(self, *places):
        for place in places:
            self.drag(place)
        return self.reading()

    def reading(self):
        value, sigma, unit = re.fullmatch(
            r"(\S+) ± (\S+) (\w+)", self.element("output").text
        ).groups()
        return float(value), float(sigma), unit


def two_dots(**fields):
    """A red one on a wall at 2 m, and a green one on a board at 1 m. They are 1.208 m apart."""
    depth, colours = np.full((150, 200), 2, "f4"), np.full((150, 200, 3), 120, np.uint8)
    depth[50:120, 110:180] = 1
    colours[39:42, 49:52], colours[89:92, 129:132] = RED, GREEN
    points = CAMERA.points(depth).reshape(-1, 3)
    return Cloud(points, colours.reshape(-1, 3), uncertainty=0.01 * points[:, 2] ** 2)._replace(
        **fields
    )


DISTANCE = np.linalg.norm(np.subtract((-0.495, -0.345, 2), (0.1525, 0.0775, 1)))


@pytest.fixture
def open_page(browser, tmp_path):
    def open_page(cloud):
        (tmp_path / "c.html").write_bytes(encode_cloud("c.html", cloud))
        return Page(browser, tmp_path / "c.html")

    return open_page


def test_two_clicks_give_the_distance_and_its_uncertainty_from_any_side(open_page):
    page = open_page(two_dots())
    red, green = page.find(RED), page.find(GREEN)
    value, sigma, unit = page.measure(red, green)
    assert (value, unit) == (pytest.approx(DISTANCE, abs=0.001), "m")
    noise = np.random.default_rng(0).normal(1, (0.02, 0.01), (10_000, 2))
    ends = noise[..., None] * [(-0.495, -0.345, 2), (0.1525, 0.0775, 1)]
    assert sigma == pytest.approx(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).std(), rel=0.08)
    assert not page.element("input").is_displayed()

    page = open_page(two_dots())
    page.drag(green, np.add(green, (20, 0)), np.add(green, (-30, 20)))
    assert page.find(GREEN) == pytest.approx(green, abs=3)  # It turns about what was grabbed.
    assert np.linalg.norm(page.find(RED) - red) > 40
    assert page.measure(page.find(RED), page.find(GREEN))[0] == pytest.approx(DISTANCE, abs=0.01)


def test_the_wheel_and_two_fingers_zoom_and_taps_measure(open_page):
    page = open_page(two_dots())
    red, green = page.find(RED), page.find(GREEN)
    page.mouse("mouseWheel", red, deltaX=0, deltaY=200)
    assert page.find(RED) == pytest.approx(red, abs=1.5)
    assert np.linalg.norm(page.find(GREEN) - red) < 0.8 * np.linalg.norm(green - red)
    page.element("button").click()
    assert page.find(GREEN) == pytest.approx(green, abs=1)

    page.touch(*([red - (gap, 0), np.add(red, (gap, 0))] for gap in (100, 75, 50)))
    assert page.find(GREEN) == pytest.approx((red + green) / 2, abs=8)
    for place in (page.find(RED), page.find(GREEN)):
        page.touch([place])
    assert page.reading()[0] == pytest.approx(DISTANCE, abs=0.01)


def test_a_known_length_gives_a_unit_to_a_cloud_without_one(open_page):
    page = open_page(two_dots(unit="steps"))
    red, green = page.find(RED), page.find(GREEN)
    assert page.measure(red, green)[2] == "steps"
    page.element("input").send_keys("29,7 cm")
    assert page.reading()[::2] == (29.7, "cm")
    fifty_pixels = 50 * (green - red)[0] / 80  # On the wall they are 0.5 steps.
    value, _, unit = page.measure(red, np.add(red, (fifty_pixels, 0)))
    assert (value, unit) == (pytest.approx(0.5 * 29.7 / DISTANCE, rel=0.01), "cm")


def test_a_files_name_stays_text(open_page):
    name = """</title><img src=x onerror="document.title=1">{{ 1 }} &amp; é.jpg"""
    page = open_page(two_dots(title=name))
    assert page.element("h1").text == page.browser.title == name
    page.screenshot()


def test_an_empty_cloud_makes_a_page_too(open_page):
    page = open_page(Cloud(np.empty((0, 3)), np.empty((0, 3), np.uint8)))
    page.drag((300, 300))
    page.screenshot()
    assert page.element("small").text.startswith("0 points")


def test_a_large_cloud_is_thinned_without_holes(open_page, tmp_path):
    camera = stereo.Calibration(size=(2000, 1500), focal=1500, baseline=0.1)
    points = camera.points(np.full((1500, 2000), 2, "f4")).reshape(-1, 3)
    page = open_page(Cloud(points, np.full(points.shape, 200, np.uint8)))
    assert 10e6 < (tmp_path / "c.html").stat().st_size < 15e6
    assert (page.screenshot()[100:600, 200:800] == 200).all()


def test_the_walk_through_for_two_photographs_ends_with_a_length(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    marks = np.array([(0.05, -0.05, 1.2), (0.23, 0.19, 1.2)])  # On the nearest board.
    cameras = photographs.PHONE, replace(photographs.PHONE, place=(0.12, 0, 0), degrees=(-1, -3, 2))
    for name, camera in zip(("left.jpg", "right.jpg"), cameras, strict=True):
        image = np.dstack([camera.photograph()] * 3)
        for place, colour in zip(camera.pixels_of(marks), (RED, GREEN), strict=True):
            cv2.circle(image, np.rint(16 * place).astype(int), 16 * 5, colour, -1, cv2.LINE_AA, 4)
        photographs.save_photograph(name, image)

    follow("two-photographs.md")
    page = Page(browser, tmp_path / "scene.html")
    value, _, unit = page.measure(page.find(RED), page.find(GREEN))
    assert (value, unit) == (pytest.approx(300, rel=0.02), "mm")


def test_two_clicks_measure_eight_squares_of_a_real_chessboard(browser, data, tmp_path):
    boards, rig, path = (
        data("formats/boards/chessboard"),
        tmp_path / "rig.yaml",
        tmp_path / "c.html",
    )
    views = "--left", boards / "left*.jpg", "--right", boards / "right*.jpg"
    succeed("calibrate", *views, "--board", "9x6", "--square", "25mm", "--out", rig)
    views = "--left", boards / "left01.jpg", "--right", boards / "right01.jpg"
    succeed("predict", *views, "--calib", rig, "--preset", "fast", "--cloud", path)

    page = Page(browser, path)
    # The cloud has gaps inside the squares, which would hide the board from the detector.
    picture = page.screenshot()
    gaps = (picture == picture[0, 0]).all(axis=2).astype(np.uint8)
    is_found, corners = cv2.findChessboardCornersSB(
        cv2.inpaint(picture, gaps, 2, cv2.INPAINT_NS), (9, 6)
    )
    assert is_found
    for row in corners.reshape(6, 9, 2)[[0, 3, 5]] + 0.5:
        value, sigma, unit = page.measure(row[0], row[8])
        assert (value, unit) == (pytest.approx(200, rel=0.01), "mm")
        assert sigma < 4
