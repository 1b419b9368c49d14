"""A census match of the shrunk views over a wide range: it sees what a method's own range hides.

It needs nothing from the method, and takes about a tenth of the time of `census`. Only `scan` waits
for the GPU.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.census import Census
from stereo.models.intensity import Intensity, to_grey
from stereo.ops._checks import MAX_DISPARITIES
from stereo.ops._partners import at_partner
from stereo.ops.common.standardize import standardize
from stereo.result import Status

LEAST_SIDE = 32
"""In a smaller image, finding no match says nothing about the pair."""

_CENSUS = Census()
_CENSUS.configure(None, {"p1": 10, "p2": 50})  # Low penalties keep small objects.
_TILT = 0.05  # For each cell, in mean steps of intensity.
_SURE = 0.5  # The confidence that chance matches stay below.
_FAINT = 2.0  # Over the cell's side: the share of the mean texture below which it is faint.
# A pair has this share of its texture matched, or else this correlation. Unrelated views of one
# street reach 0.08 and 0.32.
_LEAST_MATCHED, _LEAST_CORRELATION = 0.12, 0.42
_MOSTLY_MATCHED = 0.6
_LEAST_CELLS, _LEAST_PIXELS = 10, 180  # That are sure, for an object.
_SURELY = 5  # Times as many.
_FEWEST_CELLS, _MOST_CELLS = 24, 640  # Along the shorter side, and along a row.
_FAR_SHARE = 0.02  # Less than this at the far end of a scene is chance.
_LANES = 64  # Census rounds its range up to a multiple, so that much is free.
_RGBA = 4


class CoarseMatch(NamedTuple):
    """Maps (B, h, w) with one value for each square of `cell` pixels a side."""

    disparity: Tensor
    """In pixels of the full images. Where no match is sure, it is that of the background."""
    sure: Tensor
    """The same, but NaN where no match is sure."""
    slopes: Tensor
    """(2, B, h, w - 1): the steps of intensity along the rows of the left and the right view."""
    texture: Tensor
    """Their magnitudes."""
    cell: int

    def share(self, is_counted: Tensor) -> Tensor:
        """(B,): the share of the left view's texture in these cells. Blank parts have no say."""
        weights = self.texture[0]
        return (weights * is_counted[..., 1:]).sum((1, 2)) / weights.sum((1, 2)).clamp_(min=1e-9)

    def strong(self) -> Tensor:
        """`sure` without faint texture, such as the blocks of a JPEG, which match each other."""
        nearby = F.avg_pool2d(self.texture[0], 5, 1, 2)
        least = _FAINT / min(max(self.cell, 2), 4) * nearby.mean((1, 2), keepdim=True)
        return self.sure[..., 1:].where(nearby > least, math.nan)

    def correlation(self) -> Tensor:
        """(B,): how alike the matched cells are, sure or not. That holds for a pattern too."""
        own, (other, _) = (
            self.slopes[0],
            at_partner(self.slopes[1], self.disparity[..., 1:] / self.cell),
        )
        return F.cosine_similarity(own.flatten(1), other.flatten(1))


class Signs(NamedTuple):
    """What a coarse match says of a pair."""

    is_pair: float
    matched: float
    """The share of the texture that has a sure partner within the range, or nearer."""
    too_far: float
    """The share whose partner lies below the range."""
    nearest: float
    """The largest disparity if that is beyond the range, else NaN."""
    left_checksum: float
    right_checksum: float

    @property
    def fits_range(self) -> bool:
        return (
            self.matched > _LEAST_MATCHED and self.too_far < _FAR_SHARE and math.isnan(self.nearest)
        )


class Verdict(NamedTuple):
    signs: Tensor
    """(B, 6): the fields of `Signs`."""
    sure: Tensor
    """As in `CoarseMatch`."""
    marks: tuple[Tensor, Tensor, Tensor] | None = None
    """Whether it is no pair (B, 1, 1), what is too near (B, H, W), and the disparity (B, 1, 1)
    above which a method's own result is too near as well. None if nothing is to be marked."""


class Scene(NamedTuple):
    """The smallest and the largest disparity of a pair."""

    far: int
    near: int
    surely_near: int
    """`near` errs on the safe side, for a range. This takes more evidence, for a warning."""
    cell: int
    """About how exact they are."""
    is_whole: bool = True
    """If not, much of it has no sure match, and may lie anywhere."""

    def reaches_below(self, disparity: float) -> bool:
        return self.far < disparity - max(self.cell, 2)  # No rectification is perfect.


def choose_cell(shape: torch.Size, wanted: int, spare_bytes: int, on_gpu: bool) -> int:
    """The `wanted` side of a cell, or less for small images, or more for large ones."""
    batch, _, height, width = shape

    def needed(cell: int) -> int:  # The range is at most twice the width.
        return _CENSUS.working_bytes(batch * height * width // cell**2, 2 * width // cell, on_gpu)

    cell = max(min(wanted, min(height, width) // _FEWEST_CELLS), math.ceil(width / _MOST_CELLS))
    while needed(cell) > spare_bytes:
        cell += 1
    return min(cell, max(min(height, width) // 2, 1))


def match_coarsely(left: Tensor, right: Tensor, cell: int, start: int, stop: int) -> CoarseMatch:
    """Of views (B, C, H, W), over at least the disparities from `start` up to `stop`."""
    small = torch.cat([_shrunk(view, cell) for view in (left, right)])
    is_complete = all(not v.is_floating_point() and v.shape[1] != _RGBA for v in (left, right))
    both = Intensity(standardize(small)) if is_complete else Intensity.of(small)
    slopes = both.values[:, 0].diff()
    texture, (rows, columns) = slopes.abs(), small.shape[2:]
    # Census sees only noise on a blank surface. Tilted a little, that looks alike in both views,
    # and unlike any texture, so a blank box is found by its shape.
    x, y = (torch.arange(count, device=small.device) for count in (columns, rows))
    tilt = _TILT * texture.mean((1, 2))[:, None, None, None]
    both = both._replace(values=both.values.addcmul(tilt, x + math.sqrt(2) * y[:, None]))
    first = max(start // cell, 1 - columns)
    count = _LANES * math.ceil((stop / cell - first) / _LANES)
    last = min(first + min(count, MAX_DISPARITIES), columns)
    result = _CENSUS(*both.halves(), disp_min=first, disp_max=last)
    disparity = result.disparity * cell
    sure = disparity.where(result.confidence > _SURE, math.nan)
    slopes, texture = (each.unflatten(0, (2, -1)) for each in (slopes, texture))
    return CoarseMatch(disparity, sure, slopes, texture, cell)


def _shrunk(view: Tensor, cell: int) -> Tensor:
    """Grey sums (B, 1, h, w), which are NaN where a pixel has no data."""
    if view.dtype == torch.uint8 and view.shape[1] != _RGBA:  # Several times faster on a CPU.
        rows = view.unfold(2, cell, cell).sum(4, dtype=torch.int16 if cell < 128 else torch.int32)
    else:
        rows = to_grey(view).unfold(2, cell, cell).sum(4)
    # Cells overlap along the row, or fine texture would not match at a shift between two of them.
    return rows.unfold(3, cell + cell // 2, cell).sum((1, 4), dtype=torch.float32)[:, None]


def scan(left: Tensor, right: Tensor, cell: int) -> Scene | None:
    """Of all pairs of a batch, at any shift. None if the views have nothing in common."""
    height, width = left.shape[2:]
    if min(height, width) < LEAST_SIDE:
        return None
    reach = width * 7 // 8  # Beyond, the views overlap so little that they may match by chance.
    coarse = match_coarsely(left, right, cell, -reach, reach)
    matched = coarse.share(coarse.sure.isfinite())
    found = coarse.strong()[matched >= _LEAST_MATCHED].cpu().numpy()
    scene = scene_of(found[np.isfinite(found)], cell, _LEAST_CELLS)
    return scene and scene._replace(is_whole=bool(matched.min() >= _MOSTLY_MATCHED))


def scene_of(disparities: np.ndarray, cell: int, least: int) -> Scene | None:
    """A near object may be as small as `least` of the disparities. A far end is always broad."""
    if len(disparities) < _SURELY * least:
        return None
    ordered = np.sort(disparities)
    far = ordered[max(int(_FAR_SHARE * len(ordered)), least)]
    return Scene(round(far), round(ordered[-least]), round(ordered[-_SURELY * least]), cell)


def judge(left: Tensor, right: Tensor, cell: int, searched: range) -> Verdict:
    """Whether views (B, C, H, W) are a pair, and what in them is too near for the range."""
    height, width = left.shape[2:]
    start, stop = min(searched.start - 4 * cell, -width // 4), max(searched.stop, width // 2)
    coarse = match_coarsely(left, right, cell, start, max(stop, searched.stop + width // 4))
    matched = coarse.share(coarse.sure > searched.start - cell)
    too_far = coarse.share(coarse.sure <= searched.start - cell)
    is_pair, beyond = matched >= _LEAST_MATCHED, searched.stop + cell / 4
    checksums = coarse.texture.sum((2, 3))
    if left.is_cpu and is_pair.all() and not (coarse.sure > beyond).any():  # A GPU cannot skip.
        signs = torch.stack([is_pair, matched, too_far, matched * math.nan, *checksums], 1)
        return Verdict(signs, coarse.sure)
    is_pair |= (coarse.correlation() >= _LEAST_CORRELATION) & (too_far < _LEAST_MATCHED)

    # One false mark would stop a robot, so a frame has none unless it surely shows a near object.
    # Then every doubt goes the other way: outlines, blank parts and the range's last value count.
    least = max(_LEAST_CELLS, _LEAST_PIXELS / max(cell, 2) ** 2)
    strong = coarse.strong().nan_to_num(-math.inf)
    has_near = is_pair & ((strong > beyond).sum((1, 2)) >= least)
    end = torch.where(has_near, searched.stop - 1.5, math.inf)[:, None, None]
    grown = F.max_pool2d((coarse.disparity > end + 1).float(), 5, 1, 2).byte()
    too_near = F.interpolate(grown[:, None], (height, width))[:, 0].view(torch.bool)
    nearest = strong.amax((1, 2)).where(has_near, math.nan)
    signs = torch.stack([is_pair, matched, too_far, nearest, *checksums], 1)
    return Verdict(signs, coarse.sure, (~is_pair[:, None, None], too_near, end))


def enforce(verdict: Verdict, maps: dict[str, Tensor], searched: range) -> dict[str, Tensor]:
    """The fields of a `Result`: what is too near is marked, and what is no pair is emptied."""
    if verdict.marks is None:
        return maps
    disparity, (is_void, too_near, end) = maps["disparity"], verdict.marks
    too_near = (too_near | (disparity > end)) & ~disparity.isnan()
    values = {  # Where it is too near, and where there is no pair.
        "disparity": (searched[-1], math.nan),
        "confidence": (0, 0),
        "status": (Status.TOO_NEAR.value, Status.NO_DATA.value),
        "uncertainty": (math.inf, math.nan),
    }
    marked = {
        name: maps[name].masked_fill(too_near, near).masked_fill_(is_void, void)
        for name, (near, void) in values.items()
        if name in maps
    }
    if "right_disparity" in maps:
        marked["right_disparity"] = maps["right_disparity"].masked_fill(is_void, math.nan)
    return maps | marked
