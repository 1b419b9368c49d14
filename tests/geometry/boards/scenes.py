"""Boards photographed by known rigs. The lenses are computed here, not by OpenCV."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from tests.geometry.files import PINHOLE, Rig, matrix, pose

SQUARE = 0.04
NORMAL = replace(
    PINHOLE,
    size=(400, 300),
    k=(matrix(330, 203, 147, 331), matrix(326, 194, 154)),
    d=(np.array([-0.2, 0.05, 0, 0, 0]), np.array([-0.18, 0.04, 0, 0, 0])),
    t=(-0.06, 0.002, -0.001),
)
FISHEYE = Rig(
    (640, 480),
    (matrix(160, 323, 237), matrix(161, 315, 244)),
    (np.array([0.02, -0.01, 0.002, -2e-4]), np.array([0.01, -0.005, 0.001, -1e-4])),
    NORMAL.r,
    NORMAL.t,
    fisheye=True,
)
_TEXELS = 24


def chessboard(columns=9, rows=6):
    y, x = np.indices((rows + 1, columns + 1))
    return np.kron((x + y) % 2 * 255, np.ones((_TEXELS, _TEXELS))).astype(np.uint8)


def charuco(columns, rows, dictionary, is_legacy=False):
    markers = cv2.aruco.getPredefinedDictionary(dictionary)
    board = cv2.aruco.CharucoBoard((columns, rows), 4, 3, markers)
    board.setLegacyPattern(is_legacy)
    return board.generateImage((columns * 56, rows * 56))


def aprilgrid(columns=5, rows=4, gap=12, turns=2):
    """Tags of 40 texels, numbered from the bottom left. Kalibr's are upside down for OpenCV."""
    tags, pitch = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11), 40 + gap
    picture = np.full((pitch * rows + gap, pitch * columns + gap), 255, np.uint8)
    for y, x in np.ndindex(rows + 1, columns + 1):
        picture[pitch * y :, pitch * x :][:gap, :gap] = 0
        if x < columns and y < rows:
            tag = cv2.aruco.generateImageMarker(
                tags, (rows - 1 - y) * columns + x, 40, borderBits=2
            )
            picture[gap + pitch * y :, gap + pitch * x :][:40, :40] = np.rot90(tag, turns)
    return picture


def circles(columns=9, rows=6, is_staggered=False):
    picture = np.full(((rows + 1) * 48, (columns + 1) * 48), 255, np.uint8)
    for y, x in np.ndindex(rows, columns):
        if not (is_staggered and (x + y) % 2):
            cv2.circle(picture, (48 * x + 48, 48 * y + 48), 14, 0, -1, cv2.LINE_AA)
    return picture


def _radius(angle, d, fisheye):
    t = angle if fisheye else np.tan(angle)
    radial = d if fisheye else d[:2]
    return t * (1 + sum(k * t ** (2 * n + 2) for n, k in enumerate(radial)))


@cache
def _rays(size, k, d, fisheye):
    """At twice the resolution."""
    y, x = (np.indices((2 * size[1], 2 * size[0])) - 0.5) / 2
    x, y = (x - k[2]) / k[0], (y - k[5]) / k[4]
    radius, angles = np.hypot(x, y), np.linspace(0, 2 if fisheye else 1.1, 4000)
    angle = np.interp(radius, _radius(angles, d, fisheye), angles)
    return np.dstack(
        [x / radius * np.sin(angle), y / radius * np.sin(angle), np.cos(angle)]
    ).astype("f4")


def photograph(rig, side, pattern, squares, board, seed=0):
    """`board` is the pose from the pattern's middle to the left camera; `squares` its columns."""
    to_camera = pose(rig.r, rig.t) @ board if side else board
    margin = pattern.shape[1] // squares
    paper = np.pad(pattern, margin, constant_values=255).astype("f4") * 0.7 + 30
    texels = matrix(margin / SQUARE, *(np.array(paper.shape[::-1]) - 1) / 2)
    rays = _rays(rig.size, tuple(rig.k[side].flat), tuple(rig.d[side]), rig.fisheye)
    u, v, w = cv2.split(cv2.transform(rays, texels @ np.linalg.inv(to_camera[:3, [0, 1, 3]])))
    w = np.maximum(w, np.float32(1e-6))
    image = cv2.remap(
        paper, (u / w).clip(-9, 9999), (v / w).clip(-9, 9999), cv2.INTER_LINEAR, borderValue=110
    )
    image = cv2.resize(cv2.GaussianBlur(image, (0, 0), 1), rig.size, interpolation=cv2.INTER_AREA)
    noise = np.random.default_rng([seed, side]).standard_normal(image.shape, "f4")
    return (image + 1.5 * noise).clip(0, 255).astype(np.uint8)


def poses(count, distance, reach, tilt=30, seed=0):
    """In a ring that is `reach` degrees off the axis, across and down, around one in the middle."""
    random = np.random.default_rng(seed)
    for index in range(count):
        around = 2 * np.pi * index / (count - 1)
        across, down = np.radians(reach) * (np.cos(around), np.sin(around)) * (index > 0)
        aim = cv2.Rodrigues(np.array([-down, across, 0]))[0]
        turn = np.radians([*random.uniform(-tilt, tilt, 2), random.uniform(-15, 15)])
        place = aim[:, 2] * distance * random.uniform(0.95, 1.15) + (0.03, 0, 0)
        yield pose((aim if tilt else np.eye(3)) @ cv2.Rodrigues(turn)[0], place)


def photographs(rig, boards, pattern=None, squares=10):
    """The left images and the right ones."""
    boards, pattern = list(boards), chessboard() if pattern is None else pattern
    return [
        [photograph(rig, side, pattern, squares, board, seed) for seed, board in enumerate(boards)]
        for side in (0, 1)
    ]
