"""The types and shapes that ops take. Checked in Python, so a message can name the argument."""

import math
from numbers import Integral, Real
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from stereo.errors import InputError, InputTypeError

View = Literal["left", "right"]
DTypes = tuple[torch.dtype, ...]

FLOAT: DTypes = (torch.float32,)
BYTE: DTypes = (torch.uint8,)
COST: DTypes = (torch.float32, torch.float16)
FEATURE: DTypes = (torch.float32, torch.float16, torch.bfloat16, torch.float64)

MAX_DISPARITIES = 4096  # What one block of the SGM kernel holds.
_MAX_DISPARITY = 2**20  # Far past any image, and still exact in float32.


def check_tensors(**declared: tuple[Tensor, str, DTypes]) -> None:
    """Check each `name=(tensor, "B H W", dtypes)`. A letter is one size in all the shapes."""
    sizes: dict[str, int] = {}
    first, device = next(iter(declared)), None
    for name, (tensor, shape, dtypes) in declared.items():
        if not isinstance(tensor, Tensor):
            raise InputTypeError(f"{name} must be a torch.Tensor, not {type(tensor).__name__}.")
        if tensor.layout != torch.strided:
            raise InputTypeError(f"{name} must be a dense tensor, not {tensor.layout}.")
        # torch would silently give such a tensor's results a derivative of 0.
        if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            raise InputError(f"{name} has a forward-mode derivative. Only backward() is supported.")
        check_dtype(name, tensor.dtype, dtypes)
        axes, actual = shape.split(), tensor.shape
        if not _fits(axes, actual, sizes):
            known = [f"{axis} = {sizes[axis]}" for axis in axes if axis in sizes]
            raise InputError(
                f"{name} must have shape ({', '.join(axes)})"
                f"{' with ' + ', '.join(known) if known else ''}, not {tuple(actual)}."
            )
        if tensor.numel() == 0:
            raise InputError(f"{name} is empty: its shape is {tuple(actual)}.")
        sizes.update(zip(axes, actual, strict=True))

        if not (tensor.is_cuda or tensor.is_cpu or tensor.is_meta):
            raise InputError(f"{name} is on {tensor.device}: move it to the CPU or a CUDA device.")
        if device is None:
            device = tensor.device
        elif tensor.device != device:
            raise InputError(f"{name} is on {tensor.device}, but {first} is on {device}.")


def _fits(axes: list[str], shape: torch.Size, sizes: dict[str, int]) -> bool:
    if len(axes) != len(shape):
        return False
    for axis, size in zip(axes, shape, strict=True):
        if size != (int(axis) if axis.isdigit() else sizes.get(axis, size)):
            return False
    return True


def check_dtype(name: str, dtype: torch.dtype, accepted: DTypes) -> None:
    if dtype not in accepted:
        raise InputTypeError(f"{name} must be {' or '.join(map(str, accepted))}, not {dtype}.")


def check_whole(name: str, value: int, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral | torch.SymInt):
        raise InputTypeError(f"{name} must be a whole number, not {value!r}.")
    check_number(name, value, low, high)


def check_number(name: str, value: float, low: float = 0, high: float = math.inf) -> None:
    if not isinstance(value, Real | torch.SymInt | torch.SymFloat):
        raise InputTypeError(f"{name} must be a number, not {value!r}.")
    if not low <= value <= high:
        limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be {limits}, not {value}.")


def check_paths(paths: int) -> None:
    check_whole("paths", paths, 4, 8)
    if paths not in (4, 8):
        raise InputError(f"paths must be 4 or 8, not {paths}.")


def check_flag(name: str, value: bool) -> None:
    if not isinstance(value, bool):
        raise InputTypeError(f"{name} must be True or False, not {value!r}.")


def check_range(disp_min: int, disp_max: int) -> int:
    """Returns the range's length."""
    check_whole("disp_min", disp_min, -_MAX_DISPARITY, _MAX_DISPARITY)
    check_whole("disp_max", disp_max, -_MAX_DISPARITY, _MAX_DISPARITY)
    count = _python_int(disp_max) - _python_int(disp_min)
    if count <= 0:
        raise InputError(
            f"The disparity range [{disp_min}, {disp_max}) is empty: "
            "its maximum must be greater than its minimum."
        )
    if count > MAX_DISPARITIES:
        raise InputError(
            f"The disparity range [{disp_min}, {disp_max}) is too long: at most "
            f"{MAX_DISPARITIES} disparities can be searched. Narrow it, or shrink the images."
        )
    return count


def check_volume_range(volume: Tensor, disp_min: int, axis: int = -1) -> None:
    check_whole("disp_min", disp_min, -_MAX_DISPARITY, _MAX_DISPARITY)
    check_range(disp_min, _python_int(disp_min) + volume.shape[axis])


def _python_int(whole: int) -> int:
    """NumPy's small integers would overflow in a sum."""
    return int(whole) if isinstance(whole, np.integer) else whole


def orient(left: Tensor, right: Tensor, view: View) -> tuple[Tensor, Tensor, int]:
    """The view's own tensor, the other one, and s such that column x matches x - s * disparity."""
    if view == "left":
        return left, right, 1
    if view == "right":
        return right, left, -1
    raise InputError(f"view must be 'left' or 'right', not {view!r}.")


def sum_dtype(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(sum_dtype(tensor))


def has_kernel(tensor: Tensor) -> bool:
    """float64 is for checking gradients, so on a GPU too it takes the form written in torch."""
    return tensor.is_cuda and tensor.dtype != torch.float64


def feature_pair(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The two, checked and of one type. They may differ under autocast, which mixes types."""
    check_tensors(left=(left, "B C H W", FEATURE), right=(right, "B C H W", FEATURE))
    if left.dtype != right.dtype and torch.is_autocast_enabled("cuda" if left.is_cuda else "cpu"):
        dtype = torch.promote_types(left.dtype, right.dtype)
        return left.to(dtype), right.to(dtype)
    check_dtype("right", right.dtype, (left.dtype,))
    return left, right
