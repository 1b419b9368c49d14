"""Which machine code to build for a GPU: a pure function of the card and the software."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from stereo.errors import DeviceError, InputError

# Cubins are not portable to or from these system-on-chip GPUs, even within one major version.
_TEGRAS = frozenset({53, 62, 72, 87, 88, 101, 110})
# torch's builds for later versions of CUDA 12 lack some cards that their NVRTC still knows.
_CUDA_FOR_OLD_CARDS = "12.6"
_OLDEST_CARD, _HOPPER = 50, 90


class Version(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@dataclass(frozen=True)
class Target:
    """What NVRTC builds. Architectures are numbers: 86 is compute capability 8.6."""

    arch: int
    is_ptx: bool = False
    feature_limit: int | None = None
    """Use only the instructions of this architecture, to try an older card's code on a new one."""

    @classmethod
    def parse(cls, name: str) -> "Target":
        """Read `sm_86` (a cubin) or `compute_86` (PTX); `sm_90/75` sets a feature limit."""
        match = re.fullmatch(r"(sm|compute)_(\d{2,3})(?:/(\d{2,3}))?", name)
        if not match:
            raise InputError(f"{name!r} is no GPU architecture: write it as sm_86 or compute_86.")
        kind, arch, limit = match.groups()
        return cls(int(arch), kind == "compute", int(limit) if limit else None)

    @property
    def name(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.arch}"

    @property
    def features(self) -> int:
        """The newest architecture whose instructions the kernels use."""
        return min(self.arch, self.feature_limit or self.arch)

    @property
    def has_warpgroups(self) -> bool:
        """Whether it is built as sm_90a, whose instructions no later card has."""
        return self.arch == self.features == _HOPPER and not self.is_ptx

    def __str__(self) -> str:
        return f"{self.name}/{self.feature_limit}" if self.feature_limit else self.name


def choose_target(
    gpu: str, capability: int, supported: Collection[int], nvrtc: Version, driver: Version
) -> Target:
    """The exact cubin, else the newest compatible one, else PTX, else an error with the fix."""

    def unusable(cause: str, remedy: str) -> DeviceError:
        return DeviceError(
            f"Cannot build kernels for {gpu} (sm_{capability}) with NVRTC {nvrtc} and a "
            f"CUDA {driver} driver: {cause}. {remedy}, or use the CPU."
        )

    if capability < _OLDEST_CARD:
        raise unusable(f"torch needs at least sm_{_OLDEST_CARD}", "Choose a newer GPU")
    if capability < min(supported):
        raise unusable(
            f"this NVRTC starts at sm_{min(supported)}",
            f"Install a torch built for CUDA {_CUDA_FOR_OLD_CARDS}",
        )
    if driver.major < nvrtc.major:
        raise unusable(
            "the driver is older than NVRTC",
            f"Update the NVIDIA driver, install a torch built for CUDA {driver.major}",
        )
    if capability in supported:
        return Target(capability)

    newest = max(arch for arch in supported if arch < capability and arch not in _TEGRAS)
    if newest // 10 == capability // 10 and capability not in _TEGRAS:
        return Target(newest)
    if driver < nvrtc:
        raise unusable(
            "NVRTC does not know this GPU, and the driver cannot read its PTX",
            f"Update the NVIDIA driver to CUDA {nvrtc} or newer",
        )
    return Target(newest, is_ptx=True)
