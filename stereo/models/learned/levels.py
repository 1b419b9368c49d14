"""What one level of the pyramid hands to the next, and how a level is matched in bands of rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from stereo.models.learned.semi_global import SemiGlobalMatch

BAND_OVERLAP = 48  # Rows of context on each side of a band, at least.


class Level(NamedTuple):
    """In all its tensors, the second axis runs down the image."""

    estimate: Sequence[Tensor]
    """Disparity, confidence and uncertainty, each (B, H, W)."""
    brighter_by: Tensor
    """The left view minus the right one, over large cells."""
    state: Tensor
    """The refiner's."""
    match: SemiGlobalMatch
    """Of this level, or of the nearest coarser one that has a volume."""


def in_bands(
    match_level: Callable[[Tensor, Level], Level], views: Tensor, coarser: Level, most_pixels: int
) -> Level:
    """`match_level(views, coarser)` for a level with no volume, on few rows at a time.

    A band is as wide as the image, so every match lies within it. What lies beyond it reaches it
    through the coarser levels, which have seen the whole image.
    """
    height, width = views.shape[2:]
    if len(views[0]) * height * width <= most_pixels:
        return match_level(views, coarser)
    cell = 2 * height // coarser.match.totals.shape[1]  # Bands must split no coarse pixel.
    overlap = BAND_OVERLAP + -BAND_OVERLAP % cell
    rows = max((most_pixels // (len(views[0]) * width) - 2 * overlap) // cell, 1) * cell

    def cut(level: Level, first: int, last: int, of: int) -> Level:
        def of_one(tensor: Tensor) -> Tensor:
            return tensor[:, first * tensor.shape[1] // of : last * tensor.shape[1] // of]

        return tree_map_only(Tensor, of_one, level)

    bands = []
    for first in range(0, height, rows):
        top, bottom = max(first - overlap, 0), min(first + rows + overlap, height)
        band = match_level(views[:, :, top:bottom].contiguous(), cut(coarser, top, bottom, height))
        kept = cut(band, first - top, min(first + rows, height) - top, bottom - top)
        bands.append([tensor.clone() for tensor in (*kept.estimate, kept.brighter_by, kept.state)])
        del band, kept  # Else they would live through the next band.
    *estimate, brighter_by, state = (torch.cat(parts, 1) for parts in zip(*bands, strict=True))
    return Level(estimate, brighter_by, state, coarser.match)
