import numpy as np

from stereo import ops
from tests.ops.inputs import assert_matches, each_case, each_dtype, for_each_image, on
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
