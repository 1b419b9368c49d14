"""`stereo calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereo.boards import LENS_MODELS
from stereo.cli.console import echo
from stereo.cli.geometry_options import parse_length
from stereo.cli.input_options import InputCommand, input_options
from stereo.cli.options import PATH
from stereo.cli.scoring import refuse_options
from stereo.cli.sections import heading

if TYPE_CHECKING:
    from stereo.boards.board import Board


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
@click.option(
    "--square",
    required=True,
    metavar="LENGTH",
    callback=parse_length,
    help="A square's or a tag's side as printed, such as 25mm; for circles, from centre to centre.",
)
@click.option(
    "--marker",
    metavar="LENGTH",
    callback=parse_length,
    help="A marker's side, which makes the board a ChArUco. Its dictionary is found.",
)
@click.option("--write-board", type=PATH, help="Only write the board, to print: .pdf or .png.")
@heading("Calibration")
@click.option(
    "--lens",
    type=click.Choice(list(LENS_MODELS)),
    metavar="MODEL",
    help="five-coefficient, rational, fisheye, or pinhole for the better of the first two.  "
    "[default: the best on views left out of the fit]",
)
@click.option(
    "--out",
    type=PATH,
    help="The calibration: .yaml, .xml or .json, which cv2.FileStorage reads too.  "
    "[default: rig.yaml, in the current folder]",
)
@click.option(
    "--preview",
    type=PATH,
    help="A picture of the coverage and a rectified pair: .png or .jpg.  [default: OUT-views.png]",
)
@click.option(
    "--camera-info",
    type=PATH,
    help="A folder for left.yaml and right.yaml, which ROS's camera drivers load.",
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
    from stereo.boards.board import Board

    board = Board.checked(*(options.pop(name) for name in ("board", "square", "marker")))
    if write_board:
        refuse_options(list(options), "does not go with --write-board")
        _write_board(write_board, board)
    else:
        from stereo.cli.calibrate_rig import calibrate_rig

        calibrate_rig(board, **options)


def _write_board(path: Path, board: "Board") -> None:
    from stereo.boards.drawing import encode_board
    from stereo.io.files import write_files

    content, page = encode_board(path, board)
    write_files({path: content})
    echo(
        f"Wrote {path}, for paper of {page}. Print it at 100 %, fix it to "
        "something flat, and measure the squares.",
        err=True,
    )
