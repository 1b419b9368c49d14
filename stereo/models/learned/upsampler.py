"""The learned step from one level of the pyramid to the next finer one. It needs no volume."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo.models.layers import ResidualBlock, UpConvolution, compute_dtype
from stereo.models.learned.losses import PassLoss
from stereo.models.learned.proposals import Proposal
from stereo.ops.learned.blend_neighbours import HEAD, blend_neighbours, disparity_and_logit
from stereo.ops.learned.describe_candidates import QUAD
from stereo.ops.learned.upsampler_inputs import FEATURES, NEIGHBOURS, upsampler_inputs


class Upsampler(nn.Module):
    """Convex upsampling (Teed and Deng, 2020), guided by both views, with a correction."""

    def __init__(self, channels: int, state_channels: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(FEATURES, channels, 1)
        self.recall = UpConvolution(state_channels, channels)
        self.blocks = nn.Sequential(ResidualBlock(channels), ResidualBlock(channels))
        self.head = nn.Linear(channels, QUAD * HEAD)
        if not self.head.weight.is_meta:  # Computing there would import torch's compiler.
            self._start_by_interpolating()

    def forward(
        self,
        images: Tensor,
        disparities: range,
        coarse: list[Tensor],
        state: Tensor,
        loss: PassLoss | None = None,
    ) -> Proposal:
        """The map for images (2 B, 1, H, W), from the coarser level's maps and state."""
        features, neighbours = upsampler_inputs(images, coarse, compute_dtype(self.stem.weight))
        stem = F.linear(features, self.stem.weight.flatten(1), self.stem.bias)
        hidden = self.blocks(self.recall.relu(state.permute(0, 3, 1, 2), stem.permute(0, 3, 1, 2)))
        head = self.head(hidden.permute(0, 2, 3, 1)).unflatten(3, (QUAD, HEAD))

        if loss is not None:
            loss.add(*disparity_and_logit(head, neighbours))
        return Proposal(*blend_neighbours(head, neighbours, disparities[0], disparities[-1]))

    @torch.no_grad()
    def _start_by_interpolating(self) -> None:
        along = torch.tensor([[0.25, 0.75, 0.01], [0.01, 0.75, 0.25]]).log()
        bilinear = (along[:, None, :, None] + along[None, :, None, :]).reshape(QUAD, NEIGHBOURS)
        self.head.weight.zero_()
        self.head.bias.copy_(F.pad(bilinear, (0, HEAD - NEIGHBOURS)).flatten())
