"""Build a small network from `stereo.ops`, train it, and score it beside `census`.

With no folders it trains on generated scenes, which need the extra `train`, and is scored on the
repository's sample pair.
"""

from pathlib import Path

import click
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler

import stereo
from stereo import ops

SAMPLE = Path(__file__).resolve().parents[2] / "samples"


def head(inputs: int, outputs: int) -> nn.Module:
    layers = nn.Conv2d(inputs, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, outputs, 3, padding=1)
    return nn.Sequential(*layers)


class Network(nn.Module):
    """At a quarter of the size, a volume as in GwcNet and then one update as in RAFT-Stereo."""

    def __init__(self, disp_max: int) -> None:
        super().__init__()
        self.disp_max = disp_max // 4
        self.describe = nn.Sequential(nn.InstanceNorm2d(3), nn.PixelUnshuffle(4), head(48, 32))
        self.aggregate = nn.Sequential(
            nn.Conv3d(4, 8, 3, padding=1), nn.ReLU(), nn.Conv3d(8, 1, 3, padding=1)
        )
        self.update = head(2 * 5, 1)
        self.mask = head(32, 9 * 4 * 4)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        height, width = left.shape[2:]
        images = F.pad(torch.cat([left, right]), (0, -width % 4, 0, -height % 4), "replicate")
        own, other = (8 * ops.normalize(self.describe(images))).chunk(2)

        volume = ops.group_correlation(own, other, disp_max=self.disp_max, groups=4)
        scores = volume.sum(1) + self.aggregate(volume)[:, 0]
        disparity = ops.soft_argmin(scores, maximize=True)

        lookup = ops.correlation_lookup(own, other, radius=2, levels=2, scale=1 / 64)
        disparity = disparity + self.update(lookup(disparity.detach()))[:, 0]
        return ops.convex_upsample(disparity, self.mask(own))[:, :height, :width]


@click.command(help=__doc__)
@click.argument("training", required=False)
@click.argument("validation", default=str(SAMPLE))
@click.option("--steps", default=300)
@click.option("--disp-max", default=64)
def main(training: str | None, validation: str, steps: int, disp_max: int) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = Network(disp_max).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3)

    if training:
        data = stereo.open_dataset(training)
        loader = DataLoader(data, sampler=RandomSampler(data, num_samples=steps))
    else:
        loader = DataLoader(stereo.generated_dataset((256, 128), disp_max, length=steps))
    for step, item in enumerate(loader):
        left, right, truth = (item[key].to(device) for key in ("left", "right", "disparity"))
        disparity, known = network(left, right), truth < disp_max  # Unknown truth is NaN.
        loss = F.smooth_l1_loss(disparity[known], truth[known])
        loss = loss + F.l1_loss(ops.warp(right, disparity, padding="border"), left)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0 or step == steps - 1:
            print(f"step {step}: loss {loss.item():.2f}")

    census = stereo.Matcher(method="census", disp_max=disp_max)
    print(stereo.evaluate({"mine": network, "census": census}, stereo.open_dataset(validation)))


if __name__ == "__main__":
    main()
