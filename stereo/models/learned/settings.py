"""The settings of the learned method."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from stereo.errors import InputError
from stereo.ops._checks import check_number, check_paths, check_whole

_MAX_PASSES, _MAX_LEVELS = 16, 5
# Size, and whether upside down. Streets suffer upside down, so those runs come last.
_RUNS = (1, False), (1.75, False), (1.5, False), (2, True), (1.25, True)


@dataclass(frozen=True)
class LearnedSettings:
    passes: int = 2
    """Of the refiner at full size. With none, the upsampler has the last word."""
    paths: int = 4
    p1: float = 0.6
    p2: float = 5.0
    edge: float = 0.15
    """The intensity step, in standard deviations of the image, at which p2 has halved."""
    levels: int = 2
    coarse_passes: int = 2
    """At each level but the finest."""
    runs: int = 1
    """How many maps are merged, each from the pair at another size."""

    def __post_init__(self) -> None:
        check_whole("levels", self.levels, 1, _MAX_LEVELS)
        check_whole("passes", self.passes, 0 if self.levels > 1 else 1, _MAX_PASSES)
        check_whole("coarse_passes", self.coarse_passes, 1, _MAX_PASSES)
        check_whole("runs", self.runs, 1, len(_RUNS))
        if self.runs % 2 == 0:
            raise InputError(f"runs must be odd, to have a middle one, not {self.runs}.")
        check_paths(self.paths)
        for name in ("p1", "p2", "edge"):
            check_number(name, getattr(self, name), 0.001, 100)

    def sizes_and_flips(self) -> Sequence[tuple[float, bool]]:
        return _RUNS[: self.runs]

    def passes_by_level(self, is_enlarged: bool) -> Sequence[int]:
        """From the finest on. For an enlarged pair, a pyramid grows to see as far as before."""
        coarser_levels = self.levels - 1 + (is_enlarged and self.levels > 1)
        return [self.passes] + [self.coarse_passes] * coarser_levels

    def penalties(self, like: Tensor, jitters: bool) -> Tensor:
        """(B, 3), filled on the device, since a copy from the host would break graph capture."""
        values = self.p1, self.p2, self.edge
        exact = torch.stack([like.new_full(like.shape[:1], value) for value in values], 1)
        # The refiner should not come to depend on just one tuning of SGM.
        return exact * (torch.rand_like(exact) - 0.5).exp() if jitters else exact


PRESETS = {
    "fast": LearnedSettings(passes=0),
    "balanced": LearnedSettings(),
    "best": LearnedSettings(runs=3),
}
