"""What `stereoCalibrate` and `stereoRectify` give, saved by FileStorage or NumPy."""

import numpy as np

from stereo.errors import InputError
from stereo.geometry.cameras import (
    Camera,
    Lens,
    Size,
    camera_matrix,
    pose_matrix,
    projection_matrix,
)
from stereo.geometry.formats import CalibrationFile, Format

_MATRIX = "M", "K", "cameraMatrix", "mtx", "intrinsics"
_DISTORTION = "D", "distCoeffs", "dist", "distortion", "distortion_coefficients"
_RECTIFICATION = "R", "rectification_matrix"
_PROJECTION = "P", "projection_matrix"
_ROTATION = "R", "rotation", "rotation_matrix"
_TRANSLATION = "T", "translation", "translation_vector"
_SIDES = {1: "left", 2: "right"}


def _find(fields: CalibrationFile, stems: tuple[str, ...], number: int) -> str | None:
    """Such as K1, K_left, K_l or LEFT.K."""
    side = _SIDES[number]
    forms = f"{{}}{number}", f"{{}}_{side}", f"{{}}_{side[0]}", f"{side}_{{}}"
    return fields.find(*(form.format(stem) for stem in stems for form in forms))


def _recognises(fields: CalibrationFile) -> bool:
    names = _find(fields, _MATRIX, 1), _find(fields, _PROJECTION, 1), "Q", *_TRANSLATION
    return any(name and fields.has_list(name) for name in names)


def _read_camera(fields: CalibrationFile, number: int, _size: Size) -> Camera:
    size = fields.size("image_size", "size", "resolution")
    lens, pose = _lens(fields, number), _pose(fields, number)
    is_whole = lens is not None and pose is not None
    try:
        rectification = _find(fields, _RECTIFICATION, number)
        rotation = fields.rotation(rectification) if rectification else None
        projection = _projection(fields, number)
    except InputError:
        if not is_whole:
            raise
        # A failed stereoRectify leaves NaN or zeros. `with_usable_views` reports and drops them.
        rotation, projection = None, np.zeros((3, 4))
    if projection is None and not is_whole:
        lacking = "T" if lens else f"M{number} (or K{number}, cameraMatrix{number})"
        raise fields.error(f"lacks {lacking}. If another file holds it, give both files.")
    field = _find(fields, _PROJECTION, number) or fields.find("Q") or f"R{number}"
    return Camera(
        f"camera {number}", size, lens, pose, rotation, projection, projection_field=field
    )


def _lens(fields: CalibrationFile, number: int) -> Lens | None:
    matrix = _find(fields, _MATRIX, number)
    if matrix is None:
        return None
    coefficients = _find(fields, _DISTORTION, number) or f"D{number}"
    model = fields.text("distortion_model")
    return fields.lens(fields.camera_matrix(matrix), coefficients, model)


def _pose(fields: CalibrationFile, number: int) -> np.ndarray | None:
    translation = fields.find(*_TRANSLATION)
    if translation is None:
        return None
    if number == 1:
        return np.eye(4)
    name = fields.find(*_ROTATION) or "R"
    values = fields.numbers(name, 9, 3)
    rotation = values if len(values) == 3 else fields.rotation(name)
    return pose_matrix(rotation, fields.numbers(translation, 3))


def _projection(fields: CalibrationFile, number: int) -> np.ndarray | None:
    if name := _find(fields, _PROJECTION, number):
        return fields.camera_matrix(name, 4)
    return _projection_from_q(fields, number) if fields.find("Q") else None


def _projection_from_q(fields: CalibrationFile, number: int) -> np.ndarray:
    q = fields.matrix("Q", 4, 4)
    if not np.allclose(q[:, :2], np.eye(4, 2)) or np.isclose(q[3, 2], 0):
        raise fields.error("has a Q that is not of stereoRectify's form. Save P1 and P2 instead.")
    # Q has one form for both kinds of rig, so only T tells a vertical one.
    translation = fields.find(*_TRANSLATION)
    axis = np.abs(fields.numbers(translation, 3)[:2]).argmax() if translation else 0
    position = np.zeros(2)
    position[axis] = 0 if number == 1 else 1 / q[3, 2]
    matrix = camera_matrix(q[2, 3], q[2, 3], *(q[3, 3] * position - q[:2, 3]))
    return projection_matrix(fields.checked_camera_matrix("Q", matrix), *position)


# Lengths are in whatever unit the chessboard's squares were given.
FORMAT = Format("OpenCV", None, _recognises, _read_camera, lambda _: tuple(_SIDES))
