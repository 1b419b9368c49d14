"""The JSON of Luxonis's OAK cameras: raw cameras by socket, each placed relative to another."""

from itertools import count, takewhile

import numpy as np

from stereo.geometry.cameras import Camera, Lens, Size, camera_matrix, pose_matrix
from stereo.geometry.formats.format import (
    Format,
    read_camera_matrix,
    read_lens,
    read_rotation,
    unknown_model,
)
from stereo.geometry.sizes import has_size
from stereo.io.fields import Fields

_PERSPECTIVE, _FISHEYE = 0, 1
_NO_SOCKET = -1
# By the calibrated size. The lower of two modes is the middle of the sensor. A calibration at
# 640 x 400 is not listed, since that size is also the 1280 x 800 sensor's, binned.
_OTHER_MODE = {(1280, 800): (1280, 720), (1280, 720): (1280, 800), (640, 480): (640, 400)}


def _prefixes(fields: Fields) -> dict[int, str]:
    """By socket. `cameraData` is a list of pairs: a socket, and its camera."""
    pairs = takewhile(lambda pair: fields.find(f"{pair}.0"), (f"cameraData.{n}" for n in count()))
    return {fields.whole_numbers(f"{pair}.0", 1, least=0)[0]: f"{pair}.1." for pair in pairs}


def _usual_pair(fields: Fields, _image: np.ndarray) -> list[int] | None:
    names = "leftCameraSocket rightCameraSocket"
    sockets = fields.group("stereoRectificationData.", names, default=_NO_SOCKET)
    return None if _NO_SOCKET in sockets else [int(socket) for socket in sockets]


def _lens(fields: Fields, prefix: str, matrix: np.ndarray) -> Lens:
    kind, coefficients = fields.number(f"{prefix}cameraType"), f"{prefix}distortionCoeff"
    if kind == _FISHEYE:  # Padded to the perspective model's length.
        return Lens(matrix, fields.numbers(coefficients, 14, 4)[:4], "fisheye")
    if kind != _PERSPECTIVE:
        raise unknown_model(fields, f"cameraType {kind:g}", "the perspective or the fisheye model")
    return read_lens(fields, matrix, coefficients, "pinhole")


def _pose(fields: Fields, socket: int) -> tuple[int, np.ndarray]:
    """The socket that ends the camera's chain, and the pose from that one's frame."""
    prefixes, to_end = _prefixes(fields), np.eye(4)
    for _ in prefixes:
        link = f"{prefixes[socket]}extrinsics."
        target = int(fields.number(f"{link}toCameraSocket"))
        if target not in prefixes:
            return socket, np.linalg.inv(to_end)
        rotation = read_rotation(fields, f"{link}rotationMatrix")
        to_end = pose_matrix(rotation, fields.group(f"{link}translation.", "x y z")) @ to_end
        socket = target
    raise fields.error("links its cameras in a circle. Correct toCameraSocket.")


def _read_camera(fields: Fields, socket: int, size: Size) -> Camera:
    prefix = _prefixes(fields)[socket]
    matrix = read_camera_matrix(fields, f"{prefix}intrinsicMatrix")
    [width], [height] = (fields.whole_numbers(prefix + n, 1, least=1) for n in ("width", "height"))
    other = _OTHER_MODE.get((width, height))
    if other and has_size(other, size, resized=True):
        matrix, height = camera_matrix(1, 1, 0, (other[1] - height) / 2) @ matrix, other[1]
    end, pose = _pose(fields, socket)
    return Camera(
        f"socket {socket}", (width, height), _lens(fields, prefix, matrix), pose, frame=str(end)
    )


FORMAT = Format(
    "OAK",
    "cm",
    lambda fields: fields.find("cameraData.0.1.intrinsicMatrix"),
    _read_camera,
    lambda fields: sorted(_prefixes(fields)),
    usual_pair=_usual_pair,
)
