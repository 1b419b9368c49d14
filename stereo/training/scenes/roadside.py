"""What lines a street: railings, hedges and house fronts."""

from typing import Any

from numpy.random import Generator

from stereo.runtime.cpu.kernel import cpu_kernel
from stereo.training.scenes.draws import between, chance, log_between, normal
from stereo.training.scenes.groups import Paint, add, add_rod, new_group, point_at, settle
from stereo.training.scenes.layout import PARTS, Shape
from stereo.training.scenes.objects import perforate
from stereo.training.scenes.vectors import turned


@cpu_kernel()
def place_railing(scene: Any, setting: Any, random: Generator) -> None:
    """Its rails lie nearly along the rows, so only the posts say how far away they are."""
    group, eye = new_group(scene), 1.0 * scene.high[1]
    height, gap = eye * between(random, 0.3, 0.9), eye * log_between(random, 0.6, 2.0)
    radius, posts = eye * log_between(random, 0.008, 0.03), int(between(random, 4.0, PARTS - 3.0))
    for post in range(posts):
        add_rod(group, (0.0, 0.0, post * gap), (0.0, -height, post * gap), 1.3 * radius, Paint.MAIN)
    rails = int(between(random, 1.0, 4.0))
    for rail in range(rails):
        y = height * (rail / rails - 1)
        add_rod(group, (0.0, y, 0.0), (0.0, y, (posts - 1) * gap), radius, Paint.MAIN)
    _put_down(scene, setting, random, group, log_between(random, 0.25, 0.8))


@cpu_kernel()
def place_hedge(scene: Any, setting: Any, random: Generator) -> None:
    """Bushes or trees in a row, often in deep shade."""
    group, size = new_group(scene), scene.high[1] * log_between(random, 0.3, 1.8)
    leaves = group.materials[Paint.MAIN.value]
    perforate(leaves, random)
    leaves.albedo *= log_between(random, 0.08, 1.0)
    for index in range(int(between(random, 4.0, 12.0))):
        radius = size * between(random, 0.6, 1.2)
        centre = normal(random, 0.3 * size), -size * between(random, 0.2, 1.5), (index + 1) * size
        add(group, Shape.ELLIPSOID, centre, (radius, radius, radius), Paint.MAIN)
    _put_down(scene, setting, random, group, log_between(random, 0.15, 0.6))


@cpu_kernel()
def place_house(scene: Any, setting: Any, random: Generator) -> None:
    """In the sun its plaster is as white and blank as the sky."""
    group, storey = new_group(scene), scene.high[1] * between(random, 1.0, 2.0)
    plaster, glass = group.materials[Paint.MAIN.value], group.materials[Paint.TRIM.value]
    if chance(random, 0.6):
        plaster.albedo, plaster.variety = log_between(random, 1.5, 8.0), 0
        plaster.contrast, plaster.bump = log_between(random, 0.003, 0.05), 0
    glass.albedo, plaster.mirror = log_between(random, 0.05, 0.6), 0
    storeys, bays = int(between(random, 1.0, 4.0)), int(between(random, 2.0, 5.0))
    width, height = 0.6 * bays * storey, storeys * storey
    add(group, Shape.BOX, (0.0, -height / 2, width), (width, height / 2, width), Paint.MAIN)
    roof = 1.1 * width, storey * log_between(random, 0.05, 0.4), 1.1 * width
    add(group, Shape.BOX, (0.0, -height, width), roof, Paint.EXTRA)
    window = storey * between(random, 0.12, 0.3), storey * between(random, 0.15, 0.3), 1.01 * width
    for index in range(storeys * bays):
        x, y = width * ((2 * (index % bays) + 1) / bays - 1), -storey * (index // bays + 0.55)
        add(group, Shape.BOX, (x, y, width), window, Paint.TRIM)
    _put_down(scene, setting, random, group, log_between(random, 0.08, 0.4))


@cpu_kernel()
def _put_down(scene: Any, setting: Any, random: Generator, group: Any, nearness: float) -> None:
    """On the ground, with its z leading away from the camera."""
    disparity, column = setting.span * nearness, setting.width * between(random, -0.2, 1.2)
    x, _, z = point_at(scene, column, 1.0 * scene.principal_y, disparity)
    yaw = normal(random, 0.1) if chance(random, 0.6) else between(random, -1.4, 1.4)
    settle(group, random, (x, 1.0 * scene.high[1], z), turned(yaw, 0.0, 0.0), disparity)
