import weakref

import numpy as np
import pytest
import torch

import stereo
from stereo import ops
from stereo.io.opencv import cv2
from stereo.models.mc_cnn.patch_networks import fix_border
from stereo.models.mc_cnn.settings import FAST_PRESETS
from tests.pairs import bad_percent, sample

NETWORK = "mc-cnn/net_kitti_fast_-a_train_all.t7"
FILLS = {"fill_occlusions": True, "fill_mismatches": True}


def test_the_census_method_gives_the_recorded_map(data, device):
    recorded = np.load(data("mc-cnn/census.npz"))
    result = stereo.predict(
        recorded["left"],
        recorded["right"],
        method="mc-cnn-census",
        preset="middlebury",
        settings={"aggregations_before": 2, "aggregations_after": 1} | FILLS,
        disp_max=16,
        device=device,
    )
    assert np.array_equal(result.status, recorded["labels"])
    np.testing.assert_allclose(result.disparity, recorded["blur"], atol=1e-4)


def test_each_stage_frees_the_volume_before_it(monkeypatch):
    aggregate, volumes, alive = ops.cross_aggregate, [], []

    def counting(volume, *arms, **options):
        volumes.append(weakref.ref(volume))
        alive.append(sum(each() is not None for each in volumes))
        return aggregate(volume, *arms, **options)

    monkeypatch.setattr(ops, "cross_aggregate", counting)
    model = stereo.load_model("mc-cnn-ad", settings={"aggregations_before": 2})
    model(*torch.rand(2, 1, 1, 8, 16), disp_max=8)
    assert set(alive) == {1}


def test_the_released_network_gives_the_recorded_map(data, device):
    result = stereo.predict(
        data("mc-cnn/kittiL.png"),
        data("mc-cnn/kittiR.png"),
        method="mc-cnn-fast",
        preset="kitti2012",
        weights=data(NETWORK),
        disp_max=70,
        device=device,
    )
    recorded = stereo.read_disparity(data("mc-cnn/kitti_fast_disp.png"))
    assert bad_percent(result.disparity, recorded, 0.5) <= 1


@pytest.mark.parametrize("preset", FAST_PRESETS)
@pytest.mark.parametrize(
    ("method", "limit"), [("mc-cnn-fast", 16), ("mc-cnn-census", 20), ("mc-cnn-ad", 30)]
)
def test_every_preset_matches_real_images(method, limit, preset, device):
    left, right, truth = sample()
    left, right = (
        cv2.resize(view, (247, 166), interpolation=cv2.INTER_AREA) for view in (left, right)
    )
    result = stereo.predict(left, right, method=method, preset=preset, disp_max=22, device=device)
    assert bad_percent(result.disparity, truth[1:498:3, 1::3] / 3) < limit


@pytest.mark.parametrize("method", ["mc-cnn-accurate", "resmatch-fast", "resmatch-hybrid"])
def test_the_larger_networks_match_real_images(method, device):
    left, right, truth = sample(slice(150, 330))
    pair = [cv2.resize(view, (247, 60), interpolation=cv2.INTER_AREA) for view in (left, right)]
    result = stereo.predict(*pair, method=method, disp_max=22, device=device)
    assert bad_percent(result.disparity, truth[1::3, 1::3] / 3) < 16


def test_the_border_fix_copies_no_cell_into_or_out_of_range():
    inf = torch.inf
    volume = torch.tensor([[[[1, 2, inf], [inf, 4, 5]]]])
    fix_border(volume, radius=1, view="left")
    assert volume.flatten().tolist() == [1, 2, inf, inf, 2, 5]
