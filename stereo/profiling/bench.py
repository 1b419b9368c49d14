"""One size of `stereo bench`: every method beside OpenCV, as figures and as tables."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from stereo import ops
from stereo.matcher import Matcher
from stereo.ops.common.standardize import standardize
from stereo.profiling.op_training import time_training
from stereo.profiling.timing import (
    Timing,
    measure,
    median_milliseconds,
    raw_frame_to_depth,
    sample_pair,
    time_files,
    time_opencv,
    time_stages,
)

Figures = dict[str, Any]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bench:
    methods: Sequence[str]
    options: Mapping[str, Any]
    """For each `Matcher`. They include the range and the device."""
    seconds: float
    bandwidth: float | None
    """Bytes a second. If given, stages are timed too."""
    with_ops: bool

    def run(self, width: int, height: int) -> Figures:
        device = torch.device(self.options["device"])
        disparities = range(self.options["disp_min"], self.options["disp_max"])
        pair = sample_pair(width, height, device)
        timings = [self._time(method, pair, device) for method in self.methods]
        if opencv := time_opencv(*pair, disparities, self.seconds):
            timings.append(opencv._asdict())
        else:
            _log.info("A width of %d is too small for the range, so OpenCV is left out.", width)
        of_ops = time_ops(*pair, disparities, self.seconds) if self.with_ops else []
        return {"size": [width, height], "timings": timings, "ops": [t._asdict() for t in of_ops]}

    def run_training(self) -> list[Figures]:
        """The differentiable ops, at sizes of their own."""
        device = torch.device(self.options["device"])
        if self.with_ops and device.type != "cuda":
            _log.info("Forward and backward passes at training sizes are timed on a GPU only.")
        return (
            time_training(device, self.seconds) if self.with_ops and device.type == "cuda" else []
        )

    def _time(self, method: str, pair: Sequence[torch.Tensor], device: torch.device) -> Figures:
        matcher = Matcher(method=method, checks=False, **self.options)
        matcher(*(view[:2] for view in pair))  # What compiling takes is not the method's memory.
        call = partial(matcher, *pair)
        figures = measure(method, call, device, self.seconds)._asdict()
        timed = partial(median_milliseconds, device=device, seconds=self.seconds)
        if device.type == "cuda":
            arrays = [view.cpu().numpy() for view in pair]
            figures["array_milliseconds"] = timed(partial(matcher, *arrays))
            figures["pipeline_milliseconds"] = timed(raw_frame_to_depth(matcher, *pair))
        figures["settings"] = asdict(matcher.settings)
        watching = Matcher(method=method, **self.options)
        figures["watched_milliseconds"] = timed(partial(watching, *pair))
        height, width = pair[0].shape
        figures["file_milliseconds"] = time_files(watching, (width, height), self.seconds)
        if self.bandwidth:
            figures["stages"] = []
            for name, stage in time_stages(call, device).items():
                share = None
                if stage.moved_megabytes and stage.milliseconds:
                    share = 1e9 * stage.moved_megabytes / stage.milliseconds / self.bandwidth
                figures["stages"].append({"name": name, **asdict(stage), "bandwidth_share": share})
        return figures


def tables(figures: Figures) -> Iterator[list[list[str]]]:
    totals = {"milliseconds": ("ms", ".3f"), "peak_megabytes": ("peak MB", ".0f")}
    others = {
        "watched_milliseconds": ("ms, with checks", ".3f"),
        "array_milliseconds": ("ms, NumPy", ".3f"),
        "pipeline_milliseconds": ("ms, raw colour to depth", ".3f"),
        "file_milliseconds": ("ms, PNG to PNG", ".3f"),
    }
    yield _table("{} x {}".format(*figures["size"]), figures["timings"], totals | others)
    of_stages = {"launches": ("launches", ".0f"), **totals}
    of_stages |= {
        "moved_megabytes": ("moved MB", ".0f"),
        "bandwidth_share": ("of bandwidth", ".0%"),
    }
    for timing in figures["timings"]:
        if "stages" in timing:
            yield _table(f"stages of {timing['name']}", timing["stages"], of_stages)
    if figures["ops"]:
        yield _table("ops", figures["ops"], totals)


def training_table(rows: Sequence[Figures]) -> list[list[str]]:
    columns = {
        "milliseconds": ("ms", ".3f"),
        "kernel_milliseconds": ("ms in kernels", ".3f"),
        "peak_megabytes": ("peak MB", ".0f"),
    }
    return _table("forward and backward", rows, columns)


def _table(
    title: str, rows: Sequence[Figures], columns: Mapping[str, tuple[str, str]]
) -> list[list[str]]:
    """Columns have a heading and a format. Those with no figure are left out."""
    shown = {key: column for key, column in columns.items() if any(row.get(key) for row in rows)}
    return [
        [title, *(heading for heading, _ in shown.values())],
        *(
            [
                row["name"],
                *(format(row[k], spec) if row.get(k) else "" for k, (_, spec) in shown.items()),
            ]
            for row in rows
        ),
    ]


def correlation_lookup(left: Tensor, right: Tensor, disparity: Tensor) -> Tensor:
    """With as many of the usual four levels as the width allows."""
    return ops.correlation_lookup(left, right, levels=min(left.shape[3].bit_length(), 4))(disparity)


def time_ops(left: Tensor, right: Tensor, disparities: range, seconds: float) -> list[Timing]:
    """Each op for one view, on what the one before it gave. Features are float16 on a GPU."""
    images = [standardize(view[None, None]) for view in (left, right)]
    start = {"disp_min": disparities.start}
    limits: dict[str, Any] = {**start, "disp_max": disparities.stop}
    timings = []

    def run(op: Callable[..., Any], *tensors: Tensor, **options: Any) -> Any:
        call = partial(op, *tensors, **options)
        timings.append(Timing(op.__name__, median_milliseconds(call, left.device, seconds)))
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
