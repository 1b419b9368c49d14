"""The time of each public op, and of its training beside the usual code, eager and compiled.

The usual code computes what the op stands in for in the way that the published networks do it. The
sizes are those that they train with, in batches of 8.
"""

import gc
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stereo import ops
from stereo.ops.common.standardize import standardize
from stereo.profiling.timing import Figures, median_milliseconds, time_stages, timing

Function = Callable[..., Tensor | list[Tensor]]
Shape = tuple[int, ...]
Step = Callable[[], tuple[Tensor, ...]]

_log = logging.getLogger(__name__)


def correlation_lookup(left: Tensor, right: Tensor, disparity: Tensor) -> Tensor:
    """With as many of the usual four levels as the width allows."""
    return ops.correlation_lookup(left, right, levels=min(left.shape[3].bit_length(), 4))(disparity)


def time_ops(left: Tensor, right: Tensor, disparities: range, seconds: float) -> list[Figures]:
    """Each op for one view, on what the one before it gave. Features are float16 on a GPU."""
    images = [standardize(view[None, None]) for view in (left, right)]
    start = {"disp_min": disparities.start}
    limits: dict[str, Any] = {**start, "disp_max": disparities.stop}
    timings = []

    def run(op: Callable[..., Any], *tensors: Tensor, **options: Any) -> Any:
        call = partial(op, *tensors, **options)
        timings.append(timing(op.__name__, median_milliseconds(call, left.device, seconds)))
        return call()

    dtype = torch.float16 if left.is_cuda else torch.float32
    shifted = torch.cat([torch.cat(images).roll(shift, 3) for shift in range(64)], 1)
    features = run(ops.normalize, shifted.to(dtype, memory_format=torch.channels_last))
    run(ops.correlation_volume, *features.chunk(2), **limits)
    few = [side.contiguous() for side in features[:, :8].chunk(2)]  # Else the volumes are vast.
    run(ops.concat_volume, *(side[:, :1] for side in few), **limits)
    run(ops.soft_argmin, run(ops.group_correlation, *few, groups=1, **limits)[:, 0], **start)
    run(ops.ad_cost, *images, **limits)
    volume = run(ops.census_cost, *images, **limits)
    arms = run(ops.cross_arms, images[0], max_length=4, threshold=0.2)
    volume = run(ops.cross_aggregate, volume, arms, arms, **start)
    volume = run(ops.sgm, volume, *images, p1=4, p2=32, **start)
    disparity, _ = run(ops.winner, volume, **start)
    other, _ = ops.winner(ops.census_cost(*images, **limits, view="right"), **start)
    status = run(ops.left_right_status, disparity, other, **limits)
    disparity = run(ops.fill_mismatches, run(ops.fill_occlusions, disparity, status), status)
    disparity = run(ops.median, run(ops.subpixel, disparity, volume, **start))
    disparity = run(ops.blur, disparity, sigma=7.74, threshold=5)
    run(ops.warp, images[1], disparity)
    run(ops.convex_upsample, disparity, shifted[:1, :36])
    run(correlation_lookup, *few, disparity)
    run(ops.remove_occluded, run(ops.remove_nonvisible, disparity))
    return timings


def _usual_group_correlation(left: Tensor, right: Tensor, *, disp_max: int, groups: int) -> Tensor:
    batch, _, height, width = left.shape
    volume = left.new_zeros((batch, groups, disp_max, height, width))
    for d in range(disp_max):
        products = left[..., d:] * right[..., : width - d]
        volume[:, :, d, :, d:] = products.unflatten(1, (groups, -1)).mean(2)
    return volume


def _usual_concat_volume(left: Tensor, right: Tensor, *, disp_max: int) -> Tensor:
    batch, channels, height, width = left.shape
    volume = left.new_zeros((batch, 2 * channels, disp_max, height, width))
    for d in range(disp_max):
        volume[:, :channels, d, :, d:] = left[..., d:]
        volume[:, channels:, d, :, d:] = right[..., : width - d]
    return volume


def _usual_correlation_lookups(left: Tensor, right: Tensor, *disparities: Tensor) -> list[Tensor]:
    """One pyramid of four levels, sampled with a radius of 4 at each disparity."""
    batch, channels, height, width = left.shape
    volume = torch.einsum("bcyx,bcyw->byxw", left, right) / channels**0.5
    pyramid = [volume.reshape(-1, 1, 1, width)]
    for _ in range(3):
        pyramid.append(F.avg_pool2d(pyramid[-1], (1, 2)))
    columns, offsets = (torch.arange(*ends, device=left.device) for ends in ((width,), (-4, 5)))

    def sample(level: int, match: Tensor) -> Tensor:
        x = 2 * (match / 2**level + offsets) / (pyramid[level].shape[3] - 1) - 1
        grid = torch.stack([x, torch.zeros_like(x)], 3)
        return F.grid_sample(pyramid[level], grid, align_corners=True).view(batch, height, width, 9)

    def lookup(disparity: Tensor) -> Tensor:
        match = (columns - disparity).view(-1, 1, 1)
        samples = torch.cat([sample(level, match) for level in range(4)], 3)
        return samples.permute(0, 3, 1, 2).contiguous()

    return [lookup(disparity) for disparity in disparities]


def _usual_soft_argmin(volume: Tensor) -> Tensor:
    """Of scores, which are not negated."""
    disparities = torch.arange(volume.shape[1], dtype=torch.float32, device=volume.device)
    return (volume.softmax(1) * disparities[:, None, None]).sum(1)


def _usual_convex_upsample(disparity: Tensor, mask: Tensor) -> Tensor:
    """By a factor of 4."""
    batch, height, width = disparity.shape
    weights = mask.view(batch, 9, 4, 4, height, width).softmax(1)
    neighbours = F.unfold(4 * disparity[:, None], 3, padding=1).view(batch, 9, 1, 1, height, width)
    fine = (weights * neighbours).sum(1)
    return fine.permute(0, 3, 1, 4, 2).reshape(batch, 4 * height, 4 * width)


def _usual_warp(image: Tensor, disparity: Tensor) -> Tensor:
    height, width = disparity.shape[1:]
    x = 2 * (torch.arange(width, device=image.device) - disparity) / (width - 1) - 1
    y = torch.linspace(-1, 1, height, device=image.device)[:, None].expand_as(x)
    return F.grid_sample(image, torch.stack([x, y], 3), align_corners=True)


class Workload(NamedTuple):
    name: str
    ours: Function
    usual: Function
    shape: Shape
    """(B, C, H, W) of the largest input."""
    make_inputs: Callable[[Shape], Sequence[Tensor]]
    """On the default device. Those that training differentiates require a gradient."""


def _noise(shape: Shape, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def _disparity(shape: Shape) -> Tensor:
    """Smooth like a real one, since that decides how well samples share the cache."""
    batch, _, height, width = shape
    coarse = torch.rand(batch, 1, 4, 4) * width / 4
    return F.interpolate(coarse, (height, width), mode="bilinear")[:, 0]


def _features(shape: Shape, dtype: torch.dtype = torch.float32) -> list[Tensor]:
    return [_noise(shape, dtype), _noise(shape, dtype)]


def _lookups(left: Tensor, right: Tensor, *disparities: Tensor) -> list[Tensor]:
    return list(map(ops.correlation_lookup(left, right), disparities))


WORKLOADS = [
    Workload(
        "group_correlation, GwcNet",
        partial(ops.group_correlation, disp_max=48, groups=40),
        partial(_usual_group_correlation, disp_max=48, groups=40),
        (8, 320, 64, 128),
        _features,
    ),
    Workload(
        "group_correlation, IGEV",
        partial(ops.group_correlation, disp_max=48, groups=8),
        partial(_usual_group_correlation, disp_max=48, groups=8),
        (8, 96, 80, 184),
        partial(_features, dtype=torch.float16),
    ),
    Workload(
        "concat_volume, PSMNet",
        partial(ops.concat_volume, disp_max=48),
        partial(_usual_concat_volume, disp_max=48),
        (8, 32, 64, 128),
        _features,
    ),
    Workload(
        "correlation_lookup 22 times, RAFT-Stereo",
        _lookups,
        _usual_correlation_lookups,
        (8, 256, 80, 180),
        lambda shape: [*_features(shape), *(_disparity(shape) for _ in range(22))],
    ),
    Workload(
        "soft_argmin, PSMNet",
        partial(ops.soft_argmin, maximize=True),
        _usual_soft_argmin,
        (8, 192, 256, 512),
        lambda shape: [_noise(shape)],
    ),
    Workload(
        "convex_upsample, RAFT-Stereo",
        ops.convex_upsample,
        _usual_convex_upsample,
        (8, 144, 80, 180),
        lambda shape: [_disparity(shape).requires_grad_(), _noise(shape, torch.float16)],
    ),
    Workload(
        "warp, features",
        ops.warp,
        _usual_warp,
        (8, 32, 256, 512),
        lambda shape: [_noise(shape), _disparity(shape).requires_grad_()],
    ),
    Workload(
        "warp, images",
        ops.warp,
        _usual_warp,
        (8, 3, 256, 512),
        lambda shape: [torch.rand(shape), _disparity(shape).requires_grad_()],
    ),
]


def time_training(device: torch.device, seconds: float) -> list[Figures]:
    if device.type != "cuda":
        _log.info("Forward and backward passes at training sizes are timed on a GPU only.")
        return []
    rows = []
    for workload in WORKLOADS:
        _log.info("Compiling and timing %s.", workload.name)
        with device:
            inputs = workload.make_inputs(workload.shape)
        compiled = torch.compile(workload.usual, dynamic=False, fullgraph=True)
        forms = {"ours": workload.ours, "eager": workload.usual, "compiled": compiled}
        for form, function in forms.items():
            figures = measure_step(training_step(function, inputs), device, seconds)
            rows.append({"name": f"{workload.name}: {form}", **figures})
    return rows


def training_step(function: Function, inputs: Sequence[Tensor]) -> Step:
    """Runs forward and backward, and gives the gradients."""
    outputs = function(*inputs)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    incoming = [torch.randn_like(output) for output in outputs]
    trained = [tensor for tensor in inputs if tensor.requires_grad]
    return lambda: torch.autograd.grad(function(*inputs), trained, incoming)


def measure_step(step: Step, device: torch.device, seconds: float) -> dict[str, float]:
    """The wall clock, the time in kernels alone, and the peak of memory beyond the inputs."""
    milliseconds = median_milliseconds(step, device, seconds)
    gc.collect()  # Garbage that is freed during the step would hide its peak.
    torch.cuda.reset_peak_memory_stats(device)
    held = torch.cuda.memory_allocated(device)
    step()
    peak = torch.cuda.max_memory_allocated(device) - held
    return {
        "milliseconds": milliseconds,
        "kernel_milliseconds": sum(s.milliseconds for s in time_stages(step, device).values()),
        "peak_megabytes": peak / 1e6,
    }
