"""The lens models: projecting a board, locating it, and fitting them. Any fit may diverge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from stereo.boards import MODEL_NAMES
from stereo.boards.views import BoardView
from stereo.geometry.cameras import Lens, Size, camera_matrix, pose_matrix
from stereo.geometry.rectification import undistort
from stereo.io.opencv import cv2

_WIDEST_ANGLE = np.radians(82)
_POSE_STEPS = 4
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


def as_pose(turn: np.ndarray, translation: np.ndarray) -> np.ndarray:
    return pose_matrix(cv2.Rodrigues(np.ravel(turn))[0], np.ravel(translation))


def project(lens: Lens, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(N, 2) pixels of points (N, 3) that the 4 x 4 pose takes to the camera's frame."""
    return _project(lens, points, cv2.Rodrigues(pose[:3, :3])[0].ravel(), pose[:3, 3].copy())[0]


def locate(lens: Lens, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The board's pose with the least error in pixels."""
    rays = np.column_stack([undistort(lens, pixels), np.ones(len(pixels))])
    start = _pose_from_rays(points, rays / np.linalg.norm(rays, axis=1, keepdims=True))
    # solvePnP knows no fisheye, and would weigh its rim many times too much.
    pose = np.concatenate([cv2.Rodrigues(start[:3, :3])[0].ravel(), start[:3, 3]])
    for _ in range(_POSE_STEPS):
        projected, jacobian = _project(lens, points, pose[:3], pose[3:])
        _, step = cv2.solve(jacobian, (pixels - projected).reshape(-1, 1), flags=cv2.DECOMP_SVD)
        pose += step.ravel()
    return as_pose(pose[:3], pose[3:])


def folds(lens: Lens, size: Size) -> bool:
    """Whether the distortion turns back on itself within the rectified view."""
    slopes = np.linspace(0, np.hypot(*size) / 2 / lens.matrix[0, 0], 2000)
    return not (np.diff(_columns(lens, slopes)) > 0).all()


def is_ahead(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    """Which pixels lie well within 90 degrees of the axis, where OpenCV's models end."""
    rim = _columns(lens, np.tan(np.linspace(0, _WIDEST_ANGLE, 100))).max() - lens.matrix[0, 2]
    offsets = (pixels - lens.matrix[:2, 2]) / lens.matrix.diagonal()[:2]
    return np.linalg.norm(offsets, axis=1) < rim / lens.matrix[0, 0]


def _columns(lens: Lens, slopes: np.ndarray) -> np.ndarray:
    """The x at which rays with these horizontal slopes, x / z, meet the image."""
    rays = np.column_stack([slopes, 0 * slopes, np.ones_like(slopes)])
    return project(lens, rays, np.eye(4))[:, 0]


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
    facing = as_pose(axis / (sine or 1) * np.arctan2(sine, middle[2]), np.zeros(3))
    turned = rays @ facing[:3, :3].T
    seen = turned[:, :2] / turned[:, 2:].clip(min=1e-3)
    _, turn, translation = cv2.solvePnP(
        points.astype(np.float64), seen, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_IPPE
    )
    return facing.T @ as_pose(turn, translation)


def _project(
    lens: Lens, points: np.ndarray, turn: np.ndarray, translation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, and their derivatives by the pose."""
    module, by_pose = (cv2.fisheye, slice(8, 14)) if lens.model == "fisheye" else (cv2, slice(6))
    pixels, jacobian = module.projectPoints(
        points.astype(np.float64)[:, None], turn, translation, lens.matrix, lens.distortion
    )
    return pixels.reshape(-1, 2), jacobian[:, by_pose]


class Rig(NamedTuple):
    lenses: Lenses
    pose: np.ndarray
    """4 x 4, with OpenCV's R and T: from the left camera's frame to the right one's."""
    boards: list[np.ndarray]
    """For each view, the pose from the board to the left camera."""

    def errors(self, views: list[BoardView]) -> list[np.ndarray]:
        """For each view (2, N): how many pixels each corner is off in either image."""
        errors = []
        for view, board in zip(views, self.boards, strict=True):
            poses = zip(self.lenses, (board, self.pose @ board), strict=True)
            projected = np.stack([project(lens, view.points, pose) for lens, pose in poses])
            errors.append(np.linalg.norm(projected - view.pixels, axis=2))
        return errors


class LensModel(Protocol):
    def fit_lens(self, views: list[BoardView], side: int, size: Size, start: Lens) -> Lens:
        """`start` is a lens of this model, or a fisheye."""

    def fit_rig(self, views: list[BoardView], size: Size, start: Lenses) -> Rig: ...


@dataclass(frozen=True)
class _Pinhole:
    coefficients: int
    flags: int

    def fit_lens(self, views: list[BoardView], side: int, size: Size, start: Lens) -> Lens:
        distortion = start.distortion if start.model == "pinhole" else np.zeros(self.coefficients)
        _, matrix, distortion, *_ = cv2.calibrateCamera(
            [view.points for view in views],
            [view.pixels[side] for view in views],
            size,
            start.matrix.copy(),
            distortion.copy(),
            flags=self.flags | cv2.CALIB_USE_INTRINSIC_GUESS,
            criteria=_CONVERGED,
        )
        return self._lens(matrix, distortion)

    def fit_rig(self, views: list[BoardView], size: Size, start: Lenses) -> Rig:
        k1, d1, k2, d2 = _copied(start)
        _, k1, d1, k2, d2, rotation, translation, _, _, turns, shifts, _ = (
            cv2.stereoCalibrateExtended(
                [view.points for view in views],
                [view.pixels[0] for view in views],
                [view.pixels[1] for view in views],
                k1,
                d1,
                k2,
                d2,
                size,
                np.eye(3),
                np.zeros((3, 1)),
                flags=self.flags | cv2.CALIB_USE_INTRINSIC_GUESS,
                criteria=_CONVERGED,
            )
        )
        lenses = self._lens(k1, d1), self._lens(k2, d2)
        return Rig(lenses, pose_matrix(rotation, translation), list(map(as_pose, turns, shifts)))

    def _lens(self, matrix: np.ndarray, distortion: np.ndarray) -> Lens:
        return Lens(matrix, distortion.ravel()[: self.coefficients], "pinhole")


class _Fisheye:
    """cv2.fisheye takes undamped steps, which go astray unless it starts close to the answer."""

    def fit_lens(self, views: list[BoardView], side: int, size: Size, start: Lens) -> Lens:
        points, *pixels = _for_fisheye(views)

        def fit(lens: Lens, fixed: int) -> Lens:
            matrix, distortion = _copied([lens])
            _, matrix, distortion, *_ = cv2.fisheye.calibrate(
                points,
                pixels[side],
                size,
                matrix,
                distortion,
                flags=_FISHEYE | fixed,
                criteria=_FISHEYE_CONVERGED,
            )
            return Lens(matrix, distortion.ravel(), "fisheye")

        if not start.distortion.any():
            start = fit(start, _FIX_K3_K4 | _FLAGS.CALIB_FIX_K2)
            start = fit(start, _FIX_K3_K4)
        try:
            return fit(start, 0)
        except cv2.error:
            return fit(start, _FIX_K3_K4)

    def fit_rig(self, views: list[BoardView], size: Size, start: Lenses) -> Rig:
        points, left, right = _for_fisheye(views)

        def fit(fixed: int) -> Rig:
            k1, d1, k2, d2 = _copied(start)
            _, k1, d1, k2, d2, rotation, translation, turns, shifts = cv2.fisheye.stereoCalibrate(
                points,
                left,
                right,
                k1,
                d1,
                k2,
                d2,
                size,
                flags=_FISHEYE | fixed,
                criteria=_FISHEYE_CONVERGED,
            )
            lenses = Lens(k1, d1.ravel(), "fisheye"), Lens(k2, d2.ravel(), "fisheye")
            return Rig(
                lenses, pose_matrix(rotation, translation), list(map(as_pose, turns, shifts))
            )

        try:
            return fit(0)
        except cv2.error:
            return fit(_FLAGS.CALIB_FIX_INTRINSIC)


def _copied(lenses: Lenses | list[Lens]) -> list[np.ndarray]:
    """OpenCV writes its result over the start."""
    return [values.copy() for lens in lenses for values in (lens.matrix, lens.distortion)]


def _for_fisheye(views: list[BoardView]) -> list[list[np.ndarray]]:
    """Points, left and right pixels. cv2.fisheye needs doubles, and as many in every view."""
    count = min(max(len(view.points) for view in views), _MOST_FISHEYE_CORNERS)
    even = [v.keeping(np.linspace(0, len(v.points) - 1, count).round().astype(int)) for v in views]
    parts = zip(*((view.points, *view.pixels) for view in even), strict=True)
    return [[values.astype(np.float64)[None] for values in part] for part in parts]


_MODELS: tuple[LensModel, ...] = _Pinhole(5, 0), _Fisheye(), _Pinhole(8, cv2.CALIB_RATIONAL_MODEL)
MODELS = dict(zip(MODEL_NAMES, _MODELS, strict=True))
