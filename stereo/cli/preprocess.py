"""`stereo preprocess`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from stereo._utils.progress import tracked
from stereo.cli.console import echo, print_table
from stereo.cli.input_options import image_options, take_read_options, truth_scale_option
from stereo.cli.options import PATH, combined, device_option, path_option
from stereo.cli.scoring import resolution_option

_common_options = combined(
    click.argument("root", type=PATH),
    path_option("--out", required=True, help="The new or empty folder to write."),
    click.option(
        "--format",
        "output_format",
        type=click.Choice(["arrays", "mc-cnn"]),
        default="arrays",
        show_default=True,
        help="NumPy arrays with a manifest, for `stereo train`; or MC-CNN's .bin files.",
    ),
    click.option("--colour/--grey", "--color/--gray", help="The views' channels.  [default: grey]"),
    click.option(
        "--remove-saturated", is_flag=True, help="Do not train where the left view is white."
    ),
    click.option(
        "--hold-out",
        type=click.IntRange(min=0),
        metavar="N",
        help="How many pairs to keep for validation.  [default: a quarter, but at most 40]",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        default=42,
        show_default=True,
        help="Decides which pairs are held out.",
    ),
    truth_scale_option,
    image_options,
)


@click.group("preprocess")
def command() -> None:
    """Prepare a data set for training.

    Standardises the views, lists the pixels to train on and holds some pairs out.

    \b
    Example:
      stereo preprocess kitti data/kitti2015 --out prepared
    """


@command.command()
@_common_options
@device_option
def kitti(root: Path, out: Path, **options: Any) -> None:
    """Prepare KITTI 2012 or 2015.

    Pixels whose match is out of frame or occluded are left off the training list.

    \b
    Example:
      stereo preprocess kitti data/kitti2015 --out data.kitti2015 --format mc-cnn
    """
    _run(root, out, ("kitti2012", "kitti2015"), None, options)


@command.command()
@_common_options
@resolution_option
@click.option(
    "--halve-above",
    type=click.IntRange(min=2),
    default=1500,
    show_default=True,
    metavar="PIXELS",
    help="Halve the scenes that have a longer side, as MC-CNN does with those of 2014.",
)
def middlebury(root: Path, out: Path, resolution: str | None, **options: Any) -> None:
    """Prepare Middlebury 2001 to 2021, or MiddEval3.

    Pixels that the mask or the right view's truth marks as occluded are left off the list.

    \b
    Example:
      stereo preprocess middlebury data/middlebury --out prepared --colour
    """
    _run(root, out, ("middlebury", "middeval3"), resolution, options)


def _run(
    root: Path, out: Path, kinds: tuple[str, ...], resolution: str | None, options: dict[str, Any]
) -> None:
    from stereo.datasets import open_dataset

    dataset = open_dataset(root, resolution, kinds, take_read_options(options))

    # Only now, so that a wrong folder is reported without waiting for torch.
    from stereo.datasets.preprocessing import Options, preprocess

    progress = partial(tracked, title="Preprocessing")
    outcome = preprocess(dataset, out, Options(**options), progress)
    pairs = ", ".join(f"{count} {split}" for split, count in outcome.pairs.items())
    echo(f"Wrote {out}. Pairs: {pairs}.")
    print_table([["", "pixels"], *([step, f"{count:,}"] for step, count in outcome.pixels.items())])
