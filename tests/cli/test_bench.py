import json
import platform
import sys

import numpy as np
import pytest
import torch

from stereo import ops
from stereo.profiling import ops as op_timing
from stereo.profiling.timing import PeakMemory
from tests.commands import refusal, succeed

QUICK = ["--disp-max", 8, "--seconds", 0]


def report(folder, *options):
    succeed("bench", *QUICK, *options, "--json", folder / "b.json")
    return json.loads((folder / "b.json").read_text())


def test_each_size_has_every_method_beside_opencv(tmp_path, device):
    sizes = report(tmp_path, "--size", 64, 32, "--size", 9, 5, "--device", device)["sizes"]
    assert [size["size"] for size in sizes] == [[64, 32], [9, 5]]
    ours = ["census", "learned", "mc-cnn-fast"]
    assert [t["name"] for t in sizes[0]["timings"]] == [*ours, "OpenCV SGBM 3WAY, CPU"]
    assert [t["name"] for t in sizes[1]["timings"]] == ours  # Too narrow for OpenCV.
    assert all(timing["milliseconds"] > 0 for timing in sizes[0]["timings"])
    assert all(timing["file_milliseconds"] > 0 for timing in sizes[1]["timings"])
    for name in ("array_milliseconds", "pipeline_milliseconds"):
        assert (sizes[0]["timings"][0].get(name, 0) > 0) == (device == "cuda")


def test_stages_and_ops(tmp_path, device, monkeypatch):
    monkeypatch.setattr(op_timing, "WORKLOADS", [])
    options = ["--method", "census", "--size", 64, 32, "--device", device, "--stages", "--ops"]
    (size,) = report(tmp_path, *options)["sizes"]
    assert {timing["name"] for timing in size["ops"]} == set(ops.__all__)
    stages = {stage["name"]: stage for stage in size["timings"][0]["stages"]}
    assert {"standardize", "census_transform", "median", "torch and its libraries"} < set(stages)
    assert stages["median"]["launches"] == pytest.approx(1)
    if device == "cuda":
        assert stages["median"]["moved_megabytes"] == pytest.approx(2 * 4 * 64 * 32 / 1e6)
        assert 0 < stages["median"]["bandwidth_share"] < 1


@pytest.mark.gpu
def test_ops_are_trained_beside_eager_and_compiled_code(tmp_path, monkeypatch):
    (workload,) = (w for w in op_timing.WORKLOADS if w.name.startswith("soft_argmin"))
    monkeypatch.setattr(op_timing, "WORKLOADS", [workload._replace(shape=(1, 50, 100, 100))])
    options = ["--method", "census", "--size", 64, 32, "--device", "cuda", "--ops"]
    ours, eager, _ = rows = report(tmp_path, *options)["training"]
    assert [row["name"].split(": ")[1] for row in rows] == ["ours", "eager", "compiled"]
    assert all(row["milliseconds"] > 0 and row["kernel_milliseconds"] > 0 for row in rows)
    volume = 50 * 100 * 100 * 4 / 1e6
    assert volume < ours["peak_megabytes"] < 2 * volume < eager["peak_megabytes"]


def test_peak_memory_covers_the_volume(tmp_path, device):
    if device == "cpu" and sys.platform != "linux":
        pytest.skip("only Linux tells a process's peak")
    options = ["--method", "mc-cnn-census", "--size", 400, 200, "--disp-max", 128]
    (size,) = report(tmp_path, *options, "--device", device)["sizes"]
    volume = 400 * 200 * 128 * 4 / 1e6
    assert volume < size["timings"][0]["peak_megabytes"] < 10 * volume


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's malloc")
def test_peak_memory_counts_what_malloc_had_kept_from_earlier_work():
    blocks = [np.ones(2**16, np.uint8) for _ in range(1000)]
    del blocks[:-1]  # The last one keeps the heap from shrinking.
    memory = PeakMemory(torch.device("cpu"))
    blocks += [np.ones(2**16, np.uint8) for _ in range(1000)]
    assert memory.read() > 0.8 * 1000 * 2**16


def test_settings_need_one_method():
    assert "single --method" in refusal("bench", "--set", "paths=8")
