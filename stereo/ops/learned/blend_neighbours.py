"""The upsampler's last step: each fine pixel is a blend of 3 x 3 coarse ones. Private."""

import torch
from torch import Tensor

from stereo.ops._registration import is_direct
from stereo.ops.learned.describe_candidates import QUAD, from_quads
from stereo.ops.learned.upsampler_inputs import NEIGHBOURS
from stereo.runtime.cuda.kernel import Kernel, dense

_KERNEL = Kernel("learned/blend_neighbours")
RESIDUAL, CONFIDENCE, HEAD = NEIGHBOURS, NEIGHBOURS + 1, 12  # Tensor cores want 4 x 12.


def disparity_and_logit(head: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """Both (B, 2 H, 2 W), from the head (B, H, W, 4, 12) and `upsampler_inputs`' disparities."""
    weights = head[..., :NEIGHBOURS].movedim(4, 0).softmax(0, torch.float32)
    blend = (weights * neighbours[..., None]).sum(0)
    return from_quads(blend + head[..., RESIDUAL]), from_quads(head[..., CONFIDENCE]).float()


def blend_neighbours(head: Tensor, neighbours: Tensor, low: int, high: int) -> list[Tensor]:
    """That disparity, from `low` to `high`, and its confidence. One kernel in inference."""
    if not (is_direct() and head.is_cuda):
        disparity, logit = disparity_and_logit(head, neighbours)
        return [disparity.clamp(low, high), logit.sigmoid()]
    batch, height, width = head.shape[:3]
    output, pixels = neighbours.new_empty((2, batch, 2 * height, 2 * width)), batch * height * width
    _KERNEL.elementwise(QUAD * pixels, dense(head), neighbours, output, pixels, width, low, high)
    return list(output)
