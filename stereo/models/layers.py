"""Building blocks that the networks share."""

from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from stereo.ops import normalize
from stereo.ops._registration import is_direct
from stereo.ops.common.narrow_conv import narrow_conv, pack_filters
from stereo.ops.common.pointwise_conv import can_fuse, pointwise_conv
from stereo.ops.common.small_conv import pack_taps, small_conv
from stereo.ops.common.staged_conv import pack_chunks, staged_conv
from stereo.ops.common.up_conv import pack_members, up_conv
from stereo.ops.common.winograd_conv import transform_filters, winograd_conv

_CUDNN_IS_FASTER_FROM = 64  # Channels. It cannot normalise, though.
_FEW_PIXELS = 600  # Of a result. From there on, cuDNN fills the card.


class Packable(nn.Module):
    """Runs faster in inference once `pack` has put its weights in a kernel's order."""

    def pack(self) -> None:
        raise NotImplementedError


class Convolution(nn.Conv2d, Packable):
    """Padded to keep the size, or with a stride to divide it, rounding up."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        dilation: int = 1,
        bias: bool = True,
        size: int = 3,
        stride: int = 1,
    ) -> None:
        padding = size // 2 * dilation
        super().__init__(inputs, outputs, size, stride, padding, dilation, bias=bias)
        self.packed: Tensor | None = None
        self.taps: Tensor | None = None
        self.chunks: Tensor | None = None

    def unpadded(self, features: Tensor) -> Tensor:
        return F.conv2d(features, self.weight, self.bias, dilation=self.dilation)

    def pack(self) -> None:
        if self.stride == (1, 1):
            self.packed = (pack_filters if self.weight.is_cuda else transform_filters)(self.weight)
        if self.dilation == (1, 1):
            self.taps = pack_taps(self.weight)
        if self.stride == self.dilation == (1, 1):
            self.chunks = pack_chunks(self.weight)

    def relu(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.taps is not None and is_direct():
            stride = self.stride[0]
            if features.numel() < _FEW_PIXELS * self.in_channels * stride**2:
                return small_conv(features, self.taps, self.bias, residual, stride)
        is_wide = features.is_cuda and self.in_channels >= _CUDNN_IS_FASTER_FROM
        if self.packed is None or (is_wide and self.chunks is None):
            return conv_relu(self, features, residual)
        return self._fused(features, self.packed, residual, normalizes=False)

    def normalized(self, features: Tensor) -> Tensor:
        if self.packed is None:
            return normalize(self(features))
        return self._fused(features, self.packed, None, normalizes=True)

    def _fused(
        self, features: Tensor, filters: Tensor, residual: Tensor | None, normalizes: bool
    ) -> Tensor:
        if self.chunks is not None and is_direct():
            return staged_conv(features, self.chunks, self.bias, residual, normalizes)
        conv = narrow_conv if features.is_cuda else winograd_conv
        return conv(features, filters, self.bias, residual, self.dilation[0], normalizes)


class UpConvolution(nn.ConvTranspose2d, Packable):
    """Doubles the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, stride=2, bias=False)
        self.packed: Tensor | None = None

    def pack(self) -> None:
        self.packed = pack_members(self.weight)

    def relu(self, coarser: Tensor, skip: Tensor) -> Tensor:
        """relu(self(coarser) + skip)."""
        if self.packed is not None and is_direct():
            return up_conv(coarser, self.packed, skip)
        enlarged = self(coarser)
        if enlarged.shape != skip.shape:  # An odd size was rounded up on the way down.
            enlarged = enlarged[..., : skip.shape[2], : skip.shape[3]]
        return (skip + enlarged).relu_()  # In skip's layout: a 1 x 1 `coarser` has no clear one.


class Tower(nn.Module):
    """Convolutions with ReLUs between them, which end in a unit vector for each pixel."""

    convs: nn.ModuleList

    def inputs(self, images: Tensor) -> Tensor:
        return images

    def forward(self, images: Tensor) -> Tensor:
        return cast(Convolution, self.convs[-1]).normalized(self.hidden(images))

    def unnormalized(self, images: Tensor) -> Tensor:
        return self.convs[-1](self.hidden(images))

    def hidden(self, images: Tensor) -> Tensor:
        """What the last layer reads."""
        features = self.inputs(images)
        for conv in cast(Sequence[Convolution], [*self.convs][:-1]):
            features = conv.relu(features)
        return features


def count_convolutions(module: nn.Module) -> int:
    """The operations that its convolutions take for one pixel."""
    return 2 * sum(m.weight.numel() for m in module.modules() if isinstance(m, Convolution))


def compute_dtype(weight: Tensor) -> torch.dtype:
    """The type in which a layer with this weight computes, under autocast or not."""
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def conv_relu(conv: Any, features: Tensor, residual: Tensor | None = None) -> Tensor:
    """relu(conv(features) + residual).

    In 16 bits on the GPU it is one cuDNN kernel: in networks this narrow, separate passes for the
    bias, the sum and the ReLU take longer than the convolution.
    """
    if conv.kernel_size == conv.stride == (1, 1) and can_fuse(features, conv.out_channels):
        return pointwise_conv(features, conv.weight, conv.bias, residual)
    dtype = compute_dtype(conv.weight)
    if not features.is_cuda or dtype.itemsize != 2 or torch.compiler.is_compiling():
        return (conv(features) if residual is None else conv(features).add_(residual)).relu_()
    geometry = conv.stride, conv.padding, conv.dilation
    # cuDNN would not check the residual's type, and would read it as the features'.
    bias, residual = (None if each is None else each.to(dtype) for each in (conv.bias, residual))
    return _FusedConvRelu.apply(features.to(dtype), conv.weight.to(dtype), bias, residual, geometry)


class _FusedConvRelu(torch.autograd.Function):
    """torch offers these cuDNN kernels without a gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        residual: Tensor | None,
        geometry: tuple[tuple[int, int], tuple[int, int], tuple[int, int]],
    ) -> Tensor:
        bias = constant((0,) * len(weight), weight.dtype, weight.device) if bias is None else bias
        if residual is None:
            output = torch.cudnn_convolution_relu(features, weight, bias, *geometry, 1)
        else:
            output = torch.cudnn_convolution_add_relu(
                features, weight, residual, 1, bias, *geometry, 1
            )
        ctx.geometry = geometry
        ctx.save_for_backward(features, weight, output)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_output: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, output = ctx.saved_tensors
        of_sum = torch.ops.aten.threshold_backward(of_output, output, 0)
        wanted = ctx.needs_input_grad
        gradients = torch.ops.aten.convolution_backward(
            of_sum, features, weight, [len(weight)], *ctx.geometry, False, [0, 0], 1, wanted[:3]
        )
        return *gradients, of_sum if wanted[3] else None, None


@cache
def constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Made once, since each call would else spend launches on filling it. Nobody may change it."""
    # The copy from the host waits, so any stream may read it.
    return torch.tensor(values, dtype=dtype, device=device)


class ResidualBlock(nn.Module):
    """Without biases: summing their gradients would take a tenth of a training step."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = Convolution(channels, channels, bias=False)
        self.second = Convolution(channels, channels, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.second.relu(self.first.relu(features), features)
