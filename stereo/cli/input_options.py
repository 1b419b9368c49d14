"""The options that say where the views are, which camera took them, and how files are read."""

import math
import re
from itertools import chain
from typing import Any

import click

from stereo._utils.spelling import flag
from stereo.cli.options import SectionedCommand, combined, heading, length_option, path_option
from stereo.geometry import LENSES, METRES_PER
from stereo.io.files import ReadOptions

# Kept as text, since it may also be a URL or a bag's topic.
_SOURCE = click.Path(readable=False)
FORMS = (("left", "right"), ("side_by_side",), ("top_bottom",))
GIVE_INPUTS = "Give --left and --right, or --side-by-side, or --top-bottom, or --bag."


def _check_scale(_context: click.Context, _option: click.Parameter, scale: float | None) -> Any:
    if scale is not None and not 1e-9 < abs(scale) < math.inf:
        raise click.BadParameter("give a finite number other than 0, such as 32 or -1.")
    return scale


image_options = combined(
    click.option(
        "--nodata",
        type=float,
        metavar="VALUE",
        help="The stored value that marks pixels without data, where no GDAL_NODATA tag says so.",
    ),
    click.option(
        "--ignore-orientation",
        is_flag=True,
        help="Take images as they are stored, whatever their EXIF orientation.",
    ),
)
truth_scale_option = click.option(
    "--truth-scale",
    type=float,
    metavar="FACTOR",
    callback=_check_scale,
    help="What the truth's files hold for one pixel, or for one metre of depth; -1 "
    "if they are negative.  [default: 1; in a PNG 256, or 1000 for depth]",
)
truth_options = combined(
    truth_scale_option,
    click.option(
        "--truth-depth",
        is_flag=True,
        help="The truth's files hold the left image's depth, as from a lidar or a depth camera.",
    ),
    path_option(
        "--calib",
        multiple=True,
        help="With --truth-depth: the calibration. Raw images and their depth are then rectified.",
    ),
    click.option(
        "--calib-unit", type=click.Choice(list(METRES_PER)), help="The unit of its lengths."
    ),
    click.option("--rectified", is_flag=True, help="Images and depth are rectified already."),
    click.option("--focal", type=float, help="Instead of --calib: the focal length in pixels."),
    length_option("--baseline", help="With --focal, such as 120mm."),
    image_options,
)


def take_read_options(options: dict[str, Any]) -> ReadOptions:
    """Remove them from a command's `options`."""
    if "truth_depth" in options:
        options["truth_depth"] = _take_depth_truth(options)
    return ReadOptions(
        **{name: options.pop(name) for name in ReadOptions._fields if name in options}
    )


def _take_depth_truth(options: dict[str, Any]) -> Any:
    from stereo.cli.inputs import GeometryOptions
    from stereo.datasets.truth import DepthTruth

    names = "calib", "calib_unit", "rectified", "focal", "baseline"
    given = {name: options.pop(name) for name in names}
    if not options["truth_depth"]:
        if name := next(filter(given.get, names), None):
            raise click.UsageError(f"{flag(name)} needs --truth-depth.")
        return None
    if not given["calib"] and given["focal"] is None:
        raise click.UsageError("--truth-depth needs --calib, or --focal and --baseline.")
    camera: Any = GeometryOptions.take(given | {"self_rectify": False}, outputs=()).calibration
    return DepthTruth(camera)


def _parse_duration(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if not (duration := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(m?s)\s*", text)):
        raise click.BadParameter(f"give a time with its unit, such as 5ms or 0.1s, not {text!r}.")
    return float(duration[1]) / (1000 if duration[2] == "ms" else 1)


class InputCommand(SectionedCommand):
    """Takes these options, and says what a stray word among them may be."""

    allow_extra_args = True

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.args:
            remedy = "Put a glob, or a path with blanks, in quotes."
            if not any(ctx.params.get(name) for name in (*chain(*FORMS), "bag")):
                remedy = GIVE_INPUTS
            word = re.sub(".*@", "...@", ctx.args[0])  # A blank may have split a URL's password.
            ctx.fail(f"{word} follows no option. {remedy}")
        return super().invoke(ctx)


input_options = combined(
    heading("Input"),
    click.option(
        "--left",
        type=_SOURCE,
        help="The left camera's image; or its folder, glob in quotes, video, device such as "
        "/dev/video0 or 0, or URL such as rtsp://HOST/PATH. Frames pair by name or by time stamp.",
    ),
    click.option("--right", type=_SOURCE, help="The same for the right camera."),
    click.option(
        "--side-by-side",
        type=_SOURCE,
        help="Instead of --left and --right: both views in one frame, left first; or an .mpo.",
    ),
    click.option(
        "--top-bottom", type=_SOURCE, help="The same, with the left view above the right."
    ),
    click.option(
        "--right-first", is_flag=True, help="The right view is the first half of such a frame."
    ),
    click.option(
        "--bag",
        type=_SOURCE,
        help="A ROS bag: .bag, .db3, .mcap or a folder. --left and --right then name its "
        "topics, if they are not found. It needs the extra `bags`, but no ROS.",
    ),
    click.option(
        "--sync-tolerance",
        metavar="TIME",
        callback=_parse_duration,
        help="How far apart a pair's stamps may be, such as 20ms.  "
        "[default: 3 ms for most pairs, half a frame for any]",
    ),
    click.option(
        "--capture-size",
        type=(click.IntRange(1, 2**16), click.IntRange(1, 2**16)),
        metavar="WIDTH HEIGHT",
        help="The size to ask of a device such as /dev/video0.  [default: that of --calib]",
    ),
    click.option(
        "--capture-rate",
        type=click.FloatRange(0.1, 10_000),
        metavar="FPS",
        help="The frames a second to ask of it.",
    ),
    click.option(
        "--capture-format",
        type=click.Choice(["MJPG", "YUYV", "UYVY", "NV12", "GREY"], case_sensitive=False),
        help="The pixel format to ask of it.  [default: mjpg, if it has that]",
    ),
    heading("Reading the images"),
    click.option(
        "--bayer",
        type=click.Choice(["rggb", "bggr", "gbrg", "grbg"], case_sensitive=False),
        help="The images are mosaics, whose first 2 x 2 pixels have these colours.",
    ),
    path_option("--left-mask", help="An image that is black where the view has no data."),
    path_option("--right-mask", help="The same for the right view."),
    image_options,
)
camera_options = combined(
    heading("Calibration"),
    path_option(
        "--calib",
        multiple=True,
        help="A calibration from `stereo calibrate`, OpenCV, ROS, Kalibr, Basalt, ORB-SLAM, a ZED, "
        "an OAK, EuRoC, KITTI or Middlebury; raw images are then rectified. Repeat it for two "
        "files, the left camera's first.",
    ),
    click.option(
        "--calib-unit",
        type=click.Choice(list(METRES_PER)),
        help="The unit of the calibration's lengths. OpenCV's files need it.",
    ),
    click.option(
        "--cameras",
        type=(int, int),
        metavar="LEFT RIGHT",
        help="The two cameras' numbers in a calibration that has more, or starts on the right.",
    ),
    click.option(
        "--lens",
        type=click.Choice(LENSES),
        help="The lens model, if the calibration leaves it open.",
    ),
    click.option(
        "--rectified",
        is_flag=True,
        help="The images are rectified already, though the calibration is for raw ones.",
    ),
    click.option("--resized", is_flag=True, help="Scale the calibration to resized images."),
    click.option(
        "--fov",
        type=float,
        metavar="DEGREES",
        help="The rectified views' horizontal field of view, to keep more of a wide lens.  "
        "[default: what keeps the resolution in the middle]",
    ),
    click.option(
        "--focal",
        type=float,
        help="Instead of --calib, for rectified images or --self-rectify: the focal length in "
        "pixels.  [default with --self-rectify: from EXIF]",
    ),
    length_option(
        "--baseline",
        help="With --focal or --self-rectify: the distance between the cameras, or the step "
        "between the photographs, such as 120mm or 0.12m.",
    ),
    click.option(
        "--principal-point",
        type=(float, float),
        metavar="CX CY",
        help="With --focal: the left view's, in pixels.  [default: the middle]",
    ),
    click.option(
        "--doffs", type=float, help="With --focal: the right cx minus the left cx.  [default: 0]"
    ),
    click.option(
        "--self-rectify",
        is_flag=True,
        help="Find the cameras' pose from the pair's own matches: for two photographs, the second "
        "taken after a step to the right, or with --calib for a rig that was knocked. Without "
        "--baseline or --calib, lengths are in units of that step.",
    ),
)
