"""What the upsampler is told about each 2 x 2 pixels of the finer level. Private."""

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.ops._registration import torch_op
from stereo.runtime.cuda.kernel import Kernel, ceil_div, dense

_KERNEL = Kernel("learned/upsampler_inputs")
NEIGHBOURS, PLANES, THREADS = 9, 7, 256
FEATURES = 4 * PLANES + 2 * NEIGHBOURS + 2
OFFSET_GAIN, PHOTO_GAIN, STEP_GAIN = 4, 30, 15


def _outputs(_: Tensor, coarse: list[Tensor], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    shape = coarse[0].shape
    features = coarse[0].new_empty((*shape, FEATURES), dtype=dtype)
    return features, coarse[0].new_empty((NEIGHBOURS, *shape))


@torch_op(fake=_outputs)
def upsampler_inputs(
    images: Tensor, coarse: list[Tensor], dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The features (B, H, W, 48), and each coarse pixel's 3 x 3 doubled disparities (9, B, H, W).

    Each of its four fine pixels has seven features: the photometric error at the bilinear, the
    lowest and the highest of those disparities; the right view's slope at the first, and its
    product with the error; and the intensity less the coarse one, nearest and bilinear. Then come
    the neighbours' steps in disparity and in intensity, the confidence and the intensity.

    Args:
        images: the finer level's left views and then its right ones, (2 B, 1, 2 H, 2 W).
        coarse: the coarse level's disparity, its confidence, and by how much the left view is the
            brighter, each (B, H, W).
    """
    features, neighbours = _outputs(images, coarse, dtype)
    images, *coarse = map(dense, (images, *coarse))
    if images.is_cuda:
        tensors, blocks = (
            (images, *coarse, features, neighbours),
            ceil_div(4 * coarse[0].numel(), THREADS),
        )
        _KERNEL(*tensors, *coarse[0].shape, blocks=blocks, block=(THREADS, 1))
    else:
        _describe(images, coarse, features, neighbours)
    return features, neighbours


def _describe(images: Tensor, coarse: list[Tensor], features: Tensor, neighbours: Tensor) -> None:
    (left, right), (disparity, confidence, brighter_by) = images.chunk(2), coarse
    centre, mean = 2 * disparity[:, None], F.avg_pool2d(left, 2)
    around, shades = _around(centre), _around(mean)
    extremes = _nearest(torch.stack(around.aminmax(dim=1), 1))
    tried = torch.cat([_bilinear(centre), extremes], 1)

    last = left.shape[3] - 1
    partners = (torch.arange(last + 1) - tried).clamp_(0, last)
    columns = partners.long().clamp_(max=last - 1)
    before, after = (right.expand_as(tried).gather(3, columns + step) for step in (0, 1))
    levelled = left - _nearest(brighter_by[:, None])
    errors = _squash(levelled - before.lerp(after, partners - columns), PHOTO_GAIN)
    slope = _squash(after[:, :1] - before[:, :1], STEP_GAIN)
    details = _squash(left - torch.cat([_nearest(mean), _bilinear(mean)], 1), PHOTO_GAIN)

    fine = torch.cat([errors, slope, slope * errors[:, :1], details], 1)
    by_member = F.pixel_unshuffle(fine, 2).unflatten(1, (PLANES, 4)).transpose(1, 2).flatten(1, 2)
    steps = _squash(around - centre, OFFSET_GAIN), _squash(shades - mean, STEP_GAIN)
    features.copy_(torch.cat([by_member, *steps, confidence[:, None], mean / 2], 1).movedim(1, 3))
    neighbours.copy_(around.transpose(0, 1))


def _around(maps: Tensor) -> Tensor:
    return F.unfold(F.pad(maps, (1, 1, 1, 1), "replicate"), 3).unflatten(2, maps.shape[2:])


def _nearest(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2.0)


def _bilinear(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2.0, mode="bilinear")


def _squash(values: Tensor, gain: float) -> Tensor:
    return (gain * values.abs()).log1p_().div_(2).copysign_(values)
