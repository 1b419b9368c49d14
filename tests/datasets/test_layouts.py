import shutil

import numpy as np
import pytest

from stereo import StereoError, write_disparity
from stereo.datasets import open_dataset
from stereo.datasets.truth import cross_check
from stereo.io.files import SAMPLES
from tests.datasets import mock_data as mock


def names(pairs):
    return [pair.name for pair in pairs]


@pytest.mark.parametrize("start", ["", "a", "a/b", "a/b/training", "a/b/training/image_2"])
def test_kitti_is_found_from_above_and_below(tmp_path, start):
    training = mock.kitti(tmp_path / "a/b/training")
    for stray in ("000000_11.png", "._000007_10.png", "Thumbs.db"):
        (training / "image_2" / stray).write_bytes(b"x")
    dataset = open_dataset(tmp_path / start)
    assert (dataset.kind, names(dataset.pairs)) == ("kitti2015", [f"00000{n}_10" for n in range(3)])


def test_kitti_keeps_test_pairs_apart_and_says_what_it_lacks(tmp_path):
    mock.kitti(tmp_path / "training")
    mock.kitti(tmp_path / "testing", [mock.SHAPE], truths=())
    dataset = open_dataset(tmp_path)
    assert (len(dataset.pairs), len(dataset.test_pairs)) == (3, 1)
    assert ["disp_occ_0" in dataset.notes[0], "obj_map" in dataset.notes[1]] == [True, True]


def test_kitti_regions(tmp_path):
    mock.kitti(tmp_path, [(1, 4)])
    write_disparity(tmp_path / "disp_noc_0/000000_10.png", [[np.nan, np.nan, 3, 4]])
    write_disparity(tmp_path / "disp_occ_0/000000_10.png", [[np.nan, 2, 3, 4]])
    mock.save_image(tmp_path / "obj_map/000000_10.png", np.uint8([[0, 1, 0, 7]]))
    truth = open_dataset(tmp_path).pairs[0].read_truth()
    assert truth.visible.tolist() == [[False, False, True, True]]
    np.testing.assert_array_equal(truth.disparity, [[np.nan, 2, 3, 4]])
    assert {name: known[known > 0].tolist() for name, known in truth.regions.items()} == {
        "noc": [3, 4], "noc bg": [3], "noc fg": [4],
        "occ": [2, 3, 4], "occ bg": [3], "occ fg": [2, 4],
    }  # fmt: skip


@pytest.mark.parametrize("folder", ["image_2", "image_3", "disp_noc_0"])
def test_a_pair_with_a_missing_file_is_still_listed(tmp_path, folder):
    (mock.kitti(tmp_path) / folder / "000001_10.png").unlink()
    with pytest.raises(StereoError, match=f"{folder}.000001_10.png"):
        open_dataset(tmp_path).pairs[1].read_all()


def test_truth_of_another_size_is_named(tmp_path):
    write_disparity(mock.kitti(tmp_path) / "disp_noc_0/000000_10.png", np.ones((5, 6)))
    with pytest.raises(StereoError, match=r"is 40 x 12, .*000000_10.png is 6 x 5"):
        open_dataset(tmp_path).pairs[0].read_all()


def test_middeval3_at_several_resolutions(tmp_path):
    mock.scene(tmp_path / "trainingQ/Teddy", calib="ndisp=64")
    mock.scene(tmp_path / "trainingH/Teddy", calib="ndisp=128")
    mock.scene(tmp_path / "testH/Hoops", truth=None)
    with pytest.raises(StereoError, match="resolution='Q'"):
        open_dataset(tmp_path)
    dataset = open_dataset(tmp_path, "H")
    assert (dataset.pairs[0].default_disp_max(), names(dataset.test_pairs)) == (128, ["Hoops"])
    assert dataset.pairs[0].read_truth().visible.sum() == 12 * 30


def test_middlebury_2014_derives_its_mask(tmp_path):
    scene = mock.scene(tmp_path / "Cable-perfect", truth=None)
    mock.results(scene, {"disp0": 5, "disp1": 5})
    visible = open_dataset(tmp_path).pairs[0].read_truth().visible
    assert visible[0].tolist() == [False] * 5 + [True] * 35


def test_cross_check_by_hand():
    left, right = np.float32([[1, 1, 1, 1, np.nan]]), np.float32([[2, 2.1, np.nan, 1, 1]])
    assert cross_check(left, right).tolist() == [[False, True, False, False, False]]
    one_row_down = cross_check(np.zeros((2, 1)), np.array([[9.0], [0]]), vertical=np.ones((2, 1)))
    assert one_row_down.tolist() == [[True], [False]]


@pytest.mark.parametrize(
    ("files", "width", "levels"),
    [
        (("view1.png", "view5.png", "disp1.png"), 413, 3),
        (("view1.png", "view5.png", "disp1.png"), 695, 2),
        (("Illum1/Exp1/view1.png", "Illum1/Exp1/view5.png", "disp1.png"), 1390, 1),
        (("im2.png", "im6.png", "disp2.png"), 450, 4),
        (("im2.ppm", "im6.ppm", "disp2.pgm"), 900, 2),
        (("im2.ppm", "im6.ppm", "disp2.pgm"), 434, 8),
        (("im0.pgm", "im1.pgm", "disp0.pgm"), 284, 8),
    ],
)
def test_early_middlebury_scales(tmp_path, files, width, levels):
    left, right, truth = (tmp_path / "scene" / name for name in files)
    mock.save_views(left, right, (2, width))
    mock.save_image(truth, np.uint8([[48] * width, [0] * width]))
    *_, known = open_dataset(tmp_path).pairs[0].read_all()
    np.testing.assert_array_equal(known.disparity[:, 0], [48 / levels, np.nan])


def test_a_lighting_without_shots_is_left_out(tmp_path):
    views = tmp_path / "Illum2/Exp0/view1.png", tmp_path / "Illum2/Exp0/view5.png"
    mock.save_views(*views)
    mock.save_views(tmp_path / "view1.png", tmp_path / "view5.png")
    mock.save_image(tmp_path / "disp1.png", np.ones(mock.SHAPE, np.uint8))
    (tmp_path / "Illum1").mkdir()
    (tmp_path / "Illum2.zip").write_bytes(b"x")
    assert open_dataset(tmp_path).pairs[0].lightings() == [[views]]


def test_early_middlebury_at_an_unknown_size_is_not_guessed(tmp_path):
    mock.save_views(tmp_path / "view1.png", tmp_path / "view5.png")
    mock.save_image(tmp_path / "disp1.png", np.ones(mock.SHAPE, np.uint8))
    with pytest.raises(StereoError, match="scale of its truth is unknown"):
        open_dataset(tmp_path).pairs[0].read_truth()


@pytest.mark.parametrize("start", ["", "two_view_training", "two_view_training_gt"])
def test_eth3d_with_truth_unpacked_apart(tmp_path, start):
    scene = mock.scene(tmp_path / "two_view_training/forest_1s", calib="ndisp=942")
    apart = tmp_path / "two_view_training_gt/forest_1s"
    apart.mkdir(parents=True)
    for name in ("disp0GT.pfm", "mask0nocc.png"):
        shutil.move(scene / name, apart)
    (pair,) = open_dataset(tmp_path / start).pairs
    assert (pair.default_disp_max(), list(pair.read_all()[2].regions)) == (64, ["nonocc", "all"])


@pytest.mark.parametrize(("frames", "suffix"), [("cleanpass", "png"), ("finalpass_webp", "webp")])
def test_scene_flow(tmp_path, frames, suffix):
    for sequence in ("TEST/A/0000", "TRAIN/A/0000"):
        views = tmp_path / f"frames_{frames}" / sequence
        mock.save_views(views / f"left/0006.{suffix}", views / f"right/0006.{suffix}")
        mock.results(tmp_path / "disparity" / sequence, {"left/0006": 200, "right/0006": 200})
    assert "taken together" in open_dataset(tmp_path).notes[0]
    (pair,) = open_dataset(tmp_path / f"frames_{frames}" / "TEST").pairs
    truth = pair.read_all()[2]
    assert (pair.name, truth.disparity[0, 0]) == ("TEST/A/0000/0006", 200)
    assert np.isnan(truth.regions["under 192"]).all()


def test_own_files_pair_by_name_whatever_their_extension(tmp_path):
    mock.save_views(tmp_path / "left/a.1.TIF", tmp_path / "right/a.1.bmp")
    write_disparity(tmp_path / "truth/a.1.npy", mock.constant(-2))
    (pair,) = open_dataset(tmp_path).pairs
    assert (pair.name, pair.read_all()[2].disparity[0, 0]) == ("a.1", -2)
    mock.results(tmp_path / "truth", {"a.1": 0})
    with pytest.raises(StereoError, match="Keep one of them"):
        open_dataset(tmp_path)


def test_the_sample_is_a_data_set():
    (pair,) = open_dataset(SAMPLES).pairs
    left, _, truth = pair.read_all()
    assert (left.shape, pair.default_disp_max()) == ((500, 741, 3), 64)
    assert np.nanmax(truth.disparity) == pytest.approx(59.9, abs=0.05)


def test_what_is_not_one_data_set_is_refused(tmp_path):
    with pytest.raises(StereoError, match="not a folder"):
        open_dataset(tmp_path / "absent")
    with pytest.raises(StereoError, match="Found no data set"):
        open_dataset(tmp_path)
    mock.scene(tmp_path / "half/Art")
    mock.scene(tmp_path / "third/Art")
    with pytest.raises(StereoError, match="same name"):
        open_dataset(tmp_path)


def test_real_middlebury_truth_leads_to_the_match(data):
    pairs = open_dataset(data("train/middlebury")).pairs
    assert len(pairs) == 29
    for pair in pairs:
        left, right, truth = pair.read_all()
        y, x = (index[::20] for index in np.nonzero(truth.visible))
        matches = (x - np.outer([0.9, 1, 1.1], truth.disparity[y, x])).round().clip(0).astype(int)
        mismatch = np.abs(left[y, x].astype(int) - right[y, matches]).reshape(3, -1).mean(axis=1)
        assert mismatch.argmin() == 1, pair.name


def test_real_kitti_2012_has_grey_and_colour_views(data):
    (pair,) = open_dataset(data("formats/kitti2012")).pairs
    left, _, truth = pair.read_all()
    assert (left.ndim, pair.in_colour().read_views()[0].ndim) == (2, 3)
    assert 0 < truth.visible.sum() < np.isfinite(truth.disparity).sum()
