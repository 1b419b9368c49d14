"""One GPU as the driver sees it: its target, torch's context on it, and the loaded kernels."""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from stereo.errors import DeviceError
from stereo.runtime.cuda import compiler
from stereo.runtime.cuda.bindings import driver
from stereo.runtime.cuda.sources import read_source
from stereo.runtime.cuda.target import Target, Version

_USUAL_SHARED_BYTES = 48 * 1024  # A kernel gets more only on request.
_EARLY_LAUNCH_CARD, _EARLY_LAUNCH_DRIVER = 90, Version(12, 3)  # The first that have it in graphs.
_lock = threading.RLock()
_opened: dict[int, "Gpu"] = {}


def open_gpu(index: int) -> "Gpu":
    """The GPU of that index, which has given a known answer before it is first handed out."""
    if index not in _opened:
        with _lock:
            if index not in _opened:
                gpu = Gpu(index, compiler.target_for(index))
                gpu.check_known_answer()
                _opened[index] = gpu
    return _opened[index]


class Gpu:
    def __init__(self, index: int, target: Target) -> None:
        self.index = index
        self.target = target
        driver.cuInit(0)
        self._context = driver.cuDevicePrimaryCtxRetain(driver.cuDeviceGet(index))
        self._launches_early = (
            target.features >= _EARLY_LAUNCH_CARD
            and compiler.driver_version() >= _EARLY_LAUNCH_DRIVER
        )
        self._modules: dict[tuple[str, str], Any] = {}
        self._functions: dict[tuple[str, str, str], Any] = {}

    def __str__(self) -> str:
        return (
            f"{torch.cuda.get_device_name(self.index)} (target {self.target}, "
            f"NVRTC {compiler.nvrtc_version()}, CUDA {compiler.driver_version()} driver)"
        )

    def function(self, file: str, variant: str, name: str) -> Any:
        key = (file, variant, name)
        if key not in self._functions:
            with _lock, self._current():
                module = self._module(file, variant)
                self._functions[key] = driver.cuModuleGetFunction(module, name.encode())
        return self._functions[key]

    def launch(
        self,
        function: Any,
        blocks: int,
        block: tuple[int, int],
        shared_bytes: int,
        arguments: Sequence[Any],
    ) -> None:
        """Queue a kernel on torch's current stream. The arguments are ctypes values."""
        addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        stream = torch._C._cuda_getCurrentRawStream(self.index)  # A `Stream` is slow to make.
        shape = blocks, 1, 1, *block, 1, shared_bytes
        with self._current():
            if shared_bytes > _USUAL_SHARED_BYTES:
                limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                driver.cuFuncSetAttribute(function, limit, shared_bytes)
            # Only a graph's kernels follow each other closely enough to gain from it.
            if self._launches_early and torch.cuda.is_current_stream_capturing():
                config = _early_launch(blocks, block, shared_bytes, stream)
                driver.cuLaunchKernelEx(config, function, ctypes.addressof(addresses), 0)
            else:
                driver.cuLaunchKernel(function, *shape, stream, ctypes.addressof(addresses), 0)

    def check_known_answer(self) -> None:
        """Catch a set-up that loads and launches without an error, yet computes nonsense."""
        function = self.function("common/known_answer", "float", "known_answer")
        lanes = torch.arange(32, dtype=torch.float32, device="cpu")
        values = lanes.to(f"cuda:{self.index}") * 1.5 - 7
        self.launch(function, 1, (32, 1), 0, [ctypes.c_void_p(values.data_ptr())])
        if not torch.equal(values.cpu(), 1.5 * lanes.flip(0)):
            raise DeviceError(
                f"{self} gave a wrong answer in the self-test. Update the NVIDIA driver and "
                "torch, or use the CPU."
            )

    def _module(self, file: str, variant: str) -> Any:
        if (file, variant) not in self._modules:
            if torch.cuda.is_current_stream_capturing():
                raise DeviceError(
                    f"The {file} kernel cannot be loaded during CUDA graph capture. "
                    "Run the same code once before capturing it."
                )
            code = compiler.build(read_source(file), variant, self.target)
            try:
                self._modules[file, variant] = driver.cuModuleLoadData(code)
            except DeviceError as error:
                raise DeviceError(f"{self} refused the {file} kernel: {error}") from error
        return self._modules[file, variant]

    def _current(self) -> AbstractContextManager[None]:
        # Autograd's threads have no context, and the caller's may belong to another GPU.
        is_current = int(driver.cuCtxGetCurrent()) == int(self._context)
        return nullcontext() if is_current else self._pushed()

    @contextmanager
    def _pushed(self) -> Iterator[None]:
        driver.cuCtxPushCurrent(self._context)
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()


def _early_launch(blocks: int, block: tuple[int, int], shared_bytes: int, stream: int) -> Any:
    """It begins while the last kernel's writes are still landing: see `await_earlier_kernel`."""
    early, config = driver.CUlaunchAttribute(), driver.CUlaunchConfig()
    early.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    early.value.programmaticStreamSerializationAllowed = 1
    config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = *block, 1
    config.sharedMemBytes, config.hStream = shared_bytes, stream
    config.attrs, config.numAttrs = [early], 1
    return config
