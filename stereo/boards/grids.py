"""Finding Kalibr's AprilGrid, and grids of circles."""

from collections import Counter
from functools import partial

import numpy as np

from stereo._utils.spelling import option
from stereo.boards.board import Board, Corners, spacings
from stereo.boards.charuco import UNIT_SQUARE, detect_markers, marker_offsets, side_by_side
from stereo.boards.chessboard import refined, renumbered, shrunk
from stereo.io.opencv import cv2

_SEARCHED_SIDE = 1280
_LEAST_NEIGHBOURS = 6
_LEAST_CIRCLES = 9
_LEAST_AREA = 20  # Pixels.
# The determinant of a shape's covariance over its squared area, which no tilt changes. It is least
# for an ellipse, at 1 / (4 pi)^2, and 10 % more for a parallelogram.
_ROUND = 1.025 / (4 * np.pi) ** 2


class AprilGridFinder:
    """Its tags are numbered row by row, and small squares touch their corners.

    `--square` is a tag's side. The gap between the tags is measured in the images.
    """

    def __init__(self, board: Board) -> None:
        self._board = board
        self._columns: Counter[int] = Counter()
        self._highest = 0
        self._pitches: list[float] = []
        self.seen = np.empty((0, 2))

    def __str__(self) -> str:
        size = (
            f"{self._board.columns} x {self._board.rows} tags of {1000 * self._board.square:g} mm"
        )
        return f"AprilGrid of {size}, with gaps of {self._pitch() - 1:.3f} tags"

    @property
    def points(self) -> np.ndarray:
        row, column, corner = np.indices((self._board.rows, self._board.columns, 4)).reshape(3, -1)
        x, y = column * self._pitch() + corner % 2, row * self._pitch() + corner // 2
        return (np.column_stack([x, y, 0 * x]) * self._board.square).astype(np.float32)

    def find(self, grey: np.ndarray) -> Corners | None:
        self.seen = np.empty((0, 2))
        outlines, ids = _detect_tags(grey)
        offsets = marker_offsets(outlines)
        first, second = np.nonzero(side_by_side(offsets) & (ids[:, None] < ids))
        steps, directions = ids[second] - ids[first], offsets[first, second]
        in_row = steps == 1
        if len(steps) < _LEAST_NEIGHBOURS or in_row.all() or not in_row.any():
            return None
        self.seen = outlines.mean(axis=1)
        columns = int(np.bincount(steps[~in_row]).argmax())
        self._columns[columns] += 1
        self._highest = max(self._highest, int(ids[second].max()))
        if columns != self._board.columns or self.mismatch():
            return None

        # Generators turn the tags differently, so the numbering tells which corner is which.
        x, y = (UNIT_SQUARE @ np.median(directions[part], axis=0) > 0 for part in (in_row, ~in_row))
        outlines = refined(grey, outlines[:, np.argsort(2 * y + x)].reshape(-1, 2)).reshape(
            -1, 4, 2
        )
        in_line = np.where(in_row[:, None, None], [[0, 1], [2, 3]], [[0, 2], [1, 3]])
        edges = [outlines[tags[:, None, None], in_line] for tags in (first, second)]
        self._pitches += _pitches(np.concatenate(edges, axis=2).reshape(-1, 4, 2)).tolist()
        has_neighbour = np.union1d(first, second)  # A lone tag may be another board's.
        corner_ids = (4 * ids[has_neighbour, None] + np.arange(4)).ravel()
        pixels = outlines[has_neighbour].reshape(-1, 2)
        is_corner = _is_saddle(grey, pixels)
        return Corners(corner_ids[is_corner], pixels[is_corner]) if is_corner.sum() > 3 else None

    def partner(self, right: Corners, _left: Corners) -> Corners:
        return right

    def mismatch(self) -> str | None:
        if not self._columns:
            return None
        columns = max(self._columns, key=self._columns.__getitem__)
        rows = self._highest // columns + 1
        if self._board.marker:
            fault = f", not a ChArUco. Leave out {option('marker')}, and give"
        elif columns != self._board.columns or rows > self._board.rows:
            fault = f", not {self._board.columns} x {self._board.rows}. Give"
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


def _detect_tags(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their outlines (N, 4, 2), to a pixel or two, and their ids."""
    small = shrunk(grey, _SEARCHED_SIDE)
    if (zoom := _SEARCHED_SIDE / max(small.shape)) > 1:  # So that thinning spares the tags' bits.
        small = cv2.resize(small, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    # OpenCV takes a tag and the squares at its corners for one shape, until black is thinned.
    found = {}
    for thinning in (0, 1, 2):
        image = cv2.dilate(small, np.ones((2 * thinning + 1,) * 2, np.uint8))
        found[thinning] = detect_markers(image, "APRILTAG_36h11", border=2)
    thinning = max(found, key=lambda thinning: len(found[thinning][1]))
    outlines, ids = found[thinning]
    # Back out to the true edge, which is half a pixel beyond the outermost black pixels' centres.
    outwards = outlines - outlines.mean(axis=1, keepdims=True)
    outlines = outlines + (thinning + 0.5) * outwards / np.abs(outwards).max(axis=2, keepdims=True)
    return (outlines + 0.5) * max(grey.shape) / max(small.shape) - 0.5, ids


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


class CircleGridFinder:
    """Dark or light circles in straight rows and columns. `--square` is from centre to centre."""

    def __init__(self, board: Board) -> None:
        self._board, self.points = board, board.points
        self._counts: list[int] = []
        self._was_found = False
        self.seen = np.empty((0, 2))

    def __str__(self) -> str:
        spacing = f"{1000 * self._board.square:g} mm from centre to centre"
        return f"grid of {self._board.columns} x {self._board.rows} circles, {spacing}"

    def find(self, grey: np.ndarray) -> Corners | None:
        small = shrunk(grey, _SEARCHED_SIDE)
        zoom = max(grey.shape) / max(small.shape)
        circles, image = max(
            ((_circles_in_a_lattice(image), image) for image in (small, 255 - small)),
            key=lambda found: len(found[0]),
        )
        if len(circles) < _LEAST_CIRCLES:
            self.seen = np.empty((0, 2))
            return None
        self.seen = (circles + 0.5) * zoom - 0.5
        self._counts.append(len(circles))
        if self._board.marker or (pixels := self._ordered(image, circles)) is None:
            return None
        self._was_found = True
        return Corners(np.arange(len(pixels)), ((pixels + 0.5) * zoom - 0.5).astype(np.float32))

    def partner(self, right: Corners, left: Corners) -> Corners:
        return renumbered(right, left, self._board.grid)

    def mismatch(self) -> str | None:
        if self._was_found or not self._counts:
            return None
        return (
            f"The board is a grid of about {max(self._counts)} circles, and no {self._board}. "
            f"Count its columns and rows for {option('board')}, give the distance between two "
            f"centres as {option('square')}, and leave out {option('marker')}. An asymmetric grid, "
            "whose rows are staggered, cannot be used."
        )

    def _ordered(self, image: np.ndarray, circles: np.ndarray) -> np.ndarray | None:
        settings = cv2.SimpleBlobDetector.Params()
        settings.minArea, settings.maxArea = _LEAST_AREA, image.size / len(self.points)
        settings.minDistBetweenBlobs, settings.filterByConvexity = 3, False
        detector = cv2.SimpleBlobDetector.create(settings)
        is_found, pixels = cv2.findCirclesGrid(image, self._board.grid, None, blobDetector=detector)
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
        return np.empty((0, 2))
    centres, areas = np.array(found)[:, :2], np.array(found)[:, 2]
    steps = centres - centres[:, None]
    nearest = np.argsort(np.linalg.norm(steps, axis=2), axis=1)[:, 1:5]
    steps = np.take_along_axis(steps, nearest[..., None], axis=1)
    is_alike = np.abs(np.log(areas[nearest] / areas[:, None])) < 0.5
    imbalance = np.linalg.norm(steps[:, :, None] + steps[:, None], axis=3)
    is_opposite = imbalance < 0.15 * np.linalg.norm(steps, axis=2)[..., None]
    is_middle = (is_opposite & is_alike[:, None] & is_alike[..., None]).any(axis=2)
    if np.count_nonzero(is_middle.any(axis=1)) < _LEAST_CIRCLES // 2:
        return np.empty((0, 2))
    return centres[np.union1d(np.flatnonzero(is_middle.any(axis=1)), nearest[is_middle])]
