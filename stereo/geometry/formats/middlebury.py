"""The `calib.txt` of Middlebury and ETH3D: two rectified views."""

from stereo.geometry.cameras import Camera, Size, projection_matrix
from stereo.geometry.formats.format import Format, read_camera_matrix, read_size
from stereo.io.fields import Fields

_DOFFS_ROUNDING = 0.1


def _read_camera(fields: Fields, number: int, _size: Size) -> Camera:
    matrix, x = read_camera_matrix(fields, "cam0"), 0.0
    if number == 1:
        left_cx, x = matrix[0, 2], fields.number("baseline")
        if fields.find("cam1"):
            matrix = read_camera_matrix(fields, "cam1")
            _check_doffs(fields, matrix[0, 2] - left_cx)
        else:
            matrix[0, 2] += fields.number("doffs")
    return Camera(f"cam{number}", read_size(fields), projection=projection_matrix(matrix, x))


def _check_doffs(fields: Fields, expected: float) -> None:
    if fields.find("doffs") and abs(fields.number("doffs") - expected) > _DOFFS_ROUNDING:
        raise fields.error(
            f"gives doffs={fields.number('doffs'):g}, but the cx of cam1 less that of cam0 is "
            f"{expected:g}. Make them agree."
        )


FORMAT = Format("Middlebury", "mm", lambda fields: fields.text("cam0"), _read_camera)
