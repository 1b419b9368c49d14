import contextlib
import json

import numpy as np
import pytest
import safetensors.torch
import torch

from stereo import StereoError
from stereo.io.files import NETS
from stereo.models.learned.model import Learned
from stereo.models.mc_cnn.patch_networks import McCnnFast
from stereo.models.weights import decode_safetensors, load_network, save_network
from tests.io import lua


@pytest.fixture
def tower():
    return McCnnFast(layers=2, channels=3).half().float()


@pytest.fixture
def saved(tower, tmp_path):
    save_network(tower, tmp_path / "w.safetensors", training_data="noise", licence="MIT")
    return tmp_path / "w.safetensors"


def test_a_file_rebuilds_its_network(tower, saved):
    torch.testing.assert_close(load_network(McCnnFast, saved).state_dict(), tower.state_dict())


@pytest.mark.parametrize("mode", ["ascii", "binary"])
def test_mc_cnns_files_load_whatever_their_name(tower, mode, tmp_path):
    (tmp_path / "net").write_bytes(lua.encode(lua.fast_network(tower), mode))
    loaded = load_network(McCnnFast, tmp_path / "net")
    torch.testing.assert_close(loaded.state_dict(), tower.state_dict())


@pytest.mark.parametrize("path", sorted(NETS.glob("*.safetensors")), ids=lambda path: path.stem)
def test_shipped_weights_are_small_and_describe_themselves(path):
    tensors, metadata = decode_safetensors(path.read_bytes(), path)
    assert sum(file.stat().st_size for file in NETS.iterdir()) < 56e6
    assert {tensor.dtype for tensor in tensors.values()} == {torch.float16}
    assert path.stem.startswith(metadata["architecture"])
    is_free = "kitti" not in metadata["training_data"]
    assert metadata["licence"] == ("MIT" if is_free else "CC BY-NC-SA 3.0 (non-commercial)")
    assert is_free == ("kitti" not in path.stem)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors, metadata: metadata.update(format_version="4"), "version 4.*Upgrade"),
        (lambda tensors, metadata: metadata.pop("architecture"), "no weights of ours"),
        (lambda tensors, metadata: metadata.update(config="{"), "description is unreadable"),
        (lambda tensors, metadata: metadata.update(config="[" * 10**5 + "]" * 10**5), "unreadable"),
        (
            lambda tensors, metadata: metadata.update(config='{"layers":' * 500 + "1" + "}" * 500),
            "cannot build",
        ),
        (lambda tensors, metadata: metadata.update(config="[1]"), "unreadable"),
        (
            lambda tensors, metadata: metadata.update(config=json.dumps({"layers": 10**9})),
            "cannot build",
        ),
        (
            lambda tensors, metadata: tensors.pop("tower.convs.1.bias"),
            "does not fit.*tower.convs.1.bias",
        ),
        (lambda tensors, metadata: tensors["tower.convs.0.bias"].fill_(torch.nan), "not finite"),
    ],
)
def test_a_file_that_does_not_add_up_is_refused(saved, change, message):
    tensors, metadata = decode_safetensors(saved.read_bytes(), saved)
    change(tensors, metadata)
    saved.write_bytes(safetensors.torch.save(tensors, metadata))
    with pytest.raises(StereoError, match=message):
        load_network(McCnnFast, saved)


def test_weights_of_another_method_name_it(tower, saved, tmp_path):
    (tmp_path / "net.t7").write_bytes(lua.encode(lua.fast_network(tower)))
    for path in (saved, tmp_path / "net.t7"):
        with pytest.raises(StereoError, match="Choose the method mc-cnn-fast"):
            load_network(Learned, path)


def test_weights_beyond_float16_are_not_written(tower, tmp_path):
    torch.nn.init.constant_(next(tower.parameters()), 1e5)
    with pytest.raises(StereoError, match="Lower the rate"):
        save_network(tower, tmp_path / "w.safetensors", training_data="", licence="")
    assert not list(tmp_path.iterdir())


def test_other_files_are_told_apart(tower, tmp_path):
    torch.save(tower.state_dict(), tmp_path / "w.pt")
    with pytest.raises(StereoError, match="pickles are never opened"):
        load_network(McCnnFast, tmp_path / "w.pt")
    (tmp_path / "other.t7").write_bytes(lua.encode({"epoch": 3}))
    with pytest.raises(StereoError, match="no network of MC-CNN or ResMatch"):
        load_network(McCnnFast, tmp_path / "other.t7")


@pytest.mark.parametrize("mode", ["ascii", "binary", "safetensors"])
def test_damage_never_raises_anything_but_our_error(tower, saved, mode):
    whole = (
        saved.read_bytes() if mode == "safetensors" else lua.encode(lua.fast_network(tower), mode)
    )
    random = np.random.default_rng(0)
    for length in random.integers(0, len(whole) - 1, 50):
        saved.write_bytes(whole[:length])
        with pytest.raises(StereoError):
            load_network(McCnnFast, saved)
    for _ in range(400):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.choice(list(b"\x00\x01\x04\xff\x7f\n -0349e"))
        saved.write_bytes(damaged)
        with contextlib.suppress(StereoError):  # A changed weight is still a valid file.
            load_network(McCnnFast, saved)
