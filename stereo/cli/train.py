"""`stereo train`."""

from typing import Any

import click

from stereo.cli.input_options import take_read_options, truth_options
from stereo.cli.options import (
    PATH,
    PRESET_HELP,
    SectionedCommand,
    combined,
    device_option,
    heading,
    method_option,
    parse_settings,
)
from stereo.models import PRESETS, TRAINED_METHODS

_OF_THE_RUN = (
    *("out", "data", "weights", "gdn", "with_held_out", "licence"),
    *("validation", "validate_every", "time_limit", "resume", "checks"),
)

stopping_options = combined(
    click.option(
        "--time-limit",
        type=click.FloatRange(0),
        metavar="SECONDS",
        help="Stop at a checkpoint after this long, as Ctrl-C does.",
    ),
    click.option("--resume", is_flag=True, help="Continue from the checkpoint beside --out."),
)


@click.command("train", cls=SectionedCommand)
@heading("Network")
@click.option("--out", type=PATH, required=True, help="The .safetensors file to write.")
@click.option(
    "--fine-tune", is_flag=True, help="Start from the shipped weights, unless you name others."
)
@click.option(
    "--weights",
    type=PATH,
    help="The method's weights: to fine-tune, or whose costs --network gdn reads.",
)
@click.option(
    "--preset",
    type=click.Choice(PRESETS),
    metavar="NAME",
    help=f"{PRESET_HELP} It also picks the published recipe's values.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=parse_settings,
    help="Change the network's configuration, or a setting of learned or of the published recipe. "
    "A list takes commas. Repeatable.",
)
@heading("Data")
@click.option(
    "--data",
    type=PATH,
    multiple=True,
    help="Real pairs with truth: a folder that `stereo evaluate` takes, or a preprocessed one. "
    "Repeatable.  [default: generated scenes only]",
)
@click.option(
    "--with-held-out", is_flag=True, help="Also train on the pairs that preprocess held out."
)
@truth_options
@click.option(
    "--checks/--no-checks",
    default=True,
    help="Refuse truth that does not warp one view onto the other.  [default: on]",
)
@heading("Schedule, with defaults that suit the network")
@click.option("--steps", type=int, help="The run's length, to which its schedule is fitted.")
@click.option(
    "--descriptor-steps",
    type=int,
    help="learned first trains its descriptors, for so many steps of their own.",
)
@click.option("--batch", type=int, help="Crops or pairs of patches in a step, for each process.")
@click.option("--real", type=int, help="How many of the crops come from --data.")
@click.option("--crop", type=(int, int), metavar="WIDTH HEIGHT", help="The size of a crop.")
@click.option(
    "--disparities", "disparity_count", type=int, help="How many disparities training searches."
)
@click.option("--rate", type=float, help="A factor on the learning rates.")
@click.option(
    "--seed",
    type=int,
    help="Decides the first weights and the batches.  [default: 0, or the published one]",
)
@heading("The run")
@click.option(
    "--validate",
    "validation",
    type=PATH,
    help="A folder to score on, never to train on. Fine-tuning ends with before and after.",
)
@click.option(
    "--validate-every",
    type=click.IntRange(1),
    metavar="STEPS",
    help="The steps between validations.  [default: a tenth of the run, and at least 5000]",
)
@stopping_options
@click.option(
    "--licence", "--license", help="The licence to record.  [default: that of the tuned weights]"
)
@device_option
@heading("MC-CNN and ResMatch")
@method_option(TRAINED_METHODS)
@click.option(
    "--network",
    type=click.Choice(["matching", "gdn"]),
    default="matching",
    show_default=True,
    help="The method's own network, or a global disparity network that reads its costs.",
)
@click.option(
    "--recipe",
    type=click.Choice(["quick", "published"]),
    default="quick",
    show_default=True,
    help="Whole crops for minutes, or the patches and schedules of the papers.",
)
@click.option("--gdn", type=PATH, help="With --network gdn, the weights to fine-tune.")
@click.option("--epochs", type=int, help="The published recipe's length, in place of --steps.")
def command(device: str, fine_tune: bool, **options: Any) -> None:
    """Fine-tune a network on pairs with truth, or train one.

    A log and, if the run stops early, a checkpoint are written beside --out. Ctrl-C also stops at
    a checkpoint. Under torchrun, the processes train together. The generated scenes need the
    extra `train`. For pairs without truth, there is `stereo adapt`.

    \b
    Examples:
      stereo train --fine-tune --data my-pairs --validate other-pairs --out tuned.safetensors
      stereo train --data middlebury --out learned.safetensors
      stereo train --method resmatch-hybrid --recipe published --data kitti --out w.safetensors
      stereo train --method resmatch-fast --network gdn --data middlebury --out gdn.safetensors
    """
    from stereo.cli.training import train_and_report
    from stereo.training.inputs import shipped_weights
    from stereo.training.recipes import make_plan
    from stereo.training.run import Run

    of_run = {name: options.pop(name) for name in _OF_THE_RUN}
    of_run["read_options"] = take_read_options(options)
    start = "gdn" if options["network"] == "gdn" else "weights"
    if fine_tune and not of_run[start]:
        of_run[start] = shipped_weights(options["method"], options["network"])
    plan = make_plan(has_data=bool(of_run["data"]), is_fine_tuning=bool(of_run[start]), **options)
    train_and_report(Run(plan, **of_run), device, "repeat the command with --resume")
