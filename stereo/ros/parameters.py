"""The node's parameters. Those that stereo_image_proc has too keep its names.

`stereo ros --help` lists them from here, so this module imports neither ROS nor torch.
"""

import math
import re
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from stereo.errors import InputError
from stereo.models import DEFAULT_METHOD

_OPTION = re.compile(r"(?<![\w-])--([a-z][a-z-]+)(?: (-?\d+(?:\.\d+)?)m?)?")
_RENAMED = {"disp_min": "min_disparity", "disp_max": "disparity_range"}


def _parameter(default: Any, description: str, read_only: bool = False) -> Any:
    return field(default=default, metadata={"description": description, "read_only": read_only})


@dataclass(frozen=True)
class Parameters:
    min_depth: float = _parameter(
        0.0,
        "Search no nearer, in metres, which is faster. With 0, a third of the width is searched.",
    )
    method: str = _parameter(DEFAULT_METHOD, "As in `stereo predict`; census is the fastest.")
    preset: str = _parameter("", "For learned: fast, balanced (the default) or best.")
    weights: str = _parameter("", "A weights file, in place of the shipped one.")
    device: str = _parameter("auto", "cpu, cuda, cuda:N, or auto: the GPU if it works.")
    scale: float = _parameter(1.0, "Match at this multiple of the size.")
    row_offset: float = _parameter(0.0, "Correct a right view that lies so many pixels lower.")
    checks: bool = _parameter(True, "Watch every frame for faults, and for what is too near.")
    drop_doubtful: bool = _parameter(True, "Mark filled, blank and flying pixels as invalid.")
    min_confidence: float = _parameter(0.0, "Mark less confident pixels as invalid.")
    max_depth: float = _parameter(0.0, "Mark farther pixels as invalid, in metres; 0 for none.")
    min_disparity: int = _parameter(0, "The smallest disparity searched.")
    disparity_range: int = _parameter(0, "How many are searched, in place of min_depth.")
    approximate_sync: bool = _parameter(False, "Pair images whose stamps differ.", True)
    approximate_sync_tolerance_seconds: float = _parameter(
        0.0, "By how much; 0 for half a frame.", True
    )
    queue_size: int = _parameter(5, "How many images of a camera wait for partners.", True)
    image_transport: str = _parameter("raw", "raw or compressed.", True)
    # Fixed, since it names code to run, and any node may set the others.
    model: str = _parameter(
        "", "Your own network: an .onnx file, or package.module:function.", True
    )

    def __post_init__(self) -> None:
        for name, default in ((f.name, f.default) for f in fields(self)):
            value, kind = getattr(self, name), type(default)
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise InputError(
                    f"The parameter {name} takes a value like {default!r}, not {value!r}."
                )
        self._check("disparity_range", 0, 4096)
        self._check("min_depth", 0, 10**9)
        if self.min_depth and self.disparity_range:
            raise InputError("min_depth and disparity_range both end the range. Set one to 0.")
        self._check("min_confidence", 0, 1)
        self._check("max_depth", 0, 10**9)
        self._check("approximate_sync_tolerance_seconds", 0, 10**9)
        self._check("queue_size", 1, 10**4)
        if self.image_transport not in ("raw", "compressed"):
            raise InputError(f"image_transport is raw or compressed, not {self.image_transport!r}.")

    def changed(self, changes: dict[str, Any]) -> "Parameters":
        """Other parameters, such as `use_sim_time`, are passed over."""
        return Parameters(**{name: changes.get(name, old) for name, old in asdict(self).items()})

    @property
    def for_matcher(self) -> dict[str, Any]:
        names = "method", "device", "scale", "row_offset", "checks"
        stop = self.min_disparity + self.disparity_range if self.disparity_range else None
        return {
            **{name: getattr(self, name) for name in names},
            **{name: getattr(self, name) or None for name in ("preset", "weights", "model")},
            "disp_min": self.min_disparity or None,
            "disp_max": stop,
        }

    def reword(self, message: str) -> str:
        """The command's options become parameters. Advice to use any other option is left out."""

        def parameter(match: re.Match[str]) -> str:
            name, value = match[1].replace("-", "_"), match[2]
            if name == "disp_max" and value:
                value = str(int(value) - self.min_disparity)
            name = _RENAMED.get(name, name)
            return match[0] if name not in vars(self) else f"{name}:={value}" if value else name

        first, *rest = re.split(r"(?<=\.) (?=[A-Z`-])", _OPTION.sub(parameter, message))
        cause = re.sub(r"[:;] [^:;]*--[a-z].*", ".", first)
        return " ".join([cause, *(sentence for sentence in rest if not _OPTION.search(sentence))])

    @property
    def for_cloud(self) -> dict[str, Any]:
        return {
            "keep_doubtful": not self.drop_doubtful,
            "min_confidence": self.min_confidence,
            "max_depth": self.max_depth or None,
        }

    @property
    def tolerance(self) -> float:
        return (self.approximate_sync_tolerance_seconds or math.inf) if self.approximate_sync else 0

    def _check(self, name: str, least: int, most: int) -> None:
        if not least <= (value := getattr(self, name)) <= most:
            raise InputError(f"The parameter {name} must be from {least} to {most}, not {value}.")
