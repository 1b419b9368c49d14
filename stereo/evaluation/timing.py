"""Time and peak memory of a method and of the public ops, on a real pair."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stereo import ops
from stereo.io.images import read_image
from stereo.io.opencv import cv2
from stereo.matcher import Matcher
from stereo.ops.standardize import standardize
from stereo.resources import SAMPLES

_WARM_UP_CALLS = {"cuda": 3, "cpu": 1}
_MIN_CALLS = 3


class Timing(NamedTuple):
    name: str
    milliseconds: float
    """The median wall clock of one call, with the device idle before and after it."""
    peak_megabytes: float | None
    """Of GPU memory, inputs and weights included; None on the CPU."""


def sample_pair(width: int, height: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The shipped pair, grey and resized, as uint8 (H, W)."""
    greys = (
        cv2.cvtColor(read_image(SAMPLES / f"{view}.png"), cv2.COLOR_RGB2GRAY)
        for view in ("left", "right")
    )
    left, right = (torch.from_numpy(cv2.resize(g, (width, height))).to(device) for g in greys)
    return left, right


def measure(name: str, call: Callable[[], Any], device: torch.device, seconds: float) -> Timing:
    on_gpu = device.type == "cuda"

    def timed_call() -> float:
        start = time.perf_counter()
        call()
        if on_gpu:
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    for _ in range(_WARM_UP_CALLS[device.type]):
        timed_call()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    times, deadline = [timed_call() for _ in range(_MIN_CALLS)], time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        times.append(timed_call())
    peak = torch.cuda.max_memory_allocated(device) / 1e6 if on_gpu else None
    return Timing(name, 1000 * statistics.median(times), peak)


def time_ops(matcher: Matcher, left: Tensor, right: Tensor, seconds: float) -> list[Timing]:
    """Each op for one view, on what the one before it gave. Only the correlation is float16."""
    images = [standardize(view[None, None]) for view in (left, right)]
    start = {"disp_min": matcher.disp_min}
    limits: dict[str, Any] = {**start, "disp_max": matcher.disp_max}
    timings = []

    def run(op: Callable[..., Any], *tensors: Tensor, **options: Any) -> Any:
        call = partial(op, *tensors, **options)
        timing = measure(op.__name__, call, matcher.device, seconds)
        timings.append(timing._replace(peak_megabytes=None))  # It would count the other ops' too.
        return call()

    dtype = torch.float16 if matcher.device.type == "cuda" else torch.float32
    shifted = torch.cat([torch.cat(images).roll(shift, 3) for shift in range(64)], 1)
    features = run(ops.normalize, shifted.to(dtype, memory_format=torch.channels_last))
    run(ops.correlation_volume, *features.chunk(2), **limits)
    run(ops.ad_cost, *images, **limits)
    volume = run(ops.census_cost, *images, **limits)
    arms = run(ops.cross_arms, images[0], max_length=4, threshold=0.2)
    volume = run(ops.cross_aggregate, volume, arms, arms, **start)
    volume = run(ops.sgm, volume, *images, p1=4, p2=32, **start)
    disparity, _ = run(ops.winner, volume, **start)
    other, _ = ops.winner(ops.census_cost(*images, **limits, view="right"), **start)
    labels = run(ops.left_right_labels, disparity, other, **limits)
    disparity = run(ops.fill_mismatches, run(ops.fill_occlusions, disparity, labels), labels)
    disparity = run(ops.median, run(ops.subpixel, disparity, volume, **start))
    disparity = run(ops.blur, disparity, sigma=7.74, threshold=5)
    run(ops.remove_occluded, run(ops.remove_nonvisible, disparity))
    return timings
