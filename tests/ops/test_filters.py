import pytest
import torch

from stereo import ops
from tests.ops.inputs import assert_matches, each_case, for_each_image
from tests.reference import maps


@each_case
def test_median_matches_the_reference(case, device):
    disparity = case.disparity(steps_per_pixel=2)
    output = ops.median(disparity.to(device))
    assert_matches(output, for_each_image(maps.median, disparity), tolerance=0)


def test_median_of_whole_windows_and_those_with_a_gap(device):
    disparity = torch.randint(-9, 9, (1, 24, 70)).float()
    disparity[0, 3, 5], disparity[0, 15, 40], disparity[0, 16, 9] = torch.nan, torch.inf, -torch.inf
    expected = for_each_image(maps.median, disparity)
    assert_matches(ops.median(disparity.to(device)), expected, tolerance=0)


@each_case
@pytest.mark.parametrize(("sigma", "threshold"), [(0.7, 2), (7.74, 5), (50, 1), (1, 0)])
def test_blur_matches_the_reference(case, sigma, threshold, device):
    disparity = case.disparity(steps_per_pixel=4)
    output = ops.blur(disparity.to(device), sigma=sigma, threshold=threshold)
    assert_matches(output, for_each_image(lambda d: maps.blur(d, sigma, threshold), disparity))
