import logging
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import stereo
from stereo import Matcher, Status, StereoError
from stereo.io.images import encode_image
from tests.commands import refusal, succeed
from tests.datasets import mock_data as mock
from tests.pairs import bad_percent, sample, shifted_noise, square_on_a_wall


class Blocks(torch.nn.Module):
    """Block matching that, as trained networks do, needs its own range of inputs and even sizes."""

    def __init__(self, white=1, factor=1, multiple=1):
        super().__init__()
        self.white, self.factor, self.multiple = white, factor, multiple

    def forward(self, left, right):
        left, right = (
            (view.mean(1, keepdim=True) * (32 / self.white)).round().clamp(0, 32)
            for view in (left, right)
        )
        left = left + 0 * F.interpolate(
            F.avg_pool2d(left, self.multiple), scale_factor=self.multiple
        )
        costs = torch.cat([(left - right.roll(d, 3)).abs() for d in range(44)], 1)
        costs = F.avg_pool2d(F.avg_pool2d(costs, (1, 7), 1, (0, 3)), (7, 1), 1, (3, 0))
        return self.factor * costs.argmin(1, keepdim=True).float()


def constant(left, right):
    return np.full(left.shape[2:], 10.0)


@pytest.mark.parametrize(
    "convert",
    [lambda v: v, lambda v: v / 255, lambda v: v * 1.0, lambda v: v.astype(np.uint16) * 16],
)
def test_a_network_gives_depth_and_a_clean_cloud_at_a_size_that_it_cannot_take(convert, device):
    network = Blocks(multiple=32).train()
    camera = stereo.Calibration(size=(220, 120), focal=200, baseline=0.1)
    pipeline = stereo.Pipeline(camera, Matcher(model=network, device=device, checks=False))
    frame = pipeline(*map(convert, square_on_a_wall()))
    assert np.median(frame.depth[30:90, 110:170]) == 0.5
    assert (frame.result.status[34:86, 84:106] != Status.OK).mean() > 0.9  # Hidden by the square.
    depths = frame.cloud()[0][:, 2]
    assert len(depths) > 0.7 * frame.depth.size
    assert np.isin(depths, (0.5, 2)).mean() > 0.995
    assert network.training


@pytest.mark.parametrize("left_right", [False, True])
def test_the_status_tells_wrong_pixels(left_right):
    left, right, truth = (each[::2, ::2] for each in sample())
    result = Matcher(model=Blocks(), settings={"left_right": left_right})(left, right)
    assert result.warnings == ()
    kept = np.where(result.status == Status.OK, truth / 2, np.nan)
    assert bad_percent(result.disparity, kept) < 0.6 * bad_percent(result.disparity, truth / 2)
    assert np.isfinite(kept).mean() > 0.55


def test_its_own_maps_and_holes_are_kept_for_each_pair_of_a_batch():
    def network(left, right):
        disparity = torch.full((1, 1, *left.shape[2:]), 10.0)
        disparity[..., :3, :] = torch.nan
        return SimpleNamespace(
            disparity=disparity, confidence=disparity / 40, uncertainty=disparity
        )

    batch = torch.tensor(np.array(shifted_noise(10)))[:, None, None].expand(-1, 2, -1, -1, -1)
    result = Matcher(model=network, checks=False, scale=1.0, right_view=True)(*batch)
    assert result.disparity[:, :3].isnan().all()
    assert (result.status[:, :3] == Status.NO_DATA).all()
    assert (result.status[:, 8:, 14:] == Status.OK).all()
    assert (result.confidence[:, 8:, 14:] == 0.25).all()
    assert (result.uncertainty[:, 8:] == 10).all()


def test_no_reach_is_promised_for_a_network_until_its_range_is_given(caplog):
    caplog.set_level(logging.INFO, "stereo")
    camera = stereo.Calibration(size=(128, 64), focal=100, baseline=0.15)
    pair = shifted_noise(24, 64, 128)
    stereo.Pipeline(camera, Matcher(model=constant))(*pair)
    assert "Give the network's own limit as disp_max" in caplog.text
    assert "searching" not in caplog.text
    assert "It can see" not in caplog.text

    frame = stereo.Pipeline(camera, Matcher(model=constant, disp_max=16))(*pair)
    assert "It can see as near as 1 m." in caplog.messages
    assert (frame.depth == -np.inf).mean() > 0.7


def test_a_faulty_camera_is_noticed_with_any_network():
    left, right = shifted_noise(10, 64, 128)
    result = Matcher(model=constant)(left, 0 * right)
    assert np.isnan(result.disparity).all()


@pytest.mark.parametrize(
    ("network", "words"),
    [
        (Blocks(factor=-1), "wrong sign"),
        (Blocks(factor=0.25), "scale is 0.25"),
        (Blocks(white=255), "range 0 to 255"),
        (constant, "Load its trained weights"),
        (lambda left, right: torch.full((40, 96), 10.0), "fails on the sample"),
    ],
)
def test_the_sample_names_a_wrong_convention_and_refuses_nothing(network, words, caplog):
    (warning,) = Matcher(model=network)(*shifted_noise(10)).warnings
    assert words in warning
    assert caplog.messages == [warning]


class Stacked(Blocks):
    def forward(self, both):
        flow = super().forward(*both.movedim(3, 1).chunk(2, 1))
        return F.avg_pool2d(flow, 4), torch.cat([flow, 0 * flow], 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("network", "shapes", "told"),
    [
        (Blocks(255, -1), [(1, 3, 192, 288)] * 2, "0 to 255, and gives negative"),
        (Blocks(), [(1, 1, 160, 240)] * 2, "0 to 1, and gives positive"),
        (Stacked(), [(1, 160, 240, 6)], "0 to 1, and gives positive"),
    ],
)
def test_an_onnx_file_gets_its_size_sign_and_range(network, shapes, told, tmp_path, caplog):
    pytest.importorskip("onnxruntime")
    caplog.set_level(logging.INFO, "stereo")
    torch.onnx.export(network, tuple(map(torch.rand, shapes)), tmp_path / "n.onnx", dynamo=False)
    matcher = Matcher(model=tmp_path / "n.onnx")
    assert told in caplog.text
    left, right, truth = sample()
    result = pickle.loads(pickle.dumps(matcher))(left, right)
    assert result.warnings == ()
    assert abs(np.nanmedian(result.disparity - truth)) < 0.5
    assert bad_percent(result.disparity, truth, 4) < 30


@pytest.fixture
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    for name, view in zip("lr", shifted_noise(5), strict=True):
        Path(f"{name}.png").write_bytes(encode_image(".png", view))
    Path("mine.py").write_text("def five():\n    return lambda left, right: 5 + 0 * left[:, 0]\n")
    for name in ("bad.onnx", "net.pt"):
        Path(name).write_bytes(b"no network")
    yield
    sys.modules.pop("mine", None)


PREDICT = "predict", "--left", "l.png", "--right", "r.png", "--out", "d.pfm", "--model"


@pytest.mark.usefixtures("_folder")
def test_the_commands_take_a_function_that_returns_the_network():
    succeed(*PREDICT, "mine:five")
    assert (stereo.read_disparity("d.pfm") == 5).all()
    camera = "--focal", "100", "--baseline", "0.1m", "--depth-uncertainty", "sigma.tif"
    assert "needs a method that estimates it" in refusal(*PREDICT, "mine:five", *camera)
    mock.scene(Path("trainingQ/Piano"), (40, 120))
    table = succeed("evaluate", "trainingQ", "--model", "mine:five", "--method", "census").stdout
    assert "mine:five" in table
    assert "census" in table


@pytest.mark.usefixtures("_folder")
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent:five"], "Cannot import absent:five"),
        (["mine:six"], "Cannot import mine:six"),
        (["os.path:join"], "function of no arguments"),
        (["os:getcwd"], "must give a module or a function, not str"),
        (["net.pt"], "hold code"),
        (["absent.onnx"], "Cannot read absent.onnx"),
        (["bad.onnx"], "onnxruntime"),
        (["mine:five", "--preset", "fast"], "Leave out --preset"),
        (["mine:five", "--cost-volume", "v.npz"], "never stores"),
    ],
)
def test_mistakes_are_named(words, message):
    assert message in refusal(*PREDICT, *words)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda left, right: (left, right), "gave a tuple"),
        (lambda left, right: left, r"must be one map.*\(1, 3, 40, 96\)"),
        (lambda left, right: left[:, 0, ::2, ::2], "of 48 x 20 for images of 96 x 40"),
    ],
)
def test_a_wrong_output_is_named(network, message):
    with pytest.raises(StereoError, match=message):
        stereo.predict(*shifted_noise(5), model=network, checks=False)


def test_a_network_given_as_weights_is_pointed_to_model():
    with pytest.raises(StereoError, match="Give others as model"):
        Matcher(weights=Blocks())
