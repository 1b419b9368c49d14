"""From a frame's images to its left and right view: halved, ordered and masked."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from stereo.errors import InputError
from stereo.io.images import check_same_size, has_data
from stereo.io.joined import split_views
from stereo.io.masks import blank_outside, read_view_mask
from stereo.sequences.frames import Frame

Views = tuple[np.ndarray, np.ndarray]

NAME = "{name}"
_SIDES = "left", "right"


def for_frame(pattern: Path, name: str) -> Path:
    return Path(str(pattern).replace(NAME, name))


@dataclass
class Inputs:
    sources: tuple[Path, ...]
    """A left and a right one, or one whose images have a `layout`."""
    layout: str | None
    right_first: bool
    masks: tuple[Path | None, Path | None]
    """For all frames, or with `NAME` for each."""

    def __post_init__(self) -> None:
        self._read_mask = lru_cache(len(_SIDES))(read_view_mask)

    def single_frame(self) -> Frame:
        return Frame.of_images(self.sources[0].stem, *self.sources)

    def files(self, frame: Frame) -> list[Path]:
        """All that `views` reads."""
        return [*frame.files, *(for_frame(mask, frame.name) for mask in self.masks if mask)]

    def views(self, frame: Frame) -> Views:
        images = frame.read()
        if self.layout:
            images = split_views(images[0], self.layout, frame.files[0])
        left, right = reversed(images) if self.right_first else images
        return self._masked(left, 0, frame), self._masked(right, 1, frame)

    def _masked(self, image: np.ndarray, side: int, frame: Frame) -> np.ndarray:
        if mask := self.masks[side]:
            mask = for_frame(mask, frame.name)
            keep = self._read_mask(mask)
            check_same_size({mask: keep, f"the {_SIDES[side]} view": image})
            image = blank_outside(image, keep)
        if not has_data(image).any():
            raise InputError(
                f"The {_SIDES[side]} view in {frame.files[-side]} has no data: every pixel is "
                "transparent, masked or NaN. If its alpha channel is unused, save it without one."
            )
        return image
