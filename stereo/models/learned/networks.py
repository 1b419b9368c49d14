"""The learned method's three kinds of network: descriptor, refiner and upsampler."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo.models.layers import (
    Convolution,
    ResidualBlock,
    Tower,
    UpConvolution,
    compute_dtype,
    conv_relu,
)
from stereo.models.learned import candidates, features
from stereo.models.learned.config import Config, Gains
from stereo.models.learned.evidence import Evidence
from stereo.models.learned.features import channels_first, channels_last, from_quads, to_quads
from stereo.models.learned.losses import LevelLoss
from stereo.models.learned.stages import Stage

QUAD = 4  # The pixels of 2 x 2.
UPSAMPLER_HEAD = features.NEIGHBOURS + 3


class UNet(nn.Module):
    """Takes and gives (B, widths[0], H, W). Each further width is at half the size of the last."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.encoders: Any = nn.ModuleList(map(ResidualBlock, widths))
        self.downs: Any = nn.ModuleList(Convolution(*step, stride=2) for step in steps)
        self.ups: Any = nn.ModuleList(UpConvolution(coarse, fine) for fine, coarse in steps)
        self.decoders: Any = nn.ModuleList(map(ResidualBlock, widths[:-1]))

    def forward(self, hidden: Tensor) -> Tensor:
        hidden, skips = self.encoders[0](hidden), []
        for scale, down in enumerate(self.downs):
            skips.append(hidden)
            hidden = self.encoders[scale + 1](down.relu(hidden))
        for scale in reversed(range(len(skips))):
            hidden = self.decoders[scale](self.ups[scale].relu(hidden, skips.pop()))
        return hidden

    def start_as_identity(self) -> None:
        for layer in (self.encoders[0].second, self.ups[0], self.decoders[0].second):
            nn.init.zeros_(layer.weight)


class Descriptor(Tower):
    """Views (6, B, H, W) to unit vectors (2 B, channels, H, W), the left views' first."""

    def __init__(self, channels: int, dilations: Sequence[int], scales: int = 0) -> None:
        """With `scales`, a U-Net before the last layer sees far into blank and glaring areas."""
        super().__init__()
        self.convs = nn.ModuleList(
            Convolution(channels if i else features.DESCRIPTOR_INPUTS, channels, dilation)
            for i, dilation in enumerate(dilations)
        )
        self.u_net = UNet([channels * (1 + n) for n in range(1 + scales)]) if scales else None
        if self.u_net:
            self.u_net.start_as_identity()

    def inputs(self, images: Tensor) -> Tensor:
        dtype = compute_dtype(next(self.parameters()))
        return channels_first(features.descriptor_inputs(images, dtype))

    def hidden(self, images: Tensor) -> Tensor:
        return self.u_net(super().hidden(images)) if self.u_net else super().hidden(images)

    def frozen(self, views: Tensor) -> Tensor:
        """As matching reads them: with no gradient, and on a GPU in float16."""
        device = views.device.type
        with torch.no_grad(), torch.autocast(device, torch.float16, device == "cuda", False):
            return self(views)


class Refiner(nn.Module):
    """Chooses among each pixel's candidates.

    Its U-Net works at half the level's size and below. What that gives is the state, (B, H / 2,
    W / 2, C), which the next pass and the next level recall. One that only `polishes` has no U-Net,
    and sees beyond a quad only through its candidates and the state.
    """

    table: Tensor

    def __init__(self, config: Config, has_volume: bool, polishes: bool = False) -> None:
        super().__init__()
        self.candidates, self.gains = config.candidates(has_volume), Gains(*config.gains)
        if polishes:
            self.candidates = [each.half_as_far() for each in self.candidates]
        table = candidates.candidate_table(self.candidates, config.proposals(has_volume))
        self.register_buffer("table", table, persistent=False)
        count, (full, *widths) = len(self.candidates), config.channels(has_volume)
        self.stem = nn.Conv2d(count * candidates.FEATURES + len(config.planes), full, 1)
        self.halve = nn.Conv2d(QUAD * full, widths[0], 1)
        self.recall = nn.Conv2d(widths[0], widths[0], 1, bias=False)
        self.u_net = None if polishes else UNet(widths)
        self.double_up = nn.Conv2d(widths[0], QUAD * full, 1, bias=False)
        self.head = nn.Linear(full, count + 1 + candidates.TAIL)
        self._start_by_keeping_the_map()
        self.packed: list[Tensor] | None = None
        """For inference, `accelerated` may put the outer layers here in its kernels' order."""

    def forward(
        self,
        evidence: Evidence,
        proposals: Tensor,
        state: Tensor | None,
        radius: float,
        loss: LevelLoss | None = None,
    ) -> tuple[Tensor, Tensor]:
        """One pass: disparity, confidence and uncertainty (3, B, H, W), and the next state.

        The `state` may be that of the coarser level, and so of half the size.
        """
        return refine(evidence, self, proposals, state, radius, loss)

    def next_state(self, full: Tensor, state: Tensor | None) -> Tensor:
        """From the stem's result, with a quad's four pixels as the channels of one."""
        # In one expression, so that each map is freed at once. The method's peak of memory is here.
        return self.in_context(
            conv_relu(self.halve, channels_first(full), self._recalled(state, full.shape[1]))
        )

    def in_context(self, hidden: Tensor) -> Tensor:
        """The state, from what `halve` and `recall` give (B, C, H / 2, W / 2)."""
        return channels_last(self.u_net(hidden) if self.u_net else hidden)

    def _recalled(self, state: Tensor | None, height: int) -> Tensor | None:
        if state is None:
            return None
        recalled = self.recall(channels_first(state))
        if state.shape[1] == height:
            return recalled
        with torch.autocast(state.device.type, enabled=False):  # It would go to float32.
            return F.interpolate(recalled, scale_factor=2.0)

    @torch.no_grad()
    def _start_by_keeping_the_map(self) -> None:
        self.head.weight.zero_()
        self.head.bias.zero_()
        self.head.bias[0] = 2  # The current value,
        self.head.bias[candidates.MAGNITUDE_QUERY - candidates.TAIL] = -2  # or one near it.


@Stage
def refine(
    evidence: Evidence,
    refiner: Refiner,
    proposals: Tensor,
    state: Tensor | None,
    radius: float,
    loss: LevelLoss | None,
) -> tuple[Tensor, Tensor]:
    """From one pass to the next, gradients flow only through the state."""
    dtype, current = compute_dtype(refiner.stem.weight), proposals[0, 0]
    inputs, offsets = candidates.describe_candidates(
        evidence, proposals, refiner.table, refiner.gains, dtype
    )
    quads = inputs.shape[:3]
    full = conv_relu(refiner.stem, channels_first(inputs.flatten(2, 3)))
    full = channels_last(full).reshape(*quads, -1)
    state = refiner.next_state(full, state)
    full = conv_relu(refiner.double_up, channels_first(state), channels_first(full))
    head = refiner.head(channels_last(full).reshape(*quads, QUAD, -1))

    targets = None if loss is None else to_quads(loss.truth - current)
    chosen = candidates.select_candidates(head, inputs, offsets, radius, targets)
    move, logit, logarithm, support = from_quads(chosen.movedim(0, 4)).unbind(3)
    raw = torch.stack([current + move, logit, logarithm])
    if loss is not None:
        loss.add(raw, support)
    return candidates.to_estimate(raw, evidence.disparities), state


class Upsampler(nn.Module):
    """Convex upsampling (Teed and Deng, 2020), guided by both views, with a correction."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        channels, in_colour = max(config.refiner_channels // 4, 1), config.inputs > 1
        inputs = features.UPSAMPLER_INPUTS if in_colour else features.GREY_UPSAMPLER_INPUTS
        self.stem = nn.Conv2d(inputs, channels, 1)
        self.recall = UpConvolution(config.channels(has_volume=True)[1], channels)
        self.blocks = nn.Sequential(ResidualBlock(channels), ResidualBlock(channels))
        self.head = nn.Linear(channels, QUAD * UPSAMPLER_HEAD)
        if not self.head.weight.is_meta:  # Computing there would import torch's compiler.
            self._start_by_interpolating()

    def forward(
        self,
        views: Tensor,
        disparities: range,
        coarse: Sequence[Tensor],
        state: Tensor,
        radius: float,
        loss: LevelLoss | None = None,
    ) -> Tensor:
        """As the refiner's first result. `coarse` are the maps that `upsampler_inputs` takes."""
        disparity, confidence, brighter_by = (plane.detach() for plane in coarse)
        inputs, neighbours = features.upsampler_inputs(
            views, disparity, confidence, brighter_by, compute_dtype(self.stem.weight)
        )
        weight = self.stem.weight.flatten(1)
        stem = features.linear(inputs[..., : weight.shape[1]], weight, self.stem.bias)
        hidden = self.blocks(self.recall.relu(channels_first(state), channels_first(stem)))
        blended = channels_last(hidden), self.head, neighbours, radius
        if loss is None:
            return candidates.blend_neighbours(*blended, disparities)
        loss.add(raw := candidates.blend_logits(*blended))
        return candidates.to_estimate(raw, disparities)

    @torch.no_grad()
    def _start_by_interpolating(self) -> None:
        along = torch.tensor([[0.25, 0.75, 0.01], [0.01, 0.75, 0.25]]).log()
        bilinear = (along[:, None, :, None] + along[None, :, None, :]).reshape(QUAD, -1)
        self.head.weight.zero_()
        self.head.bias.copy_(F.pad(bilinear, (0, UPSAMPLER_HEAD - features.NEIGHBOURS)).flatten())
