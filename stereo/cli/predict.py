"""`stereo predict`."""

from itertools import count
from pathlib import Path
from typing import Any

import click

from stereo.cli.geometry_options import GeometryOptions, geometry_options
from stereo.cli.options import PATH, matcher_options, pair_options


@click.command("predict")
@click.option(
    "--left", type=PATH, required=True, help="The left image: rectified, or raw with --calib."
)
@click.option("--right", type=PATH, required=True, help="The right image.")
@click.option(
    "--out",
    type=PATH,
    help="The disparity: .pfm, .png (KITTI's 16 bits), .npy or .tif.  "
    "[default: LEFT-disparity.pfm and LEFT-preview.png, in the current folder]",
)
@click.option("--preview", type=PATH, help="A colour picture of the disparity, with a scale.")
@click.option("--confidence", type=PATH, help="The confidence, from 0 to 1: .pfm, .npy or .tif.")
@click.option("--status", type=PATH, help="Each pixel's status, from 0 to 4: .png, .npy or .tif.")
@click.option("--right-out", type=PATH, help="The right view's disparity.")
@matcher_options
@pair_options
@geometry_options
def command(left: Path, right: Path, **options: Any) -> None:
    """Compute the disparity of a pair and, with a calibration, depth and a point cloud.

    \b
    Examples:
      stereo predict --left left.png --right right.png --disp-max 64 --out disparity.pfm
      stereo predict --left left.png --right right.png --calib calib.txt --cloud cloud.ply
    """
    from stereo.cli.geometry_report import report_camera, report_cloud, report_depth
    from stereo.cli.outputs import OUTPUTS, check_paths, encode_outputs
    from stereo.io.files import write_files
    from stereo.io.images import check_same_size, read_image

    paths = {name: path for name in OUTPUTS if (path := options.pop(name)) is not None}
    geometry = GeometryOptions.take(options, paths)
    if "out" not in paths:
        paths = _unused_names(left.stem) | paths
    check_paths(paths, inputs=[left, right, options["weights"], *geometry.files])
    images = {path: read_image(path) for path in (left, right)}
    check_same_size(images)
    pair = images[left], images[right]
    if calibration := geometry.calibration(pair[0]):
        report_camera(calibration)
        pair = calibration.rectify(*pair)
    contents = encode_outputs(paths, left=pair[0], right=pair[1])

    # Only now, so that a mistyped name is reported without waiting for torch.
    from stereo.jit.devices import describe
    from stereo.matcher import Matcher

    matcher = Matcher(right_view="right_out" in paths, **options)
    result = matcher(*pair)
    contents |= encode_outputs(paths, **vars(result))
    if calibration:
        depth = calibration.depth(result.disparity)
        report_depth(depth)
        contents |= encode_outputs(paths, depth=depth)
        if "cloud" in paths:
            cloud = calibration.cloud(result, pair[0], **geometry.for_cloud)
            report_cloud(cloud[0], pixels=depth.size)
            contents |= encode_outputs(paths, cloud=cloud)
    write_files(contents)
    click.echo(f"Matched with {options['method']} on {describe(matcher.device)}.", err=True)
    for path in paths.values():
        click.echo(f"Wrote {path}", err=True)


def _unused_names(stem: str) -> dict[str, Path]:
    """The user did not choose these names, so they must not replace an earlier result."""
    suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
    candidates = (
        {"out": Path(f"{stem}-disparity{s}.pfm"), "preview": Path(f"{stem}-preview{s}.png")}
        for s in suffixes
    )
    return next(names for names in candidates if not any(map(Path.exists, names.values())))
