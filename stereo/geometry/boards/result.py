"""What calibrating gives, and the files in which OpenCV and ROS read it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from stereo.geometry.boards.fitting import Fit
from stereo.geometry.boards.views import Collection
from stereo.geometry.calibration import Calibration, RawCalibration, camera_of
from stereo.geometry.cameras import position_of, projection_matrix
from stereo.geometry.rectification import Warp, plan_views, undistort
from stereo.io.files import AnyPath, check_suffix, write_files
from stereo.io.opencv import cv2

_ROS_MODELS = {
    "five-coefficient": "plumb_bob",
    "rational": "rational_polynomial",
    "fisheye": "equidistant",
}


class BoardCalibration(RawCalibration):
    """A `Calibration` that was fitted to a board, with the figures of the fit.

    Attributes:
        lens: the lens model: five-coefficient, rational or fisheye.
        rms: the corners' reprojection error in pixels.
        row_error: the mean difference of their rows after rectification, in pixels.
        dropped: why each frame that was not used was left out, by its name.
        warnings: what is doubtful, and what to photograph next.
    """

    lens: str
    rms: float
    row_error: float
    dropped: dict[str, str]
    warnings: tuple[str, ...]

    def __init__(self, fit: Fit, collection: Collection, warnings: Iterable[str]) -> None:
        rig, size = fit.rig, collection.size
        views = plan_views(*rig.lenses, rig.pose, size)
        warps = (Warp(rig.lenses[side], size, views[side], size) for side in (0, 1))
        offset = views[0].rotation @ position_of(rig.pose)
        camera = camera_of(views, size, vertical=bool(offset[1] > offset[0]))
        super().__init__(*warps, baseline=float(np.linalg.norm(offset)), **camera)
        self._pose, self.lens, self.rms = rig.pose, fit.model, fit.rms
        self.row_error = self._row_error(np.hstack([view.pixels for view in collection.views]))
        self.dropped, self.warnings = dict(collection.dropped), tuple(warnings)

    def save(self, path: AnyPath) -> None:
        """Write .yaml, .xml or .json for `read_calibration` and for cv2.FileStorage."""
        write_files({Path(path): encode_opencv(self, path)})

    def save_camera_info(self, left: AnyPath, right: AnyPath) -> None:
        """Write the YAML files that ROS's camera drivers load."""
        write_files(dict(zip(map(Path, (left, right)), encode_camera_infos(self), strict=True)))

    def _row_error(self, pixels: np.ndarray) -> float:
        """Of the corners that the rectified images show."""
        seen = np.stack(
            [undistort(w.lens, raw, w.view) for w, raw in zip(self.warps, pixels, strict=True)]
        )
        is_inside = ((seen >= 0) & (seen < self.size)).all(axis=(0, 2))
        left, right = seen[:, is_inside if is_inside.any() else slice(None), 1 - self.vertical]
        return float(np.abs(left - right).mean())


def check_calibration_path(path: AnyPath) -> str:
    return check_suffix(path, (".yaml", ".yml", ".xml", ".json"), "calibration")


def encode_opencv(calibration: BoardCalibration, path: AnyPath) -> bytes:
    """With the names of OpenCV's stereo samples, and what those files leave open."""
    (left, right), pose = calibration.warps, calibration._pose
    projections = _projections(calibration)
    values: dict[str, Any] = {
        "image_width": calibration.size[0],
        "image_height": calibration.size[1],
        "length_unit": "m",
        "distortion_model": _ROS_MODELS[calibration.lens],
        "M1": left.lens.matrix,
        "D1": left.lens.distortion[None],
        "M2": right.lens.matrix,
        "D2": right.lens.distortion[None],
        "R": pose[:3, :3],
        "T": pose[:3, 3:],
        "R1": left.view.rotation,
        "R2": right.view.rotation,
        "P1": projections[0],
        "P2": projections[1],
        "Q": _reprojection(*projections),
        "rms": calibration.rms,
        "row_error": calibration.row_error,
    }
    mode = cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY
    storage = cv2.FileStorage(check_calibration_path(path), mode)
    for name, value in values.items():
        storage.write(name, value)
    return storage.releaseAndGetString().encode()


def encode_camera_infos(calibration: BoardCalibration) -> Iterator[bytes]:
    """The left camera's and the right one's."""

    def matrix(values: np.ndarray) -> dict[str, Any]:
        rows, columns = np.atleast_2d(values).shape
        return {"rows": rows, "cols": columns, "data": values.ravel().tolist()}

    for side, warp in enumerate(calibration.warps):
        content = {
            "image_width": warp.raw_size[0],
            "image_height": warp.raw_size[1],
            "camera_name": ("left", "right")[side],
            "camera_matrix": matrix(warp.lens.matrix),
            "distortion_model": _ROS_MODELS[calibration.lens],
            "distortion_coefficients": matrix(warp.lens.distortion),
            "rectification_matrix": matrix(warp.view.rotation),
            "projection_matrix": matrix(_projections(calibration)[side]),
        }
        yield yaml.safe_dump(content, default_flow_style=None, sort_keys=False).encode()


def _projections(calibration: Calibration) -> list[np.ndarray]:
    left, right = (warp.view.matrix for warp in calibration.warps)
    position = (0, calibration.baseline) if calibration.vertical else (calibration.baseline, 0)
    # Adding 0 turns -0.0 into 0.0.
    return [projection_matrix(left, 0) + 0.0, projection_matrix(right, *position) + 0.0]


def _reprojection(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The Q of cv2.reprojectImageTo3D, which undoes the projection to x, y and disparity."""
    axis = int(position_of(right).argmax())
    to_pixel = np.array([left[0], left[1], (left - right)[axis], left[2]])
    return np.linalg.inv(to_pixel / left[0, 0]) + 0.0
