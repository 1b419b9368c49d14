"""Coloured point clouds as binary PLY or PCD files, or as a web page that shows them."""

import base64
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stereo.errors import InputError, InputTypeError
from stereo.io.files import AnyPath, check_suffix, write_files

_PLY_HEADER = """\
ply
format binary_little_endian 1.0
comment unit: {unit}
comment axes: x right, y down, z ahead, from the rectified left camera
element vertex {count}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
end_header
"""
_PCD_HEADER = """\
# .PCD v0.7 - {unit}; x right, y down, z ahead, from the rectified left camera
VERSION 0.7
FIELDS x y z rgb
SIZE 4 4 4 4
TYPE F F F F
COUNT 1 1 1 1
WIDTH {count}
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS {count}
DATA binary
"""
CLOUD_SUFFIXES = ".ply", ".pcd", ".html"
UNIT_NAMES = {"m": "metres", "steps": "steps between the two photographs"}

_MOST_POINTS_IN_A_PAGE = 650_000  # At 16 bytes each, in base64, they take 13.9 MB.
_STEPS_PER_OCTAVE = 12  # A page holds a depth's relative uncertainty as one logarithmic byte.


class Cloud(NamedTuple):
    points: np.ndarray
    colours: np.ndarray
    unit: str = "m"
    uncertainty: np.ndarray | None = None
    """Each point's: one standard deviation of its depth. Only a page holds this and the rest."""
    inverse_depth_uncertainty: float = 0.0
    """One standard deviation of an error in 1 / depth that all points share."""
    title: str = ""


def write_cloud(path: AnyPath, points: np.ndarray, colours: np.ndarray) -> None:
    """Write (N, 3) metres and uint8 RGB, as `Calibration.cloud` gives, to .ply, .pcd or .html."""
    write_files({Path(path): encode_cloud(path, Cloud(np.asarray(points), np.asarray(colours)))})


def encode_cloud(path: AnyPath, cloud: Cloud) -> bytes:
    suffix = check_suffix(path, CLOUD_SUFFIXES, "point cloud")
    points, colours = cloud.points, cloud.colours
    if points.dtype.kind not in "fiu" or colours.dtype != np.uint8:
        raise InputTypeError(
            f"points must be real numbers and colours uint8, not {points.dtype} and "
            f"{colours.dtype}."
        )
    if points.shape[1:] != (3,) or colours.shape != points.shape:
        raise InputError(
            f"points and colours must both have shape (N, 3), not {points.shape} and "
            f"{colours.shape}."
        )
    if suffix == ".html":
        return _encode_page(cloud._replace(title=cloud.title or Path(path).name))
    facts = {"count": len(points), "unit": UNIT_NAMES[cloud.unit]}
    if suffix == ".pcd":
        return b"".join([_PCD_HEADER.format(**facts).encode(), pack_xyzrgb(points, colours).data])
    return b"".join([_PLY_HEADER.format(**facts).encode(), _interleaved(points, colours).data])


def pack_xyzrgb(points: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The bytes of points (..., 3) as PCL and ROS hold them: x, y, z, blue, green, red and 0."""
    padded = np.zeros((*colours.shape[:-1], 4), np.uint8)
    for channel in range(3):
        padded[..., 2 - channel] = colours[..., channel]
    return _interleaved(points, padded)


def _interleaved(points: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The bytes of each point as float32, followed by those of its colour."""
    parts = np.ascontiguousarray(points, "<f4"), np.ascontiguousarray(colours)
    # As opaque items, they are copied five times faster than number by number.
    items = [part.view(f"V{part.itemsize * part.shape[-1]}").ravel() for part in parts]
    return np.rec.fromarrays(items).view(np.uint8, np.ndarray)


def _encode_page(cloud: Cloud) -> bytes:
    from jinja2 import Environment, PackageLoader

    if (cloud.points[:, 2] <= 0).any():
        raise InputError(
            "A page shows a cloud from its camera, so every z must be positive. Give the points "
            "in the camera's frame, or write .ply."
        )
    kept = np.flatnonzero(np.isfinite(cloud.points).all(axis=1))
    spacing, bounds, pivot = 1.0, [-1.0, -1.0, 1.0, 1.0], [0.0, 0.0, 1.0]
    if len(kept):
        points = cloud.points.take(kept, 0)
        directions = points[:, :2].T / points[:, 2]
        chosen, spacing = _thin(directions)
        kept, directions = kept[chosen], directions[:, chosen]
        bounds = np.r_[directions.min(axis=1) - spacing, directions.max(axis=1) + spacing].tolist()
        pivot = np.median(points[chosen], axis=0).tolist()
    points, sigmas = cloud.points[kept].astype("<f4"), np.full(len(kept), 255.0)
    if cloud.uncertainty is not None:
        relative = np.nan_to_num(cloud.uncertainty[kept] / points[:, 2], nan=1).clip(1e-9, 1)
        sigmas = np.rint(-_STEPS_PER_OCTAVE * np.log2(relative)).clip(max=255)
    data = points.tobytes() + np.c_[cloud.colours[kept], sigmas.astype(np.uint8)].tobytes()
    facts = {
        "count": len(kept),
        "spacing": spacing,
        "unit": cloud.unit,
        "hasSigmas": cloud.uncertainty is not None,
        "inverseDepthSigma": float(cloud.inverse_depth_uncertainty),
    }
    template = Environment(loader=PackageLoader("stereo", "io"), autoescape=True).get_template(
        "viewer.html"
    )
    page = template.render(
        facts,
        facts=facts,
        title=cloud.title,
        bounds=bounds,
        pivot=pivot,
        steps_per_octave=_STEPS_PER_OCTAVE,
        data=base64.b64encode(data).decode(),
    )
    return page.encode(errors="replace")  # A file's name need not be valid Unicode.


def _thin(directions: np.ndarray) -> tuple[np.ndarray, float]:
    """Of the points at x / z and y / z, (2, N): as many as a page holds, and their spacing.

    One stays in each cell of a grid. A random choice would leave holes.
    """
    offsets, count = directions - directions.min(axis=1, keepdims=True), directions.shape[1]

    def one_in_each_cell(side: float) -> np.ndarray:
        columns, rows = (offsets / side).astype(np.int64)
        return np.unique(rows << 32 | columns, return_index=True)[1]

    wanted = min(count, _MOST_POINTS_IN_A_PAGE)
    coarse = max(float(offsets.max()), 1e-3) * min(4 / math.sqrt(wanted), 1)
    spacing = coarse * math.sqrt(len(one_in_each_cell(coarse)) / wanted)
    chosen = np.arange(count) if count == wanted else one_in_each_cell(spacing)
    while len(chosen) > wanted:
        spacing *= 1.01 * math.sqrt(len(chosen) / wanted)
        chosen = one_in_each_cell(spacing)
    # Points lie on whole pixels, so at a mean spacing of 2.2 px the page must close gaps of 3 px.
    in_pixels = math.sqrt(count / len(chosen))
    return chosen, spacing * math.ceil(in_pixels) / in_pixels
