"""What a method is: settings, perhaps a network, and a function from two images to three maps."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import click
from torch import Tensor

from stereo.errors import InputError, InputTypeError
from stereo.methods import METHODS
from stereo.networks.network import Network


class Maps(NamedTuple):
    """Each is (B, H, W)."""

    disparity: Tensor
    confidence: Tensor
    status: Tensor


class Footprint(NamedTuple):
    """Bytes of working memory: for each pixel, and for each of its disparities."""

    per_pixel: float
    per_cell: float


@dataclass(frozen=True)
class Method:
    match: Callable[..., Maps]
    """Takes standardised grey `left` and `right` (B, 1, H, W), the `range` of disparities, the
    settings and, if the method has one, the network."""
    defaults: Any
    """A frozen dataclass of settings."""
    footprint: Callable[[Any, bool], Footprint]
    """Takes the settings, and whether the device is a GPU."""
    presets: Mapping[str, Any] = field(default_factory=dict)
    network: type[Network] | None = None

    def settings(self, preset: str | None, changes: Any) -> Any:
        """The preset with `changes`: a mapping from names to values, or whole settings."""
        if preset is not None and preset not in list(self.presets):
            choices = f"choose {', '.join(self.presets)}" if self.presets else "leave it out"
            raise InputError(f"This method has no preset {preset!r}: {choices}.")
        base = self.defaults if preset is None else self.presets[preset]
        if changes is None:
            return base
        if isinstance(changes, type(base)) and preset is None:
            return changes
        if not isinstance(changes, Mapping):
            raise InputTypeError(
                f"settings must be a dict, or {type(base).__name__} without a preset, "
                f"not {type(changes).__name__}."
            )
        return dataclasses.replace(base, **{n: _parse(base, n, v) for n, v in changes.items()})


def find_method(name: str) -> Method:
    if name not in list(METHODS):
        raise InputError(f"Unknown method {name!r}: choose {', '.join(METHODS)}.")
    return import_module(f"stereo.methods.{METHODS[name]}").METHOD


def _parse(settings: Any, name: str, value: Any) -> Any:
    types = {setting.name: setting.type for setting in dataclasses.fields(settings)}
    if name not in types:
        raise InputError(f"This method has no setting {name!r}. It has: {', '.join(types)}.")
    if not isinstance(value, str):
        return value
    try:
        return click.types.convert_type(types[name]).convert(value, None, None)
    except click.BadParameter as error:
        raise InputError(f"The setting {name}: {error.message}") from error
