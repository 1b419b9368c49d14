"""The options that say where the two views are, and how images and truth are read."""

import math
import re
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from stereo._utils.spelling import exchanging_by, flag
from stereo.cli.geometry_options import GeometryOptions
from stereo.cli.options import PATH, SectionedCommand, combined, heading, length_option, path_option
from stereo.geometry import METRES_PER
from stereo.io.files import ReadOptions

if TYPE_CHECKING:
    from stereo.sequences.inputs import Inputs
    from stereo.sequences.live import Camera

# Kept as text, since it may also be a URL or a bag's topic.
_SOURCE = click.Path(readable=False)
_FORMS = (("left", "right"), ("side_by_side",), ("top_bottom",))
_GIVE_INPUTS = "Give --left and --right, or --side-by-side, or --top-bottom, or --bag."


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
            if not any(ctx.params.get(name) for name in (*chain(*_FORMS), "bag")):
                remedy = _GIVE_INPUTS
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


def take_inputs(options: dict[str, Any]) -> "Inputs":
    """Remove them from a command's `options`, and refuse what does not go together."""
    from stereo.sequences.inputs import Inputs

    sources: dict[str, str] = {
        name: text for form in _FORMS for name in form if (text := options.pop(name)) is not None
    }
    bag = options.pop("bag")
    if tuple(sources) not in _FORMS and (sources or not bag):
        raise click.UsageError(_GIVE_INPUTS)
    layout = next(iter(sources)).replace("_", "-") if len(sources) == 1 else None
    if (right_first := options.pop("right_first")) and not layout:
        raise click.UsageError("--right-first needs --side-by-side or --top-bottom.")
    if layout:
        remedy = "Leave out --right-first" if right_first else "Add --right-first"
        click.get_current_context().with_resource(exchanging_by(remedy))
    tolerance = options.pop("sync_tolerance")
    inputs = Inputs(
        **_places(list(sources.values()), bag, _take_cameras(options, sources.values(), layout)),
        layout=layout,
        right_first=right_first,
        masks=(options.pop("left_mask"), options.pop("right_mask")),
        options=take_read_options(options),
        bayer=options.pop("bayer"),
        tolerance=math.inf if tolerance is None else tolerance,
    )
    if tolerance is not None and (layout or not inputs.is_sequence):
        raise click.UsageError("--sync-tolerance needs a sequence from each of two cameras.")
    return inputs


def _take_cameras(
    options: dict[str, Any], sources: Iterable[str], layout: str | None
) -> tuple["Camera", ...]:
    """Those of the sources that are live."""
    from stereo.geometry.reading import calibrated_size
    from stereo.sequences.live import Camera, Capture, camera_address

    asked = {name: options.pop(f"capture_{name}") for name in ("size", "rate", "format")}
    cameras = [Camera(address) for address in map(camera_address, sources) if address]
    if not (cameras and all(camera.is_device for camera in cameras)):
        if name := next(filter(asked.get, asked), None):
            raise click.UsageError(f"--capture-{name} needs a device, such as /dev/video0.")
        return tuple(cameras)
    if size := calibrated_size(options.get("calib", ()), options.get("cameras")):
        size = size[0] * (1 + (layout == "side-by-side")), size[1] * (1 + (layout == "top-bottom"))
    capture = Capture(asked["size"], asked["rate"], asked["format"], calibrated_size=size)
    return tuple(Camera(camera.address, capture) for camera in cameras)


def _places(sources: list[str], bag: str | None, cameras: tuple["Camera", ...]) -> dict[str, Any]:
    """Those fields of `Inputs` that say where the images are."""
    from stereo.io.files import exists
    from stereo.sequences.bags import BAG_SUFFIXES
    from stereo.sequences.live import camera_address

    if cameras:
        if bag or len(set(cameras)) < len(sources):
            raise click.UsageError(
                f"{cameras[0]} is live. Give a second camera beside it, or this one alone as "
                "--side-by-side or --top-bottom."
            )
        return {"sources": (), "cameras": cameras}
    if bag:
        if camera_address(bag) and not bag.isdigit():
            raise click.UsageError(
                "--bag takes a file or a folder. Give a camera as --side-by-side."
            )
        return {"sources": (PATH.convert(bag, None, None),), "topics": tuple(sources)}
    paths = tuple(PATH.convert(source, None, None) for source in sources)
    for path in paths:
        glob, numbers = re.subn(r"%\d*d(?![A-Za-z])", "*", path.name)
        if numbers and not exists(path):
            raise click.UsageError(f"Name a sequence by a glob: '{path.with_name(glob)}'.")
        if path.suffix in BAG_SUFFIXES:
            raise click.UsageError(f"{path} is a bag. Give it as --bag.")
    return {"sources": paths}
