import logging

import cv2
import numpy as np
import pytest
import torch

import stereo
from stereo import Matcher, StereoError
from tests.pairs import bad_percent, sample, shifted_noise

QUICK = {"method": "census"}
LEFT, RIGHT, TRUTH = sample(slice(120, 360))
FLAT = np.full((40, 96), 128, np.uint8)


def test_the_range_reaches_a_third_of_the_width_and_is_announced(device, caplog):
    matcher = Matcher(**QUICK, device=device)
    with caplog.at_level(logging.INFO, "stereo"):
        assert matcher.find_range(LEFT, RIGHT) == (matcher.disp_min, matcher.disp_max) == (0, 256)
    assert "searching [0, 256)" in caplog.text
    assert 60 < matcher.scene_range(LEFT, RIGHT)[1] <= 96


@pytest.mark.parametrize(
    "options", [QUICK, {"preset": "fast"}, {"method": "mc-cnn-ad"}, QUICK | {"max_memory": "6MB"}]
)
def test_what_steps_in_is_matched_in_that_frame(options, device):
    if "max_memory" in options and device == "cuda":  # Its smallest tile takes more.
        options = options | {"max_memory": "10MB"}
    matcher, (left, right) = Matcher(**options, device=device), shifted_noise(5, 96, 300)
    matcher(left, right)
    left, right = left.copy(), right.copy()
    left[20:70, 200:240] = right[20:70, 100:140] = shifted_noise(0, 50, 40, seed=1)[0]
    result = matcher(left, right)
    assert np.median(result.disparity[20:70, 200:240]) == pytest.approx(100, abs=0.3)
    assert result.warnings == ()


def test_a_dear_range_is_tight_again_after_a_near_frame():
    matcher = Matcher(method="mc-cnn-ad")
    first, near, last = (matcher(*shifted_noise(d, 48, 300)).disparities for d in (4, 90, 4))
    assert first == last == range(16)
    assert 90 in near


@pytest.mark.parametrize("disparity", [121, 200])
def test_a_small_near_object_is_kept(disparity, device):
    left, right = LEFT.copy(), RIGHT.copy()
    thing = LEFT[150:174, 330:354]
    left[30:54, 500:524] = right[30:54, 500 - disparity : 524 - disparity] = thing
    _, stop = Matcher(**QUICK, device=device).scene_range(left, right)
    assert disparity < stop < 1.5 * disparity


PATTERNS = {
    "chessboard": lambda x, y: (x // 15 + y // 15) % 2,
    "tiles": lambda x, y: (x % 20 > 2) & (y % 20 > 2),
    "fence": lambda x, y: x % 18 > 7,
}


def photographed(view, seed, gain=1.0, quality=None):
    noise = np.random.default_rng(seed).normal(0, 1, view.shape)
    image = (gain * cv2.GaussianBlur(view, (0, 0), 0.7) + noise).round().clip(0, 255).astype("u1")
    if quality is None:
        return image
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)


def panel_before_a_wall(pattern, start, stop, disparity, slant=0.0):
    """The wall is at 6. The panel spans these left columns, and has that disparity at 200."""
    y, x = np.indices((128, 400))
    seen = x, (x + disparity - 200 * slant) / (1 - slant)
    views = []
    for seed, (wall, columns) in enumerate(zip(shifted_noise(6, 128, 400), seen, strict=True)):
        is_panel = (columns >= start) & (columns < stop) & (y >= 24) & (y < 104)
        view = np.where(is_panel, 40 + 170 * PATTERNS[pattern](columns, y), wall)
        views.append(photographed(view.astype("f4"), seed))
    return views


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("start", "stop", "slant"), [(130, 310, 0), (130, 310, 0.1), (-50, 240, 0), (230, 600, 0)]
)
def test_a_near_surface_that_repeats_is_found(pattern, start, stop, slant, device):
    pair, nearest = panel_before_a_wall(pattern, start, stop, 70, slant), 70 + slant * 110
    lowest, beyond = Matcher(method="mc-cnn-ad", device=device).find_range(*pair)
    assert lowest == 0
    assert nearest < beyond
    assert Matcher(**QUICK, disp_max=84, device=device).check(*pair) == ()
    if (start, stop, slant) == (130, 310, 0):  # Else its periods are too hard to count to be sure.
        assert "exceeds" in Matcher(**QUICK, disp_max=48, device=device).check(*pair)[0]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_from_border_to_border_does_not_extend_the_range(pattern, device):
    pair = panel_before_a_wall(pattern, -50, 600, 12)
    assert Matcher(**QUICK, device=device).find_range(*pair) == (0, 144)


def test_a_pattern_at_negative_disparities_stays_there(device):
    pair = panel_before_a_wall("chessboard", 130, 310, 70)[::-1]
    assert Matcher(**QUICK, disp_min=-80, disp_max=0, device=device).check(*pair) == ()


@pytest.mark.parametrize("quality", [20, 40, 70])
def test_the_blocks_of_a_smooth_jpeg_are_not_matched(quality, device):
    shades = np.random.default_rng(quality).uniform(100, 180, (4, 7)).astype("f4")
    wall = cv2.resize(shades, (500, 200), interpolation=cv2.INTER_CUBIC)
    wall[160:] = shifted_noise(0, 40, 500)[0]
    pair = photographed(wall[:, :480], 0, 1, quality), photographed(wall[:, 20:], 1, 1.1, quality)
    assert Matcher(**QUICK, device=device).scene_range(*pair) in ((0, 40), (0, 48))


@pytest.mark.parametrize(("scene", "gain", "quality"), [("corridor", 0.12, 70), ("stairs", 1, 15)])
def test_dark_rooms_with_blank_walls_get_no_false_obstacle(scene, gain, quality, data):
    pair = [
        photographed(cv2.imread(data(f"formats/oak-d/{scene}_{side}.png"), 0), seed, gain, quality)
        for seed, side in enumerate(["left", "right"])
    ]
    start, stop = Matcher(**QUICK).scene_range(*pair)
    assert start == 0
    assert 16 < stop <= 80
    result = stereo.predict(*pair, **QUICK, disp_max=64)
    assert not any("exceeds" in fault for fault in result.warnings)
    assert result.status.max() < stereo.Status.NO_DATA


def test_a_lamp_does_not_hide_the_dim_scene_around_it(device):
    left, right = (view[..., 1].astype("f4") for view in (LEFT, RIGHT))
    left[10:30, 200:220] = right[10:30, 190:210] = 30_000
    assert 60 < Matcher(**QUICK, device=device).scene_range(left, right)[1] <= 96


@pytest.mark.parametrize("shift", [300, 301, -75])
def test_a_large_shift_is_found(shift, device):
    result = stereo.predict(*shifted_noise(shift, 64, 1024), **QUICK, device=device)
    assert np.abs(result.disparity[:, 340:-100] - shift).max() < 0.25


def test_a_range_of_both_signs_scores_as_the_true_one(device):
    left, right, truth = LEFT[:120, 40:], RIGHT[:120, :-40], TRUTH[:120, 40:] - 40
    found = stereo.predict(left, right, **QUICK, device=device)
    given = stereo.predict(left, right, **QUICK, device=device, disp_min=-40, disp_max=24)
    assert found.warnings == given.warnings == ()
    assert bad_percent(found.disparity, truth) < bad_percent(given.disparity, truth) + 0.3


def test_doffs_lets_the_range_reach_towards_infinity_but_not_past_it():
    assert -31 <= Matcher(**QUICK, doffs=31).scene_range(LEFT, RIGHT)[0] < 0
    assert Matcher(**QUICK, doffs=2).scene_range(LEFT, RIGHT)[0] == -2
    assert Matcher(**QUICK, doffs=-5).scene_range(LEFT, RIGHT)[0] == 5


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize(("shift", "width"), [(-20, 200), (130, 256), (-20, 300)])
def test_a_later_pair_that_reaches_further_gets_its_own_range(shift, width, checks):
    matcher, usual = Matcher(**QUICK, checks=checks), shifted_noise(5, 64, 300)
    first = matcher(*usual).disparities
    result = matcher(*shifted_noise(shift, 64, width))
    if checks or width != 300:
        assert np.median(result.disparity[:, 140:-20]) == pytest.approx(shift, abs=0.1)
    assert matcher(*usual).disparities == first


def test_the_first_pair_extends_the_range_of_later_ones():
    matcher = Matcher(**QUICK)
    matcher(*shifted_noise(150, 64, 300))
    assert 150 in matcher(*shifted_noise(5, 64, 300)).disparities
    assert matcher.find_range(*shifted_noise(5, 64, 300)) == (0, 104)


def test_what_the_user_gave_stays():
    pair = shifted_noise(40)
    assert Matcher(**QUICK, disp_max=16).find_range(*pair) == (0, 16)
    for given in (-9, 30):
        start, stop = Matcher(**QUICK, disp_min=given).find_range(*pair)
        assert start == given
        assert 40 < stop <= 96


def test_a_blank_frame_leaves_the_range_and_the_checks_to_the_next():
    matcher = Matcher(**QUICK)
    matcher(FLAT, FLAT)
    assert "swapped" in matcher(*shifted_noise(-20)).warnings[0]
    assert matcher.disp_min < -20
    assert matcher.find_range(FLAT, FLAT) == (0, 64)


def test_a_batch_gets_one_range_for_all_its_pairs(device):
    pairs = torch.tensor(np.array([shifted_noise(shift) for shift in (-12, 30)]), device=device)
    start, stop = Matcher(**QUICK, device=device).find_range(*pairs[:, :, None].unbind(1))
    assert start < -12
    assert stop > 30


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint16) * 16,
        lambda image: image * 1e-6,
        lambda image: np.where(np.arange(741)[:, None] < 30, np.nan, image),
    ],
)
def test_scale_and_missing_data_do_not_change_the_range(convert, device):
    matcher = Matcher(**QUICK, device=device)
    with torch.autocast(device, torch.bfloat16):
        found = matcher.scene_range(convert(LEFT), convert(RIGHT))
    assert found == matcher.scene_range(LEFT, RIGHT)


@pytest.mark.parametrize("size", [(1, 2), (9, 17), (8, 22), (41, 3), (2, 700), (300, 12)])
def test_tiny_images_need_no_range_and_get_no_warning(size, device):
    result = stereo.predict(*shifted_noise(1, *size), **QUICK, device=device)
    assert np.isfinite(result.disparity).all()
    assert (result.disparity.shape, result.warnings) == (size, ())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"disp_min": 1.5}, "disp_min must be a whole number"),
        ({"disp_min": 500}, "fits an image 96 pixels wide"),
        ({"doffs": np.nan}, "doffs must be from"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(StereoError, match=message):
        stereo.predict(*shifted_noise(5), **QUICK, **options)


def test_another_width_gets_its_own_range():
    matcher = stereo.Matcher(method="census")
    matcher(*shifted_noise(5, 64, 128))
    assert np.median(matcher(*shifted_noise(40, 64, 512)).disparity) == pytest.approx(40, abs=0.1)
