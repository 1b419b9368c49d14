"""Turns kernel files into cubins or PTX with NVRTC. A named target needs no GPU and no driver."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch

from stereo.errors import DeviceError, FileError, InputError
from stereo.runtime import cache
from stereo.runtime.cuda.bindings import driver, nvrtc
from stereo.runtime.cuda.sources import Source, all_builds, read_headers
from stereo.runtime.cuda.target import Target, Version, choose_target


def nvrtc_version() -> Version:
    return Version(*nvrtc.nvrtcVersion())


def supported_architectures() -> list[int]:
    return list(nvrtc.nvrtcGetSupportedArchs())


def driver_version() -> Version:
    number = driver.cuDriverGetVersion()
    return Version(number // 1000, number % 1000 // 10)


def target_for(index: int) -> Target:
    if forced := os.environ.get("STEREO_CUDA_TARGET"):
        return Target.parse(forced)
    major, minor = torch.cuda.get_device_capability(index)
    return choose_target(
        torch.cuda.get_device_name(index),
        10 * major + minor,
        supported_architectures(),
        nvrtc_version(),
        driver_version(),
    )


def cache_entry(source: Source, variant: str, target: Target) -> str:
    """A file name that changes with anything that could change the code."""
    inputs = (
        source.text,
        read_headers(source.text),
        _flags(source, variant, target),
        nvrtc_version(),
    )
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]
    return f"{source.name.rpartition('/')[2]}-{variant}-{target.name}-{key}"


def build(source: Source, variant: str, target: Target) -> bytes:
    """The code for one file, from the cache if it is there."""
    entry = cache_entry(source, variant, target)
    code = cache.load(entry)
    if code is None:
        code = compile_source(source, variant, target)
        cache.store(entry, code)
    return code


def compile_source(source: Source, variant: str, target: Target) -> bytes:
    headers = read_headers(source.text)
    program = nvrtc.nvrtcCreateProgram(
        source.text.encode(),
        f"{source.name}.cu".encode(),
        len(headers),
        [text.encode() for text in headers.values()],
        [name.encode() for name in headers],
    )
    try:
        flags = [flag.encode() for flag in _flags(source, variant, target)]
        (status,) = nvrtc.unchecked.nvrtcCompileProgram(program, len(flags), flags)
        if status:
            log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise DeviceError(
                f"NVRTC {nvrtc_version()} could not compile {source.name}.cu for {target} "
                f"({status.name}):\n{log}"
            )
        return _fetch(program, "PTX" if target.is_ptx else "CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _flags(source: Source, variant: str, target: Target) -> list[str]:
    return [
        f"--gpu-architecture={target.name}{'a' * target.has_warpgroups}",
        "--std=c++17",
        "--generate-line-info",
        f"-DFEATURES={target.features}",
        f"-DHAS_WARPGROUPS={target.has_warpgroups:d}",
        *(f"-D{name}={value}" for name, value in source.macros(variant).items()),
    ]


def _fetch(program: Any, product: str) -> bytes:
    buffer = bytearray(getattr(nvrtc, f"nvrtcGet{product}Size")(program))
    getattr(nvrtc, f"nvrtcGet{product}")(program, buffer)
    return bytes(buffer)


def choose_targets(names: Sequence[str]) -> list[Target]:
    """The targets named; else those of the GPUs present; else all that NVRTC knows."""
    supported = supported_architectures()
    if not names and torch.cuda.is_available():
        return list(dict.fromkeys(map(target_for, range(torch.cuda.device_count()))))
    if not names or "all" in names:
        return [Target(arch) for arch in supported]

    targets = list(dict.fromkeys(map(Target.parse, names)))
    for target in targets:
        if target.arch not in supported:
            raise InputError(
                f"NVRTC {nvrtc_version()} cannot build for {target}. "
                f"It knows {', '.join(f'sm_{arch}' for arch in supported)}."
            )
    return targets


def fill_cache(target: Target) -> None:
    """Build every kernel before it is needed, such as in a container image."""
    builds = all_builds()
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # NVRTC runs without the GIL.
        list(pool.map(partial(build, target=target), *zip(*builds, strict=True)))
    if count_cached(target) < len(builds):
        raise FileError(
            f"Cannot write to {cache.cache_folder()}. Set STEREO_CACHE_DIR to a writable folder."
        )


def count_cached(target: Target) -> int:
    return sum(cache.load(cache_entry(*b, target)) is not None for b in all_builds())
