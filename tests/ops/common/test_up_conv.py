import pytest
import torch
import torch.nn.functional as F

from stereo.ops.common.up_conv import pack_members, up_conv
from tests.ops.inputs import assert_matches, learned_dtype, on


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (5, 15), (4, 26)])
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 48), (128, 64), (192, 128)])
def test_matches_torch(size, inputs, outputs, device, request):
    if device == "cuda":
        request.getfixturevalue("tensor_cores")
    shapes = (
        (2, inputs, *((n + 1) // 2 for n in size)),
        (inputs, outputs, 2, 2),
        (2, outputs, *size),
    )
    features, weight, skip = ((torch.randn(s) / 3).to(learned_dtype(device)) for s in shapes)
    enlarged = F.conv_transpose2d(features.float(), weight.float(), stride=2)
    expected = (enlarged[..., : size[0], : size[1]] + skip).relu()
    features, weight, skip = on(device, features, weight, skip)
    assert_matches(up_conv(features, pack_members(weight), skip), expected)
