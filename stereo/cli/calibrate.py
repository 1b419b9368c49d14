"""`stereo calibrate`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereo.cli.console import echo, print_table
from stereo.cli.input_options import InputCommand, input_options
from stereo.cli.options import heading, length_option, path_option
from stereo.cli.scoring import refuse_options
from stereo.geometry import LENS_MODELS
from stereo.io.files import check_outputs, unused_names, write_files

if TYPE_CHECKING:
    from stereo.geometry.boards import Board
    from stereo.geometry.boards.fitting import Fit
    from stereo.geometry.boards.result import BoardCalibration
    from stereo.geometry.boards.views import Collection

_log = logging.getLogger(__name__)

# The table of depth resolutions has so many round distances, from so many baselines on.
_ROWS, _NEAREST = 5, 4
_DISTANCES = [step * 10.0**power for power in range(-3, 4) for step in (1, 2, 5)]


@click.command("calibrate", cls=InputCommand)
@input_options
@heading("Board")
@click.option(
    "--board",
    required=True,
    metavar="COLUMNSxROWS",
    help="A chessboard's inner corners (9x6, if it has 10 x 7 squares), a ChArUco's squares, an "
    "AprilGrid's tags or a grid's circles.",
)
@length_option(
    "--square",
    required=True,
    help="A square's or a tag's side as printed, such as 25mm; for circles, from centre to centre.",
)
@length_option(
    "--marker", help="A marker's side, which makes the board a ChArUco. Its dictionary is found."
)
@path_option("--write-board", help="Only write the board, to print: .pdf or .png.")
@heading("Calibration")
@click.option(
    "--lens",
    type=click.Choice(list(LENS_MODELS)),
    metavar="MODEL",
    help="five-coefficient, rational, fisheye, or pinhole for the better of the first two.  "
    "[default: the best on views left out of the fit]",
)
@path_option(
    "--out",
    help="The calibration: .yaml, .xml or .json, which cv2.FileStorage reads too.  "
    "[default: rig.yaml, in the current folder]",
)
@path_option(
    "--preview",
    help="A picture of the coverage and a rectified pair: .png or .jpg.  [default: OUT-views.png]",
)
@path_option(
    "--camera-info", help="A folder for left.yaml and right.yaml, which ROS's camera drivers load."
)
def command(write_board: Path | None, **options: Any) -> None:
    """Calibrate a rig from views of a board.

    Photograph a flat board about 15 times with both cameras: in the middle and in each corner of
    the image, tilted another way each time. A chessboard or a grid of circles must be whole in both
    images; a ChArUco or an AprilGrid may be cut off. With live cameras, Ctrl-C starts the fit.
    `stereo predict --calib` reads the result. An RMS under 0.5 px is usual, and matching wants rows
    within 0.3 px.

    \b
    Examples:
      stereo calibrate --board 9x6 --square 25mm --write-board board.pdf
      stereo calibrate --left cam0 --right cam1 --board 9x6 --square 25mm --out rig.yaml
      stereo calibrate --side-by-side boards.mp4 --board 11x8 --square 24mm --marker 18mm
    """
    from stereo.geometry.boards import Board
    from stereo.geometry.boards.drawing import encode_board

    board = Board.checked(*(options.pop(name) for name in ("board", "square", "marker")))
    if not write_board:
        _calibrate_rig(board, options)
        return
    refuse_options(list(options), "does not go with --write-board")
    content, page = encode_board(write_board, board)
    write_files({write_board: content})
    advice = "Print it at 100 %, fix it to something flat, and measure the squares."
    echo(f"Wrote {write_board}, for paper of {page}. {advice}", err=True)


def _calibrate_rig(board: "Board", options: dict[str, Any]) -> None:
    from stereo.calibrating import NEEDS, calibrate_collection, collect_views
    from stereo.cli.inputs import take_inputs
    from stereo.geometry.boards import drawing, result
    from stereo.io.images import encode_image
    from stereo.io.preview import check_preview_path
    from stereo.sequences.inputs import no_sequence

    inputs = take_inputs(options)
    if not inputs.is_sequence:
        raise no_sequence(inputs.sources[0], NEEDS)
    frames = inputs.frames()
    out = options["out"] or unused_names("rig", ".yaml")[0]
    result.check_calibration_path(out)
    preview = options["preview"] or unused_names(str(out.with_suffix("")), "-views.png")[0]
    check_preview_path(preview)
    folder = options["camera_info"]
    for_ros = [folder / "left.yaml", folder / "right.yaml"] if folder else []
    check_outputs([out, preview, *for_ros], [*frames.files, *inputs.masks])

    collection = collect_views(board, inputs, frames)
    calibration, fit = calibrate_collection(collection, options["lens"])
    _report(calibration, fit, collection)

    picture = drawing.draw_calibration(calibration, collection.views)
    contents = {
        out: result.encode_opencv(calibration, out),
        preview: encode_image(preview.suffix.lower(), picture),
    }
    contents |= zip(for_ros, result.encode_camera_infos(calibration), strict=False)
    write_files(contents)
    for path in contents:
        echo(f"Wrote {path}", err=True)


def _report(calibration: "BoardCalibration", fit: "Fit", collection: "Collection") -> None:
    used, corners = len(collection.views), sum(len(view.points) for view in collection.views)
    views = f"{used} of {used + len(collection.dropped)}, with {corners:,} corners"
    outlying = f"; outlying corners: {fit.dropped_corners:,}" if fit.dropped_corners else ""
    held_out = ", ".join(f"{name} {error:.3f}" for name, error in fit.held_out.items())
    lines, (width, height) = "Columns" if calibration.vertical else "Rows", calibration.size
    figures = [
        ("Board", str(collection.finder)),
        ("Views", views + outlying),
        *(("Dropped", line) for line in collection.describe_dropped()),
        ("Lens", f"{calibration.lens}; RMS in px on views left out: {held_out}"),
        ("RMS", f"{calibration.rms:.3f} px"),
        (lines, f"off by {calibration.row_error:.3f} px on average after rectification"),
        ("Focal", f"{calibration.focal:.1f} px, for images of {width} x {height}"),
        ("View", calibration.describe_view("stereo predict ")),
        ("Baseline", f"{1000 * calibration.baseline:.2f} mm{', vertical' * calibration.vertical}"),
    ]
    for name, figure in figures:
        echo(f"{name:<10}{figure}")

    rows = [("Distance", "Disparity", "Depth resolution, for 1 px")]
    for distance in [each for each in _DISTANCES if each >= _NEAREST * calibration.baseline][
        :_ROWS
    ]:
        disparity = calibration.disparity_at(distance)
        millimetres = 1000 * distance / (disparity + calibration.doffs)
        rows.append((f"{distance:g} m", f"{disparity:.1f} px", f"{millimetres:,.1f} mm"))
    print_table(rows)
    for warning in calibration.warnings:
        _log.warning("%s", warning)
