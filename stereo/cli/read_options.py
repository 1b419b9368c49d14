"""The options that say how input files are read."""

import math
from typing import Any

import click

from stereo._utils.spelling import flag
from stereo.cli.geometry_options import GeometryOptions, parse_length
from stereo.cli.options import PATH, combined
from stereo.geometry import METRES_PER
from stereo.io.options import ReadOptions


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
    click.option(
        "--calib",
        type=PATH,
        multiple=True,
        help="With --truth-depth: the calibration. Raw images and their depth are then rectified.",
    ),
    click.option(
        "--calib-unit", type=click.Choice(list(METRES_PER)), help="The unit of its lengths."
    ),
    click.option("--rectified", is_flag=True, help="Images and depth are rectified already."),
    click.option("--focal", type=float, help="Instead of --calib: the focal length in pixels."),
    click.option(
        "--baseline", metavar="LENGTH", callback=parse_length, help="With --focal, such as 120mm."
    ),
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
