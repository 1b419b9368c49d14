"""What calibrating gives, and the files in which OpenCV and ROS read it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from stereo.boards.fitting import Fit, rms
from stereo.boards.views import BoardView
from stereo.geometry.calibration import RawCalibration
from stereo.geometry.cameras import Lens, Size, position_of, projection_matrix
from stereo.geometry.rectification import Warp, plan_views, undistort
from stereo.io.files import AnyPath, check_suffix, write_files
from stereo.io.opencv import cv2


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

    def __init__(
        self,
        fit: Fit,
        views: list[BoardView],
        size: Size,
        dropped: Mapping[str, str],
        warnings: Iterable[str],
    ) -> None:
        self._rig = rig = fit.rig
        cameras = plan_views(*rig.lenses, rig.pose, size)
        warps = [Warp(lens, size, v, size) for lens, v in zip(rig.lenses, cameras, strict=True)]
        offset, matrix = cameras[0].rotation @ position_of(rig.pose), cameras[0].matrix
        vertical = bool(offset[1] > offset[0])
        super().__init__(
            *warps,
            size=size,
            focal=matrix[0, 0],
            baseline=float(np.linalg.norm(offset)),
            principal_point=(matrix[0, 2], matrix[1, 2]),
            doffs=(cameras[1].matrix - matrix)[int(vertical), 2],
            focal_y=matrix[1, 1],
            vertical=vertical,
        )
        self.lens, self.rms = fit.model, rms(rig.errors(views))
        self.row_error = self._row_error(np.hstack([view.pixels for view in views]))
        self.dropped, self.warnings = dict(dropped), tuple(warnings)

    def save(self, path: AnyPath) -> None:
        """Write .yaml, .xml or .json for `read_calibration` and for cv2.FileStorage."""
        write_files({Path(path): self._encode(path)})

    def save_camera_info(self, left: AnyPath, right: AnyPath) -> None:
        """Write the YAML files that ROS's camera drivers load."""
        write_files(dict(zip(map(Path, (left, right)), self._encode_camera_info(), strict=True)))

    def _encode(self, path: AnyPath) -> bytes:
        figures = {"rms": self.rms, "row_error": self.row_error}
        return encode_opencv(path, self.warps, self._projections(), self._rig.pose, figures)

    def _encode_camera_info(self) -> list[bytes]:
        return list(map(encode_camera_info, ("left", "right"), self.warps, self._projections()))

    def _projections(self) -> list[np.ndarray]:
        left, right = (warp.view.matrix for warp in self.warps)
        position = (0, self.baseline) if self.vertical else (self.baseline, 0)
        return [projection_matrix(left, 0) + 0.0, projection_matrix(right, *position) + 0.0]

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


def encode_opencv(
    path: AnyPath,
    warps: Sequence[Warp],
    projections: Sequence[np.ndarray],
    pose: np.ndarray,
    figures: Mapping[str, float],
) -> bytes:
    """With the names of OpenCV's stereo samples, and what those files leave open."""
    values: dict[str, Any] = {
        **dict(zip(("image_width", "image_height"), warps[0].raw_size, strict=True)),
        "length_unit": "m",
        "distortion_model": _model_in_ros(warps[0].lens),
    }
    for number, warp in enumerate(warps, 1):
        values |= {f"M{number}": warp.lens.matrix, f"D{number}": warp.lens.distortion[None]}
    values |= {"R": pose[:3, :3], "T": pose[:3, 3:]}
    values |= {f"R{number}": warp.view.rotation for number, warp in enumerate(warps, 1)}
    values |= {"P1": projections[0], "P2": projections[1], "Q": _reprojection(*projections)}

    storage = cv2.FileStorage(
        check_calibration_path(path), cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY
    )
    for name, value in {**values, **figures}.items():
        storage.write(name, value)
    return storage.releaseAndGetString().encode()


def encode_camera_info(name: str, warp: Warp, projection: np.ndarray) -> bytes:
    def matrix(values: np.ndarray) -> dict[str, Any]:
        rows, columns = np.atleast_2d(values).shape
        return {"rows": rows, "cols": columns, "data": values.ravel().tolist()}

    content = {
        "image_width": warp.raw_size[0],
        "image_height": warp.raw_size[1],
        "camera_name": name,
        "camera_matrix": matrix(warp.lens.matrix),
        "distortion_model": _model_in_ros(warp.lens),
        "distortion_coefficients": matrix(warp.lens.distortion),
        "rectification_matrix": matrix(warp.view.rotation),
        "projection_matrix": matrix(projection),
    }
    return yaml.safe_dump(content, default_flow_style=None, sort_keys=False).encode()


def _model_in_ros(lens: Lens) -> str:
    if lens.model == "fisheye":
        return "equidistant"
    return "plumb_bob" if len(lens.distortion) == 5 else "rational_polynomial"


def _reprojection(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The Q of cv2.reprojectImageTo3D."""
    (focal, _, cx, _), (_, focal_y, cy, _), _ = left
    position = position_of(right)
    axis = int(position.argmax())
    doffs, aspect = (right - left)[axis, 2], focal / focal_y
    per_pixel = focal / (left[axis, axis] * position[axis])
    return np.array(
        [
            [1, 0, 0, -cx],
            [0, aspect, 0, -cy * aspect],
            [0, 0, 0, focal],
            [0, 0, per_pixel, doffs * per_pixel],
        ]
    )
