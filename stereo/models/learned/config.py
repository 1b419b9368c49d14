"""What a weights file fixes about the learned method, and what a user may set for each run."""

from dataclasses import dataclass, fields
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stereo.errors import InputError
from stereo.models.layers import constant
from stereo.models.learned.features import PLANES
from stereo.ops._checks import check_flag, check_number, check_paths, check_whole
from stereo.ops._registration import is_direct

EVERYWHERE = 1e6  # A radius that holds every candidate.
_MAX_CHANNELS, _MAX_LIST, _MAX_REACH = 1024, 32, 1024  # Files are checked before anything is built.
_MAX_PASSES, _MAX_LEVELS, _MAX_MARGIN = 16, 5, 32
MAX_VOLUME_PIXELS = 250_000

# The maps that candidates are read from, at a level with a volume and at one without.
PROPOSALS = (
    *("current", "winner", "runner_up", "filled_from_left", "filled_from_right", "coarser"),
    *("mean_4", "mean_16", "mean_64"),
)
BACKGROUND_PROPOSALS = ("farthest", "farthest_nearby")
FINE_PROPOSALS = ("current", "winner", "runner_up", "mean_4", "mean_16")


class Candidate(NamedTuple):
    """A proposal's disparity, read some way off and then nudged. All are in pixels."""

    proposal: str
    dx: int = 0
    dy: int = 0
    nudge: float = 0

    def half_as_far(self) -> "Candidate":
        dx, dy = (int(reach / 2) or reach for reach in (self.dx, self.dy))
        return Candidate(self.proposal, dx, dy, round(self.nudge) / 2)


class Run(NamedTuple):
    """One of several matches of a pair, whose maps are merged."""

    size: float = 1
    more_levels: int = 0
    """With one more, the pyramid of an enlarged pair sees as far as before."""
    is_upside_down: bool = False


_THREE_RUNS = Run(), Run(1.75, 1), Run(1.5, 1)
RUNS = {
    1: (Run(),),
    2: (Run(), Run(1.5)),
    3: _THREE_RUNS,
    5: (*_THREE_RUNS, Run(2, 1, True), Run(1.25, 1, True)),  # Streets suffer upside down.
}
"""By the setting `runs`."""


class Gains(NamedTuple):
    """The factor on each of a candidate's features, before its logarithm."""

    offset: float = 4
    right_view: float = 1
    photometric: float = 30
    cost: float = 20
    total: float = 8
    step: float = 15


@dataclass(frozen=True)
class Config:
    inputs: int = 3
    """1 for a model that reads grey, and 3 for colour."""
    descriptor_channels: int = 32
    wide_scales: int = 0
    """How often the U-Net in the wide descriptor halves its map. With 0 there is no U-Net."""
    refiner_channels: int = 192
    widths: tuple[float, ...] = (1 / 3, 1 / 3, 2 / 3, 1, 1, 1)
    """The refiner's channels from the level's size down, as shares of `refiner_channels`."""
    pyramid: bool = True
    """Whether there is an upsampler, without which there can be only one level."""
    fine_scales: int = 3
    """The scales in the U-Net of the refiner for levels with no volume. With 0 all have one."""
    least_disparities: int = 6
    """At the coarsest level. With fewer, a winner that has no runner-up looks like a tie."""
    background: bool = True
    """Candidates: the farthest sure surfaces, for the sky and for what shows through gaps."""
    plane_fit: bool = True
    """A candidate after the first pass, in place of `mean_64`: a plane fitted by attention."""
    nudges: tuple[float, ...] = (-2, -0.5, 0.5, 2)
    """Candidates: the current disparity plus each of these, in multiples of half a pixel."""
    reaches: tuple[int, ...] = (1, 4, 12, 32)
    """Candidates: the current disparity so far to the left, to the right, above and below."""
    fine_nudges: tuple[float, ...] = (-2, 2)
    fine_reaches: tuple[int, ...] = (2, 6, 20)
    fine_vertical_reaches: tuple[int, ...] = (3, 14)
    """The same at levels with no volume, where above and below have distances of their own."""
    fine_winners: bool = False
    """Candidates at those levels: SGM's winner and runner-up, from the coarsest level."""
    polisher: bool = True
    """There, every second pass has a refiner with no U-Net, whose candidates lie half as far."""
    planes: tuple[str, ...] = (
        *("intensity", "detail", "contrast", "horizontal_gradient", "vertical_gradient"),
        *("lowest_total", "margin", "consistent"),
    )
    """What the refiner is told about the pixel itself: names from `features.PLANES`."""
    gains: tuple[float, ...] = Gains()
    blend_radius: float = 3.0
    """The last step blends only the candidates within so many pixels of the likeliest."""
    uncertainty: bool = True
    """Whether the model learns and gives one."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(field.default, tuple):  # JSON gives lists.
                values = tuple(getattr(self, field.name))
                check_whole(f"The length of {field.name}", len(values), 1, _MAX_LIST)
                object.__setattr__(self, field.name, values)
        if self.inputs not in (1, 3):
            raise InputError(f"inputs must be 1 for grey or 3 for colour, not {self.inputs!r}.")
        for name in ("descriptor_channels", "refiner_channels"):
            check_whole(name, getattr(self, name), 1, _MAX_CHANNELS)
        check_whole("The length of widths", len(self.widths), 2, _MAX_LIST)
        check_whole("The length of gains", len(self.gains), len(Gains()), len(Gains()))
        check_whole("least_disparities", self.least_disparities, 1, _MAX_REACH)
        check_whole("wide_scales", self.wide_scales, 0, 6)
        check_whole("fine_scales", self.fine_scales, 0, len(self.widths) - 1)
        check_number("blend_radius", self.blend_radius, 0, EVERYWHERE)
        for name in (
            "pyramid",
            "background",
            "plane_fit",
            "fine_winners",
            "polisher",
            "uncertainty",
        ):
            check_flag(name, getattr(self, name))
        for width in self.widths:
            check_number("Each width", width, 0, 1)
        for gain in self.gains:
            check_number("Each gain", gain, 0, 1000)
        for reach in self.reaches + self.fine_reaches + self.fine_vertical_reaches:
            check_whole("Each reach", reach, 1, _MAX_REACH)
        for nudge in self.nudges + self.fine_nudges:
            check_number("Each nudge", nudge, -_MAX_REACH, _MAX_REACH)
            if nudge % 0.5:
                raise InputError(f"Each nudge must be a multiple of 0.5, unlike {nudge}.")
        if unknown := [name for name in self.planes if name not in PLANES]:
            raise InputError(f"There is no plane {unknown[0]!r}. Choose from {', '.join(PLANES)}.")
        if self.fine_scales and not self.pyramid:
            raise InputError("Without a pyramid there are no fine levels. Set fine_scales to 0.")

    def channels(self, has_volume: bool) -> list[int]:
        """Of a refiner, from the level's size down."""
        widths = self.widths if has_volume else self.widths[: 1 + self.fine_scales]
        return [max(int(self.refiner_channels * share), 1) for share in widths]

    def proposals(self, has_volume: bool) -> tuple[str, ...]:
        return PROPOSALS + BACKGROUND_PROPOSALS * self.background if has_volume else FINE_PROPOSALS

    def candidates(self, has_volume: bool) -> list[Candidate]:
        proposals, nudges = self.proposals(has_volume), self.nudges
        horizontal = vertical = self.reaches
        if not has_volume:
            unused = () if self.fine_winners else ("winner", "runner_up")
            proposals, nudges = tuple(p for p in proposals if p not in unused), self.fine_nudges
            horizontal, vertical = self.fine_reaches, self.fine_vertical_reaches
        steps = [
            step
            for dx, dy in zip_longest(horizontal, vertical, fillvalue=0)
            for step in ((-dx, 0), (dx, 0), (0, -dy), (0, dy))
        ]
        return [
            *map(Candidate, proposals),
            *(Candidate("current", nudge=nudge) for nudge in nudges),
            *(Candidate("current", *step) for step in steps if any(step)),
        ]


_VERSION_2 = {
    "inputs": 1,
    "wide_scales": 0,
    "fine_scales": 0,
    "background": False,
    "plane_fit": False,
    "least_disparities": 1,
    "nudges": (-2, -1, -0.5, 0.5, 1, 2),
    "blend_radius": EVERYWHERE,
    "uncertainty": False,
}
OLDER_CONFIGS: dict[int, dict[str, Any]] = {
    1: _VERSION_2
    | {"refiner_channels": 128, "widths": (6 / 16, 6 / 16, 8 / 16, 1, 1, 1), "pyramid": False},
    2: _VERSION_2,
    3: {"plane_fit": False, "least_disparities": 1, "fine_winners": True, "polisher": False},
}
"""What files of those format versions have, where they do not say and the default differs."""


@dataclass(frozen=True)
class LearnedSettings:
    passes: int = 2
    """Of the refiner at full size. With none, the upsampler has the last word."""
    paths: int = 4
    p1: float = 0.6
    p2: float = 5.0
    edge: float = 0.15
    """The intensity step, in standard deviations of the image, at which p2 has halved."""
    levels: int = 0
    """With 0, their number follows the image's size."""
    coarse_passes: int = 2
    """At each level but the finest."""
    runs: int = 1
    """How many maps are merged, each from the pair at another size."""
    margin: int = 0
    """Near objects are grown by so many pixels."""

    def __post_init__(self) -> None:
        check_whole("levels", self.levels, 0, _MAX_LEVELS)
        check_whole("passes", self.passes, 1 if self.levels == 1 else 0, _MAX_PASSES)
        check_whole("coarse_passes", self.coarse_passes, 1, _MAX_PASSES)
        check_whole("margin", self.margin, 0, _MAX_MARGIN)
        check_whole("runs", self.runs, 1, max(RUNS))
        if self.runs not in RUNS:
            raise InputError(f"runs must be 1, 2, 3 or 5, not {self.runs}.")
        check_paths(self.paths)
        for name in ("p1", "p2", "edge"):
            check_number(name, getattr(self, name), 0.001, 100)

    def levels_for(self, pixels: int) -> int:
        """By default so many that the volume, and so the cost of a wide range, stays small."""
        levels = 2
        while levels < _MAX_LEVELS and pixels > MAX_VOLUME_PIXELS * 4 ** (levels - 1):
            levels += 1
        return self.levels or levels

    def penalties(self, like: Tensor, jitters: bool) -> Tensor:
        """(B, 3). Repeated calls copy nothing from the host, which would break graph capture."""
        values = self.p1, self.p2, self.edge
        if is_direct() and not jitters:
            return constant(values, like.dtype, like.device).expand(len(like), -1)
        exact = torch.stack([like.new_full(like.shape[:1], value) for value in values], 1)
        # The refiner should not come to depend on just one tuning of SGM.
        return exact * (torch.rand_like(exact) - 0.5).exp() if jitters else exact


def presets_for(config: Config) -> dict[str, LearnedSettings]:
    if not config.pyramid:
        return {"balanced": LearnedSettings(passes=3, levels=1)}
    levels = 0 if config.fine_scales else 2  # Further levels save nothing if each has a volume.
    best = (
        LearnedSettings(runs=2, coarse_passes=3)
        if config.fine_scales
        else LearnedSettings(runs=3, levels=levels)
    )
    return {
        "fast": LearnedSettings(passes=0, levels=levels),
        "balanced": LearnedSettings(levels=levels),
        "best": best,
    }
