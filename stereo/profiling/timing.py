"""The time and peak memory of whole calls on a real pair, and of each kernel in them."""

import ctypes
import gc
import logging
import math
import platform
import statistics
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from stereo.geometry.calibration import RawCalibration
from stereo.geometry.cameras import Lens, camera_matrix
from stereo.geometry.rectification import RectifiedCamera, Warp
from stereo.io.disparity import encode_map
from stereo.io.files import SAMPLES
from stereo.io.images import encode_image, read_image
from stereo.io.opencv import cv2
from stereo.matcher import Matcher
from stereo.pipeline import DepthFrame, Pipeline
from stereo.runtime.cpu.memory import free_scratch
from stereo.runtime.memory import system_figure
from stereo.runtime.observer import observing
from stereo.sequences.inputs import Inputs
from stereo.sequences.matching import SequenceRun

Figures = dict[str, Any]
"""A row of a table, as it goes into the JSON file."""

_log = logging.getLogger(__name__)

_PROCESS = Path("/proc/self")
_WARM_UP_CALLS = {"cuda": 3, "cpu": 1}  # On a GPU the second one captures the graph.
_MIN_CALLS = 3
_COPY_BYTES = {"cuda": 2**28, "cpu": 2**26}  # Well over the caches.
_SGBM_MULTIPLE = 16
_FILES_KEPT = 64
_LIBRARIES = "torch and its libraries"
_REPEATS = {"cuda": 5, "cpu": 1}


class PeakMemory:
    """Bytes taken since this was made: torch's on a GPU, else the process's. None if unknown."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._on_gpu = device, device.type == "cuda"
        if self._on_gpu:
            torch.cuda.empty_cache()
        free_scratch()
        if not self._on_gpu and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)  # Memory that earlier work freed would hide the peak.
        self.restart()
        self._start = self._start_in_use = 0
        self._start, self._start_in_use = self.read() or 0, self.in_use() or 0

    def restart(self) -> None:
        """Forget the peak so far."""
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats(self._device)
        else:
            with suppress(OSError):
                (_PROCESS / "clear_refs").write_text("5")

    def read(self) -> int | None:
        """The peak. On a GPU it is what torch reserves, which includes a graph's memory."""
        if self._on_gpu:
            return torch.cuda.max_memory_reserved(self._device) - self._start
        return _resident("VmHWM:", self._start)

    def in_use(self) -> int | None:
        if self._on_gpu:
            return torch.cuda.memory_allocated(self._device) - self._start_in_use
        return _resident("VmRSS:", self._start_in_use)


def _resident(name: str, start: int) -> int | None:
    with suppress(OSError, ValueError):
        return max(1024 * system_figure(_PROCESS / "status", name) - start, 0)
    return None


def timing(name: str, milliseconds: float, peak_bytes: float | None = None) -> Figures:
    return {
        "name": name,
        "milliseconds": milliseconds,
        "peak_megabytes": peak_bytes and peak_bytes / 1e6,
    }


def time_method(
    options: dict[str, Any], pair: Sequence[Tensor], seconds: float, bandwidth: float | None
) -> Figures:
    """Of a `Matcher` with these options. Given the `bandwidth`, its stages are timed too."""
    matcher, device = Matcher(**options, checks=False), pair[0].device
    call, timed = (
        partial(matcher, *pair),
        partial(median_milliseconds, device=device, seconds=seconds),
    )
    matcher(*(view[:2] for view in pair))  # What compiling takes is not the method's memory.
    gc.collect()
    memory = PeakMemory(device)  # From before the first call: what is kept for the next counts too.
    for _ in range(_WARM_UP_CALLS[device.type]):
        call()
    memory.restart()  # A GPU works in other memory until its graph is captured.
    figures = timing(options["method"], timed(call), memory.read())
    if device.type == "cuda":
        figures["array_milliseconds"] = timed(partial(matcher, *(v.cpu().numpy() for v in pair)))
        figures["pipeline_milliseconds"] = timed(_raw_frame_to_depth(matcher, *pair))
    watching, (height, width) = Matcher(**options), pair[0].shape
    figures["watched_milliseconds"] = timed(partial(watching, *pair))
    figures["file_milliseconds"] = _time_files(watching, (width, height), seconds)
    figures["settings"] = asdict(matcher.settings)
    if bandwidth:
        figures["stages"] = [
            {"name": name, **asdict(stage), "bandwidth_share": stage.share_of(bandwidth)}
            for name, stage in time_stages(call, device).items()
        ]
    return figures


def sample_pair(width: int, height: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The shipped pair, grey and resized, as uint8 (H, W)."""
    greys = (
        cv2.cvtColor(read_image(SAMPLES / f"{view}.png"), cv2.COLOR_RGB2GRAY)
        for view in ("left", "right")
    )
    left, right = (torch.from_numpy(cv2.resize(g, (width, height))).to(device) for g in greys)
    return left, right


def _raw_frame_to_depth(matcher: Matcher, left: Tensor, right: Tensor) -> Callable[[], Tensor]:
    """A call of a `Pipeline` on that pair as RGB, behind lenses that distort it a little."""
    size = width, height = left.shape[1], left.shape[0]
    matrix = camera_matrix(width, width, width / 2, height / 2)
    lens = Lens(matrix, np.array([-0.02, 0, 0, 0, 0]), "pinhole")
    warp = Warp(lens, size, RectifiedCamera(np.eye(3), matrix), size)
    pipeline = Pipeline(RawCalibration(warp, warp, size=size, focal=width, baseline=0.1), matcher)
    frames = [view.repeat(3, 1, 1) for view in (left, right)]
    return lambda: pipeline(*frames).depth


def _time_files(matcher: Matcher, size: tuple[int, int], seconds: float) -> float:
    """Milliseconds for each pair of a sequence, from colour PNG files to a disparity PNG."""

    def encode(paths: dict[str, Path], frame: DepthFrame, _: object) -> dict[Path, bytes]:
        return {paths["out"]: encode_map(paths["out"], frame.result.disparity.clip(0, 255))}

    with tempfile.TemporaryDirectory() as folder:
        sources = tuple(Path(folder, f"{side}.png") for side in ("left", "right"))
        for source in sources:
            image = cv2.resize(read_image(SAMPLES / source.name), size)
            source.write_bytes(encode_image(".png", image))
        inputs = Inputs(sources)
        frame, pipeline = inputs.single_frame(), Pipeline(None, matcher)
        for _ in range(_WARM_UP_CALLS[matcher.device.type]):
            pipeline(*inputs.views(frame))
        run = SequenceRun(
            inputs, pipeline, lambda name: {"out": Path(folder, f"{name}.png")}, encode
        )
        start = time.perf_counter()
        numbers = takewhile(lambda n: not n or time.perf_counter() < start + seconds, count())
        frames = (replace(frame, name=str(number % _FILES_KEPT)) for number in numbers)
        written = sum(1 for _ in run.outcomes(frames, size[0] * size[1]))
        return 1000 * (time.perf_counter() - start) / written


def median_milliseconds(call: Callable[[], Any], device: torch.device, seconds: float) -> float:
    """The wall clock of one call, with the device idle before and after it."""
    wait = torch.cuda.current_stream(device).synchronize if device.type == "cuda" else lambda: None

    def timed_call() -> float:
        start = time.perf_counter()
        call()
        wait()
        return time.perf_counter() - start

    for _ in range(_WARM_UP_CALLS[device.type]):
        timed_call()
    times, deadline = [timed_call() for _ in range(_MIN_CALLS)], time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        times.append(timed_call())
    return 1000 * statistics.median(times)


def time_opencv(left: Tensor, right: Tensor, disparities: range, seconds: float) -> list[Figures]:
    """OpenCV's fastest SGBM on torch's number of threads; nothing if it cannot take the range."""
    length, width = math.ceil(len(disparities) / _SGBM_MULTIPLE) * _SGBM_MULTIPLE, left.shape[1]
    if max(disparities.start + length, 0) - min(disparities.start, 0) + 8 > width:
        _log.info("A width of %d is too small for the range, so OpenCV is left out.", width)
        return []
    sgbm = cv2.StereoSGBM.create(
        disparities.start, length, blockSize=5, P1=200, P2=800, uniquenessRatio=10,
        speckleWindowSize=100, speckleRange=2, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )  # fmt: skip
    call = partial(sgbm.compute, left.cpu().numpy(), right.cpu().numpy())
    threads, cpu = cv2.getNumThreads(), torch.device("cpu")
    cv2.setNumThreads(torch.get_num_threads())
    try:
        return [timing("OpenCV SGBM 3WAY, CPU", median_milliseconds(call, cpu, seconds))]
    finally:
        cv2.setNumThreads(threads)


def measure_bandwidth(device: torch.device) -> float:
    """Bytes a second, read plus written, of large copies."""
    source, target = torch.randint(
        256, (2, _COPY_BYTES[device.type]), dtype=torch.uint8, device=device
    )
    repeats = 8  # So that the launch and the wait do not count.
    milliseconds = median_milliseconds(
        lambda: [target.copy_(source) for _ in range(repeats)], device, 0
    )
    return 2 * repeats * source.nbytes / (milliseconds / 1000)


@dataclass
class Stage:
    """All launches of one kernel in a call."""

    launches: float = 0
    milliseconds: float = 0
    moved_megabytes: float | None = None
    """Its inputs and outputs, each counted once: the least that it can move. Only on a GPU."""
    peak_megabytes: float | None = None
    """What the whole call holds while it runs."""

    def share_of(self, bandwidth: float) -> float | None:
        """How much of so many bytes a second it moves."""
        if not (self.moved_megabytes and self.milliseconds):
            return None
        return 1e9 * self.moved_megabytes / self.milliseconds / bandwidth


def time_stages(call: Callable[[], Any], device: torch.device) -> dict[str, Stage]:
    """In the order of their first launch. Kernels run one at a time for this."""
    stages: dict[str, Stage] = defaultdict(Stage)
    repeats, memory, on_gpu = _REPEATS[device.type], PeakMemory(device), device.type == "cuda"

    @contextmanager
    def watch(name: str, moved: int) -> Iterator[None]:
        stage, start = stages[name], time.perf_counter()
        yield
        if on_gpu:
            stage.moved_megabytes = (stage.moved_megabytes or 0) + moved / 1e6 / repeats
        else:
            _add(stage, 1000 * (time.perf_counter() - start), repeats)
        if (held := memory.in_use()) is not None:
            stage.peak_megabytes = max(stage.peak_megabytes or 0, held / 1e6)

    if on_gpu:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of the profiler's cycles, which are not used.
            with profile(activities=[ProfilerActivity.CUDA]) as trace, observing(watch):
                for _ in range(repeats):
                    call()
                torch.cuda.synchronize(device)
        for event in trace.events():
            if event.device_type == torch.autograd.DeviceType.CUDA:
                name = event.name if event.name in stages else _LIBRARIES
                _add(stages[name], event.device_time / 1000, repeats)
    else:
        start = time.perf_counter()
        with observing(watch):
            call()
        own = sum(stage.milliseconds for stage in stages.values())
        stages[_LIBRARIES].milliseconds = 1000 * (time.perf_counter() - start) - own
    return dict(stages)


def _add(stage: Stage, milliseconds: float, repeats: int) -> None:
    stage.launches += 1 / repeats
    stage.milliseconds += milliseconds / repeats
