"""Whatever `Matcher` offers works with each preset of the default method."""

import logging

import numpy as np
import pytest
import torch
from stereo.models.learned.proposals import Proposal
from stereo.models.learned.settings import PRESETS, LearnedSettings

import stereo
from stereo import Status
from stereo.models.learned.ensemble import match_ensemble, match_resized
from tests.pairs import shifted_noise


@pytest.fixture(params=PRESETS)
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


def test_tiles_leave_no_seam(options, caplog):
    caplog.set_level(logging.INFO, "stereo.inference.runner")
    pair, model = shifted_noise(5, 24, 400), stereo.load_model(preset=options["preset"])
    per_pixel, per_cell = model.footprint(on_gpu=options["device"] == "cuda")
    budget = int(0.9 * pair[0].size * (per_pixel + 8 * per_cell))
    result = stereo.predict(*pair, disp_max=8, max_memory=budget, **options)
    assert "tiles of" in caplog.text
    assert np.abs(result.disparity[:, 10:] - 5).max() < 1


@pytest.mark.parametrize(("preset", "count"), [("balanced", 1025), ("best", 587), ("fast", 2048)])
def test_the_memory_estimate_covers_the_checkpoints_of_long_ranges(preset, count):
    scale = {"fast": 0.5, "balanced": 1, "best": 1.75}[preset]
    volumes, checkpoints = 4 * count * scale, 8192  # For each pixel of the finest SGM.
    estimate = stereo.load_model(preset=preset).working_bytes(1000, count, on_gpu=True)
    assert estimate > 1000 * scale**2 * (volumes + checkpoints)


@pytest.mark.parametrize("size", [(1, 1), (2, 9)])
def test_the_smallest_images(options, size):
    image = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    assert stereo.predict(image, image, disp_max=4, **options).disparity.shape == size


@pytest.mark.parametrize(("scale", "flips"), [(0.5, False), (1.5, True), (2, False)])
def test_a_resized_run_gives_pixels_of_the_pairs_own_size_and_keeps_outlines(scale, flips):
    images = torch.zeros(2, 1, 8, 12)
    images[:, :, :4] = 1

    def match(images, disparities):
        assert disparities[-1] >= 19 * scale
        return Proposal(scale * (2 + 10 * (images[:1, 0] > 0.5)), torch.ones_like(images[:1, 0]))

    disparity, _ = match_resized(match, images, range(20), scale, flips)
    torch.testing.assert_close(disparity, 2 + 10 * images[:1, 0])


def test_runs_near_the_median_are_averaged_by_size_and_confidence():
    by_width = {8: (5, 1), 16: (6, 0.5), 12: (15, 1)}

    def match(images, disparities, is_enlarged):
        (disparity, confidence), plane = by_width[images.shape[3]], images[:1, 0]
        assert is_enlarged == (images.shape[3] > 8)
        return Proposal(plane + disparity * images.shape[3] / 8, plane + confidence)

    runs = [(1, False), (2, False), (1.5, True)]
    merged = match_ensemble(match, torch.zeros(2, 1, 4, 8), range(20), runs)
    assert [plane.mean().item() for plane in merged] == pytest.approx([5.5, 0.75], abs=0.01)


def test_only_a_pyramid_gains_a_level_for_an_enlarged_pair():
    assert LearnedSettings(passes=1).passes_by_level(is_enlarged=False) == [1, 2]
    assert LearnedSettings(passes=1).passes_by_level(is_enlarged=True) == [1, 2, 2]
    assert LearnedSettings(levels=1).passes_by_level(is_enlarged=True) == [2]
