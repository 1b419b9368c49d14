"""Turning two raw cameras into views whose rows line up, and resampling images into them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stereo.errors import InputError
from stereo.geometry.cameras import Lens, Size, camera_matrix
from stereo.io.images import blank_outside, describe_size
from stereo.io.opencv import cv2

_MAX_SIDE = 2**15 - 2  # cv2.remap's limit.
_MAX_GROWTH = 4  # A view of over so many times the raw size comes from a mistyped size.
NEARLY_PARALLEL = 0.1  # The most `lost_overlap` with which two views keep one principal point.
_MOST_FRAMING_GROWTH = 2  # Views of converging cameras may be so many times the raw size.
_SQUEEZED = 1.2  # Focal lengths in x and y that differ by this ratio mean squeezed images.
WHOLLY_KNOWN = 0.999  # The least weight of pixels with data in a resampled pixel.
# The default of five iterations leaves the rim of a wide lens pixels off.
_CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-9


class RectifiedCamera(NamedTuple):
    """A rectified view: the rotation into it from the raw camera's frame, and its camera matrix."""

    rotation: np.ndarray
    matrix: np.ndarray


_NORMALISED = RectifiedCamera(np.eye(3), np.eye(3))


def plan_views(left: Lens, right: Lens, pose: np.ndarray, size: Size) -> list[RectifiedCamera]:
    """Views of the raw images' size, as calibration files hold them.

    `pose` holds OpenCV's R and T, from the left camera's frame to the right one's.
    """
    lenses, views = (left, right), parallel_views(left, right, pose, size)
    axis = int(np.abs(views[1].rotation @ pose[:3, 3])[:2].argmax())
    if lost_overlap(lenses, size, views, size, axis) <= NEARLY_PARALLEL:
        return views
    views, needed = converging_views(lenses, [view.rotation for view in views], size, axis)
    return zoomed(views, min(np.divide(size, needed)), needed, size)


def parallel_views(left: Lens, right: Lens, pose: np.ndarray, size: Size) -> list[RectifiedCamera]:
    """Views with one camera matrix, in which infinity has disparity 0."""
    rotation, direction = pose[:3, :3], pose[:3, 3] / np.linalg.norm(pose[:3, 3])
    if _is_rectified(left, right, rotation, direction):
        return [RectifiedCamera(np.eye(3), lens.matrix) for lens in (left, right)]

    # Only OpenCV's rotations: for wide lenses its choice of camera matrix often shows nothing.
    plain = left.matrix, np.zeros(5)
    rotations = cv2.stereoRectify(*plain, *plain, size, rotation, direction[:, None])[:2]

    matrix = centred_matrix((left, right), rotations, _mean_focals((left, right)), size)
    return [RectifiedCamera(rotation, matrix) for rotation in rotations]


def centred_matrix(
    lenses: Sequence[Lens], rotations: Sequence[np.ndarray], focals: np.ndarray, size: Size
) -> np.ndarray:
    """The camera matrix of a view whose middle shows, on average, the raw images' middles."""
    rays = [np.linalg.solve(lens.matrix, (*_middle_of(size), 1)) for lens in lenses]
    ray = np.sum(list(map(np.matmul, rotations, rays)), axis=0)
    return camera_matrix(*focals, *(_middle_of(size) - focals * ray[:2] / ray[2]))


def lost_overlap(
    lenses: Sequence[Lens], raw_size: Size, views: Sequence[RectifiedCamera], size: Size, axis: int
) -> float:
    """The share of a side by which the views cut off what converging cameras both see.

    `axis` is that of the baseline: 0 for x, 1 for y.
    """
    if all(map(_changes_nothing, lenses, views)):
        return 0
    left, right = (
        _outline(lens, raw_size, view)[..., axis] / size[axis]
        for lens, view in zip(lenses, views, strict=True)
    )
    cut_off = max(left.max() - 1, 0) + max(-right.min(), 0)
    return min(left[0] - right[0], cut_off)


def converging_views(
    lenses: Sequence[Lens], rotations: Sequence[np.ndarray], raw_size: Size, axis: int
) -> tuple[list[RectifiedCamera], Size]:
    """Views that each follow their own image along the baseline, and the size that holds them.

    Their principal points then differ, by doffs, and the subject lies near disparity 0.
    """
    focal_x, focal_y = _mean_focals(lenses)
    unshifted = camera_matrix(focal_x, focal_y, 0, 0)
    outlines = np.array(
        [
            _outline(lens, raw_size, RectifiedCamera(rotation, unshifted))
            for lens, rotation in zip(lenses, rotations, strict=True)
        ]
    )
    middles, starts, ends = outlines[:, 0], outlines.min(axis=1), outlines.max(axis=1)
    across = 1 - axis  # In this direction both views hold the same lines: those that both see.
    starts[:, across], ends[:, across] = starts[:, across].max(), ends[:, across].min()
    middles[:, across] = middles[:, across].mean()

    raw = np.array(raw_size)
    size = (ends - starts).max(axis=0).round().clip(raw, _MOST_FRAMING_GROWTH * raw)
    # As near to the image's middle as it can be without leaving the image, or cutting it.
    limits = np.sort([starts, ends - size], axis=0)
    corners = (middles - size / 2).clip(*limits)
    matrices = (camera_matrix(focal_x, focal_y, *(-corner - 0.5)) for corner in corners)
    return list(map(RectifiedCamera, rotations, matrices)), (int(size[0]), int(size[1]))


def zoomed(
    views: Sequence[RectifiedCamera], factor: float, size: Size, new_size: Size
) -> list[RectifiedCamera]:
    """The views, magnified about their middles."""
    zoom = camera_matrix(factor, factor, *(_middle_of(new_size) - factor * _middle_of(size)))
    return [RectifiedCamera(view.rotation, zoom @ view.matrix) for view in views]


def _middle_of(size: Size) -> np.ndarray:
    return np.subtract(size, 1) / 2


def undistort(lens: Lens, pixels: np.ndarray, view: RectifiedCamera = _NORMALISED) -> np.ndarray:
    """(N, 2): where the raw pixels lie in the view."""
    inverse: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 4's name.
    if lens.model == "fisheye":
        inverse = cv2.fisheye.undistortPoints
    raw = pixels.astype(np.float64)[:, None]
    return inverse(
        raw, lens.matrix, lens.distortion, R=view.rotation, P=view.matrix, criteria=_CONVERGED
    ).reshape(-1, 2)


def _outline(lens: Lens, size: Size, view: RectifiedCamera) -> np.ndarray:
    """(5, 2): where the raw image's middle and its corners lie in the view.

    Distortion is ignored, since the rim of a wide lens would need a view without bounds.
    """
    shares = np.array([(0.5, 0.5), (0, 0), (1, 0), (0, 1), (1, 1)])
    pixels = np.column_stack([shares * size - 0.5, np.ones(len(shares))])
    rays = pixels @ np.linalg.inv(lens.matrix).T @ view.rotation.T
    rays = rays / rays[:, 2:].clip(min=0.01)  # A corner may point behind the view.
    return rays[:, :2] @ view.matrix[:2, :2].T + view.matrix[:2, 2]


def _mean_focals(lenses: Sequence[Lens]) -> np.ndarray:
    """Along x and y. Pixels become square, unless the images were squeezed."""
    focals = np.mean([lens.matrix.diagonal()[:2] for lens in lenses], axis=0)
    return focals if focals.max() > _SQUEEZED * focals.min() else np.full(2, focals.mean())


def _changes_nothing(lens: Lens, view: RectifiedCamera) -> bool:
    is_straight = np.allclose(view.rotation, np.eye(3), atol=1e-6)
    return _is_undistorted(lens) and is_straight and np.allclose(view.matrix, lens.matrix)


def _is_undistorted(lens: Lens) -> bool:
    return lens.model == "pinhole" and not lens.distortion.any() and not lens.matrix[0, 1]


def _is_rectified(left: Lens, right: Lens, rotation: np.ndarray, direction: np.ndarray) -> bool:
    axis = int(np.abs(direction[:2]).argmax())
    return (
        _is_undistorted(left)
        and _is_undistorted(right)
        and np.allclose(rotation, np.eye(3), atol=1e-6)
        and np.allclose(direction, -np.eye(3)[axis], atol=1e-6)
        and np.allclose(left.matrix[:, :2], right.matrix[:, :2])
        and np.isclose(left.matrix[1 - axis, 2], right.matrix[1 - axis, 2])
    )


@dataclass(frozen=True, eq=False)
class Warp:
    """From one camera's raw images to its rectified view."""

    lens: Lens
    raw_size: Size
    view: RectifiedCamera
    size: Size

    def __post_init__(self) -> None:
        largest = min(_MAX_SIDE, _MAX_GROWTH * max(self.raw_size))
        if max(*self.size, *self.raw_size) > largest:
            raise InputError(
                f"Images of {describe_size(self.raw_size)} cannot be rectified to "
                f"{describe_size(self.size)}: a side may be at most {largest} pixels. "
                "Check the sizes."
            )

    @property
    def changes_nothing(self) -> bool:
        return self.size == self.raw_size and _changes_nothing(self.lens, self.view)

    def fields_of_view(self) -> tuple[float, float]:
        """The view's and the lens's, horizontally, in degrees. A lens counts up to 180."""
        (focal, _, cx), edges = self.view.matrix[0], np.array([0, self.size[0]]) - 0.5
        of_lens = 0.0
        for angles, x in (self.lens.reach(-1), self.lens.reach(1)):
            of_lens += angles[(x >= -0.5) & (x <= self.raw_size[0] - 0.5)].max(initial=0)
        return math.degrees(np.ptp(np.arctan((edges - cx) / focal))), math.degrees(of_lens)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """What the raw image does not cover is NaN in a float image, else has an alpha of 0."""
        x, y, known = self.sources
        warped = _resample(image, x, y)
        if image.shape[2:] == (4,):
            opaque = (image[..., 3] > 0).astype(np.float32)
            known = known & (_resample(opaque, x, y) > WHOLLY_KNOWN)
        return warped if known.all() else blank_outside(warped, known)

    @cached_property
    def sources(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each rectified pixel its raw x and y, and whether that lies in the raw image."""
        module = cv2.fisheye if self.lens.model == "fisheye" else cv2
        # OpenCV would ignore a skew, so a camera matrix that has one is applied afterwards.
        matrix, has_skew = self.lens.matrix, bool(self.lens.matrix[0, 1])
        camera: Any = np.eye(3) if has_skew else matrix, self.lens.distortion
        x, y = module.initUndistortRectifyMap(*camera, *self.view, self.size, cv2.CV_32FC1)
        if has_skew:
            x, y = cv2.split(cv2.transform(np.dstack([x, y]), matrix[:2]))
        width, height = self.raw_size
        inside = (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)
        inside &= self._is_within_reach()
        if not inside.any():
            raise InputError(
                "The rectified view shows nothing of the raw image, so the calibration is wrong. "
                "Check its lens model and distortion, or calibrate again."
            )
        x[~inside] = y[~inside] = 0
        return x, y, inside

    def _is_within_reach(self) -> np.ndarray | bool:
        """False where the distortion has turned back, and would show the image a second time."""
        widest = math.tan(max(self.lens.reach(direction)[0][-1] for direction in (-1, 1)))
        width, height = self.size
        to_ray = self.view.rotation.T @ np.linalg.inv(self.view.matrix)

        def is_within(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            across, down, ahead = (a * x + b * y + c for a, b, c in to_ray.astype(np.float32))
            return np.hypot(across, down) <= widest * ahead

        columns, rows = np.arange(width, dtype="f4"), np.arange(height, dtype="f4")[:, None]
        return bool(is_within(columns[[0, -1]], rows[[0, -1]]).all()) or is_within(columns, rows)


def _resample(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # Not OpenCV's cubic, which is sharper but moves features by up to 0.05 px.
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
