"""The default method: learned descriptors, SGM and a learned refiner, from coarse to fine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.models.inputs import Images, standardized
from stereo.models.learned import losses
from stereo.models.learned.descriptor import Descriptor
from stereo.models.learned.ensemble import match_ensemble
from stereo.models.learned.evidence import gather_evidence
from stereo.models.learned.losses import PassLoss
from stereo.models.learned.proposals import Proposal
from stereo.models.learned.refiner import Refiner, enlarged
from stereo.models.learned.semi_global import (
    SemiGlobalMatch,
    SemiGlobalTotals,
    correlate,
    halved,
    halved_range,
    match_semi_globally,
)
from stereo.models.learned.settings import PRESETS
from stereo.models.learned.upsampler import Upsampler
from stereo.models.learned.widening import widen
from stereo.models.losses import Objective
from stereo.models.model import Footprint, Model
from stereo.models.network import Network
from stereo.ops._checks import MAX_DISPARITIES
from stereo.ops.learned.guided_sgm import checkpoint_bytes
from stereo.ops.learned.read_status import read_status
from stereo.result import Result
from stereo.runtime.cuda.streams import side_by_side


class _Level(NamedTuple):
    """What one level of the pyramid hands to the next finer one."""

    match: SemiGlobalTotals
    maps: list[Tensor]
    """Disparity, confidence, and by how much the left view is the brighter."""
    state: Tensor


class Learned(Model):
    architecture = "learned"
    format_version = 2
    widenable = ("refiner_channels",)
    settings, presets = PRESETS["balanced"], PRESETS
    widths: tuple[float, ...] = (1 / 3, 1 / 3, 2 / 3, 1, 1, 1)
    """The refiner's channels from the full size down to 1/32, as shares of the most."""

    def __init__(self, descriptor_channels: int = 32, refiner_channels: int = 192) -> None:
        super().__init__(descriptor_channels=descriptor_channels, refiner_channels=refiner_channels)
        widths = [max(int(refiner_channels * share), 1) for share in self.widths]
        self.local = Descriptor(descriptor_channels, dilations=(1, 1, 1, 1))
        self.wide = Descriptor(descriptor_channels, dilations=(1, 1, 2, 4, 1))
        self.refiner = Refiner(*widths)
        self.upsampler = Upsampler(max(refiner_channels // 4, 1), state_channels=widths[1])

    def forward(
        self,
        left: Images,
        right: Images,
        *,
        disp_max: int,
        disp_min: int = 0,
        cost_volume: bool = False,
        _loss: PassLoss | None = None,
    ) -> Result[Tensor]:
        """Gradients reach refiner and upsampler. The descriptors have a loss of their own."""
        pair = standardized(left, right, disp_min, disp_max)
        images = torch.cat([pair.left.values, pair.right.values])
        if self.settings.runs == 1:
            disparity, confidence = self.match(images, pair.disparities, loss=_loss)
        else:
            runs = self.settings.sizes_and_flips()
            disparity, confidence = match_ensemble(self.match, images, pair.disparities, runs)
        volumes = self._sgm(self.local, images, pair.disparities)().volumes() if cost_volume else {}
        return pair.result(disparity, confidence, read_status(disparity, confidence), **volumes)

    def match(
        self,
        images: Tensor,
        disparities: range,
        is_enlarged: bool = False,
        loss: PassLoss | None = None,
    ) -> Proposal:
        """One run through the pyramid, for left views and then right ones, (2 B, 1, H, W)."""
        passes = self.settings.passes_by_level(is_enlarged)
        (height, width), cell = images.shape[2:], 2 ** len(passes)
        images = F.pad(images, (0, -width % cell, 0, -height % cell), "replicate")
        if passes[0]:
            maps: Any = self._refine(images, disparities, passes, loss).maps[:2]
        else:
            _, maps, _ = self._from_coarser(images, disparities, passes[1:], loss)
        return Proposal(*(plane[:, :height, :width].contiguous() for plane in maps))

    def _refine(
        self, images: Tensor, disparities: range, passes: Sequence[int], loss: PassLoss | None
    ) -> _Level:
        """`passes` are those of this level and of each coarser one."""
        sgm = partial(self._sgm, self.local, images, disparities)
        from_coarser = partial(self._from_coarser, images, disparities, passes[1:], loss)
        # The smaller piece of work takes the other stream, whose memory cannot be reused here.
        if passes[1:]:
            coarser, match = side_by_side(images.device, from_coarser, sgm())
        else:
            match, coarser = side_by_side(images.device, lambda: sgm()(), from_coarser, hurry=True)
        wide, start, state = coarser
        evidence, proposals, brighter_by = gather_evidence(images, match, wide, start)
        estimate: Any = None
        state = None if state is None else enlarged(state)
        for _ in range(passes[0]):
            estimate, state = self.refiner(evidence, *proposals.around(estimate), state, loss)
        return _Level(match.without_costs(), [*estimate, brighter_by], state)

    def _from_coarser(
        self, images: Tensor, disparities: range, passes: Sequence[int], loss: PassLoss | None
    ) -> tuple[SemiGlobalTotals, Proposal | None, Any]:
        """SGM at half the size. If that is a level, also its map at this size, and its state."""
        half_size = halved(images), halved_range(disparities)
        if not passes:  # The wide descriptor holds on to faint shading.
            return self._sgm(self.wide, *half_size)().without_costs(), None, None
        match, maps, state = self._refine(*half_size, passes, loss and loss.coarser)
        return match, self.upsampler(images, disparities, maps, state, loss), state

    def _sgm(
        self, descriptor: Descriptor, images: Tensor, disparities: range
    ) -> Callable[[], SemiGlobalMatch]:
        """The costs are computed now. SGM, which leaves a GPU room for other work, is the call."""
        left, costs = images.chunk(2)[0], correlate(descriptor, images, disparities)
        penalties = self.settings.penalties(left, jitters=self.training)
        return partial(
            match_semi_globally, costs, left, disparities, penalties, self.settings.paths
        )

    def footprint(self, on_gpu: bool) -> Footprint:
        per_pixel, per_cell = (660.0, 5.5) if on_gpu else (900.0, 9.5)
        per_pixel += (12.5 if on_gpu else 24) * self.refiner.stem.out_channels
        scale = max(size for size, _ in self.settings.sizes_and_flips())
        scale *= 1 if self.settings.passes else 0.6
        return Footprint(per_pixel * scale**2, per_cell * scale**3)

    def working_bytes(self, pixels: int, disparities: int, on_gpu: bool) -> int:
        total = super().working_bytes(pixels, disparities, on_gpu)
        if not on_gpu:
            return total
        scale = max(size for size, _ in self.settings.sizes_and_flips())
        scale *= 1 if self.settings.passes else 0.5
        count = min(int(disparities * scale) + (0 if scale == 1 else 2), MAX_DISPARITIES)
        of_finest = pixels * scale**2 * checkpoint_bytes(count)
        return total + int(4 / 3 * of_finest)  # The coarser levels' SGM runs beside it.

    def training_footprint(self, in_16_bits: bool) -> Footprint:
        passes = self.settings.passes + self.settings.coarse_passes * (self.settings.levels > 1) / 4
        values = 650 + passes * (400 + 2.2 * self.config["refiner_channels"])
        return Footprint(values * (2 if in_16_bits else 4), 5 if in_16_bits else 9)

    def objectives(self) -> list[Objective]:
        descriptors = self.local, self.wide
        others = [module for module in self.children() if module not in descriptors]
        of_descriptors = partial(losses.descriptor_loss, *descriptors, self.settings.levels)
        return [
            Objective("descriptors", descriptors, of_descriptors),
            Objective("refiner", others, partial(losses.refiner_loss, self, self.settings.levels)),
        ]

    def widened(self, **sizes: int) -> Network:
        return widen(self, Learned(**self.config | sizes))

    @classmethod
    def of_version(cls, version: int) -> type[Network]:
        from stereo.models.learned.version_1 import SingleLevel  # A subclass of this one.

        return SingleLevel if version == 1 else Learned
