"""The stages of stereo matching, as torch ops with a CUDA and a CPU form.

Images are (B, C, H, W), maps are (B, H, W), and volumes are (B, H, W, D). Cell k of a volume holds
the cost of disparity `disp_min + k`: lower is better, and +inf marks a partner outside the image.
`view` names the image whose pixels a volume is indexed by. The volumes that a network
convolves or regresses have D before H and W instead, as each of those ops states.
"""

from stereo.ops.correlation_lookup import correlation_lookup
from stereo.ops.correlation_volume import correlation_volume
from stereo.ops.cross_aggregation import cross_aggregate, cross_arms
from stereo.ops.feature_volumes import concat_volume, group_correlation
from stereo.ops.filters import blur, median
from stereo.ops.normalize import normalize
from stereo.ops.occlusions import (
    fill_mismatches,
    fill_occlusions,
    left_right_status,
    remove_nonvisible,
    remove_occluded,
)
from stereo.ops.resampling import convex_upsample, warp
from stereo.ops.sgm import sgm
from stereo.ops.window_costs import ad_cost, census_cost
from stereo.ops.winners import soft_argmin, subpixel, winner

__all__ = [
    "ad_cost",
    "blur",
    "census_cost",
    "concat_volume",
    "convex_upsample",
    "correlation_lookup",
    "correlation_volume",
    "cross_aggregate",
    "cross_arms",
    "fill_mismatches",
    "fill_occlusions",
    "group_correlation",
    "left_right_status",
    "median",
    "normalize",
    "remove_nonvisible",
    "remove_occluded",
    "sgm",
    "soft_argmin",
    "subpixel",
    "warp",
    "winner",
]
