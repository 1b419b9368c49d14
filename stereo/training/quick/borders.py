"""The borders that rectification leaves where a camera saw nothing: black, or smeared outwards."""

import numpy as np
import torch
from torch import Tensor

from stereo.training.sampler import Sampler

_SHARE = 0.12
_WIDEST, _STEEPEST = 32, 0.06


def draw_borders(random: np.random.Generator, count: int) -> np.ndarray:
    """float32 (B, 2, 3, 4): for each view and side, its width, its slope, and 1 if it is black."""
    pair, side = Sampler(random, count, 1, 1), Sampler(random, count, 2, 4)
    exists = pair.chance(_SHARE) & pair.of_shape(count, 1, 4).chance(0.5)
    width, slope = side.between(-8, _WIDEST), side.between(-_STEEPEST, _STEEPEST)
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
