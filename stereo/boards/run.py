"""Calibrating: find the board in each frame, fit the rig, and judge the result."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from stereo._utils.spelling import how_to_exchange, option
from stereo.boards import LENS_MODELS, MODEL_NAMES
from stereo.boards.advice import advise
from stereo.boards.board import Board
from stereo.boards.fitting import Fit, fit_rig, rms
from stereo.boards.result import BoardCalibration
from stereo.boards.views import Collection
from stereo.errors import InputError
from stereo.geometry.cameras import position_of
from stereo.io.files import AnyPath
from stereo.io.images import Image, as_image, check_same_size
from stereo.sequences.frames import Frame
from stereo.sequences.inputs import frames_of

_log = logging.getLogger(__name__)

NEEDS = "Calibrating takes about 15 views of the board"
_MOST_FRAMES = 200
_LEAST_BASELINE = 0.02  # Of a square.
_LARGE_RMS = 1e-3  # Of the image's width, but at least a pixel.


def calibrate(
    left: AnyPath | Sequence[Image],
    right: AnyPath | Sequence[Image],
    *,
    board: str | tuple[int, int],
    square: float,
    marker: float | None = None,
    lens: str | None = None,
    sync_tolerance: float | None = None,
) -> BoardCalibration:
    """Calibrate a rig from raw views of a board. The result is a `Calibration` that can be saved.

    Args:
        left, right: two folders, globs or videos; or two lists of paths or arrays, in step.
        board: columns and rows, of a chessboard's inner corners, of a ChArUco's squares, or of
            the tags of an AprilGrid or the circles of a grid, which are recognised.
        square: a square's or a tag's side, or the distance between circles, in metres.
        marker: a marker's side in metres, which makes the board a ChArUco.
        lens: five-coefficient, rational, fisheye, or pinhole for the better of the first two.
            By default the model that predicts best.
        sync_tolerance: the seconds by which partners' time stamps may differ; by default 0.003.
    """
    if lens not in (None, *LENS_MODELS):
        raise InputError(f"lens must be one of {', '.join(LENS_MODELS)}, not {lens!r}.")
    collection = Collection(Board.checked(board, square, marker))
    frames, _ = sample(*frames_of(left, right, NEEDS, sync_tolerance))
    for frame in frames:
        collection.add(frame.name, partial(_read, frame))
    calibration, _ = calibrate_collection(collection, lens)
    for warning in calibration.warnings:
        _log.warning("%s", warning)
    return calibration


def sample(frames: Iterable[Frame], count: int) -> tuple[Iterable[Frame], int]:
    """Evenly spaced frames of a long recording, and about how many they are."""
    step = max(-(-count // _MOST_FRAMES), 1)
    if step > 1:
        _log.info("Of %d frames, one in %d is looked at.", count, step)
    return islice(frames, 0, None, step), -(-count // step)


def calibrate_collection(collection: Collection, lens: str | None) -> tuple[BoardCalibration, Fit]:
    # A misstated board is the cause of whatever else goes wrong. If nothing does, it was harmless.
    mismatch, found = collection.finder.mismatch(), len(collection.views)
    if mismatch and 2 * collection.misses > found:
        raise InputError(mismatch)
    collection.finish()
    count = len(collection.views)
    try:
        fit = fit_rig(collection, LENS_MODELS[lens] if lens else MODEL_NAMES)
    except InputError as error:
        raise InputError(mismatch or str(error)) from error
    warnings = list(_warnings(fit, collection))
    if mismatch and (len(collection.views) < count or _is_rough(fit, collection)):
        raise InputError(mismatch)
    _check_order(position_of(fit.rig.pose), collection.board)
    warnings += filter(None, [mismatch])
    calibration = BoardCalibration(
        fit, collection.views, collection.size, collection.dropped, warnings
    )
    return calibration, fit


def _is_rough(fit: Fit, collection: Collection) -> bool:
    return rms(fit.rig.errors(collection.views)) > _roughness(collection)


def _roughness(collection: Collection) -> float:
    return max(_LARGE_RMS * collection.size[0], 1)


def _warnings(fit: Fit, collection: Collection) -> Iterator[str]:
    if _is_rough(fit, collection):
        yield (
            "The corners fit badly. Check that the board is flat and its squares are square, that "
            f"it stood still, that the focus is fixed, and that {option('lens')} suits the camera."
        )
    elif fit.held_out[fit.model] > _roughness(collection):
        yield (
            f"Views that are left out of the fit are {fit.held_out[fit.model]:.1f} px off, so the "
            "lens is not pinned down. Photograph more, above all at the image's edges."
        )
    yield from advise(collection.views, fit.rig, collection.size)


def _check_order(position: np.ndarray, board: Board) -> None:
    """`position` is the right camera's, in the left one's frame."""
    axis = int(np.abs(position).argmax())
    if abs(position[axis]) < _LEAST_BASELINE * board.square:
        raise InputError("Left and right are the same camera's images. Give the other one's too.")
    if axis == 2:
        raise InputError(
            "One camera is ahead of the other. Mount them side by side, or one above the other."
        )
    if position[axis] < 0:
        raise InputError(
            f"The cameras are swapped: the right one sits {-1000 * position[axis]:.1f} mm "
            f"{('to the left of', 'above')[axis]} the left one. {how_to_exchange()}."
        )


def _read(frame: Frame) -> list[np.ndarray]:
    left, right = map(as_image, frame.read())
    check_same_size({"the left image": left, "the right image": right})
    return [left, right]
