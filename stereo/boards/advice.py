"""Whether the views determine the cameras, and what to photograph next."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from stereo.boards.lenses import Rig
from stereo.boards.views import BoardView, Collection
from stereo.errors import InputError
from stereo.geometry.cameras import Size
from stereo.geometry.rectification import RectifiedCamera, undistort

_LEAST_VIEWS, _ADVISED_VIEWS = 4, 10
_LEAST_TILT, _ADVISED_TILT = 6, 25  # Degrees between the views that differ most.
_ZONE_BORDERS = 0.25, 0.75
_SMALL_BOARD = 0.25  # Of the image's shorter side.
_MOST_NAMED = 10
_ZONES = (
    *("top left", "top", "top right"),
    *("left", "middle", "right"),
    *("bottom left", "bottom", "bottom right"),
)
_TILT = "Photograph it tilted by about 30 degrees"


def describe_dropped(dropped: Mapping[str, str]) -> list[str]:
    """A line for each reason, with the frames that it applies to."""
    groups = defaultdict(list)
    for name, reason in dropped.items():
        groups[reason].append(name)
    return [f"{_listed(names)}: {reason}" for reason, names in groups.items()]


def check_enough(collection: Collection) -> None:
    count = len(collection.views)
    if count < _LEAST_VIEWS:
        reasons = "; ".join(describe_dropped(collection.dropped)[:4])
        raise InputError(
            f"Too few views: {count} of {count + len(collection.dropped)} can be used, and it "
            f"takes {_LEAST_VIEWS}{f' ({reasons})' if reasons else ''}. Photograph the "
            f"{collection.finder if count else collection.board} about 15 times, sharp and in "
            "sight of both cameras: in the middle and in each corner of the image, tilted another "
            "way each time."
        )


def check_tilted(boards: list[np.ndarray]) -> None:
    """Parallel boards fit any focal length."""
    if max(_tilts(boards)) < _LEAST_TILT:
        raise InputError(
            "The views are too alike: the board faces the same way in all, which leaves the focal "
            f"length open. {_TILT}: to the left, to the right, up and down."
        )


def advise(views: list[BoardView], rig: Rig, size: Size) -> Iterator[str]:
    if len(views) < _ADVISED_VIEWS:
        yield (
            f"{len(views)} views are few. Photograph at least {_ADVISED_VIEWS - len(views)} more, "
            "each at another place and tilt."
        )
    axes = ("sideways", "to the left and to the right"), ("vertically", "up and down")
    for tilt, (axis, ways) in zip(_tilts(rig.boards), axes, strict=True):
        if tilt < _ADVISED_TILT:
            yield (
                f"The views are too alike: {axis}, the board's tilts span {tilt:.0f} degrees. "
                f"{_TILT} {ways}."
            )
    if bare := _bare_zones(views, rig, size):
        yield (
            "The lens's distortion is a guess where the board never was. Photograph it in these "
            f"parts of the image: {', '.join(bare)}."
        )
    if max(np.ptp(view.pixels[0], axis=0).max() for view in views) < _SMALL_BOARD * min(size):
        yield "The board is small in every view. Photograph it nearer, or print a larger one."


def _bare_zones(views: list[BoardView], rig: Rig, size: Size) -> list[str]:
    """Of either undistorted image: a fisheye's raw one has corners that no board can reach."""
    counts = []
    for lens, raw in zip(rig.lenses, np.hstack([view.pixels for view in views]), strict=True):
        pixels = undistort(lens, raw, RectifiedCamera(np.eye(3), lens.matrix))
        columns, rows = np.digitize(pixels / size, _ZONE_BORDERS).T
        counts.append(np.bincount(3 * rows + columns, minlength=len(_ZONES)))
    return [name for name, count in zip(_ZONES, np.min(counts, axis=0), strict=True) if count == 0]


def _tilts(boards: list[np.ndarray]) -> list[float]:
    """The span in degrees of the board's normal, sideways and upwards."""
    normals = np.array([board[:3, 2] * np.sign(board[:3, 2] @ board[:3, 3]) for board in boards])
    return np.degrees(np.ptp(np.arcsin(normals[:, :2].clip(-1, 1)), axis=0)).tolist()


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
