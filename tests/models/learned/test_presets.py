"""Whatever `Matcher` offers works with each preset of the default method."""

import numpy as np
import pytest
import torch

import stereo
from stereo import Status
from stereo.models.learned.config import Run
from stereo.models.learned.ensemble import match_ensemble, match_resized
from stereo.models.learned.maps import grow_near_objects
from stereo.models.learned.model import Learned
from tests.pairs import shifted_noise, square_on_a_wall


@pytest.fixture(params=Learned.presets)
def options(request, device):
    return {"preset": request.param, "device": device, "checks": False}


def test_a_batch_of_odd_size_with_a_signed_range(options):
    pairs = [shifted_noise(shift, 25, 67) for shift in (-6, 4)]
    left, right = torch.tensor(np.array(pairs)).movedim(1, 0)[:, :, None]
    result = stereo.predict(left, right, disp_min=-9, disp_max=8, right_view=True, **options)
    for maps in (result.disparity, result.right_disparity):
        error = maps[..., 10:-10] - torch.tensor([-6, 4])[:, None, None]
        assert error.abs().mean((1, 2)).max() < 0.25


def test_masks_and_the_cost_volume(options):
    left, right = (view.astype(np.float32) for view in shifted_noise(5, 25, 67))
    left[:6, 30:40] = np.nan
    result = stereo.predict(left, right, disp_max=11, cost_volume=True, **options)
    assert np.array_equal(np.isnan(result.disparity), np.isnan(left))
    assert np.array_equal(result.status == Status.NO_DATA, np.isnan(left))
    assert result.cost_volume.shape == (25, 67, 11)
    assert (result.cost_volume.argmin(-1)[10:, 10:] == 5).all()
    assert np.abs(result.disparity[10:, 10:] - 5).mean() < 0.25


def test_a_tight_budget_leaves_no_seam(options):
    pair = shifted_noise(5, 24, 400)
    model = stereo.load_model(preset=options["preset"])
    budget = int(0.9 * model.working_bytes(pair[0].size, 8, options["device"] == "cuda"))
    result = stereo.predict(*pair, disp_max=8, max_memory=budget, **options)
    assert np.abs(result.disparity[:, 10:] - 5).max() < 1


@pytest.mark.parametrize("size", [(1, 1), (2, 9)])
def test_the_smallest_images(options, size):
    image = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    assert stereo.predict(image, image, disp_max=4, **options).disparity.shape == size


@pytest.mark.parametrize(("scale", "flips"), [(0.5, False), (1.5, True), (2, False)])
def test_a_resized_run_gives_pixels_of_the_pairs_own_size_and_keeps_outlines(scale, flips):
    image = torch.zeros(1, 1, 8, 12)
    image[:, :, :4] = 1

    def match(left, right, disparities):
        assert disparities[-1] >= 19 * scale
        ones = torch.ones_like(left[:, 0])
        return torch.stack([scale * (2 + 10 * (left[:, 0] > 0.5)), ones, scale * ones])

    disparity, *others = match_resized(match, image, image, range(20), scale, flips)
    torch.testing.assert_close(disparity, 2 + 10 * image[:, 0])
    torch.testing.assert_close(others, [torch.ones_like(disparity)] * 2)


def test_runs_near_the_median_are_averaged_by_size_and_confidence():
    by_width = {8: (5, 1, 0.2), 16: (12, 0.5, 0.8), 12: (22.5, 1, 9)}

    def match(left, right, disparities, levels):
        assert levels == 2 + (left.shape[3] > 8)
        return torch.stack([left[:, 0] + value for value in by_width[left.shape[3]]])

    image, runs = torch.zeros(1, 1, 4, 8), [Run(), Run(2, 1), Run(1.5, 1, True)]
    merged = match_ensemble(match, image, image, range(20), 2, runs)
    assert merged.mean((1, 2, 3)).tolist() == pytest.approx([5.5, 0.75, 0.3], abs=0.01)


@pytest.mark.parametrize(
    ("enlarged", "expected"), [((12, 0.5), 5.5), ((30, 0.4), 5), ((30, 0.9), 15)]
)
def test_two_runs_are_averaged_where_they_agree_and_else_the_surer_counts(enlarged, expected):
    def match(left, right, disparities, levels):
        values = (5, 1, 1) if left.shape[3] == 8 else (*enlarged, 1)
        return torch.stack([left[:, 0] + value for value in values])

    image = torch.zeros(1, 1, 4, 8)
    merged = match_ensemble(match, image, image, range(20), 2, [Run(), Run(2)])
    assert merged[0].mean().item() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("period", "disparity"), [(20, 47), (32, 55)])
def test_stripes_that_match_in_many_places_are_not_sure(options, period, disparity):
    left, right = (view.copy() for view in shifted_noise(8, 128, 288))
    stripes = 128 + 80 * np.tanh(4 * np.sin(np.arange(400) * 2 * np.pi / period))
    left[40:96], right[40:96] = stripes[:288], stripes[disparity : disparity + 288]
    confidence = stereo.predict(left, right, **options).confidence
    assert (confidence[46:90, 96:] > 0.9).mean() < 0.05
    assert np.median(confidence[:32, 16:]) > 0.9


@pytest.mark.parametrize("preset", Learned.presets)
def test_a_margin_grows_near_objects_by_so_many_pixels(preset, device):
    options = {"disp_max": 48, "preset": preset, "device": device, "checks": False}
    plain, grown = (
        stereo.predict(*square_on_a_wall(), settings={"margin": margin}, **options)
        for margin in (0, 3)
    )
    is_near = [result.disparity[40:80] > 25 for result in (plain, grown)]  # Between 10 and 40.
    for added in np.array_split(is_near[1] & ~is_near[0], [140], 1):  # To the left and the right.
        assert added.sum(1).min() == 3
    assert np.array_equal(grown.disparity[:20], plain.disparity[:20])
    assert (grown.status[40:80, 170:172] == Status.OK).mean() > 0.8


def test_a_margin_leaves_slopes_alone_and_brings_the_near_pixels_other_maps():
    disparity = torch.tensor([0.0, 1, 2, 3, 4, 20, 20, 5, 5, 5])
    estimate = torch.stack([disparity, disparity / 100, disparity + 1]).view(3, 1, 1, -1)
    expected = torch.tensor([0.0, 1, 2, 20, 20, 20, 20, 20, 20, 5])
    grown = grow_near_objects(estimate, 2).flatten(1)
    assert torch.equal(grown, torch.stack([expected, expected / 100, expected + 1]))


def test_a_doubtful_pixel_at_an_outline_does_not_make_the_margin_doubtful():
    estimate = torch.tensor([[20, 20, 20.3, 5, 5, 5], [0.9, 0.9, 0.1, 0.9, 0.9, 0.9], [1] * 6])
    disparity, confidence, _ = grow_near_objects(estimate.view(3, 1, 1, -1), 2).flatten(1)
    assert disparity.tolist() == pytest.approx([20, 20, 20.3, 20, 20.3, 5])
    assert confidence.tolist() == pytest.approx([0.9, 0.9, 0.1, 0.9, 0.1, 0.9])
