"""`stereo export`."""

import logging
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from stereo._utils.concurrency import handling
from stereo.cli.console import echo
from stereo.cli.options import path_option, set_option
from stereo.errors import DependencyError
from stereo.io.files import check_outputs, check_suffix, unused_names, write_files


@click.command("export")
@click.option(
    "--size", type=(int, int), required=True, metavar="WIDTH HEIGHT", help="Of the images."
)
@click.option(
    "--disp-min",
    type=int,
    default=0,
    show_default=True,
    help="The smallest disparity searched; may be negative.",
)
@click.option("--disp-max", type=int, required=True, help="One past the largest one searched.")
@path_option("--out", help="[default: model.onnx, in the current folder]")
@path_option("--weights", help="A .safetensors file.  [default: the shipped weights]")
@click.option("--preset", type=click.Choice(["fast", "balanced"]), help="[default: balanced]")
@set_option
@click.option("--colour", "--color", is_flag=True, help="Take RGB images, (1, 3, H, W).")
@click.option("--uncertainty", is_flag=True, help="Give that map too, as a third output.")
def command(
    size: tuple[int, int],
    disp_min: int,
    disp_max: int,
    out: Path | None,
    colour: bool,
    uncertainty: bool,
    **options: Any,
) -> None:
    """Write the learned method as one ONNX file.

    It has only standard operators, for C++ programs and machines with no torch. It takes the grey,
    rectified images `left` and `right` to `disparity` and `confidence`, all float32 (1, 1, H, W).

    \b
    Example:
      stereo export --size 1242 375 --disp-max 192 --out model.onnx
    """
    out = out or unused_names("model", ".onnx")[0]
    check_suffix(out, [".onnx"], "ONNX")
    check_outputs([out], [options["weights"]])
    try:
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise DependencyError(
            "Exporting needs onnxscript, of the extra `onnx`. Run: pip install onnxscript"
        ) from error
    with _without_torchs_remarks():
        from stereo.export.tracing import to_onnx
        from stereo.models.loading import load_model

        content = to_onnx(load_model(**options), size, disp_min, disp_max, colour, uncertainty)
    write_files({out: content})
    echo(f"Wrote {out}", err=True)


@contextmanager
def _without_torchs_remarks() -> Iterator[None]:
    """Its exporter warns of what no user can change, and reports Ctrl-C as a fault of its own."""

    def abort(*_: object) -> None:
        echo("Aborted!", err=True)
        os._exit(1)  # No file is open yet.

    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with ExitStack() as restore, warnings.catch_warnings():
        restore.enter_context(handling([signal.SIGINT] if is_usual else [], abort))
        import torch  # noqa: F401  It sets its loggers' levels.

        warnings.simplefilter("ignore")
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
