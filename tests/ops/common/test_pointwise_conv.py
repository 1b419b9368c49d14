import pytest
import torch
import torch.nn.functional as F

from stereo.ops.common.pointwise_conv import pointwise_conv
from tests.ops.inputs import assert_matches


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (5, 15), (4, 26)])
def test_one_by_one_matches_torch(size):
    features, residual = torch.randn(2, 7, *size), torch.randn(2, 32, *size)
    weight, bias = torch.randn(32, 7, 1, 1), torch.randn(32)
    for shift, added in ((bias, None), (None, residual), (bias, residual)):
        expected = F.conv2d(features, weight, shift) + (0 if added is None else added)
        assert_matches(pointwise_conv(features, weight, shift, added), expected.relu())
