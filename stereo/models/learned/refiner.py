"""The network that decides among each pixel's candidate disparities."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from stereo.models.layers import (
    Convolution,
    Packable,
    ResidualBlock,
    UpConvolution,
    compute_dtype,
    conv_relu,
)
from stereo.models.learned.losses import PassLoss
from stereo.models.learned.proposals import Proposal
from stereo.ops.learned.describe_candidates import (
    FEATURES_PER_SLOT,
    QUAD,
    SLOTS,
    Evidence,
    describe_candidates,
    from_quads,
    to_quads,
)
from stereo.ops.learned.fused_refiner import pack_layers, refiner_input, refiner_output
from stereo.ops.learned.select_candidates import HEAD, MAGNITUDE_QUERY, select_candidates


class Refiner(Packable):
    """A U-Net that does its spatial work at half size and below, and keeps a state at half size."""

    def __init__(self, full: int, *widths: int) -> None:
        """The channels at full size, and from half size down."""
        super().__init__()
        self.stem = nn.Conv2d(SLOTS * FEATURES_PER_SLOT, full, 1)
        self.halve = nn.Conv2d(QUAD * full, widths[0], 1)
        self.recall = nn.Conv2d(widths[0], widths[0], 1, bias=False)
        self.encoders = nn.ModuleList(map(ResidualBlock, widths))
        self.downs = nn.ModuleList(Convolution(*step, stride=2) for step in pairwise(widths))
        self.ups = nn.ModuleList(UpConvolution(coarse, fine) for fine, coarse in pairwise(widths))
        self.decoders = nn.ModuleList(map(ResidualBlock, widths[:-1]))
        self.double_up = nn.Conv2d(widths[0], QUAD * full, 1, bias=False)
        self.head = nn.Linear(full, HEAD)
        self._start_by_keeping_the_map()
        self.packed: list[Tensor] | None = None

    def pack(self) -> None:
        stem, double_up = (layer.weight.flatten(1) for layer in (self.stem, self.double_up))
        assert self.stem.bias is not None
        self.packed = pack_layers(stem, self.stem.bias, double_up, self.head.weight, self.head.bias)

    def forward(
        self,
        evidence: Evidence,
        proposals: Tensor,
        confidences: Tensor,
        state: Tensor | None,
        loss: PassLoss | None = None,
    ) -> tuple[Proposal, Tensor]:
        """One pass. From one to the next, gradients flow only through the state."""
        low, high = evidence.ranges[0], sum(evidence.ranges[:2]) - 1
        if self.packed is not None:
            inputs = [proposals, confidences, *evidence.tensors()]
            features, full = refiner_input(inputs, self.packed, evidence.ranges)
            state = self.u_net(full, state)
            maps = refiner_output([proposals, features, full, state], self.packed, low, high)
            return Proposal(*maps), state

        dtype, current = compute_dtype(self.stem.weight), proposals[0]
        features, offsets = describe_candidates(evidence, proposals, confidences, dtype)
        head, state = self._head(features, state)
        targets = None if loss is None else to_quads(loss.truth - current)
        move, logit, support = from_quads(select_candidates(head, features, offsets, targets))
        if loss is not None:
            loss.add(current + move, logit, support)
        return Proposal((current + move).clamp(low, high), logit.sigmoid()), state

    def _head(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """Features (B, H, W, 4, 32, 8) to the head (B, H, W, 4, 48) and the next state."""
        batch, height, width = quads = features.shape[:3]
        full = conv_relu(self.stem, _channels_first(features.view(batch, height, width * QUAD, -1)))
        # From here on a quad's four pixels are the channels of one half-size pixel.
        full = _channels_last(full).reshape(*quads, -1)
        state = self.u_net(full, state)
        full = conv_relu(self.double_up, _channels_first(state), _channels_first(full))
        return self.head(_channels_last(full).reshape(*quads, QUAD, -1)), state

    def u_net(self, full: Tensor, state: Tensor | None) -> Tensor:
        """The stem's result (B, H, W, 4 C) and the last state to the next, (B, H, W, C)."""
        recalled = None if state is None else self.recall(_channels_first(state))
        hidden = conv_relu(self.halve, _channels_first(full), recalled)
        del recalled  # The method's peak of memory is in here.
        hidden = self.encoders[0](hidden)
        skips = []
        downs, ups = (
            cast(Sequence[Convolution], self.downs),
            cast(Sequence[UpConvolution], self.ups),
        )
        for level, down in enumerate(downs):
            skips.append(hidden)
            hidden = self.encoders[level + 1](down.relu(hidden))
        for level in reversed(range(len(skips))):
            hidden = ups[level].relu(hidden, skips.pop())
            hidden = self.decoders[level](hidden)
        return _channels_last(hidden)

    @torch.no_grad()
    def _start_by_keeping_the_map(self) -> None:
        self.head.weight.zero_()
        self.head.bias.zero_()
        self.head.bias[0] = 2  # The current value,
        self.head.bias[MAGNITUDE_QUERY] = -2  # or one near it.


def enlarged(state: Tensor) -> Tensor:
    """The state, for the next finer level."""
    return state[:, :, None, :, None].expand(-1, -1, 2, -1, 2, -1).flatten(3, 4).flatten(1, 2)


def _channels_first(features: Tensor) -> Tensor:
    return features.permute(0, 3, 1, 2)


def _channels_last(features: Tensor) -> Tensor:
    return features.permute(0, 2, 3, 1)
