"""The tiles that generated scenes are painted with, in logarithmic light.

A tile is three planes: its brightness, with mean 0 and deviation 1, and on that scale its two hues.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stereo.errors import DependencyError
from stereo.io.opencv import cv2

TILE, PLANES = 256, 3

# All CC0 or public domain. scikit-image's stereo pair is left out: it is scored on.
_PHOTOS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")


class TextureKinds(NamedTuple):
    """Which tiles of the bank serve for what, by the numbers of their first planes."""

    smooth: range
    rough: range
    paint: range

    @classmethod
    def of(cls, planes: int) -> "TextureKinds":
        tiles = range(0, planes, PLANES)
        eighth = len(tiles) // 8
        return cls(tiles[:eighth], tiles[eighth : 2 * eighth], tiles[eighth:])


def make_textures(
    count: int, more_photos: Sequence[np.ndarray], seed: int, with_bundled: bool = True
) -> np.ndarray:
    """float32 (3 count, TILE, TILE). `more_photos` are grey or RGB, from 0 to 1."""
    random, kinds = np.random.default_rng(seed), TextureKinds.of(PLANES * count)
    bundled = _bundled_photos() if with_bundled else more_photos
    painters = (
        lambda: _crop(bundled, random),
        lambda: _crop(more_photos or bundled, random),
        lambda: _dead_leaves(random),
        lambda: _crop(more_photos or bundled, random),
        lambda: _pattern(random),
    )
    tiles = np.empty((count, PLANES, TILE, TILE), np.float32)
    for index in range(count):
        if PLANES * index in kinds.smooth:
            tile = _tinted(_fractal(random, random.uniform(1.8, 2.6)), random)
        elif PLANES * index in kinds.rough:
            tile = _tinted(_fractal(random, random.uniform(0.5, 1.5)), random)
        else:
            tile = painters[index % len(painters)]()
        centred = tile - tile.mean((1, 2), keepdims=True)
        tiles[index] = (centred / (tile[0].std() + 1e-6)).clip(-3.5, 3.5)
    return tiles.reshape(-1, TILE, TILE)


def _bundled_photos() -> list[np.ndarray]:
    try:
        from skimage import data
    except ImportError as error:
        raise DependencyError(
            "Generated scenes need scikit-image, of the extra `train`. "
            "Run: pip install scikit-image"
        ) from error
    return [getattr(data, name)() / np.float32(255) for name in _PHOTOS]


def _tinted(brightness: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A tile of two pigments, whose hue goes with its brightness."""
    return np.multiply.outer([1, *random.normal(0, 0.4, 2)], brightness)


def _standardized(tile: np.ndarray) -> np.ndarray:
    return (tile - tile.mean()) / (tile.std() + 1e-6)


def _fractal(random: np.random.Generator, falloff: float) -> np.ndarray:
    """Noise whose amplitude falls as frequency to the power of `falloff`."""
    frequency = np.hypot(np.fft.fftfreq(TILE)[:, None], np.fft.rfftfreq(TILE))
    real, imaginary = random.standard_normal((2, *frequency.shape))
    return _standardized(
        np.fft.irfft2((real + 1j * imaginary) * (frequency + 2 / TILE) ** -falloff)
    )


def _crop(photos: Sequence[np.ndarray], random: np.random.Generator) -> np.ndarray:
    photo = photos[int(random.integers(len(photos)))]
    side = int(min(*photo.shape[:2], TILE * random.uniform(1, 1.6)))
    top, left = (random.integers(size - side + 1) for size in photo.shape[:2])
    square = photo[top : top + side, left : left + side]
    light = np.log(cv2.resize(square, (TILE, TILE), interpolation=cv2.INTER_AREA) + 0.1)
    if light.ndim == 2:
        return _tinted(light, random)
    red, green, blue = np.moveaxis(light, 2, 0)
    return np.stack([0.3 * red + 0.59 * green + 0.11 * blue, red - green, blue - green])


def _dead_leaves(random: np.random.Generator) -> np.ndarray:
    """Overlapping shapes with a power law of sizes, which has the statistics of photographs."""
    canvas = np.full((TILE, TILE, PLANES), 128, np.uint8)
    count, boxes = int(np.exp(random.uniform(3, 7.5))), random.choice([0, 0.5, 1])
    radii = (TILE / count**0.5 * (0.25 + 0.4 * random.pareto(2, (count, 1)))).clip(1, 90)
    halves = (radii * np.exp(random.normal(0, 0.5, (count, 2)))).astype(int).tolist()
    for (a, b), (x, y, angle, *paint) in zip(
        halves, random.integers(0, TILE, (count, 3 + PLANES)).tolist(), strict=True
    ):
        if random.random() < boxes:
            cv2.rectangle(canvas, (x - a, y - b), (x + a, y + b), paint, cv2.FILLED)
        else:
            cv2.ellipse(canvas, (x, y), (a, b), angle, 0, 360, paint, cv2.FILLED, cv2.LINE_AA)
    tile = np.moveaxis(canvas, 2, 0) / (canvas[..., 0].std() + 1e-6)
    tile[0] += random.uniform(0.02, 0.3) * _fractal(random, 1)
    return tile


def _pattern(random: np.random.Generator) -> np.ndarray:
    """Man-made surfaces, which match in many places or none: stripes, grids, bricks, planks."""
    y, x = np.indices((TILE, TILE))
    across, down = np.exp(random.uniform(1.6, 4.4, 2))
    row = y // down
    shifted = x + random.choice([0, 0.5]) * across * row
    line = random.uniform(1, 0.4 * min(across, down))
    joints = (y % down < line) * (random.random() < 0.8) | (shifted % across < line) * (
        random.random() < 0.7
    )
    shades = random.normal(0, random.uniform(0, 0.4), (64, 64))
    cells = shades[row.astype(int) % 64, (shifted // across).astype(int) % 64]
    grain = np.exp(random.uniform(-4, -1.2)) * _fractal(random, random.uniform(0.6, 1.4))
    pattern = cv2.GaussianBlur(random.choice([-1, 1]) * joints + cells, (0, 0), 0.6)
    return _tinted(pattern + grain, random)
