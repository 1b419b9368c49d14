import pytest
import torch

from stereo.ops.learned.describe_candidates import Map
from stereo.ops.learned.sgm_proposals import sgm_proposals
from stereo.ops.learned.winner_takes_all import Winners
from tests.ops.inputs import assert_matches, on


def test_failed_winners_are_filled_from_either_side(device):
    winner = torch.tensor([3.0, 1, 9, 9, 2, 9]).repeat(1, 2, 1)
    winner[0, 1] = 9  # Nothing passes in this row.
    ones = torch.ones_like(winner)
    local = Winners(*on(device, winner, ones, ones, ones, ones))
    wide = Winners(*(plane[:, :1, :3] for plane in local))
    images = torch.arange(24.0, device=device).view(2, 1, 2, 6)
    (disparities, confidences), maps = sgm_proposals(images, local, wide, [])
    assert confidences[1, 0].tolist() == [[0, 1, 0, 0, 1, 0], [0] * 6]
    assert disparities[3, 0].tolist() == [[1, 1, 1, 1, 2, 2], [9] * 6]
    assert disparities[4, 0].tolist() == [[1, 1, 2, 2, 2, 2], [9] * 6]
    assert disparities[5, 0, 1].tolist() == [6, 6, 2, 2, 18, 18]
    assert maps[Map.LEVELLED_LEFT, 0, 0].tolist() == [-12, -11, -10, -9, -10, -7]


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2, 6, 38), (1, 2, 2), (1, 10, 202)])
@pytest.mark.parametrize("spread", [4, 300])
@pytest.mark.parametrize("start_maps", [0, 2])
def test_both_devices_agree(shape, spread, start_maps):
    batch, height, width = shape
    local, wide = torch.rand(5, *shape), torch.rand(5, batch, height // 2, width // 2)
    local[::4] = spread * (local[::4] - 0.3)
    inputs = torch.randn(2 * batch, 1, height, width), local, wide, torch.rand(start_maps, *shape)

    def run(images, local, wide, start):
        planes, maps = sgm_proposals(images, Winners(*local), Winners(*wide), list(start))
        return torch.cat([*planes[:, :6], maps])

    assert_matches(run(*on("cuda", *inputs)), run(*inputs))
