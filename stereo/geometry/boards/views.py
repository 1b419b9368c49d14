"""From frames to the views that are worth fitting: both cameras see the board, sharp and anew."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stereo.errors import InputError, StereoError
from stereo.geometry.boards import NOTHING, Board, Corners, Finder, spacings
from stereo.geometry.boards.markers import AprilGridFinder, CharucoFinder
from stereo.geometry.boards.unmarked import ChessboardFinder, CircleGridFinder
from stereo.geometry.cameras import Size
from stereo.geometry.keypoints import as_8_bit_grey
from stereo.io.images import describe_size, size_of
from stereo.io.opencv import cv2

_LEAST_VIEWS, _LEAST_CORNERS = 4, 8
_MOST_NAMED = 10
THUMBNAIL_WIDTH = 720
_LEAST_MOVEMENT = 0.01  # Of the image's width.
_MOST_VIEWS, _MOST_HELD = 40, 200  # To fit to, and to choose those from.
_MOST_BLUR = 1.8  # Times the median.
_SHARP = 3.0  # Pixels. An edge of this width is as good as any.


@dataclass(frozen=True, eq=False)
class BoardView:
    """The corners that both cameras see at one moment."""

    name: str
    ids: np.ndarray
    points: np.ndarray
    """(N, 3), on the board."""
    pixels: np.ndarray
    """(2, N, 2), in the left and the right image."""
    blur: float = 0.0
    """The width of the board's edges in pixels, in the softer image."""
    thumbnails: tuple[np.ndarray, ...] = ()

    def keeping(self, corners: np.ndarray) -> "BoardView":
        pixels = np.ascontiguousarray(self.pixels[:, corners])
        return replace(self, ids=self.ids[corners], points=self.points[corners], pixels=pixels)

    @property
    def fixes_a_pose(self) -> bool:
        """Corners along one line do not."""
        if len(self.points) < _LEAST_CORNERS:
            return False
        centred = self.points - self.points.mean(axis=0)
        return np.linalg.matrix_rank(centred, tol=1e-3 * np.ptp(self.points)) == 2


@dataclass
class Collection:
    """Takes frames one by one, so that neither a long recording nor a camera fills the memory."""

    board: Board
    size: Size = (0, 0)
    views: list[BoardView] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    """The reason, by the frame's name."""
    misses: int = 0
    """The frames in which the board was not found."""

    def __post_init__(self) -> None:
        usual = CharucoFinder if self.board.marker else ChessboardFinder
        self._finders: list[Finder] = [
            kind(self.board) for kind in (AprilGridFinder, CircleGridFinder, usual)
        ]

    @property
    def finder(self) -> Finder:
        """The one that found the board. Until one has, the first that saw a misstated board."""
        *others, last = self._finders
        return next((finder for finder in others if finder.mismatch()), last)

    def add(self, name: str, greys: Sequence[np.ndarray] | str) -> None:
        """A frame's two images, as `read_greys` gives them."""
        view = greys if isinstance(greys, str) else self._view(name, greys)
        if isinstance(view, str):
            self.dropped[name] = view
        else:
            self._keep(view)

    def drop(self, reason: str, is_dropped: Iterable[bool]) -> None:
        names = {view.name for view, drop in zip(self.views, is_dropped, strict=True) if drop}
        self.dropped |= {view.name: reason for view in self.views if view.name in names}
        self.views = [view for view in self.views if view.name not in names]

    def finish(self) -> None:
        """Drop the blurred views, and of very many those that add least."""
        if self.views:
            points = self.finder.points  # An AprilGrid's are measured, and better with each view.
            self.views = [replace(view, points=points[view.ids]) for view in self.views]
            blurs = np.array([view.blur for view in self.views])
            self.drop("blurred", blurs > max(_MOST_BLUR * np.median(blurs), _SHARP))
        if len(self.views) > _MOST_VIEWS:
            self.drop(f"{_MOST_VIEWS} others differ more", ~_most_different(self.views))

    def describe_dropped(self) -> list[str]:
        """A line for each reason, with the frames that it applies to."""
        groups = defaultdict(list)
        for name, reason in self.dropped.items():
            groups[reason].append(name)
        return [f"{_listed(names)}: {reason}" for reason, names in groups.items()]

    def check_enough(self) -> None:
        if (count := len(self.views)) < _LEAST_VIEWS:
            reasons = "; ".join(self.describe_dropped()[:4])
            raise InputError(
                f"Too few views: {count} of {count + len(self.dropped)} can be used, and it takes "
                f"{_LEAST_VIEWS}{f' ({reasons})' if reasons else ''}. Photograph the "
                f"{self.finder if count else self.board} about 15 times, sharp and in sight of "
                "both cameras: in the middle and in each corner of the image, tilted another way "
                "each time."
            )

    def _view(self, name: str, greys: Sequence[np.ndarray]) -> BoardView | str:
        """The board as both images show it, or the reason why they do not."""
        if self.views and size_of(greys[0]) != self.size:
            return f"not of the first view's size, {describe_size(self.size)}"
        self.size = width, height = size_of(greys[0])
        left = self._find(greys[0])
        right = left and self.finder.find(greys[1])
        if left is None or right is None:
            self.misses += 1
            return f"no board found in the {'right' if left else 'left'} image"
        if self.finder.is_symmetric:
            right = renumbered(right, left, self.board.grid)
        ids, in_left, in_right = np.intersect1d(left.ids, right.ids, return_indices=True)
        pixels = np.stack([left.pixels[in_left], right.pixels[in_right]])
        view = BoardView(name, ids, self.finder.points[ids], pixels)
        if not view.fixes_a_pose:
            return "too little of the board in both images"
        small = THUMBNAIL_WIDTH, max(round(THUMBNAIL_WIDTH * height / width), 1)
        thumbnails = tuple(cv2.resize(grey, small, interpolation=cv2.INTER_AREA) for grey in greys)
        blur = max(map(_edge_width, greys, (left, right)))
        return replace(view, blur=blur, thumbnails=thumbnails)

    def _find(self, grey: np.ndarray) -> Corners | None:
        """The first image that shows the stated board settles which kind it is."""
        seen = NOTHING
        for finder in self._finders:
            # The chessboard detectors find corners in grids of tags and circles too.
            if (corners := finder.find(grey)) and not _covers(corners, seen):
                self._finders = [finder]
                return corners
            seen = np.vstack([seen, finder.seen])
        return None

    def _keep(self, view: BoardView) -> None:
        """Of two views that are alike, keep the sharper. Repeats would flatter cross-validation."""
        for index, other in enumerate(self.views):
            if np.abs(_placement(view) - _placement(other)).max() < _LEAST_MOVEMENT * self.size[0]:
                self.views[index], twin = sorted((other, view), key=lambda one: one.blur)
                self.dropped[twin.name] = "the same as another view"
                return
        self.views.append(view)
        if len(self.views) > _MOST_HELD:
            self.finish()


def read_greys(read: Callable[[], Iterable[np.ndarray]]) -> list[np.ndarray] | str:
    """A frame's images in 8-bit grey, or why they cannot be read."""
    try:
        return list(map(as_8_bit_grey, read()))
    except StereoError as error:
        return str(error).rstrip(".")


def renumbered(right: Corners, left: Corners, grid: tuple[int, int]) -> Corners:
    """A plain board looks the same from opposite corners. Number it as the left camera does."""
    ids = right.ids.reshape(grid[::-1])
    turns = (ids, ids.T) if grid[0] == grid[1] else (ids,)
    orders = [
        turn[::down, ::across].ravel() for turn in turns for down in (1, -1) for across in (1, -1)
    ]
    order = min(orders, key=lambda order: (right.pixels[order] - left.pixels).var(axis=0).sum())
    return Corners(right.ids, right.pixels[order])


def _covers(corners: Corners, pixels: np.ndarray) -> bool:
    """Whether any of the pixels lies on the board, whose outer squares reach beyond its corners."""
    hull, square = cv2.convexHull(corners.pixels), np.median(spacings(corners.pixels))
    return any(cv2.pointPolygonTest(hull, (x, y), True) > -square for x, y in pixels.tolist())


def _edge_width(grey: np.ndarray, corners: Corners) -> float:
    """Contrast over steepest slope, in the direction that is worst, since motion blurs only one."""
    reach = int(np.clip(np.median(spacings(corners.pixels)) / 2, 4, 40))
    angles = np.linspace(0, np.pi, 8, endpoint=False)
    widths = []
    for x, y in corners.pixels[:: len(corners.pixels) // 40 + 1].tolist():
        patch = cv2.getRectSubPix(grey, (2 * reach + 1,) * 2, (x, y), patchType=cv2.CV_32F)
        gradients = np.dstack(
            [cv2.Sobel(patch, -1, 1 - axis, axis, scale=1 / 8) for axis in (0, 1)]
        )
        slopes = np.abs(gradients @ [np.cos(angles), np.sin(angles)]).max(axis=(0, 1))
        widths.append(np.ptp(np.percentile(patch, (5, 95))) / max(slopes.min(), 1e-3))
    return float(np.median(widths))


def _placement(view: BoardView) -> np.ndarray:
    """How far the board reaches in eight directions, in the left image."""
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    return (view.pixels[0] @ [np.cos(angles), np.sin(angles)]).max(axis=0)


def _most_different(views: list[BoardView]) -> np.ndarray:
    """Which views to keep: each next one is the farthest from those chosen so far."""
    placements = np.array([_placement(view) for view in views])
    is_chosen, distances = np.zeros(len(views), bool), np.full(len(views), np.inf)
    for _ in range(_MOST_VIEWS):
        index = distances.argmax()
        is_chosen[index] = True
        distances = np.minimum(distances, np.linalg.norm(placements - placements[index], axis=1))
    return is_chosen


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
