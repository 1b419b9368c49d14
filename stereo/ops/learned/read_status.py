"""The status of each pixel, read off the learned method's final maps. Private."""

import torch
from torch import Tensor

from stereo.ops._registration import is_direct
from stereo.ops.remove_occluded import remove_occluded
from stereo.result import Status
from stereo.runtime.cuda.kernel import Kernel, dense

_KERNEL = Kernel("learned/read_status")
DOUBTFUL_BELOW = 0.5


def read_status(disparity: Tensor, confidence: Tensor) -> Tensor:
    """The map's geometry says what the right camera cannot see. All are (B, H, W)."""
    width, pixels, visible = disparity.shape[2], disparity.numel(), remove_occluded(disparity)
    if is_direct() and disparity.is_cuda:
        status = torch.empty_like(visible, dtype=torch.uint8)
        maps = dense(disparity), dense(confidence), visible
        _KERNEL.elementwise(pixels, *maps, status, pixels, width)
        return status
    partner = (torch.arange(width, device=disparity.device) - disparity).round()
    status = (confidence < DOUBTFUL_BELOW).byte() * Status.MISMATCHED.value
    status.masked_fill_(visible.isnan(), Status.OCCLUDED.value)
    return status.masked_fill_((partner < 0) | (partner >= width), Status.OUT_OF_FRAME.value)
