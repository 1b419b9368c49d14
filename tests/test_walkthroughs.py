"""The walk-throughs' commands and code run as they are printed, on small inputs.

That for two photographs ends in a browser, and is tested with the viewer.
"""

import shlex
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from stereo import read_disparity
from tests.commands import succeed
from tests.conftest import REPOSITORY
from tests.datasets import mock_data
from tests.geometry.boards import scenes
from tests.geometry.boards.test_calibrate import first
from tests.geometry.files import pose
from tests.test_manual import BLOCK


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(page):
    """Runs each block in turn, and gives the variables that the code leaves."""
    variables = {}
    for language, block in BLOCK.findall((REPOSITORY / "docs" / page).read_text("utf-8")):
        if language == "python":
            exec(compile(block, page, "exec"), variables)
            continue
        for line in block.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line)
            assert program == "stereo"
            succeed(*arguments)
    return variables


def test_a_new_camera():
    # That module skips this test without the extra `bags`.
    from tests.cli.test_predict_bag import recording, write_bag

    wall = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8).repeat(8, 0).repeat(8, 1)
    ahead = pose(np.eye(3), (0, 0, 0.6))
    for side, (name, views) in enumerate(zip(("left", "right"), first(6), strict=True)):
        for index, view in enumerate(views):
            mock_data.save_image(Path(f"boards/{name}/{index}.png"), view)
        cv2.imwrite(f"{name}.png", scenes.photograph(scenes.NORMAL, side, wall, 20, ahead))
    write_bag("run.bag", recording())
    both = np.hstack([cv2.imread("left.png"), cv2.imread("right.png")])
    video = cv2.VideoWriter("drive.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, both.shape[1::-1])
    video.write(both)
    video.release()

    variables = follow("new-camera.md")
    metres = 0.6 * 0.025 / scenes.SQUARE  # The page's squares are smaller than the rendered ones.
    for depth in (read_disparity("depth.tif"), variables["points"][:, 2]):
        assert np.nanmedian(depth) == pytest.approx(metres, rel=0.02)
    frames = [cv2.imread(str(p), cv2.IMREAD_UNCHANGED) for p in sorted(Path("depth").glob("*.png"))]
    assert [np.median(z[z > 0]) for z in frames] == pytest.approx([4000, 2500, 2000], rel=0.05)
    named = "board.pdf", "rig-views.png", "ros/left.yaml", "ros/right.yaml", "cloud.ply"
    named += "clouds/000000.ply", "depth.mp4"
    assert all(Path(name).exists() for name in named)


def test_a_network_of_ones_own():
    root = Path("data/kitti2015")
    mock_data.kitti(root / "training", [(24, 64)] * 5, truths=("disp_noc_0", "disp_occ_0"))
    mock_data.kitti(root / "testing", [(4, 16)] * 200, truths=())

    variables = follow("own-network.md")
    assert variables["network"].describe.weight.grad.abs().sum() > 0
    for method in ("mine", "learned", "census"):
        assert variables["scores"][method]["noc"]["D1"] < 25
    assert "mine" in Path("report.html").read_text("utf-8")
    with zipfile.ZipFile("kitti.zip") as archive:
        assert len(archive.namelist()) == 200
