import tracemalloc

import numpy as np
import pytest

from stereo import StereoError
from stereo.datasets import open_dataset
from stereo.datasets.layouts.mc_cnn import extra_validation_pairs
from stereo.io.images import read_image
from tests.commands import succeed
from tests.datasets import mock_data as mock


def names(dataset):
    splits = dataset.pairs, dataset.validation_pairs, dataset.test_pairs
    return [[pair.name for pair in pairs] for pairs in splits]


def test_kitti_loses_its_padding_and_shows_the_listed_pixels(tmp_path):
    mock.kitti(tmp_path / "data.kitti/unzip/training")
    dataset = open_dataset(mock.mc_cnn_kitti(tmp_path / "data.kitti"))
    assert names(dataset) == [["000002_10", "000000_10"], ["000001_10"], ["000000_10"]]
    for pair in (*dataset.pairs, *dataset.validation_pairs):
        left, right, truth = pair.read_all()
        assert (left.shape, pair.default_disp_max()) == (mock.SHAPE, 228)
        assert np.array_equal(left[:, 5:], right[:, :-5])
        assert np.argwhere(truth.visible).tolist() == [[6, x] for x in range(20, 28)]
        assert np.isfinite(truth.regions["nonocc"][0]).tolist() == [False] * 10 + [True] * 30
    assert open_dataset(tmp_path / "data.kitti/unzip").kind == "kitti2015"


def test_what_preprocessing_writes_is_read_back_a_pair_at_a_time(tmp_path):
    source = mock.kitti(tmp_path / "in", [(352, 40 + n) for n in range(8)])
    succeed("preprocess", "kitti", source, "--format", "mc-cnn", "--out", tmp_path / "out")
    tracemalloc.start()
    dataset = open_dataset(tmp_path / "out")
    _, right, truth = (pair := dataset.validation_pairs[1]).read_all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "out/x0.bin").stat().st_size / 8
    crop = read_image(source / f"image_3/{pair.name}.png")[2:]
    np.testing.assert_allclose(right, (crop - crop.mean()) / crop.std(ddof=1), atol=1e-6)
    assert truth.visible[:, 6:].all()
    assert not truth.visible[:, :6].any()


def test_what_preprocessing_writes_for_middlebury_is_read_back(tmp_path):
    scene, out = mock.scene(tmp_path / "in/Piano"), tmp_path / "out"
    succeed("preprocess", "middlebury", scene, "--format", "mc-cnn", "--out", out)
    (pair,) = open_dataset(out).pairs
    assert pair.read_truth().visible[0].tolist() == [False] * 10 + [True] * 30
    assert np.array_equal(pair.read_lightings(), [[pair.read_views()]])


def test_middlebury_has_its_lightings_and_other_right_views(tmp_path):
    dataset = open_dataset(mock.mc_cnn_middlebury(tmp_path, channels=3))
    assert names(dataset) == [[f"scene{n}" for n in range(1, 5)], ["scene5"], ["Piano", "Hoops"]]
    assert [pair.default_disp_max() for pair in dataset.pairs] == [None, 16, 16, 16]
    lightings = dataset.pairs[0].read_lightings()
    assert list(map(len, lightings)) == [3, 2]
    stored = np.fromfile(tmp_path / "x_1_3.bin", np.float32).reshape(2, 2, 3, *mock.SHAPE)
    assert np.array_equal(lightings[1], stored.transpose(0, 1, 3, 4, 2))
    assert np.array_equal(dataset.pairs[0].read_views(), lightings[0][1])
    exposed, lit = extra_validation_pairs(dataset.validation_pairs)
    assert (exposed.name, lit.name) == ("scene5E", "scene5L")
    assert np.array_equal(*lit.read_views())


def test_a_lighting_may_have_another_size_than_the_truth(tmp_path):
    mock.save_bin(mock.mc_cnn_middlebury(tmp_path) / "x_5_3.bin", np.ones((1, 2, 1, 13, 41), "f4"))
    lightings = open_dataset(tmp_path).validation_pairs[0].read_lightings()
    assert [lighting[0][0].shape for lighting in lightings] == [mock.SHAPE, (13, 41)]


def test_train_and_evaluate_read_the_folder(tmp_path):
    data, out = mock.mc_cnn_middlebury(tmp_path / "data"), tmp_path / "w.safetensors"
    method = ("--method", "mc-cnn-fast", "--device", "cpu")
    small = ("--set", "channels=8", "--batch", 2, "--steps", 2)
    succeed("train", *method, *small, "--data", data, "--out", out, "--recipe", "published")
    assert "scene5" in succeed("evaluate", data, *method, "--weights", out, "--per-pair").stdout


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x1.bin", b"short", "x1.bin is damaged.*5 bytes"),
        ("x0.bin.dim", b"4\n-1", "more than sizes"),
        ("x0.bin.type", b"float64", "none of float32"),
        ("metadata.bin.dim", b"12", "12 instead of any x 3"),
        ("tr.bin.dim", None, "Cannot read.*tr.bin.dim"),
        ("dispnoc.bin", None, "Cannot read.*dispnoc.bin"),
        ("te.bin", np.array([4]), "outside 1 to 3"),
        (
            "metadata.bin",
            np.array([[14, 99, n] for n in range(4)], np.int32),
            "does not fit metadata",
        ),
        ("nnz_te.bin", np.array([[2, 12, 0, 5]], np.float32), "outside the image"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, cause):
    path = mock.mc_cnn_kitti(tmp_path) / name
    path.unlink()
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        mock.save_bin(path, content)
    with pytest.raises(StereoError, match=cause):
        open_dataset(tmp_path).validation_pairs[0].read_all()
