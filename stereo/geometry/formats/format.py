"""What a calibration format is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stereo.geometry.cameras import Camera, Size
from stereo.io.fields import Fields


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
