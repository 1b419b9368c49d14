"""`stereo train`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from stereo.cli.options import PATH, device_option
from stereo.methods import DEFAULT_METHOD, METHODS


@click.command("train")
@click.option("--out", type=PATH, required=True, help="The .safetensors file to write.")
@click.option(
    "--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD, show_default=True
)
@click.option(
    "--data",
    type=PATH,
    multiple=True,
    help="A folder of real pairs with truth. Repeatable.  [default: generated scenes only]",
)
@click.option("--weights", type=PATH, help="Fine-tune these weights instead of starting afresh.")
@click.option("--steps", type=int, help="Steps of the main phase; they set the schedule.")
@click.option("--descriptor-steps", type=int, help="Steps before it.  [default: 1/15 of them]")
@click.option("--batch", type=int, help="Crops in each step, for each process.  [default: 8]")
@click.option("--real", type=int, help="How many of those come from --data.")
@click.option("--crop", type=(int, int), metavar="WIDTH HEIGHT", help="The size of a crop.")
@click.option("--disparities", "disparity_count", type=int, help="The range's length in training.")
@click.option("--rate", type=float, help="A factor on the learning rates.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--validate", "validation", type=PATH, help="A folder to score on, never to train on."
)
@click.option("--validate-every", type=click.IntRange(1), default=5000, show_default=True)
@click.option(
    "--time-limit",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Stop at a checkpoint after this long.",
)
@click.option("--resume", is_flag=True, help="Continue from the checkpoint beside --out.")
@click.option("--licence", help="The licence to record.  [default: that of --weights]")
@device_option
def command(
    out: Path,
    method: str,
    data: tuple[Path, ...],
    weights: Path | None,
    crop: tuple[int, int] | None,
    device: str,
    **options: Any,
) -> None:
    """Train a method's network, or fine-tune it on your own pairs.

    A log and, if the run stops early, a checkpoint are written beside --out. Ctrl-C also stops at
    a checkpoint. Under torchrun, the processes train together.

    \b
    Example:
      stereo train --data middlebury --out learned.safetensors
      stereo train --weights nets/learned.safetensors --data my-pairs --out tuned.safetensors
    """
    from stereo.training.cluster import join_cluster
    from stereo.training.recipes import make_plan
    from stereo.training.run import Run, train

    run_options = ("licence", "validation", "validate_every", "time_limit", "resume")
    of_run = {name: options.pop(name) for name in run_options}
    options["crop_width"], options["crop_height"] = crop or (None, None)
    run = Run(make_plan(method, bool(data), bool(weights), **options), out, data, weights, **of_run)
    with join_cluster(device) as cluster, _progress(run.total_steps, cluster.is_leader) as show:
        done = train(run, cluster, show)
    if cluster.is_leader and done == run.total_steps:
        click.echo(f"Wrote {run.out} and {run.log}", err=True)
    elif cluster.is_leader:
        click.echo(
            f"Stopped after {done} of {run.total_steps} steps, at {run.checkpoint}. "
            "To go on, repeat the command with --resume.",
            err=True,
        )


@contextmanager
def _progress(total: int, is_shown: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    """A bar on a terminal; elsewhere a line for every twentieth of the run."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    with Progress(console=console, disable=not (is_shown and console.is_terminal)) as progress:
        bar, printed = progress.add_task("Preparing", total=total), 0

        def show(line: dict[str, Any]) -> None:
            nonlocal printed
            status = f"{line['phase']}: loss {line['loss']:.3f}, {line['bad']:.1f} % over 1 px"
            progress.update(bar, completed=line["step"], description=status)
            if not console.is_terminal and 20 * line["step"] // total > printed:
                printed = 20 * line["step"] // total
                console.print(f"Step {line['step']} of {total}, {line['seconds']:.0f} s, {status}")
            if scores := line.get("validation"):
                text = ", ".join(f"{title} {score:.2f} %" for title, score in scores.items())
                console.print(f"Validation at step {line['step']}: {text}")

        yield show
