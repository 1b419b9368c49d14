"""Turns the user's `device` into one that is known to work."""

import logging
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from stereo.errors import DeviceError, InputError, StereoError
from stereo.runtime.cuda.gpu import open_gpu

_log = logging.getLogger(__name__)

_JETPACK_RELEASE = Path("/etc/nv_tegra_release")
# On a Jetson the usual advice is wrong: its driver is JetPack's, and torch's general build fails.
_JETSON_REMEDY = (
    "pip may have replaced NVIDIA's torch for JetPack: install that again (2.10 or newer), and "
    "hold pip to it with --constraint"
)


def resolve_device(
    device: str | torch.device, warn: Callable[[str], None] = _log.warning
) -> torch.device:
    """`auto` gives the GPU if it works, else the CPU. A GPU that is asked for must work."""
    if device == "auto":
        try:
            return _working_gpu(None)
        except StereoError as error:
            if gpu_is_present():
                warn(f"Using the CPU. {error}")
            return torch.device("cpu")

    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise InputError(f"Unknown device {device!r}: choose auto, cpu, cuda or cuda:N.")
    return _working_gpu(chosen.index) if chosen.type == "cuda" else torch.device("cpu")


def gpu_is_present() -> bool:
    """Whether this machine seems to have an NVIDIA GPU, usable or not."""
    has_driver = shutil.which("nvidia-smi") is not None or _JETPACK_RELEASE.exists()
    return has_driver or _why_torch_has_no_gpu() is None


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"


def has_bfloat16(device: torch.device) -> bool:
    """Whether cuDNN has bfloat16 convolutions for the device."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def low_precision(like: torch.Tensor) -> torch.autocast:
    return torch.autocast("cuda", torch.bfloat16, enabled=has_bfloat16(like.device))


@contextmanager
def explaining_full_memory(device: torch.device, remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise DeviceError(
            f"There is too little free memory on {describe(device)}. {remedy}"
        ) from error


def _working_gpu(index: int | None) -> torch.device:
    if reason := _why_torch_has_no_gpu():
        raise DeviceError(f"No usable GPU: {reason}, or choose the device cpu.")
    count = torch.cuda.device_count()
    if index is not None and index >= count:
        raise DeviceError(f"There is no cuda:{index}: the last GPU here is cuda:{count - 1}.")
    try:
        index = torch.cuda.current_device() if index is None else index
        open_gpu(index)
    except StereoError:
        raise
    except RuntimeError as error:
        remedy = (
            _JETSON_REMEDY if _JETPACK_RELEASE.exists() else "install a torch built for this card"
        )
        raise DeviceError(
            f"torch {torch.__version__} cannot use the GPU ({str(error).splitlines()[0]}). "
            f"Free its memory if it is full; else {remedy}."
        ) from error
    return torch.device("cuda", index)


def _why_torch_has_no_gpu() -> str | None:
    # torch explains a driver that is too old in a warning, and then only answers False.
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return None
    if _JETPACK_RELEASE.exists():
        return f"torch {torch.__version__} finds none on this Jetson. {_JETSON_REMEDY}"
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA. Install a CUDA build of it"
    if complaints:
        complaint = str(complaints[0].message).split(". ")[0]
        return f"{complaint}. Install a driver for CUDA {torch.version.cuda}"
    return "torch finds none. Check the NVIDIA driver and CUDA_VISIBLE_DEVICES"
