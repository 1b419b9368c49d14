"""What a format of calibration files is. The modules beside this one hold the formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stereo.errors import InputError
from stereo.geometry.cameras import Camera, Lens, Size, camera_matrix, pose_matrix
from stereo.io.fields import Fields

_PINHOLE_COUNTS = 0, 4, 5, 8, 12, 14
_MODELS = {
    **dict.fromkeys(("pinhole", "none", "radtan", "radial-tangential"), "pinhole"),
    **dict.fromkeys(("plumb_bob", "rational_polynomial"), "pinhole"),
    **dict.fromkeys(("fisheye", "equidistant", "equi", "kannala_brandt"), "fisheye"),
}
ROUNDING = 2e-3  # Of a matrix that was typed with three decimals.
_SMALLEST_FOCAL = 1e-3


class CalibrationFile(Fields):
    """A file's fields, with the kinds of value that formats share, checked as they are read."""

    def size(self, *names: str) -> Size | None:
        """From a pair of numbers under one of `names`, or else from a width and a height."""
        if name := self.find(*names):
            width, height = self.whole_numbers(name, 2, least=1)
            return width, height
        for prefix in ("image_", "left_", "", "Camera."):
            sides = f"{prefix}width", f"{prefix}height"
            if self.find(*sides):
                [width], [height] = (self.whole_numbers(side, 1, least=1) for side in sides)
                return width, height
        return None

    def camera_matrix(self, name: str, columns: int = 3) -> np.ndarray:
        """With 4 columns, a projection."""
        return self.checked_camera_matrix(name, self.matrix(name, 3, columns))

    def intrinsics(self, prefix: str) -> np.ndarray:
        """The camera matrix, from four fields of their own."""
        matrix = camera_matrix(*self.group(prefix, "fx fy cx cy"))
        return self.checked_camera_matrix(f"{prefix}fx and fy", matrix)

    def checked_camera_matrix(self, name: str, matrix: np.ndarray) -> np.ndarray:
        if min(matrix[0, 0], matrix[1, 1]) < _SMALLEST_FOCAL:
            raise self.error(f"has no positive focal length in {name}. Calibrate the camera first.")
        if not np.allclose([matrix[1, 0], *matrix[2, :3]], (0, 0, 0, 1)):
            raise self.error(
                f"has no camera matrix in {name}: its rows must start fx 0 cx, 0 fy cy and 0 0 1. "
                "Transpose it if it comes from MATLAB."
            )
        return matrix

    def rotation(self, name: str, rows: int = 3, columns: int = 3) -> np.ndarray:
        """Of a larger matrix, the upper left 3 x 3."""
        turn = self.matrix(name, rows, columns)[:3, :3]
        if not np.allclose(turn @ turn.T, np.eye(3), atol=ROUNDING) or np.linalg.det(turn) < 0:
            raise self.error(f"has no rotation in {name}. Look for a mistyped number or sign.")
        return turn

    def pose(self, name: str, rows: int = 4) -> np.ndarray:
        pose = self.matrix(name, rows, 4)
        if not np.allclose(pose[3:], (0, 0, 0, 1)):
            raise self.error(f"has no pose in {name}: its last row must be 0 0 0 1. Correct it.")
        return pose_matrix(self.rotation(name, rows, 4), pose[:3, 3])

    def lens(self, matrix: np.ndarray, name: str, model: str | None) -> Lens:
        """`name` holds the distortion; `model` is the file's own word for the lens, if any."""
        kind = _MODELS.get((model or "").lower())
        if model and not kind:
            raise self.error(
                f"has the distortion model {model[:40]!r}, which OpenCV lacks. Calibrate with the "
                "radial-tangential (plumb_bob) or the equidistant (fisheye) model."
            )
        if kind != "fisheye":
            distortion = self.numbers(name, *_PINHOLE_COUNTS)
            model = kind if len(distortion) == 4 else "pinhole"  # A fisheye has four too.
            return Lens(matrix, distortion if distortion.size else np.zeros(4), model)
        distortion = self.numbers(name, 4, 5)  # RealSense's driver pads the four with a 0.
        if distortion[4:].any():
            raise self.error(
                f"has a fifth number in {name}, but a fisheye takes 4. Check the distortion model."
            )
        return Lens(matrix, distortion[:4], kind)

    def unknown_model(self, model: str, known: str) -> InputError:
        return self.error(
            f"has the camera model {model[:40]!r}, which OpenCV lacks. Calibrate with {known}."
        )


@dataclass(frozen=True)
class Format:
    """How to recognise and read one kind of calibration file."""

    name: str
    unit: str | None
    """Of its lengths; None if the format does not fix one."""
    recognises: Callable[[CalibrationFile], object]
    read_camera: Callable[[CalibrationFile, int, Size], Camera]
    """Takes the camera's number, and the images' size for a camera that has several modes."""
    cameras: Callable[[CalibrationFile], Sequence[int]] = lambda _: (0, 1)
    file_per_camera: bool = False
    """If not, several files are read as parts of one."""
    usual_pair: Callable[[CalibrationFile, np.ndarray], Sequence[int] | None] = lambda *_: None
    """The left and the right camera, if the file or an image tells."""
    read_view: Callable[[CalibrationFile, int, Size], Camera] | None = None
    """In place of `read_camera` for rectified images, whatever the file says of the raw ones."""
    settle_pair: Callable[[list[CalibrationFile], list[Camera]], list[Camera]] | None = None
    """For conventions that only both cameras together reveal."""
