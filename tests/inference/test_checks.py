import re

import cv2
import numpy as np
import pytest
import torch

import stereo
from stereo import Matcher
from stereo.datasets.discovery import find_datasets
from tests.pairs import lowered, sample, shifted_noise

QUICK = {"method": "census"}
LEFT, RIGHT = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in sample(slice(120, 360))[:2])
FLAT = np.full_like(LEFT, 128)
NOISE = np.random.default_rng(0).normal(128, 2, (2, *LEFT.shape)).astype(np.uint8)


def check(left, right, **options):
    return Matcher(**QUICK, **options).check(left, right)


def number_after(words, message):
    return float(re.search(rf"{words}(-?\d+\.?\d*)", message)[1])


@pytest.mark.parametrize(
    ("left", "right", "options"),
    [
        (LEFT, RIGHT, {"disp_max": 64}),
        (LEFT.astype(np.uint16) * 16, (RIGHT / 255) ** 0.6, {}),
        (RIGHT, LEFT, {"disp_min": -64, "disp_max": 0}),
        (RIGHT, LEFT, {"disp_min": -64}),
        (LEFT[:, 40:], RIGHT[:, :-40], {}),
        (LEFT[:, 70:], RIGHT[:, :-70], {"doffs": 101}),
        (LEFT.T, RIGHT.T, {"vertical": True}),
    ],
)
def test_a_sound_pair_gets_no_warning(left, right, options, device):
    assert check(left, right, **options, device=device) == ()


@pytest.mark.parametrize(
    ("left", "right", "options", "message"),
    [
        (RIGHT, LEFT, {}, "look swapped.*Exchange left and right"),
        (RIGHT, LEFT, {"disp_max": 64}, "look swapped"),
        (RIGHT, LEFT, {"doffs": 31.086}, "look swapped.*beyond infinity"),
        (LEFT, LEFT, {}, "same image"),
        (LEFT, cv2.imdecode(cv2.imencode(".jpg", LEFT)[1], 0), {}, "same image"),
        (LEFT.T, RIGHT.T, {}, "vertical rig. Add vertical=True:"),
        (np.rot90(LEFT), np.rot90(RIGHT), {}, "Add vertical=True, and exchange"),
        (LEFT, RIGHT, {"vertical": True}, "Leave out vertical"),
        (LEFT.T, lowered(RIGHT, 2).T, {"vertical": True}, "columns are out of line.*farther right"),
        (FLAT, FLAT, {}, "Both views have no texture"),
        (LEFT, FLAT, {}, "The right view has no texture"),
        (FLAT * np.nan, RIGHT, {}, "The left view has no texture"),
        (*NOISE, {}, "scene has no texture"),
        (LEFT, RIGHT[:, ::-1], {}, "no pair.*mirrored"),
        (LEFT, RIGHT, {"disp_max": 32}, r"exceeds the range \[0, 32\)"),
        (LEFT[:, 40:], RIGHT[:, :-40], {"disp_max": 64}, "exceeds the range.*disp_min=-"),
    ],
)
def test_each_fault_gets_one_warning_with_its_remedy(left, right, options, message, device):
    (warning,) = check(left, right, **options, device=device)
    assert re.search(message, warning)


def test_the_range_that_is_offered_holds_a_small_near_object():
    left, right = LEFT.copy(), RIGHT.copy()
    left[30:62, 500:532] = right[30:62, 350:382] = LEFT[150:182, 330:362]
    (warning,) = check(left, right, disp_max=64)
    assert 150 < number_after("disp_max=", warning) < 220


@pytest.mark.parametrize("offset", [1, 2, 3, -1.5, 40])
def test_a_row_offset_is_measured(offset):
    (warning,) = check(LEFT, lowered(RIGHT, offset))
    assert ("lower" if offset > 0 else "higher") in warning
    assert number_after("row_offset=", warning) == pytest.approx(offset, abs=0.25)


def test_a_correction_that_falls_short_is_added_to():
    (warning,) = check(LEFT, lowered(RIGHT, 3), row_offset=1)
    assert number_after("row_offset=", warning) == pytest.approx(3, abs=0.25)


def test_a_large_image_is_measured_in_its_own_pixels():
    left, right = (cv2.resize(view, None, fx=3, fy=3) for view in (LEFT, RIGHT))
    (warning,) = check(left, lowered(right, 5))
    assert number_after("row_offset=", warning) == pytest.approx(5, abs=0.3)


def test_a_turned_view_is_not_rectified():
    turned = cv2.warpAffine(RIGHT, cv2.getRotationMatrix2D((370, 120), 2, 1), RIGHT.shape[::-1])
    (warning,) = check(LEFT, turned)
    assert "not rectified" in warning
    assert "Calibration.rectify" in warning
    assert number_after("turned by ", warning) == pytest.approx(2, abs=0.15)
    assert 3 < number_after("rows are ", warning) < 10


def test_a_batch_names_its_faulty_pair():
    pairs = torch.tensor(np.array([shifted_noise(shift) for shift in (5, 0)]))
    (warning,) = check(*pairs[:, :, None].unbind(1))
    assert warning.startswith("Pair 1 of the batch: Left and right look like the same image")


@pytest.mark.parametrize("method", ["learned", "census"])
@pytest.mark.parametrize("pair", [(FLAT, FLAT), NOISE])
def test_a_flat_pair_has_no_map(method, pair, device):
    result = stereo.predict(*(view[:48, :96] for view in pair), method=method, device=device)
    assert "no texture" in result.warnings[0]
    assert (result.status == stereo.Status.NO_DATA).all()
    assert np.isnan(result.disparity).all()


def test_no_benchmark_pair_gets_a_warning(data):
    pairs = [pair for dataset in find_datasets(data("val")) for pair in dataset.pairs]
    assert pairs
    for pair in pairs:
        assert check(*pair.read_views(), disp_max=pair.default_disp_max()) == (), pair.name
