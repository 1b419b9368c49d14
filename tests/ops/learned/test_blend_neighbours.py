import pytest
import torch

from stereo.ops._registration import direct_calls
from stereo.ops.learned.blend_neighbours import blend_neighbours
from tests.ops.inputs import assert_matches, learned_dtype, on


@pytest.mark.parametrize("shape", [(2, 3, 37), (1, 1, 1)])
def test_each_fine_pixel_has_its_own_blend(shape, device):
    head = (3 * torch.randn(*shape, 4, 12)).to(learned_dtype(device))
    neighbours = 10 * torch.randn(9, *shape)
    with direct_calls():
        disparity, confidence = blend_neighbours(*on(device, head, neighbours), -4, 7)
    for member, own in enumerate(head.float().unbind(3)):
        blend = torch.einsum("bhwn,nbhw->bhw", own[..., :9].softmax(3), neighbours) + own[..., 9]
        pixels = ..., slice(member // 2, None, 2), slice(member % 2, None, 2)
        assert_matches(disparity[pixels], blend.clamp(-4, 7))
        assert_matches(confidence[pixels], own[..., 10].sigmoid())
