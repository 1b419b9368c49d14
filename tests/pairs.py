"""Small stereo pairs whose answer is known."""

import cv2
import numpy as np

from stereo import read_disparity
from stereo.io.files import SAMPLES
from stereo.io.images import read_image
from stereo.models import METHODS

# That one has no shipped weights, and runs the code of resmatch-hybrid.
SHIPPED_METHODS = [method for method in METHODS if method != "resmatch-accurate"]


def shifted_noise(shift, height=40, width=96, seed=0):
    """uint8 views of a flat wall at a whole disparity."""
    wall = np.random.default_rng(seed).integers(0, 256, (height, width + abs(shift)), np.uint8)
    first, last = wall[:, :width], wall[:, -width:]
    return (first, last) if shift >= 0 else (last, first)


def square_on_a_wall():
    """A square at disparity 40 over rows 30 to 89 and columns 110 to 169, on a wall at 10."""
    left, right = (view.copy() for view in shifted_noise(10, 120, 220))
    left[30:90, 110:170] = right[30:90, 70:130] = shifted_noise(0, 60, 60, seed=1)[0]
    return left, right


def sample(rows=slice(None)):
    """The shipped pair and its truth."""
    left, right = (read_image(SAMPLES / f"{view}.png")[rows] for view in ("left", "right"))
    return left, right, read_disparity(SAMPLES / "truth.png")[rows]


def lowered(image, rows):
    """The image with its content that many rows farther down."""
    shift = np.array([[1, 0, 0], [0, 1, rows]], float)
    options = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}
    return cv2.warpAffine(image, shift, image.shape[1::-1], **options)


def bad_percent(disparity, truth, threshold=2):
    known = np.isfinite(truth)
    return 100 * np.mean(~(np.abs(disparity - truth)[known] <= threshold))


def slanted_plane():
    """Disparity 10 at the left edge and 12 at the right."""
    wall = cv2.GaussianBlur(np.random.default_rng(0).random((64, 256), np.float32), (0, 0), 0.8)
    y, x = np.indices(wall.shape, np.float32)
    truth = 10 + x / 128
    return cv2.remap(wall, x - truth, y, cv2.INTER_LANCZOS4), wall, truth
