import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from stereo import read_disparity
from stereo.io.images import encode_image, read_image
from tests.commands import refusal, stereo, succeed
from tests.geometry import files
from tests.pairs import lowered, sample, shifted_noise

PAIR = "--left", "l.png", "--right", "r.png"
PREDICT = "predict", *PAIR, "--method", "census", "--out", "d.pfm"
LEFT, RIGHT = shifted_noise(10, 60, 120)
GREEN, RED = (0, 255, 0), (255, 40, 40)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(left, right):
    for name, image in (("l.png", left), ("r.png", right)):
        Path(name).write_bytes(encode_image(".png", image))


def shows(path, colour):
    return (read_image(path) == colour).all(2).any()


def test_a_sound_pair_gets_its_figures_and_a_picture_that_replaces_none():
    save(LEFT, RIGHT)
    report = succeed("check", *PAIR).stdout
    assert all(part in report for part in ("0.00 px", "about 10 to 10", "[0, 64)", "No fault"))
    assert read_image("l-rows.png").shape == (60, 240, 3)
    assert shows("l-rows.png", GREEN)
    assert not shows("l-rows.png", RED)
    assert "l-rows-2.png" in succeed("check", *PAIR).stderr


def test_of_a_sequence_the_first_readable_frame_is_checked():
    for side, view in (("l", LEFT), ("r", lowered(RIGHT, 3))):
        Path(f"{side}0.png").write_bytes(b"broken")
        Path(f"{side}1.png").write_bytes(encode_image(".png", view))
        Path(f"{side}2.png").write_bytes(encode_image(".png", LEFT))
    result = stereo("check", "--left", "l?.png", "--right", "r?.png")
    assert "--row-offset 3.00" in result.stdout
    assert shows("l1-rows.png", RED)
    assert "named twice" in refusal(
        "check", "--left", "l?.png", "--right", "r?.png", "--out", "r2.png"
    )


def test_a_fault_sets_the_exit_status_and_its_remedy_clears_it():
    save(LEFT, lowered(RIGHT, 3))
    result = stereo("check", *PAIR, "--out", "rows.png")
    assert result.exit_code == 1
    assert "--row-offset 3.00" in result.stdout
    assert shows("rows.png", RED)
    succeed("check", *PAIR, "--row-offset", 3)

    assert "Warning: The rows are out of line" in succeed(*PREDICT).stderr
    assert "Warning" not in succeed(*PREDICT, "--no-checks").stderr
    assert "Warning" not in succeed(*PREDICT, "--row-offset", 3).stderr
    assert np.abs(read_disparity("d.pfm")[:50, 20:] - 10).max() < 0.25


def test_a_vertical_pair_is_drawn_one_view_above_the_other():
    save(LEFT.T, RIGHT.T)
    assert "Columns" in succeed("check", *PAIR, "--vertical").stdout
    assert read_image("l-rows.png").shape == (240, 60, 3)


def test_a_blank_pair_is_drawn_too():
    save(LEFT * 0, RIGHT * 0)
    assert "no texture" in stereo("check", *PAIR).stdout
    assert read_image("l-rows.png").shape == (60, 240, 3)


def test_a_turned_view_is_sound_with_its_calibration(tmp_path):
    left, right, _ = sample()
    rotation, matrix = cv2.Rodrigues(np.radians([0, 0, 2.0]))[0], files.SAMPLE.k[1]
    save(left, cv2.warpPerspective(right, matrix @ rotation @ np.linalg.inv(matrix), (741, 500)))
    assert "turned by 2.0 degrees" in stereo("check", *PAIR).stdout
    rig = replace(files.SAMPLE, r=rotation, t=rotation @ files.SAMPLE.t)
    assert "No fault" in succeed("check", *PAIR, "--calib", *files.kalibr(tmp_path, rig)).stdout


def test_a_vertical_calibration_needs_no_option(tmp_path):
    save(LEFT.T, RIGHT.T)
    k = files.matrix(100, 30, 60), files.matrix(100, 30, 70)
    (calibration,) = files.kalibr(tmp_path, files.Rig((60, 120), k, t=(0, -0.2, 0)))
    succeed("check", *PAIR, "--calib", calibration)
    assert "Warning" not in succeed(*PREDICT, "--calib", calibration, "--depth", "z.pfm").stderr
    assert np.median(read_disparity("z.pfm")) == pytest.approx(100 * 0.2 / (10 + 10), rel=0.01)


def test_max_memory_shows_its_tiles():
    save(*shifted_noise(10, 120, 400))
    assert re.search(r"4 MB: matching \d+ tiles", succeed(*PREDICT, "--max-memory", "4MB").stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", *PAIR, "--out", "l.png"], "named twice"),
        (["check", *PAIR, "--out", "rows.pfm"], "no picture format"),
        ([*PREDICT, "--max-memory", "4"], "with its unit"),
    ],
)
def test_bad_options_are_named(arguments, message):
    save(LEFT, RIGHT)
    assert message in refusal(*arguments)
