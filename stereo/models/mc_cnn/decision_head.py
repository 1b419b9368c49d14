"""The layers by which an accurate network compares two descriptors."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo.ops._registration import torch_op
from stereo.ops._volumes import out_of_range, padded_count
from stereo.runtime.cuda.kernel import Kernel, ceil_div, dense

_BLOCK_COLUMNS = 32  # Few, so that a block at the border leaves out most cells out of range.
_CELLS_PER_BLOCK = {"cuda": 2**18, "cpu": 2**12}
_MIN_BLOCKS = 128  # Keeps a block's memory in proportion to that of a small volume.
_PAIR_FEATURES = Kernel("mc_cnn/pair_features")
CELLS, PIECE = 8, 8  # The disparities and the channels of one thread.


class DecisionHead(nn.Module):
    def __init__(self, channels: int, layers: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.first = nn.Linear(2 * channels, width)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(layers - 1))
        self.last = nn.Linear(width, 1)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        """The logit that descriptors (..., C) do not match. The two shapes broadcast."""
        features = torch.add(*self._terms(left, right)).relu_()
        for layer in self.hidden:
            features = layer(features).relu_()
        return self.last(features).squeeze(-1)

    @property
    def operations_per_cell(self) -> int:
        return 2 * self.width**2 * len(self.hidden)

    @torch.no_grad()
    def volume(self, left: Tensor, right: Tensor, disparities: range) -> Tensor:
        """The probability of no match, for descriptors (B, C, H, W), as a padded left volume."""
        batch, _, height, width = left.shape
        count = len(disparities)
        logits = left.new_empty((batch * height, width, padded_count(count)))
        cells = min(_CELLS_PER_BLOCK[left.device.type], logits.numel() // _MIN_BLOCKS)
        rows = max(cells // (_BLOCK_COLUMNS * count), 1)
        # Blocks differ in size, so fresh memory for each would leave gigabytes in fragments.
        buffers = [left.new_empty((rows * _BLOCK_COLUMNS * count, self.width)) for _ in range(2)]

        sides = (side.permute(0, 2, 3, 1).flatten(0, 1).split(rows) for side in (left, right))
        for band, *descriptors in zip(logits.split(rows), *sides, strict=True):
            terms = self._terms(*descriptors)
            for columns, possible in _blocks(width, disparities):
                first = possible.start - disparities.start
                block = band[:, columns.start : columns.stop, first : first + len(possible)]
                features, spare = (buffer[: block.numel()] for buffer in buffers)
                pair_features(
                    *terms, columns.start, possible.start, features.view(*block.shape, -1)
                )
                block.copy_(self._finish(features, spare).view_as(block))

        volume = logits.sigmoid_().unflatten(0, (batch, height))
        return volume.masked_fill_(out_of_range(volume, disparities), math.inf)

    def count_cells(self, width: int, disparities: range) -> int:
        """How many cells of one row `volume` computes."""
        return sum(len(columns) * len(cells) for columns, cells in _blocks(width, disparities))

    def _terms(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer is linear, so each view's half of it runs once a pixel."""
        of_left, of_right = self.first.weight.chunk(2, dim=1)
        return F.linear(left, of_left, self.first.bias), F.linear(right, of_right)

    def _finish(self, features: Tensor, spare: Tensor) -> Tensor:
        layer: Any
        for layer in self.hidden:
            # Memory bounds these layers, and no public call lets cuBLAS do the ReLU as well.
            torch._addmm_activation(layer.bias, features, layer.weight.T, out=spare)
            features, spare = spare, features
        return torch.addmv(self.last.bias, features, self.last.weight[0])


def _blocks(width: int, disparities: range) -> Iterator[tuple[range, range]]:
    """Runs of columns, each with the disparities that lead any of them into the image."""
    for start in range(0, width, _BLOCK_COLUMNS):
        stop = min(start + _BLOCK_COLUMNS, width)
        if possible := range(
            max(disparities.start, start - width + 1), min(disparities.stop, stop)
        ):
            yield range(start, stop), possible


@torch_op(mutates=["output"])
def pair_features(left: Tensor, right: Tensor, start: int, disp_min: int, output: Tensor) -> None:
    """Fill `output` (rows, columns, disparities, C) with relu(left[x] + right[x - d]).

    The terms are (rows, W, C), and x runs from `start`. A partner outside the image is replaced by
    the nearest one.
    """
    rows, columns, count, channels = output.shape
    if left.is_cuda and left.dtype == torch.float16 and channels % PIECE == 0:
        threads = rows * columns * ceil_div(count, CELLS) * (channels // PIECE)
        block = start, columns, disp_min, count
        _PAIR_FEATURES.elementwise(threads, dense(left), dense(right), output, *left.shape, *block)
        return
    x, cell = (torch.arange(size, device=left.device) for size in (columns, count))
    partners = (x[:, None] - cell + start - disp_min).clamp(0, left.shape[1] - 1).flatten()
    torch.index_select(right, 1, partners, out=output.flatten(1, 2))
    output.add_(left[:, start : start + columns, None]).relu_()
