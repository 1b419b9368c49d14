"""Truth of another scale or sign, and truth with a nodata value, in each command that reads it."""

import json

import numpy as np
import pytest
from PIL import Image

from stereo import write_disparity
from stereo.datasets import open_dataset
from stereo.datasets.truth_check import common_factor
from stereo.errors import InputError
from tests.commands import refusal, stereo, succeed
from tests.datasets import mock_data as mock

RAMP = np.tile(np.linspace(10, 50, 40, dtype=np.float32).round(), (12, 1))
SCORE = "score", "--estimate", "e.pfm", "--json", "s.json", "--truth"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_disparity("e.pfm", RAMP)


def total(region="all"):
    with open("s.json") as file:  # noqa: PTH123
        return json.load(file)["total"]["scores"][region]


@pytest.mark.parametrize(
    ("name", "scale"),
    [("t.png", 32), ("t.png", 100), ("t.png", 128), ("t.png", 1), ("t.pfm", -1), ("t.npy", 16)],
)
def test_the_warning_names_the_scale_that_gives_a_perfect_score(name, scale):
    write_disparity(name, RAMP * scale / (256 if name == "t.png" else 1))
    assert f"give --truth-scale {scale}." in succeed(*SCORE, name).stderr
    assert not succeed(*SCORE, name, "--truth-scale", scale).stderr
    assert total()["avgerr"] == 0


@pytest.mark.parametrize(("name", "mode"), [("t.png", "L"), ("t.png", "RGB"), ("t.tif", "L")])
def test_whole_numbers_need_a_scale_and_0_is_unknown(name, mode):
    Image.fromarray((4 * RAMP * (RAMP > 10)).astype(np.uint8)).convert(mode).save(name)
    assert "Give --truth-scale" in refusal(*SCORE, name)
    succeed(*SCORE, name, "--truth-scale", 4)
    assert (total()["avgerr"], total()["pixels"]) == (0, 12 * 39)


@pytest.mark.parametrize("scale", ["0", "nan", "inf"])
def test_a_scale_must_be_one(scale):
    assert "other than 0" in refusal(*SCORE, "e.pfm", "--truth-scale", scale)


@pytest.mark.parametrize(
    "estimate",
    [
        RAMP * 1.05,
        RAMP[:, ::-1],
        RAMP - 9,
        RAMP * 0,
        RAMP * np.nan,
        np.where(RAMP > 30, RAMP / 2, RAMP),
    ],
)
def test_a_poor_estimate_is_no_matter_of_scale(estimate):
    assert common_factor(estimate, RAMP) is None


def test_a_set_gets_one_warning_and_no_advice_on_the_range(tmp_path):
    for name in ("A", "B"):
        mock.scene(tmp_path / "trainingQ" / name, (24, 80), truth=-mock.SHIFT)
    for command in ("summarize", "evaluate"):
        line = command, ".", "--method", "census", "--json", "s.json"
        warnings = succeed(*line).stderr
        assert (warnings.count("--truth-scale -1."), "Widen" in warnings) == (1, False)
        assert "--truth-scale" not in succeed(*line, "--truth-scale", -1).stderr
    assert total("nonocc")["bad 1"] < 2


def test_preprocessing_stores_pixels(tmp_path):
    mock.kitti(tmp_path / "in")
    succeed("preprocess", "kitti", "in", "--out", "out", "--truth-scale", 128, "--device", "cpu")
    assert (open_dataset("out").pairs[0].read_truth().disparity == 2 * mock.SHIFT).all()


def test_training_and_validation_read_the_truth_at_that_scale(tmp_path, monkeypatch):
    def stop(datasets, _processes):
        raise InputError(f"It is {datasets[0].pairs[0].read_truth().disparity.mean():g} px.")

    monkeypatch.setattr("stereo.training.inputs.data_digest", stop)
    mock.plain(tmp_path / "in", ["a"])
    mock.save_image(tmp_path / "in/truth/a.png", np.full(mock.SHAPE, 4 * mock.SHIFT, np.uint8))
    (tmp_path / "in/truth/a.pfm").unlink()
    line = "train", "--out", "w.safetensors", "--data", "in", "--validate", "in", "--device", "cpu"
    assert f"It is {mock.SHIFT:g} px" in refusal(*line, "--truth-scale", 4)


def test_nodata_in_a_sets_truth(tmp_path):
    mock.plain(tmp_path / "in", ["a"])
    write_disparity("in/truth/a.pfm", np.where(RAMP > 10, RAMP, -999))
    write_disparity("maps/a.pfm", RAMP)
    succeed("evaluate", "in", "--results", "maps", "--nodata", -999, "--json", "s.json")
    assert (total()["avgerr"], total()["pixels"]) == (0, 12 * 39)


def test_an_empty_estimate_is_all_bad_on_eth3d(tmp_path):
    for name in ("forest_1s", "forest_2s"):
        mock.scene(tmp_path / "in" / name)
    mock.results(tmp_path / "maps", {"forest_1s": np.nan, "forest_2s": mock.SHIFT})
    result = stereo("evaluate", "in", "--results", "maps", "--json", "s.json")
    assert "forest_1s has no value" in result.stderr
    assert (total()["bad 1"], total()["density"], total()["avgerr"]) == (50, 50, None)
