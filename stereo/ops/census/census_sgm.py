"""The census method's SGM, from words to winners. Private: it checks no arguments."""

import torch
from torch import Tensor

from stereo.ops._registration import like_first, torch_op
from stereo.ops._volumes import cells_per_lane
from stereo.ops.census import census_sgm_cpu
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, count_processors, dense

_TABLES = Kernel("census/census_transform", "census_tables")
_PATHS = Kernel("census/census_paths")
_WINNERS = Kernel("census/census_winners")
_WINNERS_OF_EIGHT = Kernel("census/census_winners", "census_winners_of_eight")
WARPS, STRIP = 4, 4
_SPARSE_BELOW = 8  # With fewer warps to a multiprocessor, two share each strip of columns.
_SECTOR = 32  # Bytes. Warps that shared one would make the memory read it before writing it.
MAX_PENALTY = 127  # The CPU keeps the sum of two in a byte.


def _winners(_words: Tensor, left: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    return like_first(left), like_first(left), left.new_empty(left.shape, dtype=torch.int32)


@torch_op(fake=_winners)
def census_sgm(
    words: Tensor, left: Tensor, start: int, stop: int, paths: int, p1: int, p2: int, edge: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum 4 or 8 paths over the Hamming distances between words, for range(start, stop).

    A cell out of frame is compared with the right image's nearest column.

    Args:
        words: from `census_transform`.
        left: (B, H, W). Where it steps by `edge` along a path, p2 has halved.

    Returns:
        Maps (B, H, W): the winner, with a subpixel fit; its margin over the runner-up, or 0; and
        for each right pixel an int32: its lowest cost in the high half, and that cell in the low.
    """
    winners = _winners(words, left)
    left, penalties = dense(left), (p1, p2, edge)
    if not left.is_cuda:
        census_sgm_cpu.run(words, left, winners, range(start, stop), paths, penalties)
        return winners

    batch, height, width = shape = left.shape
    disp_min, count = start, stop - start
    size = cells_per_lane(count, _PATHS)
    unit = max(size, _SECTOR)
    pitch = ceil_div(count, unit) * unit

    # A strip on a diagonal leaves the image whole before it comes back on the other side.
    copies, strips = 1 if paths == 4 else STRIP, ceil_div(width + STRIP - 1, STRIP)
    rows, length = copies * height, strips + size * WARP // 4
    tables = words.new_empty((2 + paths // 4, batch, rows, length, 4))
    layout = *shape, copies, strips
    settings = length, paths, disp_min, *penalties
    _TABLES.elementwise(batch * rows * length, left, words, tables, *layout, *settings)

    volumes = left.new_empty((paths - 1, *shape, pitch), dtype=torch.uint8)
    sizes = *layout, count, pitch, p1
    column_warps = batch * (paths - 2) * strips
    # With only a warp or two to a scheduler, those that get two would keep all others waiting.
    is_sparse = paths == 4 and column_warps < _SPARSE_BELOW * count_processors(left.device)
    shares = 2 if is_sparse else 1
    blocks = ceil_div(shares * column_warps + 2 * batch * height, WARPS)
    _PATHS.sizes[size](
        tables, volumes, *sizes, paths, shares, blocks=blocks, block=(WARPS * WARP, 1)
    )

    pick = (_WINNERS if paths == 4 else _WINNERS_OF_EIGHT).sizes[size]
    pick(tables, volumes, *winners, *sizes, disp_min, blocks=batch * height, block=(2 * WARP, 2))
    return winners
