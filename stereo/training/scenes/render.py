"""Renders ray-traced scenes. The CPU form follows trace_scenes.cu, which has the explanations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import Kernel, ceil_div, dense
from stereo.training.scenes.layout import SCENE
from stereo.training.scenes.shading import shade, sky, surface_at
from stereo.training.scenes.tracing import FAR, NOTHING, Seek, trace
from stereo.training.scenes.vectors import (
    ORIGIN,
    Vector,
    along,
    dot,
    load,
    load_axes,
    scaled,
    to_world,
    unit,
)

# A warp's rays stay close together, and so take the same branches.
BLOCK_WIDTH, BLOCK_HEIGHT = 8, 16

_KERNEL = Kernel("training/trace_scenes")
_SAMPLES = ((-0.375, 0.125), (-0.125, -0.375), (0.125, 0.375), (0.375, -0.125))


def render(
    scenes: Tensor, tilts: Tensor, textures: Tensor, size: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor]:
    """The light in both views (B, 2, 3, H, W), the left disparity, and where it is visible.

    `scenes` is what `draw_scenes` gave.
    """
    scenes, (height, width) = dense(scenes), size
    batch = len(scenes)
    light, truth = textures.new_empty((batch, 2, 3, *size)), textures.new_empty((batch, *size))
    visible = torch.empty_like(truth, dtype=torch.uint8)
    arguments = dense(tilts), textures, light, truth, visible
    if scenes.is_cuda:
        blocks = 2 * batch * ceil_div(height, BLOCK_HEIGHT) * ceil_div(width, BLOCK_WIDTH)
        _KERNEL(scenes, *arguments, *size, blocks=blocks, block=(BLOCK_WIDTH, BLOCK_HEIGHT))
    else:
        parallel_for(_render_rows, batch * height, scenes.numpy().view(SCENE)[:, 0], *arguments)
    return light, truth, visible.bool()


@cpu_kernel()
def _camera_ray(scene: Any, x: float, y: float, view: int) -> tuple[Vector, Vector]:
    camera = load_axes(scene.camera)
    ray = x - scene.principal_x + view * scene.shift, y - scene.principal_y, 1.0 * scene.focal
    return scaled(camera[0], 1.0 * view), unit(to_world(camera, ray))


@cpu_kernel()
def _light(scene: Any, textures: np.ndarray, x: float, y: float, view: int, sample: int) -> Vector:
    origin, ray = _camera_ray(scene, x, y, view)
    total, weight = ORIGIN, 1.0
    for bounce in range(2):
        hit = trace(scene, textures, origin, ray, FAR, Seek.NEAREST)
        if hit.group == NOTHING:
            return along(total, sky(scene, textures, ray), weight)
        surface = surface_at(scene, textures, origin, ray, hit)
        seen = shade(scene, textures, surface, ray, view, sample, bounce == 0)
        total = along(total, seen, weight)
        if surface.mirror == 0:
            break
        cosine = -dot(surface.normal, ray)
        weight = surface.mirror * (1 + 2 * (1 - cosine) ** 4)
        origin = along(origin, ray, 0.9995 * hit.distance)
        ray = unit(along(ray, surface.normal, 2 * cosine))
    return total


@cpu_kernel()
def _disparity(scene: Any, textures: np.ndarray, x: float, y: float, view: int) -> float:
    origin, ray = _camera_ray(scene, x, y, view)
    distance = trace(scene, textures, origin, ray, FAR, Seek.NEAREST).distance
    return scene.focal / (distance * dot(ray, load(scene.camera[2]))) + scene.shift


@cpu_kernel()
def _render_rows(
    start: int,
    stop: int,
    scenes: np.ndarray,
    tilts: np.ndarray,
    textures: np.ndarray,
    light: np.ndarray,
    truth: np.ndarray,
    visible: np.ndarray,
) -> None:
    _, height, width = truth.shape
    for row in range(start, stop):
        image, y = divmod(row, height)
        scene, tilt = scenes[image], tilts[image]
        for x in range(width):
            disparity = 0.0
            for view in range(2):
                centre, total = y + view * (tilt[0] + tilt[1] * x + tilt[2] * y), ORIGIN
                for sample, (right, down) in enumerate(_SAMPLES):
                    arriving = _light(scene, textures, x + right, centre + down, view, sample)
                    total = along(total, arriving, 1 / len(_SAMPLES))
                for colour in range(3):
                    light[image, view, colour, y, x] = total[colour]
                seen = _disparity(scene, textures, x - disparity, float(y), view)
                if view == 0:
                    disparity = truth[image, y, x] = seen
            visible[image, y, x] = 0 <= x - disparity <= width - 1 and seen < disparity + 0.5
