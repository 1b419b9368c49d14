"""From a camera's raw frames to depth and clouds."""

import weakref
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stereo._utils.spelling import option
from stereo.errors import InputError, InputTypeError
from stereo.geometry.calibration import Calibration
from stereo.geometry.self_rectification import SelfRectifier
from stereo.inference.inputs import Image, InputPair
from stereo.io.images import as_8_bit_rgb, as_image
from stereo.matcher import Matcher
from stereo.ops import geometry as on_gpu
from stereo.ops._checks import check_flag, check_number
from stereo.result import Result


@dataclass(frozen=True, eq=False)
class DepthFrame:
    """A rectified pair and its maps. Depth and cloud cost nothing until they are asked for."""

    left: Any
    right: Any
    result: Result[Any]
    calibration: Calibration | None
    _depth: Any = None

    @cached_property
    def depth(self) -> Any:
        """Metres along z. NaN if unknown or at infinity, and -inf if too near for the range."""
        if self._depth is not None:
            return self._depth
        return self._camera().depth(self.result.disparity, self.result.status)

    @cached_property
    def depth_uncertainty(self) -> Any:
        """One standard deviation of the depth, in metres. None if the method has no estimate."""
        sigma = self.result.uncertainty
        return None if sigma is None else self._camera().depth_uncertainty(self.depth, sigma)

    @cached_property
    def points(self) -> Any:
        """Each pixel's point (H, W, 3) in metres, with NaN where the cloud has none."""
        return self._camera().points(self.cloud_depth())

    def cloud(self, **options: Any) -> tuple[Any, Any]:
        """Points and their colours, both (N, 3). The options are those of `Calibration.cloud`."""
        if _is_on_gpu(self.left):
            depth, image = self.cloud_depth(**options), self._image()
            if image.dtype == torch.uint8:
                colours = image[:3].expand(3, -1, -1).movedim(0, -1)
            else:
                colours = self._hand_back(as_8_bit_rgb(_to_arrays(image)[0]))
            return on_gpu.cloud(self._camera(), depth, colours)
        points, rgb = self._camera().cloud(self.result, self._array(), **options)
        return self._hand_back(points), self._hand_back(rgb)

    def cloud_depth(self, **options: Any) -> Any:
        """The depth map (H, W), with NaN at the pixels that `cloud` leaves out, unless too near."""
        if _is_on_gpu(self.left):
            return on_gpu.cloud_depth(self._camera(), self.result, self._image(), **options)
        return self._hand_back(self._camera().cloud_depth(self.result, self._array(), **options))

    def _image(self) -> Tensor:
        if self.result.disparity.dim() > 2:
            raise InputError("A cloud is made of one pair, not of a batch. Pass the pairs singly.")
        return self.left if self.left.dim() == 3 else self.left[None]

    def _array(self) -> np.ndarray:
        return _to_arrays(self._image())[0] if isinstance(self.left, Tensor) else self.left

    def _hand_back(self, array: np.ndarray) -> Any:
        is_tensor = isinstance(self.left, Tensor)
        return torch.from_numpy(array).to(self.left.device) if is_tensor else array

    def _camera(self) -> Calibration:
        if self.calibration is None:
            raise InputError("Depth and clouds need the camera. Give the pipeline a calibration.")
        return self.calibration


class Pipeline:
    """Set up once for a camera, then call with each raw pair.

    Args:
        calibration: the camera's. With None, pairs must be rectified, and have no depth.
        matcher: by default `Matcher()`. To take `doffs` and `vertical` from the calibration, the
            pipeline works with a copy, `self.matcher`. Yours stays as it is.
        self_rectify: line up the rows from the pair's own matches, and again whenever they are off.
        min_depth: search only from infinity to so many metres, which is faster. What is nearer
            gets `Status.TOO_NEAR`.
    """

    def __init__(
        self,
        calibration: Calibration | None,
        matcher: Matcher | None = None,
        *,
        self_rectify: bool | SelfRectifier = False,
        min_depth: float | None = None,
    ) -> None:
        if not isinstance(calibration, Calibration | None):
            raise InputTypeError(
                f"calibration must be a stereo.Calibration, not {type(calibration).__name__}. "
                "stereo.read_calibration makes one from files."
            )
        if not isinstance(matcher, Matcher | None):
            raise InputTypeError(f"matcher must be a stereo.Matcher, not {type(matcher).__name__}.")
        if matcher is None or calibration or self_rectify:
            matcher = deepcopy(matcher) or Matcher()
        if not isinstance(self_rectify, SelfRectifier):
            check_flag("self_rectify", self_rectify)
            vertical = matcher.rig.alignment.vertical
            self_rectify = self_rectify and SelfRectifier(calibration, vertical=vertical)
        if min_depth is not None:
            _check_min_depth(min_depth, calibration, matcher)
        self.calibration, self.matcher, self._min_depth = calibration, matcher, min_depth
        self.self_rectifier = self_rectify if isinstance(self_rectify, SelfRectifier) else None
        self._cameras: dict[int, Calibration] = {}  # By the id of a self-rectified left view.
        self._gpu_warps: dict[torch.device, list[on_gpu.GpuWarp]] = {}
        if calibration and not self.self_rectifier:
            matcher.use_camera(calibration, min_depth)

    def __call__(self, left: Image, right: Image) -> DepthFrame:
        """Take what `Matcher` takes. Arrays give arrays; tensors give tensors on their device."""
        if _is_on_gpu(left):
            raw = InputPair.of(left, right)
            if raw.left.device == self.matcher.device and (warps := self._warps_for(raw)):
                result, more = self.matcher.process(raw, warps)
                return DepthFrame(
                    more["left"], more["right"], result, self.calibration, more["depth"]
                )
        return self.match(*self.rectify(left, right))

    def rectify(self, left: Image, right: Image) -> tuple[Any, Any]:
        """The first half of a call. After the first pair, other threads can run it ahead."""
        if isinstance(left, Tensor) or isinstance(right, Tensor):
            pair = InputPair.of(left, right)
            if warps := self._warps_for(pair):
                return pair.hand_back(warps[0](pair.left)), pair.hand_back(warps[1](pair.right))
            if self._is_plain(*pair.left.shape[2:]):
                return left, right
            raw = list(zip(_to_arrays(pair.left), _to_arrays(pair.right), strict=True))
        else:
            pair, raw = None, [(as_image(_unmasked(left)), as_image(_unmasked(right)))]
        rectifier = self.self_rectifier
        camera = rectifier.calibration_for(*raw[0]) if rectifier else self.calibration
        rectified = [camera.rectify(*each) if camera else each for each in raw]
        views = rectified[0]
        if pair:
            views = tuple(pair.hand_back(_to_batch(each)) for each in zip(*rectified, strict=True))
        if rectifier and camera:
            self._cameras[id(views[0])] = camera
            weakref.finalize(views[0], self._cameras.pop, id(views[0]), None)
            if not self.matcher.rig.self_rectifies:  # So that `find_range` can come next.
                self.matcher.use_camera(camera, self._min_depth, self_rectifies=True)
        return views[0], views[1]

    def match(self, left: Any, right: Any) -> DepthFrame:
        """The second half, for what `rectify` gave."""
        frame = self.match_owned(left, right)
        # Copies, since a camera's driver may soon write the next frame into the same buffers.
        return replace(frame, left=_copied(left), right=_copied(right))

    def match_owned(self, left: Any, right: Any) -> DepthFrame:
        """As `match`, for views that nobody else changes: the frame holds these, not copies."""
        camera = self._cameras.get(id(left)) if self.self_rectifier else self.calibration
        with self.matcher.runner.turn():
            if camera and self.self_rectifier and camera is not self.matcher.rig.camera:
                self.matcher.use_camera(camera, self._min_depth, self_rectifies=True)
            result = self.matcher(left, right)
        return DepthFrame(left, right, result, camera)

    def _is_plain(self, height: int, width: int) -> bool:
        camera = self.calibration
        is_ready = not camera or (not camera.warps and camera.size == (width, height))
        return is_ready and not self.self_rectifier

    def _warps_for(self, raw: InputPair) -> list[on_gpu.GpuWarp]:
        """None, unless the pair is to be rectified on its GPU."""
        camera, device = self.calibration, raw.left.device
        if not camera or device.type != "cuda" or self.self_rectifier:
            return []
        if device not in self._gpu_warps:
            warps = zip(camera.warps, ("left", "right"), strict=False)
            self._gpu_warps[device] = [on_gpu.GpuWarp(*each, device) for each in warps]
        return self._gpu_warps[device]


def _check_min_depth(min_depth: float, calibration: Calibration | None, matcher: Matcher) -> None:
    check_number("min_depth", min_depth, 1e-6, 1e9)
    if calibration is None or calibration.unit != "m":
        raise InputError(f"{option('min_depth')} needs a calibration in metres. Give one.")
    if matcher.rig.range.is_given:
        raise InputError(
            f"{option('min_depth')} and {option('disp_max')} both end the range. Give only one."
        )


def _is_on_gpu(image: Any) -> bool:
    return isinstance(image, Tensor) and image.is_cuda


def _copied(image: Any) -> Any:
    return image.clone() if isinstance(image, Tensor) else deepcopy(image)


def _unmasked(image: Any) -> Any:
    return image.astype(np.float32).filled(np.nan) if np.ma.is_masked(image) else image


def _to_arrays(images: Tensor) -> np.ndarray:
    """([[B, ]C, ]H, W) as (B, H, W, C), on the host."""
    images = images.float() if images.is_floating_point() else images
    return np.moveaxis(images.numpy(force=True).reshape((1, 1, *images.shape)[-4:]), 1, -1)


def _to_batch(images: tuple[np.ndarray, ...]) -> Tensor:
    return torch.from_numpy(np.stack([np.atleast_3d(image) for image in images])).movedim(-1, 1)
