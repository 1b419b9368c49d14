"""From what a caller passes to two batches of tensors whose rows line up, and their maps back."""

import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo.errors import InputError, InputTypeError
from stereo.io.images import read_image
from stereo.models.intensity import to_channels
from stereo.ops._checks import check_flag, check_number

Image = str | os.PathLike[str] | np.ndarray | Tensor

_CHANNELS = (1, 3, 4)
_DTYPES = "uint8, uint16 or float"
_MOST_PINNED_BYTES = 2**26  # torch keeps pinned memory for reuse, and the system cannot swap it.

_MAX_OFFSET = 2**20


class InputPair(NamedTuple):
    """A checked pair, each (B, C, H, W), and the form in which its results go back."""

    left: Tensor
    right: Tensor
    is_batch: bool
    gives_arrays: bool

    @classmethod
    def of(cls, left: Image, right: Image) -> "InputPair":
        are_tensors = isinstance(left, Tensor)
        if are_tensors != isinstance(right, Tensor):
            raise InputTypeError("Only one of left and right is a tensor. Pass both or neither.")
        is_batch = are_tensors and 4 in (left.ndim, right.ndim)  # type: ignore[union-attr]
        left, right = _as_batch("left", left), _as_batch("right", right)
        if left.shape != right.shape and _size(left) != _size(right):
            raise InputError(
                f"The views differ in size: left is {_size(left)} and right is {_size(right)}. "
                "Give a rectified pair of one size."
            )
        if left.device != right.device:
            raise InputError(f"left is on {left.device}, but right is on {right.device}.")
        return cls(left, right, is_batch, gives_arrays=not are_tensors)

    def on(self, device: torch.device) -> list[Tensor]:
        if self.left.device == device:
            return [self.left, self.right]
        return [view.to(device, non_blocking=view.is_cpu) for view in (self.left, self.right)]

    def hand_back(self, maps: Tensor) -> Any:
        """Maps (B, H, W) in the kind, on the device, and with the batch axis that the views had."""
        # Calls of torch are avoided, since each lets a sequence's other threads take the GIL.
        if maps.device != self.left.device:
            maps = maps.to(self.left.device)
        given = maps.numpy() if self.gives_arrays else maps
        return given if self.is_batch else given[0]

    def hand_back_all(self, fields: dict[str, Tensor]) -> dict[str, Any]:
        """From a GPU to the host they go through pinned memory, and the caller must wait for it."""
        if self.left.is_cpu:
            fields = {
                name: maps.to("cpu", non_blocking=maps.nbytes <= _MOST_PINNED_BYTES)
                if maps.is_cuda
                else maps
                for name, maps in fields.items()
            }
        return {name: self.hand_back(maps) for name, maps in fields.items()}


def _size(images: Tensor) -> str:
    batch, _, height, width = images.shape
    return f"{width} x {height}" + (f" (a batch of {batch})" if batch > 1 else "")


def _as_batch(name: str, image: Image) -> Tensor:
    if isinstance(image, Tensor):
        batch = _from_tensor(name, image)
    elif isinstance(image, np.ndarray):
        batch = _from_array(name, np.asarray(image))
        if np.ma.is_masked(image):
            masked = _from_array(name, np.ma.getmaskarray(image).view(np.uint8))
            batch = batch.float().masked_fill(masked.bool(), torch.nan)
    elif isinstance(image, str | os.PathLike):
        return _as_batch(name, read_image(image))
    else:
        raise InputTypeError(
            f"{name} must be a path, a NumPy array or a tensor, not {type(image).__name__}."
        )
    if batch.numel() == 0:
        raise InputError(f"{name} is empty: its shape is {tuple(image.shape)}.")
    return batch


def _from_array(name: str, image: np.ndarray) -> Tensor:
    if image.dtype.type not in (np.uint8, np.uint16, np.float16, np.float32, np.float64):
        raise InputTypeError(f"{name} must be {_DTYPES}, not {image.dtype}.")
    if image.ndim != 2 and not (image.ndim == 3 and image.shape[2] in _CHANNELS):
        raise InputError(
            f"{name} must have shape (H, W) or (H, W, C) with C 1, 3 or 4, not {image.shape}."
        )
    # torch takes no flipped, read-only or byte-swapped array. Others need no copy: the driver
    # stages an upload faster than we can.
    if not (image.flags.carray and image.dtype.isnative):
        image = np.array(image, image.dtype.type, order="C")
    values = image.reshape(-1)  # An axis of length 1 is contiguous even if it is flipped.
    channels = image.shape[2] if image.ndim == 3 else 1
    return torch.from_numpy(values.reshape(1, *image.shape[:2], channels).transpose(0, 3, 1, 2))


def _from_tensor(name: str, image: Tensor) -> Tensor:
    if image.layout != torch.strided or image.is_meta:
        raise InputTypeError(f"{name} must be a dense tensor that holds its values.")
    if image.dtype not in (torch.uint8, torch.uint16) and not image.is_floating_point():
        raise InputTypeError(f"{name} must be {_DTYPES}, not {image.dtype}.")
    if image.dim() != 2 and not (image.dim() in (3, 4) and image.shape[-3] in _CHANNELS):
        raise InputError(
            f"{name} must have shape (H, W), (C, H, W) or (B, C, H, W) with C 1, 3 or 4, "
            f"not {tuple(image.shape)}."
        )
    image = image.detach() if image.requires_grad else image
    return image.view(*(1,) * (4 - image.dim()), *image.shape)


@dataclass(frozen=True)
class Alignment:
    vertical: bool = False
    """The left view is from the upper camera, so both are transposed."""
    row_offset: float = 0.0
    """How much lower a point lies in the right view, once they are transposed."""

    def __post_init__(self) -> None:
        check_flag("vertical", self.vertical)
        check_number("row_offset", self.row_offset, -_MAX_OFFSET, _MAX_OFFSET)

    def apply(self, left: Tensor, right: Tensor, channels: int = 1) -> tuple[Tensor, Tensor]:
        """To images (B, C, H, W), of which the method reads so many `channels`."""
        if self.vertical:
            left, right = left.mT.contiguous(), right.mT.contiguous()
        if self.row_offset:
            if abs(self.row_offset) > right.shape[2] - 1:
                raise InputError(
                    f"A row offset of {self.row_offset:g} px leaves the views nothing in common. "
                    "Measure it with `stereo check`."
                )
            right = _raised(to_channels(right, channels), self.row_offset)
        return left, right

    def shape_of(self, shape: torch.Size) -> torch.Size:
        """What `apply` makes of a left view of that shape."""
        return torch.Size([*shape[:2], shape[3], shape[2]]) if self.vertical else shape

    def restore(self, name: str, maps: Tensor) -> Tensor:
        """That field of a `Result`, (B, H, W) or a volume, onto the image that was given."""
        if name.startswith("right") and (rows := round(self.row_offset)):
            maps = _raised(maps.movedim(1, -2), -rows).movedim(-2, 1)
        return maps.transpose(1, 2).contiguous() if self.vertical else maps


def _raised(images: Tensor, offset: float) -> Tensor:
    """Row y of the result (..., H, W) is row y + `offset`, or NaN if there is none."""
    height, whole = images.shape[-2], math.floor(offset)
    rows = torch.arange(whole, whole + height, device=images.device)
    raised = torch.zeros_like(images)
    # Cubic, since a linear blend would leave one view more blurred than the other.
    for tap in range(-1, 3):
        if weight := _catmull_rom(abs(whole + tap - offset)):
            raised.add_(images.index_select(-2, (rows + tap).clamp(0, height - 1)), alpha=weight)
    raised[..., : max(math.ceil(-0.5 - offset), 0), :] = math.nan
    raised[..., max(math.floor(height + 0.5 - offset), 0) :, :] = math.nan
    return raised


def _catmull_rom(distance: float) -> float:
    if distance < 1:
        return (1.5 * distance - 2.5) * distance**2 + 1
    return -0.5 * (distance - 1) * (distance - 2) ** 2
