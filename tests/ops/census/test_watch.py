import numpy as np
import pytest
import torch

from stereo import Status
from stereo.inference.coarse_match import match_coarsely
from stereo.ops.census.watch import CoarseMatch, Signs, mark, tilt, weigh
from tests.pairs import shifted_noise, square_on_a_wall

RANGE, CELL = range(2, 24), 3


@pytest.fixture(scope="module")
def coarse():
    """A wall, an obstacle, swapped views, unrelated ones, and a pattern."""
    wall, (y, x) = shifted_noise(10, 120, 220), np.indices((120, 220))
    board = [np.uint8(200 * (((x + shift) // 15 + y // 15) % 2)) for shift in (0, 12)]
    pairs = [wall, square_on_a_wall(), wall[::-1], (wall[0], wall[1][::-1]), board]
    return match_coarsely(*torch.tensor(np.array(pairs))[:, :, None].unbind(1), CELL, -55, 110)


def test_the_signs_of_each_kind_of_frame(coarse, device):
    maps = (each.to(device) for each in (coarse.views, coarse.disparity, coarse.confidence))
    signs, sure = weigh(CoarseMatch(*maps, CELL), RANGE)
    wall, obstacle, swapped, unrelated, pattern = (Signs(*row) for row in signs.tolist())
    assert [each.is_pair for each in (wall, obstacle, swapped, unrelated, pattern)] == [
        1,
        1,
        0,
        0,
        1,
    ]
    assert min(wall.matched, swapped.too_far) > 0.8
    assert signs[:, 3].isfinite().tolist() == [False, True, False, False, False]
    assert obstacle.nearest == pytest.approx(40, abs=2)
    assert wall.left_checksum == swapped.right_checksum != wall.right_checksum
    for given, expected in zip((signs, sure), weigh(coarse, RANGE), strict=True):
        torch.testing.assert_close(given.cpu(), expected, equal_nan=True, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("more", [(), ("uncertainty", "right_disparity")])
def test_marks_follow_the_signs(coarse, more, device):
    maps = {name: 23 * torch.rand(5, 120, 220) for name in ("disparity", "confidence", *more)}
    maps["status"], maps["disparity"][:, 50] = torch.zeros(5, 120, 220).byte(), torch.nan
    signs, own = weigh(coarse, RANGE)[0], {name: m.clone().to(device) for name, m in maps.items()}
    mark(own, signs.to(device), coarse.disparity.to(device), CELL, RANGE[-1])
    assert not own["status"][[0, 4]].any()
    assert (own["status"][1, 52:86, 114:166] == Status.TOO_NEAR).all()
    assert not own["status"][1, 50].any()
    assert (own["status"][2:4] == Status.NO_DATA).all()
    mark(maps, signs, coarse.disparity, CELL, RANGE[-1])
    for name, expected in maps.items():
        torch.testing.assert_close(own[name].cpu(), expected, equal_nan=True)


def test_a_tilted_view_rises_evenly_where_it_was_blank(device):
    views = torch.rand(2, 1, 37, 53)
    views[..., :20] = 0
    tilted = tilt(views.to(device)).cpu()
    assert (tilted[..., :20].diff() > 0).all()
    torch.testing.assert_close(tilted, tilt(views))
