from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from stereo.cli import main
from stereo.datasets import official
from tests.datasets import mock_data as mock

SIZES = [(5, 12), (6, 11), (4, 10)]


def submit(tmp_path, *options, results=True):
    arguments = ["submit", tmp_path / "in", "--out", tmp_path / "s.zip", *options]
    arguments += ["--results", tmp_path / "out"] if results else []
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def packed(tmp_path):
    with ZipFile(tmp_path / "s.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def kitti_test_set(tmp_path, count, views=("image_2", "image_3")):
    shapes = [SIZES[number % 3] for number in range(count)]
    mock.kitti(tmp_path / "in/testing", shapes, views, truths=())
    for number, shape in enumerate(shapes):
        mock.results(tmp_path / "out", {f"{number:06d}_10": 5}, shape)


@pytest.mark.parametrize(
    ("views", "count", "folder"),
    [(("image_2", "image_3"), 200, "disp_0/"), (("image_0", "image_1"), 195, "")],
)
def test_kitti_holds_each_test_pair_at_its_own_size(tmp_path, views, count, folder):
    kitti_test_set(tmp_path, count, views)
    mock.kitti(tmp_path / "in/training", views=views)
    assert submit(tmp_path).exit_code == 0
    files = packed(tmp_path)
    assert list(files) == [f"{folder}{number:06d}_10.png" for number in range(count)]
    for content, shape in zip(files.values(), SIZES, strict=False):
        values = np.array(Image.open(BytesIO(content)))
        assert (values.shape, values.dtype, values[0, 0]) == (shape, np.uint16, 5 * 256)


def test_missing_pairs_are_listed(tmp_path):
    kitti_test_set(tmp_path, 3)
    assert "lacks 197 of the 200 pairs" in submit(tmp_path).stderr
    (tmp_path / "out/000001_10.pfm").unlink()
    assert "000001_10 lacks" in submit(tmp_path, "--partial").stderr
    assert not (tmp_path / "s.zip").exists()


@pytest.mark.parametrize(
    ("value", "shape", "cause"), [(5, (5, 12), "is 12 x 5"), (300, (4, 10), "under 256")]
)
def test_a_bad_map_leaves_the_old_archive(tmp_path, value, shape, cause):
    kitti_test_set(tmp_path, 3)
    mock.results(tmp_path / "out", {"000002_10": value}, shape)
    (tmp_path / "s.zip").write_bytes(b"old")
    message = submit(tmp_path, "--partial").stderr
    assert "Pair 000002_10" in message
    assert cause in message
    assert (tmp_path / "s.zip").read_bytes() == b"old"


def test_a_negative_disparity_gets_a_remedy_that_kitti_allows(tmp_path):
    kitti_test_set(tmp_path, 3)
    mock.results(tmp_path / "out", {"000002_10": -0.4}, SIZES[2])
    assert "from 0 to under 256. Clip yours." in submit(tmp_path, "--partial").stderr


def test_middlebury_takes_the_training_scenes_alone_or_all(tmp_path):
    for name in official.MIDDEVAL3_TRAINING:
        mock.scene(tmp_path / "in/trainingQ" / name)
        mock.results(tmp_path / "out", {name: 5})
    assert "Pass --seconds" in submit(tmp_path).stderr
    submit(tmp_path, "--name", "MINE", "--seconds", 1.5)
    files = packed(tmp_path)
    assert (len(files), float(files["trainingQ/Teddy/timeMINE.txt"])) == (30, 1.5)
    assert files["trainingQ/Teddy/disp0MINE.pfm"].startswith(b"Pf\n40 12\n")
    mock.scene(tmp_path / "in/testQ/Hoops", truth=None)
    assert "lacks 14 of the 30" in submit(tmp_path).stderr


def test_middlebury_maps_with_holes_are_sparse(tmp_path):
    mock.scene(tmp_path / "in/testQ/Hoops", truth=None)
    mock.results(tmp_path / "out", {"Hoops": np.nan})
    assert "--sparse" in submit(tmp_path, "--partial", "--seconds", 1).stderr
    submit(tmp_path, "--partial", "--seconds", 1, "--sparse")
    assert list(packed(tmp_path)) == ["testQ/Hoops/disp0stereo_s.pfm", "testQ/Hoops/timestereo.txt"]
    assert "cannot name a method" in submit(tmp_path, "--name", "../x").stderr


def test_eth3d_from_a_method(tmp_path, device):
    mock.scene(tmp_path / "in/two_view_training/forest_1s", (20, 90))
    mock.scene(tmp_path / "in/two_view_test/tunnel_1l", (20, 90), truth=None)
    submit(tmp_path, "--partial", "--method", "mc-cnn-census", "--device", device, results=False)
    files = packed(tmp_path)
    assert list(files) == [
        f"low_res_two_view/{scene}.{end}"
        for scene in ("forest_1s", "tunnel_1l")
        for end in ("pfm", "txt")
    ]
    word, seconds = files["low_res_two_view/tunnel_1l.txt"].split()
    assert word == b"runtime"
    assert float(seconds) > 0
