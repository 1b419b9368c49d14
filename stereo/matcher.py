"""The library's main entry points."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from stereo._utils.spelling import option
from stereo.errors import InputError, InputTypeError
from stereo.inference.alignment import Alignment
from stereo.inference.checks import Inspection
from stereo.inference.coarse_match import CoarseMatch, match_coarsely
from stereo.inference.engine import Engine
from stereo.inference.inputs import Image, InputPair
from stereo.inference.search_range import SearchRange
from stereo.inference.stitching import Maps
from stereo.inference.stream import Stream
from stereo.inference.tiling import TiledEngine
from stereo.io.files import AnyPath
from stereo.models import DEFAULT_METHOD
from stereo.models.loading import configured, load_model
from stereo.models.model import Model
from stereo.models.weights import OTHER_NETWORKS
from stereo.ops._checks import check_flag
from stereo.result import Result
from stereo.runtime.devices import explaining_full_memory, resolve_device
from stereo.runtime.memory import parse_bytes

_log = logging.getLogger(__name__)


class Matcher:
    """Set up once, then call with each rectified pair. Threads may share it, and take turns.

    Args:
        method: learned, census, mc-cnn-{fast,accurate,census,ad} or
            resmatch-{fast,accurate,hybrid}.
        weights: a safetensors or Torch7 file; by default the shipped one. Or a module from
            `load_model`, which is copied, and brings its method and settings.
        gdn: the weights of a global disparity network, to pick the winners of an mc-cnn or
            resmatch network. The range must be as long as in its training, and is so by default.
        preset: for learned, fast, balanced (the default) or best; for mc-cnn and resmatch,
            kitti2012, kitti2015 (the default) or middlebury.
        settings: changes to the method's settings, as a dict.
        disp_min, disp_max: disparities from `disp_min` up to, but without, `disp_max` are
            searched. Without `disp_max` the range is found on the first pair and kept; it starts
            at `disp_min` if that is given. `disp_max` alone means a `disp_min` of 0.
        device: cpu, cuda, cuda:N, or auto for the GPU if it works.
        right_view: also compute `Result.right_disparity`, which doubles the time.
        cost_volume: also keep `Result.cost_volume` and `Result.right_cost_volume`.
        vertical: the left image is from the upper camera of two; disparity is y_left - y_right.
        row_offset: how many pixels lower the right view lies (farther right, if `vertical`).
        doffs: that of a calibration, which says what disparity lies at infinity.
        checks: look for faults in the first pair, and give them as `Result.warnings`.
        max_memory: bytes, or text such as "4GB". What needs more is matched in tiles. The default
            is most of what the device has free.
        cuda_graphs: replay repeated calls from a CUDA graph. Turn it off if another thread calls
            `torch.cuda.synchronize`, which CUDA refuses while a graph is captured.
    """

    def __init__(
        self,
        *,
        method: str = DEFAULT_METHOD,
        weights: AnyPath | Model | None = None,
        gdn: AnyPath | None = None,
        preset: str | None = None,
        settings: Any = None,
        disp_min: int | None = None,
        disp_max: int | None = None,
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
        self._model = model = _own_model(method, weights, gdn, preset, settings)
        self.settings = model.settings
        SearchRange(disp_min, disp_max, doffs)  # Checks the limits as they were given.
        self._stream = Stream(SearchRange(*model.limits(disp_min, disp_max), doffs), cuda_graphs)
        self._alignment = Alignment(vertical, row_offset)
        check_flag("right_view", right_view)
        check_flag("checks", checks)
        check_flag("cuda_graphs", cuda_graphs)
        check_flag("cost_volume", cost_volume)
        if cost_volume and not model.has_volumes:
            raise InputError(f"{method} never stores a cost volume. Choose mc-cnn-census instead.")
        self._cost_volume, self._right_view, self._checks = cost_volume, right_view, checks
        budget = None if max_memory is None else parse_bytes(max_memory)

        self._warnings: list[str] = []
        self.device = resolve_device(device, self._warn)
        self._engine = TiledEngine(Engine(model, self.device), budget, self._stream)

    @property
    def disp_min(self) -> int:
        """The start of the range in use. One that is to be found is provisional until then."""
        return self._stream.range.limits[0]

    @property
    def disp_max(self) -> int:
        """One past the end of the range in use."""
        return self._stream.range.limits[1]

    def __call__(self, left: Image, right: Image) -> Result[Any]:
        """Match two paths, arrays (H, W[, C]) or tensors ([[B, ]C, ]H, W), in RGB order."""
        views = InputPair.of(left, right)
        with self._own_turn():
            own, other = self._aligned(views.left, views.right)
            faults = self._settle(own, other)
            disparities = self._range_for(width=own.shape[-1])
            results = views.hand_back_all(self._maps(own, other, disparities))
        return Result(**results, warnings=(*self._warnings, *faults), disparities=disparities)

    def find_range(self, left: Image, right: Image) -> tuple[int, int]:
        """Find `disp_min` and `disp_max` anew from this pair, and keep them.

        What the constructor was given stays. Earlier pairs have no say: if nothing in this one
        matches, the range is provisional again.
        """
        views = InputPair.of(left, right)
        with self._own_turn():
            if not self._stream.range.is_given:
                self._stream.range.forget()
                self._fit_range(*self._aligned(views.left, views.right))
            return self._stream.range.limits

    def check(self, left: Image, right: Image) -> tuple[str, ...]:
        """The warnings that this pair deserves. Nothing is matched, logged or kept."""
        views = InputPair.of(left, right)
        with self._own_turn():
            return self._faults(*self._aligned(views.left, views.right))

    def _for_camera(self, doffs: float, vertical: bool) -> "Matcher":
        """For `Pipeline`: a copy that has seen no pair yet."""
        copy = deepcopy(self)
        vertical |= self._alignment.vertical
        copy._alignment = Alignment(vertical, self._alignment.row_offset)
        copy._stream.range.doffs, copy._stream.is_first_pair = doffs, True
        copy._stream.range.forget()
        return copy

    def _for_scoring(self, disp_min: int | None, disp_max: int | None) -> "Matcher":
        """For `evaluate`: a copy that checks no pair, with this range if there is one."""
        copy = deepcopy(self)
        copy._checks = False
        if disp_max is not None:
            copy._stream.range = SearchRange(disp_min, disp_max, self._stream.range.doffs)
        return copy

    def _given_limits(self) -> tuple[int, int | None]:
        """The range, less what pairs have had a say in."""
        (given := deepcopy(self._stream.range)).forget()
        return given.limits[0], given.limits[1] if given.is_given else None

    def _range_for(self, width: int) -> range:
        if self._model.disparity_count or self._cost_volume:  # A cell for each is counted on.
            return range(*self._stream.range.limits)
        return self._stream.range.within(width=width)

    def _settled_range(self, shape: torch.Size) -> range | None:
        """That of the next pair (B, C, H, W), if it needs no checks, search, tiles or volumes."""
        stream, shape = self._stream, self._alignment.shape_of(shape)
        is_settled = stream.range.is_settled and stream.width in (None, shape[-1])
        if stream.is_first_pair or not is_settled or self._cost_volume:
            return None
        disparities = self._range_for(width=shape[-1])
        return disparities if self._engine.is_one_piece(shape, disparities) else None

    def _maps(self, left: Tensor, right: Tensor, disparities: range) -> dict[str, Tensor]:
        """The fields of a `Result`, for views that are aligned."""
        if self._cost_volume:
            result = self._engine.with_volumes(left, right, disparities)
            of_left = {name: getattr(result, name) for name in (*Maps._fields, "cost_volume")}
            of_right: dict[str, Any] = {"right_cost_volume": result.right_cost_volume}
        else:
            of_left, of_right = self._engine(left, right, disparities)._asdict(), {}
        if self._right_view:
            of_right["right_disparity"] = self._engine.right_disparity(left, right, disparities)
        fields = {name: self._alignment.restore(maps) for name, maps in of_left.items()}
        return fields | {name: self._alignment.restore_right(m) for name, m in of_right.items()}

    def _aligned(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        is_upload = self.device.type == "cuda" and not left.is_cuda
        left, right = (view.to(self.device, non_blocking=is_upload) for view in (left, right))
        return self._alignment.apply(left, right, self._model.inputs)

    def _settle(self, left: Tensor, right: Tensor) -> tuple[str, ...]:
        """Find the range and check the pair, if that is still to do."""
        if self._stream.width not in (None, left.shape[-1]):  # Disparities grow with the image.
            self._stream.range.forget()
        is_due, coarse = self._stream.is_first_pair, None
        if not self._stream.range.is_settled:
            coarse = self._fit_range(left, right)
            is_due |= self._stream.range.is_settled  # The frames before this one were blank.
        faults = self._faults(left, right, coarse) if is_due and self._checks else ()
        self._stream.is_first_pair = False
        for fault in faults:
            _log.warning("%s", fault)
        return faults

    def _fit_range(self, left: Tensor, right: Tensor) -> CoarseMatch:
        self._stream.range.fit(coarse := self._match_coarsely(left, right))
        self._stream.width = left.shape[-1]
        return coarse

    def _match_coarsely(self, left: Tensor, right: Tensor) -> CoarseMatch:
        return match_coarsely(left, right, self._engine.spare_bytes(left.shape))

    def _faults(
        self, left: Tensor, right: Tensor, coarse: CoarseMatch | None = None
    ) -> tuple[str, ...]:
        if len(left) > 1:
            return tuple(
                f"Pair {index} of the batch: {fault}"
                for index, pair in enumerate(zip(left.split(1), right.split(1), strict=True))
                for fault in self._faults(*pair)
            )
        coarse = self._match_coarsely(left, right) if coarse is None else coarse
        return Inspection(left[0], right[0], coarse, self._alignment, self._stream.range).warnings()

    @contextmanager
    def _own_turn(self) -> Iterator[None]:
        remedy = f"Lower {option('max_memory')}, shrink the images or the batch, or use the CPU."
        with self._stream.lock, explaining_full_memory(self.device, remedy):
            try:
                yield
            except (MemoryError, RuntimeError):  # The latter for lack of memory in torch or cuDNN.
                self._engine.forget_plans()
                raise

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        _log.warning("%s", message)


def _own_model(method: str, weights: Any, gdn: Any, preset: str | None, settings: Any) -> Model:
    if not isinstance(weights, Model):
        if isinstance(weights, torch.nn.Module):
            raise InputTypeError(f"A module as weights must come from load_model. {OTHER_NETWORKS}")
        return load_model(method, weights, gdn=gdn, preset=preset, settings=settings)
    if method not in (DEFAULT_METHOD, weights.method):
        raise InputError(f"The module is of the method {weights.method}, not {method}.")
    return configured(deepcopy(weights), gdn, preset, settings)


def predict(left: Image, right: Image, **options: Any) -> Result[Any]:
    """Match one pair. The options are those of `Matcher`, which is faster for several pairs."""
    return Matcher(**options)(left, right)
