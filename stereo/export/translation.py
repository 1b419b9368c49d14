"""Swaps our ops for standard ones while a model is traced, for a batch of one pair."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from stereo.export.sgm import guided_sgm
from stereo.ops.normalize import EPSILON
from stereo.result import Status
from stereo.runtime.cuda.kernel import ceil_div

_BLOCK = 32  # Pixels whose partners one matrix product covers.


class Translating(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        return _TRANSLATIONS.get(str(function), function)(*arguments, **options or {})


def standardize(images: Tensor) -> Tensor:
    def total(values: Tensor) -> Tensor:
        # Row by row, which is exact enough in float32. Many runtimes have no float64.
        return values.sum(3, keepdim=True).sum((1, 2), keepdim=True)

    known = images.abs() < torch.inf
    count = total(known.float())
    centred = (images - total(images.where(known, 0)) / count).where(known, 0)
    squares = total(centred * centred)
    return centred * (squares / (count - 1)).rsqrt().where(squares > 0, 0)


def normalize(features: Tensor) -> Tensor:
    return features * ((features * features).sum(1, keepdim=True) + EPSILON).rsqrt()


def fill_occlusions(disparity: Tensor, status: Tensor) -> Tensor:
    """Each row's OK values are listed from place 1 on. Their count so far is the place to read."""
    status = status.int()
    is_ok = status == Status.OK.value
    counts = is_ok.long().cumsum(2)
    listed = F.pad(disparity, (0, 1)).scatter(2, counts * is_ok, disparity)
    is_hidden = (status == Status.OCCLUDED.value) | (status == Status.OUT_OF_FRAME.value)
    is_filled = is_hidden & (counts[..., -1:] > 0)
    return listed.gather(2, counts.clamp(min=1)).where(is_filled, disparity)


def correlation_volume(
    own: Tensor, other: Tensor, disp_min: int, count: int, sign: int, fill: float = torch.inf
) -> Tensor:
    """Each block of a row is multiplied with the window that holds all its partners."""
    assert sign == 1
    _, channels, height, width = own.shape
    blocks, window = ceil_div(width, _BLOCK), _BLOCK + count - 1
    own = F.pad(own[0], (0, blocks * _BLOCK - width)).permute(1, 2, 0)
    ends = torch.arange(1, blocks + 1)[:, None] * _BLOCK - 1 - disp_min
    columns = (ends - torch.arange(window)).clamp(0, width - 1).flatten()
    windows = other[0].permute(1, 2, 0).index_select(1, columns).view(height, blocks, window, -1)
    products = own.reshape(height, blocks, _BLOCK, channels) @ windows.mT

    x, cell = torch.arange(width)[:, None], torch.arange(count)
    cells = (x * window + (_BLOCK - 1 - x % _BLOCK) + cell).flatten()
    volume = -products.flatten(1).index_select(1, cells).view(1, height, width, count)
    partners = x - disp_min - cell
    return volume.masked_fill((partners < 0) | (partners >= width), fill)


_TRANSLATIONS: dict[str, Callable[..., Any]] = {
    f"stereo.{function.__name__}.default": function
    for function in (standardize, normalize, fill_occlusions, correlation_volume, guided_sgm)
}
