"""Rendered photographs of a room with boards in it, from cameras of known pose."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from stereo.geometry.cameras import camera_matrix
from stereo.geometry.rectification import undistort

TEXTURE_SIDE = 1024
# A corner and two edges of each rectangle, in metres: the back wall, the floor and three boards.
ROOM = (
    ((-4, -3, 3), (8, 0, 0.6), (0, 4, 0)),
    ((-3, 0.7, 0.2), (6, 0, 0), (0, 0, 4)),
    ((-0.7, -0.5, 1.6), (0.5, 0, 0.2), (0, 0.9, 0)),
    ((0.5, -0.3, 2.2), (0.7, 0, -0.3), (0, 1, 0)),
    ((0, -0.1, 1.2), (0.3, 0, 0), (0, 0.4, 0)),
)


@cache
def texture(seed, side=TEXTURE_SIDE):
    random = np.random.default_rng(seed)
    layers = (random.normal(size=(side // size,) * 2).astype("f4") for size in (2, 4, 8, 32))
    image = sum(cv2.resize(layer, (side, side), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (128 + 25 * image).clip(0, 255)


def rotation(degrees):
    return cv2.Rodrigues(np.radians(np.array(degrees, float)))[0]


@dataclass(frozen=True)
class Camera:
    place: tuple = (0, 0, 0)
    degrees: tuple = (0, 0, 0)
    """About x, y and z. A positive turn about y is to the right."""
    size: tuple = (480, 360)
    focal: float = 400

    @property
    def matrix(self):
        return camera_matrix(self.focal, self.focal, *np.subtract(self.size, 1) / 2)

    def pixels_of(self, points):
        seen = (points - self.place) @ rotation(self.degrees) @ self.matrix.T
        return seen[:, :2] / seen[:, 2:]

    def trace(self, scene=ROOM, seed=0, side=TEXTURE_SIDE):
        """The grey image, and each pixel's depth."""
        y, x = np.indices(self.size[::-1], "f4")
        image, depth = np.zeros_like(x), np.full_like(x, np.inf)
        for index, (corner, *edges) in enumerate(scene):
            plane = np.column_stack([*edges, np.subtract(corner, self.place)])
            back = np.linalg.inv(self.matrix @ rotation(self.degrees).T @ plane).astype("f4")
            u, v, w = (a * x + b * y + c for a, b, c in back)
            with np.errstate(divide="ignore", invalid="ignore"):
                u, v, z = u / w, v / w, 1 / w
            is_hit = (z > 0) & (z < depth) & (abs(u - 0.5) < 0.5) & (abs(v - 0.5) < 0.5)
            # The texture is as fine as the camera resolves it at the rectangle's middle.
            distance = np.linalg.norm(np.add(corner, np.sum(edges, axis=0) / 2))
            u, v = (
                np.where(is_hit, share, 0)
                * np.float32(0.6 * np.linalg.norm(edge) * self.focal / distance)
                for share, edge in zip((u, v), edges, strict=True)
            )
            colour = cv2.remap(
                texture(seed + index, side), u, v, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP
            )
            image, depth = np.where(is_hit, colour, image), np.where(is_hit, z, depth)
        return image, depth

    def photograph(self, scene=ROOM, seed=0, side=TEXTURE_SIDE):
        image = cv2.GaussianBlur(self.trace(scene, seed, side)[0], (0, 0), 0.6)
        noise = np.random.default_rng([seed, int(1000 * self.place[0])]).normal(0, 1.5, image.shape)
        return (image + noise).round().clip(0, 255).astype(np.uint8)

    def points(self, scene=ROOM, step=8):
        """Those of the scene at a grid of pixels."""
        depth = self.trace(scene)[1][::step, ::step]
        y, x = step * np.argwhere(np.isfinite(depth)).T
        rays = np.column_stack([x, y, np.ones(len(x))]) @ np.linalg.inv(self.matrix).T
        return rays * depth[np.isfinite(depth), None] @ rotation(self.degrees).T + self.place


def depth_errors(points, calibration, left, scene=ROOM):
    """The relative error of each of a cloud's points, along its ray from the `left` camera."""
    raw = points @ calibration.rotation
    x, y = (raw / raw[:, 2:] @ left.matrix.T)[:, :2].round().astype(int).T
    return (
        raw[:, 2] / left.trace(scene)[1][y.clip(0, left.size[1] - 1), x.clip(0, left.size[0] - 1)]
        - 1
    )


def seen_by_both(cameras, points):
    raw = np.array([camera.pixels_of(points) for camera in cameras])
    return points[((raw > 0) & (raw < np.subtract(cameras[0].size, 1))).all(axis=(0, 2))]


def in_views(calibration, cameras, points):
    """(2, N, 2): where the rectified views show those of the points that both cameras see."""
    points, sides = seen_by_both(cameras, points), zip(calibration.warps, cameras, strict=True)
    return np.array([undistort(w.lens, camera.pixels_of(points), w.view) for w, camera in sides])
