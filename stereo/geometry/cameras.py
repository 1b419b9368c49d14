"""What a calibration file says about one camera, in OpenCV's conventions and the file's unit.

That is valid for one image size. For images of another size, the camera must be scaled.
"""

from dataclasses import dataclass, replace

import numpy as np

from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.io.images import describe_size
from stereo.io.opencv import cv2

Size = tuple[int, int]
"""Width and height."""

_FARTHEST_OFF_CENTRE = 0.15  # Of the side. Images at 2/3 or 3/2 of the size are farther off.
_SIZE_ROUNDING = 1  # Pixels.
_ZERO = np.zeros(3)
_ADD_SIZE = "Add the calibrated images' size to the file, as image_width and image_height."


@dataclass(frozen=True, eq=False)
class Lens:
    """How rays become the pixels of a raw image."""

    matrix: np.ndarray
    distortion: np.ndarray
    model: str | None
    """One of `LENSES`, or None if the file leaves it open."""

    def project(
        self, points: np.ndarray, turn: np.ndarray = _ZERO, shift: np.ndarray = _ZERO
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pixels (N, 2) of points (N, 3), and their derivatives by `turn` and `shift`.

        Those are the rotation vector and the translation that take the points to the camera.
        """
        is_fisheye = self.model == "fisheye"
        pixels, jacobian = (cv2.fisheye if is_fisheye else cv2).projectPoints(
            points.astype(np.float64)[:, None], turn, shift, self.matrix, self.distortion
        )
        return pixels.reshape(-1, 2), jacobian[:, 8:14] if is_fisheye else jacobian[:, :6]

    def reach(self, direction: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Angles off the axis, to the right (1) or left (-1), and the x at which they are seen.

        They end where the distortion's polynomial turns back, as it may outside the calibrated
        field.
        """
        angles = np.radians(np.arange(0, 90, 0.1))
        rays = np.column_stack([direction * np.sin(angles), 0 * angles, np.cos(angles)])
        x = self.project(rays)[0][:, 0]
        rises = np.logical_and.accumulate(np.r_[True, direction * np.diff(x) > 0])
        return angles[rises], x[rises]


@dataclass(frozen=True, eq=False)
class Camera:
    """A file describes the raw camera, its rectified view, or both. What it lacks is None."""

    name: str
    size: Size | None = None
    lens: Lens | None = None
    pose: np.ndarray | None = None
    """4 x 4, from a frame that the rig's cameras share to this camera's."""
    rotation: np.ndarray | None = None
    """3 x 3, from this camera's frame to that of its rectified view."""
    projection: np.ndarray | None = None
    """3 x 4, from a rectified frame that the cameras share to the rectified view's pixels."""
    rectified_size: Size | None = None
    """Only where it differs from `size`."""
    projection_field: str | None = None
    """The file's name for `projection`, if it holds one."""
    frame: str | None = None
    """The name of the frame that `pose` starts from, where a file's cameras may differ in it."""


def camera_matrix(focal_x: float, focal_y: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[focal_x, 0, cx], [0, focal_y, cy], [0, 0, 1]], np.float64)


def projection_matrix(matrix: np.ndarray, x: float, y: float = 0.0) -> np.ndarray:
    """The projection of a rectified view that sits at `x` and `y`."""
    return matrix @ np.column_stack([np.eye(3), (-x, -y, 0)])


def position_of(projection: np.ndarray) -> np.ndarray:
    """Where the camera of a 3 x 4 projection or pose sits."""
    return -np.linalg.solve(projection[:3, :3], projection[:3, 3])


def relative_pose(left: Camera, right: Camera) -> np.ndarray | None:
    """4 x 4, with OpenCV's R and T: from the left camera's frame to the right one's."""
    if left.pose is None or right.pose is None:
        return None
    return right.pose @ np.linalg.inv(left.pose)


def pose_matrix(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """4 x 4. The rotation is a matrix, or a vector along its axis whose length is the angle."""
    rotation = cv2.Rodrigues(rotation.ravel())[0] if rotation.size == 3 else rotation
    return np.vstack([np.column_stack([rotation, translation.ravel()]), (0, 0, 0, 1)])


def rotation_of(quaternion: np.ndarray) -> np.ndarray:
    """3 x 3, from x, y, z and w."""
    sine = np.linalg.norm(quaternion[:3])
    return cv2.Rodrigues(quaternion[:3] / (sine or 1) * 2 * np.arctan2(sine, quaternion[3]))[0]


def has_size(stated: Size | None, size: Size, resized: bool) -> bool:
    """Whether images of `size` are those that a file describes."""
    if stated is None or not resized:
        return stated == size
    return _same_shape(stated, size) or _is_squeezed(stated, size)


def fit_to_size(camera: Camera, size: Size, resized: bool, source: str) -> Camera:
    """The camera that makes images of `size`."""
    if camera.size is None:
        if resized:
            raise InputError(f"{source} gives no image size to scale from. {_ADD_SIZE}")
        _check_centred(camera, size, source)
        return replace(camera, size=size)
    if not has_size(camera.size, size, resized):
        stated = [known for known in (camera.size, camera.rectified_size) if known]
        remedy = "Give the whole images, or the calibration of this camera mode or crop."
        if any(_same_shape(known, size) for known in stated):
            remedy = f"If they were only resized, add {option('resized', True)}."
        elif any(_is_squeezed(known, size) for known in stated):
            remedy = (
                "If each view was squeezed to half its width or height, and not cropped, add "
                f"{option('resized', True)}."
            )
        raise InputError(
            f"{source} is for images of {' or '.join(map(describe_size, stated))}, "
            f"but these are {describe_size(size)}. {remedy}"
        )
    return scaled(camera, np.divide(size, camera.size), size)


def _same_shape(stated: Size, size: Size) -> bool:
    """Whether one factor takes both sides from `stated` to `size`."""
    mismatch = abs(stated[0] * size[1] - stated[1] * size[0])
    return mismatch <= _SIZE_ROUNDING * max(*stated, *size)


def _is_squeezed(stated: Size, size: Size) -> bool:
    """Whether the images have half the width or height, as when two views share one frame."""
    width, height = size
    if size in ((2 * stated[0], stated[1]), (stated[0], 2 * stated[1])):
        return False  # A whole frame with both views.
    return _same_shape(stated, (2 * width, height)) or _same_shape(stated, (width, 2 * height))


def scaling_matrix(factors: np.ndarray) -> np.ndarray:
    """3 x 3, from an image's pixels to those of a copy that is resized by factors in x and y."""
    # Pixel centres are whole numbers, so what stays in place is the corner at -1/2.
    return camera_matrix(*factors, *(factors - 1) / 2)


def scaled(camera: Camera, factors: np.ndarray, size: Size) -> Camera:
    scaling = scaling_matrix(factors)
    rectified_size = None
    if camera.rectified_size:
        width, height = np.ceil(factors * camera.rectified_size)
        rectified_size = int(width), int(height)
    return replace(
        camera,
        size=size,
        lens=camera.lens and replace(camera.lens, matrix=scaling @ camera.lens.matrix),
        projection=None if camera.projection is None else scaling @ camera.projection,
        rectified_size=rectified_size,
    )


def _check_centred(camera: Camera, size: Size, source: str) -> None:
    """Without a stated size, only the principal point can give a wrong one away."""
    matrix = camera.lens.matrix if camera.lens else camera.projection
    assert matrix is not None
    centre = matrix[:2, 2]
    if np.abs(centre / size - 0.5).max() > _FARTHEST_OFF_CENTRE:
        raise InputError(
            f"{source} seems to be for images of about {2 * centre[0]:.0f} x {2 * centre[1]:.0f}, "
            f"going by its principal point, but these are {describe_size(size)}. {_ADD_SIZE}"
        )
