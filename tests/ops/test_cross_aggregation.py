import pytest
import torch

from stereo import ops
from tests.ops.inputs import assert_matches, each_case, each_view, for_each_image, on
from tests.reference import regularization


@each_case
@pytest.mark.parametrize(("max_length", "threshold"), [(1, 0), (4, 0.5), (255, 2)])
def test_cross_arms_matches_the_reference(case, max_length, threshold, device):
    image, _ = case.images()
    arms = ops.cross_arms(image.to(device), max_length=max_length, threshold=threshold)
    expected = for_each_image(
        lambda planes: regularization.cross_arms(planes[0], max_length, threshold), image
    )
    assert_matches(arms, expected, tolerance=0)


@each_case
@each_view
def test_cross_aggregate_matches_the_reference(case, view, device):
    arms = [ops.cross_arms(image, max_length=5, threshold=0.6) for image in case.images()]
    volume = case.volume(view, torch.float16)
    expected = for_each_image(
        lambda *row: regularization.cross_aggregate(*row, case.disp_min, view), volume, *arms
    )
    for costs in (volume, volume.float()):
        output = ops.cross_aggregate(*on(device, costs, *arms), disp_min=case.disp_min, view=view)
        assert output.dtype == costs.dtype
        assert_matches(output, expected)


def test_cross_aggregate_cuts_off_arms_that_reach_past_the_image(device):
    volume = torch.rand(1, 4, 5, 1, device=device)
    arms = torch.full((1, 4, 5, 4), 255, dtype=torch.uint8, device=device)
    assert_matches(ops.cross_aggregate(volume, arms, arms), volume.cpu().mean().expand(1, 4, 5, 1))
