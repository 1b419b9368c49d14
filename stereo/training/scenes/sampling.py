"""Draws the description of a batch of ray-traced scenes."""

import numpy as np

from stereo.training.sampler import Sampler
from stereo.training.scenes.layout import SCENE
from stereo.training.scenes.materials import paint_groups, paint_walls
from stereo.training.scenes.placement import furnish
from stereo.training.scenes.setting import draw_settings
from stereo.training.scenes.textures import TextureKinds

_MAX_ROW_ERROR = 0.65  # Pixels, as a deviation.


def draw_scenes(
    random: np.random.Generator,
    count: int,
    size: tuple[int, int],
    disparities: range,
    texture_count: int,
) -> np.ndarray:
    """The bytes of a SCENE record in each row."""
    scenes, sampler = np.zeros(count, SCENE), Sampler(random, count)
    settings = draw_settings(sampler, scenes, size, disparities)
    paint_walls(sampler, scenes, settings, TextureKinds.of(texture_count))
    paint_groups(sampler, scenes, settings, TextureKinds.of(texture_count))
    furnish(scenes, settings, random)
    return scenes[:, None].view(np.uint8)


def draw_tilts(random: np.random.Generator, count: int, size: tuple[int, int]) -> np.ndarray:
    """(count, 3): the right view's rows are off by a + b x + c y."""
    height, width = size
    error = Sampler(random, count, 1).log_between(0.03, _MAX_ROW_ERROR)
    middle, across, down = Sampler(random, count, 3).normal(error).T
    return np.stack([middle - (across + down) / 2, across / width, down / height], 1).astype("f4")
