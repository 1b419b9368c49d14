"""A board to print at its true size, and a picture to judge a calibration by."""

from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.geometry.boards import Board
from stereo.geometry.boards.markers import opencv_board, smallest_dictionary
from stereo.geometry.boards.views import BoardView
from stereo.geometry.calibration import Calibration
from stereo.geometry.cameras import Size, scaling_matrix
from stereo.geometry.rectification import Warp
from stereo.io.files import AnyPath, check_suffix
from stereo.io.images import as_rgb, colours_over_black, size_of
from stereo.io.opencv import cv2

_FAMILY, _FAMILY_SIZE = "4X4_1000", 1000
_MARGIN = 0.01  # Metres. Most printers leave less blank, and detection needs some.
_PAGES = {f"A{4 - n}": np.array([0.297, 0.21]) * 2 ** (n / 2) for n in range(5)}
_SMALLEST_SQUARE = 0.001
_PIXELS_ACROSS = 5000
_INCH = 0.0254

_CAPTION = 30  # The height of a caption, in pixels.
_LINES = 14
_COVERED, _YELLOW = np.array([0, 110, 60]), (255, 220, 0)


def encode_board(path: AnyPath, board: Board) -> tuple[bytes, str]:
    """A PDF or PNG file with the board amid the smallest page that holds it, and its name."""
    suffix = check_suffix(path, (".pdf", ".png"), "board")
    if board.square < _SMALLEST_SQUARE:
        raise InputError(f"A board to print needs a {option('square')} of at least 1 mm.")
    squares = np.add(board.grid, 1)
    name, page = _page(squares * board.square + 2 * _MARGIN)
    side = round(_PIXELS_ACROSS * board.square / page.max())
    per_metre = side / board.square

    pattern = Image.fromarray(_charuco(board, side) if board.marker else _chessboard(squares, side))
    width, height = (page * per_metre).round().astype(int).tolist()
    sheet = Image.new("L", (width, height), "white")
    x, y = (width - pattern.width) // 2, (height - pattern.height) // 2
    sheet.paste(pattern, (x, y))
    em = max(round(_MARGIN * per_metre / 4), 1)
    place = x, y + pattern.height + 2 * em
    ImageDraw.Draw(sheet).text(place, _caption(board), "black", ImageFont.load_default(em))

    content = BytesIO()
    bilevel = sheet.convert("1", dither=Image.Dither.NONE)
    bilevel.save(content, suffix[1:], dpi=(per_metre * _INCH,) * 2)
    return content.getvalue(), name


def _page(needed: np.ndarray) -> tuple[str, np.ndarray]:
    for name, landscape in _PAGES.items():
        page = landscape if needed[0] >= needed[1] else landscape[::-1]
        if (needed <= page).all():
            return name, page
    return "{:.0f} x {:.0f} mm".format(*1000 * needed), needed


def _chessboard(squares: np.ndarray, side: int) -> np.ndarray:
    is_white = np.indices(squares[::-1].tolist()).sum(axis=0) % 2
    return (255 * is_white).astype(np.uint8).repeat(side, axis=0).repeat(side, axis=1)


def _charuco(board: Board, side: int) -> np.ndarray:
    assert board.marker
    if board.columns * board.rows // 2 > _FAMILY_SIZE:
        raise InputError(f"A ChArUco board can have {2 * _FAMILY_SIZE} squares at most.")
    if not 0.5 <= board.marker / board.square <= 0.9:
        raise InputError(f"Choose a {option('marker')} of about three quarters of the square.")
    return opencv_board(board, _FAMILY).generateImage((board.columns * side, board.rows * side))


def _caption(board: Board) -> str:
    text = f"--board {board.columns}x{board.rows} --square {1000 * board.square:g}mm"
    if board.marker:
        text += f" --marker {1000 * board.marker:g}mm    DICT_{smallest_dictionary(_FAMILY, board)}"
    return text


def draw_calibration(calibration: Calibration, views: list[BoardView]) -> np.ndarray:
    """RGB: each camera's coverage, above the view with the largest board once it is rectified."""
    shown = max(views, key=lambda view: cv2.contourArea(cv2.convexHull(view.pixels[0])))
    size = size_of(shown.thumbnails[0])
    zoom = np.divide(size, calibration.size)
    scaling, panels = scaling_matrix(zoom), []
    for side, name in enumerate(("Left", "Right")):
        lens, view = calibration.warps[side].lens, calibration.warps[side].view
        lens = replace(lens, matrix=scaling @ lens.matrix)
        warp = Warp(lens, size, view._replace(matrix=scaling @ view.matrix), size)
        above = _coverage([each.pixels[side] * zoom for each in views], size)
        above = _captioned(above, f"{name}: the board in {len(views)} views; white is not covered")
        below = _with_lines(warp(shown.thumbnails[side]), calibration.vertical)
        panels.append(
            np.vstack([above, _captioned(below, f"{name}: view {shown.name}, rectified")])
        )
    gap = np.full((len(panels[0]), 8, 3), 255, np.uint8)
    return np.hstack([panels[0], gap, panels[1]])


def _coverage(corners: list[np.ndarray], size: Size) -> np.ndarray:
    """The more views cover a place, the darker it is."""
    layers = np.zeros(size[::-1])
    for pixels in corners:
        hull = cv2.convexHull(pixels.round().astype(np.int32))
        layers += cv2.fillConvexPoly(np.zeros(size[::-1], np.uint8), hull, [1])
    cover = 1 - 0.8 ** layers[..., None]
    picture = (255 * (1 - cover) + _COVERED * cover).astype(np.uint8)
    for x, y in np.vstack(corners).round().astype(int).tolist():
        cv2.circle(picture, (x, y), 1, (0, 0, 0), cv2.FILLED)
    return cv2.rectangle(picture, (0, 0), (size[0] - 1, size[1] - 1), (0, 0, 0))


def _with_lines(image: np.ndarray, vertical: bool) -> np.ndarray:
    picture = as_rgb(colours_over_black(image)).copy()
    lines = picture.swapaxes(0, 1) if vertical else picture
    lines[np.linspace(0, len(lines), _LINES, endpoint=False).astype(int)[1:]] = _YELLOW
    return picture


def _captioned(panel: np.ndarray, text: str) -> np.ndarray:
    strip = Image.new("RGB", (panel.shape[1], _CAPTION), "white")
    ImageDraw.Draw(strip).text((4, 6), text, "black", ImageFont.load_default(_CAPTION // 2 + 1))
    return np.vstack([np.asarray(strip), panel])
