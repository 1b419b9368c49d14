import numpy as np
import pytest
import torch
from stereo.models.learned.version_1 import SingleLevel

import stereo
from stereo import StereoError
from stereo.models.learned.model import Learned
from tests.commands import succeed
from tests.models.small import lively
from tests.pairs import shifted_noise
from tests.stored import FOLDERS

VERSION_1 = FOLDERS[0] / "learned.safetensors"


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
    model, pair = lively(SingleLevel(8, 128)).eval(), shifted_noise(3, 24, 48)
    found = stereo.predict(*pair, weights=model, disp_max=8, device="cpu", checks=False)
    with torch.no_grad():
        plain = model(*(torch.from_numpy(view)[None, None] for view in pair), disp_max=8)
    assert np.median(np.abs(found.disparity - plain.disparity[0].numpy())) < 1e-5


def test_training_takes_that_way(tmp_path):
    out, sizes = tmp_path / "w.safetensors", ["--crop", 32, 16, "--disparities", 8, "--batch", 1]
    wider = ["--weights", VERSION_1, "--set", "refiner_channels=12"]
    succeed("train", *wider, *sizes, "--steps", 1, "--out", out)
    assert stereo.Matcher(weights=out, preset="fast").settings.passes == 0


@pytest.mark.parametrize(("kind", "levels"), [(SingleLevel, 1), (Learned, 2)])
def test_a_widened_network_starts_out_computing_the_same(kind, levels):
    narrow, pair = lively(kind(4, 12)), shifted_noise(3, 16, 40)
    options = {"disp_max": 8, "settings": {"levels": levels, "passes": 1}, "checks": False}
    before, after = (
        stereo.predict(*pair, weights=network, device="cpu", **options).disparity
        for network in (narrow, narrow.widened(refiner_channels=24))
    )
    assert before.std() > 0.1
    assert np.quantile(np.abs(after - before), 0.99) < 1e-2


def test_narrowing_is_refused():
    with torch.no_grad(), pytest.raises(StereoError, match="Raise refiner_channels"):
        Learned(4, 24).widened(refiner_channels=12)
