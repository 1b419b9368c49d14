"""The library's main entry points."""

import logging
from typing import Any

import torch

from stereo.engine import Engine
from stereo.errors import InputError
from stereo.io.files import AnyPath
from stereo.jit.devices import explaining_full_memory, resolve_device
from stereo.methods import DEFAULT_METHOD
from stereo.methods.method import find_method
from stereo.networks.weights import load_network
from stereo.ops._checks import check_flag, check_range
from stereo.result import Result
from stereo.views import Image, Views

_log = logging.getLogger(__name__)
_DEFAULT_DISP_MAX = 128


class Matcher:
    """Set up once, then call with each rectified pair.

    Args:
        method: one of `stereo.methods.METHODS`.
        weights: a safetensors or Torch7 file; by default the shipped one.
        preset: for the mc-cnn methods, kitti2012, kitti2015 (the default) or middlebury.
        settings: changes to the method's settings, as a dict.
        disp_min, disp_max: disparities from `disp_min` up to, but without, `disp_max` are
            searched. They default to 0 and 128.
        device: cpu, cuda, cuda:N, or auto for the GPU if it works.
        right_view: also compute `Result.right_disparity`, which doubles the time.
    """

    def __init__(
        self,
        *,
        method: str = DEFAULT_METHOD,
        weights: AnyPath | None = None,
        preset: str | None = None,
        settings: Any = None,
        disp_min: int | None = None,
        disp_max: int | None = None,
        device: str | torch.device = "auto",
        right_view: bool = False,
    ) -> None:
        recipe = find_method(method)
        self.settings = recipe.settings(preset, settings)
        limits = (
            0 if disp_min is None else disp_min,
            _DEFAULT_DISP_MAX if disp_max is None else disp_max,
        )
        check_range(*limits)
        self.disp_min, self.disp_max = map(int, limits)
        check_flag("right_view", right_view)
        self._right_view = right_view

        kind = recipe.network
        if kind is None and weights is not None:
            raise InputError(f"The method {method} has no network, so it takes no weights.")
        networks = [load_network(kind, weights)] if kind else []

        self._warnings: list[str] = []
        self.device = resolve_device(device, self._warn)
        self._engine = Engine(recipe, self.settings, networks, self.device)
        if disp_max is None:
            _log.info("No range given: searching [%d, %d).", self.disp_min, self.disp_max)

    def __call__(self, left: Image, right: Image) -> Result[Any]:
        """Match two paths, arrays (H, W[, C]) or tensors ([[B, ]C, ]H, W), in RGB order."""
        views = Views.of(left, right)
        remedy = "Narrow the disparity range, shrink the images or the batch, or use the CPU."
        disparities = self._searchable(width=views.left.shape[-1])
        with explaining_full_memory(self.device, remedy):
            own, other = views.left.to(self.device), views.right.to(self.device)
            maps, right_disparity = self._engine(own, other, disparities), None
            if self._right_view:
                right_disparity = self._engine.right_disparity(own, other, disparities)
        disparity, confidence, status = map(views.hand_back, maps)
        return Result(
            disparity,
            confidence,
            status,
            tuple(self._warnings),
            None if right_disparity is None else views.hand_back(right_disparity),
        )

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        _log.warning("%s", message)

    def _searchable(self, width: int) -> range:
        """The range without the disparities that no pixel of the image can have."""
        disparities = range(max(self.disp_min, 1 - width), min(self.disp_max, width))
        if not disparities:
            raise InputError(
                f"No disparity in [{self.disp_min}, {self.disp_max}) fits an image {width} pixels "
                "wide. Choose a range nearer to 0."
            )
        return disparities


def predict(left: Image, right: Image, **options: Any) -> Result[Any]:
    """Match one pair. The options are those of `Matcher`, which is faster for several pairs."""
    return Matcher(**options)(left, right)
