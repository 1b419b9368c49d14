import logging
import re

import pytest

import stereo
from stereo.models import duration
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork
from tests.models.small import PATCH_METHODS, saved, small_network
from tests.pairs import shifted_noise


@pytest.fixture
def match(tmp_path, caplog):
    def lines(method, disp_max=8, **options):
        weights = saved(small_network(method), tmp_path)
        options |= {"method": method, "weights": weights, "device": "cpu", "checks": False}
        with caplog.at_level(logging.INFO, "stereo.models.duration"):
            stereo.predict(*shifted_noise(3), disp_max=disp_max, **options)
        return [record.getMessage() for record in caplog.records]

    return lines


@pytest.fixture
def _slow_cpu(monkeypatch):
    monkeypatch.setattr(duration, "_WORTH_TIMING", 0)
    monkeypatch.setattr(duration, "_operations_per_second", lambda: 1e5)


def test_short_work_is_not_announced(match):
    assert match("mc-cnn-accurate") == []


@pytest.mark.usefixtures("_slow_cpu")
def test_long_work_gets_an_estimate_first_and_then_its_progress(match):
    estimate, *lines = match("resmatch-hybrid")
    assert re.match(r"This takes about \d+ minutes on the CPU", estimate)
    assert lines[-1] == "90 % done."


@pytest.mark.usefixtures("_slow_cpu")
@pytest.mark.parametrize("method", PATCH_METHODS)
def test_the_bar_ends_full(method, match, tmp_path, monkeypatch):
    bars = duration.progress_bars()
    monkeypatch.setattr(duration, "progress_bars", lambda: bars)
    match(method, 16, gdn=saved(GlobalDisparityNetwork(16), tmp_path))
    assert bars.tasks[0].completed == bars.tasks[0].total
