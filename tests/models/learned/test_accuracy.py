import numpy as np
import pytest

import stereo
from stereo import Status
from tests.pairs import bad_percent, sample, slanted_plane, square_on_a_wall

BAND = slice(180, 340)


def test_on_real_images_it_beats_mc_cnn_and_knows_where_it_fails(device):
    left, right, truth = sample(BAND)
    result = stereo.predict(left, right, disp_max=64, device=device)
    older = stereo.predict(left, right, method="mc-cnn-fast", disp_max=64, device=device)
    assert bad_percent(result.disparity, truth) < 0.7 * bad_percent(older.disparity, truth)

    known = np.isfinite(truth)
    is_good, confidence = np.abs(result.disparity - truth)[known] < 1, result.confidence[known]
    assert abs(is_good.mean() - confidence.mean()) < 0.05
    is_kept = confidence >= np.quantile(confidence, 0.2)
    assert (~is_good[is_kept]).mean() < (~is_good).mean() / 2


def test_the_range_barely_matters(device):
    left, right, truth = sample(BAND)
    tight, wide = (
        stereo.predict(left, right, disp_max=end, device=device).disparity for end in (64, 256)
    )
    # Cropping moves the pyramid's grid, so both signs get the same left view.
    positive, negative = (
        stereo.predict(left[:, 40:], other, disp_min=start, disp_max=start + 64, device=device)
        for other, start in ((right[:, 40:], 0), (right[:, :-40], -40))
    )

    def score(disparity, cropped=0):  # Where the cropped pair still shows every match.
        return bad_percent(disparity[:, 104 - cropped : -40], truth[:, 104:-40])

    assert score(wide) < score(tight) + 0.5
    assert score(negative.disparity + 40, 40) < score(positive.disparity, 40) + 0.5


def test_status_marks_the_shadow_of_a_square_and_the_band_out_of_frame(device):
    result = stereo.predict(*square_on_a_wall(), disp_max=64, device=device)
    assert (result.status[36:84, 84:106] == Status.OCCLUDED).mean() > 0.95
    assert np.abs(result.disparity[36:84, 84:106] - 10).mean() < 1
    assert (result.status[:, :8] == Status.OUT_OF_FRAME).all()
    assert (result.status[36:84, 116:164] == Status.OK).all()


def test_a_slanted_plane_is_found_between_whole_pixels(device):
    left, right, truth = slanted_plane()
    error = stereo.predict(left, right, disp_max=24, device=device).disparity - truth
    assert np.sqrt(np.mean(error[:, 16:] ** 2)) < 0.15


def test_more_passes_and_paths_are_used(device):
    left, right, truth = sample()  # On a strip, one blank patch decides the order.
    one, two, three, eight_paths = (
        stereo.predict(left, right, disp_max=64, settings=settings, device=device).disparity
        for settings in ({"passes": 1}, {"passes": 2}, {"passes": 3}, {"paths": 8})
    )
    assert bad_percent(three, truth) < bad_percent(two, truth) < bad_percent(one, truth)
    assert not np.array_equal(two, eight_paths)
    assert bad_percent(eight_paths, truth) < bad_percent(one, truth)


@pytest.mark.gpu
def test_the_gpu_repeats_itself_and_agrees_with_the_cpu():
    left, right, _ = sample()
    on_cpu, first, second = (
        stereo.predict(left, right, disp_max=64, device=device).disparity
        for device in ("cpu", "cuda", "cuda")
    )
    assert np.array_equal(first, second)
    assert bad_percent(first, on_cpu, 0.25) <= 1
