"""Assembles a GROUP record: parts are added in its own frame, and then it is put in the scene."""

import math
from enum import IntEnum
from typing import Any

from numpy.random import Generator

from stereo.runtime.cpu.kernel import cpu_kernel
from stereo.training.scenes.draws import between, normal
from stereo.training.scenes.layout import PARTS, Shape
from stereo.training.scenes.vectors import (
    ORIGIN,
    UPRIGHT,
    Axes,
    Vector,
    along,
    axes_around,
    dot,
    length,
    load,
    load_axes,
    minus,
    scaled,
    store,
    to_world,
    unit,
)

_CLEARANCE = 2.5  # Baselines that stay free around the left camera, and so around the right one.
_GROWTH = 0.003  # Pixels from part to part. Faces in one plane would flicker between the views.


class Paint(IntEnum):
    """Which of its group's materials a part has."""

    MAIN = 0
    TRIM = 1
    EXTRA = 2


@cpu_kernel()
def new_group(scene: Any) -> Any:
    scene.count += 1
    return scene.groups[scene.count - 1]


@cpu_kernel()
def add_turned(
    group: Any, shape: Shape, centre: Vector, half: Vector, paint: Paint, axes: Axes
) -> None:
    """A full group takes no more."""
    if group.count < PARTS:
        part = group.parts[group.count]
        group.count += 1
        part.shape, part.material = shape.value, paint.value
        store(part.centre, centre)
        store(part.half, half)
        for axis in range(3):
            store(part.axes[axis], axes[axis])


@cpu_kernel()
def add(group: Any, shape: Shape, centre: Vector, half: Vector, paint: Paint) -> None:
    add_turned(group, shape, centre, half, paint, UPRIGHT)


@cpu_kernel()
def add_rod(group: Any, start: Vector, end: Vector, radius: float, paint: Paint) -> None:
    step = minus(end, start)
    half = radius, (length(step) + radius) / 2, radius
    add_turned(group, Shape.CYLINDER, along(start, step, 0.5), half, paint, axes_around(unit(step)))


@cpu_kernel()
def settle(group: Any, random: Generator, origin: Vector, axes: Axes, disparity: float) -> None:
    """Move the group's frame to `origin` and `axes`, and ready it for rendering."""
    for material in group.materials:
        material.scale *= disparity
    middle, is_in_the_way = ORIGIN, False
    for index in range(group.count):
        part = group.parts[index]
        centre, gap = along(origin, to_world(axes, load(part.centre)), 1.0), 0.0
        for axis in range(3):
            part.half[axis] += index * _GROWTH / disparity
            direction = to_world(axes, load(part.axes[axis]))
            gap = max(gap, abs(dot(direction, centre)) - part.half[axis])
            store(part.axes[axis], scaled(direction, 1 / part.half[axis]))
        store(part.centre, centre)
        part.radius = length(load(part.half))
        variety = 1.0 * group.materials[part.material].variety
        part.tint = math.exp(normal(random, variety))
        part.hue[0], part.hue[1] = normal(random, 0.6 * variety), normal(random, 0.6 * variety)
        part.offset = between(random, 0.0, 500.0)
        middle = along(middle, centre, 1 / group.count)
        is_in_the_way |= gap < _CLEARANCE
    if is_in_the_way and not group.is_hollow:
        group.count = 0
    store(group.centre, middle)
    for index in range(group.count):
        part = group.parts[index]
        group.radius = max(group.radius, length(minus(load(part.centre), middle)) + part.radius)


@cpu_kernel()
def point_at(scene: Any, x: float, y: float, disparity: float) -> Vector:
    """What the left view shows at a pixel, if it has this disparity before the shift."""
    ray = x - scene.principal_x, y - scene.principal_y, 1.0 * scene.focal
    return scaled(to_world(load_axes(scene.camera), ray), 1 / disparity)


@cpu_kernel()
def within_range(scene: Any, setting: Any, disparity: float, reach: float) -> float:
    """The disparity, lowered until a point `reach` nearer to the camera is still in the span."""
    return min(disparity, scene.focal / (scene.focal / (setting.far + setting.span) + reach))
