"""Training crops of real pairs, rescaled and sheared so that few scenes go a long way."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stereo.datasets import Pair
from stereo.datasets.pairs import naming
from stereo.errors import InputError
from stereo.io.opencv import cv2

_KEPT_IN_MEMORY = 200  # Pairs; a larger set is read from disk as it is drawn.
_SPARSE_BELOW = 0.6  # The share of known pixels under which truth is taken to be a laser scan.
_MAX_OFFSET = 36


class LoadedPair(NamedTuple):
    """A pair ready for cropping, in float32 (H, W). The views may be RGB, and run from 0 to 1."""

    left: np.ndarray
    right: np.ndarray
    truth: np.ndarray
    visible: np.ndarray


Sets = Sequence[Sequence[Pair | LoadedPair]]


class RealCrops:
    def __init__(self, sets: Sets, size: tuple[int, int], disparities: range) -> None:
        self._sets = sets
        self._size = size
        self._disparities = disparities
        self.source = lru_cache(_KEPT_IN_MEMORY)(lambda of_set, index: _read(sets[of_set][index]))

    def draw(self, random: np.random.Generator, tilt: np.ndarray) -> np.ndarray:
        """(8, H, W): left and right in RGB, truth and visible. Each set is drawn equally often."""
        of_set = int(random.integers(len(self._sets)))
        source = self.source(of_set, int(random.integers(len(self._sets[of_set]))))
        is_sparse = np.isfinite(source.truth[::4, ::4]).mean() < _SPARSE_BELOW
        to_source = self._place(source, random, may_flip=not is_sparse)
        truth, visible = (self._warp(m, to_source, cv2.INTER_NEAREST) for m in source[2:])
        truth /= to_source[0, 0]

        # Sliding the right view by a linear function adds a plane to the disparity.
        height, width = self._size
        y, x = np.ogrid[:height, :width]
        strength = (random.random() < 0.5) * (0.25 if is_sparse else 1)
        stretch, shear = strength * random.normal(0, 0.04), strength * random.uniform(-0.15, 0.3)
        truth += stretch * (x - truth) + shear * y
        offset = self._offset(truth, random)
        truth += offset
        # A right pixel now at column c came from (c + shear y + offset) / (1 - stretch).
        slide = np.array([1, shear, offset]) / (1 - stretch)
        from_right = np.array([slide, [tilt[1], 1 + tilt[2], tilt[0]], [0, 0, 1]])

        left = self._warp(source.left, to_source, cv2.INTER_CUBIC)
        right = self._warp(source.right, to_source @ from_right, cv2.INTER_CUBIC)
        in_frame = (x - truth >= 0) & (x - truth <= width - 1)
        planes = [*_as_rgb_planes(left), *_as_rgb_planes(right), truth, (visible > 0) & in_frame]
        return np.stack(planes, dtype=np.float32)

    def _place(self, source: LoadedPair, random: np.random.Generator, may_flip: bool) -> np.ndarray:
        """The affine map (2, 3) from the crop to the source, which the crop stays within."""
        sizes = np.array(self._size[::-1])
        room = np.array(source.truth.shape[::-1]) - 1
        steps = np.exp(random.uniform(-0.7, 0.25) + random.uniform(-0.1, 0.1, 2))
        steps = np.minimum(steps, room / sizes)
        x, y = random.random(2) * (room - steps * (sizes - 1))
        if may_flip and random.random() < 0.3:
            return np.array([[steps[0], 0, x], [0, -steps[1], room[1] - y]])
        return np.array([[steps[0], 0, x], [0, steps[1], y]])

    def _offset(self, truth: np.ndarray, random: np.random.Generator) -> float:
        """What to add to the truth to bring it into the range."""
        known = truth[::4, ::4][np.isfinite(truth[::4, ::4])]
        low, high = (known.min(), known.max()) if known.size else (0, 0)
        slack = np.clip(len(self._disparities) - 2 - (high - low), 0, _MAX_OFFSET)
        return float(self._disparities.start - low + random.uniform(0, slack))

    def _warp(self, image: np.ndarray, to_source: np.ndarray, interpolation: int) -> np.ndarray:
        flags, size = interpolation | cv2.WARP_INVERSE_MAP, self._size[::-1]
        return cv2.warpAffine(image, to_source, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _read(pair: Pair | LoadedPair) -> LoadedPair:
    if isinstance(pair, LoadedPair):
        return pair
    with naming(pair):
        left, right, truth = pair.read_all()
        if min(left.shape[:2]) < 2:
            raise InputError("It is too small to crop from. Remove it.")
    return LoadedPair(
        _from_0_to_1(left), _from_0_to_1(right), truth.disparity, truth.visible.astype(np.float32)
    )


def _from_0_to_1(image: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(image.astype(np.float32))
    values = values if values.ndim == 2 else values[..., :3]
    # Float and 16-bit images have no fixed white, and standardised ones no black.
    low, high = (0, 255) if image.dtype == np.uint8 else (min(values.min(), 0), values.max())
    return (values - low) / np.float32(max(high - low, 1e-6))


def _as_rgb_planes(image: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.moveaxis(np.atleast_3d(image), 2, 0), (3, *image.shape[:2]))
