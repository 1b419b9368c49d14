"""How cost volumes (B, H, W, D) are laid out for the kernels. A cell is one pixel's one cost."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

CELLS = 8  # That a thread loads at once, so volumes are padded to a multiple of it.
# A key holds a cost in its high half and that cost's cell in the low. This one loses to all others.
NO_KEY = 0x7FFF0000
RIVAL_DISTANCE = 2  # The runner-up lies farther than this from the winner.


def empty_volume(image: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    batch, _, height, width = image.shape
    return image.new_empty((batch, height, width, count), dtype=dtype)


def padded_count(count: int) -> int:
    return ceil_div(count, CELLS) * CELLS


def padded(volume: Tensor) -> Tensor:
    """The volume with a multiple of eight cells a pixel, the new ones out of range."""
    missing = padded_count(volume.shape[-1]) - volume.shape[-1]
    return dense(F.pad(volume, (0, missing), value=math.inf) if missing else volume)


def out_of_range(volume: Tensor, disparities: range) -> Tensor:
    """The cells (W, D) of a left volume that have no partner, or only pad it."""
    x, cell = (torch.arange(size, device=volume.device) for size in volume.shape[2:])
    partner = x[:, None] - disparities.start - cell
    return (partner < 0) | (partner >= len(x)) | (cell >= len(disparities))


def seen_from_right(volume: Tensor, disp_min: int) -> Tensor:
    """The right view's volume with the costs of a left one."""
    count = volume.shape[-1]
    wide = F.pad(volume, (0, 0, max(-disp_min, 0), max(disp_min + count, 0)), value=math.inf)
    start = wide[:, :, max(disp_min, 0) :]
    return start.as_strided(volume.shape, (*wide.stride()[:2], count, count + 1)).contiguous()


def cells_per_lane(count: int, kernel: Kernel) -> int:
    """The smallest of the kernel's sizes with which one warp holds `count` cells."""
    return min(size for size in kernel.sizes if size * WARP >= count)


def empty_checkpoints(volume: Tensor, steps: int, words: int) -> Tensor:
    """So many words for each segment of a volume's rows or columns (see segments.cuh)."""
    batch, height, width, _ = volume.shape
    segments = max(height * ceil_div(width, steps), width * ceil_div(height, steps))
    return volume.new_empty((batch, segments, words), dtype=torch.int32)


def partner_rows(rows: Tensor, disp_min: int, count: int, sign: int, outside: float) -> Tensor:
    """Rearrange the other image's rows (..., W) so that a pixel's partners are consecutive.

    The partners of column x start at W - 1 - x in the left view and at x in the right one. The
    CPU forms can then run vector instructions along the disparities, with no bounds checks.
    """
    width = rows.shape[-1]
    columns = torch.arange(width + count - 1) + disp_min
    columns = width - 1 - columns if sign > 0 else columns
    gathered = rows[..., columns.clamp(0, width - 1)]
    return gathered.masked_fill((columns < 0) | (columns >= width), outside).contiguous()
