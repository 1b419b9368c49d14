"""`stereo predict`: its options. `prediction.py` does the work."""

import math
from typing import Any

import click

from stereo.cli.input_options import InputCommand, camera_options, input_options
from stereo.cli.options import (
    heading,
    length_option,
    matcher_options,
    pair_options,
    pair_range_options,
    path_option,
)
from stereo.cli.scoring import is_given, refuse_options


def _check_scale(_context: click.Context, _option: click.Parameter, scale: Any) -> Any:
    if scale and not (scale[0] < scale[1] and math.isfinite(scale[1] - scale[0])):
        raise click.BadParameter("give two finite numbers, the smaller first.")
    return scale


@click.command("predict", cls=InputCommand)
@input_options
@heading("Output")
@path_option(
    "--out",
    help="The disparity, x_left - x_right in pixels: .pfm, .png (KITTI's 16 bits), .npy or .tif.  "
    "[default for one pair, if no output is named: LEFT-disparity.pfm and LEFT-preview.png]",
)
@path_option(
    "--preview",
    help="A colour picture of the disparity, pale where it is guessed, above a scale of pixels or "
    "metres: .png or .jpg. For a sequence also one video: .mp4, .mov, .mkv or .avi.",
)
@click.option(
    "--preview-scale",
    type=(float, float),
    metavar="FAR NEAR",
    callback=_check_scale,
    help="The disparities at the ends of the preview's scale.",
)
@click.option(
    "--show", is_flag=True, help="Show the image, the depth and the rate in a window. Q closes it."
)
@path_option("--confidence", help="The confidence, from 0 to 1: .pfm, .npy or .tif.")
@path_option(
    "--status",
    help="For each pixel 0 (OK), 1 (occluded), 2 (mismatched), 3 (out of frame), 4 (no data) or "
    "5 (too near): .png, .npy or .tif.",
)
@path_option("--right-out", help="The right view's disparity, in the formats of --out.")
@path_option(
    "--cost-volume",
    help="The cost of each disparity, (H, W, D): .npy, or .npz with the disparities.",
)
@path_option("--rectified-left", help="The left image as matched: .png or .tif.")
@path_option("--rectified-right", help="The right image as matched.")
@heading("Depth and clouds")
@path_option(
    "--depth",
    help="The depth: metres in .tif, .pfm or .npy, or millimetres in a 16-bit .png, where 0 is "
    "unknown. It is dense, unless you add --drop-doubtful.",
)
@path_option(
    "--depth-uncertainty",
    help="One standard deviation of the depth, in metres: .tif, .pfm or .npy. Only the method "
    "learned estimates it.",
)
@path_option(
    "--cloud",
    help="A coloured point cloud in metres, with x right, y down and z ahead: .ply or .pcd, or "
    ".html for a page in which to look and measure. It leaves out doubtful pixels: occluded, "
    "mismatched, blank and flying ones, and specks.",
)
@click.option(
    "--drop-doubtful", is_flag=True, help="Leave out of the depth what a cloud leaves out."
)
@click.option("--keep-doubtful", is_flag=True, help="Keep the doubtful pixels in the cloud.")
@click.option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    metavar="FRACTION",
    help="Leave less confident pixels out of the cloud and, with --drop-doubtful, the depth.",
)
@length_option("--max-depth", help="The same for pixels that are farther than this, such as 20m.")
@length_option(
    "--min-depth",
    help="Search no nearer than this, such as 0.3m, to save time. Nearer pixels get the status "
    "5 and a depth of -inf.  [default: where the disparity is a third of the width]",
)
@camera_options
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
    from stereo.cli.inputs import GeometryOptions, take_inputs
    from stereo.cli.outputs import OUTPUTS
    from stereo.cli.prediction import Prediction, predict_pair, predict_sequence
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
        has_scale = is_given("scale")
        prediction = Prediction(inputs, paths, geometry, preview_scale, options, window, has_scale)
        if is_many:
            predict_sequence(prediction, recheck)
        elif distributed.rank() == 0:
            predict_pair(prediction)
