"""Rectification and clouds for tensors that stay on their GPU. `geometry` has the CPU's forms."""

import numpy as np
import torch
from torch import Tensor

from stereo.geometry.calibration import Calibration, check_size
from stereo.geometry.rectification import Warp
from stereo.result import Result
from stereo.runtime.cuda.kernel import Kernel, dense

_REMAP = Kernel("geometry/remap")
_SMOOTH_PIXELS = Kernel("geometry/surface_pixels", "smooth_pixels")
_DROP_SPECKS = Kernel("geometry/surface_pixels", "drop_specks")
_RGBA = 4


class GpuWarp:
    """Resamples raw images into a rectified view, as `Warp` does with OpenCV."""

    def __init__(self, warp: Warp, name: str, device: torch.device) -> None:
        x, y, known = warp.sources
        sources = np.where(known[..., None], np.dstack([x, y]), np.float32(np.nan))
        self._sources, self._has_gaps = torch.from_numpy(sources).to(device), not known.all()
        self._name, self._raw_size = name, warp.raw_size

    def shape_of(self, images: Tensor) -> torch.Size:
        """That of the rectified images, for raw ones (B, C, H, W)."""
        batch, channels, height, width = images.shape
        check_size(f"The {self._name} image", (width, height), self._raw_size)
        needs_alpha = self._has_gaps and not images.is_floating_point()
        return torch.Size([batch, _RGBA if needs_alpha else channels, *self._sources.shape[:2]])

    def __call__(self, images: Tensor) -> Tensor:
        """Where the raw image has nothing, floats are NaN and whole numbers have an alpha of 0."""
        batch, channels, height, width = shape = self.shape_of(images)
        images = images.float() if images.is_floating_point() else images
        output = images.new_empty(shape)
        arguments = dense(images), self._sources, output, *images.shape, channels, height * width
        _REMAP.elementwise(batch * height * width, *arguments)
        return output


def cloud_depth(
    camera: Calibration,
    result: Result[Tensor],
    image: Tensor,
    min_confidence: float = 0.0,
    max_depth: float | None = None,
    keep_doubtful: bool = False,
) -> Tensor:
    """`Calibration.cloud_depth` for the maps of one pair, and its left image (C, H, W)."""
    depth = camera.depth(result.disparity, result.status)
    keep = camera.within_limits(depth, result.confidence, min_confidence, max_depth)
    if not keep_doubtful:
        measured = camera.is_measured(result.disparity, result.status)
        keep &= surface_pixels(result.disparity, measured, image)
    return depth.where(keep | depth.isneginf(), torch.nan)


def cloud(camera: Calibration, depth: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
    """The points and colours (N, 3) of a `cloud_depth` and an image (H, W, 3)."""
    kept = depth.isfinite().nonzero(as_tuple=True)
    return camera.points(depth)[kept], colours[kept]


def surface_pixels(disparity: Tensor, trusted: Tensor, image: Tensor) -> Tensor:
    """`on_surfaces` without the blank areas. Maps are (H, W), and the image (C, H, W)."""
    smooth, kept = (torch.empty_like(disparity, dtype=torch.uint8).contiguous() for _ in range(2))
    inputs = dense(disparity), dense(trusted.byte()), dense(image.float())
    _SMOOTH_PIXELS.elementwise(disparity.numel(), *inputs, smooth, *image.shape)
    _DROP_SPECKS.elementwise(disparity.numel(), smooth, kept, *disparity.shape)
    return kept.bool()
