"""The one launcher. It checks every argument against the kernel's own parameter list."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from stereo.errors import InputError, InputTypeError
from stereo.runtime.cuda.gpu import open_gpu
from stereo.runtime.cuda.sources import Parameter, read_source
from stereo.runtime.cuda.target import Target
from stereo.runtime.observer import observed

WARP = 32
_ALIGNMENT = 16  # The widest load of any kernel.
_INT_LIMIT = 2**31
_FIRST_TENSOR_CORES = 75

_DTYPES = {
    "double": torch.float64,
    "float": torch.float32,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "i64": torch.int64,
    "int": torch.int32,
    "u32": torch.int32,
    "i16": torch.int16,
    "u16": torch.uint16,
    "u8": torch.uint8,
}
_TYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}

Argument = Tensor | int | float | None
Converter = Callable[[Any], Any]
_NUMBERS: dict[str, Converter] = {
    "float": ctypes.c_float,
    "bool": ctypes.c_bool,
    "i64": ctypes.c_int64,
}


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def dense(tensor: Tensor) -> Tensor:
    """The tensor as kernels read it: contiguous and aligned. Copies only if it must."""
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.is_cuda and tensor.data_ptr() % _ALIGNMENT else tensor


def has_tensor_cores(tensor: Tensor) -> bool:
    """Whether kernels that call `multiply_tile` exist on the tensor's device."""
    return tensor.is_cuda and target_of(tensor).features >= _FIRST_TENSOR_CORES


def target_of(tensor: Tensor) -> Target:
    return open_gpu(tensor.device.index).target


def count_processors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count


class Kernel:
    """The kernel `name` of `cuda/<file>.cu`, compiled on its first launch on each GPU."""

    def __init__(
        self,
        file: str,
        name: str | None = None,
        variant: str | None = None,
        samples: Sequence[str] = (),
        alignment: int = _ALIGNMENT,
    ) -> None:
        """`samples` names tensors that it reads only in part, and `stereo bench` does not count.

        One that moves only single values has an `alignment` of 1, and so needs no `dense` copy.
        """
        self.file = file
        self.name = name or file.rpartition("/")[2]
        self._variant = variant
        self._samples, self._alignment = samples, alignment

    @cached_property
    def sizes(self) -> dict[int, "Kernel"]:
        """The builds of a file with a `Size` line."""
        options = self._samples, self._alignment
        return {int(n): Kernel(self.file, self.name, n, *options) for n in self._variants}

    def elementwise(self, threads: int, *arguments: Argument) -> None:
        """Launch at least `threads` threads, for a kernel that leaves the block size open."""
        self(*arguments, blocks=ceil_div(threads, 256), block=(256, 1))

    def __call__(
        self, *arguments: Argument, blocks: int, block: tuple[int, int], shared_bytes: int = 0
    ) -> None:
        variant, values = self.pack(arguments)
        indices = {argument.get_device() for argument in arguments if isinstance(argument, Tensor)}
        if len(indices) != 1 or (index := indices.pop()) < 0:
            devices = {str(each.device) for each in arguments if isinstance(each, Tensor)}
            found = " and ".join(sorted(devices))
            raise InputError(f"{self.name}: all tensors must be on one GPU, not on {found}.")
        if blocks >= _INT_LIMIT:
            raise InputError(f"{self.name}: the input is too large for one launch; split it.")
        gpu = open_gpu(index)
        function = gpu.function(self.file, variant, self.name)
        pairs = zip(self._parameters, arguments, strict=True)
        with observed(self.name, (a for p, a in pairs if p.name not in self._samples)):
            gpu.launch(function, blocks, block, shared_bytes, values)

    def pack(self, arguments: tuple[Argument, ...]) -> tuple[str, list[Any]]:
        """The variant that the arguments select, and each of them as a ctypes value."""
        if len(arguments) != len(self._parameters):
            raise InputTypeError(
                f"{self.name} takes {len(self._parameters)} arguments, not {len(arguments)}."
            )
        variant = self._variant or self._variants[0]
        for place in self._scalar_places:
            if isinstance(argument := arguments[place], Tensor):
                name = _TYPE_NAMES.get(argument.dtype)
                variant = name if name in self._variants else variant
                break
        pairs = zip(self._converters[variant], arguments, strict=True)
        return variant, [convert(argument) for convert, argument in pairs]

    @cached_property
    def _parameters(self) -> list[Parameter]:
        return read_source(self.file).kernels[self.name]

    @cached_property
    def _variants(self) -> list[str]:
        return read_source(self.file).variants

    @cached_property
    def _scalar_places(self) -> list[int]:
        return [place for place, each in enumerate(self._parameters) if each.type == "Scalar"]

    @cached_property
    def _converters(self) -> dict[str, list[Converter]]:
        """Made once, since a small kernel takes less time than its launch."""
        return {
            variant: [_converter(self.name, p, variant, self._alignment) for p in self._parameters]
            for variant in self._variants
        }


def _converter(kernel: str, parameter: Parameter, scalar: str, alignment: int) -> Converter:
    name = f"{kernel}: {parameter.name}"

    def to_int(number: Any) -> Any:
        if not -_INT_LIMIT <= number < _INT_LIMIT:
            raise InputError(f"{name} = {number} does not fit 32 bits.")
        return ctypes.c_int32(number)

    if not parameter.is_pointer:
        return _NUMBERS.get(parameter.type, to_int)
    dtype = _DTYPES[scalar if parameter.type == "Scalar" else parameter.type]

    def to_address(tensor: Any) -> Any:
        if tensor is None:
            return ctypes.c_void_p()
        if not isinstance(tensor, Tensor) or tensor.dtype is not dtype:
            found = getattr(tensor, "dtype", type(tensor).__name__)
            raise InputTypeError(f"{name} must be {dtype}, not {found}.")
        if not tensor.is_contiguous() or (address := tensor.data_ptr()) % alignment:
            raise InputError(f"{name} must be contiguous and aligned.")
        return ctypes.c_void_p(address)

    return to_address
