"""Depth as truth, and truth that is not what it is taken for."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import stereo
from stereo._utils.spelling import as_flags
from stereo.datasets import find_datasets
from stereo.datasets.truth_check import truth_fault
from stereo.io.files import ReadOptions
from tests.commands import refusal, succeed
from tests.datasets.mock_data import save_image

FOCAL, BASELINE = 400, 0.1
CAMERA = stereo.Calibration(size=(256, 96), focal=FOCAL, baseline=BASELINE)
DISPARITY = np.linspace(12, 24, 96, dtype="f4")[:, None].repeat(256, 1)
DEPTH = FOCAL * BASELINE / DISPARITY
TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (96, 300), "u1"), (0, 0), 1)


@pytest.fixture(autouse=True)
def _beside_a_wall_that_leans_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y, x = np.indices(DISPARITY.shape, "f4")
    save_image(Path("set/left/0.png"), TEXTURE[:, :256])
    save_image(Path("set/right/0.png"), cv2.remap(TEXTURE, x + DISPARITY, y, cv2.INTER_CUBIC))


def save_truth(values):
    if values.dtype == np.uint16:
        save_image(Path("set/truth/0.png"), values)
    else:
        stereo.write_disparity("set/truth/0.pfm", values)


def fault(**options):
    with as_flags():
        return truth_fault(stereo.open_dataset("set", **options).pairs)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (np.uint16(1000 * DEPTH), {}, "seem to hold depth. Add --truth-depth"),
        (DEPTH, {}, "seem to hold depth"),
        (-DISPARITY, {}, "--truth-scale -1."),
        (np.uint16(100 * DISPARITY), {}, "--truth-scale 100."),
        (2 * DISPARITY, {}, "--truth-scale 2."),
        (DISPARITY + 30, {}, "-30 px added"),
        (DISPARITY, {"truth_depth": CAMERA}, "Leave out --truth-depth"),
        (1000 * DEPTH, {"truth_depth": CAMERA}, "--truth-scale 1000."),
        (np.uint16(256 * DEPTH), {"truth_depth": CAMERA}, "--truth-scale 256."),
    ],
)
def test_misread_truth_is_named_with_its_cause(values, options, cause):
    save_truth(values)
    assert cause in fault(**options)


def test_views_that_are_no_pair_fit_no_truth():
    save_truth(DISPARITY)
    assert fault() is None
    save_image(Path("set/right/0.png"), TEXTURE[::-1, :256])
    assert "No scale or sign" in fault()
    save_image(Path("set/left/0.png"), np.zeros((96, 256), np.uint8))
    assert fault() is None  # Without texture there is no telling.


@pytest.mark.parametrize("folder", ["train", "val"])
def test_real_truth_passes_and_fails_at_twice_its_scale(data, folder):
    for dataset in find_datasets(data(folder)):
        assert truth_fault(dataset.pairs[:2]) is None
    options = ReadOptions(truth_scale=128)
    assert "truth_scale=256" in truth_fault(
        find_datasets(data(f"{folder}/kitti2015"), options)[0].pairs[:1]
    )


@pytest.mark.parametrize("values", [np.uint16(np.rint(1000 * DEPTH)), DEPTH])
def test_depth_becomes_disparity_and_0_is_unknown(values):
    values = values.copy()
    values[0] = 0
    save_truth(values)
    camera = stereo.Calibration(size=(256, 96), focal=FOCAL, baseline=BASELINE, doffs=2)
    disparity = stereo.open_dataset("set", truth_depth=camera)[0]["disparity"]
    assert disparity[0].isnan().all()
    np.testing.assert_allclose(disparity[1:], DISPARITY[1:] - 2, atol=0.01)


def test_raw_views_and_their_depth_are_rectified():
    """The rig is turned by 10 degrees against its baseline, and faces a wall 2 m away."""
    matrix = np.array([[FOCAL, 0, 127.5], [0, FOCAL, 47.5], [0, 0, 1]])
    step = BASELINE * np.array([np.cos(np.radians(10)), 0, np.sin(np.radians(10))])
    to_right = matrix @ (np.eye(3) - np.outer(step, (0, 0, 1 / 2))) @ np.linalg.inv(matrix)
    save_image(Path("set/right/0.png"), cv2.warpPerspective(TEXTURE, to_right, (256, 96)))
    save_truth(np.full((96, 256), 2, np.float32))
    rig = {"K1": matrix, "K2": matrix, "D1": np.zeros(5), "D2": np.zeros(5), "R": np.eye(3)}
    np.savez("c.npz", **rig, T=-step)
    camera = stereo.read_calibration("c.npz", image="set/left/0.png", calib_unit="m")
    item = stereo.open_dataset("set", truth_depth=camera)[0]
    matched = stereo.predict(item["left"], item["right"], method="census", disp_max=32).disparity
    assert (matched - item["disparity"])[:, 40:].nanmedian().abs() < 0.1

    mask = np.zeros((96, 256), np.uint8)
    mask[30:60, 120:180] = 255
    for role in ("mask", "left"):
        save_image(Path(f"set/{role}/0.png"), mask)
    item = stereo.open_dataset("set", truth_depth=camera)[0]
    is_white = item["left"][0] > 0.5
    assert (item["visible"] != is_white).sum() < 0.05 * is_white.sum()


def test_commands_take_depth_with_a_calibration():
    save_truth(np.uint16(np.rint(1000 * DEPTH)))
    words = "evaluate", "set", "--method", "census", "--disp-max", 32, "--json", "s.json"
    assert "needs --calib, or --focal" in refusal(*words, "--truth-depth")
    assert "--focal needs --truth-depth" in refusal(*words, "--focal", FOCAL)
    notes = succeed(*words, "--truth-depth", "--focal", FOCAL, "--baseline", f"{BASELINE}m").stderr
    assert "Warning" not in notes


@pytest.mark.parametrize("scale", [256, 2000])
@pytest.mark.parametrize(
    "line", ["score --estimate maps/0.pfm --truth set/truth/0.png", "evaluate set --results maps"]
)
def test_the_scale_that_an_estimate_suggests_for_depth_is_the_right_one(line, scale):
    save_truth(np.uint16(np.rint(scale * DEPTH)))
    save_image(Path("set/left/0.png"), np.zeros((96, 256), np.uint8))  # So the views cannot tell.
    stereo.write_disparity("maps/0.pfm", DISPARITY)
    words = *line.split(), "--truth-depth", "--focal", FOCAL, "--baseline", f"{BASELINE}m"
    assert f"--truth-scale {scale}." in succeed(*words).stderr
    assert "Warning" not in succeed(*words, "--truth-scale", scale).stderr
