"""The options that say where the two views are."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereo.cli.options import PATH, combined

if TYPE_CHECKING:
    from stereo.sequences.inputs import Inputs

input_options = combined(
    click.option("--left", type=PATH, help="The left image: rectified, or raw with --calib."),
    click.option("--right", type=PATH, help="The right image."),
    click.option(
        "--side-by-side", type=PATH, help="Instead of --left and --right: both views, left first."
    ),
    click.option("--top-bottom", type=PATH, help="The same, with the left view above the right."),
    click.option(
        "--right-first", is_flag=True, help="The right view is the first half of such a frame."
    ),
    click.option(
        "--left-mask", type=PATH, help="An image that is black where the view has no data."
    ),
    click.option("--right-mask", type=PATH, help="The same for the right view."),
)
_FORMS = (("left", "right"), ("side_by_side",), ("top_bottom",))


def take_inputs(options: dict[str, Any]) -> "Inputs":
    """Remove them from a command's `options`, and refuse what does not go together."""
    from stereo.sequences.inputs import Inputs

    sources: dict[str, Path] = {
        name: path for form in _FORMS for name in form if (path := options.pop(name)) is not None
    }
    if tuple(sources) not in _FORMS:
        raise click.UsageError("Give --left and --right, or --side-by-side, or --top-bottom.")
    layout = None if "left" in sources else next(iter(sources)).replace("_", "-")
    if (right_first := options.pop("right_first")) and not layout:
        raise click.UsageError("--right-first needs --side-by-side or --top-bottom.")
    masks = options.pop("left_mask"), options.pop("right_mask")
    return Inputs(tuple(sources.values()), layout, right_first, masks)
