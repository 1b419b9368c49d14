"""What `stereo export` prints while torch traces, which a stand-in does here."""

import subprocess
import sys

import pytest

from tests.conftest import REPOSITORY

_PROGRAM = """
import logging, signal, warnings
import stereo.export.tracing
from stereo.cli import main

def trace(*_):
    warnings.warn("deprecated", FutureWarning)
    logging.getLogger("torch.onnx._internal.exporter").warning("torchvision is not installed")
    try:
        signal.raise_signal(signal.SIGINT)
    except BaseException as error:
        raise RuntimeError("Failed to export the model") from error

signal.signal(signal.SIGINT, signal.default_int_handler)
stereo.export.tracing.to_onnx = trace
main()
"""


def test_neither_torchs_warnings_nor_a_traceback_on_ctrl_c(tmp_path):
    pytest.importorskip("onnxscript")
    words = "export", "--size", "64", "32", "--disp-max", "16", "--out", tmp_path / "m.onnx"
    done = subprocess.run(
        [sys.executable, "-c", _PROGRAM, *words], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "Aborted!\n")
    assert not any(tmp_path.iterdir())
