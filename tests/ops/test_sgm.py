import pytest
import torch

from stereo import ops
from tests.ops.inputs import Case, assert_matches, each_case, each_view, for_each_image, on
from tests.reference import regularization

PENALTIES = {"p1": 0.4, "p2": 2.5, "q1": 3, "q2": 2, "alpha": 1.5, "edge_threshold": 0.25}


def check_against_reference(case, view, volume, device):
    images = case.images()
    expected = for_each_image(
        lambda costs, left, right: regularization.sgm(
            costs, left[0], right[0], case.disp_min, view, **PENALTIES
        ),
        volume,
        *images,
    )
    for costs in (volume, volume.float()):
        output = ops.sgm(
            *on(device, costs, *images), **PENALTIES, disp_min=case.disp_min, view=view
        )
        assert output.dtype == costs.dtype
        assert_matches(output, expected)


@each_case
@each_view
def test_matches_the_reference(case, view, device):
    check_against_reference(case, view, case.volume(view, torch.float16), device)


@pytest.mark.parametrize("count", [9, 256, 513, 4096])
def test_finite_costs_count_even_where_the_partner_is_outside(count, device):
    case = Case(1, 3, 5, -3, count - 3)
    check_against_reference(case, "left", torch.rand(1, 3, 5, count).half(), device)


@pytest.mark.parametrize("count", [12, 300])
def test_lines_of_many_segments(count, device):
    case = Case(1, 18, 27, 4 - count, 4)
    check_against_reference(case, "left", case.volume("left", torch.float16), device)


def test_a_case_worked_by_hand(device):
    volume = torch.tensor([[[[0.0, 5, 5], [4, 4, 0]]]], device=device)
    image = torch.zeros(1, 1, 1, 2, device=device)
    output = ops.sgm(volume, image, image, p1=1, p2=3)
    # Only the horizontal paths add anything: (0, 1, 3) going right, and (3, 1, 0) going left.
    assert output.flatten().tolist() == [0.75, 5.25, 5, 4, 4.25, 0.75]
