import json
from zipfile import ZipFile

import numpy as np
import pytest
import torch

import stereo
from tests.commands import succeed
from tests.datasets import mock_data as mock


@pytest.fixture
def root(tmp_path):
    for name in ("Piano", "PianoL"):
        mock.scene(tmp_path / "set/trainingQ" / name, (40, 120))
    return tmp_path / "set"


def five(left, right):
    return torch.full_like(left[:, :1], 5)


def commands_total(tmp_path, *words):
    succeed(*words, "--json", tmp_path / "scores.json")
    return json.loads((tmp_path / "scores.json").read_text())["total"]


def test_every_kind_of_method_gives_the_commands_figures(tmp_path, root, device):
    line = "evaluate", root, "--method", "census", "--device", device, "--save", tmp_path / "maps"
    total = commands_total(tmp_path, *line)
    ranged = stereo.Matcher(method="census", disp_max=16, device=device)
    methods = {
        "matcher": stereo.Matcher(method="census", device=device),
        "model": stereo.load_model("census"),
        "function": lambda left, right: ranged(left, right),
        "files": tmp_path / "maps",
    }
    scores = stereo.evaluate(methods, stereo.open_dataset(root), device=device)
    assert list(scores) == list(methods)
    for name in methods:
        assert scores[name] == {mask: pytest.approx(s) for mask, s in total["scores"].items()}
    auc = pytest.approx(total["auc"])
    assert scores.auc == {"matcher": auc, "model": auc, "function": auc, "files": None}
    assert scores.seconds["function"] > 0


@pytest.mark.parametrize(
    ("limits", "searched"), [({}, [0, 16]), ({"disp_min": -2}, [-2, 16]), ({"disp_max": 8}, [0, 8])]
)
def test_a_matcher_keeps_the_limits_it_was_given_and_is_left_as_it_was(root, limits, searched):
    matcher = stereo.Matcher(method="census", **limits)
    before = matcher.disp_min, matcher.disp_max
    pair = json.loads(stereo.evaluate(matcher, root, report=False).to_json())["pairs"][0]
    assert [pair["disp_min"], pair["disp_max"]] == searched
    assert (matcher.disp_min, matcher.disp_max) == before


def test_a_network_in_training_is_scored_in_evaluation_mode_and_gets_its_modes_back(root, device):
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.value = torch.nn.Parameter(torch.tensor(5.0))
            self.dropout, self.frozen = torch.nn.Dropout(), torch.nn.BatchNorm2d(3).eval()

        def forward(self, left, right):
            assert not torch.is_grad_enabled()
            assert (left.shape, left.device) == ((1, 3, 40, 120), self.value.device)
            return self.dropout(self.value * torch.ones_like(left[:, 0])).bfloat16()

    network = Network().to(device)
    assert stereo.evaluate(network, root)["all"]["avgerr"] == 0
    assert [layer.training for layer in network.modules()] == [True, True, False]


def test_tables_report_and_folders(tmp_path, root):
    methods = {"a": five, "A": lambda left, right: five(left, right).numpy() + 3}
    scores = stereo.evaluate(methods, root, save=tmp_path / "maps", preview=tmp_path / "pictures")
    assert scores.pairs["A"]["Piano"]["nonocc"]["avgerr"] == 3
    assert "**0.00**" in str(scores)
    assert r"\textbf{0.00}" in scores.to_latex()
    assert scores.to_csv().startswith("method,scope,name,mask")
    assert stereo.read_disparity(tmp_path / "maps/2-A/Piano.pfm").max() == 8
    assert (tmp_path / "pictures/1-a/error/PianoL.png").exists()

    scores.write_report(tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text("utf-8").count("<img") == 2 * 6
    with pytest.raises(stereo.StereoError, match="also an input"):
        scores.write_report(root / "trainingQ/Piano/calib.txt")
    with pytest.raises(stereo.StereoError, match="report=False"):
        stereo.evaluate(five, root, report=False).write_report(tmp_path / "r.html")
    with pytest.raises(stereo.StereoError, match="path to the scores' write_report"):
        stereo.evaluate(five, root, report=tmp_path / "r.html")


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ({}, {}, "empty"),
        ([five], {}, "must be a Matcher, a callable.*not list. Give several as a dict"),
        ("census", {}, r"names a folder. Give stereo.Matcher\(method='census'\)"),
        ("absent", {}, "absent is not a folder"),
        (five, {"benchmark": "kitti"}, "choose kitti2012, kitti2015"),
        (five, {"device": "gpu"}, "Unknown device"),
        (lambda *views: views, {}, "lambda gave a tuple"),
        (
            lambda left, right: left,
            {},
            r"disparity of lambda must be one map.* shape \(1, 3, 40, 120\)",
        ),
        ({"a": five, "b": lambda *_: torch.ones(7, 7)}, {}, "Pair Piano of b: .* estimate 7 x 7"),
    ],
)
def test_refusals(root, methods, options, message):
    with pytest.raises(stereo.StereoError, match=message):
        stereo.evaluate(methods, root, **options)


def test_a_submission_from_a_callable(tmp_path):
    mock.kitti(tmp_path / "kitti/training")
    mock.kitti(tmp_path / "kitti/testing", [mock.SHAPE], truths=())
    data, path = stereo.open_dataset(tmp_path / "kitti"), tmp_path / "s.zip"
    with pytest.raises(stereo.StereoError, match="partial=True"):
        stereo.write_submission(path, five, data)
    stereo.write_submission(path, five, data, partial=True)
    with ZipFile(path) as archive:
        (name,) = archive.namelist()
        assert name == "disp_0/000000_10.png"
        assert (stereo.read_disparity(archive.extract(name, tmp_path)) == mock.constant()).all()


@pytest.mark.parametrize("rules", ["plain", "kitti2012", "eth3d"])
def test_score_gives_the_commands_figures(tmp_path, rules):
    estimate, truth, noise = np.random.default_rng(0).uniform(0, 9, (3, *mock.SHAPE))
    estimate[noise < 1], truth[noise > 8], mask = np.nan, np.nan, truth > 2
    paths = [tmp_path / name for name in ("e.pfm", "t.pfm", "m.png")]
    stereo.write_disparity(paths[0], estimate)
    stereo.write_disparity(paths[1], truth)
    mock.save_image(paths[2], mask * np.uint8(255))
    options = [f"--{n}={p}" for n, p in zip(("estimate", "truth", "mask"), paths, strict=True)]
    expected = commands_total(tmp_path, "score", *options, "--benchmark", rules)["scores"]

    assert stereo.score(estimate, truth, benchmark=rules) == expected["all"]
    assert stereo.score(*paths, benchmark=rules) == expected["masked"]
    tensors = (
        torch.tensor(estimate, requires_grad=True)[None, None],
        *map(torch.tensor, (truth, mask)),
    )
    assert stereo.score(*tensors, benchmark=rules) == expected["masked"]


def test_a_batch_is_pooled_by_the_benchmarks_rule_without_its_empty_maps():
    nan = np.nan
    truth = torch.tensor([[[9, nan, nan]], [[1, 1, 1]], [[nan, nan, nan]]])
    result = stereo.Result(disparity=torch.ones(3, 1, 3), confidence=None, status=None)
    assert stereo.score(result, truth)["D1"] == 50
    assert stereo.score(result, truth, benchmark="kitti2015")["D1"] == 25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 3, 4)), np.ones((3, 4))), "estimate has 2 maps, the truth 1"),
        ((np.ones((3, 4)), np.ones((3, 5))), "Sizes differ"),
        ((np.ones((3, 4)), np.ones((3, 4)), np.zeros((3, 4), bool)), "no known pixel"),
        ((np.ones(4), np.ones(4)), "must have shape"),
        ((None, np.ones((3, 4))), "must be a tensor or an array"),
    ],
)
def test_what_score_refuses(arguments, message):
    with pytest.raises(stereo.StereoError, match=message):
        stereo.score(*arguments)


def test_a_list_of_maps_is_no_batch():
    maps = [np.ones((2, 3)), np.ones((3, 3))]
    with pytest.raises(stereo.StereoError, match="a tensor or an array"):
        stereo.score(maps, maps)


def test_a_padded_output_is_put_right():
    with pytest.raises(stereo.StereoError, match="crop any padding"):
        stereo.evaluate(lambda *_: torch.ones(4, 4), [[*np.ones((3, 3, 4))]])


def test_a_network_that_needs_even_sizes_is_padded():
    def network(left, right):
        coarse = torch.nn.functional.avg_pool2d(left[:, :1], 8)
        return 0 * left[:, :1] + 0 * torch.nn.functional.interpolate(coarse, scale_factor=8) + 1

    assert stereo.evaluate(network, [[*np.ones((3, 19, 21))]])["all"]["avgerr"] == 0
