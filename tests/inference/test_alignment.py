import numpy as np
import pytest
import torch

import stereo
from stereo import Status, StereoError
from stereo.inference.inputs import Alignment
from tests.pairs import bad_percent, lowered, sample, square_on_a_wall

QUICK = {"method": "census", "disp_max": 64}
MAPS = "disparity", "confidence", "status", "right_disparity"


def test_a_vertical_rig_gives_the_transposed_result(device):
    left, right = square_on_a_wall()
    options = QUICK | {"device": device, "right_view": True}
    plain = stereo.predict(left, right, **options)
    vertical = stereo.predict(left.T, right.T, **options, vertical=True)
    for name in MAPS:
        np.testing.assert_array_equal(getattr(vertical, name), getattr(plain, name).T)


@pytest.mark.parametrize("offset", [1, 3, -2.5])
def test_the_offered_correction_restores_the_score(offset, device):
    left, right, truth = sample()
    matcher = stereo.Matcher(**QUICK, device=device)
    clean = bad_percent(matcher(left, right).disparity, truth)
    right = lowered(right, offset)
    offered = float(matcher.check(left, right)[0].split("row_offset=")[1].split(",")[0])
    corrected = stereo.predict(left, right, **QUICK, device=device, row_offset=offered)
    assert corrected.warnings == ()
    assert bad_percent(corrected.disparity, truth) < clean + 1


def test_each_map_lies_on_the_image_that_was_given(device):
    left, right = square_on_a_wall()
    options = QUICK | {"device": device, "right_view": True, "row_offset": 8}
    result = stereo.predict(left, lowered(right, 8), **options)
    assert (result.status[-8:] == Status.OUT_OF_FRAME).all()
    assert np.isnan(result.right_disparity[:8]).all()
    assert result.disparity[33:87, 140] == pytest.approx(40, abs=0.5)
    assert result.right_disparity[41:95, 100] == pytest.approx(40, abs=0.5)


@pytest.mark.parametrize(
    ("offset", "blank"), [(0.3, []), (1.75, [8, 9]), (-0.6, [0]), (-2, [0, 1])]
)
def test_rows_move_by_fractions_and_those_from_outside_have_no_data(offset, blank):
    rows = torch.arange(10.0).view(1, 1, 10, 1)
    moved = Alignment(row_offset=offset).apply(rows, rows**2)[1].flatten()
    torch.testing.assert_close(moved[3:7], (rows.flatten()[3:7] + offset) ** 2)
    assert moved.isnan().nonzero().flatten().tolist() == blank


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vertical": "yes"}, "vertical must be True or False"),
        ({"row_offset": np.nan}, "row_offset must be from"),
        ({"row_offset": -120}, "nothing in common"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(StereoError, match=message):
        stereo.predict(*square_on_a_wall(), **QUICK, **options)
