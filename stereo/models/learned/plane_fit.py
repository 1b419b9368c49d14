"""Continues surfaces across blank areas, with planes that are fitted by attention.

A blank wall shows its disparity only at a few marks, which may lie far off or beyond a shelf. So
each cell of 4 x 4 pixels attends to the whole map, and fits a plane to the disparities that it
attends to. The network only learns where to look. Least squares do the extrapolating, exactly.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo.models.layers import Convolution, ResidualBlock
from stereo.models.learned.features import channels_first, channels_last, linear, to_quads
from stereo.models.learned.stages import Stage

CELL = 4  # Pixels. A key stands for 2 x 2 cells.
PLACE_UNIT, DISPARITY_UNIT = 32.0, 8.0  # Pixels. They keep the squares small enough for float32.
LEAST_WEIGHT, PADDING_WEIGHT, LEAST_RIDGE = 1e-3, 1e-9, 2e-3
NEARNESS_BIAS, RIDGE_BIAS, MOST_EXPONENT = -1.0, -4.0, 4.0  # Both are learned as logarithms.

# What the network says of a cell: its query and its key; for x, y and disparity, the logarithm of
# how near to itself it looks, and to which side; its worth as a key; and how it mistrusts slopes.
CONTENT, AXES = 24, 3
HEAD_PARTS = CONTENT, CONTENT, AXES, AXES, 1, 1
HEAD, MOMENTS = sum(HEAD_PARTS), 10
WIDTH = 32  # Of queries, keys and values. The fast forms of attention want them alike.


class PlaneFit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.down = Convolution(channels, channels, stride=2)
        self.block = ResidualBlock(channels)
        self.head = nn.Linear(channels, HEAD)

    def forward(self, state: Tensor, current: Tensor) -> Tensor:
        """From the refiner's state and its disparity and confidence (2, B, H, W), two such maps."""
        hidden = channels_last(self.block(self.down.relu(channels_first(state))))
        head = linear(hidden, self.head.weight, self.head.bias)
        with torch.autocast(state.device.type, enabled=False):
            *tokens, ridge = attention_inputs(head, current)
            moments = attend(*tokens).unflatten(1, ridge.shape[1:])
            return planes_of(moments, ridge, current.shape[2:])


@Stage
def attention_inputs(head: Tensor, current: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Queries, keys and values (B, tokens, 32), and each cell's ridge (B, H / 4, W / 4).

    The values are the means of x, y and disparity, of their six products, and of the weight.
    """
    (height, width), (rows, columns) = current.shape[2:], head.shape[1:3]
    margins = 0, -width % (2 * CELL), 0, -height % (2 * CELL)
    weight = F.pad(current[1] * current[1] + LEAST_WEIGHT, margins, value=PADDING_WEIGHT)
    d = F.pad(current[0], margins) / DISPARITY_UNIT
    x, y = _places(d, height, width)
    terms = [weight * each for each in (x, y, d, x * x, y * y, d * d, x * y, x * d, y * d)]
    sums = channels_last(F.avg_pool2d(torch.stack([*terms, weight], 1), CELL))
    moments = torch.cat([sums[..., :-1] / sums[..., -1:], sums[..., -1:]], 3)

    padded = F.pad(head.float(), (0, 0, 0, columns % 2, 0, rows % 2))
    query, key, nearness, side, worth, ridge = padded.split(HEAD_PARTS, 3)
    # The logit is query . key + worth, and for each axis side t - nearness (t - own t)^2. Expanded,
    # that too is a dot product. Terms that are the same for all keys drop out of the softmax.
    nearness = (nearness + NEARNESS_BIAS).clamp(max=MOST_EXPONENT).exp()
    linear = side + 2 * nearness * moments[..., :AXES]
    queries = torch.cat([query, linear, -nearness, torch.ones_like(worth)], 3)[:, :rows, :columns]

    logits = to_quads(worth + moments[..., -1:].log())
    merged = (to_quads(torch.cat([key, moments], 3)) * logits.softmax(3)).sum(3)
    keys = torch.cat([merged[..., : CONTENT + 2 * AXES], logits.logsumexp(3)], 3)
    tokens = (each.flatten(1, 2) for each in (queries, keys, merged[..., CONTENT:]))
    queries, keys, values = (F.pad(each, (0, WIDTH - each.shape[2])) for each in tokens)
    ridge = LEAST_RIDGE + (ridge[:, :rows, :columns, 0] + RIDGE_BIAS).clamp(max=MOST_EXPONENT).exp()
    return queries, keys, values, ridge


@Stage
def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    one_head = queries[:, None], keys[:, None], values[:, None]
    return F.scaled_dot_product_attention(*one_head, scale=1.0)[:, 0]


@Stage
def planes_of(moments: Tensor, ridge: Tensor, size: torch.Size) -> Tensor:
    """Solve each cell's plane, and give its disparity and how well it fits, (2, B, H, W).

    Where the points lie on one line, the ridge keeps the slope across that line near 0.
    """
    mx, my, md, xx, yy, dd, xy, xd, yd, weight = moments[..., :MOMENTS].unbind(3)
    xx, yy = (xx - mx * mx).relu() + ridge, (yy - my * my).relu() + ridge
    xy, xd, yd = xy - mx * my, xd - mx * md, yd - my * md
    determinant = (xx * yy - xy * xy).clamp(min=LEAST_RIDGE**2)
    across, down = (yy * xd - xy * yd) / determinant, (xx * yd - xy * xd) / determinant
    scatter = (dd - md * md - across * xd - down * yd).detach().relu().sqrt()
    trust = weight * (-DISPARITY_UNIT * scatter).exp()

    planes = torch.stack([across, down, md - across * mx - down * my, trust], 1)
    enlarged = F.interpolate(planes, scale_factor=float(CELL), mode="bilinear")
    across, down, offset, trust = enlarged[..., : size[0], : size[1]].unbind(1)
    x, y = _places(offset, *size)
    return torch.stack([DISPARITY_UNIT * (across * x + down * y + offset), trust])


def _places(like: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """The x and y of the pixels of `like`, from the middle of an image of that height and width."""
    y, x = (torch.arange(size, device=like.device) for size in like.shape[1:])
    return (x - width / 2) / PLACE_UNIT, (y[:, None] - height / 2) / PLACE_UNIT
