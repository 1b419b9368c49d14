"""What every network with a weights file has in common."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from stereo.errors import InputError
from stereo.models.layers import Packable
from stereo.ops._checks import check_whole

AnyNetwork = TypeVar("AnyNetwork", bound="Network")
_MAX_SIZE = 1024  # Sizes come from files, so they are bounded before anything is built.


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
        names = inspect.signature(cls).parameters.keys() - {"disparities"}
        return dict.fromkeys(sorted(names), int)

    @classmethod
    def widenable(cls) -> set[str]:
        """The sizes that trained weights can grow in."""
        return set()

    @classmethod
    def check_widening(cls, sizes: Iterable[str]) -> None:
        if fixed := [name for name in sizes if name not in cls.widenable()]:
            raise InputError(f"The weights to start from fix {', '.join(fixed)}. Leave that out.")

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
