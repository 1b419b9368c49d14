import pytest
import torch

from stereo.ops.guided_sgm import guided_sgm
from tests.ops.inputs import Case, as_learned_volume, assert_matches, each_case, for_each_image, on
from tests.reference import regularization


@each_case
@pytest.mark.parametrize("paths", [4, 8])
def test_matches_the_reference(case, paths, device):
    correlations = case.volume(dtype=torch.float16) / 2 - 1
    image, count = case.images()[0][:, 0], len(case.disparities)
    penalties = torch.tensor([0.2, 2.0, 0.15]) * (1 + torch.rand(case.batch, 3))
    totals = guided_sgm(
        as_learned_volume(correlations, device), *on(device, image, penalties), count, paths
    )
    expected = for_each_image(
        lambda volume, guide, three: regularization.guided_sgm(volume, guide, *three, paths),
        correlations,
        image,
        penalties,
    )
    assert_matches(totals[..., :count], expected)
    assert totals[..., count:].isposinf().all()


@pytest.mark.parametrize("count", [128, 130, 513, 1030])
def test_every_width_of_a_lane(count, device):
    test_matches_the_reference(Case(1, 9, 19, 10 - count, 10), 4, device)


def test_the_largest_penalties_do_not_overflow(device):
    correlations = torch.ones(1, 1, 300, 11)
    correlations[..., 0] = -1
    image, penalties = on(device, torch.zeros(1, 1, 300), torch.tensor([[100, 100, 1.0]]))
    totals = guided_sgm(as_learned_volume(correlations, device), image, penalties, 11, 4)
    assert_matches(totals[0, 0, 150, :11], [0] + [51] * 10)
