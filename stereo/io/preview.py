"""Colour pictures of disparity, for people to look at. They cannot be read back as data."""

import math
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stereo.io.disparity import as_disparity_map
from stereo.io.files import AnyPath, check_suffix
from stereo.io.images import encode_image
from stereo.io.opencv import cv2

Limits = tuple[float, float]

PREVIEW_SUFFIXES = (".png", ".jpg", ".jpeg")
_TURBO = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_TURBO)[0, :, ::-1]
_OUTLIER_PERCENT = 0.5
_MIN_SIDE = 320  # Room for the scale's labels.
_MAX_TICK_INTERVALS = 7
# The colours of measured pixels, then the paler ones of guessed pixels, then black for unknown.
# Each is padded to four bytes, which NumPy looks up several times faster than three.
_PALETTE = np.pad(np.vstack([_TURBO, _TURBO // 3 + 150]), ((0, 1), (0, 1)))


class DepthScale(Protocol):
    """A calibration, for labels that give the depth rather than the disparity."""

    unit: str | None

    def depth_at(self, disparity: float) -> float: ...
    def disparity_at(self, depth: float) -> float: ...


def check_preview_path(path: AnyPath) -> None:
    """Refuse an unknown extension, so that callers can fail before long work."""
    check_suffix(path, PREVIEW_SUFFIXES, "picture")


def encode_preview(path: AnyPath, disparity: Any, limits: Limits | None = None) -> bytes:
    """The content of a picture file that shows the map above its colour scale."""
    check_preview_path(path)
    return encode_image(Path(path).suffix.lower(), draw_preview(disparity, limits))


def draw_preview(
    disparity: Any,
    limits: Limits | None = None,
    depths: DepthScale | None = None,
    guessed: np.ndarray | None = None,
) -> np.ndarray:
    """An RGB picture of the map, enlarged if it is tiny, above a scale."""
    disparity = as_disparity_map(disparity)
    limits = limits or colour_limits(disparity)
    picture = colorize(disparity, limits, guessed)
    if (zoom := math.ceil(_MIN_SIDE / max(disparity.shape))) > 1:
        picture = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
    if (margin := _MIN_SIDE - picture.shape[1]) > 0:
        picture = np.pad(picture, ((0, 0), (0, margin), (0, 0)), constant_values=255)
    return np.vstack([picture, _draw_scale(limits, picture.shape[1], depths, guessed is not None)])


def colorize(
    disparity: np.ndarray, limits: Limits, guessed: np.ndarray | None = None
) -> np.ndarray:
    """(H, W, 3) uint8 RGB: blue at the lower limit, red at the upper, black where unknown.

    Pixels that are `guessed` are pale.
    """
    low, high = limits
    levels = np.subtract(disparity, low, dtype=np.float64)  # In place from here on, for speed.
    levels *= (len(_TURBO) - 1) / (high - low)
    with np.errstate(invalid="ignore"):
        indices = np.rint(levels.clip(0, len(_TURBO) - 1, levels), levels).astype(np.int16)
    if guessed is not None:
        indices += guessed * np.int16(len(_TURBO))
    indices[~np.isfinite(disparity)] = -1
    return cv2.cvtColor(_PALETTE.take(indices, axis=0), cv2.COLOR_RGBA2RGB)


def colour_limits(disparity: np.ndarray) -> Limits:
    """Whole numbers around the map's values; a few wild ones do not wash out the rest."""
    known = disparity[np.isfinite(disparity)].astype(np.float64)
    if known.size == 0:
        return 0.0, 1.0
    low, high = np.percentile(known, (_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT))
    low, high = float(np.floor(low)), float(np.ceil(high))
    return low, max(high, low + 1, math.nextafter(low, math.inf))


def _draw_scale(
    limits: Limits, width: int, depths: DepthScale | None, has_guesses: bool
) -> np.ndarray:
    em = max(12, width // 60)
    left, right = 2 * em, width - 6 * em
    top, bottom = em // 2, em // 2 + em
    canvas = Image.new("RGB", (width, 3 * em + em // 2), "white")
    ramp = np.tile(np.linspace(*limits, right - left + 1), (bottom - top, 1))
    is_pale = np.arange(len(ramp))[:, None] < len(ramp) * has_guesses / 3
    canvas.paste(Image.fromarray(colorize(ramp, limits, is_pale)), (left, top))

    pen, font, small = ImageDraw.Draw(canvas), *map(ImageFont.load_default, (em, 0.8 * em))
    if has_guesses:
        pen.text((right + em // 2, top - em // 4), "pale: guessed", "black", small)
    pen.text(
        (right + 2 * em, bottom + em // 4), str(depths.unit) if depths else "px", "black", font
    )
    for tick, label in _labels(limits, depths):
        x = round(float(np.interp(tick, limits, (left, right))))
        pen.line((x, bottom, x, bottom + em // 4), "black")
        pen.text((x - pen.textlength(label, font) / 2, bottom + em // 4), label, "black", font)
    return np.asarray(canvas)


def _labels(limits: Limits, depths: DepthScale | None) -> list[tuple[float, str]]:
    """The disparities that are marked on the scale, and what is written there."""
    ticks = _ticks(limits)
    if not depths:
        return [(tick, f"{tick:g}") for tick in ticks]
    exact = [depth for depth in map(depths.depth_at, ticks) if depth < math.inf]
    for digits in range(2, 7):  # As few as keep the marks apart.
        rounded = {float(f"{depth:.{digits}g}") for depth in exact}
        if len(rounded) == len(exact):
            break
    labels = [(depths.disparity_at(depth), f"{depth:g}") for depth in rounded]
    return [(tick, label) for tick, label in labels if limits[0] <= tick <= limits[1]]


def _ticks(limits: Limits) -> list[float]:
    """Round values within the limits, spaced by 1, 2 or 5 times a power of ten."""
    low, high = limits
    least_step = (high - low) / _MAX_TICK_INTERVALS
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least_step)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
