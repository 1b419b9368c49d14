"""What matching a pair gives."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, TypeVar

Map = TypeVar("Map")


class Status(IntEnum):
    """The values of `Result.status`."""

    OK = 0
    OCCLUDED = 1
    """Hidden in the other view."""
    MISMATCHED = 2
    """Visible in both views, but probably matched wrongly."""
    OUT_OF_FRAME = 3
    """The match lies outside the other image, or where that has no data."""
    NO_DATA = 4
    """The input has no value here; the disparity is NaN."""
    TOO_NEAR = 5
    """Nearer than the range that was searched. The confidence is 0, and the depth is -inf."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Generic[Map]):
    """Maps of the left view, (H, W) or (B, H, W): tensors for tensors, else NumPy arrays."""

    disparity: Map
    """float32 pixels, x_left - x_right. NaN where the status is `NO_DATA`."""
    confidence: Map
    """float32 from 0 to 1; higher is more reliable."""
    status: Map
    """uint8, a `stereo.Status` for each pixel."""
    uncertainty: Map | None = None
    """One standard deviation in pixels, inf where too near; None if the method has no estimate."""
    warnings: tuple[str, ...] = ()
    """The current faults of the set-up and the camera. They also go to the logger `stereo`."""
    right_disparity: Map | None = None
    """The right view's map, with the same sign, if `right_view` asked for it."""
    cost_volume: Map | None = None
    """If asked for: the float32 costs ([B, ]H, W, D) after semi-global matching."""
    right_cost_volume: Map | None = None
    """The same, indexed by the right view's pixels."""
    disparities: range = range(0)
    """Those that were searched. A volume has one cell for each."""
