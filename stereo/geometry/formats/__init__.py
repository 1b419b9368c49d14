"""What a calibration format is, and the values that formats share, each checked as it is read."""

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
_ROUNDING = 2e-3  # Of a matrix that was typed with three decimals.
_SMALLEST_FOCAL = 1e-3


@dataclass(frozen=True)
class Format:
    name: str
    unit: str | None
    """Of its lengths; None if the format does not fix one."""
    recognises: Callable[[Fields], object]
    read_camera: Callable[[Fields, int, Size], Camera]
    """Takes the camera's number, and the images' size for a camera that has several modes."""
    cameras: Callable[[Fields], Sequence[int]] = lambda _: (0, 1)
    file_per_camera: bool = False
    """If not, several files are read as parts of one."""
    usual_pair: Callable[[Fields, np.ndarray], Sequence[int] | None] = lambda _, _image: None
    """The left and the right camera, if the file or an image tells."""
    read_view: Callable[[Fields, int, Size], Camera] | None = None
    """In place of `read_camera` for rectified images, whatever the file says of the raw ones."""
    settle_pair: Callable[[list[Fields], list[Camera]], list[Camera]] = lambda _, pair: pair
    """For conventions that only both cameras together reveal."""


def read_size(fields: Fields, *names: str) -> Size | None:
    """From a pair of numbers under one of `names`, or else from a width and a height."""
    if name := fields.find(*names):
        width, height = fields.whole_numbers(name, 2, least=1)
        return width, height
    for prefix in ("image_", "left_", "", "Camera."):
        sides = f"{prefix}width", f"{prefix}height"
        if fields.find(*sides):
            [width], [height] = (fields.whole_numbers(side, 1, least=1) for side in sides)
            return width, height
    return None


def read_camera_matrix(fields: Fields, name: str, columns: int = 3) -> np.ndarray:
    """With 4 columns, a projection."""
    return checked_camera_matrix(fields, name, fields.matrix(name, 3, columns))


def read_intrinsics(fields: Fields, prefix: str) -> np.ndarray:
    """The camera matrix, from four fields of their own."""
    matrix = camera_matrix(*fields.group(prefix, "fx fy cx cy"))
    return checked_camera_matrix(fields, f"{prefix}fx and fy", matrix)


def checked_camera_matrix(fields: Fields, name: str, matrix: np.ndarray) -> np.ndarray:
    if min(matrix[0, 0], matrix[1, 1]) < _SMALLEST_FOCAL:
        raise fields.error(f"has no positive focal length in {name}. Calibrate the camera first.")
    if not np.allclose([matrix[1, 0], *matrix[2, :3]], (0, 0, 0, 1)):
        raise fields.error(
            f"has no camera matrix in {name}: its rows must start fx 0 cx, 0 fy cy and 0 0 1. "
            "Transpose it if it comes from MATLAB."
        )
    return matrix


def read_rotation(fields: Fields, name: str) -> np.ndarray:
    return _checked_rotation(fields, name, fields.matrix(name, 3, 3))


def read_pose(fields: Fields, name: str, rows: int = 4) -> np.ndarray:
    pose = fields.matrix(name, rows, 4)
    if not np.allclose(pose[3:], (0, 0, 0, 1)):
        raise fields.error(f"has no pose in {name}: its last row must be 0 0 0 1. Correct it.")
    return pose_matrix(_checked_rotation(fields, name, pose[:3, :3]), pose[:3, 3])


def read_lens(fields: Fields, matrix: np.ndarray, coefficients: str, model: str | None) -> Lens:
    """`coefficients` names the field; `model` is the file's own word for the lens, if any."""
    kind = _MODELS.get((model or "").lower())
    if model and not kind:
        raise fields.error(
            f"has the distortion model {model[:40]!r}, which OpenCV lacks. Calibrate with the "
            "radial-tangential (plumb_bob) or the equidistant (fisheye) model."
        )
    if kind == "fisheye":
        return Lens(matrix, _fisheye_coefficients(fields, coefficients), kind)
    distortion = fields.numbers(coefficients, *_PINHOLE_COUNTS)
    return Lens(matrix, distortion, kind if len(distortion) == 4 else "pinhole")


def unknown_model(fields: Fields, model: str, known: str) -> InputError:
    return fields.error(
        f"has the camera model {model[:40]!r}, which OpenCV lacks. Calibrate with {known}."
    )


def _fisheye_coefficients(fields: Fields, name: str) -> np.ndarray:
    values = fields.numbers(name, 4, 5)  # RealSense's driver pads the four with a 0.
    if values[4:].any():
        raise fields.error(
            f"has a fifth number in {name}, but a fisheye takes 4. Check the distortion model."
        )
    return values[:4]


def _checked_rotation(fields: Fields, name: str, matrix: np.ndarray) -> np.ndarray:
    if not np.allclose(matrix @ matrix.T, np.eye(3), atol=_ROUNDING) or np.linalg.det(matrix) < 0:
        raise fields.error(f"has no rotation in {name}. Look for a mistyped number or sign.")
    return matrix
