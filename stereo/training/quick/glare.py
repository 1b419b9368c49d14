"""Light that differs between the two lenses: flare, drops, and clouds between the exposures."""

import torch
import torch.nn.functional as F
from torch import Tensor

_CHANGED_SHARE, _FLARE_SHARE, _DROPS_SHARE = 0.03, 0.05, 0.04
_STREAKS = (6, 19, 53)  # About how many there are around the source, from coarse to fine.


def add_glare(light: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """To a few of the pairs (B, 2, 3, H, W). By default it draws from the device's generator."""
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
