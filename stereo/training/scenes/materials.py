"""Draws the materials of a batch of scenes. Some kinds of object then change theirs."""

import numpy as np

from stereo.training.sampler import Sampler
from stereo.training.scenes.layout import FLOOR
from stereo.training.scenes.textures import TextureKinds


def paint_groups(
    sampler: Sampler, scenes: np.ndarray, settings: np.ndarray, kinds: TextureKinds
) -> None:
    """Their scales are texels to a pixel, until a group is given its place."""
    materials = scenes["groups"]["materials"]
    _paint(sampler.of_shape(*materials.shape), materials, settings[:, None, None], 1, kinds)
    is_uniform = sampler.of_shape(*materials.shape[:2]).chance(0.4)
    materials[is_uniform, 1] = materials[is_uniform, 0]


def paint_walls(
    sampler: Sampler, scenes: np.ndarray, settings: np.ndarray, kinds: TextureKinds
) -> None:
    walls, is_blank = scenes["walls"], settings["has_blank_walls"]
    each = sampler.of_shape(*walls.shape)
    blankness = np.where(settings["is_outdoor"], 0.15, 1.4 * settings["blankness"])
    of_walls = settings.copy()
    of_walls["blankness"] = np.where(is_blank, 0.9, blankness)
    _paint(each, walls, of_walls[:, None], 0.5, kinds)
    walls["scale"] *= (settings["far"] + 0.6 * settings["span"])[:, None]
    walls["mirror"] *= 0.5
    faintness = np.where(is_blank, sampler.log_between(0.1, 0.7), 1)[:, None]
    walls["contrast"] *= faintness
    walls["bump"] *= faintness**2

    floor, has_road = walls[:, FLOOR], settings["has_road"]
    asphalt = {
        "tile": floor["rough_tile"],
        "contrast": sampler.log_between(0.015, 0.15),
        "bump": sampler.log_between(0.005, 0.06),
        "period": np.zeros(len(scenes)),
        "hue": 0.1 * floor["hue"],
    }
    for name, values in asphalt.items():
        floor[name][has_road] = values[has_road]


def _paint(
    sampler: Sampler,
    materials: np.ndarray,
    settings: np.ndarray,
    vividness: float,
    kinds: TextureKinds,
) -> None:
    is_blank, is_mirror = sampler.chance(settings["blankness"]), sampler.chance(0.15)
    materials["tile"] = np.where(
        is_blank & sampler.chance(0.6), sampler.one_of(kinds.rough), sampler.one_of(kinds.paint)
    )
    materials["rough_tile"] = sampler.one_of(kinds.rough)
    materials["scale"] = sampler.log_between(0.4, 1.8)
    materials["offset"] = sampler.between(0, 500)
    materials["contrast"] = np.where(
        is_blank, sampler.log_between(0.003, 0.04), sampler.log_between(0.05, 0.6)
    )
    materials["albedo"] = np.exp(sampler.normal(settings["albedo_spread"]))
    # Many real things are grey, white or black, and there colour says nothing.
    saturation = sampler.chance(0.65) * sampler.log_between(0.1, 1.4)
    saturation = 0.03 + vividness * settings["saturation"] * saturation
    materials["hue"] = np.stack([sampler.normal(saturation) for _ in range(2)], -1)
    materials["colourfulness"] = sampler.chance(0.65) * sampler.log_between(0.2, 1.5)
    materials["period"] = (~is_blank & sampler.chance(0.04)) * sampler.log_between(5, 40)
    materials["variety"] = sampler.between(-0.5, 0.5).clip(0)
    materials["gloss"] = sampler.chance(0.45) * sampler.log_between(0.05, 1.5)
    materials["shininess"] = sampler.log_between(4, 200)
    materials["mirror"] = is_mirror * sampler.log_between(0.02, 0.3)
    bump = sampler.log_between(0.02, 0.4) * np.where(is_blank, 0.3, 1)
    materials["bump"] = bump * (~is_mirror & sampler.chance(0.5))
