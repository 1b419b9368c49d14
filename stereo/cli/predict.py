"""`stereo predict`: its options, what it does for each pair, and the run for a single one."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereo.cli.console import echo
from stereo.cli.geometry_options import GeometryOptions, focal_in_exif, geometry_options
from stereo.cli.input_options import InputCommand, input_options, take_inputs
from stereo.cli.options import (
    PATH,
    heading,
    matcher_options,
    network_files,
    pair_options,
    pair_range_options,
)
from stereo.cli.scoring import refuse_options
from stereo.errors import InputError
from stereo.io.files import NETS

# What needs NumPy or torch is imported where it is used, so that `--help` does not wait for it.
if TYPE_CHECKING:
    import numpy as np

    from stereo.cli.outputs import FrameOutputs
    from stereo.cli.window import Window
    from stereo.pipeline import DepthFrame, Pipeline
    from stereo.sequences.frames import Frame
    from stereo.sequences.inputs import Inputs, Views

_log = logging.getLogger(__name__)

_PIXELS_FOR_A_PAGE = 1_500_000


def _check_scale(_context: click.Context, _option: click.Parameter, scale: Any) -> Any:
    if scale and not (scale[0] < scale[1] and math.isfinite(scale[1] - scale[0])):
        raise click.BadParameter("give two finite numbers, the smaller first.")
    return scale


@click.command("predict", cls=InputCommand)
@input_options
@heading("Output")
@click.option(
    "--out",
    type=PATH,
    help="The disparity, x_left - x_right in pixels: .pfm, .png (KITTI's 16 bits), .npy or .tif.  "
    "[default for one pair, if no output is named: LEFT-disparity.pfm and LEFT-preview.png]",
)
@click.option(
    "--preview",
    type=PATH,
    help="A colour picture of the disparity, pale where it is guessed, above a scale of pixels or "
    "metres: .png or .jpg. For a sequence also one video: .mp4, .mov, .mkv or .avi.",
)
@click.option(
    "--preview-scale",
    type=(float, float),
    metavar="FAR NEAR",
    callback=_check_scale,
    help="The disparities at the ends of that scale.",
)
@click.option(
    "--show", is_flag=True, help="Show the image, the depth and the rate in a window. Q closes it."
)
@click.option("--confidence", type=PATH, help="The confidence, from 0 to 1: .pfm, .npy or .tif.")
@click.option(
    "--status",
    type=PATH,
    help="For each pixel 0 (OK), 1 (occluded), 2 (mismatched), 3 (out of frame), 4 (no data) or "
    "5 (too near): .png, .npy or .tif.",
)
@click.option("--right-out", type=PATH, help="The right view's disparity, in the formats of --out.")
@click.option(
    "--cost-volume", type=PATH, help="The costs (H, W, D): .npy, or .npz with their disparities."
)
@click.option("--rectified-left", type=PATH, help="The left image as matched: .png or .tif.")
@click.option("--rectified-right", type=PATH, help="The right image as matched.")
@geometry_options
@heading("Method")
@matcher_options
@heading("Range and checks")
@pair_range_options
@pair_options
@click.option(
    "--recheck",
    type=click.IntRange(min=1),
    metavar="N",
    help="In a sequence, also examine every Nth pair as `stereo check` does.",
)
@click.pass_context
def command(
    context: click.Context, /, recheck: int | None, preview_scale: Any, show: bool, **options: Any
) -> None:
    """Compute disparity, depth and point clouds.

    The images must be rectified, or come with --calib or --self-rectify. Depth and clouds need a
    calibration, which a bag may hold itself, or photographs whose focal length is known.

    Folders, globs, videos, bags and live cameras are sequences. Each output is then a folder, or a
    path with {name} in it, whose ending picks the format. Run the same command again to resume.
    Of live cameras the newest frame is matched, until Ctrl-C.

    \b
    Examples:
      stereo predict --left left.png --right right.png --out disparity.pfm
      stereo predict --left a.jpg --right b.jpg --self-rectify --baseline 12cm --cloud scene.html
      stereo predict --left left.png --right right.png --calib calib.txt --cloud cloud.ply
      stereo predict --left cam0 --right cam1 --out 'maps/{name}.png' --preview pictures
      stereo predict --bag run.mcap --depth depth --drop-doubtful
      stereo predict --side-by-side /dev/video0 --calib rig.yaml --show
    """
    from stereo import distributed
    from stereo.cli.outputs import OUTPUTS
    from stereo.cli.predict_sequence import predict_sequence
    from stereo.cli.window import Window

    inputs = take_inputs(options)
    paths = {name: path for name in OUTPUTS if (path := options.pop(name)) is not None}
    asked = [*paths, "show"] if show else [*paths]
    geometry = GeometryOptions.take(options, asked, has_bag=inputs.topics is not None)
    options["right_view"] = "right_out" in paths
    options["cost_volume"] = "cost_volume" in paths
    is_many = inputs.is_sequence
    if not is_many:
        refuse_options(["recheck"], "needs a sequence: folders, globs, videos, a bag or a camera")
    if "preview" not in paths and not show and (is_many or paths):
        refuse_options(["preview_scale"], "needs --preview")

    with distributed.process_group(options["device"]) as device:
        options["device"] = device
        window = context.with_resource(Window()) if show and distributed.rank() == 0 else None
        # A global disparity network is tied to the input's size.
        is_default = context.get_parameter_source("scale") is click.core.ParameterSource.DEFAULT
        is_scale_open = is_default and not options["gdn"]
        prediction = Prediction(
            inputs, paths, geometry, preview_scale, options, window, is_scale_open
        )
        if is_many:
            predict_sequence(prediction, recheck)
        elif distributed.rank() == 0:
            _predict_pair(prediction)


@dataclass
class Prediction:
    """What the command was asked for, be it for one pair or for each frame."""

    inputs: "Inputs"
    paths: dict[str, Path]
    geometry: GeometryOptions
    preview_scale: tuple[float, float] | None
    matcher_options: dict[str, Any]
    window: "Window | None"
    is_scale_open: bool
    """Whether the size at which pairs are matched is ours to choose."""
    camera_digest: str = ""
    """All of the camera that the frames' maps depend on."""
    _focal_in_exif: float | None = None

    @property
    def files(self) -> list[Path | None]:
        """Those that all frames need. No output may replace them."""
        return [*network_files(self.matcher_options), *self.geometry.files]

    def pipeline(self, frame: "Frame", views: "Views") -> "Pipeline":
        """For frames like this one."""
        geometry, options = self.geometry, self.matcher_options
        calibration = camera = geometry.calibration(views[0], self.inputs.bag, frame)
        # Recordings are read ahead, shared and resumed, so their frames come in any order.
        follows = bool(self.inputs.cameras)
        if rectifier := geometry.self_rectifier(calibration, options["vertical"], follows):
            camera = rectifier.calibration_for(*views)
            if camera.unit and not geometry.files and "focal" not in geometry.for_camera:
                self._focal_in_exif = focal_in_exif(frame.files)
        self.camera_digest = repr([camera, [warp.view for warp in camera.warps] if camera else []])
        is_depth_png = (depth := self.paths.get("depth")) and depth.suffix.lower() == ".png"
        if is_depth_png and camera and camera.unit == "steps":
            raise InputError(f"{depth} would hold millimetres. Give --baseline, or write .tif.")

        if self._wants_only_a_page():
            pixels = views[0].shape[0] * views[0].shape[1]
            options["scale"] = min(round(math.sqrt(_PIXELS_FOR_A_PAGE / pixels), 2), 1.0)
            if options["scale"] < 1:
                _log.info(
                    f"A page holds too few points to need more than --scale {options['scale']}."
                )

        # Only now, so that a mistyped name is reported without waiting for torch.
        from stereo.matcher import Matcher
        from stereo.pipeline import Pipeline

        matcher = Matcher(**options)
        return Pipeline(
            calibration, matcher, self_rectify=rectifier or False, min_depth=geometry.min_depth
        )

    def encode(
        self, paths: Mapping[str, Path], frame: "DepthFrame", sources: tuple[Path, ...]
    ) -> dict[Path, bytes]:
        """The content of each file, for a frame that was read from `sources`."""
        from stereo.io.tiff import read_georeference

        if "depth_uncertainty" in paths and frame.result.uncertainty is None:
            raise click.UsageError(
                "--depth-uncertainty needs a method that estimates it, and this one does not. Give "
                f"--weights {NETS / 'learned-next.safetensors'}, or write --confidence."
            )
        if self._focal_in_exif and self.inputs.is_sequence:
            focal = focal_in_exif(sources) or self._focal_in_exif
            if not math.isclose(focal, self._focal_in_exif, rel_tol=0.01):
                raise InputError(
                    f"By its EXIF, the focal length is {focal:.0f} px, but the first pair's is "
                    f"{self._focal_in_exif:.0f} px. Match this pair on its own."
                )
        outputs = self._outputs(frame, title=" and ".join(source.name for source in sources))
        outputs.report_depth()
        is_on_inputs_grid = len(sources) == 2 and not (
            frame.calibration and frame.calibration.warps
        )
        contents = {}
        for name, path in paths.items():
            georeference = []
            if is_on_inputs_grid and path.suffix.lower() in (".tif", ".tiff"):
                georeference = read_georeference(sources["right" in name], self.inputs.options)
            contents[path] = outputs.encode(name, path, georeference)
        return contents

    def preview(self, frame: "DepthFrame") -> "np.ndarray":
        return self._outputs(frame).preview

    def show(self, frame: "DepthFrame") -> None:
        """In the window, if there is one."""
        from stereo.io.images import as_8_bit_rgb

        if self.window:
            self.window.show(as_8_bit_rgb(frame.left), self.preview(frame))

    def describe(self, pipeline: "Pipeline") -> str:
        from stereo.runtime.devices import describe

        device = describe(pipeline.matcher.device)
        return f"Matched with {pipeline.matcher.runner.model.method} on {device}"

    def _wants_only_a_page(self) -> bool:
        suffixes = [path.suffix.lower() for name, path in self.paths.items() if name != "preview"]
        return suffixes == [".html"] and self.is_scale_open

    def _outputs(self, frame: "DepthFrame", title: str = "") -> "FrameOutputs":
        from stereo.cli.outputs import FrameOutputs

        scale = self.matcher_options["scale"]
        return FrameOutputs(frame, self.geometry, self.preview_scale, scale, title)


def _predict_pair(prediction: Prediction) -> None:
    """All files are written, or none."""
    from stereo.cli.outputs import check_paths
    from stereo.io.files import exists, read_bytes, unused_names, write_files
    from stereo.sequences.inputs import for_frame

    inputs, frame = prediction.inputs, prediction.inputs.single_frame()
    paths = {output: for_frame(path, frame.name) for output, path in prediction.paths.items()}
    if not paths and not prediction.window:
        names = unused_names(frame.name, "-disparity.pfm", "-preview.png")
        paths = {"out": names[0], "preview": names[1]}
    # A missing input may be a mistyped folder, and then the outputs' names are not at fault.
    for path in frame.files:
        if not exists(path):
            read_bytes(path)  # Raises, with the reason.
    check_paths(paths, inputs=[*inputs.files(frame), *prediction.files])
    left, right = inputs.views(frame)
    pipeline = prediction.pipeline(frame, (left, right))
    matched = pipeline(left, right)
    write_files(prediction.encode(paths, matched, frame.files))
    echo(prediction.describe(pipeline) + ".", err=True)
    for path in paths.values():
        echo(f"Wrote {path}", err=True)
    prediction.show(matched)
    if prediction.window:
        prediction.window.wait()
