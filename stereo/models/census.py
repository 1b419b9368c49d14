"""The real-time method: census and SGM in whole numbers, the same to the bit on every device."""

from dataclasses import dataclass

from torch import Tensor

from stereo import ops
from stereo.models.intensity import Images, standardized
from stereo.models.model import Footprint, Model
from stereo.ops._checks import check_number, check_paths, check_whole
from stereo.ops.census.census_sgm import MAX_PENALTY, census_sgm
from stereo.ops.census.census_transform import census_transform
from stereo.ops.census.check_and_fill import VOTERS, check_and_fill
from stereo.result import Result

_EVEN_MARGIN_PER_PATH = 8  # Of 32 bits.
_LONG_RANGE, _LONG_PADDING = 1024, 192  # On a GPU a longer one takes as much as so many more cells.


@dataclass(frozen=True)
class CensusSettings:
    paths: int = 4
    p1: int = 16
    p2: int = 127
    """Both in bits of Hamming distance."""
    edge: float = 0.3
    """The intensity step, in standard deviations of the image, at which p2 has halved."""
    votes: int = 11
    """How many of 25 pixels nearby must agree with a pixel for it to be kept."""

    def __post_init__(self) -> None:
        check_paths(self.paths)
        check_whole("p1", self.p1, 0, MAX_PENALTY)
        check_whole("p2", self.p2, self.p1, MAX_PENALTY)
        check_number("edge", self.edge, 0.001, 100)
        check_whole("votes", self.votes, 1, VOTERS)


class Census(Model):
    architecture = "census"
    settings = CensusSettings()
    has_volumes, is_light = False, True

    def forward(
        self, left: Images, right: Images, *, disp_max: int, disp_min: int = 0
    ) -> Result[Tensor]:
        pair = standardized(left, right, disp_min, disp_max)
        own, other, paths = pair.left.values[:, 0], pair.right.values[:, 0], self.settings.paths
        penalties = self.settings.p1, self.settings.p2, self.settings.edge

        words = census_transform(own, other)
        winners = census_sgm(words, own, disp_min, disp_max, paths, *penalties)
        disparity, confidence, status = check_and_fill(
            list(winners), words[0], disp_min, self.settings.votes, _EVEN_MARGIN_PER_PATH * paths
        )
        return pair.result(ops.median(disparity), confidence, status)

    def working_bytes(self, pixels: int, disparities: int, on_gpu: bool) -> int:
        padding = _LONG_PADDING if on_gpu and disparities > _LONG_RANGE else 0
        return super().working_bytes(pixels, disparities + padding, on_gpu)

    def footprint(self, on_gpu: bool) -> Footprint:
        volumes = self.settings.paths - 1 if on_gpu else self.settings.paths // 2 - 1
        return Footprint(80 + 64 * volumes, volumes)  # A pixel's cells are rounded up to 64.
