"""The base classes: a `Network` has a weights file, and a `Model` is a whole method."""

import logging
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.utils import _pytree

from stereo._utils.settings import changed
from stereo.errors import InputError, InputTypeError
from stereo.models.intensity import Intensity
from stereo.models.layers import Packable
from stereo.models.losses import Objective
from stereo.ops._checks import check_whole
from stereo.result import Result

AnyNetwork = TypeVar("AnyNetwork", bound="Network")
_MAX_SIZE = 1024  # Sizes come from files, so they are bounded before anything is built.
_log = logging.getLogger(__name__)


class Provenance(NamedTuple):
    training_data: str = "unknown data"
    licence: str = "unspecified"
    costs_of: str = ""
    """For a global disparity network, the method whose volumes it was trained on."""


class Network(nn.Module):
    architecture: str
    """The name stored in weights files, and that of the method and of its shipped file."""
    is_shipped: ClassVar[bool] = True
    format_version: ClassVar[int] = 1
    """Of its weights files and checkpoints."""
    provenance = Provenance()

    def __init__(self, **config: int) -> None:
        """`config` holds the subclass's own arguments, from which a file rebuilds it."""
        super().__init__()
        for name, size in config.items():
            check_whole(name, size, 1, _MAX_SIZE)
        self.config: dict[str, Any] = config

    @classmethod
    def migrated(
        cls, version: int, config: Mapping[str, Any], tensors: Mapping[str, Tensor]
    ) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What a file of that version holds, as this release builds and names it."""
        return dict(config), dict(tensors)

    @classmethod
    def size_types(cls) -> dict[str, Any]:
        """What `stereo train --set` can choose about a new network."""
        return {}

    @classmethod
    def widenable(cls) -> set[str]:
        """The sizes that trained weights can grow in."""
        return set()

    def widened(self, **sizes: Any) -> "Network":
        raise NotImplementedError

    def placed(self: AnyNetwork, device: torch.device, dtype: torch.dtype) -> AnyNetwork:
        """Move to the device, channels last, which is the faster layout on every device."""
        return self.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def for_inference(self: AnyNetwork, device: torch.device) -> AnyNetwork:
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        self.placed(device, dtype).eval().requires_grad_(False)
        for module in self.modules():
            if isinstance(module, Packable):
                module.pack()
        return self

    def for_training(self: AnyNetwork, device: torch.device) -> AnyNetwork:
        return self.placed(device, torch.float32).train()

    @property
    def inputs(self) -> int:
        """How many channels of an image it reads."""
        return self.config.get("inputs", 1)

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype


class Footprint(NamedTuple):
    """Bytes of working memory: for each pixel, and for each of its disparities."""

    per_pixel: float
    per_cell: float


class Model(Network):
    """`forward(left, right, *, disp_max, disp_min=0)` takes images (B, C, H, W) to a `Result`.

    If the model `has_volumes`, it also takes `cost_volume`. It never waits for the GPU.
    """

    settings: Any
    """A frozen dataclass. SGM's penalties are its fields `p1` and `p2`."""
    presets: Mapping[str, Any] = {}
    has_volumes: ClassVar[bool] = True
    has_dear_range: ClassVar[bool] = False
    """Whether its time grows so much with the range that a coarse match should narrow it."""
    is_light: ClassVar[bool] = False
    """Whether it is so fast that the coarse match that checks each frame must be coarser."""
    is_capturable: ClassVar[bool] = True
    """Whether `forward` may be captured in a CUDA graph."""
    searches_range: ClassVar[bool] = True
    """Whether `forward` searches the range that it is given, and not one of its own."""
    disparity_count: int | None = None
    """The only length of range that it can search, if there is one."""

    @property
    def method(self) -> str:
        return self.architecture

    @property
    def network(self) -> Network:
        """The part that is trained, and that its weights file holds."""
        return self

    @property
    def may_give_uncertainty(self) -> bool:
        return bool(self.config.get("uncertainty"))

    def configure(self, preset: str | None, changes: Any) -> None:
        """Take the preset with `changes`: a mapping from names to values, or whole settings."""
        if preset is not None and preset not in list(self.presets):
            choices = f"choose {', '.join(self.presets)}" if self.presets else "leave it out"
            raise InputError(f"This method has no preset {preset!r}: {choices}.")
        base = self.settings if preset is None else self.presets[preset]
        if isinstance(changes, type(base)) and preset is None:
            self.settings = changes
        elif isinstance(changes, Mapping | None):
            self.settings = changed(base, changes or {}, "This method")
        else:
            raise InputTypeError(
                f"settings must be a dict, or {type(base).__name__} without a preset, "
                f"not {type(changes).__name__}."
            )
        if changes and getattr(self.settings, "p2", 0) < getattr(self.settings, "p1", 0):
            _log.warning(
                "p2 = %g is below p1 = %g, so a jump in disparity costs less than a step of one, "
                "and slopes come out as stairs. Raise p2, or lower p1.",
                *(self.settings.p2, self.settings.p1),
            )

    def with_gdn(self, gdn: Network) -> "Model":
        raise InputError(
            f"A global disparity network reads the costs of an mc-cnn or resmatch network, not "
            f"those of {self.method}. Choose a method such as resmatch-fast."
        )

    def limits(self, disp_min: int | None, disp_max: int | None) -> tuple[int | None, int | None]:
        """The limits of the range that it searches, given those that the user asked for."""
        return disp_min, disp_max

    def intensity(self, images: Tensor) -> Intensity:
        """Whole images (B, C, H, W) as `forward` reads them. It may be given tiles of these."""
        return Intensity.of(images, self.inputs)

    def footprint(self, on_gpu: bool) -> Footprint:
        raise NotImplementedError

    def working_bytes(self, pixels: int, disparities: int, on_gpu: bool) -> int:
        """An upper estimate of the memory that one pair takes at its peak."""
        per_pixel, per_cell = self.footprint(on_gpu)
        return int(pixels * (per_pixel + disparities * per_cell))

    def tiled_within(
        self, budget_bytes: int, height: int, width: int, disparities: range, on_gpu: bool
    ) -> dict[str, Any] | None:
        """Keywords with which `forward` cuts its own tiles for one pair, if it can do so."""
        return None

    def operations(self, height: int, width: int, disparities: range) -> int:
        """Floating-point operations for one pair, if they can keep a CPU busy for minutes."""
        return 0

    def training_footprint(self, in_16_bits: bool) -> Footprint:
        """Of a step on crops, so that a later phase cannot run out of memory after hours."""
        return Footprint(0, 0)

    def objectives(self) -> list[Objective]:
        """The phases of its training on crops."""
        raise NotImplementedError


def _flatten(result: Result[Tensor]) -> tuple[list[Tensor], Any]:
    maps = {name: value for name, value in vars(result).items() if isinstance(value, Tensor)}
    return list(maps.values()), [list(maps), result.disparities.start, result.disparities.stop]


def _unflatten(maps: Any, context: Any) -> Result[Tensor]:
    return Result(**dict(zip(context[0], maps, strict=True)), disparities=range(*context[1:]))


# For torch.export, which must know what a result holds.
_pytree.register_pytree_node(Result, _flatten, _unflatten, serialized_type_name="stereo.Result")
