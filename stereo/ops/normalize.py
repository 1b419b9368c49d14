"""Unit-length feature vectors."""

import torch
from torch import Tensor

from stereo.ops._checks import FEATURE, check_tensors, widened
from stereo.ops._registration import torch_op
from stereo.runtime.cuda.kernel import Kernel, dense

_FORWARD = Kernel("volumes/normalize")
_BACKWARD = Kernel("volumes/normalize", "normalize_backward")
EPSILON = 1e-5
_LANES = 8  # Threads for each vector of a channels-last tensor.


def normalize(features: Tensor) -> Tensor:
    """Divide each pixel's vector v by sqrt(v · v + 1e-5). Differentiable once.

    The epsilon is under the root, as in MC-CNN and unlike `torch.nn.functional.normalize`.

    Args:
        features: (B, C, H, W), of any floating type. Channels-last stays channels-last.
    """
    check_tensors(features=(features, "B C H W", FEATURE))
    return _normalize(features)


def _is_channels_last(features: Tensor) -> bool:
    return features.is_contiguous(memory_format=torch.channels_last)


def _like_features(features: Tensor) -> Tensor:
    layout = torch.channels_last if _is_channels_last(features) else torch.contiguous_format
    return torch.empty_like(features, memory_format=layout)


def _launch(kernel: Kernel, *inputs: Tensor) -> Tensor:
    features = inputs[0]
    batch, channels, height, width = features.shape
    order, stride, lanes = (0, 1, 2, 3), height * width, 1
    if _is_channels_last(features):
        order, stride, lanes = (0, 2, 3, 1), 1, _LANES
    output = _like_features(features)
    tensors = [dense(tensor.permute(order)) for tensor in (*inputs, output)]
    vectors = batch * height * width
    kernel.elementwise(vectors * lanes, *tensors, vectors, channels, stride, lanes)
    return output


def _squared_norm(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True) + EPSILON


@torch_op(fake=_like_features)
def _normalize(features: Tensor) -> Tensor:
    if features.is_cuda:
        return _launch(_FORWARD, features)
    vectors = widened(features)
    return torch.mul(vectors, _squared_norm(vectors).rsqrt(), out=_like_features(features))


@torch_op(fake=lambda _gradient, features: _like_features(features))
def _normalize_backward(gradient: Tensor, features: Tensor) -> Tensor:
    if features.is_cuda:
        return _launch(_BACKWARD, features, gradient)
    vectors, gradient = widened(features), widened(gradient)
    norm = _squared_norm(vectors)
    along = (vectors * gradient).sum(1, keepdim=True) / norm
    return torch.mul(gradient - vectors * along, norm.rsqrt(), out=_like_features(features))


_normalize.register_gradient(_normalize_backward)
