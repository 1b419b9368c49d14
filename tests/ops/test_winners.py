import numpy as np
import pytest
import torch

from stereo import ops
from tests.ops.gradients import check_against_twin, each_float
from tests.ops.inputs import assert_matches, each_case, each_dtype, for_each_image, on
from tests.reference import differentiable as twins
from tests.reference import maps


@each_case
@each_dtype
def test_winner_matches_the_reference(case, dtype, device):
    volume = (case.volume(dtype=dtype) * 8).round()  # Coarse enough for ties.
    disparity, margin = ops.winner(volume.to(device), disp_min=case.disp_min)
    expected = for_each_image(lambda costs: np.stack(maps.winner(costs, case.disp_min)), volume)
    assert_matches(disparity, expected[:, 0], tolerance=0)
    assert_matches(margin, expected[:, 1], tolerance=0)


@each_case
@each_dtype
def test_subpixel_matches_the_reference(case, dtype, device):
    inputs = case.disparity(), case.volume(dtype=dtype)
    refined = ops.subpixel(*on(device, *inputs), disp_min=case.disp_min)
    assert_matches(
        refined, for_each_image(lambda *row: maps.subpixel(*row, case.disp_min), *inputs)
    )


def check_soft_argmin(volume, device, **options):
    pair = ops.soft_argmin, twins.soft_argmin
    return check_against_twin(*pair, [volume], device, volume.dtype, **options)


@each_case
@pytest.mark.parametrize("options", [{}, {"maximize": True, "temperature": 0.3}], ids=str)
def test_soft_argmin_matches_its_twin(case, options, device):
    volume = 3 * torch.randn(case.batch, len(case.disparities), case.height, case.width)
    check_soft_argmin(volume, device, disp_min=case.disp_min, **options)


@each_float
def test_soft_argmin_takes_any_type_and_gives_at_least_float32(dtype, device):
    disparity = check_soft_argmin(torch.randn(2, 21, 3, 5).to(dtype), device)
    assert disparity.dtype == torch.promote_types(dtype, torch.float32)


def test_soft_argmin_large_costs_lose_no_precision(device):
    check_soft_argmin(1e6 + torch.randn(1, 20, 3, 5), device)


def test_soft_argmin_infinite_costs_have_no_weight_and_no_gradient(device):
    volume = torch.full((1, 12, 1, 2), torch.inf, device=device)
    volume[0, [9, 11], 0, 0] = 5
    disparity = ops.soft_argmin(volume.requires_grad_(), disp_min=-3)
    disparity.sum().backward()
    assert disparity[0, 0, 0] == 7
    assert disparity[0, 0, 1].isnan()
    assert volume.grad[0, :, 0].T.tolist() == [[0] * 9 + [0.5, 0, -0.5], [0] * 12]


def test_soft_argmin_nan_is_not_hidden(device):
    volume = torch.zeros(1, 3, 1, 1, device=device)
    volume[0, 1] = torch.nan
    assert ops.soft_argmin(volume).isnan()
