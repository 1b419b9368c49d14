"""Semi-global matching with MC-CNN's penalties."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.ops._checks import (
    COST,
    FLOAT,
    View,
    check_number,
    check_tensors,
    check_volume_range,
    orient,
)
from stereo.ops._registration import like_first, torch_op
from stereo.ops._volumes import CELLS, padded, partner_rows
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_EDGES = Kernel("sgm/sgm", "sgm_edges")
_NARROW = Kernel("sgm/sgm")
_WIDE = Kernel("sgm/sgm", "sgm_wide")
STEP_OUTSIDE = 10.0  # The step in intensity from outside the image onto its border.
_FLAT, _EDGE = -1, 1
MAX_PENALTY = 10_000  # Keeps sums finite in float16.
_MIN_DIVISOR = 0.5


def sgm(
    volume: Tensor,
    left: Tensor,
    right: Tensor,
    *,
    p1: float,
    p2: float,
    q1: float = 1.0,
    q2: float = 1.0,
    alpha: float = 1.0,
    edge_threshold: float = 0.0,
    disp_min: int = 0,
    view: View = "left",
) -> Tensor:
    """The mean of the path costs rightwards, leftwards, downwards and upwards.

    Args:
        volume: float32 or float16 (B, H, W, D). Paths are followed in float32 either way.
        left, right: float32 (B, 1, H, W), the images whose edges lower the penalties.
        p1, p2: the penalties for a change of one disparity and of more.
        q1, q2, edge_threshold: the penalties are whole where the intensity step along the path is
            under `edge_threshold` in both images, divided by q1 q2 where it is over it in both,
            and divided by q1 elsewhere.
        alpha: divides p1 for a disparity that grows towards the bottom of the image.
    """
    check_tensors(
        volume=(volume, "B H W D", COST),
        left=(left, "B 1 H W", FLOAT),
        right=(right, "B 1 H W", FLOAT),
    )
    check_volume_range(volume, disp_min)
    check_penalties(p1, p2, q1, q2, alpha)
    check_number("edge_threshold", edge_threshold)
    own, other, sign = orient(left, right, view)
    return _sgm(volume, own, other, disp_min, sign, [p1, p2, q1, q2, alpha], edge_threshold)


def check_penalties(p1: float, p2: float, q1: float, q2: float, alpha: float) -> None:
    for name, penalty in (("p1", p1), ("p2", p2)):
        check_number(name, penalty, 0, MAX_PENALTY)
    for name, divisor in (("q1", q1), ("q2", q2), ("alpha", alpha)):
        check_number(name, divisor, _MIN_DIVISOR)


@torch_op(fake=like_first)
def _sgm(
    volume: Tensor,
    own: Tensor,
    other: Tensor,
    disp_min: int,
    sign: int,
    penalties: list[float],
    threshold: float,
) -> Tensor:
    batch, height, width, count = volume.shape
    own, other = dense(own[:, 0]), dense(other[:, 0])
    costs = padded(volume) if volume.is_cuda else dense(volume.float())
    total = like_first(costs) if volume.is_cuda else torch.zeros_like(costs)
    for vertical, lines in ((False, height), (True, width)):
        if volume.is_cuda:
            tables = [_edge_table(image, sign, vertical, threshold) for image in (own, other)]
            settings = height, width, disp_min, costs.shape[3], sign, vertical, *penalties
            threads = ceil_div(costs.shape[3], CELLS * WARP) * WARP  # That walk one path.
            walk = _NARROW if threads == WARP else _WIDE
            walk(costs, *tables, total, *settings, blocks=batch * lines, block=(threads, 2))
        else:
            kinds, of_other = (_step_kinds(image, vertical, threshold) for image in (own, other))
            outside = float(np.sign(STEP_OUTSIDE - threshold))
            tensors = costs, kinds, partner_rows(of_other, disp_min, count, sign, outside), total
            options = sign, vertical, np.array(penalties, np.float32)
            parallel_for(_walk_lines, batch * lines, *tensors, *options)
    return total[..., :count].to(volume.dtype).contiguous()


def _edge_table(image: Tensor, sign: int, vertical: bool, threshold: float) -> Tensor:
    """The GPU's form of `_step_kinds`, laid out as sgm.cu describes."""
    batch, height, width = image.shape
    table = image.new_empty((batch, height + 1, width + 2 * CELLS), dtype=torch.int16)
    _EDGES.elementwise(table.numel(), image, table, *image.shape, sign, vertical, threshold)
    return table


def _step_kinds(image: Tensor, vertical: bool, threshold: float) -> Tensor:
    """Whether the step onto each pixel, from above or from the left, is flat or an edge."""
    steps = image.diff(dim=1 if vertical else 2).abs()
    steps = F.pad(steps, (0, 0, 1, 0) if vertical else (1, 0), value=STEP_OUTSIDE)
    return (steps - threshold).sign().to(torch.int8)


@cpu_kernel("nnan", "nsz")
def _walk_lines(
    start: int,
    stop: int,
    volume: np.ndarray,
    own_kinds: np.ndarray,
    partner_kinds: np.ndarray,
    total: np.ndarray,
    sign: int,
    vertical: bool,
    penalties: np.ndarray,
) -> None:
    _, height, width, count = volume.shape
    lines, length = (width, height) if vertical else (height, width)
    p1, p2, q1, q2, alpha = penalties
    one, share = np.float32(1), np.float32(0.25)
    excess = np.full(count + 2, np.inf, np.float32)  # L minus its minimum, between two guards.
    below, same, above = excess[:-2], excess[1:-1], excess[2:]
    path = np.empty(count, np.float32)
    for line in range(start, stop):
        image, index = divmod(line, lines)
        for backwards in (False, True):
            from_below = p1 / alpha if vertical and not backwards else p1
            from_above = p1 / alpha if vertical and backwards else p1
            same[:] = 0
            for step in range(length):
                position = length - 1 - step if backwards else step
                y, x = (position, index) if vertical else (index, position)
                # Going backwards, the step onto a pixel is the one recorded at its successor.
                at = min(position + backwards, length - 1)
                v, u = (at, index) if vertical else (index, at)
                kind = own_kinds[image, v, u]
                kinds = partner_kinds[image, v, width - 1 - u if sign > 0 else u :]
                mixed = one / q1
                agreed = one if kind == _FLAT else one / (q1 * q2) if kind == _EDGE else mixed

                costs, sums = volume[image, y, x], total[image, y, x]
                lowest = np.float32(np.inf)
                for cell in range(count):
                    scale = agreed if kinds[cell] == kind else mixed
                    shifted = min(
                        below[cell] + scale * from_below, above[cell] + scale * from_above
                    )
                    path[cell] = costs[cell] + min(shifted, min(same[cell], scale * p2))
                    lowest = min(lowest, path[cell])
                for cell in range(count):
                    sums[cell] += share * path[cell]
                if lowest == np.inf:  # No cell is in range, so the path starts afresh.
                    same[:] = 0
                else:
                    for cell in range(count):
                        same[cell] = path[cell] - lowest
