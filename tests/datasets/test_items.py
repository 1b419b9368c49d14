"""Data sets that are not folders of ours. The tuples are as torchvision 0.29 gives them."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset

import stereo
from tests.datasets import mock_data as mock

VIEW = Image.new("RGB", (4, 1), (255, 51, 0))
TRUTH = np.array([[[5, 9, 0, np.inf]]])


def five(left, right):
    return torch.full_like(left[:, 0], 5)


def figures(data, measure="avgerr"):
    return {mask: (s["pixels"], s[measure]) for mask, s in stereo.evaluate(five, data).items()}


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ((VIEW, VIEW, TRUTH), {"all": (2, 2)}),
        ((VIEW, VIEW, TRUTH, None), {"all": (2, 2)}),
        ((VIEW, VIEW, TRUTH, np.array([[1, 0, 0, 1]], bool)), {"valid": (1, 0), "all": (2, 2)}),
        ((VIEW, VIEW, TRUTH, np.array([[1, 0, 1, 0]], bool)), {"valid": (2, 2.5), "all": (3, 3)}),
        ((*torch.ones(2, 3, 1, 4), torch.tensor(TRUTH)), {"all": (2, 2)}),
        ({"left": VIEW, "right": VIEW, "disparity": TRUTH[0]}, {"all": (3, 3)}),
    ],
)
def test_which_pixels_of_an_item_are_scored(item, expected):
    assert figures([item]) == expected


def test_an_item_is_read_once_for_all_methods_and_its_views_arrive_from_0_to_1():
    class Counted(list):
        def __getitem__(self, index):
            reads.append(index)
            return super().__getitem__(index)

    def network(left, right):
        assert left[0, :, 0, 0].tolist() == pytest.approx([1, 0.2, 0])
        return five(left, right)

    reads = []
    stereo.evaluate({"a": network, "b": network}, Counted([(VIEW, VIEW, TRUTH)] * 20))
    to_test_the_truth, to_score = reads[:-20], reads[-20:]
    assert len(to_test_the_truth) <= 6
    assert to_score == list(range(20))


@pytest.mark.parametrize("view", [VIEW.quantize(), VIEW.convert("CMYK")], ids=["palette", "CMYK"])
def test_a_pil_image_arrives_as_it_looks(view):
    def red_and_green(left, right):
        return 10 * left[:, 0] - 25 * left[:, 1]

    scores = stereo.evaluate(red_and_green, [(view, view, np.full((1, 4), 5))], report=False)
    assert scores["all"]["avgerr"] == pytest.approx(0, abs=1e-5)


class Files:
    def __init__(self, root, divisor=1, pairs=1):
        self.root, self.divisor, self.pairs = root, divisor, pairs

    def __len__(self):
        return self.pairs

    def __getitem__(self, index):
        return VIEW, VIEW, np.asarray(Image.open(self.root), np.float32)[None] / self.divisor


class InStereo2k(Files):
    pass


class Kitti2015Stereo(Files):
    pass


def test_torchvisions_kitti_is_refused_while_it_lists_second_frames(tmp_path):
    folder = mock.kitti(tmp_path / "Kitti2015/training", [mock.SHAPE], truths=["disp_occ_0"])
    (folder / "image_2/000000_11.png").touch()
    with pytest.raises(stereo.StereoError, match="2 pairs but 1 maps"):
        stereo.evaluate(five, Kitti2015Stereo(tmp_path, pairs=2))


@pytest.mark.parametrize("divisor", [1024, 100])
def test_instereo2k_has_its_authors_scale_whichever_torchvision_uses(tmp_path, divisor):
    mock.save_image(tmp_path / "left_disp.png", np.uint16([[500, 900, 0, 0]]))
    data = InStereo2k(tmp_path / "left_disp.png", divisor)
    assert figures(Subset(data, [0])) == {"all": (2, pytest.approx(2))}


def test_parts_of_our_sets_keep_their_names_and_untransformed_their_rules(tmp_path):
    data = stereo.open_dataset(mock.kitti(tmp_path))
    part = stereo.evaluate(five, Subset(Subset(data, [2, 1]), torch.tensor([0])))
    assert (list(part), list(part.pairs)) == (["noc"], ["000002_10"])

    doubled = stereo.open_dataset(
        tmp_path, transform=lambda i: i | {"disparity": 2 * i["disparity"]}
    )
    assert list(stereo.evaluate(five, doubled).pairs) == ["000000_10", "000001_10", "000002_10"]
    both = stereo.evaluate(five, ConcatDataset([Subset(data, [0]), doubled]))
    assert {name: s["nonocc"]["avgerr"] for name, s in both.pairs.items()} == {
        "0": 0, "1": 5, "2": 5, "3": 5,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "empty"),
        (DataLoader([1]), "pass its `dataset`"),
        ([(VIEW, VIEW)], "Pair 0: An item must be"),
        ([(VIEW, VIEW, None, None)], "no truth"),
        ([(VIEW, VIEW, TRUTH[..., :3])], "disparity is 3 x 1"),
        ([("a.png", "b.png", TRUTH)], "must be a PIL image"),
        (Files("absent.png"), "Pair 0: Its data set cannot read it"),
    ],
)
def test_what_is_no_data_set_is_refused(data, message):
    with pytest.raises(stereo.StereoError, match=message):
        stereo.evaluate(five, data)
