import numpy as np
import pytest
import torch
import torch.nn.functional as F

import stereo
from stereo import Status
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork
from stereo.models.weights import save_network
from tests.commands import refusal, succeed
from tests.datasets.mock_data import save_image
from tests.models.small import lively, saved, small_network
from tests.pairs import shifted_noise
from tests.reference import networks as reference

COUNT = 12


def shifting(cells):
    """A network that picks the disparity so many cells above the one of lowest cost."""
    network = GlobalDisparityNetwork(COUNT).requires_grad_(False)
    for conv in network.convs:
        torch.nn.init.dirac_(conv.weight)
    network.convs[-1].weight.copy_(network.convs[-1].weight.roll(cells, 0))
    return network


def with_gdn(gdn):
    return small_network("mc-cnn-fast").with_gdn(gdn)


def test_a_whole_volume_gives_what_each_window_gives(device):
    network = lively(GlobalDisparityNetwork(COUNT))
    weights, volume = reference.doubles(network), torch.randn(1, 10, 13, COUNT)
    volume[:, :, :5, 7:] = torch.inf
    network = network.for_inference(torch.device(device))
    evidence = network.evidence(volume.to(device, network.dtype))
    scores, logit = (part[0].cpu().double() for part in network(evidence))
    centres = network(evidence, pads=False)[0][0].cpu().double()
    tolerance = {"atol": 1e-5 if device == "cpu" else 1e-2, "rtol": 0}
    for y, x in np.ndindex(2, 5):
        expected, confidence = reference.gdn(weights, volume[0, y : y + 9, x : x + 9])
        torch.testing.assert_close(scores[y + 4, x + 4], expected, **tolerance)
        torch.testing.assert_close(centres[y, x], expected, **tolerance)
        torch.testing.assert_close(logit[y + 4, x + 4].sigmoid(), confidence, **tolerance)


def test_a_cell_out_of_range_never_wins():
    volume = F.pad(torch.tensor([[[[3.0, 1, 0]]]]), (0, COUNT - 3), value=torch.inf)
    assert with_gdn(shifting(1)).pick(volume, disp_min=-5)[0].item() == -5 + 2


def test_a_sure_pixel_overrules_a_partner_that_is_less_so():
    status = torch.tensor([[[3, 1, 2, 2, 1, 0]]], dtype=torch.uint8)
    confidence = torch.tensor([[[0.9, 0.9, 0.71, 0.69, 0.9, 0.1]]])
    of_right = torch.tensor([[[0.1, 0.6, 0.1, 0.85, 0.9, 0.0]]])
    found, _ = with_gdn(shifting(0)).judge(status, torch.ones(1, 1, 6), confidence, of_right)
    assert found.dtype == torch.uint8
    assert found.flatten().tolist() == [Status.OUT_OF_FRAME, 0, 0, 2, 1, 0]


@pytest.mark.parametrize("disp_min", [None, -3])
def test_it_picks_the_winner_and_fixes_the_range(disp_min, tmp_path, device):
    options = {
        "method": "mc-cnn-fast",
        "settings": {"subpixel": False, "blur": False},
        "device": device,
    }
    matcher = stereo.Matcher(gdn=saved(shifting(2), tmp_path), disp_min=disp_min, **options)
    for _ in range(3):
        result = matcher(*shifted_noise(4))
        assert (result.disparity[:, 16:-16] == 6).all()
    assert result.disparities == range(disp_min or 0, (disp_min or 0) + COUNT)
    assert np.isfinite(matcher(*shifted_noise(1, 9, 5)).disparity).all()


def test_it_refuses_another_range_method_or_file(tmp_path):
    path = saved(shifting(0), tmp_path)
    for options, message in (
        ({"disp_max": 13}, r"trained for 12 disparities, but \[0, 13\) holds 13"),
        ({"method": "census"}, "not those of census"),
        ({"weights": path}, "holds the network gdn, not mc-cnn-fast. Give it as gdn"),
        ({"gdn": stereo.io.files.NETS / "mc-cnn-fast.safetensors"}, "train --network gdn"),
    ):
        with pytest.raises(stereo.StereoError, match=message):
            stereo.Matcher(**{"method": "mc-cnn-fast", "gdn": path} | options)


def test_it_warns_of_costs_that_it_has_not_learned(tmp_path, caplog):
    path = tmp_path / "gdn.safetensors"
    save_network(shifting(0), path, training_data="", licence="", costs_of="mc-cnn-fast")
    for method in ("mc-cnn-fast", "mc-cnn-accurate"):
        stereo.Matcher(method=method, gdn=path)
    (message,) = caplog.messages
    assert message.endswith("costs of mc-cnn-fast, not those of mc-cnn-accurate.")


def test_its_range_takes_the_place_of_a_data_sets(tmp_path):
    for name, view in zip(("left", "right"), shifted_noise(4), strict=True):
        save_image(tmp_path / f"{name}.png", view)
    stereo.write_disparity(tmp_path / "truth.pfm", np.full(view.shape, 4, np.float32))
    command = "evaluate", tmp_path, "--method", "mc-cnn-fast", "--gdn", saved(shifting(0), tmp_path)
    assert "[0, 12)" in succeed(*command).stdout
    assert "trained for 12 disparities" in refusal(*command, "--disp-max", 64)
