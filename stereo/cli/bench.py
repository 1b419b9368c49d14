"""`stereo bench`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from stereo.cli import scoring
from stereo.cli.console import print_table
from stereo.cli.options import (
    device_option,
    graphs_option,
    method_option,
    method_options,
    network_files,
)
from stereo.models import METHODS

_SIDE = click.IntRange(1, 2**15)


@click.command("bench")
@method_option(list(METHODS), defaults=("census", "learned", "mc-cnn-fast"))
@method_options
@click.option(
    "--size",
    "sizes",
    type=(_SIDE, _SIDE),
    multiple=True,
    default=[(1242, 375)],
    metavar="WIDTH HEIGHT",
    help="The images' size. Repeatable.  [default: 1242 375]",
)
@click.option(
    "--disp-min", type=int, default=0, show_default=True, help="The smallest disparity searched."
)
@click.option(
    "--disp-max",
    type=int,
    default=128,
    show_default=True,
    help="One past the largest disparity searched.",
)
@click.option("--stages", "with_stages", is_flag=True, help="Also time each kernel of each method.")
@click.option(
    "--ops",
    "with_ops",
    is_flag=True,
    help="Also time each public op, and on a GPU its gradient beside eager and compiled torch.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    default=1.0,
    show_default=True,
    help="How long to repeat each measurement.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    help="CPU threads, for the methods and OpenCV.  [default: torch's]",
)
@device_option
@graphs_option
@scoring.json_option
def command(
    methods: Sequence[str],
    sizes: Sequence[tuple[int, int]],
    with_stages: bool,
    with_ops: bool,
    seconds: float,
    threads: int | None,
    json_path: Path | None,
    **options: Any,
) -> None:
    """Time methods beside OpenCV's SGBM.

    The images are the sample pair, resized. A time is the median wall clock of one synchronised
    call, with the images on the device. "PNG to PNG" is the time for each pair of a folder, whose
    colour files are read and whose maps are written on other threads, as by `stereo predict`.

    \b
    Examples:
      stereo bench
      stereo bench --method census --size 640 480 --size 1920 1080 --disp-max 256 --stages
    """
    import torch

    from stereo.io.files import check_outputs, write_files
    from stereo.matcher import Matcher
    from stereo.profiling.bench import Bench, tables, training_table
    from stereo.profiling.timing import measure_bandwidth
    from stereo.runtime.devices import describe, explaining_full_memory, resolve_device

    check_outputs([json_path], network_files(options))
    if len(methods) > 1:
        scoring.refuse_options(["weights", "gdn", "preset", "settings"], "needs a single --method")
    if threads:
        torch.set_num_threads(threads)
    device = options["device"] = resolve_device(options["device"])
    Matcher(method=methods[0], **options)  # Refuses bad options before any time is spent.
    with explaining_full_memory(device, "Lower --size, or leave out --ops."):
        bandwidth = measure_bandwidth(device) if with_stages else None
        bench = Bench(methods, options, seconds, bandwidth, with_ops)
        results = [bench.run(*size) for size in sizes]
        training = bench.run_training()

    limits, threads = [options["disp_min"], options["disp_max"]], torch.get_num_threads()
    if json_path:
        report = {"device": describe(device), "threads": threads, "range": limits}
        report |= {"bytes_per_second": bandwidth, "sizes": results, "training": training}
        write_files({json_path: json.dumps(report, indent=2).encode() + b"\n"})
    # Last, so that a closed pipe cannot cost the files.
    click.echo(
        f"Disparities [{limits[0]}, {limits[1]}) on {describe(device)}; CPU threads: {threads}"
    )
    if bandwidth:
        click.echo(f"A large copy moves {bandwidth / 1e9:.0f} GB/s.")
    for figures in results:
        for table in tables(figures):
            print_table(table)
    if training:
        print_table(training_table(training))
