"""`stereo check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereo.cli.console import echo
from stereo.cli.input_options import InputCommand, camera_options, input_options
from stereo.cli.options import alignment_options, heading, pair_range_options, path_option

if TYPE_CHECKING:
    import numpy as np

    from stereo.inference.checks import Inspection

_LINES = 12
_YELLOW, _GREEN, _RED = (255, 220, 0), (0, 255, 0), (255, 40, 40)
_RADIUS = 6


@click.command("check", cls=InputCommand)
@input_options
@heading("Output")
@path_option(
    "--out",
    help="A picture of both views with their rows drawn: .png or .jpg.  "
    "[default: LEFT-rows.png, in the current folder]",
)
@heading("Range and alignment")
@pair_range_options
@alignment_options
@camera_options
@click.pass_context
def command(context: click.Context, /, out: Path | None, **options: Any) -> None:
    """Say what is wrong with a pair.

    It finds views that are not rectified, swapped or of differing scenes, and a range that misses
    the scene. The pair is seen as by `stereo predict` with the same options. The exit status is 1
    if anything is wrong. Of a sequence, the first frame is checked.

    \b
    Examples:
      stereo check --left left.png --right right.png
      stereo check --left raw0.png --right raw1.png --calib camchain.yaml --out rows.png
      stereo check --bag run.mcap
    """
    from stereo.cli.inputs import GeometryOptions, take_inputs
    from stereo.io.files import check_outputs, unused_names, write_files
    from stereo.io.images import encode_image
    from stereo.io.preview import check_preview_path

    inputs = take_inputs(options)
    geometry = GeometryOptions.take(options, {}, has_bag=inputs.topics is not None)
    if inputs.is_sequence:
        with inputs.opened() as frames:
            (frame, pair), files = inputs.first_readable(frames), frames.files
        echo(f"Checking frame {frame.name}.", err=True)
    else:
        frame, files = inputs.single_frame(), []
        pair = inputs.views(frame)
    out = out or unused_names(Path(frame.name).name, "-rows.png")[0]
    check_preview_path(out)
    check_outputs([out], [*files, *inputs.files(frame), *geometry.files])
    calibration = geometry.calibration(pair[0], inputs.bag, frame)
    rectifier = geometry.self_rectifier(calibration, options["vertical"])

    # Only now, so that a mistyped name is reported without waiting for torch.
    from stereo.matcher import Matcher
    from stereo.pipeline import Pipeline

    names = "disp_min", "disp_max", "vertical", "row_offset"
    matcher = Matcher(method="census", device="cpu", **{name: options[name] for name in names})
    pipeline = Pipeline(calibration, matcher, self_rectify=rectifier or False)
    (inspection,) = pipeline.matcher.inspect(*pipeline.rectify(*pair))
    write_files({out: encode_image(out.suffix.lower(), _picture(inspection))})

    for name, figure in inspection.figures().items():
        click.echo(f"{name:<13}{figure}")
    faults = inspection.faults().values()
    click.echo("\n".join(f"Fault: {fault}" for fault in faults) or "No fault found.")
    echo(f"Wrote {out}", err=True)
    context.exit(1 if faults else 0)


def _picture(inspection: "Inspection") -> "np.ndarray":
    """RGB: the views side by side, or one above the other if the rig is vertical.

    Each line runs through a circled point of the left view, and should meet its partner. The
    circles are red where it misses.
    """
    import numpy as np

    from stereo.io.opencv import cv2

    left, right = inspection.left, inspection.right
    points, factor = inspection.points, inspection.factor
    height, width = left.shape
    picture = np.dstack([np.hstack([_stretched(left), _stretched(right)])] * 3)
    bands = np.linspace(0, height, _LINES + 1)
    for band, middle in enumerate((bands[:-1] + bands[1:]) / 2):
        if points is None:
            picture[int(middle)] = _YELLOW
            continue
        # Points from all over the width, since a turned view is right in the middle.
        target = ((band * 5 % _LINES + 0.5) * width / _LINES, middle)
        index = np.abs((points.left / factor - target) * (1, 8)).sum(1).argmin()
        here, there = points.left[index], points.right[index]
        colour = _GREEN if abs(here[1] - there[1]) <= inspection.scatter_limit else _RED
        picture[int(here[1] / factor)] = _YELLOW
        for x, y in (here / factor, there / factor + (width, 0)):
            cv2.circle(picture, (int(x), int(y)), _RADIUS, colour, 2, cv2.LINE_AA)
    return picture.swapaxes(0, 1) if inspection.rig.alignment.vertical else picture


def _stretched(grey: "np.ndarray") -> "np.ndarray":
    import numpy as np

    known = grey[np.isfinite(grey)]
    if known.size == 0:
        return np.zeros(grey.shape, np.uint8)
    levels = np.interp(grey, np.percentile(known, (0.5, 99.5)), (0, 255))
    return np.nan_to_num(levels).astype(np.uint8)
