"""The maps that the refiner reads, from SGM's winners at two sizes. Private."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.ops._partners import at_partner
from stereo.ops._registration import torch_op
from stereo.ops.fill_occlusions import fill_occlusions
from stereo.ops.learned.describe_candidates import PROPOSALS, Map
from stereo.ops.learned.winner_takes_all import Winners
from stereo.result import Status
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_KERNEL = Kernel("learned/sgm_proposals")
AGREEMENT = 1.5  # Pixels by which the two views' winners may differ.
LEAST_TRUST = 0.3


def sgm_proposals(
    images: Tensor, local: Winners, wide: Winners, start: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """The proposals' disparities and confidences (2, 9, B, H, W), and the maps of `Evidence`.

    The proposals are: the map to start from; the winner, whose confidence says whether it passed
    the left-right check; the runner-up; the winner with failed pixels filled from the left, and
    from the right; and the coarser map. The last three are left unwritten. In place of the levelled
    image stands the left one less the right one at the winner.

    Args:
        images: (2 B, 1, H, W), with H and W even.
        start: the coarser level's disparity and confidence at this size, or nothing.
    """
    if images.is_cuda:
        return _sgm_proposals([images, *local, wide.winner, wide.margin, wide.lowest, *start])

    halved = torch.stack([2 * wide.winner, wide.margin.tanh(), wide.lowest])
    *of_wide, wide_lowest = F.interpolate(halved, scale_factor=2.0)
    seen, in_frame = at_partner(local.right_winner, local.winner)
    agrees = in_frame & ((seen - local.winner).abs() <= AGREEMENT)
    status = (~agrees).byte() * Status.OCCLUDED.value
    from_left = fill_occlusions(local.winner, status)
    from_right = fill_occlusions(local.winner.flip(2), status.flip(2)).flip(2)

    passed, confidence = agrees.float(), local.margin.tanh()
    trust = passed * (LEAST_TRUST + (1 - LEAST_TRUST) * confidence)
    proposals = [
        start or (torch.minimum(from_left, from_right), trust),
        (local.winner, passed),
        (local.runner_up, 1 - confidence),
        (from_left, passed),
        (from_right, passed),
        start or of_wide,
    ]
    planes = images.new_empty((2, PROPOSALS, *passed.shape))
    for plane, maps in zip(planes, zip(*proposals, strict=True), strict=True):
        torch.stack(maps, out=plane[: len(maps)])
    left, right = images[:, 0].chunk(2)
    difference = left - at_partner(right, local.winner)[0]
    maps = left, difference, right, local.right_winner, local.lowest, wide_lowest
    return planes, torch.stack(maps)


def _outputs(inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
    like = inputs[1]
    return like.new_empty((2, PROPOSALS, *like.shape)), like.new_empty((len(Map), *like.shape))


@torch_op(fake=_outputs)
def _sgm_proposals(inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
    (batch, height, width), outputs = inputs[1].shape, _outputs(inputs)
    tensors = [*map(dense, inputs), None, None][:11]
    threads = batch * height * ceil_div(width, WARP) * WARP
    _KERNEL.elementwise(threads, *tensors, *outputs, batch * height * width, height, width)
    return outputs
