"""`stereo adapt`."""

from pathlib import Path
from typing import Any

import click

from stereo.cli.console import WithoutNotes, echo, filtering_log
from stereo.cli.input_options import InputCommand, camera_options, input_options
from stereo.cli.options import device_option, heading, pair_options, path_option, range_options
from stereo.cli.train import stopping_options
from stereo.errors import without_secrets
from stereo.io.files import NETS, unused_names
from stereo.training.adaptation import DEFAULT_STEPS


@click.command("adapt", cls=InputCommand)
@input_options
@heading("Tuning")
@path_option(
    "--out", help="The tuned weights.  [default: adapted.safetensors, in the current folder]"
)
@path_option("--weights", help="The weights to start from.  [default: the shipped weights]")
@click.option(
    "--preset",
    metavar="NAME",
    help="fast, balanced (the default) or best: the one whose agreement is reported. "
    "The tuned weights serve them all.",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    default=DEFAULT_STEPS,
    show_default=True,
    help="How many steps to train for.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**31),
    default=0,
    show_default=True,
    help="Decides the crops and the generated scenes.",
)
@stopping_options
@device_option
@heading("Range and checks")
@range_options("found from each pair")
@pair_options
@camera_options
def command(out: Path | None, time_limit: float | None, resume: bool, **options: Any) -> None:
    """Tune the model on your own pairs, with no truth.

    Give 15 or more pairs of the scenes that the camera will see: folders, globs in quotes, videos,
    a bag or live cameras. Some are kept aside, to measure how well the model agrees with itself
    before and after. `stereo predict --weights` reads the result. Ctrl-C stops at a checkpoint.

    \b
    Examples:
      stereo adapt --left cam0 --right cam1 --out tuned.safetensors
      stereo adapt --side-by-side drive.mp4 --calib rig.yaml --out tuned.safetensors
      stereo adapt --bag run.mcap --out tuned.safetensors
    """
    from stereo.cli.inputs import GeometryOptions, take_inputs
    from stereo.training.adaptation.frames import pairs_in
    from stereo.training.checkpoint import Clock, checkpoint_beside, file_digest

    given = {n: str(v) for n, v in options.items() if v not in (None, ()) and v is not False}
    del given["device"]  # A run may go on elsewhere.
    inputs = take_inputs(options)
    geometry = GeometryOptions.take(options, {}, has_bag=inputs.topics is not None)
    out = out or unused_names("adapted", ".safetensors")[0]
    checkpoint = checkpoint_beside(out, resume, [options["weights"], *NETS.glob("*.safetensors")])
    pairs = None if checkpoint.exists() else pairs_in(inputs)

    def calibration_for(image: Any) -> Any:
        return geometry.calibration(image, inputs.bag)

    # Only now, so that a mistyped name is reported without waiting for torch.
    from stereo.training.adaptation.adapting import adapt_to
    from stereo.training.adaptation.resuming import Checkpoints, Stopped

    # A camera's password must not reach the checkpoint.
    run = {name: without_secrets(value) for name, value in given.items()}
    run["weights"] = file_digest(options["weights"] or NETS / "learned.safetensors")
    options["checkpoints"] = Checkpoints(checkpoint, run, Clock(time_limit))
    try:
        # Each pair's range and tiles would bury the progress.
        with filtering_log(WithoutNotes("stereo.inference")):
            adaptation = adapt_to(pairs, calibration_for, geometry.self_rectify, **options)
    except Stopped:
        echo(f"Stopped at {checkpoint}. To go on, repeat the command with --resume.", err=True)
        return
    adaptation.save(out)
    checkpoint.unlink(missing_ok=True)
    echo(
        f"On the pairs kept aside, the model agrees with itself at "
        f"{adaptation.agreement_before:.1f} % of pixels before, and "
        f"{adaptation.agreement_after:.1f} % after."
    )
    echo(f"Wrote {out}", err=True)
