"""Finding the boards with markers, which may be cut off: ChArUcos and Kalibr's AprilGrids.

The markers tell the dictionary and the layout, so a board that is misstated can be named.
"""

import math
from collections import Counter
from functools import partial
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np

from stereo._utils.spelling import option
from stereo.geometry.boards import (
    NOTHING,
    SEARCHED_SIDE,
    Board,
    Corners,
    Finder,
    in_full,
    refined,
    shrunk,
    spacings,
)
from stereo.io.opencv import cv2, silenced

# The smaller dictionaries of a family are the first markers of its largest.
_FAMILIES = (
    *(f"{bits}X{bits}_1000" for bits in (4, 5, 6, 7)),
    *("ARUCO_ORIGINAL", "ARUCO_MIP_36h12"),
    *(f"APRILTAG_{kind}" for kind in ("36h11", "36h10", "25h9", "16h5")),
)
_FAMILY_SIZES = 50, 100, 250, 1000
_LEAST_MARKERS = 4
_LEAST_NEIGHBOURS = 6  # Pairs of tags that stand side by side.
_LEAST_AGREEMENT = 0.85  # The share of neighbouring markers that must fit the layout.
_MOST_COLUMNS = 100
_FEW_STEPS = cv2.TERM_CRITERIA_COUNT, 5, 0
_UNIT_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]], np.float32)


class _Layout(NamedTuple):
    columns: int
    is_legacy: bool
    """The first square holds a marker, as OpenCV before 4.6 drew boards of even height."""

    def squares(self, ids: np.ndarray) -> np.ndarray:
        """(N, 2): the column and row of each marker. Two rows hold `columns` markers."""
        pair, index = np.divmod(ids, self.columns)
        in_first = (self.columns + self.is_legacy) // 2
        is_second = index >= in_first
        x = 2 * (index - is_second * in_first) + (is_second == self.is_legacy)
        return np.column_stack([x, 2 * pair + is_second])

    def agrees(self, steps: np.ndarray) -> np.ndarray:
        """Which of `_diagonal_steps` fit this layout."""
        return (self.squares(steps[:, 1]) - self.squares(steps[:, 0]) == steps[:, 2:]).all(axis=1)


class Markers(NamedTuple):
    """The kind of markers that an image shows."""

    family: str
    is_negative: bool = False
    """Black and white are exchanged, as on boards that are engraved or lit from behind."""
    is_grid: bool = False
    """They stand side by side, with no chessboard between them."""


MARKER_GRID = (
    "The board is a grid of markers. Of those only Kalibr's AprilGrid can be used, which has a "
    "small square at each corner of its tags. Else take a chessboard or a ChArUco."
)


class CharucoFinder(Finder):
    """Learns the kind of markers from the first images, and their layout from all."""

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        assert board.marker
        self._ratio = board.marker / board.square
        self._kinds: Counter[Markers] = Counter()
        self._steps = np.empty((0, 4), int)

    def __str__(self) -> str:
        family, is_negative, _ = self._kind()
        negative = " in negative" if is_negative else ""
        return f"{self.board}{negative}, DICT_{smallest_dictionary(family, self.board)}"

    def find(self, grey: np.ndarray) -> Corners | None:
        if max(self._kinds.values(), default=0) < 2 and (kind := find_markers(grey)):
            self._kinds[kind] += 1
        family, is_negative, is_grid = self._kind()
        if not self._kinds or is_grid:
            return None
        grey = 255 - grey if is_negative else grey
        outlines, ids = _detect_markers(grey, family)
        steps = _diagonal_steps(outlines, ids, self._ratio)
        if len(steps) == 0:
            return None
        self._steps = np.unique(np.vstack([self._steps, steps]), axis=0)
        layout = self._stated_layout()
        if layout.agrees(steps).mean() < _LEAST_AGREEMENT:
            return None
        pattern = opencv_board(self.board, family, layout.is_legacy)
        pixels, corner_ids, *_ = cv2.aruco.CharucoDetector(pattern).detectBoard(
            grey, None, None, list(outlines[:, None]), ids[:, None]
        )
        if corner_ids is None:
            return None
        # OpenCV 4.10 puts pixel centres at halves here, and at whole numbers in cornerSubPix.
        refined = cv2.cornerSubPix(grey, pixels.copy(), (3, 3), (-1, -1), _FEW_STEPS)
        offset = np.float32(0.5 * (np.median(pixels - refined) > 0.25))
        return Corners(corner_ids.ravel(), pixels.reshape(-1, 2) - offset)

    def mismatch(self) -> str | None:
        if self._kind().is_grid:
            return MARKER_GRID
        if len(self._steps) == 0:
            if self._kinds:
                return f"The markers are not as {option('marker')} and {option('square')} say."
            return (
                f"No image shows ArUco markers. For a plain chessboard, leave out "
                f"{option('marker')} and let {option('board')} count its inner corners."
            )
        others = starmap(_Layout, product(range(2, _MOST_COLUMNS + 1), (False, True)))
        layout = max(self._stated_layout(), *others, key=lambda one: one.agrees(self._steps).sum())
        seen = self._steps[layout.agrees(self._steps), :2].ravel()
        rows = int(layout.squares(seen)[:, 1].max(initial=0)) + 1
        rows += layout.is_legacy and rows % 2
        if layout == self._stated_layout() and rows <= self.board.rows:
            return None
        return (
            f"The ChArUco board has {layout.columns} columns and at least {rows} rows of squares, "
            f"not {self.board.columns} x {self.board.rows}. Count its squares, and give them "
            f"as in {option('board', f'{layout.columns}x{rows}')}."
        )

    def _kind(self) -> Markers:
        return max(self._kinds, key=self._kinds.__getitem__, default=Markers(_FAMILIES[0]))

    def _stated_layout(self) -> _Layout:
        kinds = (False,) if self.board.rows % 2 else (False, True)
        layouts = (_Layout(self.board.columns, is_legacy) for is_legacy in kinds)
        return max(layouts, key=lambda layout: layout.agrees(self._steps).sum())


class AprilGridFinder(Finder):
    """Its tags are numbered row by row, and small squares touch their corners.

    `--square` is a tag's side. The gap between the tags is measured in the images.
    """

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._is_negative: bool | None = None
        self._columns: Counter[int] = Counter()
        self._highest = 0
        self._pitches: list[float] = []

    def __str__(self) -> str:
        board, negative = self.board, " in negative" if self._is_negative else ""
        size = f"{board.columns} x {board.rows} tags of {1000 * board.square:g} mm"
        return f"AprilGrid of {size}{negative}, with gaps of {self._pitch() - 1:.3f} tags"

    @property
    def points(self) -> np.ndarray:
        row, column, corner = np.indices((self.board.rows, self.board.columns, 4)).reshape(3, -1)
        x, y = column * self._pitch() + corner % 2, row * self._pitch() + corner // 2
        return (np.column_stack([x, y, 0 * x]) * self.board.square).astype(np.float32)

    def find(self, grey: np.ndarray) -> Corners | None:
        self.seen = NOTHING
        # Black and white may be exchanged. The first image that shows tags settles that.
        kinds = (False, True) if self._is_negative is None else (self._is_negative,)
        found = {negative: _detect_tags(255 - grey if negative else grey) for negative in kinds}
        is_negative = max(found, key=lambda negative: len(found[negative][1]))
        outlines, ids = found[is_negative]
        offsets = _marker_offsets(outlines)
        first, second = np.nonzero(_side_by_side(offsets) & (ids[:, None] < ids))
        steps, directions = ids[second] - ids[first], offsets[first, second]
        in_row = steps == 1
        if len(steps) < _LEAST_NEIGHBOURS or in_row.all() or not in_row.any():
            return None
        self.seen, self._is_negative = outlines.mean(axis=1), is_negative
        columns = int(np.bincount(steps[~in_row]).argmax())
        self._columns[columns] += 1
        self._highest = max(self._highest, int(ids[second].max()))
        if columns != self.board.columns or self.mismatch():
            return None

        # Generators turn the tags differently, so the numbering tells which corner is which.
        x, y = (
            _UNIT_SQUARE @ np.median(directions[part], axis=0) > 0 for part in (in_row, ~in_row)
        )
        in_order = outlines[:, np.argsort(2 * y + x)]
        outlines = refined(grey, in_order.reshape(-1, 2)).reshape(-1, 4, 2)
        in_line = np.where(in_row[:, None, None], [[0, 1], [2, 3]], [[0, 2], [1, 3]])
        edges = [outlines[tags[:, None, None], in_line] for tags in (first, second)]
        self._pitches += _pitches(np.concatenate(edges, axis=2).reshape(-1, 4, 2)).tolist()
        has_neighbour = np.union1d(first, second)  # A lone tag may be another board's.
        corner_ids = (4 * ids[has_neighbour, None] + np.arange(4)).ravel()
        pixels = outlines[has_neighbour].reshape(-1, 2)
        is_corner = _is_saddle(grey, pixels)
        return Corners(corner_ids[is_corner], pixels[is_corner]) if is_corner.sum() > 3 else None

    def mismatch(self) -> str | None:
        if not self._columns:
            return None
        columns = max(self._columns, key=self._columns.__getitem__)
        rows = self._highest // columns + 1
        if self.board.marker:
            fault = f", not a ChArUco. Leave out {option('marker')}, and give"
        elif columns != self.board.columns or rows > self.board.rows:
            fault = f", not {self.board.columns} x {self.board.rows}. Give"
        else:
            return None
        return (
            f"The board is an AprilGrid with {columns} columns and at least {rows} rows of tags"
            f"{fault} {option('board', f'{columns}x{rows}')}, with a tag's side as "
            f"{option('square')}."
        )

    def _pitch(self) -> float:
        """From one tag to the next, in sides of a tag."""
        return float(np.median(self._pitches))


def find_markers(grey: np.ndarray) -> Markers | None:
    """The family of which the image shows the most, if it shows any."""
    for is_negative in (False, True):
        found = {f: _detect_markers(255 - grey if is_negative else grey, f) for f in _FAMILIES}
        family = max(found, key=lambda family: len(set(found[family][1])))
        outlines, ids = found[family]
        if len(set(ids)) >= _LEAST_MARKERS:
            has_neighbour = _side_by_side(_marker_offsets(outlines)).any(axis=1)
            return Markers(family, is_negative, is_grid=bool(has_neighbour.mean() > 0.5))
    return None


def smallest_dictionary(family: str, board: Board) -> str:
    size = next((n for n in _FAMILY_SIZES if n >= board.columns * board.rows // 2), 1000)
    return family.replace("_1000", f"_{size}")


def opencv_board(board: Board, family: str, is_legacy: bool = False) -> Any:
    assert board.marker
    size = board.columns, board.rows
    with silenced():  # It would warn of large markers anew for each image.
        pattern = cv2.aruco.CharucoBoard(size, board.square, board.marker, _dictionary(family))
    pattern.setLegacyPattern(is_legacy)
    return pattern


def _dictionary(name: str) -> Any:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{name}"))


def _detect_markers(
    grey: np.ndarray, family: str, border: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Their outlines (N, 4, 2) and ids (N,). `border` is the black frame's width, in bits."""
    settings = cv2.aruco.DetectorParameters()
    settings.markerBorderBits = border
    # A whole factor shrinks fastest. The outlines need not be exact: corners are refined later.
    factor = math.ceil(max(grey.shape) / (2 * SEARCHED_SIDE))
    small = cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    outlines, ids, _ = cv2.aruco.ArucoDetector(_dictionary(family), settings).detectMarkers(small)
    ids = np.array([] if ids is None else ids, np.int32).ravel()
    return in_full(np.reshape(outlines, (-1, 4, 2)), small, grey), ids


def _marker_offsets(outlines: np.ndarray) -> np.ndarray:
    """(N, N, 2): where each marker sees each other one, along its own axes and in its own sides."""
    middles = outlines.mean(axis=1)
    # Affine, since perspective from so small an outline is wild a square away.
    return (middles - middles[:, None]) @ np.linalg.pinv(_UNIT_SQUARE.T @ outlines)


def _side_by_side(offsets: np.ndarray) -> np.ndarray:
    """Which markers have less than a marker's width between their edges. A ChArUco has more."""
    lengths = np.sort(np.abs(offsets), axis=2)
    return (lengths[..., 0] < 0.3) & (lengths[..., 1] > 0.9) & (lengths[..., 1] < 1.9)


def _diagonal_steps(outlines: np.ndarray, ids: np.ndarray, ratio: float) -> np.ndarray:
    """(N, 4): the ids of two markers whose squares touch, and the step in x and y between them."""
    steps = (_marker_offsets(outlines) * ratio).round().astype(int)
    first, second = np.nonzero((np.abs(steps) == 1).all(axis=2))
    return np.column_stack([ids[first], ids[second], steps[first, second]])


def _detect_tags(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their outlines (N, 4, 2), to a pixel or two, and their ids."""
    small = shrunk(grey)
    if (zoom := SEARCHED_SIDE / max(small.shape)) > 1:  # So that thinning spares the tags' bits.
        small = cv2.resize(small, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    # OpenCV takes a tag and the squares at its corners for one shape, until black is thinned.
    found = {}
    for thinning in (0, 1, 2):
        image = cv2.dilate(small, np.ones((2 * thinning + 1,) * 2, np.uint8))
        found[thinning] = _detect_markers(image, "APRILTAG_36h11", border=2)
    thinning = max(found, key=lambda thinning: len(found[thinning][1]))
    outlines, ids = found[thinning]
    # Back out to the true edge, which is half a pixel beyond the outermost black pixels' centres.
    outwards = outlines - outlines.mean(axis=1, keepdims=True)
    outlines = outlines + (thinning + 0.5) * outwards / np.abs(outwards).max(axis=2, keepdims=True)
    return in_full(outlines, small, grey), ids


def _is_saddle(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Where two black squares touch, the image is the same when it is turned upside down."""
    side = 2 * max(round(np.median(spacings(pixels)) / 4), 2) + 1
    cut = partial(cv2.getRectSubPix, grey, (side, side), patchType=cv2.CV_32F)
    patches = np.array([cut(pixel).ravel() for pixel in pixels.tolist()])
    return (patches - patches[:, ::-1]).std(axis=1) < 0.6 * patches.std(axis=1)


def _pitches(lines: np.ndarray) -> np.ndarray:
    """From the corners (N, 4, 2) along an edge of two neighbouring tags.

    They lie at 0, 1, p and p + 1, so their cross-ratio is p^2 from any point of view.
    """
    a, b, c, d = lines.transpose(1, 0, 2)
    ac, bd, ab, cd = (np.linalg.norm(v, axis=1) for v in (c - a, d - b, b - a, d - c))
    return np.sqrt(ac * bd / np.maximum(ab * cd, 1e-6))
