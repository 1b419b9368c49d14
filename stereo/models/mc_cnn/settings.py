"""The settings of MC-CNN's stereo method, and its published values for each cost and data set."""

from dataclasses import dataclass
from functools import partial

from stereo.ops._checks import check_flag, check_number, check_whole
from stereo.ops.cross_aggregation import MAX_ARM_LENGTH
from stereo.ops.filters import MAX_SIGMA, MIN_SIGMA
from stereo.ops.sgm import check_penalties

_MAX_REPEATS = 64


@dataclass(frozen=True)
class McCnnSettings:
    """Intensities are in standard deviations of the image. MC-CNN's names are in the comments."""

    p1: float  # pi1
    p2: float  # pi2
    q1: float  # sgm_q1
    q2: float  # sgm_q2
    alpha: float  # alpha1
    edge_threshold: float  # tau_so
    blur_sigma: float
    blur_threshold: float  # blur_t
    arm_length: int = 1  # L1 - 1
    arm_threshold: float = 0.0  # tau1
    aggregations_before: int = 0  # cbca_i1
    aggregations_after: int = 0  # cbca_i2
    sgm_passes: int = 1  # sgm_i
    fill_occlusions: bool = True
    fill_mismatches: bool = True
    subpixel: bool = True
    median: bool = True
    blur: bool = True

    def __post_init__(self) -> None:
        check_penalties(self.p1, self.p2, self.q1, self.q2, self.alpha)
        for name in ("edge_threshold", "blur_threshold", "arm_threshold"):
            check_number(name, getattr(self, name))
        for name in ("aggregations_before", "aggregations_after", "sgm_passes"):
            check_whole(name, getattr(self, name), 0, _MAX_REPEATS)
        check_number("blur_sigma", self.blur_sigma, MIN_SIGMA, MAX_SIGMA)
        check_whole("arm_length", self.arm_length, 1, MAX_ARM_LENGTH)
        for name in ("fill_occlusions", "fill_mismatches", "subpixel", "median", "blur"):
            check_flag(name, getattr(self, name))


_kitti = McCnnSettings
_middlebury = partial(McCnnSettings, fill_occlusions=False, fill_mismatches=False)

# The columns are the fields above, from p1 to aggregations_after.
# fmt: off
FAST_PRESETS = {
    "kitti2012":       _kitti(4,    55.72, 3,   2.5, 1.5,  0.02, 7.74, 5),
    "kitti2015":       _kitti(2.3,  18.38, 3,   2,   1.25, 0.08, 4.64, 5),
    "middlebury": _middlebury(2.3,  24.3,  4,   2,   1.5,  0.08, 6,    2),
}
ACCURATE_PRESETS = {
    "kitti2012":       _kitti(1.32, 24.25, 3,   2,   2,    0.08, 5.99, 6, 4,  0.13, 2, 0),
    "kitti2015":       _kitti(2.3,  24.25, 3,   2,   1.75, 0.08, 5.99, 5, 4,  0.03, 2, 4),
    "middlebury": _middlebury(1.3,  13.9,  4.5, 2,   2.75, 0.13, 1.67, 2, 13, 0.02, 2, 16),
}
CENSUS_PRESETS = {
    "kitti2012":       _kitti(4,    128,   3,   3.5, 1.25, 1,    7.74, 6, 1,  0.01, 4, 8),
    "kitti2015":       _kitti(4,    128,   3,   3.5, 1.25, 1,    7.74, 6, 1,  0.01, 4, 8),
    "middlebury": _middlebury(4,    32,    4,   3,   1.5,  1,    2.78, 3, 4,  0.22, 8, 8),
}
AD_PRESETS = {
    "kitti2012":       _kitti(0.76, 13.93, 3.5, 2,   2.5,  0.01, 7.74, 6, 2,  0.03, 0, 4),
    "kitti2015":       _kitti(0.76, 13.93, 3.5, 2,   2.5,  0.01, 7.74, 6, 2,  0.03, 0, 4),
    "middlebury": _middlebury(0.4,  8,     3,   4,   2.5,  0.08, 7.74, 1, 4,  0.36, 0, 4),
}
# fmt: on
