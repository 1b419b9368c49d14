import pytest
import torch

from stereo.models.mc_cnn.decision_head import pair_features


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("channels", [8, 12, 384])
@pytest.mark.parametrize(
    ("columns", "disparities"), [(range(5), range(9)), (range(17, 23), range(-11, 2))]
)
def test_each_cell_is_the_sum_after_a_relu(dtype, channels, columns, disparities, device):
    left, right = torch.randn(2, 3, 23, channels).to(dtype)
    found = left.new_full((3, len(columns), len(disparities), channels), torch.nan, device=device)
    pair_features(left.to(device), right.to(device), columns.start, disparities.start, found)
    for column, x in enumerate(columns):
        for cell, d in enumerate(disparities):
            expected = (left[:, x] + right[:, min(max(x - d, 0), 22)]).relu()
            assert torch.equal(found[:, column, cell].cpu(), expected)
