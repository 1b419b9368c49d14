"""Fills scenes with objects. It is compiled, so that training's other threads need not wait."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from stereo.runtime.cpu.kernel import cpu_kernel
from stereo.training.scenes.draws import (
    any_axes,
    between,
    chance,
    log_between,
    normal,
    vector_between,
)
from stereo.training.scenes.groups import (
    Paint,
    add,
    new_group,
    point_at,
    settle,
    within_range,
)
from stereo.training.scenes.layout import BACK_WALL, PARTS, Shape
from stereo.training.scenes.objects import (
    Extent,
    branches_or_cable,
    cabinet,
    fence,
    foliage,
    leaves,
    lump,
    pipework,
    shelves,
    slats,
    sticks,
    table_or_chair,
    wheel,
)
from stereo.training.scenes.roadside import place_hedge, place_house, place_railing
from stereo.training.scenes.streets import place_car, place_markings, place_mast, place_wires
from stereo.training.scenes.vectors import UPRIGHT, Vector, load_axes, scaled, to_world, turned

# With the most of each other kind that `furnish` places, these fit GROUPS.
_OBJECTS, _LARGE_OBJECTS = 40, 8


@cpu_kernel()
def furnish(scenes: np.ndarray, settings: np.ndarray, random: Generator) -> None:
    for row in range(len(scenes)):
        scene, setting = scenes[row], settings[row]
        bias = between(random, -0.15, 0.15)  # Towards furniture, or towards plants and lumps.
        large = _LARGE_OBJECTS * (1 + 2 * setting.is_cluttered)
        for index in range(_OBJECTS):
            if chance(random, setting.crowding):
                kind = between(random, bias, 1 + bias)
                _place_object(scene, setting, random, kind, index < large)
        if setting.has_curves:
            for _ in range(int(between(random, 1.0, 5.0))):
                _place_curve(scene, setting, random)
        if setting.has_panels:
            for _ in range(int(between(random, 1.0, 4.0))):
                _place_panels(scene, setting, random)
        if not setting.is_outdoor and chance(random, 0.75 if setting.faces_wall else 0.15):
            for _ in range(int(between(random, 1.0, 2.5))):
                _place_shelving(scene, setting, random)
        if setting.has_blank_walls and chance(random, 0.6):
            _place_pillars(scene, setting, random)
        if setting.has_stripes:
            _place_stripes(scene, setting, random)
        if setting.is_outdoor:
            for _ in range(int(between(random, 0.3, 3.0))):
                place_railing(scene, setting, random)
            for _ in range(int(between(random, 0.3, 3.0))):
                place_hedge(scene, setting, random)
            for _ in range(int(between(random, 0.0, 2.5))):
                place_house(scene, setting, random)
        if setting.has_road:
            place_markings(scene, setting, random)
            for _ in range(int(between(random, 1.0, 7.0))):
                place_car(scene, setting, random)
        if setting.has_wires:
            for _ in range(int(between(random, 1.0, 5.0))):
                place_wires(scene, setting, random)
            for _ in range(int(between(random, 0.5, 6.0))):
                place_mast(scene, setting, random)


@cpu_kernel()
def _place_object(scene: Any, setting: Any, random: Generator, kind: float, is_large: bool) -> None:
    group, is_outdoor, floor = new_group(scene), setting.is_outdoor, 1.0 * scene.high[1]
    nearness = 0.06 + 0.85 * between(random, 0.0, 1.0) ** (2.0 if is_outdoor else 1.3)
    disparity = setting.far + setting.span * nearness
    pixels = log_between(random, 60.0, 200.0) if is_large else log_between(random, 14.0, 110.0)
    if is_outdoor:
        pixels *= min(0.35 + 1.3 * nearness, 1.0)
    size, pixel = pixels * setting.zoom / disparity, min(setting.zoom, 1.0) / disparity
    disparity = within_range(scene, setting, disparity, size)
    column, row = between(random, -0.1, 1.2), between(random, -0.05, 1.05)
    x, y, z = point_at(scene, setting.width * column, setting.height * row, disparity)
    width, height = size * log_between(random, 0.4, 1.0), size * log_between(random, 0.4, 1.0)
    depth = size * log_between(random, 0.3, 1.0)

    is_standing = y + height > floor or chance(random, 0.75 if is_outdoor else 0.4)
    if is_standing or chance(random, 0.4):
        axes = turned(chance(random, 0.5) * between(random, 0.0, math.tau), 0.0, 0.0)
    else:
        axes = any_axes(random)
    if is_standing:
        if chance(random, 0.5):
            height = min(max(height, (floor - y) / 2), 2 * size)
        y = floor - height
    if kind < 0.13 and is_outdoor and is_large:  # A building, beside the street.
        height, depth, axes = 1.5 * height, 4 * depth, UPRIGHT
        x, y, z = x + math.copysign(width + 2, x), floor - height, z + 0.7 * depth

    thin = pixel * log_between(random, 0.7, 5.0)
    extent = Extent((width, height, depth), size, pixel, thin)
    if kind < 0.13:
        cabinet(group, random, extent)
    elif kind < 0.24:
        table_or_chair(group, random, extent)
    elif kind < 0.32:
        shelves(group, random, extent)
    elif kind < 0.4:
        fence(group, random, extent)
    elif kind < 0.45:
        slats(group, random, extent)
    elif kind < 0.52:
        pipework(group, random, extent)
    elif kind < 0.56:
        wheel(group, random, extent)
    elif kind < 0.6:
        sticks(group, random, extent)
    elif kind < 0.67:
        branches_or_cable(group, random, extent, is_standing)
    elif kind < 0.73:
        leaves(group, random, extent)
    elif kind < (0.87 if is_outdoor else 0.77):
        foliage(group, random, extent)
    else:
        lump(group, random, extent)
    settle(group, random, (x, y, z), axes, disparity)


@cpu_kernel()
def _place_curve(scene: Any, setting: Any, random: Generator) -> None:
    """A large smooth surface, bulging or hollow, with little on it but shading and highlights."""
    group = new_group(scene)
    skin = group.materials[Paint.MAIN.value]
    skin.tile, skin.contrast = skin.rough_tile, log_between(random, 0.002, 0.05)
    skin.scale *= log_between(random, 0.15, 1.0)
    skin.bump = chance(random, 0.4) * log_between(random, 0.005, 0.05)
    if chance(random, 0.4):
        skin.albedo *= log_between(random, 0.08, 0.4)
    skin.gloss = chance(random, 0.6) * skin.albedo * log_between(random, 0.1, 3.0)
    skin.mirror *= 0.3 * skin.albedo

    group.is_hollow = chance(random, 0.4)
    nearness = between(random, 0.2, 0.45) if group.is_hollow else between(random, 0.4, 0.95)
    disparity = setting.far + setting.span * nearness
    size = setting.zoom * log_between(random, 110.0, 350.0) * (1 + group.is_hollow) / disparity
    depth = size * log_between(random, 0.4, 1.3)
    if group.is_hollow:  # Its rim is the nearest part.
        depth = min(depth, scene.focal * (1 / disparity - 1 / (setting.far + setting.span)))
    shape = Shape.ELLIPSOID if chance(random, 0.65) else Shape.CYLINDER
    half = size, size * log_between(random, 0.7, 2.5), depth
    add(group, shape, (0.0, 0.0, -depth if group.is_hollow else depth), half, Paint.MAIN)

    column, row = between(random, 0.0, 1.0), between(random, 0.0, 0.9)
    apex = point_at(scene, setting.width * column, setting.height * row, disparity)
    camera = load_axes(scene.camera)
    right, down, forward = turned(0.0, normal(random, 0.1), normal(random, 0.7))
    axes = to_world(camera, right), to_world(camera, down), to_world(camera, forward)
    settle(group, random, apex, axes, disparity)


@cpu_kernel()
def _place_pillars(scene: Any, setting: Any, random: Generator) -> None:
    """Pillars and beams in the back wall's own paint, which only faint shading gives away."""
    spot, disparity = _on_back_wall(scene, setting, 0.5, 0.5)
    if not disparity:
        return
    group, pixel = new_group(scene), setting.width / disparity
    _paint_like_back_wall(group, scene, disparity)
    for _ in range(int(between(random, 1.0, 4.0))):
        depth = _depth_of_relief(scene, setting, disparity, log_between(random, 0.5, 6.0))
        breadth = log_between(random, 0.03, 0.3)
        x, y, _z = scaled(vector_between(random, -0.5, 0.5), pixel)
        half = (
            (breadth * pixel, 2 * pixel)
            if chance(random, 0.7)
            else (2 * pixel, breadth * pixel / 2)
        )
        add(group, Shape.BOX, (x, y, 0.0), (half[0], half[1], depth), Paint.MAIN)
    settle(group, random, spot, UPRIGHT, disparity)


@cpu_kernel()
def _place_stripes(scene: Any, setting: Any, random: Generator) -> None:
    """A striped band, mostly across both views. It matches in many places, which teaches doubt."""
    # Anywhere in the range, or the first match in front of the background would be a safe guess.
    disparity = between(random, setting.far + 0.3 * setting.span, 0.95 * setting.highest)
    group = new_group(scene)
    paint = group.materials[Paint.MAIN.value]
    paint.period, paint.contrast = log_between(random, 7.0, 45.0), log_between(random, 0.2, 1.0)
    paint.colourfulness = paint.bump = paint.mirror = paint.gloss = 0
    paint.glow = chance(random, 0.7) * scene.ambient  # A shadow on it would settle the match.
    reach = setting.width * (2.0 if chance(random, 0.7) else between(random, 0.2, 0.6))
    half = reach, setting.height * log_between(random, 0.04, 0.2), 1.0
    add(group, Shape.BOX, (0.0, 0.0, 0.0), scaled(half, 1 / disparity), Paint.MAIN)
    row = setting.height * between(random, 0.1, 0.7)
    middle = point_at(scene, setting.width / 2, row, disparity)
    settle(group, random, middle, load_axes(scene.camera), disparity)


@cpu_kernel()
def _place_panels(scene: Any, setting: Any, random: Generator) -> None:
    """Pictures, boards or cupboards in rows on the back wall, which shows in the gaps."""
    column, row = between(random, 0.0, 1.0), between(random, 0.0, 0.8)
    spot, disparity = _on_back_wall(scene, setting, column, row)
    if not disparity:
        return
    group, pixel = new_group(scene), setting.zoom / disparity
    width, height = (
        pixel * log_between(random, 20.0, 130.0),
        pixel * log_between(random, 15.0, 90.0),
    )
    gap = pixel * log_between(random, 2.0, 30.0)
    relief = setting.span * log_between(random, 0.005, 0.3)
    depth = _depth_of_relief(scene, setting, disparity, relief)
    columns, rows = int(between(random, 1.0, 6.0)), int(between(random, 1.0, 4.0))
    is_flat = chance(random, 0.5)
    for index in range(columns * rows):
        x = (2 * (index % columns) + 1 - columns) * (width + gap)
        y = (2 * (index // columns) + 1 - rows) * (height + gap)
        front = -depth * between(random, 0.5 if is_flat else 0.05, 1.0)
        thickness = min(depth / 2, 4 * pixel) if is_flat else -front
        half = width * min(between(random, 0.5, 1.8), 1.0), height, thickness
        shape = Shape.BOX if is_flat or chance(random, 0.6) else Shape.ROUNDED
        add(group, shape, (x, y, front + half[2]), half, Paint.MAIN)
        if chance(random, 0.5):
            inner = (
                half[0] * between(random, 0.4, 0.95),
                height * between(random, 0.4, 0.95),
                half[2],
            )
            add(group, Shape.BOX, (x, y, front + half[2]), inner, Paint.EXTRA)
    settle(group, random, spot, UPRIGHT, disparity)


@cpu_kernel()
def _place_shelving(scene: Any, setting: Any, random: Generator) -> None:
    """Long shelves, ledges or painted bands. Their edges run along the rows, and match anywhere."""
    spot, disparity = _on_back_wall(scene, setting, between(random, 0.2, 0.8), 0.5)
    if not disparity:
        return
    group, pixel = new_group(scene), setting.zoom / disparity
    if chance(random, 0.35):
        _paint_like_back_wall(group, scene, disparity)
        group.materials[Paint.MAIN.value].albedo *= log_between(random, 0.6, 1.6)
    group.materials[Paint.TRIM.value].variety = 0.7
    length = setting.width / disparity * min(log_between(random, 0.2, 10.0), 2.0)
    relief = setting.span * log_between(random, 0.002, 0.3)
    depth = _depth_of_relief(scene, setting, disparity, relief)
    thickness, boards = pixel * log_between(random, 1.0, 30.0), int(between(random, 1.0, 5.0))
    gap = 2 * thickness + setting.height / disparity * between(random, 0.4, 1.0) / boards
    top = gap * (between(random, -0.7, 0.7) - (boards - 1) / 2)
    for board in range(boards):
        add(group, Shape.BOX, (0.0, top + board * gap, 0.0), (length, thickness, depth), Paint.MAIN)
    # What stands on a ledge may stick out beyond it, so an edge between them belongs to either.
    overhang = _depth_of_relief(scene, setting, disparity, relief * log_between(random, 1.0, 8.0))
    for _ in range(int(between(random, 0.0, 1.0 * PARTS))):
        wide = pixel * log_between(random, 3.0, 90.0)
        tall = (gap / 2 - thickness) * min(between(random, 0.2, 1.3), 1.0)
        x = min(length, 0.7 * setting.width / disparity) * between(random, -1.0, 1.0)
        y = top + int(between(random, 0.0, 1.0 * boards)) * gap - thickness - tall
        half = wide, tall, overhang * between(random, 0.1, 0.5)
        shape = Shape.BOX if chance(random, 0.6) else Shape.ROUNDED
        paint = Paint.TRIM if chance(random, 0.6) else Paint.EXTRA
        add(group, shape, (x, y, -depth / 2), half, paint)
    settle(group, random, spot, UPRIGHT, disparity)


@cpu_kernel()
def _on_back_wall(scene: Any, setting: Any, column: float, row: float) -> tuple[Vector, float]:
    """The wall's point at these shares of the image, and its disparity: 0 if it is too near."""
    ray = point_at(scene, setting.width * column, setting.height * row, 1.0)
    disparity = ray[2] / scene.high[2]
    if not 0 < disparity < setting.far + 0.7 * setting.span:
        return ray, 0.0
    return scaled(ray, 1 / disparity), disparity


@cpu_kernel()
def _depth_of_relief(scene: Any, setting: Any, disparity: float, relief: float) -> float:
    """How far a thing stands out from the back wall, to have `relief` more disparity than it."""
    relief = min(relief, 0.3 * setting.span)
    return scene.high[2] * relief / (disparity + relief)


@cpu_kernel()
def _paint_like_back_wall(group: Any, scene: Any, disparity: float) -> None:
    group.materials[Paint.MAIN.value] = scene.walls[BACK_WALL]
    group.materials[Paint.MAIN.value].scale /= disparity
    group.materials[Paint.MAIN.value].variety = 0
