"""The files that `stereo predict` writes: their names, checked before the work, and contents."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from stereo.cli.inputs import GeometryOptions
from stereo.errors import InputError
from stereo.io.arrays import encode_npz
from stereo.io.clouds import CLOUD_SUFFIXES, UNIT_NAMES, Cloud, encode_cloud
from stereo.io.disparity import DISPARITY_SUFFIXES, encode_map, exceeds_kitti_png
from stereo.io.files import (
    check_distinct,
    check_outputs,
    check_suffix,
    check_writable,
    exists,
    resolved,
)
from stereo.io.images import IMAGE_SUFFIXES, encode_image
from stereo.io.preview import PREVIEW_SUFFIXES, Limits, draw_preview
from stereo.io.tiff import TIFF_SUFFIXES, encode_tiff
from stereo.result import Status
from stereo.sequences.bags import BAG_SUFFIXES
from stereo.sequences.frames import Frames
from stereo.sequences.inputs import NAME, Inputs, for_frame
from stereo.sequences.videos import VIDEO_SUFFIXES, WRITTEN_VIDEOS

if TYPE_CHECKING:
    from stereo.pipeline import DepthFrame

_log = logging.getLogger(__name__)

OUTPUTS = {
    "out": ("disparity", DISPARITY_SUFFIXES),
    "preview": ("picture", PREVIEW_SUFFIXES),
    "confidence": ("confidence", (".pfm", ".npy", *TIFF_SUFFIXES)),
    "status": ("status", (".png", ".npy", *TIFF_SUFFIXES)),
    "right_out": ("disparity", DISPARITY_SUFFIXES),
    "cost_volume": ("cost volume", (".npz", ".npy")),
    "depth": ("depth", (*TIFF_SUFFIXES, ".pfm", ".npy", ".png")),
    "depth_uncertainty": ("uncertainty", (*TIFF_SUFFIXES, ".pfm", ".npy")),
    "cloud": ("point cloud", CLOUD_SUFFIXES),
    "rectified_left": ("lossless image", (".png", *TIFF_SUFFIXES)),
    "rectified_right": ("lossless image", (".png", *TIFF_SUFFIXES)),
}
"""By option: what messages call its formats, and their extensions. A folder gets the first."""

_MOST_MILLIMETRES = 2**16 - 1
NO_UNCERTAINTY = (
    "--depth-uncertainty needs a method that estimates it, and this one does not. "
    "Use the method learned with its default weights, or write --confidence."
)
_USUAL_UNCERTAINTY = 0.5  # Pixels of disparity, for a method that gives none.
_IMAGE_DESCRIPTION = 270  # A TIFF tag.
_MOST_SAMPLES = 100_000  # For the depths that are reported.
_MOST_STRAY_MATCHES = 0.005  # Of a map.
# A name with one of these is meant for a file, be its format written or not. "v1.2" is a folder.
_FILE_SUFFIXES = {
    *DISPARITY_SUFFIXES, *IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *CLOUD_SUFFIXES, *BAG_SUFFIXES,
    ".npz", ".h5", ".hdf5", ".mat", ".pt", ".pkl", ".exr", ".gif", ".csv", ".txt", ".json", ".bin",
    ".raw", ".las", ".laz", ".e57", ".xyz", ".obj", ".glb", ".stl", ".rrd", ".svo", ".zip", ".tar",
    ".gz",
}  # fmt: skip
_OTHER_PLACEHOLDER = re.compile(r"%\d*[ds](?![A-Za-z])|\{\w*(:\w*)?\}|\*")


def check_paths(paths: Mapping[str, Path], inputs: Iterable[Path | None]) -> None:
    for name, path in paths.items():
        kind, suffixes = OUTPUTS[name]
        check_suffix(path, suffixes, kind)
    check_outputs(paths.values(), inputs)


class OutputPatterns:
    """Where the files of a sequence's frames go."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        """Each path is a folder, or holds `NAME`; but the preview may be one video."""
        paths, self.video = dict(paths), None
        if (preview := paths.get("preview")) and _is_video(preview):
            self.video = paths.pop("preview")
        self.patterns = {output: _as_pattern(output, path) for output, path in paths.items()}

    @property
    def folder(self) -> Path:
        """The one that holds all files of the first output."""
        first = next(iter(self.patterns.values()))
        return next(folder for folder in first.parents if NAME not in str(folder))

    def paths(self, name: str) -> dict[str, Path]:
        return {output: for_frame(pattern, name) for output, pattern in self.patterns.items()}

    def check(self, inputs: Inputs, frames: Frames, others: Iterable[Path | None]) -> None:
        """Refuse, before any is written, files that would replace others or become frames."""
        names = frames.known_names
        masks = {for_frame(mask, name) for mask in inputs.masks if mask for name in names}
        check_paths(self.paths(names[0]), inputs=())
        if self.video:
            check_suffix(self.video, WRITTEN_VIDEOS, "writable video")
            check_writable(self.video)
        for path in self.paths(names[0]).values():
            is_image = path.suffix.lower() in IMAGE_SUFFIXES
            if is_image and resolved(path.parent) in map(resolved, inputs.sources):
                raise InputError(f"{path} would lie among the frames. Name another folder.")
        outputs = [path for name in names for path in self.paths(name).values()]
        check_distinct(filter(None, [*outputs, self.video]), [*frames.files, *masks, *others])


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and NAME not in str(path) and not path.is_dir()


def _as_pattern(output: str, path: Path) -> Path:
    if NAME in str(path):
        return path
    known = next(folder for folder in (path, *path.parents) if exists(folder))
    if _OTHER_PLACEHOLDER.search(rest := str(path.relative_to(known))):
        pattern = known / _OTHER_PLACEHOLDER.sub(NAME, rest)
        raise InputError(f"{path}: a frame's files are named by {NAME}. Give '{pattern}'.")
    _, (usual, *_) = OUTPUTS[output]
    if path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir():
        raise InputError(
            f"{path} names one file, but a sequence gives one for each frame. Name a folder, or a "
            f"pattern such as '{path.with_suffix('') / (NAME + usual)}'."
        )
    return path / (NAME + usual)


@dataclass
class FrameOutputs:
    """What can be written of one frame. A cloud or preview is made only when asked for."""

    frame: "DepthFrame"
    geometry: GeometryOptions
    preview_scale: Limits | None
    matching_scale: float
    title: str

    def __post_init__(self) -> None:
        camera, self._result = self.frame.calibration, self.frame.result
        self.camera = camera if camera and camera.unit else None
        self._unit = str(camera and camera.unit)
        if self.camera and self.geometry.drops_doubtful:
            self.depth = self.frame.cloud_depth(**self.geometry.for_cloud)
        elif self.camera:
            self.depth = self.frame.depth

    def encode(self, name: str, path: Path, georeference: list[Any]) -> bytes:
        """The content of the file for that one of `OUTPUTS`."""
        suffix = path.suffix.lower()
        if name == "cloud":
            return encode_cloud(path, self._cloud(has_uncertainty=suffix == ".html"))
        values = self._array(name)
        if suffix == ".npz":
            return encode_npz(cost_volume=values, disparities=np.array(self._result.disparities))
        if suffix in TIFF_SUFFIXES:
            if self._unit == "steps" and name.startswith("depth"):
                georeference = [(_IMAGE_DESCRIPTION, "s", 0, f"unit: {UNIT_NAMES['steps']}")]
            return encode_tiff(values, georeference)
        if suffix in (".pfm", ".npy"):
            return encode_map(path, values)
        if name in ("out", "right_out"):
            return encode_map(path, self._for_kitti_png(values, path))
        return encode_image(suffix, _millimetres(values) if name == "depth" else values)

    def _array(self, name: str) -> Any:
        match name:
            case "out":
                return self._result.disparity
            case "right_out":
                return self._result.right_disparity
            case "preview":
                return self.preview()
            case "depth":
                return self.depth
            case "depth_uncertainty" if self._result.uncertainty is None:
                raise click.UsageError(NO_UNCERTAINTY)  # A user's network shows it only now.
            case "depth_uncertainty":
                sigma = self.frame.depth_uncertainty
                return np.where(np.isfinite(self.depth), sigma, np.float32(np.nan))
            case "rectified_left" | "rectified_right":
                return getattr(self.frame, name.removeprefix("rectified_"))
        return getattr(self._result, name)

    def _for_kitti_png(self, disparity: np.ndarray, path: Path) -> np.ndarray:
        """Guesses and stray matches that the format cannot hold become unknown. A scene may not."""
        if not (count := np.count_nonzero(misfits := exceeds_kitti_png(disparity))):
            return disparity
        result = self._result  # The right view has no status, so the left one speaks for it.
        of_left = misfits if disparity is result.disparity else exceeds_kitti_png(result.disparity)
        measured = np.count_nonzero(result.status[of_left] == Status.OK.value)
        if measured < _MOST_STRAY_MATCHES * disparity.size and count < disparity.size / 2:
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

    def _cloud(self, has_uncertainty: bool) -> Cloud:
        points, colours = self.frame.cloud(**self.geometry.for_cloud)
        if len(points):
            _log.info(
                f"Cloud: {len(points):,} points, {len(points) / self._result.status.size * 100:.0f}"
                f" % of pixels; {UNIT_NAMES[self._unit]}, x right, y down, z ahead."
            )
        else:
            _log.warning("The cloud is empty. Check the pair, or loosen the cloud's options.")
        cloud = Cloud(points, colours, self._unit, title=self.title)
        if not (has_uncertainty and self.camera):
            return cloud
        depth, pixels = self.frame.cloud_depth(**self.geometry.for_cloud), self._result.uncertainty
        if pixels is None:
            pixels = _USUAL_UNCERTAINTY / self.matching_scale
        focal_times_baseline = self.camera.depth_at(1 - self.camera.doffs)
        return cloud._replace(
            uncertainty=self.camera.depth_uncertainty(depth, pixels)[np.isfinite(depth)],
            inverse_depth_uncertainty=self.camera.doffs_uncertainty / focal_times_baseline,
        )

    def preview(self) -> np.ndarray:
        """The colours follow the disparity, whatever the scale's unit."""
        disparity, is_guessed = self._result.disparity, self._result.status != Status.OK.value
        if self.camera and self.geometry.drops_doubtful:
            disparity = np.where(np.isnan(self.depth), np.nan, disparity)
        return draw_preview(disparity, self.preview_scale, self.camera, is_guessed)

    def report_depth(self) -> None:
        """Figures by which a wrong camera or unit shows at a glance."""
        if not self.camera:
            return
        known = self.depth[np.isfinite(self.depth)]
        if known.size == 0:
            if not (self._result.status >= Status.NO_DATA.value).all():  # Else a fault says why.
                _log.warning("No pixel has a depth. Check the views' order, and the calibration.")
            return
        near, median, far = np.percentile(known[:: 1 + known.size // _MOST_SAMPLES], (1, 50, 99))
        unit = self._unit
        _log.info(
            f"Depth: {near:.3g} to {far:.3g} {unit} for 98 % of pixels, median {median:.3g} {unit}."
        )


def _millimetres(depth: np.ndarray) -> np.ndarray:
    millimetres = np.rint(depth * 1000.0)
    if too_far := np.count_nonzero(millimetres > _MOST_MILLIMETRES):
        _log.info(f"A PNG holds depths up to 65.535 m, so {too_far:,} farther pixels are 0 in it.")
    fits = (millimetres > 0) & (millimetres <= _MOST_MILLIMETRES)
    return np.where(fits, millimetres, 0).astype(np.uint16)
