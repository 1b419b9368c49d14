import numpy as np
import pytest
import torch

import stereo
from stereo.inference.inputs import InputPair
from tests.pairs import sample


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 3)])
def test_a_masked_array_has_no_data_where_it_is_masked(shape):
    image = np.ma.masked_array(np.full(shape, 7, np.uint8))
    image[1, 2] = np.ma.masked
    left = InputPair.of(image, image.data).left[0, 0]
    np.testing.assert_array_equal(left, [[7, 7, 7], [7, 7, np.nan]])


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 1), (1, 5, 3), (4, 5, 1)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_an_array_may_be_flipped_along_an_axis_of_any_length(shape, axis):
    image = np.flip(np.arange(np.prod(shape), dtype=np.uint8).reshape(shape), axis)
    left = InputPair.of(image, image).left
    np.testing.assert_array_equal(left[0].movedim(0, -1), np.atleast_3d(image))


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0, 0), (1, 1)])
def test_views_that_are_parts_of_one_tensor_keep_their_order(order, device):
    greys = [torch.from_numpy(view[..., 1].copy()) for view in sample(slice(200, 232))[:2]]
    whole = torch.stack(greys)[:, None].to(device).clone()
    match = stereo.Matcher(method="census", disp_max=64, checks=False, device=device)
    found = match(*(whole[index] for index in order))
    expected = match(*(whole[index].clone() for index in order))
    assert torch.equal(found.disparity, expected.disparity)
