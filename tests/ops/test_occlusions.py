import pytest

from stereo import ops
from tests.ops.inputs import assert_matches, each_case, for_each_image, on
from tests.reference import maps


@each_case
@pytest.mark.parametrize("steps_per_pixel", [1, 4])
def test_left_right_status_matches_the_reference(case, steps_per_pixel, device):
    views = case.disparity(4, steps_per_pixel), case.disparity(5, steps_per_pixel)
    status = ops.left_right_status(*on(device, *views), **case.limits)
    expected = for_each_image(lambda *pair: maps.left_right_status(*pair, case.disparities), *views)
    assert_matches(status, expected, tolerance=0)


@each_case
@pytest.mark.parametrize(
    "shares", [(0.2,) * 5, (0.01, 0.8, 0.1, 0.09, 0)], ids=["mixed", "long gaps"]
)
def test_fill_occlusions_matches_the_reference(case, shares, device):
    inputs = case.disparity(), case.status(shares)
    filled = ops.fill_occlusions(*on(device, *inputs))
    assert_matches(filled, for_each_image(maps.fill_occlusions, *inputs), tolerance=0)


@each_case
@pytest.mark.parametrize("shares", [(0.2,) * 5, (0.02, 0, 0.98, 0, 0)], ids=["mixed", "long gaps"])
def test_fill_mismatches_matches_the_reference(case, shares, device):
    inputs = case.disparity(), case.status(shares)
    filled = ops.fill_mismatches(*on(device, *inputs))
    assert_matches(filled, for_each_image(maps.fill_mismatches, *inputs), tolerance=0)


@each_case
def test_remove_nonvisible_matches_the_reference(case, device):
    disparity = case.disparity(steps_per_pixel=2)
    output = ops.remove_nonvisible(disparity.to(device))
    assert_matches(output, for_each_image(maps.remove_nonvisible, disparity), tolerance=0)


@each_case
def test_remove_occluded_matches_the_reference(case, device):
    disparity = case.disparity(steps_per_pixel=2)
    output = ops.remove_occluded(disparity.to(device))
    assert_matches(output, for_each_image(maps.remove_occluded, disparity), tolerance=0)
