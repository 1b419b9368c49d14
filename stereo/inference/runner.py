"""Runs any model within a budget of memory: in one piece and from a graph, else tile by tile."""

import logging
import math
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo._utils.progress import counting_down, describe_time, tracked
from stereo._utils.spelling import option
from stereo.errors import BudgetError, DeviceError
from stereo.inference.graph_cache import GraphCache, Outputs
from stereo.inference.tiles import Stitcher, Tiles, best_tiles
from stereo.models.duration import announcing
from stereo.models.foreign import Foreign
from stereo.models.intensity import Intensity
from stereo.models.model import Model
from stereo.models.resizing import resized_maps, resized_view
from stereo.ops._registration import direct_calls
from stereo.runtime.cpu.memory import keep_freed_maps, recycling
from stereo.runtime.devices import describe
from stereo.runtime.memory import describe_bytes, free_bytes

_log = logging.getLogger(__name__)

_IMAGE_BYTES = 48  # For each pixel: both views while they are standardised, or with their maps.
_VOLUME_BYTES = 12  # For each cell: both volumes as float32, and one while it is converted.
_SHARE_OF_FREE = 0.8
_GIGABYTE = 10**9
_GRAPH_GROWTH = 3  # A CUDA graph packs memory loosely, and holds the coarse match too.
_PIXELS_WORTH_TIMING = 10**6
_SECONDS_WORTH_TELLING = 8.0
_PROBED_ROWS = 16, 64  # Of two strips. The first only loads or compiles the kernels.


class Plan(NamedTuple):
    """How pairs of one size and range stay within the budget."""

    tiles: Tiles | None = None
    options: dict[str, Any] = {}  # noqa: RUF012  For `forward`.
    has_graph: bool = False


class Runner:
    """With no `max_memory`, it takes most of what is free.

    A `shape` is that of the views, (B, C, H, W). They are matched at `scale` times their size.
    """

    def __init__(
        self,
        model: Model,
        device: torch.device,
        max_memory: int | None = None,
        uses_graphs: bool = True,
        scale: float = 1.0,
        keeps_volumes: bool = False,
    ) -> None:
        self.model, self.device, self.scale = model.for_inference(device), device, scale
        self.keeps_volumes, self.on_gpu = keeps_volumes, device.type == "cuda"
        self._max_memory, self.graph = max_memory, GraphCache(uses_graphs)
        self._budgets: dict[torch.Size, int] = {}  # Asking a GPU what it has free takes long.
        self._plans: dict[tuple[torch.Size, range], Plan] = {}
        self._last_size = torch.Size()
        self._lock = threading.RLock()
        keep_freed_maps()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_budgets": {}, "_plans": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        keep_freed_maps()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Encloses all work on the device. Threads take turns, as each may use the whole budget."""
        kind = self.device.type
        with (
            self._lock,
            torch.no_grad(),
            # A caller's autocast would change our dtypes. Entering ours is slow, so only if needed.
            torch.autocast(kind, enabled=False)
            if torch.is_autocast_enabled(kind)
            else nullcontext(),
            direct_calls(),
        ):
            try:
                yield
            except (MemoryError, RuntimeError) as error:  # torch and cuDNN raise the latter.
                self.forget()  # Less may be free than when the plans were made.
                is_full = isinstance(error, MemoryError | torch.OutOfMemoryError)
                if not (is_full or "can't allocate memory" in str(error)):  # torch's, on a CPU.
                    raise
                raise DeviceError(
                    f"There is too little free memory on {describe(self.device)}. Lower "
                    f"{option('max_memory')}, or shrink the images or the batch."
                ) from error

    def forget(self) -> None:
        """Plan anew, with the memory that is free then."""
        self._budgets, self._plans = {}, {}
        self.graph.clear()

    def match(
        self, left: Tensor, right: Tensor, disparities: range, right_view: bool = False
    ) -> Outputs:
        """The maps of a `Result` by their names, in the views' size and unit. Call it in a turn."""
        plan, size = self.plan(left.shape, disparities), left.shape[2:]
        if self.scale != 1:
            shape, disparities = self._scaled(left.shape, disparities)
            left, right = (resized_view(view, shape[2:]) for view in (left, right))
        if plan.tiles or (left.dtype, left.shape) != (right.dtype, right.shape):
            own, other = map(self.model.intensity, (left, right))
        else:  # Both go through each launch together.
            own, other = self.model.intensity(_joined(left, right)).halves()
        # Only the first pair of a size shows its progress. Later ones are the caller's to count.
        is_first, self._last_size = size != self._last_size, size
        seconds = (
            (1 + right_view) * self._estimate(own, other, disparities, plan) if is_first else 0
        )
        if is_long := seconds > _SECONDS_WORTH_TELLING:
            _log.info("This takes about %s on the CPU.", describe_time(seconds))
        with counting_down("Matching", seconds) if is_long and not plan.tiles else nullcontext():
            maps = self._match(own, other, disparities, plan, is_first)
            if right_view:  # In a mirror, the right view is the left one.
                plain = plan._replace(options={}) if self.keeps_volumes else plan
                mirrored = self._match(
                    other.mirrored(), own.mirrored(), disparities, plain, is_first
                )
                maps["right_disparity"] = mirrored["disparity"].flip(-1)
        return maps if self.scale == 1 else resized_maps(maps, size)

    def _match(
        self, left: Intensity, right: Intensity, span: range, plan: Plan, counts_tiles: bool
    ) -> Outputs:
        (batch, _, *size), tiles = left.values.shape, plan.tiles
        pieces, (height, width) = (len(tiles), tiles.size) if tiles else (1, size)
        operations = 0 if self.on_gpu else self.model.operations(height, width, span)
        with announcing(batch * pieces * operations):
            if tiles is None:
                return self._forward(left, right, span, **plan.options)
            stitcher = Stitcher(left.values[:, 0], fade=tiles.overlap)
            places: Iterable[Any] = product(range(batch), tiles.rows, tiles.columns)
            if counts_tiles and not operations:  # Else `announcing` shows the progress.
                places = tracked(places, "Tiles", batch * pieces)
            for pair, rows, columns in places:
                own, other = (_part(v, pair, rows.window, columns.window) for v in (left, right))
                stitcher.add(self._forward(own, other, span), pair, rows, columns)
            return stitcher.maps

    def _estimate(self, left: Intensity, right: Intensity, span: range, plan: Plan) -> float:
        """The seconds that a large pair takes on the CPU, going by a strip of it; else 0.

        A model that counts its `operations` gets its estimate from `announcing`. A stranger's
        network gets none, since it may take no strip, or as long for one as for the whole.
        """
        batch, _, height, width = left.values.shape
        is_exempt = isinstance(self.model, Foreign) or self.model.operations(height, width, span)
        if self.on_gpu or is_exempt or height * width < _PIXELS_WORTH_TIMING:
            return 0
        pieces, (height, width) = (
            (len(plan.tiles), plan.tiles.size) if plan.tiles else (1, (height, width))
        )
        for rows in (min(height, each) for each in _PROBED_ROWS):
            own, other = (_part(view, 0, slice(rows), slice(width)) for view in (left, right))
            start = time.perf_counter()
            self._forward(own, other, span, **plan.options)
        return (time.perf_counter() - start) * batch * pieces * height / rows

    def _forward(self, left: Intensity, right: Intensity, span: range, **options: Any) -> Outputs:
        with recycling():
            result = self.model(left, right, disp_min=span.start, disp_max=span.stop, **options)
        return {name: maps for name, maps in vars(result).items() if isinstance(maps, Tensor)}

    def spare_bytes(self, shape: torch.Size) -> int:
        """What the budget leaves beside the views and their maps."""
        if (key := shape[:1] + shape[2:]) not in self._budgets:
            free = self._max_memory or int(_SHARE_OF_FREE * free_bytes(self.device))
            self._budgets = {key: free}
        held = _held_bytes(shape)
        if held >= self._budgets[key]:
            raise self._too_big(shape, f"over {describe_bytes(held)}")
        return self._budgets[key] - held

    def fits(self, shape: torch.Size, disparities: range) -> bool:
        """Whether it can be matched in one piece, or in bands that the model cuts itself."""
        spare = self.spare_bytes(shape)
        (batch, _, height, width), span = self._scaled(shape, disparities)
        if batch * self.model.working_bytes(height * width, len(span), self.on_gpu) <= spare:
            return True
        return self.model.tiled_within(spare // batch, height, width, span, self.on_gpu) is not None

    def plan(self, shape: torch.Size, disparities: range) -> Plan:
        if (key := (shape[:1] + shape[2:], disparities)) not in self._plans:
            self._plans[key] = self._new_plan(shape, disparities)
        return self._plans[key]

    def _new_plan(self, shape: torch.Size, disparities: range) -> Plan:
        held, spare = _held_bytes(shape), self.spare_bytes(shape)
        (batch, _, height, width), span = self._scaled(shape, disparities)

        def working_bytes(pixels: int) -> int:
            return self.model.working_bytes(pixels, len(span), self.on_gpu)

        def tiles_within(allowance: int) -> Tiles | None:
            most_pixels = bisect_right(range(height * width + 1), allowance, key=working_bytes) - 1
            return best_tiles(height, width, span, most_pixels)

        whole = batch * working_bytes(height * width)
        if self.keeps_volumes:  # In one piece, since the volumes are most of what tiles would save.
            whole += _VOLUME_BYTES * batch * height * width * len(span)
            if whole > spare:
                needed = describe_bytes(held + whole)
                raise self._too_big(shape, f"{needed} with their cost volumes")
            return Plan(options={"cost_volume": True})
        if whole <= spare:
            return Plan(has_graph=self.model.is_capturable and whole * _GRAPH_GROWTH <= spare)
        options = self.model.tiled_within(spare // batch, height, width, span, self.on_gpu)
        if options is not None:
            return Plan(options=options)

        # A budget of gigabytes is often the whole process's limit, so up to one is left for Python
        # and torch. That costs little, since huge tiles are hardly faster than large ones.
        left_to_the_process = min(max(spare - _GIGABYTE, 0) // 2, _GIGABYTE)
        tiles = tiles_within(spare - left_to_the_process) or tiles_within(spare)
        if tiles is None:
            least = bisect_left(range(whole), True, spare, key=lambda n: bool(tiles_within(n)))
            needed = describe_bytes(1.05 * (held + least) + 1e6)  # Enough however it is rounded.
            raise self._too_big(shape, f"{needed} for {len(disparities)} disparities")
        _log.info(
            "One piece would take %s, and the budget is %s: matching %d tiles of %d x %d.",
            *map(describe_bytes, (held + whole, held + spare)),
            *(batch * len(tiles), *reversed(tiles.size)),
        )
        return Plan(tiles)

    def _scaled(self, shape: torch.Size, disparities: range) -> tuple[torch.Size, range]:
        height, width = (max(round(side * self.scale), 1) for side in shape[2:])
        first, last = (disparities[end] * width / shape[3] for end in (0, -1))
        span = range(math.floor(first), math.ceil(last) + 1)
        return torch.Size([*shape[:2], height, width]), span

    def _too_big(self, shape: torch.Size, needed: str) -> BudgetError:
        _, budget = self._budgets.popitem()  # The next try may find more free.
        batch, _, height, width = shape
        images = f"{batch} pairs" if batch > 1 else "Images"
        remedy = f"Raise {option('max_memory')}" if self._max_memory else "Free some memory"
        return BudgetError(
            f"{images} of {width} x {height} need {needed}, but the budget is "
            f"{describe_bytes(budget)}. {remedy}, or shrink the images."
        )


def _held_bytes(shape: torch.Size) -> int:
    batch, _, height, width = shape
    return _IMAGE_BYTES * batch * height * width


def _joined(left: Tensor, right: Tensor) -> Tensor:
    """If they are the halves of one tensor, as a graph's inputs are, nothing is copied."""
    whole = left._base
    if whole is not None and whole.shape == (2 * len(left), *left.shape[1:]):
        halves = whole.chunk(2)
        if left.is_set_to(halves[0]) and right.is_set_to(halves[1]):
            return whole
    # On the CPU, torch.cat wakes OpenMP's threads, which then spin on the cores that ours need.
    if left.is_cpu and left.dtype in (torch.uint8, torch.uint16):
        return torch.from_numpy(np.concatenate([left.numpy(), right.numpy()]))
    return torch.cat([left, right])


def _part(view: Intensity, pair: int, rows: slice, columns: slice) -> Intensity:
    known = None if view.known is None else view.known[pair, None, rows, columns]
    return Intensity(view.values[pair, None, :, rows, columns].contiguous(), known)
