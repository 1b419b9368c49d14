import torch

from stereo import ops
from tests.ops.inputs import CASES, assert_matches, each_case, each_view, for_each_image, on
from tests.reference import costs


@each_case
@each_view
def test_census_cost_matches_the_reference(case, view, device):
    images = case.images(channels=3 if case == CASES["batch"] else 1)
    expected = for_each_image(
        lambda *pair: costs.census_cost(*pair, case.disparities, view), *images
    )
    for dtype in (torch.float32, torch.float16):
        volume = ops.census_cost(*on(device, *images), **case.limits, view=view, dtype=dtype)
        assert volume.dtype == dtype
        assert_matches(volume, expected)


def test_census_cost_counts_places_outside_the_image_as_differences(device):
    image = torch.rand(1, 1, 9, 9, device=device)
    volume = ops.census_cost(image, image, disp_max=1)[0, ..., 0]
    assert (volume[4, 4], volume[0, 4], volume[0, 0]) == (0, 4 * 9, 81 - 5 * 5)


@each_case
@each_view
def test_ad_cost_matches_the_reference(case, view, device):
    images = case.images(channels=3 if case == CASES["batch"] else 1)
    expected = for_each_image(lambda *pair: costs.ad_cost(*pair, case.disparities, view), *images)
    for dtype in (torch.float32, torch.float16):
        volume = ops.ad_cost(*on(device, *images), **case.limits, view=view, dtype=dtype)
        assert volume.dtype == dtype
        assert_matches(volume, expected)


def test_ad_cost_is_a_mean_also_where_the_window_is_cut_off(device):
    left = torch.zeros(1, 1, 6, 12, device=device)
    volume = ops.ad_cost(left, left + 2, disp_max=3)
    assert volume[volume.isfinite()].unique().tolist() == [2]
