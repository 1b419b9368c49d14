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
_COLUMNS = {  # By a figure's name in the JSON file: its heading and its format.
    "launches": ("launches", ".0f"),
    "milliseconds": ("ms", ".3f"),
    "kernel_milliseconds": ("ms in kernels", ".3f"),
    "peak_megabytes": ("peak MB", ".0f"),
    "watched_milliseconds": ("ms, with checks", ".3f"),
    "array_milliseconds": ("ms, NumPy", ".3f"),
    "pipeline_milliseconds": ("ms, raw colour to depth", ".3f"),
    "file_milliseconds": ("ms, PNG to PNG", ".3f"),
    "moved_megabytes": ("moved MB", ".0f"),
    "bandwidth_share": ("of bandwidth", ".0%"),
}


@click.command("bench")
@method_option(list(METHODS), defaults=("census", "learned", "mc-cnn-fast"))
@method_options()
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
    from stereo.profiling.ops import time_ops, time_training
    from stereo.profiling.timing import measure_bandwidth, sample_pair, time_method, time_opencv
    from stereo.runtime.devices import describe, explaining_full_memory, resolve_device

    check_outputs([json_path], network_files(options))
    if len(methods) > 1:
        scoring.refuse_options(["weights", "gdn", "preset", "settings"], "needs a single --method")
    if threads:
        torch.set_num_threads(threads)
    device = options["device"] = resolve_device(options["device"])
    Matcher(method=methods[0], **options)  # Refuses bad options before any time is spent.
    disparities, results = range(options["disp_min"], options["disp_max"]), list[dict[str, Any]]()
    with explaining_full_memory(device, "Lower --size, or leave out --ops."):
        bandwidth = measure_bandwidth(device) if with_stages else None
        for width, height in sizes:
            pair = sample_pair(width, height, device)
            timings = [
                time_method(options | {"method": m}, pair, seconds, bandwidth) for m in methods
            ]
            timings += time_opencv(*pair, disparities, seconds)
            of_ops = time_ops(*pair, disparities, seconds) if with_ops else []
            results.append({"size": [width, height], "timings": timings, "ops": of_ops})
        training = time_training(device, seconds) if with_ops else []

    limits, threads = [disparities.start, disparities.stop], torch.get_num_threads()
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
        _print("{} x {}".format(*figures["size"]), figures["timings"])
        for timing in figures["timings"]:
            _print(f"stages of {timing['name']}", timing.get("stages", []))
        _print("ops", figures["ops"])
    _print("forward and backward", training)


def _print(title: str, rows: Sequence[dict[str, Any]]) -> None:
    """A table of those columns that have a figure."""
    if keys := [key for key in _COLUMNS if any(row.get(key) for row in rows)]:
        table = [[title, *(_COLUMNS[key][0] for key in keys)]]
        for row in rows:
            cells = (format(row[key], _COLUMNS[key][1]) if row.get(key) else "" for key in keys)
            table.append([row["name"], *cells])
        print_table(table)
