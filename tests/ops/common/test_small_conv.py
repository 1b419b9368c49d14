import pytest
import torch
import torch.nn.functional as F

from stereo.ops.common.small_conv import pack_taps, small_conv
from tests.ops.inputs import assert_matches, on


@pytest.mark.gpu
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 128), (128, 32), (192, 192)])
@pytest.mark.parametrize(("shape", "stride"), [((2, 5, 7), 1), ((2, 9, 14), 2), ((1, 1, 1), 2)])
def test_matches_torch(inputs, outputs, shape, stride, tensor_cores):
    features = torch.randn(shape[0], inputs, *shape[1:]).half()
    weight, bias = (torch.randn(outputs, inputs, 3, 3) / 32).half(), torch.randn(outputs).half()
    plain = F.conv2d(features.float(), weight.float(), stride=stride, padding=1)
    residual = torch.randn_like(plain).half()
    features, weight, added, shift = on(tensor_cores, features, weight, residual, bias)

    filters = pack_taps(weight)
    assert_matches(small_conv(features, filters, None, added, stride), (plain + residual).relu())
    expected = (plain + bias[:, None, None]).relu()
    assert_matches(small_conv(features, filters, shift, None, stride), expected)
