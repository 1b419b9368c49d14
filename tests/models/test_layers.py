import pytest
import torch
from torch import nn

from stereo.models.layers import conv_relu


@pytest.mark.gpu
@pytest.mark.parametrize(("has_bias", "has_residual"), [(True, False), (False, True)])
def test_the_fused_convolution_has_the_plain_ones_output_and_gradients(has_bias, has_residual):
    conv = nn.Conv2d(16, 16, 3, padding=2, dilation=2, bias=has_bias).cuda()
    # Whole numbers, so that half precision is exact and no ReLU flips on a rounding error.
    features, residual, upstream = torch.randint(-2, 3, (3, 2, 16, 6, 7), device="cuda")
    for parameter in conv.parameters():
        parameter.data = torch.randint_like(parameter, -1, 2)

    def run(dtype):
        conv.to(dtype, memory_format=torch.channels_last)
        inputs = [
            tensor.to(dtype, memory_format=torch.channels_last).requires_grad_()
            for tensor in (features, residual)[: 1 + has_residual]
        ]
        output = conv_relu(conv, *inputs)
        gradients = torch.autograd.grad(output, [*inputs, *conv.parameters()], upstream.to(dtype))
        return [tensor.float() for tensor in (output, *gradients)]

    torch.testing.assert_close(run(torch.float16), run(torch.float64), atol=0.01, rtol=0)


@pytest.mark.gpu
def test_under_autocast_the_fused_convolution_takes_a_residual_of_float32():
    conv = nn.Conv2d(16, 16, 1).to("cuda", memory_format=torch.channels_last)
    features, residual = torch.randn(2, 2, 6, 7, 16, device="cuda").movedim(4, 2)
    with torch.autocast("cuda", torch.float16):
        found = conv_relu(conv, features, residual)
    torch.testing.assert_close(found.float(), (conv(features) + residual).relu(), atol=0.02, rtol=0)
