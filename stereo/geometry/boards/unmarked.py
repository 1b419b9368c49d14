"""Finding the boards without markers, which must be whole: chessboards and grids of circles."""

from collections import Counter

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
from stereo.geometry.boards.markers import MARKER_GRID, Markers, find_markers
from stereo.io.opencv import cv2

_QUICK = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
_MOST_COUNTS, _CONFIRMING = 12, 2  # Images in which corners are counted, and that must agree.
_MARKER_SEARCH_EVERY = 8  # Images.
_LEAST_CIRCLES = 9
_LEAST_AREA = 20  # Pixels.
# The determinant of a shape's covariance over its squared area, which no tilt changes. It is least
# for an ellipse, at 1 / (4 pi)^2, and 10 % more for a parallelogram.
_ROUND = 1.025 / (4 * np.pi) ** 2


class ChessboardFinder(Finder):
    """Also counts the corners that the images really show, to tell if the board is misstated."""

    is_symmetric = True

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._stated = tuple(sorted(board.grid, reverse=True))
        self._counts: Counter[tuple[int, ...]] = Counter()
        self._was_found = False
        self._markers: Markers | None = None
        self._misses = 0

    def find(self, grey: np.ndarray) -> Corners | None:
        image = shrunk(grey)
        self._count_corners(image)
        pixels = self._detect(image)
        if pixels is None and image is not grey:  # The board may be too small at that size.
            image = shrunk(grey, 2 * SEARCHED_SIDE)
            pixels = self._detect(image)
        if pixels is None:
            return None
        self._was_found = True
        return Corners(np.arange(len(pixels)), refined(grey, in_full(pixels, image, grey)))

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
            f"The chessboard has {grid[0]} x {grid[1]} inner corners, not {self.board.columns} x "
            f"{self.board.rows}. Give {option('board', f'{grid[0]}x{grid[1]}')}: it counts the "
            "corners where four squares meet."
        )

    def _detect(self, grey: np.ndarray) -> np.ndarray | None:
        """The first detector is quick, and the second copes with more blur and glare."""
        grid = self.board.grid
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


class CircleGridFinder(Finder):
    """Dark or light circles in straight rows and columns. `--square` is from centre to centre."""

    is_symmetric = True

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._counts: list[int] = []
        self._was_found = False

    def __str__(self) -> str:
        spacing = f"{1000 * self.board.square:g} mm from centre to centre"
        return f"grid of {self.board.columns} x {self.board.rows} circles, {spacing}"

    def find(self, grey: np.ndarray) -> Corners | None:
        small = shrunk(grey)
        circles, image = max(
            ((_circles_in_a_lattice(image), image) for image in (small, 255 - small)),
            key=lambda found: len(found[0]),
        )
        is_grid = len(circles) >= _LEAST_CIRCLES
        self.seen = in_full(circles, small, grey) if is_grid else NOTHING
        if not is_grid:
            return None
        self._counts.append(len(circles))
        if self.board.marker or (pixels := self._ordered(image, circles)) is None:
            return None
        self._was_found = True
        return Corners(np.arange(len(pixels)), in_full(pixels, small, grey))

    def mismatch(self) -> str | None:
        if self._was_found or not self._counts:
            return None
        return (
            f"The board is a grid of about {max(self._counts)} circles, and no {self.board}. "
            f"Count its columns and rows for {option('board')}, give the distance between two "
            f"centres as {option('square')}, and leave out {option('marker')}. An asymmetric grid, "
            "whose rows are staggered, cannot be used."
        )

    def _ordered(self, image: np.ndarray, circles: np.ndarray) -> np.ndarray | None:
        settings = cv2.SimpleBlobDetector.Params()
        settings.minArea, settings.maxArea = _LEAST_AREA, image.size / len(self.points)
        settings.minDistBetweenBlobs, settings.filterByConvexity = 3, False
        detector = cv2.SimpleBlobDetector.create(settings)
        is_found, pixels = cv2.findCirclesGrid(image, self.board.grid, None, blobDetector=detector)
        if not is_found:
            return None
        # OpenCV is content with a part of a larger grid, and with every other row of a staggered
        # one. Either way there are more circles close by.
        pixels = pixels.reshape(-1, 2)
        distances = np.linalg.norm(circles[:, None] - pixels, axis=2) / spacings(pixels)
        nearest = distances.min(axis=1)
        return None if np.count_nonzero((nearest > 0.3) & (nearest < 1.5)) > 1 else pixels


def _circles_in_a_lattice(grey: np.ndarray) -> np.ndarray:
    """(N, 2): the centres of the dark ellipses that lie in a row with two others of their size."""
    reach = max(grey.shape) // 16 * 2 + 3
    dark = cv2.adaptiveThreshold(
        grey, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, reach, 10
    )
    contours, hierarchy = cv2.findContours(dark, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    found = []
    for index, contour in enumerate(contours):
        m, is_hole = cv2.moments(contour), hierarchy[0, index, 3] >= 0
        area = m["m00"]
        is_round = m["mu20"] * m["mu02"] - m["mu11"] ** 2 < _ROUND * area**4
        if area >= _LEAST_AREA and is_round and not is_hole:
            found.append((m["m10"] / area, m["m01"] / area, area))
    if len(found) < _LEAST_CIRCLES:
        return NOTHING
    centres, areas = np.array(found)[:, :2], np.array(found)[:, 2]
    # A circle is in the middle of a row if the steps to two of its four neighbours cancel.
    steps = centres - centres[:, None]
    nearest = np.argsort(np.linalg.norm(steps, axis=2), axis=1)[:, 1:5]
    steps = np.take_along_axis(steps, nearest[..., None], axis=1)
    is_alike = np.abs(np.log(areas[nearest] / areas[:, None])) < 0.5
    imbalance = np.linalg.norm(steps[:, :, None] + steps[:, None], axis=3)
    is_opposite = imbalance < 0.15 * np.linalg.norm(steps, axis=2)[..., None]
    is_middle = (is_opposite & is_alike[:, None] & is_alike[..., None]).any(axis=2)
    if np.count_nonzero(is_middle.any(axis=1)) < _LEAST_CIRCLES // 2:
        return NOTHING
    return centres[np.union1d(np.flatnonzero(is_middle.any(axis=1)), nearest[is_middle])]
