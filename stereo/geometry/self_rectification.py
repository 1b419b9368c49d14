"""Rectifying a pair from its own matches, with no calibration and so with no metric scale."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from stereo._utils.spelling import how_to_exchange, option
from stereo.errors import InputError
from stereo.geometry.cameras import Lens, Size, camera_matrix
from stereo.geometry.epipolar import EpipolarFit, Unknowns
from stereo.geometry.keypoints import Matches, match_keypoints
from stereo.geometry.rectification import RectifiedCamera, Warp, undistort
from stereo.io.images import check_same_size, describe_size, size_of

_log = logging.getLogger(__name__)

_MOST_ROW_ERROR = 0.8  # Pixels, for the median match.
_LEAST_PARALLAX = 1.0  # Pixels.
_MOST_ZOOM = 0.05
_NEAREST_EPIPOLE = 1.5  # Longer sides from the middle. There, one edge is stretched by a half.


@dataclass(frozen=True)
class SelfRectification:
    """Found from one pair, and right for every pair of the same two cameras."""

    warps: tuple[Warp, Warp]
    vertical: bool
    """The warps are then for transposed images."""

    def rectify(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def warped(warp: Warp, image: np.ndarray) -> np.ndarray:
            upright = _transposed(image, self.vertical)
            if size_of(upright) != warp.raw_size:
                raise InputError(
                    f"An image of {describe_size(image)} cannot be rectified as the first pair "
                    "was, which has another size. Rectify it on its own."
                )
            return _transposed(warp(upright), self.vertical)

        return warped(self.warps[0], left), warped(self.warps[1], right)


def self_rectification(
    left: np.ndarray, right: np.ndarray, vertical: bool = False, focal: float | None = None
) -> SelfRectification:
    """`focal` is a guess of the focal length."""
    check_same_size({"the left image": left, "the right image": right})
    left, right = _transposed(left, vertical), _transposed(right, vertical)
    size, matches = size_of(left), match_keypoints(left, right)
    fit = EpipolarFit(matches, size, focal or max(size))
    found = fit.solve()
    lenses, rotations = fit.cameras(found)
    _check_step(found, lenses[0], size, vertical)

    # The left image keeps its scale and its middle.
    focal, middle = lenses[0].matrix[0, 0], np.subtract(size, 1) / 2
    axis = rotations[0][:, 2]
    scale = focal * axis[2] ** 1.5
    matrix = camera_matrix(scale, scale, *(middle - scale * axis[:2] / axis[2]))
    here, there = (
        undistort(lens, points, RectifiedCamera(rotation, matrix))
        for lens, rotation, points in zip(lenses, rotations, matches[:2], strict=True)
    )
    disparities, errors = (here - there)[:, 0], np.abs(here - there)[:, 1]
    _check_rows(float(np.median(errors)), matches)
    is_sound = errors < 2 * _MOST_ROW_ERROR * matches.pixel
    _warn_of_doubts(here[is_sound], disparities[is_sound], abs(found.yaw) * focal, matches.pixel)

    # Where infinity lies is unknown. A little beyond the farthest match keeps most of the views.
    far, near = np.percentile(disparities[is_sound], (1, 99))
    shifted = camera_matrix(1, 1, far - 0.1 * (near - far) - 4, 0) @ matrix
    views = map(RectifiedCamera, rotations, (matrix, shifted))
    left_warp, right_warp = (
        Warp(lens, size, view, size) for lens, view in zip(lenses, views, strict=True)
    )
    return SelfRectification((left_warp, right_warp), vertical)


def _check_step(found: Unknowns, lens: Lens, size: Size, vertical: bool) -> None:
    forward = abs(math.tan(found.heading)) * _NEAREST_EPIPOLE * max(size) > lens.matrix[0, 0]
    if forward or abs(found.zoom) > _MOST_ZOOM:
        raise InputError(
            "The pair cannot be rectified: the camera stepped forward or back, or zoomed, "
            "rather than sideways. Photograph again with a step straight to the right."
        )
    if abs(math.tan(found.slope)) > 1:
        way, remedy = ("sideways", "Leave out") if vertical else ("up or down", "Add")
        raise InputError(
            f"The camera stepped {way} between the views. {remedy} {option('vertical', True)}."
        )


def _check_rows(error: float, matches: Matches) -> None:
    if error > _MOST_ROW_ERROR * matches.pixel:
        raise InputError(
            f"The pair cannot be rectified: its matches stay {error:.1f} px out of line. Either "
            "the scene moved, or the lens bends lines and needs a calibration."
        )
    _log.info(
        f"Rectified from {len(matches.left):,} matches, which end {error:.2f} px out of line. The "
        "result has no metric scale: larger disparities are nearer, but 0 is not infinity."
    )


def _warn_of_doubts(
    points: np.ndarray, disparities: np.ndarray, doubt: float, pixel: float
) -> None:
    """`doubt` is the part of the disparities that the cameras' yaw makes, which is known badly."""
    x, y = points.T / np.abs(points).max()
    terms = np.column_stack([np.ones_like(x), x, y, x * x, x * y])  # Of a plane, in perspective.
    parallax = np.zeros_like(x)
    for _ in range(2):  # The second time without the wrong matches.
        fits = parallax <= np.percentile(parallax, 90)
        plane = np.linalg.lstsq(terms[fits], disparities[fits], rcond=None)[0]
        parallax = np.abs(disparities - terms @ plane)
    if np.percentile(parallax, 95) < _LEAST_PARALLAX * pixel:
        _log.warning(
            "The views have no parallax: the scene is flat or far, or the camera only turned. "
            "Take a longer step to the right."
        )
        return
    # What is lower in a photograph is mostly nearer.
    typical, falls = np.median(disparities), np.corrcoef(y, disparities)[0, 1] < -0.5
    if typical < (0 if falls else -doubt):
        _log.warning("The views look swapped, which turns near into far. %s.", how_to_exchange())


def _transposed(image: np.ndarray, vertical: bool) -> np.ndarray:
    return np.ascontiguousarray(image.swapaxes(0, 1)) if vertical else image
