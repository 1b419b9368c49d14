"""Examines the installation, and names the remedy for whatever is wrong with it."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from stereo.errors import DeviceError, StereoError
from stereo.io.files import SAMPLES, check_writable
from stereo.runtime.cache import cache_folder
from stereo.runtime.cuda import compiler
from stereo.runtime.cuda.compiler import count_cached, driver_version, target_for
from stereo.runtime.cuda.sources import all_builds
from stereo.runtime.devices import gpu_is_present, resolve_device

# Every working set-up stays far below this on the sample, and garbage lands far above it.
_MAX_BAD_PERCENT = 15


class Finding(NamedTuple):
    subject: str
    text: str
    is_fault: bool = False


def examine(version: str) -> Iterator[Finding]:
    yield Finding("stereo", f"{version}, on Python {platform.python_version()}")
    built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
    yield Finding("torch", f"{torch.__version__}, built for {built_for}")
    yield _try("OpenCV", _opencv)
    yield Finding("Cache", _cache())
    yield _try("CPU self-test", partial(_self_test, "cpu"))

    has_gpu = gpu_is_present()
    yield (nvrtc := _try("NVRTC", _nvrtc, is_needed=has_gpu))
    driver = _try("Driver", lambda: f"for CUDA {driver_version()}", is_needed=has_gpu)
    yield driver._replace(text="Unknown, for that reason.") if driver.text == nvrtc.text else driver
    if not torch.cuda.is_available():
        yield _try("GPU", lambda: str(resolve_device("cuda")), is_needed=has_gpu)
        return
    for index in range(torch.cuda.device_count()):
        yield _try(f"GPU {index}", partial(_card, index))
        yield _try(f"GPU {index} target", partial(_target, index))
        yield _try(f"GPU {index} self-test", partial(_self_test, f"cuda:{index}"))


def _try(subject: str, check: Callable[[], str], is_needed: bool = True) -> Finding:
    try:
        return Finding(subject, check())
    except (StereoError, RuntimeError) as error:  # The second is how torch reports CUDA's errors.
        return Finding(subject, str(error), is_fault=is_needed)


def _opencv() -> str:
    from stereo.io.opencv import cv2  # Imported here, since this is what may fail.

    return cv2.__version__


def _nvrtc() -> str:
    architectures = compiler.supported_architectures()
    return f"{compiler.nvrtc_version()}, for sm_{min(architectures)} to sm_{max(architectures)}"


def _cache() -> str:
    try:
        check_writable(cache_folder() / "entry")
    except StereoError:
        return f"{cache_folder()} is read-only: set STEREO_CACHE_DIR to keep new kernels."
    return str(cache_folder())


def _card(index: int) -> str:
    card = torch.cuda.get_device_properties(index)
    return f"{card.name}, capability {card.major}.{card.minor}, {card.total_memory / 1e9:.0f} GB"


def _target(index: int) -> str:
    target = target_for(index)
    return f"{target}; {count_cached(target)} of {len(all_builds())} kernel files are cached"


def _self_test(device: str) -> str:
    from stereo.io.disparity import read_disparity
    from stereo.matcher import predict

    result = predict(SAMPLES / "left.png", SAMPLES / "right.png", disp_max=64, device=device)
    truth = read_disparity(SAMPLES / "truth.png")
    is_good = np.abs(result.disparity - truth) <= 2
    bad = 100 - 100 * is_good[np.isfinite(truth)].mean()
    score = f"{bad:.1f} % of the sample's pixels are off by more than 2 px"
    if bad > _MAX_BAD_PERCENT:
        raise DeviceError(
            f"Failed: {score}. Delete {cache_folder()} and reinstall torch and stereo."
        )
    return f"passed: {score}"
