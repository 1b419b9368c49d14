import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from stereo import StereoError, write_disparity
from stereo.datasets import open_dataset
from stereo.datasets.preprocessing import Options, preprocess, split_indices
from stereo.io.images import read_image
from tests.datasets import mock_data as mock


def run(root, out, device="cpu", **options):
    return preprocess(open_dataset(root), out, Options(device=device, **options))


def read_bin(folder, name):
    shape = [int(size) for size in (folder / f"{name}.bin.dim").read_text().split()]
    dtype = (folder / f"{name}.bin.type").read_text()
    return np.fromfile(folder / f"{name}.bin", dtype).reshape(shape)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("count", "first", "last"), [(194, [18, 155, 30, 67], 174), (200, [142, 56, 198, 77], 173)]
)
def test_split_follows_mc_cnns_rule(count, first, last):
    training, validation = split_indices(count, None, 42)
    assert (validation[:4], validation[-1], len(validation)) == (first, last, 40)
    assert sorted(training + validation) == list(range(count))


def test_split_leaves_a_pair_to_train_on():
    assert split_indices(1, None, 42) == ([0], [])
    with pytest.raises(StereoError, match="3 of 3"):
        split_indices(3, 3, 42)


def test_each_step_by_hand(tmp_path, device):
    root = mock.kitti(tmp_path / "kitti", [(1, 8)])
    # Column 1 matches column 0; 3 lands right of 5's match; 6 is white; 7 is too far away.
    truth = [[np.nan, 1, 1, 0.75, np.nan, 3, 1, 0.5]]
    write_disparity(root / "disp_noc_0/000000_10.png", truth)
    mock.save_image(root / "image_2/000000_10.png", np.uint8([[1, 2, 3, 4, 5, 254, 255, 8]]))
    outcome = run(root, tmp_path / "out", device, remove_saturated=True)
    assert list(outcome.pixels.values()) == [6, 0, 1, 1, 1, 1, 2]
    assert np.load(tmp_path / "out/pairs/000000/pixels.npy").tolist() == [(0, 2, 1), (0, 5, 3)]
    assert run(root, tmp_path / "with white", device).pixels["listed"] == 3


def test_reproduces_the_recorded_removals(tmp_path, data, device):
    recorded = np.load(data("mc-cnn/small_ops.npz"))
    truth = recorded["truth"]
    mock.save_views(tmp_path / "in/left.png", tmp_path / "in/right.png", truth.shape)
    write_disparity(tmp_path / "in/truth.pfm", np.where(truth > 0, truth, np.nan))
    # As KITTI, but through a PFM file, because a PNG would round the recorded values.
    dataset = replace(open_dataset(tmp_path / "in"), kind="kitti2015")
    tally = preprocess(dataset, tmp_path / "out", Options(device=device)).pixels

    expected = recorded["after_remove_occluded"]
    pixels = np.load(tmp_path / "out/pairs/000000/pixels.npy")
    np.testing.assert_array_equal((pixels["y"], pixels["x"]), np.nonzero(expected > 0.5))
    np.testing.assert_array_equal(pixels["disparity"], expected[expected > 0.5])
    out_of_frame = np.count_nonzero(truth != recorded["after_remove_nonvisible"])
    assert tally["removed: match out of frame"] == out_of_frame


def test_output_opens_as_a_data_set(tmp_path):
    mock.kitti(tmp_path / "in/training", [(*mock.SHAPE, 3)] * 4)
    mock.kitti(tmp_path / "in/testing", [mock.SHAPE], truths=())
    run(tmp_path / "in", tmp_path / "out")
    dataset = open_dataset(tmp_path / "out")
    assert [len(dataset.pairs), len(dataset.validation_pairs), len(dataset.test_pairs)] == [3, 1, 1]

    pair = dataset.pairs[0]
    left, _, truth = pair.read_all()
    grey = read_image(tmp_path / f"in/training/image_2/{pair.name}.png") @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(left, (grey - grey.mean()) / grey.std(ddof=1), atol=1e-6)
    assert (left.dtype, pair.default_disp_max()) == (np.float32, 192)
    assert (truth.disparity == mock.SHIFT).all()
    assert truth.visible[0].tolist() == [False] * 6 + [True] * 34


def test_a_later_format_is_refused(tmp_path):
    run(mock.kitti(tmp_path / "in"), tmp_path / "out")
    path = tmp_path / "out/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(StereoError, match="Preprocess the data again"):
        open_dataset(tmp_path / "out")


def test_mc_cnn_files_for_kitti(tmp_path):
    mock.kitti(tmp_path / "in/training", [(375, 50), (370, 40)])
    mock.kitti(tmp_path / "in/testing", [(376, 45)], truths=())
    out = tmp_path / "out"
    run(tmp_path / "in", out, output_format="mc-cnn", hold_out=1)

    assert read_bin(out, "metadata").tolist() == [[375, 50, 0], [370, 40, 1], [376, 45, 0]]
    assert (read_bin(out, "te").tolist(), read_bin(out, "tr").tolist()) == ([1], [2])
    assert [(out / f"{n}.bin.type").read_text() for n in ("tr", "metadata")] == ["int64", "int32"]
    right = read_bin(out, "x1")
    crop = read_image(tmp_path / "in/training/image_3/000000_10.png")[25:]
    assert right.shape == (3, 1, 350, 1242)
    np.testing.assert_allclose(
        right[0, 0, :, :50], (crop - crop.mean()) / crop.std(ddof=1), atol=1e-6
    )
    assert not right[0, 0, :, 50:].any()
    assert read_bin(out, "dispnoc").sum(axis=(1, 2, 3)).tolist() == [5 * 350 * 50, 5 * 350 * 40]
    assert read_bin(out, "nnz_tr")[[0, -1]].tolist() == [[2, 0, 6, 5], [2, 349, 39, 5]]
    assert len(read_bin(out, "nnz_te")) == 350 * 44


def test_mc_cnn_files_for_middlebury(tmp_path):
    scene = mock.scene(tmp_path / "in/trainingH/Piano")
    mock.save_views(scene / "im1E.png", scene / "im1L.png")
    for exposure in range(7):
        views = (scene / f"ambient/L1/im{side}e{exposure}.png" for side in (0, 1))
        mock.save_views(*views, seed=exposure)
    mock.scene(tmp_path / "in/testH/Hoops", truth=None)
    out = tmp_path / "out"
    run(tmp_path / "in", out, output_format="mc-cnn", colour=True)

    assert read_bin(out, "meta").tolist() == [[12, 40, 16]] * 2
    assert [read_bin(out, f"x_{n}_1").shape for n in (1, 2)] == [(4, 3, 12, 40), (2, 3, 12, 40)]
    lit, last = read_bin(out, "x_1_2"), read_image(scene / "ambient/L1/im1e5.png")
    assert lit.shape == (3, 2, 3, 12, 40)
    np.testing.assert_allclose(
        lit[2, 1, 0], (last - last.mean()) / np.std([last] * 3, ddof=1), atol=1e-6
    )
    assert read_bin(out, "dispnoc1")[0].tolist() == [0] * 10 + [5] * 30
    assert (out / "fname_submit.txt").read_text() == "testH/Hoops\n"
    assert (out / "nnz_te.bin.dim").read_text() == "0"
    assert not (out / "nnz_te.bin.type").exists()


def test_halving_takes_the_second_smallest_truth(tmp_path):
    scene = mock.scene(tmp_path / "in", (2, 7), truth=None, calib="ndisp=15")
    nan = np.nan
    write_disparity(scene / "disp0.pfm", [[8, 2, 4, nan, 4, nan, 1], [6, 4, nan, 6, nan, nan, 1]])
    run(scene, tmp_path / "out", halve_above=6)
    (pair,) = open_dataset(tmp_path / "out").pairs
    np.testing.assert_array_equal(pair.read_all()[2].disparity, [[2, 3, nan]])
    assert pair.default_disp_max() == 7


@pytest.mark.gpu
@pytest.mark.parametrize("output_format", ["arrays", "mc-cnn"])
def test_gpu_and_cpu_write_the_same_bytes(tmp_path, output_format):
    root = mock.kitti(tmp_path / "in", [(352, 300, 3)] * 2)
    rough = np.random.default_rng(0).uniform(-30, 20, (352, 300))
    write_disparity(root / "disp_noc_0/000000_10.png", np.where(rough > 0, rough, np.nan))
    for device in ("cpu", "cuda"):
        run(root, tmp_path / device, device, output_format=output_format)
    assert contents(tmp_path / "cpu") == contents(tmp_path / "cuda")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "lacks"),
        (lambda path: path.write_bytes(path.read_bytes()[:90]), "truncated"),
        (lambda path: mock.save_image(path, np.zeros(mock.SHAPE, np.uint8)), "flat colour"),
    ],
)
def test_a_broken_pair_is_named_and_nothing_is_written(tmp_path, damage, cause):
    damage(mock.kitti(tmp_path / "in") / "image_3/000002_10.png")
    with pytest.raises(StereoError, match=f"000002_10.*{cause}"):
        run(tmp_path / "in", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_memory_does_not_grow_with_the_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)

    def peak(count):
        root = mock.kitti(tmp_path / f"in{count}", [(100, 300)] * count)
        tracemalloc.start()
        run(root, tmp_path / f"out{count}")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    run(mock.kitti(tmp_path / "warm up"), tmp_path / "out")
    assert peak(40) < 2 * peak(4)
