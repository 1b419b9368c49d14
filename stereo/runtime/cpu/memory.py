"""Memory that CPU kernels use again, as torch's allocator does on a GPU.

The system clears each fresh page on first touch, and a network asks for gigabytes of them a frame.
Results are `recycled` within one frame. Each thread keeps its scratch memory for the next frame.
"""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_LEAST_BYTES, _CACHE_LINE = 2**20, 64
_free: ContextVar[list[np.ndarray] | None] = ContextVar("free", default=None)
_MAX_KEPT_BYTES = 2**28
_kept = threading.local()


def keep_freed_maps() -> None:
    """Have `malloc` keep the memory of one frame's maps for the next frame.

    glibc hands free memory back to the system beyond twice the largest block that it has seen
    freed, up to 32 MB. Faulting the maps in again would add a third to a census frame.
    """
    np.empty(31 * 2**20, np.uint8)


@contextmanager
def recycling() -> Iterator[None]:
    """Nothing is held on to afterwards."""
    free: list[np.ndarray] = []
    token = _free.set(free)
    try:
        yield
    finally:
        _free.reset(token)
        free.clear()


def recycled(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
    """An empty tensor. Within `recycling`, its memory is reused when its last view is gone."""
    free, size = _free.get(), math.prod(shape) * dtype.itemsize
    if free is None or size < _LEAST_BYTES:
        return torch.empty(shape, dtype=dtype, device="cpu")
    fits = [index for index, block in enumerate(free) if size <= len(block) <= 2 * size]
    if fits:
        block = free.pop(min(fits, key=lambda index: len(free[index])))
    else:
        # Blocks of other sizes make room, the oldest first. Else those of all levels would add up.
        needed = size
        while free and needed > 0:
            needed -= len(free.pop(0))
        block = np.empty(size + _CACHE_LINE, np.uint8)  # NumPy asks for huge pages.
        block = block[-block.ctypes.data % _CACHE_LINE :]
    lent = block[:size]
    weakref.finalize(lent, _hand_back, block, free)
    return torch.from_numpy(lent).view(dtype).view(tuple(shape))


def _hand_back(block: np.ndarray, free: list[np.ndarray]) -> None:
    if _free.get() is free:
        free.append(block)


def scratch_bytes(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    """Arrays that are valid until this thread asks again. Up to 256 MB are kept for then.

    The system clears each fresh page on first touch, which would add a fifth to a census frame.
    """
    sizes = [math.prod(shape) for shape in shapes]
    memory = getattr(_kept, "bytes", np.empty(0, np.uint8))
    if len(memory) < sum(sizes) + _CACHE_LINE:
        memory = np.empty(sum(sizes) + _CACHE_LINE, np.uint8)
        if len(memory) <= _MAX_KEPT_BYTES:
            _kept.bytes = memory
    parts = np.split(memory[-memory.ctypes.data % _CACHE_LINE :], np.cumsum(sizes))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]


def scratch_floats(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    """The same memory as float32."""
    parts = scratch_bytes(*((*shape[:-1], 4 * shape[-1]) for shape in shapes))
    return [part.view(np.float32) for part in parts]


def free_scratch() -> None:
    vars(_kept).clear()
