"""What real cameras do to light, differently in each view: glare, blur, noise, JPEG and borders."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.intensity import to_grey
from stereo.training.sampler import Sampler

_UNEVEN_GRID = (3, 4)
_BLUR_RADIUS = 4
_SETTINGS = 22  # The single numbers, which the grids of gain and of softness follow.
_OF_STANDARDISING = 6, 13  # The two settings that `photograph` reads, and `record` does not.
_JPEG_BLOCK = 8
_CHANGED_SHARE, _FLARE_SHARE, _DROPS_SHARE = 0.03, 0.05, 0.04
_STREAKS = (6, 19, 53)  # About how many there are around the source, from coarse to fine.
_BORDER_SHARE, _WIDEST_BORDER, _STEEPEST_BORDER = 0.12, 32, 0.06


def draw_cameras(random: np.random.Generator, is_real: np.ndarray) -> np.ndarray:
    """The settings for both views of each pair, float32 (B, 2, settings). `record` names them."""
    count, is_real = len(is_real), is_real[:, None]
    pair, view = Sampler(random, count, 1), Sampler(random, count, 2)
    mismatch = np.where(pair.chance(0.12), 0.3, pair.log_between(0.01, 0.1))
    blur = np.where(is_real, pair.between(0.1, 0.4), pair.log_between(0.25, 1.1))
    is_soft, is_faint = pair.chance(0.08), pair.chance(0.15)
    is_dim = pair.chance(np.where(is_soft, 0.4, 0.12))
    blur = np.where(is_soft, pair.between(0.8, 2), blur)
    faintness = np.where(is_faint & ~is_dim, pair.log_between(0.15, 0.7), 1)
    # Many robots' cameras are grey, and a few rigs have one of each kind.
    has_colour = pair.chance(0.6) & view.chance(0.985)
    settings = [
        blur * view.log_between(0.85, 1.18),
        (pair.between(-1, 0.8).clip(0) * ~is_real).repeat(2, 1),
        np.where(is_real, 1, pair.between(1, 2.6).clip(max=2.2)).repeat(2, 1),
        pair.log_between(0.18, np.where(is_real, 0.55, 0.7)) * np.exp(view.normal(mismatch)),
        pair.log_between(0.0003, np.where(is_real, 0.005, 0.012)) * view.log_between(0.85, 1.18),
        pair.log_between(0.7, 1.3) * np.exp(view.normal(mismatch / 2)),
        faintness * pair.log_between(0.65, 1.3) * view.log_between(0.97, 1.03),
        (pair.between(-0.2, 0.8).clip(0.1) + is_soft * pair.between(0, 0.7)).repeat(2, 1),
        view.log_between(0.6, 1.6),
        np.where(is_dim, pair.log_between(0.02, 0.25), 1).repeat(2, 1),
        pair.between(-0.3, 1.3).repeat(2, 1),
        pair.between(-0.3, 1.3).repeat(2, 1),
        pair.log_between(0.1, 0.6).repeat(2, 1),
        pair.log_between(6, 16).repeat(2, 1),
        (pair.chance(0.12) * pair.log_between(1, 7)).repeat(2, 1),
        pair.chance(0.3) * pair.between(0, 0.6) * view.log_between(0.9, 1.1),
        pair.normal(0.1) + view.normal(0.25 * mismatch),
        pair.normal(0.1) + view.normal(0.25 * mismatch),
        has_colour * pair.log_between(0.6, 1.4) * view.log_between(0.97, 1.03),
        pair.log_between(0.3, 1.5).repeat(2, 1),
        pair.log_between(0.2, 1.2).repeat(2, 1),
        (pair.chance(0.25) * pair.between(0.3, 1)).repeat(2, 1),
    ]
    grid = Sampler(random, count, 2, int(np.prod(_UNEVEN_GRID)))
    uneven = grid.normal(0.4 * mismatch[..., None])
    softness = (view.chance(0.35) * view.between(0, 1.5))[..., None] * grid.between(-0.3, 1)
    return np.concatenate([np.stack(settings, 2), uneven, softness], 2, dtype=np.float32)


def photograph(
    light: Tensor, cameras: Tensor, borders: Tensor, channels: int
) -> tuple[Tensor, Tensor]:
    """As `record`, but standardised, which is how our networks read images."""
    image, shows_scene = record(light, torch.randn_like(light), cameras, borders, channels)
    scale, least_deviation = (cameras[..., i, None, None, None] for i in _OF_STANDARDISING)
    deviation, mean = torch.std_mean(image, (2, 3, 4), keepdim=True)
    # The statistics of a crop are not those of the whole image that inference sees.
    return (image - mean) * (scale / deviation.maximum(least_deviation)), shows_scene


def record(
    light: Tensor, white_noise: Tensor, cameras: Tensor, borders: Tensor, channels: int
) -> tuple[Tensor, Tensor]:
    """Pairs (B, 2, 3, H, W) as cameras record them, from 0 to 255; and what is not border.

    The images come out with 1 or 3 `channels`.
    """
    settings, size = cameras[..., :_SETTINGS, None, None, None].unbind(2), light.shape[3:]
    blur, sharpening, bloom, exposure, noise, gamma, _, grain, defocus = settings[:9]
    dimming, spot_x, spot_y, spot_radius, _, jpeg_step, vignetting = settings[9:16]
    red_cast, blue_cast, saturation, colour_noise, colour_blur, mosaic = settings[16:]
    uneven, softness = (
        F.interpolate(grid, size, mode="bilinear", align_corners=True)[:, :, None]
        for grid in cameras[..., _SETTINGS:].unflatten(2, (2, *_UNEVEN_GRID)).unbind(2)
    )
    # A lens blurs energy, not grey levels, so bright backgrounds eat into dark outlines.
    image = _gaussian(light.clamp(min=0) ** bloom, blur)
    # Each lens is soft in places of its own.
    image = image.lerp(_gaussian(image, defocus), softness.clamp(0, 1)) ** (1 / bloom)
    gain = uneven.exp() * (exposure / (light.mean((1, 2, 3, 4), True) + 1e-6))
    y, x = (torch.linspace(0, 1, side, device=light.device) for side in size)
    squared_distance = (x - spot_x) ** 2 + (y[:, None] - spot_y) ** 2
    # Both lenses darken the same pixels, which on a blank wall looks like a match.
    gain = gain / (1 + vignetting * squared_distance) ** 2
    # In dim light, all but a spot sinks towards the noise.
    gain = gain * (dimming + (1 - dimming) * (-squared_distance / spot_radius**2).exp())
    image = image * gain * torch.cat([red_cast, 0 * red_cast, blue_cast], 2).exp()
    # Demosaicing and rectification smear noise, until it looks like texture.
    speckle = _gaussian(white_noise, grain)
    speckle = speckle * (noise / speckle.std((2, 3, 4), keepdim=True))
    speckle = speckle[:, :, 1:2] + colour_noise * (speckle - _grey(speckle))
    image = (image + speckle * (0.3 + 1.4 * image.clamp(0, 1)).sqrt()).clamp(0, 1)
    image = image.lerp(_demosaiced(image), mosaic * (saturation > 0)) ** gamma * 255

    # Cameras sharpen and compress the brightness, and keep colour at a lower resolution.
    grey = _grey(image)
    colour = saturation * _gaussian(image - grey, colour_blur) if channels > 1 else 0
    grey = grey + sharpening * (grey - _gaussian(grey, torch.ones_like(blur)))
    image = compressed(grey[:, :, 0].clamp(0, 255), jpeg_step[:, :, 0])[:, :, None] + colour
    return add_borders(image.round().clamp(0, 255), borders)


def _grey(images: Tensor) -> Tensor:
    return to_grey(images.flatten(0, 1)).unflatten(0, images.shape[:2])


def _demosaiced(images: Tensor) -> Tensor:
    """Each pixel keeps one colour, and the others are interpolated. That fringes sharp edges."""
    y, x = (torch.arange(size, device=images.device) % 2 for size in images.shape[3:])
    is_measured = (y[:, None] + x == torch.arange(3, device=x.device)[:, None, None]).float()

    def spread(planes: Tensor) -> Tensor:
        return F.avg_pool2d(F.avg_pool2d(planes, 2, 1, 1), 2, 1)  # Weights of 1, 2 and 1.

    measured = (images * is_measured).flatten(0, 1)
    return images.where(is_measured > 0, (spread(measured) / spread(is_measured)).view_as(images))


def compressed(images: Tensor, step: Tensor) -> Tensor:
    """As JPEG does it to (B, C, H, W): finer cosines are rounded to larger multiples of `step`.

    The blocks' edges lie at the same columns in both views, which looks like a match.
    """
    height, width = images.shape[2:]
    index = torch.arange(_JPEG_BLOCK, device=images.device)
    cosines = F.normalize(((index + 0.5) * index[:, None] * torch.pi / _JPEG_BLOCK).cos())
    basis = torch.kron(cosines, cosines)
    padded = F.pad(images, (0, -width % _JPEG_BLOCK, 0, -height % _JPEG_BLOCK), "replicate")
    blocks = F.pixel_unshuffle(padded[:, :, None], _JPEG_BLOCK)
    steps = (step * (1 + (index + index[:, None]) / 2).view(-1, 1)).clamp(min=1e-3)
    rounded = (basis @ blocks.flatten(3) / steps).round() * steps
    return F.pixel_shuffle((basis.T @ rounded).view_as(blocks), _JPEG_BLOCK)[
        :, :, 0, :height, :width
    ]


def _gaussian(images: Tensor, sigma: Tensor) -> Tensor:
    """Blur each image of (B, 2, C, H, W) by its own sigma (B, 2, 1, 1, 1)."""
    offsets = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=images.device)
    of_planes = sigma.expand(*images.shape[:3], 1, 1).reshape(-1, 1, 1, 1)
    taps = (-0.5 * (offsets / of_planes).square()).softmax(-1)
    planes = F.pad(images.flatten(0, 2)[None], (_BLUR_RADIUS,) * 4, mode="replicate")
    along = F.conv2d(planes, taps, groups=len(taps))
    return F.conv2d(along, taps.mT, groups=len(taps)).view_as(images)


def add_glare(light: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Add light that differs between the lenses to a few of the pairs (B, 2, 3, H, W).

    That is flare, drops, and clouds that move between the exposures. By default it draws from the
    device's generator.
    """
    (batch, *_, height, width), device = light.shape, light.device
    source = generator.device if generator else device

    def uniform(low: float, high: float, views: int = 1) -> Tensor:
        drawn = torch.rand(batch, views, 1, 1, generator=generator, device=source).to(device)
        return low + (high - low) * drawn

    def smooth_noise(rows: int, columns: int) -> Tensor:
        coarse = torch.randn(batch, 2, rows, columns, generator=generator, device=source).to(device)
        return F.interpolate(coarse, (height, width), mode="bicubic")

    def chance(share: float, views: int = 1) -> Tensor:
        return uniform(0, 1, views) < share

    clouds = (smooth_noise(4, 5) * uniform(1, 4)).tanh()
    gain = (clouds * uniform(0.15, 0.6) * chance(_CHANGED_SHARE)).exp()

    # A veil with streaks, around a bright source that may lie outside the picture.
    y, x = (torch.arange(size, device=device) / width for size in (height, width))
    dx = x - uniform(-0.3, 1.3) - uniform(0, 0.05, views=2)
    dy = y[:, None] - uniform(-0.4, 0.5) - uniform(0, 0.03, views=2)
    angle, strength = dy.atan2(dx), uniform(0, 0.4)
    shape = 0.5 * smooth_noise(4, 5) - dx.hypot(dy) / uniform(0.1, 0.6)
    for count in _STREAKS:
        phase = uniform(0, 2 * torch.pi, views=2)
        shape = shape + strength * (count * uniform(0.7, 1.3) * angle + phase).sin()
    veil = (shape + uniform(-1.2, 1.8)).exp() * uniform(0.3, 1, views=2) * chance(_FLARE_SHARE)

    drops = (5 * (smooth_noise(9, 12) - uniform(1.7, 2.7))).sigmoid()
    drops = drops * chance(_DROPS_SHARE) * chance(0.6, views=2)
    added = veil * (1 - drops) + drops * uniform(0, 1.6, views=2)
    mean = light.mean((1, 2, 3, 4), True)
    return light * (gain * (1 - drops))[:, :, None] + mean * added[:, :, None]


def draw_borders(random: np.random.Generator, count: int) -> np.ndarray:
    """The borders that rectification leaves where a camera saw nothing: black, or smeared outwards.

    float32 (B, 2, 3, 4): for each view and side, its width, its slope, and 1 if it is black.
    """
    pair, side = Sampler(random, count, 1, 1), Sampler(random, count, 2, 4)
    exists = pair.chance(_BORDER_SHARE) & pair.of_shape(count, 1, 4).chance(0.5)
    width = side.between(-8, _WIDEST_BORDER)
    slope = side.between(-_STEEPEST_BORDER, _STEEPEST_BORDER)
    is_black = np.broadcast_to(pair.chance(0.5), side.shape)
    return np.stack([width * exists, slope * exists, is_black], 2, dtype=np.float32)


def add_borders(images: Tensor, borders: Tensor) -> tuple[Tensor, Tensor]:
    """Pairs (B, 2, C, H, W) with their borders, and which pixels still show the scene."""
    height, width = images.shape[3:]
    y, x = (torch.arange(size, device=images.device) for size in (height, width))
    y = y[:, None]
    widths, slopes, is_black = borders[..., None, None].unbind(2)

    def margin(side: int, along: Tensor, length: int, across: int) -> Tensor:
        pixels = widths[:, :, side] + slopes[:, :, side] * (along - length / 2)
        return pixels.long().clamp(0, across // 4)

    column = x.clamp(margin(0, y, height, width), width - 1 - margin(1, y, height, width))
    row = y.clamp(margin(2, x, width, height), height - 1 - margin(3, x, width, height))
    sources = (row * width + column)[:, :, None].expand_as(images)
    smeared = images.flatten(3).gather(3, sources.flatten(3)).view_as(images)
    shows_scene = (column == x) & (row == y)
    return smeared.where((shows_scene | (is_black[:, :, 0] == 0))[:, :, None], 0), shows_scene
