"""What the networks are told about the images.

A pair travels as `views`, (6, B, H, W): the left view's grey, blue difference and red difference,
and then the right view's. They are standardised, and a grey view's colour differences are 0.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.intensity import to_grey
from stereo.models.learned.stages import Stage

BLUE_GAIN, RED_GAIN = 0.564, 0.713  # As in JPEG's YCbCr.
DESCRIPTOR_INPUTS = 8  # Seven are used. Tensor cores want eight.
RADIUS, MIN_VARIANCE = 2, 0.0004

NEIGHBOURS = 9
# The upsampler's features: those for a model that reads grey, and all.
GREY_UPSAMPLER_INPUTS, UPSAMPLER_INPUTS = 48, 64
OFFSET_GAIN, PHOTO_GAIN, STEP_GAIN = 4, 30, 15


@Stage
def views_of(left: Tensor, right: Tensor, cell: int) -> Tensor:
    """From two images (B, 1 or 3, H, W), padded to whole cells."""
    planes = []
    for image in (left, right):
        grey = to_grey(image)[:, 0]
        red, blue = image[:, 0], image[:, -1]
        planes += [grey, BLUE_GAIN * (blue - grey), RED_GAIN * (red - grey)]
    height, width = left.shape[2:]
    return F.pad(torch.stack(planes), (0, -width % cell, 0, -height % cell), "replicate")


@Stage
def descriptor_inputs(views: Tensor, dtype: torch.dtype) -> Tensor:
    """(2 B, H, W, 8), the left views first. Faint and strong texture come out about alike."""
    grey, blue, red = views.unflatten(0, (2, 3)).transpose(0, 1).flatten(1, 2)
    detail, contrast = _local_contrast(grey)
    planes = [0.3 * grey, detail / contrast, asinh(_detail(grey, 1), 8), blue, red]
    planes += [asinh(_detail(colour, RADIUS), 8) for colour in (blue, red)]
    return torch.stack([*planes, torch.zeros_like(grey)], 3).to(dtype)


@Stage
def asinh(values: Tensor, gain: float) -> Tensor:
    """asinh(gain x values). Neither torch's own nor onnxruntime's is vectorised."""
    values = gain * values
    return (values.abs() + (values * values + 1).sqrt()).log() * values.sign()


class PixelFacts(NamedTuple):
    """What the planes are made from. Each is (B, H, W)."""

    grey: Tensor
    """Of the left view."""
    detail: Tensor
    contrast: Tensor
    lowest: Tensor
    margin: Tensor
    """Of SGM's totals: the winner's, and the runner-up's lead over it."""
    consistent: Tensor
    """1 where the winner passed the left-right check."""


PLANES: dict[str, Callable[[PixelFacts], Tensor]] = {
    "intensity": lambda pixel: pixel.grey / 2,
    "detail": lambda pixel: pixel.detail / pixel.contrast,
    "contrast": lambda pixel: asinh(pixel.contrast, 15) / 2,
    "horizontal_gradient": lambda pixel: asinh(_central_difference(pixel.grey, 2), 7.5) / 2,
    "vertical_gradient": lambda pixel: asinh(_central_difference(pixel.grey, 1), 7.5) / 2,
    "lowest_total": lambda pixel: pixel.lowest,
    "margin": lambda pixel: asinh(pixel.margin, 4) / 2,
    "consistent": lambda pixel: pixel.consistent,
}
"""What the refiner can be told about a pixel. `Config.planes` chooses among them."""


@Stage
def pixel_planes(grey: Tensor, of_sgm: Sequence[Tensor], names: Sequence[str]) -> Tensor:
    """(B, H, W, planes). `of_sgm` are the last three of `PixelFacts`."""
    facts = PixelFacts(grey, *_local_contrast(grey), *of_sgm)
    return torch.stack([PLANES[name](facts) for name in names], 3)


@Stage
def upsampler_inputs(
    views: Tensor, disparity: Tensor, confidence: Tensor, brighter_by: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """For each coarse pixel its features (B, H, W, 64), and 3 x 3 disparities (9, B, H, W).

    Args:
        views: the finer level's, (6, B, 2 H, 2 W). The disparities are in its pixels.
        disparity, confidence, brighter_by: the coarse level's, each (B, H, W).
    """
    left, right = views[0, :, None], views[3, :, None]
    centre, shade = 2 * disparity[:, None], F.avg_pool2d(left, 2)
    neighbours = _around(centre)

    # How well the bilinear, the farthest and the nearest of those disparities explain a fine pixel.
    extremes = neighbours.amin(1, keepdim=True), neighbours.amax(1, keepdim=True)
    tried = torch.cat([_bilinear(centre), _nearest(torch.cat(extremes, 1))], 1)
    partners = torch.arange(left.shape[3], device=left.device) - tried
    before, after, share = either_side(right.expand_as(tried), partners)
    compensated = left - _nearest(brighter_by[:, None])
    errors = squash(compensated - (before + share * (after - before)), PHOTO_GAIN)
    slope = squash((after - before)[:, :1], STEP_GAIN)
    details = squash(left - torch.cat([_nearest(shade), _bilinear(shade)], 1), PHOTO_GAIN)

    # A fine pixel probably lies on the surface of the coarse one whose colour it has.
    colours, (height, width) = views[:3], left.shape[2:]
    coarse = _nearest(F.pad(F.avg_pool2d(colours, 2), (1, 1, 1, 1), "replicate"))
    nearest_four = [coarse[..., y : y + height, x : x + width] for y in (1, 3) for x in (1, 3)]
    distances = torch.stack([(colours - other).abs().sum(0) for other in nearest_four], 1)

    of_coarse_pixel = [
        squash(neighbours - centre, OFFSET_GAIN),
        squash(_around(shade) - shade, STEP_GAIN),
        confidence[:, None],
        shade / 2,
    ]
    features = [
        to_quads(torch.cat([errors, slope, slope * errors[:, :1], details], 1).movedim(1, 3)),
        torch.cat(of_coarse_pixel, 1).movedim(1, 3),
        to_quads(squash(distances, STEP_GAIN).movedim(1, 3)),
    ]
    joined = torch.cat([part.flatten(3) for part in features], 3)
    return joined.to(dtype), neighbours.transpose(0, 1)


@Stage
def squash(values: Tensor, gain: float) -> Tensor:
    """Brings small and large differences into the range that a first layer can tell apart."""
    return (1 + gain * values.abs()).log() * values.sign() / 2


@Stage
def linear(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(maps, weight, bias)


def either_side(rows: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The two values around each position on the last axis, and the second one's share.

    A position past an end is moved to that end.
    """
    last = rows.shape[-1] - 1
    positions = positions.nan_to_num().clamp(0, last)
    first = positions.long().clamp(max=max(last - 1, 0))
    before, after = (rows.gather(-1, index).float() for index in (first, first + min(last, 1)))
    return before, after, positions - first


def channels_first(maps: Tensor) -> Tensor:
    return maps.permute(0, 3, 1, 2)


def channels_last(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1)


def to_quads(maps: Tensor) -> Tensor:
    """(B, H, W, ...) as (B, H / 2, W / 2, 4, ...), so that a 1 x 1 layer can halve the size."""
    return maps.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).transpose(2, 3).flatten(3, 4)


def from_quads(quads: Tensor) -> Tensor:
    return quads.unflatten(3, (2, 2)).transpose(2, 3).flatten(3, 4).flatten(1, 2)


def _detail(images: Tensor, radius: int) -> Tensor:
    return images - box_mean(images, radius)


def _local_contrast(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel minus the mean of its 5 x 5 window, and the spread of that, never quite 0."""
    detail = _detail(images, RADIUS)
    return detail, (box_mean(detail * detail, RADIUS) + MIN_VARIANCE).sqrt()


@Stage
def box_mean(images: Tensor, radius: int) -> Tensor:
    """Over the part of the window that is in the image. On a CPU, pooling is ten times slower."""
    for axis, margins in ((1, (0, 0, radius, radius)), (2, (radius, radius))):
        framed, size = F.pad(images, margins), images.shape[axis]
        for shift in range(1, radius + 1):
            before, after = (framed.narrow(axis, radius + way, size) for way in (-shift, shift))
            images = images + before + after
        reach = torch.arange(size, device=images.device).clamp(max=radius)
        counts = reach + 1 + reach.flip(0)
        images = images / (counts[:, None] if axis == 1 else counts)
    return images


def _central_difference(images: Tensor, axis: int) -> Tensor:
    size = images.shape[axis]
    framed = torch.cat([images.narrow(axis, 0, 1), images, images.narrow(axis, size - 1, 1)], axis)
    return framed.narrow(axis, 2, size) - framed.narrow(axis, 0, size)


def _around(maps: Tensor) -> Tensor:
    """(B, 1, H, W) as each pixel's 3 x 3 neighbours, (B, 9, H, W)."""
    framed, (height, width) = F.pad(maps, (1, 1, 1, 1), "replicate"), maps.shape[2:]
    rows = torch.cat([framed[:, :, y : y + height] for y in range(3)], 1)
    return torch.stack([rows[..., x : x + width] for x in range(3)], 2).flatten(1, 2)


def _nearest(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2.0)


def _bilinear(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2.0, mode="bilinear")
