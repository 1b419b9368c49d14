"""`stereo train`."""

from dataclasses import fields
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
@heading("What most runs need")
@click.option(
    "--data",
    type=PATH,
    multiple=True,
    help="Pairs with truth: a folder with left/, right/ and truth/, a benchmark's, or a "
    "preprocessed one. Repeatable.  [default: generated scenes only]",
)
@click.option("--out", type=PATH, required=True, help="The .safetensors file to write.")
@click.option(
    "--fine-tune", is_flag=True, help="Start from the shipped weights, and not from random ones."
)
@click.option(
    "--weights",
    type=PATH,
    help="Fine-tune these instead. With --network gdn, the weights whose costs it reads.",
)
@click.option(
    "--validate",
    "validation",
    type=PATH,
    help="Pairs to score and never train on. Fine-tuning reports them before and after.",
)
@heading("Reading the data")
@click.option(
    "--with-held-out", is_flag=True, help="Also train on the pairs that preprocess held out."
)
@truth_options
@click.option(
    "--checks/--no-checks",
    default=True,
    help="Refuse truth that does not warp one view onto the other.  [default: on]",
)
@heading("Schedule, with the defaults of learned")
@click.option("--steps", type=int, help="The run's length.  [default: 30000; 3000 to fine-tune]")
@click.option(
    "--descriptor-steps",
    type=int,
    help="Steps before those, for the matching cost alone.  [default: a fifteenth as many]",
)
@click.option("--batch", type=int, help="Crops in each process's step.  [default: 8]")
@click.option(
    "--real", type=int, help="How many of them come from --data.  [default: 2; 4 to fine-tune]"
)
@click.option("--crop", type=(int, int), metavar="WIDTH HEIGHT", help="[default: 416 320]")
@click.option(
    "--disparities", "disparity_count", type=int, help="The range to train on.  [default: 128]"
)
@click.option(
    "--rate", type=float, help="A factor on the learning rates.  [default: 1; 0.5 to fine-tune]"
)
@click.option(
    "--seed",
    type=int,
    help="Decides the first weights and the batches.  [default: 0, or the published one]",
)
@heading("The run")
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
@heading("Changing the method")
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
    help="Our own, on whole crops, or the papers', on small patches.",
)
@click.option("--gdn", type=PATH, help="With --network gdn, the weights to fine-tune.")
@click.option("--epochs", type=int, help="The published recipe's length, in place of --steps.")
def command(device: str, fine_tune: bool, **options: Any) -> None:
    """Fine-tune a network on pairs with truth, or train a new one.

    For pairs without truth, use `stereo adapt`. Training mixes your pairs with generated scenes,
    which need the extra `train`, and wants a GPU. A log is written beside --out, and so is a
    checkpoint if Ctrl-C stops the run. Under torchrun, the processes train together.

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

    options["read_options"] = take_read_options(options)
    of_run = {each.name: options.pop(each.name) for each in fields(Run) if each.name != "plan"}
    start = "gdn" if options["network"] == "gdn" else "weights"
    if fine_tune and not of_run[start]:
        of_run[start] = shipped_weights(options["method"], options["network"])
    plan = make_plan(has_data=bool(of_run["data"]), is_fine_tuning=bool(of_run[start]), **options)
    train_and_report(Run(plan, **of_run), device, "repeat the command with --resume")
