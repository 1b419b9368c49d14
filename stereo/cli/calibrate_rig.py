"""The work of `stereo calibrate`: collect views from a recording or cameras, fit, and report."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stereo._utils.interrupts import stop_requests
from stereo.boards.advice import describe_dropped
from stereo.boards.board import Board
from stereo.boards.drawing import draw_calibration
from stereo.boards.fitting import Fit
from stereo.boards.result import BoardCalibration, check_calibration_path
from stereo.boards.run import NEEDS, calibrate_collection, sample
from stereo.boards.views import Collection
from stereo.cli.console import echo, print_table, track
from stereo.cli.input_options import take_inputs
from stereo.io.files import check_outputs, unused_names, write_files
from stereo.io.images import describe_size, encode_image
from stereo.io.preview import check_preview_path
from stereo.sequences.frames import Frames
from stereo.sequences.inputs import Inputs, no_sequence
from stereo.sequences.live import LiveFrames

_log = logging.getLogger(__name__)

_DISTANCES = np.outer(10.0 ** np.arange(-3, 4), (1, 2, 5)).ravel()
_NEAREST = 4  # Baselines.
_ROWS = 5


def calibrate_rig(
    board: Board,
    lens: str | None,
    out: Path | None,
    preview: Path | None,
    camera_info: Path | None,
    **options: Any,
) -> None:
    inputs = take_inputs(options)
    if not inputs.is_sequence:
        raise no_sequence(inputs.sources[0], NEEDS)
    frames = inputs.frames()
    out = out or unused_names("rig", ".yaml")[0]
    check_calibration_path(out)
    preview = preview or unused_names(str(out.with_suffix("")), "-views.png")[0]
    check_preview_path(preview)
    for_ros = [camera_info / f"{side}.yaml" for side in ("left", "right")] if camera_info else []
    check_outputs([out, preview, *for_ros], [*frames.files, *inputs.masks])

    collection = _collect_views(board, inputs, frames)
    calibration, fit = calibrate_collection(collection, lens)
    _report(calibration, fit, collection)

    drawing = draw_calibration(calibration, collection.views)
    contents = {
        out: calibration._encode(out),
        preview: encode_image(preview.suffix.lower(), drawing),
    }
    contents |= zip(for_ros, calibration._encode_camera_info(), strict=False)
    write_files(contents)
    for path in contents:
        echo(f"Wrote {path}", err=True)


def _collect_views(board: Board, inputs: Inputs, frames: Frames) -> Collection:
    collection = Collection(board)
    if isinstance(frames, LiveFrames):
        _collect_live(collection, inputs, frames)
        return collection
    if inputs.bag and inputs.bag.is_rectified:
        _log.warning("These topics seem to be rectified already. If there is image_raw, take that.")
    sampled, count = sample(frames, frames.expected_count)
    for frame in track(sampled, "Finding the board", count or None):
        collection.add(frame.name, partial(inputs.views, frame))
    return collection


def _collect_live(collection: Collection, inputs: Inputs, frames: LiveFrames) -> None:
    _log.info("Hold the board still at one place and tilt after another. Ctrl-C then calibrates.")
    told = 0
    with frames.connected(), stop_requests() as interrupted:
        for number, frame in enumerate(frames.until(interrupted.is_set)):
            collection.add(str(number), partial(inputs.views, frame))
            if len(collection.views) > told:
                told = len(collection.views)
                _log.info("View %d.", told)


def _report(calibration: BoardCalibration, fit: Fit, collection: Collection) -> None:
    used, corners = len(collection.views), sum(len(view.points) for view in collection.views)
    outlying = f", and {fit.dropped_corners:,} left out as outliers" if fit.dropped_corners else ""
    held_out = ", ".join(f"{name} {error:.3f}" for name, error in fit.held_out.items())
    lines = "columns" if calibration.vertical else "rows"
    figures = [
        ("Board", str(collection.finder)),
        (
            "Views",
            f"{used} of {used + len(collection.dropped)}, with {corners:,} corners{outlying}",
        ),
        *(("Dropped", line) for line in describe_dropped(collection.dropped)),
        ("Lens", f"{calibration.lens}; RMS in px on views left out: {held_out}"),
        ("RMS", f"{calibration.rms:.3f} px"),
        (
            lines.capitalize(),
            f"off by {calibration.row_error:.3f} px on average after rectification",
        ),
        ("Focal", f"{calibration.focal:.1f} px, for images of {describe_size(calibration.size)}"),
        ("View", calibration.describe_view()),
        ("Baseline", f"{1000 * calibration.baseline:.2f} mm{', vertical' * calibration.vertical}"),
    ]
    for name, figure in figures:
        echo(f"{name:<10}{figure}")

    rows = [("Distance", "Disparity", "Depth resolution, for 1 px")]
    for distance in _DISTANCES[_NEAREST * calibration.baseline <= _DISTANCES][:_ROWS]:
        disparity = calibration.disparity_at(distance)
        millimetres = 1000 * distance / (disparity + calibration.doffs)
        rows.append((f"{distance:g} m", f"{disparity:.1f} px", f"{millimetres:,.1f} mm"))
    print_table(rows)
    for warning in calibration.warnings:
        _log.warning("%s", warning)
