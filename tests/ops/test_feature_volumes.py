import pytest
import torch

from stereo import ops
from tests.ops.gradients import check_against_twin, each_float
from tests.ops.inputs import Case, each_case
from tests.reference import differentiable as twins


def check_concat_volume(case, dtype, device, **options):
    features = torch.randn(2, case.batch, 3, case.height, case.width).to(dtype)
    pair = ops.concat_volume, twins.concat_volume
    return check_against_twin(*pair, features, device, dtype, **case.limits, **options)


@each_case
@pytest.mark.parametrize("mask_left", [True, False])
def test_concat_volume_matches_its_twin(case, mask_left, device):
    check_concat_volume(case, torch.float32, device, mask_left=mask_left)


@each_float
def test_concat_volume_takes_any_type(dtype, device):
    assert check_concat_volume(Case(2, 3, 20, 1, 12), dtype, device).dtype == dtype


def test_concat_volume_on_a_row_worked_out_by_hand(device):
    left, right = torch.arange(1.0, 7, device=device).view(2, 1, 1, 1, 3)
    volume = ops.concat_volume(left, right, disp_max=2)
    assert volume[0, :, :, 0].tolist() == [[[1, 2, 3], [0, 2, 3]], [[4, 5, 6], [0, 4, 5]]]


def check_group_correlation(case, channels, groups, dtype, device):
    features = torch.randn(2, case.batch, channels, case.height, case.width).to(dtype)
    pair = ops.group_correlation, twins.group_correlation
    return check_against_twin(*pair, features, device, dtype, groups=groups, **case.limits)


@each_case
def test_group_correlation_matches_its_twin(case, device):
    check_group_correlation(case, 6, 2, torch.float32, device)


@each_float
@pytest.mark.parametrize(("channels", "groups"), [(16, 2), (3, 3), (13, 1)])
def test_group_correlation_takes_any_type_and_grouping(channels, groups, dtype, device):
    assert (
        check_group_correlation(Case(2, 3, 20, 1, 12), channels, groups, dtype, device).dtype
        == dtype
    )


def test_group_correlation_on_a_row_worked_out_by_hand(device):
    left = torch.tensor([[1.0, 2, 3], [1, 1, 1]], device=device).view(1, 2, 1, 3)
    right = torch.tensor([[4.0, 5, 6], [2, 2, 2]], device=device).view(1, 2, 1, 3)
    volume = ops.group_correlation(left, right, disp_max=2, groups=1)
    assert volume.tolist() == [[[[[3, 6, 10]], [[0, 5, 8.5]]]]]
