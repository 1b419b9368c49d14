import gc
import logging
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import stereo
from stereo import Matcher, Status, StereoError
from stereo._utils import progress
from stereo.inference import runner
from stereo.models.census import Census
from stereo.models.mc_cnn.patch_networks import McCnnAccurate, McCnnFast
from tests.pairs import bad_percent, sample, shifted_noise, square_on_a_wall

QUICK = {"method": "census"}


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, "stereo.inference.runner")
    return caplog


def least_budget(pair, **options):
    with pytest.raises(StereoError, match="Raise max_memory") as refusal:
        stereo.predict(*pair, **options, max_memory=49 * pair[0].size)
    return re.search(r"need (\d+ MB)", str(refusal.value))[1]


@pytest.mark.parametrize(("method", "budget"), [("census", "30MB"), ("learned", "64MB")])
def test_tiles_agree_with_one_piece_where_that_is_sure_and_add_no_edges(
    method, budget, device, notes
):
    options = {"method": method, "disp_max": 64, "device": device, "checks": False}
    whole = stereo.predict(*sample()[:2], **options)
    assert not notes.text
    tiled = stereo.predict(*sample()[:2], **options, max_memory=budget)
    assert "tiles of" in notes.text
    is_sure = whole.confidence > np.median(whole.confidence)
    is_off = np.abs(tiled.disparity - whole.disparity) > 1
    # A hidden patch of floor can be sure from context that a tile lacks. The tile must doubt it.
    is_excused = (whole.status == stereo.Status.OCCLUDED) & (tiled.confidence < 0.8)
    assert (is_off & ~is_excused)[is_sure].mean() < 0.001
    for axis in (0, 1):  # A seam would be a row or a column full of new steps.
        old, new = (np.abs(np.diff(each.disparity, axis=axis)) for each in (whole, tiled))
        assert (new > old + 0.5).mean(1 - axis).max() < 0.1


@pytest.mark.parametrize(
    ("method", "part", "budget"),
    [("census", np.s_[:], "30MB"), ("learned", np.s_[200:300, :400], "50MB")],
)
def test_tiles_keep_the_status(method, part, budget, device, notes):
    pair = [image[part] for image in sample()[:2]]
    options = {"method": method, "disp_max": 64, "device": device, "checks": False}
    whole, tiled = (stereo.predict(*pair, **options, max_memory=limit) for limit in (None, budget))
    assert "tiles of" in notes.text
    assert np.mean(tiled.status == whole.status) > 0.98


@pytest.mark.parametrize(("shift", "disp_min", "disp_max"), [(30, 0, 40), (-30, -40, 8)])
def test_the_least_budget_that_is_named_works_and_leaves_no_seam(shift, disp_min, disp_max, device):
    pair = shifted_noise(shift, 90, 300)
    options = QUICK | {"disp_min": disp_min, "disp_max": disp_max, "device": device}
    budget = least_budget(pair, **options)
    result = stereo.predict(*pair, **options, max_memory=budget, right_view=True)
    for disparity in (result.disparity, result.right_disparity):
        assert np.abs(disparity[:, 40:-40] - shift).max() < 0.25
    assert (result.status[:, 40:-40] == Status.OK).all()


def test_a_batch_with_missing_data_goes_pair_by_pair(device, notes):
    pair = torch.tensor(np.array(square_on_a_wall()), device=device).float()
    left, right = torch.stack([pair, pair.flip(1)] * 4, 1)[:, :, None]
    left[1, :, :9] = right[2, :, :, 50:60] = torch.nan
    options = QUICK | {"disp_max": 48, "device": device, "checks": False}
    whole = stereo.predict(left, right, **options)
    apart = stereo.predict(
        left, right, **options, max_memory={"cpu": "30MB", "cuda": "28MB"}[device]
    )
    assert "tiles of" in notes.text
    torch.testing.assert_close(apart.disparity, whole.disparity, equal_nan=True)
    assert torch.equal(apart.status, whole.status)


@pytest.fixture
def _impatient(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "stereo")
    monkeypatch.setattr(runner, "_PIXELS_WORTH_TIMING", 0)
    monkeypatch.setattr(runner, "_SECONDS_WORTH_TELLING", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", (0, 0))


@pytest.mark.usefixtures("_impatient")
def test_the_first_pair_in_tiles_shows_an_estimate_and_then_its_progress(caplog):
    matcher = Matcher(**QUICK, disp_max=16, device="cpu", max_memory="2MB")
    matcher(*shifted_noise(5, 90, 300))
    plan, estimate, *lines = caplog.messages
    assert re.match(r"One piece would take .* the budget is 2 MB: matching \d+ tiles", plan)
    assert re.match(r"This takes about \d+ s on the CPU", estimate)
    assert re.match(r"Tiles: \d+ %, \d+ s left", lines[-1])
    caplog.clear()
    matcher(*shifted_noise(5, 90, 300))
    assert not caplog.messages


@pytest.mark.usefixtures("_impatient")
def test_one_piece_is_estimated_from_a_strip_of_it(caplog, monkeypatch):
    class Slow(Census):
        def forward(self, left, right, **limits):
            clock.now += left.values.shape[2] / 10
            return super().forward(left, right, **limits)

    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(runner, "time", clock)
    stereo.predict(*shifted_noise(5, 400, 64), weights=Slow(), disp_max=16, device="cpu")
    assert caplog.messages == ["This takes about 40 s on the CPU."]


def test_the_default_budget_follows_the_free_memory(monkeypatch, notes):
    monkeypatch.setattr(runner, "free_bytes", lambda _: 25 * 10**5)
    stereo.predict(*shifted_noise(5, 90, 300), **QUICK, disp_max=16, device="cpu")
    assert "the budget is 2 MB" in notes.text


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, MemoryError, "too many bytes"])
def test_after_running_out_of_memory_it_plans_with_what_is_left(error, device, monkeypatch, notes):
    def run_out(*_, **__):
        if isinstance(error, str):
            torch.empty(2**60, dtype=torch.uint8)
        raise error

    matcher, pair = Matcher(**QUICK, disp_max=16, device=device), shifted_noise(5, 90, 300)
    matcher(*pair)
    monkeypatch.setattr(runner, "free_bytes", lambda _: 5 * 10**6)
    with monkeypatch.context() as full:
        full.setattr(Census, "forward", run_out)
        with pytest.raises(StereoError, match=r"too little free memory.*Lower max_memory"):
            matcher(*pair)
    assert np.median(matcher(*pair).disparity) == pytest.approx(5, abs=0.1)
    assert "tiles of" in notes.text


def test_images_that_no_tiles_can_help_are_refused_before_any_work():
    huge = torch.zeros(1, 1, dtype=torch.uint8).expand(10**6, 10**6)
    with pytest.raises(StereoError, match=r"1000000 x 1000000 need over .* GB.*shrink the images"):
        stereo.predict(huge, huge, **QUICK, device="cpu")


class Marking(Census):
    """Gives each pixel's disparity as its uncertainty too, and can cut its own tiles."""

    tiling = None

    def forward(self, *views, pieces=1, **limits):
        result = super().forward(*views, **limits)
        return replace(result, uncertainty=result.disparity * pieces)

    def tiled_within(self, *_):
        return self.tiling


@pytest.mark.parametrize("options", [{}, {"max_memory": "3MB"}, {"vertical": True}, {"scale": 0.5}])
def test_the_uncertainty_goes_wherever_the_disparity_goes(options, device):
    pair = [view.T if "vertical" in options else view for view in square_on_a_wall()]
    matcher = Matcher(weights=Marking(), disp_max=48, device=device, **options)
    calibration = stereo.Calibration(
        size=pair[0].shape[::-1], focal=200, baseline=0.1, vertical="vertical" in options
    )
    for _ in range(3):
        frame = stereo.Pipeline(calibration, matcher)(*pair)
    assert np.mean(np.abs(frame.result.uncertainty - frame.result.disparity) < 0.5) > 0.99
    assert np.nanmedian(frame.depth_uncertainty / frame.depth) == pytest.approx(1, abs=0.01)


def test_a_model_that_cuts_its_own_tiles_gets_the_whole_pair(device, notes):
    model = Marking()
    model.tiling = {"pieces": 3}
    options = {"weights": model, "disp_max": 48, "device": device}
    whole, tight = (
        stereo.predict(*square_on_a_wall(), **options, max_memory=m) for m in (None, "3MB")
    )
    assert not notes.text
    np.testing.assert_allclose(tight.uncertainty, 3 * whole.uncertainty)


@pytest.mark.parametrize("scale", [0.5, 0.37, 1.5])
def test_scaled_maps_keep_the_size_and_the_unit(scale, device):
    left, right, truth = sample()
    result = stereo.predict(left, right, **QUICK, scale=scale, right_view=True, device=device)
    assert result.status.shape == result.right_disparity.shape == truth.shape
    assert (result.warnings, result.disparities) == ((), range(256))
    assert bad_percent(result.disparity, truth) < 20
    assert abs(np.nanmedian(result.disparity - truth)) < 0.2


def test_scaling_puts_no_point_between_a_thing_and_its_background():
    disparity = stereo.predict(*square_on_a_wall(), **QUICK, scale=0.5).disparity[40:80, 150:190]
    assert ((np.abs(disparity - 40) < 2) | (np.abs(disparity - 10) < 2)).all()


def test_with_no_room_for_graphs_a_pair_is_one_quiet_tile(device, notes):
    pair, options = shifted_noise(5, 90, 300), QUICK | {"disp_max": 16, "device": device}
    tight = stereo.predict(*pair, **options, max_memory="10MB")
    assert not notes.text
    assert np.array_equal(tight.disparity, stereo.predict(*pair, **options).disparity)


@pytest.mark.gpu
@pytest.mark.parametrize("paths", [4, 8])
def test_a_long_range_of_census_stays_within_its_estimate(paths):
    model, pair = Census(), torch.rand(2, 1, 1, 256, 1100, device="cuda")
    model.configure(None, {"paths": paths})
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    model(*pair, disp_max=1025)
    assert torch.cuda.max_memory_allocated() - before < model.working_bytes(256 * 1100, 1025, True)


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["learned", "census"])
def test_the_gpu_keeps_to_the_budget(method):
    left, right, _ = sample()
    matcher = Matcher(method=method, device="cuda", max_memory="64MB")
    # cuBLAS takes a workspace for each stream on its first use. That is torch's, and stays.
    Matcher(method=method, device="cuda", max_memory="64MB")(left, right)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    for _ in range(3):
        matcher(left, right)
    assert torch.cuda.max_memory_allocated() - before < 64e6


@pytest.mark.parametrize(
    ("kind", "usual", "larger"),
    [
        (McCnnFast, {"layers": 1}, {"channels": 256}),
        (McCnnAccurate, {"layers": 1, "head_layers": 1}, {"channels": 448}),
        (McCnnAccurate, {"layers": 1, "head_layers": 1}, {"head_width": 1024}),
    ],
)
def test_a_larger_network_needs_a_larger_budget(kind, usual, larger):
    pair, options = shifted_noise(5, 90, 300), {"disp_max": 128, "checks": False}
    small, large = (
        int(least_budget(pair, weights=kind(**sizes), **options).split()[0])
        for sizes in (usual, usual | larger)
    )
    assert large > 1.5 * small


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [(McCnnFast, {"channels": 256}), (McCnnAccurate, {"channels": 256, "head_width": 1024})],
)
def test_a_larger_network_keeps_to_the_budget(kind, sizes):
    left, right, _ = sample()
    matcher = Matcher(weights=kind(**sizes), disp_max=64, device="cuda", max_memory="280MB")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    matcher(left, right)
    assert torch.cuda.max_memory_allocated() - before < 280e6
