"""An estimate and a progress bar, for a network that keeps the CPU busy for long."""

import logging
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from stereo._utils.progress import describe_time, progress_bars
from stereo.ops.common.pointwise_conv import pointwise_conv
from stereo.ops.common.winograd_conv import winograd_conv

_log = logging.getLogger(__name__)

_WORTH_TIMING = 1e11  # Operations. Fewer take a moment on any CPU.
_WORTH_TELLING = 8.0  # Seconds.
_EFFICIENCY = 0.75  # A whole method's speed, as a share of that of a bare matrix product.
_LINES = 10


class _OperationCounter(TorchFunctionMode):
    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **kwargs or {})
        if func in (torch.conv2d, torch._addmm_activation, pointwise_conv):
            self._advance(2 * output.numel() * args[1].shape[1:].numel())
        elif func is winograd_conv:  # As the plain convolution would count.
            self._advance(2 * output.numel() * args[0].shape[1] * 3 * 3)
        return output


@contextmanager
def announcing(operations: float) -> Iterator[None]:
    """If so many operations take long on the CPU, log an estimate and then show the progress."""
    seconds = operations / _operations_per_second() if operations > _WORTH_TIMING else 0
    if seconds < _WORTH_TELLING:
        yield
        return
    duration = describe_time(seconds)
    _log.info("This takes about %s on the CPU. A GPU or the method learned is faster.", duration)
    with progress_bars() as bars:
        bar, done = bars.add_task("Networks", total=operations), 0.0

        def advance(more: float) -> None:
            nonlocal done
            before, done = done, done + more
            bars.update(bar, completed=done)
            line = int(_LINES * done / operations)
            if bars.disable and int(_LINES * before / operations) < line < _LINES:
                _log.info("%d %% done.", 100 * line / _LINES)

        with _OperationCounter(advance):
            yield


def _operations_per_second() -> float:
    rows, width = 4096, 384
    features, weights = (torch.ones(count, width, device="cpu") for count in (rows, width))
    seconds = min(timeit.repeat(lambda: features @ weights, number=1, repeat=4))
    return _EFFICIENCY * 2 * rows * width**2 / seconds
