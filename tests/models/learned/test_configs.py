"""Weights files hold a configuration, and older versions are two of those."""

import logging

import numpy as np
import onnxruntime
import pytest
import torch

import stereo
from stereo import StereoError
from stereo.export.tracing import to_onnx
from stereo.models.layers import ResidualBlock
from stereo.models.learned import features
from stereo.models.learned.accelerated.candidates import say_once
from stereo.models.learned.config import OLDER_CONFIGS, Config
from stereo.models.learned.model import Learned
from tests.commands import succeed
from tests.models.small import lively
from tests.pairs import shifted_noise
from tests.stored import FOLDERS

VERSION_1 = FOLDERS[0] / "learned.safetensors"


def of_version(version, **sizes):
    return Learned(**OLDER_CONFIGS.get(version, {}) | sizes)


def test_a_file_with_one_list_of_fine_reaches_has_them_along_both_axes():
    config, _ = Learned.migrated(3, {"fine_reaches": [3, 40]}, {})
    steps = {(each.dx, each.dy) for each in Config(**config).candidates(has_volume=False)}
    assert {step for step in steps if sum(step) > 0} == {(3, 0), (0, 3), (40, 0), (0, 40)}


def test_version_1_keeps_its_defaults_and_takes_another_matchers_settings():
    own = stereo.Matcher(weights=VERSION_1).settings
    assert (own.passes, own.levels) == (3, 1)
    others = stereo.Matcher(settings={"p1": 0.4}).settings
    taken = stereo.Matcher(weights=VERSION_1, settings=others).settings
    assert (taken.p1, taken.levels) == (0.4, 1)


@pytest.mark.parametrize("options", [{"preset": "fast"}, {"settings": {"levels": 2}}])
def test_version_1_names_the_way_to_a_pyramid(options):
    with pytest.raises(StereoError, match="--set refiner_channels=192"):
        stereo.Matcher(weights=VERSION_1, **options)


def test_on_the_cpu_version_1_does_not_round_its_features():
    model, pair = lively(of_version(1, descriptor_channels=8)).eval(), shifted_noise(3, 24, 48)
    found = stereo.predict(*pair, weights=model, disp_max=8, device="cpu", checks=False)
    with torch.no_grad():
        plain = model(*(torch.from_numpy(view)[None, None] for view in pair), disp_max=8)
    assert np.median(np.abs(found.disparity - plain.disparity[0].numpy())) < 1e-5


def test_training_takes_that_way(tmp_path):
    out, sizes = tmp_path / "w.safetensors", ["--crop", 32, 16, "--disparities", 8, "--batch", 1]
    wider = ["--weights", VERSION_1, "--set", "refiner_channels=12"]
    succeed("train", *wider, *sizes, "--steps", 1, "--out", out)
    assert stereo.Matcher(weights=out, preset="fast").settings.passes == 0


@pytest.mark.parametrize(
    ("version", "levels", "sizes"),
    [
        (1, 1, {"refiner_channels": 24}),
        (2, 2, {"refiner_channels": 24, "wide_scales": 2}),
        (
            None,
            2,
            {"refiner_channels": 24, "planes": Config.planes[::-1], "reaches": (32, 12, 4, 1)},
        ),
    ],
)
def test_a_widened_network_starts_out_computing_the_same(version, levels, sizes):
    narrow = lively(of_version(version, descriptor_channels=4, refiner_channels=12))
    pair = shifted_noise(3, 16, 40)
    options = {"disp_max": 8, "settings": {"levels": levels, "passes": 1}, "checks": False}
    before, after = (
        stereo.predict(*pair, weights=network, device="cpu", **options).disparity
        for network in (narrow, narrow.widened(**sizes))
    )
    assert before.std() > 0.1
    assert np.quantile(np.abs(after - before), 0.99) < 1e-2


def test_grey_weights_that_gain_colour_start_out_the_same_on_grey():
    grey = lively(of_version(2, descriptor_channels=4, refiner_channels=12)).eval()
    pair = [torch.from_numpy(view)[None, None] / 64 - 2 for view in shifted_noise(3, 16, 40)]
    with torch.no_grad():
        before = grey.match(*pair, range(8), 2)
        thrice = (view.expand(-1, 3, -1, -1) for view in pair)
        after = grey.widened(inputs=3).eval().match(*thrice, range(8), 2)
    assert before[0].std() > 0.1
    torch.testing.assert_close(after[:2], before[:2], atol=1e-2, rtol=0)


def test_a_new_polisher_starts_by_passing_the_state_on():
    narrow = lively(Learned(descriptor_channels=4, refiner_channels=12, polisher=False))
    state = torch.rand(1, 3, 5, 4)
    passed = narrow.widened(polisher=True).polisher.next_state(torch.rand(1, 3, 5, 16), state)
    torch.testing.assert_close(passed, state)


def test_the_polisher_looks_half_as_far():
    model = Learned(refiner_channels=12, fine_reaches=(1, 6), fine_vertical_reaches=(3,))
    steps = {(each.dx, each.dy) for each in model.polisher.candidates}
    assert steps == {(0, 0), (-1, 0), (1, 0), (-3, 0), (3, 0), (0, -1), (0, 1)}
    assert {each.nudge for each in model.polisher.candidates} == {-1, 0, 1}


def test_narrowing_is_refused():
    with pytest.raises(StereoError, match="Raise refiner_channels"):
        Learned(refiner_channels=24).widened(refiner_channels=12)


def test_48_candidates_and_one_more_plane_train_load_and_export(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(features.PLANES, "dark", lambda pixel: (pixel.grey < -1).float())
    sizes = {"descriptor_channels": 4, "refiner_channels": 12, "fine_scales": 1}
    sizes |= {"nudges": "-2,-1,0.5,1,2", "reaches": "1,2,4,8,12,20,32,48"}
    sizes |= {"planes": ",".join([*Config.planes, "dark"])}
    changes = [word for name, value in sizes.items() for word in ("--set", f"{name}={value}")]
    crops, out = ["--crop", 32, 16, "--disparities", 8, "--batch", 1], tmp_path / "w.safetensors"
    succeed("train", *changes, *crops, "--steps", 2, "--out", out)

    model = stereo.load_model(weights=out, settings={"passes": 1, "coarse_passes": 1})
    assert (len(model.refiner.candidates), model.refiner.stem.in_channels) == (48, 8 * 48 + 9)
    left, right = (view.astype(np.float32) for view in shifted_noise(3, 24, 48))
    say_once.cache_clear()
    caplog.clear()
    caplog.set_level(logging.INFO, "stereo")
    matcher = stereo.Matcher(weights=model, disp_max=8, device="cpu", checks=False)
    expected, _ = (matcher(left, right).disparity for _ in range(2))
    assert caplog.text.count("this model's candidates") == 1
    session = onnxruntime.InferenceSession(to_onnx(model, (48, 24), 0, 8))
    found, _ = session.run(None, {"left": left[None, None], "right": right[None, None]})
    assert np.quantile(np.abs(found - expected), 0.99) < 0.01


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": 2}, "1 for grey or 3"),
        ({"nudges": [0.3]}, "multiple of 0.5"),
        ({"planes": ["depth"]}, "no plane 'depth'. Choose from intensity"),
        ({"reaches": [1] * 1000}, "length of reaches"),
        ({"gains": [1, 2]}, "length of gains"),
        ({"pyramid": False}, "Set fine_scales to 0"),
    ],
)
def test_a_bad_configuration_is_named(changes, message):
    with pytest.raises(StereoError, match=message):
        Config(**changes)


def test_a_changed_module_is_not_called_damaged(tmp_path):
    model = Learned(descriptor_channels=4, refiner_channels=12)
    model.upsampler.blocks.append(ResidualBlock(3))
    stereo.save_model(model, path := tmp_path / "changed.safetensors")
    with pytest.raises(StereoError, match=r"upsampler\.blocks\.2.*load_state_dict") as refusal:
        stereo.load_model(weights=path)
    assert "damaged" not in str(refusal.value)
