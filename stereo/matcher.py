"""The library's main entry points."""

import logging
import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.geometry.calibration import Calibration
from stereo.inference.checks import Inspection, Rig
from stereo.inference.coarse_match import (
    LEAST_SIDE,
    Scene,
    choose_cell,
    fits_range,
    judge,
    scan,
)
from stereo.inference.graph_cache import Outputs
from stereo.inference.inputs import Alignment, Image, InputPair
from stereo.inference.monitor import Monitor, batch_label
from stereo.inference.runner import Runner
from stereo.inference.search_range import SearchRange
from stereo.io.files import AnyPath
from stereo.models import DEFAULT_METHOD
from stereo.models.foreign import Foreign
from stereo.models.loading import choose_model
from stereo.models.model import Model
from stereo.ops._checks import check_flag, check_number
from stereo.ops.census.watch import Signs, mark
from stereo.ops.geometry import GpuWarp
from stereo.result import Result
from stereo.runtime.cuda.streams import side_by_side
from stereo.runtime.devices import describe, resolve_device
from stereo.runtime.memory import parse_bytes

_log = logging.getLogger(__name__)

# The coarse match shrinks the views by a factor, its cell: least to find a range, more to watch a
# frame, and most beside a method that is so fast that watching would else double its time.
_RANGE_CELL, _WATCH_CELL, _QUICK_WATCH_CELL = 2, 3, 4
_HUGE_VOLUME = 2**31  # Pixels times disparities, above which a wide range is slow for any method.
_RESULT_FIELDS = tuple(Result.__dataclass_fields__)
_WATCHED = "signs", "sure"  # The outputs of a frame that are for the monitor.


class _Task(NamedTuple):
    """How a frame is matched."""

    shape: torch.Size
    """Of the rectified and aligned views."""
    disparities: range
    cell: int
    """Pixels a side for the coarse match that watches the frame, or 0 if it is not watched."""
    has_graph: bool


class _Views:
    """Call it for the rectified and aligned pair. A frame that replays a graph rarely needs it."""

    def __init__(
        self,
        align: Callable[..., tuple[Tensor, Tensor]],
        raw: Sequence[Tensor],
        warps: Sequence[GpuWarp] = (),
    ) -> None:
        self._align, self._raw, self._warps, self.were_needed = align, raw, warps, False

    def __call__(self) -> tuple[Tensor, Tensor]:
        if not self.were_needed:
            self._pair, self.were_needed = self._align(*_rectified(self._raw, self._warps)), True
        return self._pair


class Matcher:
    """Set up once, then call with each rectified pair. Threads may share it, and take turns.

    Args:
        method: learned, census, mc-cnn-{fast,accurate,census,ad} or
            resmatch-{fast,accurate,hybrid}.
        weights: a safetensors or Torch7 file; by default the shipped one. Or a module from
            `load_model`, which is copied, and brings its method and settings.
        model: a network of your own in place of a method: a module or a callable, as
            `stereo.evaluate` takes it; an ONNX file; or "package.module:function" that returns one.
        gdn: the weights of a global disparity network, to pick the winners of an mc-cnn or
            resmatch network. The range must be as long as in its training, and is so by default.
        preset: for learned, fast, balanced (the default) or best; for mc-cnn and resmatch,
            kitti2012, kitti2015 (the default) or middlebury.
        settings: changes to the method's settings, as a dict.
        disp_min, disp_max: disparities from `disp_min` up to, but without, `disp_max` are
            searched, and what is nearer gets `Status.TOO_NEAR`. `disp_max` alone means a `disp_min`
            of 0. By default the range runs from infinity to a third of the width, or further if
            the scene does.
        scale: match at this multiple of the size. Ranges and maps keep the input's size and unit.
        device: cpu, cuda, cuda:N, or auto for the GPU if it works.
        right_view: also compute `Result.right_disparity`, which doubles the time.
        cost_volume: also keep `Result.cost_volume` and `Result.right_cost_volume`.
        vertical: the left image is from the upper camera of two; disparity is y_left - y_right.
        row_offset: how many pixels lower the right view lies (farther right, if `vertical`).
        doffs: that of a calibration, which says what disparity lies at infinity.
        checks: watch every frame. Faults go to `Result.warnings`, what is too near is marked, and
            a frame that is no pair is left empty.
        max_memory: bytes, or text such as "4GB". What needs more is matched in bands or tiles.
            The default is most of what the device has free.
        cuda_graphs: replay repeated calls from a CUDA graph. Turn it off if another thread calls
            `torch.cuda.synchronize`, which CUDA refuses while a graph is captured.
    """

    def __init__(
        self,
        *,
        method: str = DEFAULT_METHOD,
        weights: AnyPath | Model | None = None,
        model: Any = None,
        gdn: AnyPath | None = None,
        preset: str | None = None,
        settings: Any = None,
        disp_min: int | None = None,
        disp_max: int | None = None,
        scale: float = 1.0,
        device: str | torch.device = "auto",
        right_view: bool = False,
        cost_volume: bool = False,
        vertical: bool = False,
        row_offset: float = 0.0,
        doffs: float = 0.0,
        checks: bool = True,
        max_memory: int | str | None = None,
        cuda_graphs: bool = True,
    ) -> None:
        model = choose_model(method, weights, model, gdn, preset, settings, device, checks)
        self.settings = model.settings
        SearchRange(disp_min, disp_max, doffs)  # Checks the limits as they were given.
        self._given, self._alignment = (disp_min, disp_max), Alignment(vertical, row_offset)
        check_number("scale", scale, 0.01, 4)
        check_flag("right_view", right_view)
        check_flag("checks", checks)
        check_flag("cuda_graphs", cuda_graphs)
        check_flag("cost_volume", cost_volume)
        if cost_volume and not model.has_volumes:
            raise InputError(f"{model.method} never stores a cost volume. Choose mc-cnn-census.")
        if scale != 1 and (cost_volume or model.disparity_count):
            raise InputError(
                f"A cost volume and a gdn have one cell for each disparity, so they cannot be "
                f"scaled. Leave out {option('scale')}, and shrink the images instead."
            )
        self._right_view, self._checks, self._uses_graphs = right_view, checks, cuda_graphs
        self._watch_cell = round(
            (_QUICK_WATCH_CELL if model.is_light else _WATCH_CELL) / min(scale, 1)
        )
        budget = None if max_memory is None else parse_bytes(max_memory)

        self._routine: dict[object, _Task] = {}  # For the next frame, if it is like the last.
        self._warnings: list[str] = []
        if isinstance(model, Foreign):
            device, self._warnings = model.device, [model.fault] if model.fault else []
        self.device = resolve_device(device, self._warn)
        self.runner = Runner(model, self.device, budget, cuda_graphs, scale, cost_volume)
        disp_min, disp_max = model.limits(disp_min, disp_max)
        self._start(Rig(self._alignment, SearchRange(disp_min, disp_max, doffs)))

    @property
    def disp_min(self) -> int:
        """The start of the latest pair's range. Before the first pair it may be provisional."""
        return self.rig.range.limits[0]

    @property
    def disp_max(self) -> int:
        """One past the end of that range."""
        return self.rig.range.limits[1]

    def __call__(self, left: Image, right: Image) -> Result[Any]:
        """Match two paths, arrays (H, W[, C]) or tensors ([[B, ]C, ]H, W), in RGB order."""
        return self.process(InputPair.of(left, right))[0]

    def find_range(self, left: Image, right: Image) -> tuple[int, int]:
        """Take this pair as the first one, whose scene may extend the range, and give the range.

        A `disp_min` or `disp_max` that the constructor was given stays.
        """
        with self.runner.turn():
            views = self._views(left, right)
            self.rig.range.first, self._routine = {}, {}
            self._choose_range(views, views()[0].shape, may_wait=True)
            return self.rig.range.limits

    def scene_range(self, left: Image, right: Image) -> tuple[int, int]:
        """The given range, or else one that just holds this pair's scene. Nothing is kept."""
        with self.runner.turn():
            views = self._views(left, right)()
            searched = self.rig.range
            scene = None if searched.is_given else self._scan(views, _RANGE_CELL)
            return searched.around(scene) if scene else searched.choose(views[0].shape[3])

    def check(self, left: Image, right: Image) -> tuple[str, ...]:
        """The warnings that this pair deserves. Nothing is matched, logged or kept."""
        inspections = self.inspect(left, right)
        return tuple(
            batch_label(index, len(inspections)) + message
            for index, inspection in enumerate(inspections)
            for message in inspection.faults().values()
        )

    # The rest serves other parts of the package, and is not in the manual.

    def describe(self) -> str:
        return f"{self.runner.model.method} on {describe(self.device)}"

    def inspect(self, left: Image, right: Image) -> list[Inspection]:
        """One for each pair of the batch."""
        with self.runner.turn():
            return self._inspect(self._views(left, right)())

    def use_camera(
        self, camera: Calibration, min_depth: float | None = None, self_rectifies: bool = False
    ) -> None:
        """Start afresh, with this camera's `doffs` and `vertical`."""
        vertical, limits = camera.vertical or self._alignment.vertical, self._given
        if min_depth:
            nearest, width = camera.disparity_at(min_depth), camera.size[vertical]
            limits = SearchRange.up_to(nearest, limits[0], camera.doffs, width).limits
        searched = SearchRange(*self.runner.model.limits(*limits), camera.doffs)
        alignment = Alignment(vertical, self._alignment.row_offset)
        with self.runner.turn():
            self._start(Rig(alignment, searched, camera, self_rectifies, min_depth))

    def for_scoring(self, disp_min: int | None, disp_max: int | None) -> "Matcher":
        """A copy that checks no pair, with this range if there is one."""
        copy = deepcopy(self)
        copy._checks = False
        if disp_max is not None:
            copy.rig.range = SearchRange(disp_min, disp_max, self.rig.range.doffs)
        return copy

    def process(
        self, pair: InputPair, warps: Sequence[GpuWarp] = ()
    ) -> tuple[Result[Any], dict[str, Any]]:
        """Match and watch one frame.

        Given `warps`, the pair is raw and on a GPU. It is then rectified within the same CUDA
        graph, and the dict has the views as `left` and `right`, and their `depth`.
        """
        with self.runner.turn():
            is_on_host = self.runner.on_gpu and pair.left.is_cpu
            raw = (
                self.runner.graph.upload(pair[:2], self.device)
                if is_on_host
                else pair.on(self.device)
            )
            views = _Views(self._aligned, raw, warps)
            # A call with tensors on the GPU must return without waiting for it.
            may_wait = not (self.runner.on_gpu and pair.left.is_cuda)
            kind, scene, faults = (raw[0].shape, bool(warps), may_wait), None, []
            # The GPU idles until the launch, so a frame like the last one skips all planning.
            task, self._routine = self._routine.get(kind), {}
            if task is None:
                shape = warps[0].shape_of(raw[0]) if warps else raw[0].shape
                shape = self.rig.alignment.shape_of(shape)
                scene = self._choose_range(views, shape, may_wait)
                task = self._task(shape)
            is_routine = not views.were_needed  # Else the range depends on this very pair.
            fields, watched = self._run(task, pair, raw, warps)
            if task.cell and may_wait and self._widen(views, watched["signs"]):
                task, is_routine = self._task(task.shape), False
                fields, watched = self._run(task, pair, raw, warps)
            if task.cell and (may_wait or not torch.cuda.is_current_stream_capturing()):
                if not self._monitor.has_begun:
                    self._monitor.begin([each.faults() for each in self._inspect(views(), scene)])
                self._monitor.watch(views, **watched, cell=task.cell, may_wait=may_wait)
                faults = self._monitor.report()
            self._routine = {kind: task} if is_routine else {}
            extras = {name: fields.pop(name) for name in ("left", "right", "depth") if warps}
            warnings = *self._warnings, *faults
            result = Result(**fields, warnings=warnings, disparities=task.disparities)
            if is_on_host:  # The maps have been on their way since `_run`.
                torch.cuda.current_stream(self.device).synchronize()
        return result, extras

    def _task(self, shape: torch.Size) -> _Task:
        searched, is_watched = self.rig.range, self._checks and min(shape[2:]) >= LEAST_SIDE
        cell = self._cell(shape, self._watch_cell) if is_watched else 0
        # A gdn and a cost volume need even the disparities that no pixel can have.
        is_whole = self.runner.model.disparity_count or self.runner.keeps_volumes
        span = range(*searched.limits) if is_whole else searched.within(shape[3])
        return _Task(shape, span, cell, self.runner.plan(shape, span).has_graph)

    def _run(
        self, task: _Task, pair: InputPair, raw: Sequence[Tensor], warps: Sequence[GpuWarp]
    ) -> tuple[dict[str, Any], Outputs]:
        """The result's fields in the caller's form, perhaps still on their way, and `_WATCHED`."""
        frame = partial(self._frame, warps, task)
        if task.has_graph:
            # What goes to the host is copied anyway, and what is watched is read within this turn.
            borrowed = _RESULT_FIELDS + _WATCHED if pair.left.is_cpu else _WATCHED
            outputs = self.runner.graph(frame, raw, (bool(warps), task), borrowed)
        else:
            outputs = frame(*raw)
        watched = {name: outputs.pop(name) for name in _WATCHED if task.cell}
        if not (task.cell and self.runner.on_gpu and pair.left.is_cpu):
            return pair.hand_back_all(outputs), watched
        # The signs go first, so that the monitor reads them while the maps are being copied.
        watched["signs"] = watched["signs"].to("cpu", non_blocking=True)
        arrival = torch.cuda.current_stream(self.device).record_event()
        fields = pair.hand_back_all(outputs)
        arrival.synchronize()
        return fields, watched

    def _frame(self, warps: Sequence[GpuWarp], task: _Task, *raw: Tensor) -> Outputs:
        """All that the device does for a frame, as one graph."""
        span, cell = task.disparities, task.cell
        rectified = _rectified(raw, warps)
        views = self._aligned(*rectified)
        match = partial(self.runner.match, *views, span, self._right_view)
        if not cell:
            maps, outputs = match(), {}
        else:
            watch = partial(judge, *views, cell, span)
            if task.has_graph:
                # A network's small kernels leave gaps to fill. A light method fills the card.
                hurry = self.runner.model.is_light
                maps, verdict = side_by_side(self.device, match, watch, hurry, lane=1)
            else:  # Memory may be short, so one after the other.
                verdict, maps = watch(), match()
            signs, sure, coarse = verdict
            mark(maps, signs, coarse, cell, span[-1])
            outputs = {"signs": signs, "sure": sure}
        outputs |= {name: self.rig.alignment.restore(name, values) for name, values in maps.items()}
        if warps and self.rig.camera:
            depth = self.rig.camera.depth(outputs["disparity"], outputs["status"])
            outputs |= {"left": rectified[0], "right": rectified[1], "depth": depth}
        return outputs

    def _start(self, rig: Rig) -> None:
        self.rig, self._monitor = rig, Monitor(rig, self._uses_graphs)
        self._announced: tuple[int, int] | None = None
        self._routine = {}
        self.runner.forget()

    def _choose_range(self, views: _Views, shape: torch.Size, may_wait: bool) -> Scene | None:
        """Set the limits for this pair, and give its scene if that was scanned with fine cells.

        Usually the range is the widest one, and only the first pair is scanned. Where that range
        would cost much time or memory, each pair is scanned and gets one that just holds its scene.
        """
        searched, width = self.rig.range, shape[3]
        # Tensors on a GPU cannot be matched again with a wider range, so each new width is scanned.
        is_first = not searched.first or not (may_wait or width in searched.first)
        scene = rough_scene = None
        if not searched.is_given:
            cells = shape[2] * width * len(range(*searched.widest(width)))
            is_slow = may_wait and (self.runner.model.has_dear_range or cells > _HUGE_VOLUME)
            lacks_memory = self._lacks_memory(shape)
            if is_first or is_slow or lacks_memory:
                scene = self._scan(views(), _RANGE_CELL)
            elif may_wait and not (self._checks or searched.first.get(width)):
                # The first pair says nothing of this one, and without checks `_widen` cannot help.
                rough_scene = self._scan(views(), self._watch_cell)
            is_tight = lacks_memory or (is_slow and (scene is None or scene.is_whole))
            searched.limits = searched.choose(width, scene or rough_scene, is_tight)
        if is_first:
            searched.first = {width: scene}
            self._announce(scene, width)
            if scene and self.runner.on_gpu:
                # Else a small, lasting tensor lands in the scan's volume and keeps all of it.
                torch.cuda.empty_cache()
        return scene

    def _lacks_memory(self, shape: torch.Size) -> bool:
        """Whether the widest range would need tiles, or bloat the cost volumes that are kept."""
        widest = range(*self.rig.range.widest(shape[3]))
        return self.runner.keeps_volumes or not self.runner.fits(shape, widest)

    def _widen(self, views: _Views, signs: Tensor) -> bool:
        """Extend a range that was not given, if it missed part of the scene. True if it grew."""
        searched = self.rig.range
        if searched.is_given or all(fits_range(Signs(*row)) for row in signs.tolist()):
            return False
        (start, stop), shape = searched.limits, views()[0].shape
        if not (scene := self._scan(views(), self._watch_cell)):
            return False
        if self.rig.camera and not self.rig.self_rectifies and scene.reaches_below(-searched.doffs):
            return False  # Nothing lies beyond infinity, so the views are at fault.
        wider = searched.choose(shape[3], scene, self._lacks_memory(shape))
        if is_wider := wider[0] < start or wider[1] > stop:
            searched.limits = wider
        return is_wider

    def _announce(self, scene: Scene | None, width: int) -> None:
        searched = self.rig.range
        if self._announced == searched.limits:
            return
        self._announced = searched.limits
        if not searched.is_given:
            seen = f"run from about {scene.far} to {scene.near}" if scene else "cannot be told"
            if not self.runner.model.searches_range:
                _log.info(
                    f"The scene's disparities {seen}. Give the network's own limit as "
                    f"{option('disp_max')}, so that what is too near for it is marked."
                )
                return
            _log.info("The scene's disparities %s: searching [%d, %d).", seen, *searched.limits)
        # By the widest range, since a tight one grows as the scene comes nearer.
        depth = self.rig.metres(min(searched.choose(width)[1], width) - 1)
        if depth and math.isfinite(depth):
            _log.info("It can see as near as %.3g m.", depth)

    def _inspect(self, views: Sequence[Tensor], scene: Scene | None = None) -> list[Inspection]:
        """`scene` is that of the whole batch, if it is known, and saves scanning a single pair."""
        pairs = list(zip(views[0].split(1), views[1].split(1), strict=True))
        scenes = [scene if scene and not pairs[1:] else self._scan(p, _RANGE_CELL) for p in pairs]
        return [Inspection(self.rig, *p, s) for p, s in zip(pairs, scenes, strict=True)]

    def _scan(self, views: Sequence[Tensor], cell: int) -> Scene | None:
        return scan(views[0], views[1], self._cell(views[0].shape, cell))

    def _cell(self, shape: torch.Size, wanted: int) -> int:
        return choose_cell(shape, wanted, self.runner.spare_bytes(shape), self.runner.on_gpu)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_routine": {}}  # A copy may find less memory free.

    def _views(self, left: Image, right: Image) -> _Views:
        return _Views(self._aligned, InputPair.of(left, right).on(self.device))

    def _aligned(self, *views: Tensor) -> tuple[Tensor, Tensor]:
        return self.rig.alignment.apply(views[0], views[1], self.runner.model.inputs)

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        _log.warning("%s", message)


def _rectified(views: Sequence[Tensor], warps: Sequence[GpuWarp]) -> Sequence[Tensor]:
    return [warp(view) for warp, view in zip(warps, views, strict=True)] if warps else views


def predict(left: Image, right: Image, **options: Any) -> Result[Any]:
    """Match one pair. The options are those of `Matcher`, which is faster for several pairs."""
    return Matcher(**options)(left, right)
