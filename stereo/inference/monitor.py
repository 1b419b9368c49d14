"""Watches a stream of frames for faults, and says when each begins and when it ends.

Every frame brings the `Signs` of its coarse match. Now and then, and whenever those change, a few
points are also tracked from the left view to the right, which shows whether the rows line up. That
is called a survey here. Figures that a GPU has yet to deliver are read in a later call.
"""

import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.geometry.keypoints import Matches
from stereo.inference.checks import (
    NO_PAIR,
    OFFSET_LIMIT,
    SAME,
    Diagnosis,
    Faults,
    Rig,
    percentile,
    shrinking,
)
from stereo.inference.coarse_match import scene_of
from stereo.inference.graph_cache import GraphCache
from stereo.models.intensity import to_grey
from stereo.ops.census.watch import Signs

_log = logging.getLogger(__name__)

_FRAMES_BETWEEN_SURVEYS = 24
_CHANGE = 0.05  # In the share of texture that matches. More means another scene, or a knock.
_POORLY_MATCHED = 0.3  # Sound pairs match a larger share.
_SCATTER_LIMIT = 1.2  # Pixels. Tracked points are fewer than those of an inspection.
_DRIFT_LIMIT = 0.75  # Pixels away from the offset with which a sound stream began.
_HYSTERESIS = 0.75  # A standing fault ends only below this share of its limit.
_POINTS_AT_AN_END = 4  # At one end of the scene's disparities.
_FROZEN_FRAMES = 10
_QUIET_FRAMES = 10  # A fault that comes and goes is logged once.
_RECOVERIES = {
    "pair": "the views match again",
    "same": "left and right differ again",
    "frozen": "both views move again",
    "swapped": "the views are no longer swapped",
    "rows": "the views line up again",
    "near": "nothing is too near any more",
    "far": "nothing lies below the range any more",
}

_GRID = 12, 16  # Rows and columns of the patches that are tracked.
_PATCH, _REACH = (9, 13), (12, 2)  # Pixels, down and across.
_LEAST_CORRELATION, _LEAST_LEAD = 0.8, 0.1  # The lead is over a shift of two rows or more.
_LEAST_POINTS = 10


@dataclass
class _Camera:
    """What is known of one place in the batch."""

    signs: Signs = field(default_factory=lambda: Signs(1, 1, 0, math.nan, math.nan, math.nan))
    unchanged: tuple[int, ...] = (0, 0)
    """For each view, how often the other one has changed since this one last did."""
    surveyed: Faults = field(default_factory=dict)
    """What the last survey or inspection found."""
    surveyed_signs: Signs | None = None
    first_offset: float | None = None
    logged: dict[str, int] = field(default_factory=dict)
    """For each kind of fault in the log, the frames since it was last seen."""


class Monitor:
    def __init__(self, rig: Rig, uses_graphs: bool) -> None:
        self._rig, self._graph = rig, GraphCache(uses_graphs)
        self._cameras: list[_Camera] = []
        self._size: tuple[int, ...] = ()
        self._frames, self._limits = 0, rig.range.limits
        self._pending: deque[tuple[Any, Tensor, Callable[[np.ndarray], None]]] = deque()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pending": deque()}

    @property
    def has_begun(self) -> bool:
        return bool(self._cameras)

    def begin(self, faults: Sequence[Faults]) -> None:
        """With those of a thorough look at each pair of the first batch."""
        self._cameras = [_Camera(surveyed=each) for each in faults]

    def watch(
        self,
        views: Callable[[], Sequence[Tensor]],
        signs: Tensor,
        sure: Tensor,
        cell: int,
        may_wait: bool,
    ) -> None:
        """Take a frame: what gives its aligned views, and `signs` and `sure` from `judge`."""
        is_inspected = not self._size
        if self._size != sure.shape:  # Other images, which share no history with these.
            self._size, self._frames = sure.shape, 0
            self._pending.clear()
            self._cameras += [_Camera() for _ in range(len(signs) - len(self._cameras))]
            del self._cameras[len(signs) :]
            for camera in self._cameras:
                camera.first_offset = None
        self._deliver(signs, self._read_signs, may_wait)
        # A graph is captured on its second call, which waits for the GPU. So the first two frames
        # are surveyed, and that wait comes with the one for the matcher's own graph.
        is_due = self._frames < 2 or self._frames % _FRAMES_BETWEEN_SURVEYS == 0
        is_due |= self._limits != self._rig.range.limits  # The scene has left the usual range.
        self._limits = self._rig.range.limits
        if is_due or any(_has_changed(camera, may_wait) for camera in self._cameras):
            pair = views()
            tracks = self._graph(partial(_track, cell), [*pair, sure], cell)["tracks"]
            read = partial(self._read_tracks, cell, pair[0].shape[2:], is_inspected)
            for camera in self._cameras:
                camera.surveyed_signs = camera.signs
            self._deliver(tracks, read, may_wait)
        self._frames += 1

    def report(self) -> list[str]:
        """The faults that stand. Those that have begun or ended are logged."""
        messages = []
        for index, camera in enumerate(self._cameras):
            label = batch_label(index, len(self._cameras))
            faults = self._faults(camera)
            for kind, message in faults.items():
                messages.append(label + message)
                if kind not in camera.logged:
                    _log.warning("%s", messages[-1])
                camera.logged[kind] = 0
            for kind in camera.logged.keys() - faults.keys() if camera.signs.is_pair else ():
                camera.logged[kind] += 1
                if camera.logged[kind] == _QUIET_FRAMES:
                    del camera.logged[kind]
                    _log.warning("%sRecovered: %s.", label, _RECOVERIES[kind])
        return messages

    def _deliver(self, values: Tensor, read: Callable[[np.ndarray], None], may_wait: bool) -> None:
        """Read these values, and all before them, as soon as they are on the host."""
        arrival = None
        values, device = values.to("cpu", non_blocking=not may_wait), values.device
        if not may_wait:
            arrival = torch.cuda.current_stream(device).record_event()
        self._pending.append((arrival, values, read))
        while self._pending and (self._pending[0][0] is None or self._pending[0][0].query()):
            _, values, read = self._pending.popleft()
            read(values.numpy())

    def _read_signs(self, rows: np.ndarray) -> None:
        for camera, row in zip(self._cameras, rows.tolist(), strict=True):
            signs = Signs(*row)
            is_same = [new == old for new, old in zip(signs[-2:], camera.signs[-2:], strict=True)]
            counts = zip(camera.unchanged, is_same, strict=True)
            camera.unchanged = tuple(same * (count + (not all(is_same))) for count, same in counts)
            camera.signs = signs

    def _read_tracks(self, cell: int, size: torch.Size, is_inspected: bool, rows: Any) -> None:
        factor = shrinking(*size)
        for camera, tracks in zip(self._cameras, rows, strict=True):
            points, faults = tracked_points(tracks), {}
            if points:
                horizontal, vertical = points.shifts
                offset, limit = -percentile(vertical, 50), OFFSET_LIMIT
                if camera.first_offset is None:
                    camera.first_offset = offset if abs(offset) < limit else 0.0
                # A rig that began a little off may drift by a whole pixel the other way.
                if abs(offset - camera.first_offset) > _DRIFT_LIMIT:
                    limit /= 2
                ease = _HYSTERESIS if "rows" in camera.surveyed else 1
                # Where rows are far off, some points slip, which is no sign of a turn.
                scatter = max(ease * _SCATTER_LIMIT * factor, abs(offset))
                is_turned = drift_at_borders(points, size) > max(ease * factor, abs(offset))
                limits = 0 if is_turned else scatter, ease * limit
                scene, rig = scene_of(horizontal, cell, _POINTS_AT_AN_END), self._rig
                faults = Diagnosis(rig, rig.range.limits, points, scene, factor, *limits).faults()
            elif camera.signs.matched + camera.signs.too_far < _POORLY_MATCHED:
                faults = {"pair": NO_PAIR}
            # Of a frame that does not match, an inspection tells more than a survey can.
            is_explained = camera.surveyed and "pair" in faults
            if not (is_inspected or is_explained):
                camera.surveyed = faults

    def _faults(self, camera: _Camera) -> Faults:
        signs, faults = camera.signs, dict(camera.surveyed)
        if signs.left_checksum == signs.right_checksum != 0 and not signs.is_pair:
            faults = {"same": SAME}
        elif not math.isnan(signs.nearest):
            faults["near"] = self._rig.too_near(self._rig.range.limits, round(signs.nearest))
        for side, count, texture in zip(
            ("left", "right"), camera.unchanged, signs[-2:], strict=True
        ):
            if count >= _FROZEN_FRAMES and texture:
                faults.pop("pair", None)
                message = (
                    f"The {side} view is frozen: it stays the same while the other one changes, so "
                    "the depth is wrong. Restart that camera."
                )
                faults = {"frozen": message} | faults
        if signs.is_pair:
            return faults
        kind, message = next(iter(faults.items()), ("pair", NO_PAIR))
        return faults | {kind: f"{message} Such a frame has no depth."}


def _track(cell: int, left: Tensor, right: Tensor, sure: Tensor) -> dict[str, Tensor]:
    return {"tracks": track_rows(left, right, sure, cell)}


def _has_changed(camera: _Camera, may_wait: bool) -> bool:
    """Whether the last survey may be out of date. If it found a fault, that may have ended."""
    now, then = camera.signs, camera.surveyed_signs or camera.signs
    if not may_wait:  # On a GPU a survey takes as long as a frame, so it must be rare.
        return now.is_pair != then.is_pair
    return bool(camera.surveyed) or abs(now.matched - then.matched) > _CHANGE


def batch_label(index: int, count: int) -> str:
    return f"Pair {index} of the batch: " if count > 1 else ""


def track_rows(left: Tensor, right: Tensor, coarse: Tensor, cell: int) -> Tensor:
    """(B, N, 4): left points from all over the image and their partners, as x and y of each.

    The views are (B, C, H, W), and `coarse` (B, h, w) has a rough disparity for each `cell`, or
    NaN. A point whose partner is unclear has NaN too. This is many times cheaper than
    `match_corners` and stays on the device, but finds only small offsets between the rows.
    """
    batch, device = len(left), left.device
    left, right = to_grey(left)[:, 0], to_grey(right)[:, 0]
    # Of each part of the image, the cell that changes most both along its row and across it.
    small = left[:, cell // 2 :: cell, cell // 2 :: cell][:, : coarse.shape[1], : coarse.shape[2]]
    corners = small.diff(dim=1)[:, :, 1:].abs().minimum(small.diff(dim=2)[:, 1:].abs())
    coarse = coarse[:, 1:, 1:]
    places = F.adaptive_max_pool2d_with_indices((corners + 0 * coarse).nan_to_num(-1), _GRID)[1]
    places = places.flatten(1)
    y, x = ((place + 1) * cell for place in (places // coarse.shape[2], places % coarse.shape[2]))
    disparity = coarse.flatten(1).gather(1, places)
    own = _patches(left, y, x, (0, 0))
    other = _patches(right, y, x - disparity.nan_to_num().round().long(), _REACH)

    def sums(values: Tensor) -> Tensor:
        return values.unfold(1, _PATCH[0], 1).sum(3).unfold(2, _PATCH[1], 1).sum(3)

    products = F.conv2d(other[None], own[:, None], groups=len(own))[0]
    energy = sums(other.square()) - sums(other).square() / math.prod(_PATCH)
    correlations = products * (energy * sums(own.square())).rsqrt()
    # A slanted edge fits in many rows, each time in another column, and so gets no lead.
    by_row = correlations.nan_to_num(0, 0, 0).amax(2)
    best, row = by_row[:, 1:-1].max(1, keepdim=True)
    above, below = by_row.gather(1, row), by_row.gather(1, row + 2)
    drop = row + 1 - _REACH[0] + (below - above) / (2 * (2 * best - above - below))
    is_far = (torch.arange(by_row.shape[1], device=device) - 1 - row).abs() > 1
    lead = best - (by_row * is_far).amax(1, keepdim=True)
    drop = drop.where((best > _LEAST_CORRELATION) & (lead > _LEAST_LEAD), math.nan).view(batch, -1)
    return torch.stack([x.float(), y.float(), x - disparity, y + drop], 2)


def _patches(views: Tensor, y: Tensor, x: Tensor, margins: tuple[int, int]) -> Tensor:
    """(B N, h, w): patches of mean 0 around points (B, N) of views (B, H, W)."""
    _, height, width = views.shape
    down, across = (
        torch.arange(-(side // 2) - margin, side // 2 + margin + 1, device=views.device)
        for side, margin in zip(_PATCH, margins, strict=True)
    )
    rows = (y[..., None, None] + down[:, None]).clamp(0, height - 1)
    places = (rows * width + (x[..., None, None] + across).clamp(0, width - 1)).flatten(1)
    patches = views.flatten(1).gather(1, places).view(-1, len(down), len(across))
    return patches - patches.mean((1, 2), keepdim=True)


def tracked_points(tracks: np.ndarray) -> Matches | None:
    """From one pair's (N, 4) of `track_rows`. None if they are too few to tell anything."""
    clear = tracks[np.isfinite(tracks).all(1)]
    return Matches(clear[:, :2], clear[:, 2:]) if len(clear) >= _LEAST_POINTS else None


def drift_at_borders(points: Matches, size: torch.Size) -> float:
    """By how many pixels a turn or a zoom of one view moves its rows at the image's borders."""
    drift, third = 0.0, len(points.left) // 3
    for places, side in zip(points.left.T, size[::-1], strict=True):
        # The medians of the two outer thirds, which a few slipped points cannot move.
        order = places.argsort()
        distance, step = (
            percentile(each[order[-third:]], 50) - percentile(each[order[:third]], 50)
            for each in (places, points.shifts[1])
        )
        if third >= _LEAST_POINTS and distance > side / 4:
            drift = max(drift, abs(step) / distance * side / 2)
    return drift
