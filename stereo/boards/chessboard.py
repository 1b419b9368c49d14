"""Finding a chessboard's corners."""

from collections import Counter

import numpy as np

from stereo._utils.spelling import option
from stereo.boards.board import Board, Corners, spacings
from stereo.boards.charuco import MARKER_GRID, Markers, find_markers
from stereo.io.opencv import cv2

_SEARCHED_SIDES = 1280, 2560  # The detectors are slow on larger images, and miss soft corners.
_QUICK = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
_WINDOW = 0.25  # Of the way to the next corner.
_SMOOTHING = 1.0  # Pixels.
_CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3
_MOST_COUNTS, _CONFIRMING = 12, 2
_MARKER_SEARCH_EVERY = 8


class ChessboardFinder:
    """Also counts the corners that the images really show, to tell if the board is misstated."""

    def __init__(self, board: Board) -> None:
        self._board, self._stated = board, tuple(sorted(board.grid, reverse=True))
        self._counts: Counter[tuple[int, ...]] = Counter()
        self._was_found = False
        self._markers: Markers | None = None
        self._misses = 0
        self.points, self.seen = board.points, np.empty((0, 2))

    def __str__(self) -> str:
        return str(self._board)

    def find(self, grey: np.ndarray) -> Corners | None:
        searched = {min(side, max(grey.shape)) for side in _SEARCHED_SIDES}
        images = [shrunk(grey, side) for side in sorted(searched)]
        self._count_corners(images[0])
        for image in images:
            if (pixels := self._detect(image)) is not None:
                self._was_found = True
                zoom = max(grey.shape) / max(image.shape)
                return Corners(np.arange(len(pixels)), refined(grey, (pixels + 0.5) * zoom - 0.5))
        return None

    def partner(self, right: Corners, left: Corners) -> Corners:
        return renumbered(right, left, self._board.grid)

    def mismatch(self) -> str | None:
        if self._markers and not self._was_found:
            if self._markers.is_grid:
                return MARKER_GRID
            return (
                f"The board has markers, so it is a ChArUco. Add {option('marker')} with their "
                f"side, and let {option('board')} count its squares."
            )
        # A smaller count may be of a board that is partly hidden.
        plausible = (
            (votes, grid)
            for grid, votes in self._counts.items()
            if not self._was_found or np.greater_equal(grid, self._stated).all()
        )
        votes, grid = max(plausible, default=(0, self._stated))
        if grid == self._stated or votes < max(_CONFIRMING, 2 * self._counts[self._stated]):
            return None
        return (
            f"The chessboard has {grid[0]} x {grid[1]} inner corners, not {self._board.columns} x "
            f"{self._board.rows}. Give {option('board', f'{grid[0]}x{grid[1]}')}: it counts the "
            "corners where four squares meet."
        )

    def _detect(self, grey: np.ndarray) -> np.ndarray | None:
        """The first detector is quick, and the second copes with more blur and glare."""
        grid = self._board.grid
        is_found, pixels = cv2.findChessboardCorners(grey, grid, flags=_QUICK)
        if not (is_found or self._shows_markers(grey)):
            is_found, pixels = cv2.findChessboardCornersSB(
                grey, grid, flags=cv2.CALIB_CB_EXHAUSTIVE
            )
        return pixels.reshape(-1, 2) if is_found else None

    def _shows_markers(self, grey: np.ndarray) -> bool:
        if self._was_found:
            return False
        # The search is slow, and in a video the board may come into view late.
        if not self._markers and (self._misses < 3 or self._misses % _MARKER_SEARCH_EVERY == 0):
            self._markers = find_markers(grey)
        self._misses += 1
        return self._markers is not None

    def _count_corners(self, grey: np.ndarray) -> None:
        if self._counts.total() < _MOST_COUNTS and self._counts[self._stated] < _CONFIRMING:
            is_found, _, grid = cv2.findChessboardCornersSBWithMeta(
                grey, (3, 3), cv2.CALIB_CB_LARGER
            )
            if is_found:
                self._counts[tuple(sorted(grid.shape, reverse=True))] += 1


def renumbered(right: Corners, left: Corners, grid: tuple[int, int]) -> Corners:
    """A plain board looks the same from opposite corners. Number it as the left camera does."""
    ids = right.ids.reshape(grid[::-1])
    turns = (ids, ids.T) if grid[0] == grid[1] else (ids,)
    orders = [
        turn[::down, ::across].ravel() for turn in turns for down in (1, -1) for across in (1, -1)
    ]
    order = min(orders, key=lambda order: (right.pixels[order] - left.pixels).var(axis=0).sum())
    return Corners(right.ids, right.pixels[order])


def shrunk(grey: np.ndarray, side: int) -> np.ndarray:
    scale = side / max(grey.shape)
    return (
        cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if scale < 1
        else grey
    )


def refined(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Each corner has a window of its own, since a wide lens squeezes the squares at its rim."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), _SMOOTHING)
    reaches = (_WINDOW * spacings(pixels)).round().clip(2, max(grey.shape) // 80 + 2).astype(int)
    pixels = pixels.clip(0, np.subtract(grey.shape[::-1], 1)).astype(np.float32)
    for reach in set(reaches.tolist()):
        chosen = reaches == reach
        found = cv2.cornerSubPix(smooth, pixels[chosen], (reach, reach), (-1, -1), _CONVERGED)
        pixels[chosen] = found.reshape(-1, 2)
    return pixels
