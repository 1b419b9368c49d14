"""The files that `stereo predict` writes: their names, checked before the work, and contents."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stereo.cli.geometry_options import GeometryOptions
from stereo.errors import InputError
from stereo.geometry.calibration import Calibration
from stereo.io.arrays import encode_npy, encode_npz
from stereo.io.clouds import UNIT_NAMES, Cloud, check_cloud_path, encode_cloud
from stereo.io.disparity import check_disparity_path, encode_map, exceeds_kitti_png
from stereo.io.files import check_outputs, check_suffix
from stereo.io.images import encode_image
from stereo.io.preview import DepthScale, Limits, check_preview_path, draw_preview
from stereo.io.tiff import encode_tiff
from stereo.result import Status

if TYPE_CHECKING:
    from stereo.pipeline import DepthFrame

_log = logging.getLogger(__name__)

_MOST_MILLIMETRES = 2**16 - 1
_USUAL_UNCERTAINTY = 0.5  # Pixels of disparity, for a method that gives none.
_IMAGE_DESCRIPTION = 270  # A TIFF tag.
_MOST_SAMPLES = 100_000  # For the depths that are reported.
_MOST_STRAY_MATCHES = 0.005  # Of a map.


class Output(NamedTuple):
    field: str
    """Of `FrameOutputs`, or else of the frame's `Result`."""
    usual_suffix: str
    """For the frames of a sequence, where only their folder is named."""
    check: Callable[[Path], object]
    encode: Callable[[Path, Any], bytes]


def _ending_in(*suffixes: str) -> Callable[[Path], object]:
    return lambda path: check_suffix(path, suffixes, "suitable")


def _encode_image(path: Path, image: np.ndarray) -> bytes:
    suffix = path.suffix.lower()
    return encode_npy(image) if suffix == ".npy" else encode_image(suffix, image)


def _encode_depth(path: Path, depth: np.ndarray) -> bytes:
    if path.suffix.lower() != ".png":
        return encode_map(path, depth)
    millimetres = np.rint(depth * 1000.0)
    if too_far := np.count_nonzero(millimetres > _MOST_MILLIMETRES):
        _log.info(f"A PNG holds depths up to 65.535 m, so {too_far:,} farther pixels are 0 in it.")
    fits = (millimetres > 0) & (millimetres <= _MOST_MILLIMETRES)
    return encode_image(".png", np.where(fits, millimetres, 0).astype(np.uint16))


def _encode_costs(path: Path, costs: tuple[np.ndarray, range]) -> bytes:
    volume, disparities = costs
    if path.suffix.lower() == ".npy":
        return encode_npy(volume)
    return encode_npz(cost_volume=volume, disparities=np.array(disparities))


_check_float_map = _ending_in(".pfm", ".npy", ".tif", ".tiff")
_check_depth = _ending_in(".tif", ".tiff", ".pfm", ".npy", ".png")
_check_view = _ending_in(".png", ".tif", ".tiff")

OUTPUTS = {
    "out": Output("disparity", ".pfm", check_disparity_path, encode_map),
    "preview": Output("preview", ".png", check_preview_path, _encode_image),
    "confidence": Output("confidence", ".pfm", _check_float_map, encode_map),
    "status": Output("status", ".png", _ending_in(".png", ".npy", ".tif", ".tiff"), _encode_image),
    "right_out": Output("right_disparity", ".pfm", check_disparity_path, encode_map),
    "cost_volume": Output("costs", ".npz", _ending_in(".npz", ".npy"), _encode_costs),
    "depth": Output("depth", ".tif", _check_depth, _encode_depth),
    "depth_uncertainty": Output("depth_uncertainty", ".tif", _check_float_map, encode_map),
    "cloud": Output("cloud", ".ply", check_cloud_path, encode_cloud),
    "rectified_left": Output("left", ".png", _check_view, _encode_image),
    "rectified_right": Output("right", ".png", _check_view, _encode_image),
}


def check_paths(paths: Mapping[str, Path], inputs: Iterable[Path | None]) -> None:
    for name, path in paths.items():
        OUTPUTS[name].check(path)
    check_outputs(paths.values(), inputs)


@dataclass
class FrameOutputs:
    """What can be written of one frame. A cloud or preview is made only when asked for."""

    frame: "DepthFrame"
    geometry: GeometryOptions
    preview_scale: Limits | None
    matching_scale: float = 1.0
    title: str = ""

    def __post_init__(self) -> None:
        camera, self._result = self.frame.calibration, self.frame.result
        self.camera: Calibration | None = camera if camera and camera.unit else None
        self._unit = str(camera and camera.unit)
        self.left, self.right = self.frame.left, self.frame.right
        self.costs = self._result.cost_volume, self._result.disparities
        if self.camera and self.geometry.drops_doubtful:
            self.depth = self.frame.cloud_depth(**self.geometry.for_cloud)
        elif self.camera:
            self.depth = self.frame.depth

    def encode(self, name: str, path: Path, georeference: list[Any]) -> bytes:
        output, suffix = OUTPUTS[name], path.suffix.lower()
        value = getattr(self._result if hasattr(self._result, output.field) else self, output.field)
        if name == "cloud" and suffix == ".html":
            value = self._with_uncertainty(value)
        if suffix in (".tif", ".tiff"):
            if self._unit == "steps" and name.startswith("depth"):
                return encode_tiff(
                    value, [(_IMAGE_DESCRIPTION, "s", 0, f"unit: {UNIT_NAMES['steps']}")]
                )
            return encode_tiff(value, georeference)
        if suffix == ".png" and name in ("out", "right_out"):
            value = self._for_kitti_png(value, path)
        return output.encode(path, value)

    def _for_kitti_png(self, disparity: np.ndarray, path: Path) -> np.ndarray:
        """Guesses and stray matches that the format cannot hold become unknown. A scene may not."""
        if not (count := np.count_nonzero(misfits := exceeds_kitti_png(disparity))):
            return disparity
        measured = exceeds_kitti_png(self._result.disparity) & (self._result.status == Status.OK)
        if measured.mean() < _MOST_STRAY_MATCHES and count < disparity.size / 2:
            _log.info(
                f"A KITTI PNG holds disparities from 0 to 256. {count:,} pixels are left out."
            )
            return np.where(misfits, np.float32(np.nan), disparity)
        if (camera := self.camera) and camera.doffs > 0 and (disparity < 0).any():
            raise InputError(
                f"{path} cannot hold this map's negative disparities: with doffs, the scene may "
                f"reach to {-camera.doffs:g}. Write .pfm or .tif; or give --disp-min 0, if nothing "
                f"is farther than {camera.depth_at(0):.3g} {camera.unit}."
            )
        return disparity  # The encoder refuses it, and names its span.

    @property
    def depth_uncertainty(self) -> np.ndarray:
        return np.where(np.isfinite(self.depth), self.frame.depth_uncertainty, np.float32(np.nan))

    @property
    def cloud(self) -> Cloud:
        points, colours = self.frame.cloud(**self.geometry.for_cloud)
        if len(points):
            _log.info(
                f"Cloud: {len(points):,} points, {len(points) / self._result.status.size * 100:.0f}"
                f" % of pixels; {UNIT_NAMES[self._unit]}, x right, y down, z ahead."
            )
        else:
            _log.warning("The cloud is empty. Check the pair, or loosen the cloud's options.")
        return Cloud(points, colours, self._unit, title=self.title)

    def _with_uncertainty(self, cloud: Cloud) -> Cloud:
        assert self.camera
        depth, pixels = self.frame.cloud_depth(**self.geometry.for_cloud), self._result.uncertainty
        if pixels is None:
            pixels = _USUAL_UNCERTAINTY / self.matching_scale
        focal_times_baseline = self.camera.depth_at(1 - self.camera.doffs)
        return cloud._replace(
            uncertainty=self.camera.depth_uncertainty(depth, pixels)[np.isfinite(depth)],
            inverse_depth_uncertainty=self.camera.doffs_uncertainty / focal_times_baseline,
        )

    @property
    def preview(self) -> np.ndarray:
        """The colours follow the disparity, whatever the scale's unit."""
        disparity, depths = self._result.disparity, None
        if self.camera:
            depths = DepthScale(self.camera.depth_at, self.camera.disparity_at, self._unit)
            if self.geometry.drops_doubtful:
                disparity = np.where(np.isnan(self.depth), np.nan, disparity)
        return draw_preview(disparity, self.preview_scale, depths, self._result.status != Status.OK)

    def report_depth(self) -> None:
        """Figures by which a wrong camera or unit shows at a glance."""
        if not self.camera:
            return
        known = self.depth[np.isfinite(self.depth)]
        if known.size == 0:
            _log.warning("No pixel has a depth. Check that the views are not swapped, and doffs.")
            return
        near, median, far = np.percentile(known[:: 1 + known.size // _MOST_SAMPLES], (1, 50, 99))
        unit = self._unit
        _log.info(
            f"Depth: {near:.3g} to {far:.3g} {unit} for 98 % of pixels, median {median:.3g} {unit}."
        )
