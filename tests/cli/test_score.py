import json

import numpy as np
import pytest
from click.testing import CliRunner

from stereo import write_disparity
from stereo.cli import main
from tests.datasets import mock_data as mock


def score(estimate, truth, *options):
    arguments = ["score", "--estimate", estimate, "--truth", truth, *options]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("plain", {"D1": 13.62, "bad 3": 14.94, "density": 99.82}),
        ("kitti2015", {"D1": 13.62}),
        ("kitti2012", {"bad 3": 14.94}),
    ],
)
def test_the_kitti_kits_sample(tmp_path, data, rules, expected):
    kit, out = data("formats/kitti-devkit"), tmp_path / "s.json"
    result = score(kit / "disp_est.png", kit / "disp_gt.png", "--benchmark", rules, "--json", out)
    figures = json.loads(out.read_text())["total"]["scores"]["all"]
    assert {name: round(figures[name], 2) for name in expected} == expected
    assert all(str(value) in result.stdout for value in expected.values())


def test_mask(tmp_path):
    write_disparity(tmp_path / "e.npy", [[1, 9, 9, 1]])
    write_disparity(tmp_path / "t.pfm", [[1, 1, 1, np.nan]])
    mock.save_image(tmp_path / "m.png", np.uint8([[255, 255, 128, 255]]))
    result = score(tmp_path / "e.npy", tmp_path / "t.pfm", "--mask", tmp_path / "m.png")
    assert "D1 (%) 50.00 66.67" in " ".join(result.stdout.split())


def test_sizes_must_agree_and_no_input_is_overwritten(tmp_path):
    estimate, truth = tmp_path / "e.pfm", tmp_path / "t.pfm"
    write_disparity(estimate, np.ones((2, 3)))
    write_disparity(truth, np.ones((2, 4)))
    assert "estimate is 3 x 2, the truth is 4 x 2" in score(estimate, truth).stderr
    assert "named twice" in score(truth, truth, "--json", truth).stderr
