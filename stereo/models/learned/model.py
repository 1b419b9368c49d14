"""The default method: learned descriptors, SGM and a learned refiner, from coarse to fine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import cycle
from typing import Any, get_args, get_type_hints

import torch
from torch import Tensor

from stereo.errors import InputError, InputTypeError
from stereo.models.intensity import Images, standardized
from stereo.models.learned import accelerated, losses, memory
from stereo.models.learned.config import (
    EVERYWHERE,
    OLDER_CONFIGS,
    RUNS,
    Config,
    LearnedSettings,
    presets_for,
)
from stereo.models.learned.ensemble import match_ensemble
from stereo.models.learned.evidence import (
    Map,
    evidence_with_volume,
    evidence_without_volume,
    proposals_around,
)
from stereo.models.learned.features import views_of
from stereo.models.learned.levels import Level, in_bands
from stereo.models.learned.losses import LevelLoss
from stereo.models.learned.maps import grow_near_objects, read_status, with_rig_error
from stereo.models.learned.networks import Descriptor, Refiner, Upsampler
from stereo.models.learned.plane_fit import PlaneFit
from stereo.models.learned.semi_global import SemiGlobalMatcher, halved, halved_range
from stereo.models.learned.widening import renamed, widen
from stereo.models.losses import Objective
from stereo.models.model import Footprint, Model
from stereo.ops._registration import is_direct
from stereo.result import Result
from stereo.runtime.cuda.streams import side_by_side

# For each of twelve steps of training, the number of levels, and of passes beyond the settings' at
# each. Large images run with three or four levels, and `best` with more passes.
_TRAINED_SHAPES = ((2, 0), (2, 1), (2, 0), (3, 0)) * 2 + ((2, 0), (2, 0), (2, 0), (4, 0))
_UPGRADE = "`stereo train --weights OLD --set refiner_channels=192` makes a pyramid of these."


class Learned(Model):
    architecture = "learned"
    format_version = 3
    presets = presets_for(Config())
    settings = presets["balanced"]

    def __init__(self, **changes: Any) -> None:
        """`changes` are fields of `Config`."""
        super().__init__()
        self.layout = config = Config(**changes)
        self.config, self.presets = asdict(config), presets_for(config)
        self.settings = self.presets["balanced"]
        self.local = Descriptor(config.descriptor_channels, (1, 1, 1, 1))
        self.wide = Descriptor(config.descriptor_channels, (1, 1, 2, 4, 1), config.wide_scales)
        self.refiner = Refiner(config, has_volume=True)
        self.plane_fit = PlaneFit(config.channels(has_volume=True)[1]) if config.plane_fit else None
        self.upsampler = Upsampler(config) if config.pyramid else None
        self.fine_refiner = Refiner(config, has_volume=False) if config.fine_scales else None
        has_polisher = config.fine_scales and config.polisher
        self.polisher = Refiner(config, has_volume=False, polishes=True) if has_polisher else None

    def forward(
        self,
        left: Images,
        right: Images,
        *,
        disp_max: int,
        disp_min: int = 0,
        cost_volume: bool = False,
        _band_pixels: int | None = None,
        _losses: Sequence[LevelLoss] = (),
    ) -> Result[Tensor]:
        """Gradients reach the refiners. Training gives all other parts losses of their own."""
        on_cpu = self.refiner.stem.weight.is_cpu
        if torch.get_default_dtype() != torch.float32 or (on_cpu and self.dtype != torch.float32):
            raise InputTypeError(
                "learned needs float32 as torch's default dtype, and on the CPU for its weights. "
                "For lower precision, use torch.autocast."
            )
        pair, settings = standardized(left, right, disp_min, disp_max, self.inputs), self.settings
        images = pair.left.values, pair.right.values
        levels = len(_losses) or settings.levels_for(images[0].shape[2] * images[0].shape[3])
        match = partial(self.match, band_pixels=_band_pixels, level_losses=_losses)
        if settings.runs == 1 or _losses:  # The median of several runs has no loss.
            estimate = match(*images, pair.disparities, levels)
        else:
            estimate = match_ensemble(match, *images, pair.disparities, levels, RUNS[settings.runs])
        if settings.margin:
            estimate = grow_near_objects(estimate, settings.margin)

        disparity, confidence, uncertainty = estimate
        others = {"uncertainty": with_rig_error(uncertainty)} if self.layout.uncertainty else {}
        if cost_volume:
            _, full_size = self._sgm(self.local.frozen, views_of(*images, 1), pair.disparities)
            others |= full_size.volumes()
        return pair.result(disparity, confidence, read_status(disparity, confidence), **others)

    def match(
        self,
        left: Tensor,
        right: Tensor,
        disparities: range,
        levels: int,
        band_pixels: int | None = None,
        level_losses: Sequence[LevelLoss] = (),
    ) -> Tensor:
        """One run from coarse to fine: disparity, confidence and uncertainty, (3, B, H, W)."""
        pyramid = [(views_of(left, right, 2**levels), disparities)]
        while len(pyramid) < levels:
            pyramid.append((halved(pyramid[-1][0]), halved_range(pyramid[-1][1])))
        if levels > 1:  # The finer ones keep to the range that was asked for.
            views, coarsest = pyramid.pop()
            stop = max(coarsest.stop, coarsest.start + self.layout.least_disparities)
            pyramid.append((views, range(coarsest.start, stop)))

        level: Any = None
        # In a graph, the coarse level of a small pair leaves gaps, which the fine descriptors fill.
        # That takes memory, which is there if a graph fits, unless there are further runs.
        is_captured = is_direct() and left.is_cuda and torch.cuda.is_current_stream_capturing()
        is_small = levels == 2 and self.settings.runs == 1 and not band_pixels
        describes_ahead = is_captured and is_small and self.fine_refiner and self.settings.passes
        vectors = None
        for depth in reversed(range(levels)):
            views, searched = pyramid.pop()
            loss = level_losses[depth] if level_losses else None
            match_level = partial(self._match_level, disparities=searched, depth=depth, loss=loss)
            if band_pixels and level and self.fine_refiner:
                level = in_bands(match_level, views, level, band_pixels)
            elif depth == 1 and describes_ahead:
                # In the watch's lane, so that the two use the same memory in turn.
                describe = partial(self.local.frozen, pyramid[0][0])
                match_own = partial(match_level, views, level)
                level, vectors = side_by_side(views.device, match_own, describe, lane=1)
            else:
                level = match_level(views, level, vectors)
        return torch.stack([plane[:, : left.shape[2], : left.shape[3]] for plane in level.estimate])

    def _match_level(
        self,
        views: Tensor,
        coarser: Level | None,
        vectors: Tensor | None = None,
        *,
        disparities: range,
        depth: int,
        loss: LevelLoss | None,
    ) -> Level:
        """Start from the coarser level's map, gather evidence and refine. Depth 0 is the finest."""
        passes = self.settings.coarse_passes if depth else self.settings.passes
        passes += loss.more_passes if loss else 0
        # Only the very last step commits to one surface. Before, a blend keeps both in play.
        last_radius = EVERYWHERE if depth or loss else self.layout.blend_radius
        planes, refiners, start, state = self.layout.planes, [self.refiner], None, None

        if coarser and self.upsampler:
            maps = *coarser.estimate[:2], coarser.brighter_by
            radius = EVERYWHERE if passes else last_radius
            estimate = self.upsampler(views, disparities, maps, coarser.state, radius, loss)
            if not passes:
                return coarser._replace(estimate=estimate.unbind())
            start, state = estimate[:2].detach(), coarser.state

        if not coarser:
            descriptors = self.local.frozen, self.wide.frozen
            costs, match, wide = self._sgm.at_two_sizes(*descriptors, views, disparities)
            evidence = evidence_with_volume(views, costs, match, wide, None, planes)
        elif not self.fine_refiner:
            costs, match = self._sgm(self.local.frozen, views, disparities)
            evidence = evidence_with_volume(views, costs, match, coarser.match, start, planes)
        else:
            assert start is not None
            refiners = [self.fine_refiner, self.polisher or self.fine_refiner]
            match = coarser.match
            vectors = self.local.frozen(views) if vectors is None else vectors
            inherited = match, start, coarser.brighter_by
            evidence = evidence_without_volume(views, disparities, vectors, *inherited, planes)

        estimate = evidence.proposals[:, 0] if start is None else start
        for done, refiner in zip(range(passes), cycle(refiners)):
            current, fitted = estimate[:2].detach(), None
            if done and self.plane_fit and refiner is self.refiner:
                fitted = self.plane_fit(state, current)
                if loss:
                    loss.add_proposal(fitted[0])
                fitted = fitted.detach()
            proposals = proposals_around(evidence, current, fitted, self.layout.background)
            radius = EVERYWHERE if done < passes - 1 else last_radius
            estimate, state = refiner(evidence, proposals, state, radius, loss)
        assert state is not None
        return Level(estimate.unbind(), evidence.maps[Map.BRIGHTER_BY.value], state, match)

    @property
    def _sgm(self) -> SemiGlobalMatcher:
        return SemiGlobalMatcher(self.settings, jitters=self.training)

    def configure(self, preset: str | None, changes: Any) -> None:
        if not self.upsampler and preset in Learned.presets.keys() - self.presets.keys():
            raise InputError(f"The preset {preset} needs weights with a pyramid. {_UPGRADE}")
        if not self.upsampler and isinstance(changes, LearnedSettings) and changes.passes:
            changes = replace(changes, levels=1)  # They are another matcher's.
        super().configure(preset, changes)
        if not self.upsampler and self.settings.levels != 1:
            raise InputError(f"These weights have one level. {_UPGRADE}")

    def for_inference(self, device: torch.device) -> "Learned":
        super().for_inference(device)
        # The CPU's fused layers round to 16 bits, which would move the maps of version 1.
        if self.upsampler or device.type != "cpu":
            for refiner in filter(None, (self.refiner, self.fine_refiner, self.polisher)):
                accelerated.pack(refiner)
        return self

    def working_bytes(self, pixels: int, disparities: int, on_gpu: bool) -> int:
        return memory.working_bytes(self.layout, self.settings, pixels, disparities, on_gpu)

    def tiled_within(
        self, budget_bytes: int, height: int, width: int, disparities: range, on_gpu: bool
    ) -> dict[str, Any] | None:
        sizes = height, width, len(disparities)
        pixels = memory.band_pixels(self.layout, self.settings, budget_bytes, *sizes, on_gpu)
        return {"_band_pixels": pixels} if pixels else None

    def training_footprint(self, in_16_bits: bool) -> Footprint:
        return memory.training_footprint(self.layout, self.settings, in_16_bits)

    def objectives(self) -> list[Objective]:
        upsampler = self.upsampler if self.settings.levels != 1 else None
        fine = self.fine_refiner if upsampler and self.settings.passes else None
        coarsest_passes = self.settings.coarse_passes if upsampler else self.settings.passes
        plane_fit = self.plane_fit if coarsest_passes > 1 else None  # It runs between passes.
        polisher = self.polisher if fine and self.settings.passes > 1 else None
        others = [each for each in (self.refiner, plane_fit, upsampler, fine, polisher) if each]
        shapes = _TRAINED_SHAPES if fine else ((self.settings.levels or 2, 0),)
        of_descriptors = partial(losses.descriptor_loss, [self.local] * shapes[0][0] + [self.wide])
        by_shape = {
            shape: partial(losses.refiner_loss, self, *shape, self.layout.uncertainty)
            for shape in shapes
        }
        return [
            Objective("descriptors", [self.local, self.wide], of_descriptors),
            Objective("refiner", others, *map(by_shape.__getitem__, shapes)),
        ]

    @classmethod
    def size_types(cls) -> dict[str, Any]:
        def listed(kind: type) -> Callable[[str], list[Any]]:
            return lambda text: [kind(part) for part in text.split(",")]

        kinds = get_type_hints(Config).items()
        return {name: listed(get_args(k)[0]) if get_args(k) else k for name, k in kinds}

    @classmethod
    def widenable(cls) -> set[str]:
        return cls.size_types().keys() - {"descriptor_channels", "widths", "gains"}

    def widened(self, **sizes: Any) -> "Learned":
        if not self.upsampler:
            sizes = {"pyramid": True, "widths": Config.widths} | sizes
        wide = Learned(**self.config | sizes)
        widen(self, wide)
        return wide

    @classmethod
    def migrated(
        cls, version: int, config: Mapping[str, Any], tensors: Mapping[str, Tensor]
    ) -> tuple[dict[str, Any], dict[str, Tensor]]:
        full = {**OLDER_CONFIGS.get(version, {}), **config}
        if "fine_reaches" in config:  # In files that have only these, they hold for both axes.
            full.setdefault("fine_vertical_reaches", config["fine_reaches"])
        return full, renamed(tensors)
