"""The sizes of a quick run, and each method's defaults."""

from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

from stereo.errors import InputError
from stereo.ops._checks import MAX_DISPARITIES, check_whole
from stereo.training.plan import Plan


class Defaults(NamedTuple):
    steps: int
    crop: tuple[int, int]
    """Width and height."""
    disparities: int
    muon_rate: float
    batch: int = 8
    real_share: float = 0.5
    descriptor_steps: int = 0


DEFAULTS = {
    "learned": Defaults(30_000, (416, 320), 128, 0.007, real_share=0.25, descriptor_steps=2000),
    "mc-cnn-fast": Defaults(4000, (320, 192), 96, 0.01),
    "mc-cnn-accurate": Defaults(8000, (320, 192), 96, 0.007),
    "resmatch-fast": Defaults(5000, (256, 128), 96, 0.004),
    "resmatch-accurate": Defaults(6000, (256, 128), 96, 0.004),
    "resmatch-hybrid": Defaults(6000, (256, 128), 96, 0.004),
    "gdn": Defaults(2000, (384, 96), 192, 0.01, batch=4),
}


@dataclass(frozen=True, kw_only=True)
class QuickPlan(Plan):
    recipe = "quick"

    steps: int
    descriptor_steps: int
    """`learned` first trains its descriptors, for so many further steps."""
    batch: int
    """Crops for each process."""
    real: int
    """How many of them come from real pairs; the rest are generated."""
    crop_height: int
    crop_width: int
    disparity_count: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("steps", self.steps, 1, 10**8)
        check_whole("descriptor_steps", self.descriptor_steps, 0, 10**8)
        check_whole("batch", self.batch, 1, 1024)
        check_whole("real", self.real, 0, self.batch)
        check_whole("disparities", self.disparity_count, 8, MAX_DISPARITIES)
        for size in self.crop:
            check_whole("each side of the crop", size, 16, 4096)
            if size % 2:
                raise InputError(f"Each side of the crop must be even, not {size}.")

    @property
    def generates_scenes(self) -> bool:
        return self.real < self.batch

    @property
    def crop(self) -> tuple[int, int]:
        return self.crop_height, self.crop_width

    @property
    def disparities(self) -> range:
        """Partly negative, so that matches leave the frame on both sides. A gdn's start at 0."""
        start = 0 if self.network == "gdn" else -(self.disparity_count // 8)
        return range(start, start + self.disparity_count)


def defaults_of(method: str, network: str) -> Defaults:
    return DEFAULTS["gdn" if network == "gdn" else method]


def make_quick_plan(chosen: dict[str, Any], has_data: bool, is_fine_tuning: bool) -> QuickPlan:
    method, defaults = chosen["method"], defaults_of(chosen["method"], chosen["network"])
    if chosen.get("descriptor_steps") and not defaults.descriptor_steps:
        raise InputError(f"{method} is trained in one phase. Leave out the descriptor steps.")
    if chosen.get("descriptor_steps") == 0 and defaults.descriptor_steps and not is_fine_tuning:
        raise InputError("With no descriptor steps the descriptors stay random. Give --weights.")
    if chosen.get("real") and not has_data:
        raise InputError("Real crops need data. Name a folder with --data.")

    real_share = max(defaults.real_share, 0.5 if is_fine_tuning else 0)
    steps = chosen.get("steps", defaults.steps // 10 if is_fine_tuning else defaults.steps)
    batch, (width, height) = chosen.get("batch", defaults.batch), chosen.pop("crop", defaults.crop)
    derived = {
        "steps": steps,
        "descriptor_steps": ceil(steps * defaults.descriptor_steps / defaults.steps),
        "batch": batch,
        "real": ceil(batch * real_share) if has_data else 0,
        "crop_width": width,
        "crop_height": height,
        "disparity_count": defaults.disparities,
        "rate": 0.5 if is_fine_tuning else 1.0,
    }
    return QuickPlan(**derived | chosen)
