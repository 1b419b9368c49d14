"""Calibrating: find the board in each frame, fit the rig, and judge the result."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from stereo._utils.concurrency import map_ahead, stop_requests
from stereo._utils.progress import tracked
from stereo._utils.spelling import how_to_exchange, option
from stereo.errors import InputError
from stereo.geometry import LENS_MODELS, MODEL_NAMES
from stereo.geometry.boards import Board
from stereo.geometry.boards.fitting import ASK_FOR_TILT, Fit, fit_rig, tilts
from stereo.geometry.boards.lenses import Rig
from stereo.geometry.boards.result import BoardCalibration
from stereo.geometry.boards.views import BoardView, Collection, read_greys
from stereo.geometry.cameras import Size, position_of
from stereo.geometry.rectification import RectifiedCamera, undistort
from stereo.io.files import AnyPath
from stereo.io.images import Image, as_image, check_same_size
from stereo.sequences.frames import Frame, Frames
from stereo.sequences.inputs import Inputs, frames_of
from stereo.sequences.live import LiveFrames

_log = logging.getLogger(__name__)

NEEDS = "Calibrating takes about 15 views of the board"
_MOST_FRAMES = 200
_MOST_READERS = 4
_LEAST_BASELINE = 0.02  # Of a square.
_LARGE_RMS = 1e-3  # Of the image's width, but at least a pixel.
_ADVISED_VIEWS = 10
_ADVISED_TILT = 25  # Degrees between the views that differ most.
_SMALL_BOARD = 0.25  # Of the image's shorter side.
_ZONE_BORDERS = 0.25, 0.75
_ZONES = (
    *("top left", "top", "top right"),
    *("left", "middle", "right"),
    *("bottom left", "bottom", "bottom right"),
)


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
    _collect(collection, frames, _read)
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


def collect_views(board: Board, inputs: Inputs, frames: Frames) -> Collection:
    """From the command's inputs: a recording, or live cameras until Ctrl-C."""
    collection = Collection(board)
    if not isinstance(frames, LiveFrames):
        if inputs.bag and inputs.bag.is_rectified:
            _log.warning("These topics seem to be rectified. If there is image_raw, take that.")
        sampled, count = sample(frames, frames.expected_count)
        _collect(collection, tracked(sampled, "Finding the board", count), inputs.views)
        return collection

    _log.info("Hold the board still at one place and tilt after another. Ctrl-C then calibrates.")
    with frames.connected(), stop_requests() as interrupted:
        for number, frame in enumerate(frames.until(interrupted.is_set)):
            before = len(collection.views)
            collection.add(str(number), read_greys(partial(inputs.views, frame)))
            if len(collection.views) > before:
                _log.info("View %d.", len(collection.views))
    return collection


def _collect(
    collection: Collection, frames: Iterable[Frame], views: Callable[[Frame], Iterable[np.ndarray]]
) -> None:
    """Add the frames in order. Other threads decode the next ones, which takes as long."""

    def read(frame: Frame) -> tuple[str, list[np.ndarray] | str]:
        return frame.name, read_greys(partial(views, frame))

    for name, greys in map_ahead(read, frames, min(os.cpu_count() or 1, _MOST_READERS)):
        collection.add(name, greys)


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
    tolerance = max(_LARGE_RMS * collection.size[0], 1)
    if mismatch and (len(collection.views) < count or fit.rms > tolerance):
        raise InputError(mismatch)
    _check_order(position_of(fit.rig.pose), collection.board)
    warnings = [*_advice(fit, collection, tolerance), *filter(None, [mismatch])]
    return BoardCalibration(fit, collection, warnings), fit


def _advice(fit: Fit, collection: Collection, tolerance: float) -> Iterator[str]:
    """What is doubtful, and what to photograph next. `tolerance` is for errors in pixels."""
    views, size = collection.views, collection.size
    if fit.rms > tolerance:
        yield (
            "The corners fit badly. Check that the board is flat and its squares are square, that "
            f"it stood still, that the focus is fixed, and that {option('lens')} suits the camera."
        )
    elif fit.held_out[fit.model] > tolerance:
        yield (
            f"Views that are left out of the fit are {fit.held_out[fit.model]:.1f} px off, so the "
            "lens is not pinned down. Photograph more, above all at the image's edges."
        )
    if len(views) < _ADVISED_VIEWS:
        yield (
            f"{len(views)} views are few. Photograph at least {_ADVISED_VIEWS - len(views)} more, "
            "each at another place and tilt."
        )
    axes = ("sideways", "to the left and to the right"), ("vertically", "up and down")
    for tilt, (axis, ways) in zip(tilts(fit.rig.boards), axes, strict=True):
        if tilt < _ADVISED_TILT:
            yield (
                f"The views are too alike: {axis}, the board's tilts span {tilt:.0f} degrees. "
                f"{ASK_FOR_TILT} {ways}."
            )
    if bare := _bare_zones(views, fit.rig, size):
        yield (
            "The lens's distortion is a guess where the board never was. Photograph it in these "
            f"parts of the image: {', '.join(bare)}."
        )
    if max(np.ptp(view.pixels[0], axis=0).max() for view in views) < _SMALL_BOARD * min(size):
        yield "The board is small in every view. Photograph it nearer, or print a larger one."


def _bare_zones(views: list[BoardView], rig: Rig, size: Size) -> list[str]:
    """Of either undistorted image: a fisheye's raw one has corners that no board can reach."""
    counts = []
    for lens, raw in zip(rig.lenses, np.hstack([view.pixels for view in views]), strict=True):
        pixels = undistort(lens, raw, RectifiedCamera(np.eye(3), lens.matrix))
        columns, rows = np.digitize(pixels / size, _ZONE_BORDERS).T
        counts.append(np.bincount(3 * rows + columns, minlength=len(_ZONES)))
    return [name for name, count in zip(_ZONES, np.min(counts, axis=0), strict=True) if count == 0]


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
