"""`stereo export`. Tracing is slow, so one file is made, and it holds every translation."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import stereo
from stereo import ops
from stereo.export.tracing import convert
from stereo.export.translation import Translating
from stereo.models.learned.semi_global import winner_takes_all
from stereo.ops.guided_sgm import guided_sgm
from tests.commands import refusal, succeed
from tests.conftest import REPOSITORY
from tests.pairs import sample


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_tensorrt_can_parse(model):
    for node in model.graph.node:
        attributes = {each.name: each for each in node.attribute}
        assert node.op_type != "Scan" or len(node.input) > attributes["num_scan_inputs"].i
        assert node.op_type != "ScatterND" or "reduction" not in attributes


def test_the_file_stands_alone_and_gives_the_maps_of_predict(tmp_path, capfd):
    words = "--size 371 125 --disp-min -3 --disp-max 38 --preset fast --colour --uncertainty"
    succeed("export", *words.split())
    (path,) = tmp_path.iterdir()
    model, weights = onnx.load(path), stereo.load_model().parameters()
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    assert {entry.key: entry.value for entry in model.metadata_props}["licence"] == "MIT"
    assert_tensorrt_can_parse(model)
    assert str(REPOSITORY).encode() not in path.read_bytes()
    assert path.stat().st_size < 2 * sum(weight.numel() for weight in weights) + 1e6

    session = onnxruntime.InferenceSession(path)
    assert not capfd.readouterr().err
    left, right = (view[::2, ::2][60:185].astype(np.float32) for view in sample()[:2])
    left[:3], left[40:50, 200:220], right[:, -9:] = np.nan, np.nan, np.nan
    feed = {"left": left.transpose(2, 0, 1)[None], "right": right.transpose(2, 0, 1)[None]}
    result = stereo.predict(left, right, disp_min=-3, disp_max=38, preset="fast", device="cpu")
    for name in ("disparity", "confidence", "uncertainty"):
        (found,), expected = session.run([name], feed), getattr(result, name)
        assert (found.shape, found.dtype) == ((1, 1, 125, 371), np.float32)
        assert np.isclose(found[0, 0], expected, 0, 0.1, equal_nan=True).mean() >= 0.99
        assert np.nanmedian(np.abs(found - expected)) < 0.001

    blank = session.run(None, dict.fromkeys(feed, np.full_like(feed["left"], 7)))
    assert np.isfinite(blank).all()


class Corners(nn.Module):
    """What that file does not meet: diagonals, a range too short for a rival, a row with no OK."""

    def forward(self, correlations, image, penalties, status):
        totals = guided_sgm(correlations, image, penalties, 4, 8)
        return totals, *winner_takes_all(totals, range(2, 6)), ops.fill_occlusions(image, status)


class Translated(Corners):
    def forward(self, correlations, image, penalties, status):
        with Translating():
            return super().forward(correlations, image, penalties, status)


def test_translations_give_the_values_of_their_ops():
    correlations, status = 2 * torch.rand(1, 9, 6, 8) - 1, torch.randint(4, (1, 9, 6)).byte()
    correlations[:, :, :2, 1:], status[0, 0] = torch.inf, stereo.Status.OCCLUDED
    inputs = {"correlations": correlations, "image": torch.rand(1, 9, 6)}
    inputs |= {"penalties": torch.tensor([[0.1, 0.8, 0.3]]), "status": status}
    session = onnxruntime.InferenceSession(convert(Translated(), inputs).SerializeToString())
    found = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    for ours, expected in zip(found, Corners()(**inputs), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--size 0 48", "width must be from 16 to 8192"),
        ("--size 64 100000", "height must be from 16 to 8192"),
        ("--disp-max 0", "is empty"),
        ("--disp-min 64 --disp-max 80", "fits an image 64 pixels wide"),
        ("--preset best", "not one of 'fast', 'balanced'"),
        ("--set runs=3", "single run"),
        ("--out model.pt", "End it with .onnx"),
        ("--weights none.safetensors", "none.safetensors"),
    ],
)
def test_refusals_come_before_the_tracing(options, message, tmp_path, monkeypatch):
    monkeypatch.delattr("stereo.export.tracing.convert")
    assert message in refusal("export", "--size", 64, 48, "--disp-max", 16, *options.split())
    assert not list(tmp_path.iterdir())


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "the extra `onnx`" in refusal("export", "--size", 64, 48, "--disp-max", 16)
