"""The light that a ray sees. This follows cuda/training/shading.cuh, which has the explanations."""

import math
from typing import Any, NamedTuple

import numpy as np

from stereo.runtime.cpu.kernel import cpu_kernel
from stereo.training.scenes.layout import Shape
from stereo.training.scenes.tracing import CURVED, NOTHING, WALL, Hit, Seek, texel, trace
from stereo.training.scenes.vectors import (
    UPRIGHT,
    Vector,
    along,
    axes_around,
    dot,
    length,
    load,
    load_axes,
    minus,
    scaled,
    stretched,
    to_local,
    to_world,
    unit,
)

_WORD = 2**32 - 1
_WHITE = (1.0, 1.0, 1.0)


class Surface(NamedTuple):
    point: Vector
    normal: Vector
    bumped: Vector
    albedo: Vector
    gloss: float
    shininess: float
    mirror: float
    glow: float


@cpu_kernel()
def sky(scene: Any, textures: np.ndarray, ray: Vector) -> Vector:
    clouds = texel(textures, np.int32(0), 150 * ray[0], 400 * ray[1])
    brightness = scene.sky * math.exp(scene.clouds * clouds + scene.sky_gradient * ray[1])
    return scaled(_colour_of(1.0 * scene.sky_hue[0], 1.0 * scene.sky_hue[1]), brightness)


@cpu_kernel()
def surface_at(scene: Any, textures: np.ndarray, origin: Vector, ray: Vector, hit: Hit) -> Surface:
    point, facing = along(origin, ray, hit.distance), UPRIGHT[hit.face % CURVED]
    red = blue = 0.0
    if hit.group == WALL:
        material, local, normal, tint, offset = scene.walls[hit.part], point, facing, 1.0, 0.0
    else:
        part = scene.groups[hit.group].parts[hit.part]
        material, tint, offset = (
            scene.groups[hit.group].materials[part.material],
            part.tint,
            part.offset,
        )
        red, blue = 1.0 * part.hue[0], 1.0 * part.hue[1]
        axes, half = load_axes(part.axes), load(part.half)
        in_cube = to_local(axes, minus(point, load(part.centre)))
        if hit.face == CURVED:
            facing = in_cube[0], in_cube[1] * (part.shape != Shape.CYLINDER), in_cube[2]
        local, normal = stretched(in_cube, half), unit(to_world(axes, facing))
        facing = facing[0] / half[0], facing[1] / half[1], facing[2] / half[2]
    normal = scaled(normal, -math.copysign(1.0, dot(normal, ray)))

    x, y, z = abs(facing[0]), abs(facing[1]), abs(facing[2])
    s = local[2 if x > max(y, z) else 0] * material.scale + material.offset + offset
    t = local[2 if y > max(x, z) else 1] * material.scale + 0.7 * material.offset
    distance = length(point)
    slant = max(abs(dot(normal, point)) / distance, 0.02)
    footprint = distance / scene.focal * material.scale / math.sqrt(slant)
    if material.period > 0:
        paint = _stripes(material.period, s, footprint)
    else:
        paint = _pattern(textures, material.tile, s, t, footprint)
    red, blue = red + material.hue[0], blue + material.hue[1]
    if material.colourfulness > 0:
        gain = material.colourfulness * material.contrast
        red += gain * _pattern(textures, np.int32(material.tile + 1), s, t, footprint)
        blue += gain * _pattern(textures, np.int32(material.tile + 2), s, t, footprint)
    bumped = normal
    if material.bump > 0:
        a = _pattern(textures, material.rough_tile, s, t, footprint)
        b = _pattern(textures, material.rough_tile, t + 50, s, footprint)
        bumped = unit(along(normal, (a, b, a - b), material.bump / 2))
    brightness = material.albedo * tint * math.exp(material.contrast * paint)
    albedo = scaled(_colour_of(red, blue), brightness)
    return Surface(
        point,
        normal,
        bumped,
        albedo,
        material.gloss,
        material.shininess,
        material.mirror,
        material.glow,
    )


@cpu_kernel()
def shade(
    scene: Any,
    textures: np.ndarray,
    surface: Surface,
    ray: Vector,
    view: int,
    sample: int,
    is_direct: bool,
) -> Vector:
    if surface.glow > 0:
        return scaled(surface.albedo, 1.0 * surface.glow)
    point, normal, bumped = surface.point, surface.normal, surface.bumped
    to_lamp = minus(load(scene.lamps[view]), point)
    distance, to_lamp, openness, dots = length(to_lamp), unit(to_lamp), 1.0, 0.0
    lamp = (dot(normal, to_lamp) > 0) * scene.lamp_gains[view]
    lamp /= 1 + (distance / scene.lamp_reach) ** 2
    if is_direct:
        lifted, angle = (
            along(point, normal, 0.2 * length(point) / scene.focal),
            sample * math.pi / 2 + 0.4,
        )
        aside = to_world(axes_around(normal), (math.cos(angle), 0.0, math.sin(angle)))
        if lamp > 0:
            probe = unit(along(to_lamp, aside, 1.0 * scene.softness))
            lamp *= trace(scene, textures, lifted, probe, distance, Seek.SHADOW).group == NOTHING
        probe, reach = unit(along(normal, aside, 0.9)), 1.0 * scene.ambient_reach
        openness = (
            0.45
            + 0.55 * trace(scene, textures, lifted, probe, reach, Seek.NEAREST).distance / reach
        )
        dots = _projected(scene, textures, surface, lifted)
    ambient = scene.ambient * openness * (0.7 + dot(bumped, (0.12, -0.25, -0.05)))
    highlight = max(dot(bumped, unit(minus(to_lamp, ray))), 1e-4) ** surface.shininess
    around = _colour_of(1.0 * scene.ambient_hue[0], 1.0 * scene.ambient_hue[1])
    diffuse = along(scaled(around, ambient), _WHITE, dots + lamp * max(dot(bumped, to_lamp), 0.0))
    return along(stretched(surface.albedo, diffuse), _WHITE, lamp * surface.gloss * highlight)


@cpu_kernel()
def _colour_of(red: float, blue: float) -> Vector:
    green = -0.3 * red - 0.11 * blue
    return math.exp(green + red), math.exp(green), math.exp(green + blue)


@cpu_kernel()
def _stripes(period: float, s: float, footprint: float) -> float:
    wave = math.sin(math.tau * s / period) * period / (6 * footprint)
    return min(max(wave, -1.0), 1.0) * _saturate(period / (2 * footprint) - 1)


@cpu_kernel()
def _saturate(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@cpu_kernel()
def _pattern(textures: np.ndarray, tile: int, s: float, t: float, footprint: float) -> float:
    fine = _saturate(2 - footprint / 2) * texel(textures, tile, s, t)
    middle = (0.3 + 0.7 * _saturate(footprint / 2 - 1)) * _saturate(2 - footprint / 8)
    coarse = 0.7 * _saturate(footprint / 8 - 1) * _saturate(2 - footprint / 40)
    middle *= texel(textures, tile, t / 4 + 70, s / 4)
    return fine + middle + coarse * texel(textures, tile, s / 20, t / 20 + 30)


@cpu_kernel()
def _scramble(word: int) -> int:
    for _ in range(2):
        word &= _WORD
        word = (word ^ word >> 16) * 0x45D9F3B & _WORD
    return word ^ word >> 16


@cpu_kernel()
def _projected(scene: Any, textures: np.ndarray, surface: Surface, lifted: Vector) -> float:
    beam = minus(surface.point, load(scene.projector))
    x, y, z = to_local(load_axes(scene.projector_axes), beam)
    if scene.dot_gain == 0 or z <= 0:
        return 0.0
    x, y, total = x / z, y / z, 0.0
    for corner in range(4):
        column, row = math.floor(x - 0.5) + corner % 2, math.floor(y - 0.5) + corner // 2
        bits = _scramble(_scramble(scene.dot_seed + row) + column)
        dx = x - column - 0.5 - scene.dot_jitter * ((bits & 255) / 255 - 0.5)
        dy = y - row - 0.5 - scene.dot_jitter * ((bits >> 8 & 255) / 255 - 0.5)
        if (bits >> 16 & 255) / 255 < scene.dot_share:
            profile = _saturate(1 - (dx * dx + dy * dy) / scene.dot_radius**2) ** 2
            total += profile * (0.6 + 0.4 * (bits >> 24) / 255)
    distance, back = length(beam), scaled(unit(beam), -1.0)
    total *= max(dot(surface.normal, back), 0.0)
    if total == 0 or trace(scene, textures, lifted, back, distance, Seek.SHADOW).group != NOTHING:
        return 0.0
    return total * scene.dot_gain * 2 / (1 + (distance / scene.dot_reach) ** 2)
