"""What is done with the finished maps: the safety margin, the uncertainty's floor, the status."""

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo import ops
from stereo.models.learned.stages import Stage
from stereo.result import Status

DOUBTFUL_BELOW = 0.5
_RIG_ERROR = 0.08  # Pixels, fitted to the errors on Middlebury and ETH3D.
_LEAST_JUMP = 2  # Pixels of disparity that make an outline.


def grow_near_objects(estimate: Tensor, margin: int) -> Tensor:
    """Beside an outline, a pixel takes the maps (3, B, H, W) of the nearest within `margin`."""
    disparity, confidence = estimate[:2]
    # Of pixels about as near, the surest counts. Else one stray would put its doubt on the margin.
    rank = (disparity + confidence)[:, None]
    _, places = F.max_pool2d(rank, 2 * margin + 1, 1, margin, 1, False, True)
    sources = places.flatten(1).expand(len(estimate), -1, -1)
    grown = estimate.flatten(2).gather(2, sources).view_as(estimate)
    # A steep surface rises by up to a pixel for each pixel, and must stay where it is.
    return grown.where(grown[0] - disparity > max(_LEAST_JUMP, margin), estimate)


def with_rig_error(uncertainty: Tensor) -> Tensor:
    """A real rig's calibration is a little off too, which no pair of images shows."""
    return (uncertainty * uncertainty + _RIG_ERROR**2).sqrt()


@Stage
def read_status(disparity: Tensor, confidence: Tensor) -> Tensor:
    """The map's geometry says what the right camera cannot see. All are (B, H, W)."""
    width = disparity.shape[2]
    partner = (torch.arange(width, device=disparity.device) - disparity).round()
    status = (confidence < DOUBTFUL_BELOW).byte() * Status.MISMATCHED.value
    status = status.masked_fill(ops.remove_occluded(disparity).isnan(), Status.OCCLUDED.value)
    return status.masked_fill((partner < 0) | (partner >= width), Status.OUT_OF_FRAME.value)
