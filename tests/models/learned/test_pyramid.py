"""The default weights, whose finer levels have no volume."""

import cv2
import numpy as np
import pytest
import torch

import stereo
from stereo.models.learned.config import LearnedSettings
from stereo.models.learned.evidence import _farthest_surfaces
from stereo.models.learned.plane_fit import HEAD_PARTS, PlaneFit
from tests.pairs import bad_percent, sample, shifted_noise

BAND = slice(180, 340)


@pytest.fixture
def options(device):
    return {"device": device, "checks": False}


@pytest.mark.parametrize(
    ("width", "height", "levels"), [(64, 48, 2), (1280, 720, 2), (1920, 1080, 3), (4000, 3000, 4)]
)
def test_the_number_of_levels_follows_the_size(width, height, levels):
    assert LearnedSettings().levels_for(width * height) == levels
    assert LearnedSettings(levels=5).levels_for(width * height) == 5


def test_about_two_thirds_of_the_errors_lie_within_the_uncertainty(options):
    left, right, truth = sample(BAND)
    result, known = stereo.predict(left, right, disp_max=64, **options), np.isfinite(truth)
    errors, uncertainty = np.abs(result.disparity - truth)[known], result.uncertainty[known]
    assert 0.6 < (errors <= uncertainty).mean() < 0.76
    assert np.median(uncertainty[errors > 2]) > 3 * np.median(uncertainty)


def test_a_texture_of_hues_alone_is_matched(options):
    hues = (
        cv2.GaussianBlur(view.astype(np.float32), (0, 0), 1.5) - 128
        for view in shifted_noise(6, 64, 128)
    )
    pair = [128 + hue[..., None] * np.float32([1, -0.299 / 0.587, 0]) for hue in hues]
    disparity = stereo.predict(*pair, disp_max=32, **options).disparity
    assert np.abs(disparity[:, 16:] - 6).mean() < 0.5


def test_grey_in_three_channels_is_grey(options):
    grey = [view[..., 1] for view in sample(BAND)[:2]]
    matcher = stereo.Matcher(disp_max=64, preset="fast", **options)
    once, thrice = (matcher(*pair).disparity for pair in (grey, [np.dstack([v] * 3) for v in grey]))
    assert bad_percent(thrice, once, 0.1) < 1


def test_a_post_keeps_its_width(options):
    left, right = (view.copy() for view in sample(slice(330, 460))[:2])
    left[10:120, 300:340] = right[10:120, 210:250] = sample()[0][200:310, 330:370]
    disparity = stereo.predict(left, right, disp_max=112, **options).disparity
    assert (np.abs(disparity[20:110, 280:360] - 90) < 3).sum(1).mean() == pytest.approx(40, abs=1)


@pytest.mark.parametrize("levels", [2, 3])
def test_bands_give_the_maps_of_one_piece(levels, device):
    model = stereo.load_model(settings={"levels": levels, "passes": 1})
    model.for_inference(torch.device(device))
    views = [torch.from_numpy(v[:330, 300:460]).permute(2, 0, 1)[None] for v in sample()[:2]]
    with torch.no_grad():
        whole, banded = (
            model(*(view.to(device) for view in views), disp_max=64, _band_pixels=pixels).disparity
            for pixels in (None, 160 * 200)
        )
    assert not torch.equal(whole, banded)
    assert ((whole - banded).abs() > 0.5).float().mean() < 0.01


def test_a_matcher_short_of_memory_takes_bands_and_no_tiles(options, caplog):
    caplog.set_level("INFO", "stereo")
    pair, model = shifted_noise(5, 600, 64), stereo.load_model()
    budget = int(0.8 * model.working_bytes(pair[0].size, 8, options["device"] == "cuda"))
    result = stereo.predict(*pair, disp_max=8, max_memory=budget, **options)
    assert "tiles" not in caplog.text
    assert np.abs(result.disparity[:, 10:] - 5).max() < 1
    assert result.uncertainty.shape == (600, 64)


def test_the_background_is_the_farthest_sure_surface():
    disparity, weight = torch.full((1, 8, 200), 30.0), torch.ones(1, 8, 200)
    disparity[..., :8], disparity[..., 100:110], weight[..., 100:110] = 12, 3, 0.1
    (anywhere, nearby), _ = _farthest_surfaces(torch.stack([disparity, weight]))
    assert (anywhere == 12).all()
    assert nearby[0, 0, [0, 40, 100, 199]].tolist() == [12, 12, 30, 30]


def test_a_plane_is_continued_across_an_area_with_no_confidence():
    y, x = torch.meshgrid(torch.arange(70.0), torch.arange(122.0), indexing="ij")
    plane, is_known = 20 + 0.1 * x + 0.2 * y, x < 70
    current = torch.stack([plane.where(is_known, plane - 3), is_known.float()])[:, None]
    fit = PlaneFit(8).requires_grad_(False)
    fit.head.weight.zero_()
    _, _, nearness, _, _, ridge = fit.head.bias.zero_().split(HEAD_PARTS)
    nearness.fill_(-6)  # Each cell looks far and wide,
    ridge.fill_(-6)  # and trusts the slope that it finds.
    disparity, _ = fit(torch.zeros(1, 35, 61, 8), current)
    assert (disparity[0] - plane).abs().max() < 0.2


def test_a_blank_slanted_wall_is_filled_in_between_its_few_marks(options):
    y, x = np.indices((192, 320), np.float32)
    truth = 6 + 0.04 * x + 0.03 * y
    marks = cv2.GaussianBlur(shifted_noise(0, 192, 320)[0].astype(np.float32), (0, 0), 1) - 128
    left = 128 + 2 * marks * ((x % 130 < 45) & (y % 150 < 40))
    right = cv2.remap(left, (x + 6 + 0.03 * y) / 0.96, y, cv2.INTER_CUBIC)
    noise = np.random.default_rng(0).normal(0, 1, (2, 192, 320)).astype(np.float32)
    disparity = stereo.predict(left + noise[0], right + noise[1], **options).disparity
    assert np.abs(disparity - truth)[:, 20:300].mean() < 0.25


@pytest.mark.gpu
def test_memory_hardly_grows_with_the_range():
    matchers = (stereo.Matcher(disp_max=end, checks=False) for end in (64, 640))
    pair, peaks = shifted_noise(5, 1080, 1920), []
    for matcher in matchers:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        matcher(*pair)
        peaks.append(torch.cuda.max_memory_allocated() - before)
    assert peaks[1] < 1.1 * peaks[0]
