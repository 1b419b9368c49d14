import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset

import stereo
from stereo.errors import DependencyError, DeviceError
from stereo.training import generated
from tests.training.test_batches import best_offset

SIZE, DISP_MAX = (75, 50), 24
MAPS = "left", "right", "disparity", "visible"


@pytest.fixture(autouse=True)
def _few_textures(request, monkeypatch):
    if "spawn" not in request.node.name:  # A new process would not have this patch.
        monkeypatch.setattr(generated, "_TEXTURES", 16)


def scenes(device="cpu", **options):
    return stereo.generated_dataset(SIZE, DISP_MAX, device=device, **options)


def assert_same(first, second):
    for name in MAPS:
        torch.testing.assert_close(first[name], second[name], rtol=0, atol=0, equal_nan=True)


def assert_nearly_same(first, second):
    """Rounding differs between devices, and JPEG can make a grey level or two of that."""
    for name in MAPS:
        assert np.isclose(first[name], second[name], 0, 0.01, equal_nan=True).mean() > 0.97


def test_an_item_is_like_one_of_open_dataset(pairs_folder, device):
    item, stored = scenes(device)[3], stereo.open_dataset(pairs_folder)[0]
    assert item.keys() == stored.keys()
    for name in MAPS:
        assert item[name].shape == (*stored[name].shape[:-2], 50, 75)
        assert (item[name].dtype, item[name].device) == (stored[name].dtype, stored[name].device)


def test_the_truth_is_in_range_and_warps_one_view_onto_the_other(device):
    (batch,) = DataLoader(scenes(device, length=24), batch_size=24)
    left, right, truth, visible = (batch[name] for name in MAPS)
    assert 0 <= left.min() < 0.1 < 0.9 < left.max() <= 1
    assert truth[visible].isfinite().all()
    assert 0 <= truth.nan_to_num().min() < DISP_MAX / 2 < truth.nan_to_num().max() < DISP_MAX
    assert 0.6 < visible.float().mean() < 0.95
    planes = left[:, 1], right[:, 1], truth, visible
    assert best_offset(*(plane.flatten(0, 1).numpy() for plane in planes)) == 0


def test_only_seed_and_index_decide_an_item(device):
    data, again = scenes(device), scenes(device, length=8)
    first, state = data[7], torch.get_rng_state()
    with torch.autocast(device), ThreadPoolExecutor(2) as pool:
        for item in (again[-1], *pool.map(again.__getitem__, [7, np.int64(7)])):
            assert_same(first, item)
    assert torch.equal(state, torch.get_rng_state())
    assert_same(first, pickle.loads(pickle.dumps(data))[7])
    for other in (data[8], data[len(data) - 1], scenes(device, seed=1)[7]):
        assert (other["left"] - first["left"]).abs().mean() > 0.02
        assert other["name"] != first["name"]


def test_a_length_ends_it_and_a_transform_applies():
    data = scenes(length=2, transform=lambda item: item["name"])
    assert list(data) == ["generated-0-0", "generated-0-1"]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_loaders_workers_give_the_same_items(start):
    data = scenes(length=2)
    first = data[0]  # Threads and kernels exist before the fork.
    items = list(DataLoader(data, None, num_workers=1, multiprocessing_context=start))
    assert_same(items[0], first)
    assert_same(items[1], data[1])


def test_methods_are_scored_on_it():
    census = stereo.Matcher(method="census", disp_max=DISP_MAX)
    assert len(stereo.evaluate(census, scenes(length=3)).pairs) == 3
    with pytest.raises(stereo.StereoError, match="give generated_dataset a length"):
        stereo.evaluate(census, scenes())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 256}, r"\(width, height\)"),
        ({"size": (256, 8)}, "side of size must be from 16"),
        ({"size": (256.0, 128)}, "whole number"),
        ({"disp_max": 0}, "disp_max must be from 8"),
        ({"seed": -1}, "seed must be from 0"),
        ({"length": 0}, "length must be from 1"),
        ({"device": "tpu"}, "Unknown device"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(stereo.StereoError, match=message):
        stereo.generated_dataset(**options)


def test_a_missing_extra_is_named_before_any_worker_starts(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage", None)
    with pytest.raises(DependencyError, match="scikit-image"):
        scenes()


@pytest.mark.gpu
def test_both_devices_give_the_same_items_up_to_rounding():
    batches = (DataLoader(scenes(device, length=16), 16) for device in ("cuda", "cpu"))
    assert_nearly_same(*(next(iter(loader)) for loader in batches))


def test_a_forked_worker_leaves_its_parents_garbage_alone():
    def is_kept(_):
        gc.collect()
        return reference() is not None

    data = stereo.generated_dataset(size=(32, 16), disp_max=8, device="cpu")
    garbage = torch.nn.Module()
    data[0]  # Compiles once, for the worker too.
    data.transform, garbage.cycle, reference = is_kept, [garbage], weakref.ref(garbage)
    gc.disable()
    try:
        del garbage
        assert next(iter(DataLoader(data, None, num_workers=1, multiprocessing_context="fork")))
    finally:
        gc.enable()
    assert not is_kept(None)


@pytest.mark.gpu
def test_forked_workers_render_on_the_cpu_unless_the_gpu_was_asked_for():
    def in_a_worker(data):
        loader = DataLoader(Subset(data, [5]), None, num_workers=1, multiprocessing_context="fork")
        return next(iter(loader))

    data = scenes("auto")
    assert data.device.type == "cuda"
    assert_same(in_a_worker(data), scenes("cpu")[5])
    with pytest.raises(DeviceError, match="num_workers=0"):
        in_a_worker(scenes("cuda"))
