"""The objects that any scene may hold. Each adds its parts to a group, around the origin."""

import math
from typing import Any, NamedTuple

from numpy.random import Generator

from stereo.runtime.cpu.kernel import cpu_kernel
from stereo.training.scenes.draws import (
    any_axes,
    between,
    chance,
    log_between,
    normal_vector,
    vector_between,
)
from stereo.training.scenes.groups import Paint, add, add_rod, add_turned
from stereo.training.scenes.layout import PARTS, Shape
from stereo.training.scenes.vectors import (
    ORIGIN,
    UPRIGHT,
    Vector,
    along,
    load,
    minus,
    scaled,
    stretched,
    turned,
    unit,
)

_RIM_PIECES = 12


class Extent(NamedTuple):
    half: Vector
    """Of the box that an object roughly fills."""
    size: float
    """About the most that any of those can be."""
    pixel: float
    thin: float
    """The radius of its bars."""


@cpu_kernel()
def cabinet(group: Any, random: Generator, extent: Extent) -> None:
    """A box, or a building, with panels that stand out a little."""
    half, trim = extent.half, group.materials[Paint.TRIM.value]
    trim.mirror = chance(random, 0.25) * log_between(random, 0.03, 0.4)
    trim.bump *= trim.mirror == 0
    add(group, Shape.BOX, ORIGIN, half, Paint.MAIN)
    relief = extent.pixel * log_between(random, 0.3, 12.0)
    for index in range(int(between(random, 0.0, 9.0))):
        panel = stretched(half, vector_between(random, 0.05, 0.4))
        x, y, z = stretched(minus(half, panel), vector_between(random, -1.0, 1.0))
        if index % 2:
            add(group, Shape.BOX, (0.0, y, z), (half[0] + relief, panel[1], panel[2]), Paint.TRIM)
        else:
            add(group, Shape.BOX, (x, y, 0.0), (panel[0], panel[1], half[2] + relief), Paint.TRIM)


@cpu_kernel()
def table_or_chair(group: Any, random: Generator, extent: Extent) -> None:
    (width, height, depth), size = extent.half, extent.size
    is_chair = chance(random, 0.6)
    top, bar = (
        0.0 if is_chair else -height,
        max(extent.thin, size * log_between(random, 0.02, 0.08)),
    )
    board = width, bar * log_between(random, 0.5, 2.0), depth
    add(group, _box_or_cylinder(random, 0.8), (0.0, top, 0.0), board, Paint.MAIN)
    leg = _box_or_cylinder(random, 0.5)
    for corner in range(4):
        x, z = (corner % 2 * 2 - 1) * (width - bar), (corner // 2 * 2 - 1) * (depth - bar)
        end = -height if corner >= 2 else top
        add(group, leg, (x, (end + height) / 2, z), (bar, (height - end) / 2, bar), Paint.TRIM)
    for rung in range(3):
        y, z = (0.3 * rung - 0.9, 1.0) if is_chair else (0.5, rung - 1.0)
        if chance(random, 0.7):
            half = width, bar * log_between(random, 0.6, 2.0), 0.6 * bar
            add(group, Shape.BOX, (0.0, y * height, z * (depth - bar)), half, Paint.TRIM)
    for _ in range(0 if is_chair else 8):
        if chance(random, 0.6):
            low, high = 0.03 * size, 0.25 * size
            tall = log_between(random, low, high)
            half = log_between(random, low, high), tall, log_between(random, low, high)
            x, _y, z = stretched(extent.half, vector_between(random, -0.8, 0.8))
            add(group, _any_shape(random, 0.67), (x, top - tall, z), half, _any_paint(random))


@cpu_kernel()
def shelves(group: Any, random: Generator, extent: Extent) -> None:
    (width, height, depth), thin = extent.half, extent.thin
    gaps = int(between(random, 1.0, 5.0))
    for level in range(gaps + 1):
        y = height * (2 * level / gaps - 1)
        add(group, Shape.BOX, (0.0, y, 0.0), (width, thin, depth / 2), Paint.MAIN)
    for x in (-width, width):
        add(group, Shape.BOX, (x, 0.0, 0.0), (thin, height, depth / 2), Paint.MAIN)
    group.materials[Paint.TRIM.value].variety = 0.7
    while group.count < PARTS:
        wide = width * log_between(random, 0.03, 0.25)
        tall = height / gaps * between(random, 0.3, 0.9)
        level = int(between(random, 1.0, gaps + 1.0))
        x, y = (width - wide) * between(random, -1.0, 1.0), height * (2 * level / gaps - 1) - tall
        half = wide, tall, depth * between(random, 0.1, 0.5)
        add(group, _box_or_cylinder(random, 0.7), (x, y, 0.0), half, Paint.TRIM)


@cpu_kernel()
def fence(group: Any, random: Generator, extent: Extent) -> None:
    """Or a window frame, or with every other bar set back, a cage."""
    width, height, thin = 1.7 * extent.half[0], extent.half[1], extent.thin
    posts, rails = int(between(random, 2.0, 13.0)), int(between(random, 1.0, 7.0))
    shape, setback = _box_or_cylinder(random, 0.5), chance(random, 0.3) * extent.half[2]
    for post in range(posts):
        centre = width * (2 * post / (posts - 1) - 1), 0.0, post % 2 * setback
        add(group, shape, centre, (thin, height, thin), Paint.MAIN)
    half = width, thin * log_between(random, 0.7, 2.5), thin
    for rail in range(rails):
        centre = 0.0, height * (2 * rail / rails - 1), rail % 2 * setback
        add(group, Shape.BOX, centre, half, Paint.MAIN)


@cpu_kernel()
def branches_or_cable(group: Any, random: Generator, extent: Extent, is_standing: bool) -> None:
    is_tree = chance(random, 0.5)
    bend, droop, step, taper = (0.6, -0.3, 0.8, 0.87) if is_tree else (0.15, 0.03, 0.3, 1.0)
    heading = (0.0, -1.0, 0.0) if is_standing else unit(normal_vector(random, 1.0))
    radius = extent.thin * (1 + is_tree)
    for index in range(int(between(random, 3.0, 1.0 * PARTS))):
        parent = min(int(index * between(random, 0.3, 1.1)), index) if is_tree else index
        start = _tip(group.parts[parent - 1]) if parent else (0.0, extent.half[1], 0.0)
        heading = unit(along(along(heading, normal_vector(random, bend), 1.0), UPRIGHT[1], droop))
        add_rod(group, start, along(start, heading, step * extent.size), radius, Paint.MAIN)
        radius = max(radius * taper, 0.6 * extent.pixel)


@cpu_kernel()
def leaves(group: Any, random: Generator, extent: Extent) -> None:
    root, leaf = (0.0, extent.half[1], 0.0), extent.size * log_between(random, 0.08, 0.35)
    for _ in range(4):
        add_rod(
            group, root, normal_vector(random, 0.4 * extent.size), 0.7 * extent.thin, Paint.TRIM
        )
    while group.count < PARTS:
        centre = normal_vector(random, 0.35 * extent.size)
        half = leaf, leaf * log_between(random, 0.25, 0.8), 0.08 * leaf
        add_turned(group, Shape.ELLIPSOID, centre, half, Paint.MAIN, any_axes(random))


@cpu_kernel()
def wheel(group: Any, random: Generator, extent: Extent) -> None:
    """A ring, mostly with spokes, through which the background shows in small pieces."""
    radius, spokes = extent.half[1], PARTS - _RIM_PIECES if chance(random, 0.7) else 0
    tyre = max(extent.thin, radius * log_between(random, 0.03, 0.2))
    for piece in range(_RIM_PIECES):
        start, end = (
            _on_circle(radius, piece / _RIM_PIECES),
            _on_circle(radius, (piece + 1) / _RIM_PIECES),
        )
        add_rod(group, start, end, tyre, Paint.MAIN)
    for spoke in range(spokes):
        hub = 0.0, 0.0, (spoke % 2 - 0.5) * tyre
        add_rod(group, hub, _on_circle(radius, spoke / spokes), 0.6 * extent.thin, Paint.TRIM)


@cpu_kernel()
def pipework(group: Any, random: Generator, extent: Extent) -> None:
    """Pipes or struts that turn at right angles. Those along the rows give little to match."""
    radius, start = extent.thin, ORIGIN
    for index in range(int(between(random, 4.0, 12.0))):
        if index % 4 == 0:
            radius = max(extent.thin, extent.size * log_between(random, 0.02, 0.15))
            start = stretched(extent.half, vector_between(random, -1.0, 1.0))
        axis = int(between(random, 0.0, 2.5))
        end = along(
            start,
            UPRIGHT[axis],
            math.copysign(extent.size * between(random, 0.4, 2.0), -start[axis]),
        )
        add_rod(group, start, end, radius, Paint.MAIN)
        joint = radius * between(random, 1.0, 1.6)
        add(group, _any_shape(random, 0.8), end, (joint, joint, joint), _any_paint(random))
        start = end


@cpu_kernel()
def slats(group: Any, random: Generator, extent: Extent) -> None:
    """Boards side by side with narrow gaps, as in a bench, a crate or a blind."""
    (width, height, _), count = extent.half, int(between(random, 3.0, 14.0))
    share, twist = between(random, 0.4, 0.95), chance(random, 0.3) * between(random, -1.0, 1.0)
    half, lies = (share * width / count, 1.3 * height, extent.thin), chance(random, 0.4)
    axes = turned(0.0, twist, math.pi / 2) if lies else turned(twist, 0.0, 0.0)
    for index in range(count):
        centre = scaled(UPRIGHT[int(lies)], width * ((2 * index + 1) / count - 1))
        add_turned(group, Shape.BOX, centre, half, Paint.MAIN, axes)


@cpu_kernel()
def sticks(group: Any, random: Generator, extent: Extent) -> None:
    """Thin things that fan out of a pot, as brushes or stalks do."""
    pot, height = 0.25 * extent.size, extent.half[1]
    add(group, Shape.CYLINDER, (0.0, height - pot, 0.0), (pot, pot, pot), Paint.TRIM)
    group.materials[Paint.MAIN.value].variety = 0.5
    for _ in range(int(between(random, 2.0, 12.0))):
        tip = along((0.0, -height, 0.0), normal_vector(random, 0.5), extent.size)
        radius = extent.pixel * log_between(random, 0.5, 2.5)
        add_rod(group, (0.0, height - pot, 0.0), tip, radius, Paint.MAIN)


@cpu_kernel()
def _on_circle(radius: float, turns: float) -> Vector:
    return radius * math.cos(math.tau * turns), radius * math.sin(math.tau * turns), 0.0


@cpu_kernel()
def perforate(material: Any, random: Generator) -> None:
    """Make it look like leaves, with holes between them."""
    material.contrast, material.bump = log_between(random, 0.05, 0.6), log_between(random, 0.3, 1.5)
    material.hole_level = between(random, -0.5, 0.9)
    material.hole_scale, material.mirror = log_between(random, 0.25, 0.9), 0


@cpu_kernel()
def foliage(group: Any, random: Generator, extent: Extent) -> None:
    """Shells within each other, full of holes, on a trunk."""
    perforate(group.materials[Paint.MAIN.value], random)
    add_rod(group, (0.0, extent.half[1], 0.0), ORIGIN, 1.5 * extent.thin, Paint.TRIM)
    for _ in range(int(between(random, 3.0, 9.0))):
        centre = normal_vector(random, 0.3 * extent.size)
        half = scaled(
            (1.0, between(random, 0.6, 1.2), 1.0), extent.size * between(random, 0.3, 0.7)
        )
        add_turned(group, Shape.ELLIPSOID, centre, half, Paint.MAIN, any_axes(random))


@cpu_kernel()
def lump(group: Any, random: Generator, extent: Extent) -> None:
    """One large part, with smaller ones stuck into it."""
    is_square, roundness = chance(random, 0.5), between(random, 0.0, 1.0)
    for index in range(int(log_between(random, 1.0, 14.0))):
        share, spread = (log_between(random, 0.12, 0.7), 0.4) if index else (0.9, 0.0)
        centre = stretched(extent.half, normal_vector(random, spread))
        squash = log_between(random, 0.4, 1.2), log_between(random, 0.4, 1.2), 1.0
        half = stretched(extent.half, scaled(squash, share))
        axes, paint = UPRIGHT if is_square else any_axes(random), _any_paint(random)
        add_turned(group, _any_shape(random, roundness), centre, half, paint, axes)


@cpu_kernel()
def _tip(rod: Any) -> Vector:
    return along(load(rod.centre), load(rod.axes[1]), rod.half[1] - rod.half[0] / 2)


@cpu_kernel()
def _box_or_cylinder(random: Generator, box_share: float) -> Shape:
    return Shape.BOX if chance(random, box_share) else Shape.CYLINDER


@cpu_kernel()
def _any_shape(random: Generator, round_share: float) -> Shape:
    if chance(random, round_share):
        return Shape.ELLIPSOID if chance(random, 0.5) else Shape.CYLINDER
    return Shape.BOX


@cpu_kernel()
def _any_paint(random: Generator) -> Paint:
    return Paint.MAIN if chance(random, 0.5) else Paint.TRIM
