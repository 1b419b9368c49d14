"""The first and the last step of every model's `forward`."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree

from stereo.errors import InputError
from stereo.models.intensity import Intensity
from stereo.ops._checks import FEATURE, check_range, check_tensors
from stereo.ops._partners import at_partner
from stereo.result import Result, Status

Images = Tensor | Intensity
_DTYPES = (torch.uint8, torch.uint16, torch.bfloat16, *FEATURE)


class StandardizedPair(NamedTuple):
    left: Intensity
    right: Intensity
    disparities: range

    def result(
        self, disparity: Tensor, confidence: Tensor, status: Tensor, **others: Any
    ) -> Result[Tensor]:
        """The maps, with the pixels marked that have no data in either view."""
        if self.right.known is not None:
            is_seen, _ = at_partner(self.right.known, disparity)
            confidence = confidence * is_seen
            status = status.where(is_seen, Status.OUT_OF_FRAME.value)
        if self.left.known is not None:
            disparity = disparity.where(self.left.known, torch.nan)
            confidence = confidence * self.left.known
            status = status.where(self.left.known, Status.NO_DATA.value)
            if "uncertainty" in others:
                others["uncertainty"] = others["uncertainty"].where(self.left.known, torch.nan)
        maps = {"disparity": disparity, "confidence": confidence, "status": status}
        return Result(**maps, **others, disparities=self.disparities)  # type: ignore[arg-type]


def standardized(
    left: Images, right: Images, disp_min: int, disp_max: int, channels: int = 1
) -> StandardizedPair:
    """A tile or a training crop comes as an `Intensity`, with its whole image's statistics."""
    check_range(disp_min, disp_max)
    if not isinstance(left, Intensity) or not isinstance(right, Intensity):
        views: Any = left, right
        check_tensors(left=(views[0], "B C H W", _DTYPES), right=(views[1], "B K H W", _DTYPES))
        if any(view.shape[1] not in (1, 3, 4) for view in views):
            raise InputError("Images must have shape (B, C, H, W) with C 1, 3 or 4.")
        left, right = (Intensity.of(view.detach(), channels) for view in views)
    return StandardizedPair(left, right, range(disp_min, disp_max))


def _flatten(result: Result[Tensor]) -> tuple[list[Tensor], Any]:
    maps = {name: value for name, value in vars(result).items() if isinstance(value, Tensor)}
    return list(maps.values()), [list(maps), result.disparities.start, result.disparities.stop]


def _unflatten(maps: Any, context: Any) -> Result[Tensor]:
    return Result(**dict(zip(context[0], maps, strict=True)), disparities=range(*context[1:]))


# For torch.export, which must know what a result holds.
_pytree.register_pytree_node(Result, _flatten, _unflatten, serialized_type_name="stereo.Result")
