"""Finding a ChArUco board's corners, and from its markers their dictionary and layout."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from stereo._utils.spelling import option
from stereo.boards.board import Board, Corners
from stereo.io.opencv import cv2, silenced

# The smaller dictionaries of a family are the first markers of its largest.
_FAMILIES = (
    *(f"{bits}X{bits}_1000" for bits in (4, 5, 6, 7)),
    *("ARUCO_ORIGINAL", "ARUCO_MIP_36h12"),
    *(f"APRILTAG_{kind}" for kind in ("36h11", "36h10", "25h9", "16h5")),
)
_FAMILY_SIZES = 50, 100, 250, 1000
_LEAST_MARKERS = 4
_LEAST_AGREEMENT = 0.85
_MOST_COLUMNS = 100
_FEW_STEPS = cv2.TERM_CRITERIA_COUNT, 5, 0
UNIT_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]], np.float32)


class Layout(NamedTuple):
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


class CharucoFinder:
    def __init__(self, board: Board) -> None:
        assert board.marker
        self._board, self._ratio = board, board.marker / board.square
        self.points, self.seen = board.points, np.empty((0, 2))
        self._kinds: Counter[Markers] = Counter()
        self._steps = np.empty((0, 4), int)

    def __str__(self) -> str:
        family, is_negative, _ = self._kind()
        negative = " in negative" if is_negative else ""
        return f"{self._board}{negative}, DICT_{smallest_dictionary(family, self._board)}"

    def find(self, grey: np.ndarray) -> Corners | None:
        if max(self._kinds.values(), default=0) < 2 and (kind := find_markers(grey)):
            self._kinds[kind] += 1
        family, is_negative, is_grid = self._kind()
        if not self._kinds or is_grid:
            return None
        grey = 255 - grey if is_negative else grey
        outlines, ids = detect_markers(grey, family)
        steps = _diagonal_steps(outlines, ids, self._ratio)
        if len(steps) == 0:
            return None
        self._steps = np.unique(np.vstack([self._steps, steps]), axis=0)
        layout = self._stated_layout()
        if layout.agrees(steps).mean() < _LEAST_AGREEMENT:
            return None
        pattern = opencv_board(self._board, family, layout.is_legacy)
        pixels, corner_ids, *_ = cv2.aruco.CharucoDetector(pattern).detectBoard(
            grey, None, None, list(outlines[:, None]), ids[:, None]
        )
        if corner_ids is None:
            return None
        # OpenCV 4.10 puts pixel centres at halves here, and at whole numbers in cornerSubPix.
        refined = cv2.cornerSubPix(grey, pixels.copy(), (3, 3), (-1, -1), _FEW_STEPS)
        offset = np.float32(0.5 * (np.median(pixels - refined) > 0.25))
        return Corners(corner_ids.ravel(), pixels.reshape(-1, 2) - offset)

    def partner(self, right: Corners, _left: Corners) -> Corners:
        return right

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
        others = (
            Layout(n, is_legacy) for n in range(2, _MOST_COLUMNS + 1) for is_legacy in (False, True)
        )
        layout = max(self._stated_layout(), *others, key=lambda one: one.agrees(self._steps).sum())
        seen = self._steps[layout.agrees(self._steps), :2].ravel()
        rows = int(layout.squares(seen)[:, 1].max(initial=0)) + 1
        rows += layout.is_legacy and rows % 2
        if layout == self._stated_layout() and rows <= self._board.rows:
            return None
        return (
            f"The ChArUco board has {layout.columns} columns and at least {rows} rows of squares, "
            f"not {self._board.columns} x {self._board.rows}. Count its squares, and give them "
            f"as in {option('board', f'{layout.columns}x{rows}')}."
        )

    def _kind(self) -> Markers:
        return max(self._kinds, key=self._kinds.__getitem__, default=Markers(_FAMILIES[0]))

    def _stated_layout(self) -> Layout:
        kinds = (False,) if self._board.rows % 2 else (False, True)
        layouts = (Layout(self._board.columns, is_legacy) for is_legacy in kinds)
        return max(layouts, key=lambda layout: layout.agrees(self._steps).sum())


def find_markers(grey: np.ndarray) -> Markers | None:
    """The family of which the image shows the most, if it shows any."""
    for is_negative in (False, True):
        found = {f: detect_markers(255 - grey if is_negative else grey, f) for f in _FAMILIES}
        family = max(found, key=lambda family: len(set(found[family][1])))
        outlines, ids = found[family]
        if len(set(ids)) >= _LEAST_MARKERS:
            has_neighbour = side_by_side(marker_offsets(outlines)).any(axis=1)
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


def detect_markers(grey: np.ndarray, family: str, border: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Their outlines (N, 4, 2) and ids (N,). `border` is the black frame's width, in bits."""
    settings = cv2.aruco.DetectorParameters()
    settings.markerBorderBits = border
    outlines, ids, _ = cv2.aruco.ArucoDetector(_dictionary(family), settings).detectMarkers(grey)
    ids = np.array([] if ids is None else ids, np.int32).ravel()
    return np.array(outlines, np.float32).reshape(-1, 4, 2), ids


def marker_offsets(outlines: np.ndarray) -> np.ndarray:
    """(N, N, 2): where each marker sees each other one, along its own axes and in its own sides."""
    middles = outlines.mean(axis=1)
    # Affine, since perspective from so small an outline is wild a square away.
    return (middles - middles[:, None]) @ np.linalg.pinv(UNIT_SQUARE.T @ outlines)


def side_by_side(offsets: np.ndarray) -> np.ndarray:
    """Which markers have less than a marker's width between their edges. A ChArUco has more."""
    lengths = np.sort(np.abs(offsets), axis=2)
    return (lengths[..., 0] < 0.3) & (lengths[..., 1] > 0.9) & (lengths[..., 1] < 1.9)


def _diagonal_steps(outlines: np.ndarray, ids: np.ndarray, ratio: float) -> np.ndarray:
    """(N, 4): the ids of two markers whose squares touch, and the step in x and y between them."""
    steps = (marker_offsets(outlines) * ratio).round().astype(int)
    first, second = np.nonzero((np.abs(steps) == 1).all(axis=2))
    return np.column_stack([ids[first], ids[second], steps[first, second]])
