"""The range of disparities that is searched: the user's, or one that leaves nothing near unseen."""

import math

from stereo.errors import InputError
from stereo.inference.coarse_match import Scene
from stereo.ops._checks import MAX_DISPARITIES, check_number, check_range, check_whole
from stereo.ops._volumes import padded_count

Limits = tuple[int, int]

_PROVISIONAL_LENGTH, _LEAST_LENGTH = 128, 64
_FARTHEST = 2**19
_SHARE_OF_WIDTH = 1 / 3
_SLACK = 3  # Pixels. A match at the very end of a range cannot be told from one beyond it.
_MARGIN_SHARE, _MARGIN_CELLS = 0.25, 4


class SearchRange:
    """A frame's range depends on that frame and on the first pair, never on those in between."""

    def __init__(self, disp_min: int | None, disp_max: int | None, doffs: float) -> None:
        check_number("doffs", doffs, -_FARTHEST, _FARTHEST)
        start = 0 if disp_min is None else disp_min
        if disp_max is None:
            check_whole("disp_min", start, -_FARTHEST, _FARTHEST)
        else:
            check_range(start, disp_max)
        self.disp_min = None if disp_min is None else int(disp_min)
        self.disp_max = None if disp_max is None else int(disp_max)
        self.doffs = float(doffs)
        stop = int(start) + _PROVISIONAL_LENGTH if self.disp_max is None else self.disp_max
        self.limits: Limits = int(start), stop
        """Those of the latest pair."""
        self.first: dict[int, Scene | None] = {}
        """The scene of the first pair, under that pair's width."""

    @classmethod
    def up_to(cls, nearest: float, disp_min: int | None, doffs: float, width: int) -> "SearchRange":
        """A given range from infinity up to the disparity `nearest`."""
        start = max(math.floor(-doffs), 1 - width) if disp_min is None else disp_min
        length = padded_count(max(math.ceil(min(nearest, width)) + _SLACK - start, 1))
        return cls(start, start + min(length, MAX_DISPARITIES), doffs)

    @property
    def is_given(self) -> bool:
        return self.disp_max is not None

    @property
    def around_first(self) -> Limits:
        """Just the first pair's scene, if that was looked for and found. Else the `limits`."""
        scene = next(iter(self.first.values()), None)
        return self.around(scene) if scene else self.limits

    def choose(self, width: int, scene: Scene | None = None, is_tight: bool = False) -> Limits:
        """Limits that hold this scene and the first pair's; unless `is_tight`, the `widest` too."""
        if self.is_given:
            return self.limits
        spans = [self.around(each) for each in (scene, self.first.get(width)) if each]
        if not (is_tight and spans):
            spans.append(self.widest(width))
        start, stop = min(span[0] for span in spans), max(span[1] for span in spans)
        return start, start + min(padded_count(stop - start), MAX_DISPARITIES)

    def widest(self, width: int) -> Limits:
        """From infinity up to a third of the width."""
        reach = math.ceil(_SHARE_OF_WIDTH * width)
        # For cameras that converge, infinity can lie further out than anything that both see.
        start = max(math.floor(-self.doffs), -reach) if self.disp_min is None else self.disp_min
        return start, max(max(start, 0) + reach + _SLACK, start + _LEAST_LENGTH)

    def around(self, scene: Scene) -> Limits:
        """The scene's extent with a margin."""
        far, near, cell = scene.far, scene.near, scene.cell
        margin = math.ceil(_MARGIN_SHARE * (max(near, 0) - min(far, 0))) + _MARGIN_CELLS * cell
        if (start := self.disp_min) is None:
            # Sky and blank walls escape the coarse match, so go back to 0, but not past infinity.
            start = max(min(far - margin, 0), near + margin - MAX_DISPARITIES)
            if not scene.reaches_below(-self.doffs):
                start = max(start, math.floor(-self.doffs))
        return start, start + min(padded_count(max(near - start, 0) + margin), MAX_DISPARITIES)

    def within(self, width: int) -> range:
        """The limits without the disparities that no pixel of the image can have."""
        disp_min, disp_max = self.limits
        disparities = range(max(disp_min, 1 - width), min(disp_max, width))
        if not disparities:
            raise InputError(
                f"No disparity in [{disp_min}, {disp_max}) fits an image {width} pixels wide. "
                "Choose a range nearer to 0."
            )
        return disparities
