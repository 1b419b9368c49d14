"""What a calibration file says about one camera, in OpenCV's conventions and the file's unit."""

from dataclasses import dataclass

import numpy as np

Size = tuple[int, int]
"""Width and height."""


@dataclass(frozen=True, eq=False)
class Lens:
    """How rays become the pixels of a raw image."""

    matrix: np.ndarray
    distortion: np.ndarray
    model: str | None
    """One of `LENSES`, or None if the file leaves it open."""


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
    """Holds OpenCV's R and T, from the left camera's frame to the right one's."""
    if left.pose is None or right.pose is None:
        return None
    return right.pose @ np.linalg.inv(left.pose)


def pose_matrix(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([rotation, translation]), (0, 0, 0, 1)])
