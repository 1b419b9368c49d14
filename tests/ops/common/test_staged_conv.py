import pytest
import torch
import torch.nn.functional as F

from stereo.ops.common.staged_conv import pack_chunks, staged_conv
from stereo.runtime.cuda.kernel import target_of
from tests.ops.inputs import assert_matches, on

pytestmark = pytest.mark.gpu


# The largest shape has more patches than any card has warpgroups.
@pytest.mark.parametrize("channels", [(8, 32), (32, 32), (48, 48), (8, 64), (64, 64)])
@pytest.mark.parametrize("shape", [(2, 9, 37), (1, 1, 1), (3, 250, 270)])
def test_matches_torch_where_the_card_can_run_it(channels, shape, tensor_cores):
    (inputs, outputs), (batch, *size) = channels, shape
    features, residual = (torch.randn(batch, count, *size).half() for count in channels)
    weight, bias = (torch.randn(outputs, inputs, 3, 3) / 8).half(), torch.randn(outputs).half()
    plain = F.conv2d(features.float(), weight.float(), padding=1)
    features, weight, added, shift = on(tensor_cores, features, weight, residual, bias)

    filters = pack_chunks(weight)
    assert (filters is not None) == target_of(weight).has_warpgroups
    if filters is not None:
        activated = staged_conv(features, filters, None, added, normalizes=False)
        assert_matches(activated, (plain + residual).relu())
        normalized = staged_conv(features, filters, shift, None, normalizes=True)
        assert_matches(normalized, F.normalize(plain + bias[:, None, None]))
