"""What is wrong with a pair, in words that name the remedy.

An `Inspection` matches corners all over a pair, for the first frame and for `stereo check`. On
later frames, the monitor gives a few tracked points to the same rules, which are in `Diagnosis`.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from stereo._utils.spelling import by_caller, how_to_exchange, option
from stereo.geometry.calibration import Calibration
from stereo.geometry.keypoints import Matches, match_corners
from stereo.inference.coarse_match import LEAST_SIDE, Scene
from stereo.inference.inputs import Alignment
from stereo.inference.search_range import Limits, SearchRange
from stereo.models.intensity import to_grey
from stereo.ops._volumes import padded_count

_MOST = 80  # Percent. The rest of the points may be wrong, or belong to a thing that moved.
OFFSET_LIMIT = 0.65  # Pixels between the views' rows. KITTI's are up to 0.45 apart.
_SCATTER_LIMIT = 0.8  # Pixels around that offset. KITTI has up to 0.35.
_STILL = 0.35  # Pixels. Points that move less do not move.
_DOMINANCE = 4  # How many times longer than the other a shift must be to give the rig's axis.
_LEAST_TURN = 0.1  # Degrees.
_MOST_PIXELS = 2**20

Faults = dict[str, str]
"""Messages by their kind: pair, same, frozen, swapped, rows, near or far."""

SAME = (
    "Left and right look like the same image: nothing moves between them. Give the other camera's "
    "image as the right one."
)
NO_PAIR = (
    "Hardly anything in one view has a clear partner in the other. Either a lens is covered, or "
    "the scene has no texture of its own: light it, or project a pattern. Or the images are no "
    "pair: check that they are of one moment, that their rows line up, and that neither is "
    "mirrored or turned."
)


@dataclass
class Rig:
    """What is known of the cameras, and how their views are matched."""

    alignment: Alignment
    range: SearchRange
    camera: Calibration | None = None
    self_rectifies: bool = False
    min_depth: float | None = None

    def metres(self, disparity: float) -> float | None:
        """None without a calibration that gives them."""
        return self.camera.depth_at(disparity) if self.camera and self.camera.unit == "m" else None

    def too_near(self, limits: Limits, nearest: int) -> str:
        depth, stop = self.metres(nearest), padded_count(nearest + abs(nearest) // 4 + 8)
        if self.min_depth and depth:
            remedy = f"Give {option('min_depth', float(f'{0.8 * depth:.2g}'))}, or leave it out."
        else:
            remedy = f"Give {option('disp_max', stop)}" + (
                ", or leave it out." if self.range.is_given else "."
            )
        where = f"{depth:.2g} m away, " if depth else ""
        return (
            "The scene exceeds the range [{}, {}): ".format(*limits)
            + f"something is too near, {where}at a disparity of about {nearest}. {remedy}"
        )


@dataclass
class Diagnosis:
    """The faults that show in a pair's points and its scene, however those were found."""

    rig: Rig
    limits: Limits
    """Of the range that the pair is matched over."""
    points: Matches | None
    scene: Scene | None
    factor: int
    """By which a large image is shrunk to find points, which makes them less exact."""
    scatter_limit: float
    offset_limit: float = OFFSET_LIMIT

    def faults(self) -> Faults:
        """A fault that explains the others is given alone."""
        if self._is_still():
            return {"same": SAME}
        faults = {"swapped": self._swapped(), "rows": self._out_of_line()}
        if not any(faults.values()):
            faults = {"far": self._too_far()}
        return {kind: message for kind, message in faults.items() if message}

    @property
    def _lines(self) -> str:
        return "columns" if self.rig.alignment.vertical else "rows"

    def _is_still(self) -> bool:
        """Whether nothing moves between the views, as between an image and its JPEG."""
        if self.points is None or self.scene is None:
            return False
        has_depth = max(abs(self.scene.far), abs(self.scene.near)) > self.scene.cell
        return not has_depth and _typical(np.hypot(*self.points.shifts)) <= _STILL

    def _swapped(self) -> str | None:
        if self.points is None or self.rig.self_rectifies or (self.rig.range.disp_min or 0) < 0:
            return None
        parallax = self.points.shifts[0] + self.rig.range.doffs
        low, high = (percentile(parallax, each) / self.factor for each in (25, 95))
        # Without a calibration, a mix of signs may come from cameras that converge.
        if low > -1 or (high > 1 and not self.rig.range.doffs):
            return None
        if self.rig.range.doffs:
            return (
                "The views look swapped: by the calibration, much of the scene would lie beyond "
                f"infinity. {how_to_exchange()}, or else check doffs."
            )
        return (
            f"The views look swapped: nearly all disparities are negative. {how_to_exchange()}. "
            f"If they are meant to be negative, give a negative {option('disp_min')}."
        )

    def _out_of_line(self) -> str | None:
        if self.points is None:
            return None
        drops = -self.points.shifts[1]
        if _scatter(drops) > self.scatter_limit:
            turn = _turn(self.points.left, drops)
            turned = f", as if one were turned by {turn:.1f} degrees" if turn > _LEAST_TURN else ""
            return (
                f"The pair is not rectified: its {self._lines} are "
                f"{np.median(np.abs(drops)):.1f} px out of line on average and "
                f"{np.percentile(np.abs(drops), 95):.1f} px in places{turned}. {self._to_rectify()}"
            )
        offset = percentile(drops, 50)
        if abs(offset) <= self.offset_limit:
            return None
        senses = (
            ("farther left", "farther right")
            if self.rig.alignment.vertical
            else ("higher", "lower")
        )
        return (
            f"The {self._lines} are out of line: the right view lies {abs(offset):.2f} px "
            f"{senses[offset > 0]} than the left one. Correct it with "
            f"{by_caller(command='--row-offset ', python='row_offset=')}"
            f"{self.rig.alignment.row_offset + offset:.2f}, or calibrate again."
        )

    def _to_rectify(self) -> str:
        if self.rig.self_rectifies:
            return "Part of the scene may have moved between the two images."
        unaided = by_caller(command="--self-rectify", python="Pipeline's self_rectify")
        if self.rig.camera:
            return f"Calibrate again. {unaided} repairs a knocked rig, and keeps its metres."
        remedy = by_caller(
            command="Give the raw images with --calib", python="Use Calibration.rectify"
        )
        return f"{remedy}; if you did, calibrate again. {unaided} needs no calibration."

    def _too_far(self) -> str | None:
        if not (self.scene and self.scene.reaches_below(self.limits[0])):
            return None
        start, _ = SearchRange(None, None, self.rig.range.doffs).around(self.scene)
        return (
            "The scene exceeds the range [{}, {}): ".format(*self.limits)
            + f"its disparities reach down to about {self.scene.far}. "
            f"Give {option('disp_min', start)}."
        )


class Inspection(Diagnosis):
    """A thorough look at one pair, each (1, C, H, W), after the rig's alignment."""

    def __init__(self, rig: Rig, left: Tensor, right: Tensor, scene: Scene | None) -> None:
        factor = shrinking(*left.shape[2:])
        greys = (F.avg_pool2d(to_grey(view), factor)[0, 0] for view in (left, right))
        self.left, self.right = (g.where(g.isfinite(), math.nan).cpu().numpy() for g in greys)
        points = match_corners(self.left, self.right, factor)
        limits = rig.range.choose(left.shape[3], scene)
        super().__init__(rig, limits, points, scene, factor, _SCATTER_LIMIT * factor)

    def faults(self) -> Faults:
        if fault := self._blank():
            return {"pair": fault}
        if np.array_equal(self.left, self.right, equal_nan=True) or self._is_still():
            return {"same": SAME}
        if fault := self._other_axis():
            return {"pair": fault}
        if not (self.points or self.scene or min(self.left.shape) < LEAST_SIDE):
            return {"pair": NO_PAIR}
        faults = super().faults()
        is_near = self.scene and self.scene.surely_near >= self.limits[1] + self.scene.cell
        if self.scene and is_near and faults.keys() <= {"far"}:
            faults["near"] = self.rig.too_near(self.limits, self.scene.near)
        return faults

    def figures(self) -> dict[str, str]:
        """What was measured, for people to read."""
        figures = {}
        if self.points is not None:
            drops = -self.points.shifts[1]
            figures["Points"] = f"{len(drops)} found in both views"
            figures[self._lines.capitalize()] = (
                f"offset {np.median(drops):+.2f} px; {_MOST} % of points are within "
                f"{_scatter(drops):.2f} px of that"
            )
        if self.scene:
            figures["Disparities"] = f"about {self.scene.far} to {self.scene.near}"
        return figures | {"Range": "[{}, {})".format(*self.limits)}

    def _blank(self) -> str | None:
        views = {"left": self.left, "right": self.right}
        blank = [name for name, grey in views.items() if _is_blank(grey)]
        if not blank:
            return None
        which = "Both views have" if len(blank) == 2 else f"The {blank[0]} view has"
        return (
            f"{which} no texture, so nothing can be matched. Check the exposure and the lens, or "
            "project a pattern onto the scene."
        )

    def _other_axis(self) -> str | None:
        if self.points is None:
            return None
        horizontal, vertical = self.points.shifts
        has_parallax = _scatter(horizontal) > max(_scatter(vertical), self.scatter_limit)
        if has_parallax or _typical(vertical) < _DOMINANCE * _typical(horizontal):
            return None
        if self.rig.alignment.vertical:
            return (
                f"The views are shifted sideways, not up and down. Leave out {option('vertical')}."
            )
        order = "" if np.median(vertical) > 0 else f", and {how_to_exchange().lower()}"
        return (
            "The views are shifted up and down, as those of a vertical rig. "
            f"Add {option('vertical', True)}{order}: the left image must be the upper camera's."
        )


def shrinking(height: int, width: int) -> int:
    """The factor that bounds the cost of looking at such an image."""
    return min(math.ceil(math.sqrt(height * width / _MOST_PIXELS)), height, width)


def percentile(values: np.ndarray, percent: float) -> float:
    """As NumPy's, whose overhead would make these checks take longer than a frame on a GPU."""
    ordered, (below, fraction) = np.sort(values), divmod((len(values) - 1) * percent / 100, 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(values) - 1)]
    return float(low + fraction * (high - low))


def _is_blank(grey: np.ndarray) -> bool:
    known = grey[np.isfinite(grey)]
    return known.size == 0 or known.min() == known.max()


def _typical(shifts: np.ndarray) -> float:
    """The length that most of them stay within."""
    return percentile(np.abs(shifts), _MOST)


def _scatter(shifts: np.ndarray) -> float:
    return _typical(shifts - percentile(shifts, 50))


def _turn(points: np.ndarray, drops: np.ndarray) -> float:
    """In degrees: how steeply the rows of one view cross those of the other."""
    plane = np.column_stack([points, np.ones_like(drops)])
    slope = np.linalg.lstsq(plane, drops, rcond=None)[0][0]
    return abs(math.degrees(math.atan(slope)))
