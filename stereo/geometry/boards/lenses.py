"""The lens models: projecting a board, locating it, and fitting them. Any fit may diverge."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stereo.geometry.boards.views import BoardView
from stereo.geometry.cameras import Lens, Size, camera_matrix, pose_matrix
from stereo.geometry.rectification import undistort
from stereo.io.opencv import cv2

_WIDEST_ANGLE = np.radians(82)
_POSE_STEPS = 4
# The search for a first lens: focal lengths to try, then ever finer steps; both in image sides.
_FOCALS_PER_SIDE = np.geomspace(1 / 6, 20, 30)
_STEPS_PER_SIDE = np.geomspace(0.025, 0.005, 8)
Lenses = tuple[Lens, Lens]

_CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-9
_FISHEYE_CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-5
# OpenCV 5.0 has the fisheye's flags in cv2 alone, and in OpenCV 4 those have other values.
_FLAGS = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2
_FISHEYE = (
    _FLAGS.CALIB_USE_INTRINSIC_GUESS | _FLAGS.CALIB_RECOMPUTE_EXTRINSIC | _FLAGS.CALIB_FIX_SKEW
)
_FIX_K3_K4 = _FLAGS.CALIB_FIX_K3 | _FLAGS.CALIB_FIX_K4
_MOST_FISHEYE_CORNERS = 120


def errors_of(lens: Lens, view: BoardView, side: int, pose: np.ndarray | None = None) -> np.ndarray:
    """(N,): each corner's error in pixels, with the board at `pose` or where it fits best."""
    pose = locate(lens, view.points, view.pixels[side]) if pose is None else pose
    pixels, _ = lens.project(view.points @ pose[:3, :3].T + pose[:3, 3])
    return np.linalg.norm(pixels - view.pixels[side], axis=1)


def locate(lens: Lens, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The board's pose with the least error in pixels."""
    rays = np.column_stack([undistort(lens, pixels), np.ones(len(pixels))])
    start = _pose_from_rays(points, rays / np.linalg.norm(rays, axis=1, keepdims=True))
    # solvePnP knows no fisheye, and would weigh its rim many times too much.
    pose = np.concatenate([cv2.Rodrigues(start[:3, :3])[0].ravel(), start[:3, 3]])
    for _ in range(_POSE_STEPS):
        projected, jacobian = lens.project(points, pose[:3], pose[3:])
        _, step = cv2.solve(jacobian, (pixels - projected).reshape(-1, 1), flags=cv2.DECOMP_SVD)
        pose += step.ravel()
    return pose_matrix(pose[:3], pose[3:])


def folds(lens: Lens, size: Size) -> bool:
    """Whether the distortion turns back on itself within the rectified view."""
    angles, _ = lens.reach()
    return angles[-1] < np.arctan(np.hypot(*size) / 2 / lens.matrix[0, 0])


def is_ahead(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    """Which pixels lie well within 90 degrees of the axis, where OpenCV's models end."""
    angles, x = lens.reach()
    rim = x[angles <= _WIDEST_ANGLE].max() - lens.matrix[0, 2]
    offsets = (pixels - lens.matrix[:2, 2]) / lens.matrix.diagonal()[:2]
    return np.linalg.norm(offsets, axis=1) < rim / lens.matrix[0, 0]


def guess_lens(points: list[np.ndarray], pixels: list[np.ndarray], size: Size) -> Lens:
    """The equidistant lens that fits best. cv2.fisheye fails without such a start."""

    def error(lens: Lens) -> float:
        errors = []
        for board, seen in list(zip(points, pixels, strict=True))[:: len(points) // 8 + 1]:
            rays = _equidistant_rays(lens, seen)
            pose = _pose_from_rays(board, rays)
            placed = board @ pose[:3, :3].T + pose[:3, 3]
            misses = placed / np.linalg.norm(placed, axis=1, keepdims=True) - rays
            errors.append(np.linalg.norm(misses, axis=1).mean() * lens.matrix[0, 0])
        # Of logarithms, so that one misdetected board cannot decide.
        return float(np.nan_to_num(np.log(np.add(errors, 1e-3)).mean(), nan=np.inf))

    def best(candidates: Iterable[Sequence[float]]) -> np.ndarray:
        return np.array(min(candidates, key=lambda values: error(_equidistant(*values))))

    values = best((focal, *np.subtract(size, 1) / 2) for focal in _FOCALS_PER_SIDE * max(size))
    # A fisheye's circle is often far off the middle, which is many degrees at its rim.
    for step in _STEPS_PER_SIDE * max(size):
        values = best(values + step * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]))
    return _equidistant(*values)


def _equidistant(focal: float, cx: float, cy: float) -> Lens:
    return Lens(camera_matrix(focal, focal, cx, cy), np.zeros(4), "fisheye")


def _equidistant_rays(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    """(N, 3) unit vectors. Unlike OpenCV's, they may point behind the camera."""
    offsets = (pixels - lens.matrix[:2, 2]) / lens.matrix[0, 0]
    angles = np.linalg.norm(offsets, axis=1, keepdims=True)
    return np.hstack([offsets * np.sinc(angles / np.pi), np.cos(angles)])


def _pose_from_rays(points: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Solved in a pinhole camera that is turned to face the board."""
    middle = rays.mean(axis=0)
    axis = np.cross(middle, (0, 0, 1))
    sine = np.linalg.norm(axis)
    facing = pose_matrix(axis / (sine or 1) * np.arctan2(sine, middle[2]), np.zeros(3))
    turned = rays @ facing[:3, :3].T
    seen = turned[:, :2] / turned[:, 2:].clip(min=1e-3)
    _, turn, translation = cv2.solvePnP(
        points.astype(np.float64), seen, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_IPPE
    )
    return facing.T @ pose_matrix(turn, translation)


class Rig(NamedTuple):
    lenses: Lenses
    pose: np.ndarray
    """4 x 4, with OpenCV's R and T: from the left camera's frame to the right one's."""
    boards: list[np.ndarray]
    """For each view, the pose from the board to the left camera."""

    def errors(self, views: list[BoardView]) -> list[np.ndarray]:
        """For each view (2, N): how many pixels each corner is off in either image."""
        left, right = self.lenses
        return [
            np.stack(
                [errors_of(left, view, 0, board), errors_of(right, view, 1, self.pose @ board)]
            )
            for view, board in zip(views, self.boards, strict=True)
        ]


class _Pinhole:
    def __init__(self, coefficients: int, flags: int = 0) -> None:
        self._coefficients = coefficients
        self._options: Any = {
            "flags": flags | cv2.CALIB_USE_INTRINSIC_GUESS,
            "criteria": _CONVERGED,
        }

    def fit_lens(self, views: list[BoardView], side: int, size: Size, start: Lens) -> Lens:
        """`start` is a lens of this model, or a fisheye."""
        if start.model == "fisheye":
            start = Lens(start.matrix, np.zeros(self._coefficients), "pinhole")
        points, *pixels = _corners(views)
        given: Any = points, pixels[side], size, *_copied(start)
        return self._lens(*cv2.calibrateCamera(*given, **self._options)[1:3])

    def fit_rig(self, views: list[BoardView], size: Size, start: Lenses) -> Rig:
        given: Any = *_corners(views), *_copied(*start), size, np.eye(3), np.zeros((3, 1))
        found = cv2.stereoCalibrateExtended(*given, **self._options)
        _, k1, d1, k2, d2, rotation, translation, _, _, turns, shifts, _ = found
        lenses, pose = (self._lens(k1, d1), self._lens(k2, d2)), pose_matrix(rotation, translation)
        return Rig(lenses, pose, list(map(pose_matrix, turns, shifts)))

    def _lens(self, matrix: np.ndarray, distortion: np.ndarray) -> Lens:
        return Lens(matrix, distortion.ravel()[: self._coefficients], "pinhole")


class _Fisheye:
    """cv2.fisheye takes undamped steps, which go astray unless it starts close to the answer."""

    def fit_lens(self, views: list[BoardView], side: int, size: Size, start: Lens) -> Lens:
        points, *pixels = self._corners(views)

        def fit(lens: Lens, fixed: int) -> Lens:
            given: Any = points, pixels[side], size, *_copied(lens)
            _, matrix, distortion, *_ = cv2.fisheye.calibrate(*given, **self._options(fixed))
            return Lens(matrix, distortion.ravel(), "fisheye")

        if not start.distortion.any():
            start = fit(start, _FIX_K3_K4 | _FLAGS.CALIB_FIX_K2)
            start = fit(start, _FIX_K3_K4)
        try:
            return fit(start, 0)
        except cv2.error:
            return fit(start, _FIX_K3_K4)

    def fit_rig(self, views: list[BoardView], size: Size, start: Lenses) -> Rig:
        def fit(fixed: int) -> Any:
            given: Any = *self._corners(views), *_copied(*start), size
            return cv2.fisheye.stereoCalibrate(*given, **self._options(fixed))

        try:
            found = fit(0)
        except cv2.error:
            found = fit(_FLAGS.CALIB_FIX_INTRINSIC)
        _, k1, d1, k2, d2, rotation, translation, turns, shifts = found
        lenses = Lens(k1, d1.ravel(), "fisheye"), Lens(k2, d2.ravel(), "fisheye")
        return Rig(
            lenses, pose_matrix(rotation, translation), list(map(pose_matrix, turns, shifts))
        )

    def _options(self, fixed: int) -> dict[str, Any]:
        return {"flags": _FISHEYE | fixed, "criteria": _FISHEYE_CONVERGED}

    def _corners(self, views: list[BoardView]) -> list[list[np.ndarray]]:
        """cv2.fisheye needs doubles, and as many corners in every view."""
        count = min(max(len(view.points) for view in views), _MOST_FISHEYE_CORNERS)
        picks = (np.linspace(0, len(view.points) - 1, count).round().astype(int) for view in views)
        even = list(map(BoardView.keeping, views, picks))
        return [[values.astype(np.float64)[None] for values in part] for part in _corners(even)]


def _copied(*lenses: Lens) -> list[np.ndarray]:
    """OpenCV writes its result over the start."""
    return [values.copy() for lens in lenses for values in (lens.matrix, lens.distortion)]


def _corners(views: list[BoardView]) -> list[tuple[np.ndarray, ...]]:
    """As OpenCV takes them: all views' points, their left pixels, and their right ones."""
    return list(zip(*((view.points, *view.pixels) for view in views), strict=True))


MODELS: dict[str, _Pinhole | _Fisheye] = {
    "five-coefficient": _Pinhole(5),
    "fisheye": _Fisheye(),
    "rational": _Pinhole(8, cv2.CALIB_RATIONAL_MODEL),
}
