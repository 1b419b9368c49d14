from pathlib import Path

import numpy as np
import pytest
import torch

from stereo import read_disparity
from stereo.io.files import NETS
from stereo.io.images import encode_image, read_image
from tests.commands import refusal, succeed
from tests.pairs import shifted_noise

PAIR = ["predict", "--left", "l.png", "--right", "r.png", "--disp-max", 16]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in zip(("l.png", "r.png"), shifted_noise(10), strict=True):
        Path(name).write_bytes(encode_image(".png", image))


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("suffix", [".pfm", ".png", ".npy", ".tif"])
def test_the_extension_picks_the_format(suffix, device):
    result = succeed(*PAIR, "--out", f"d{suffix}", "--device", device)
    assert np.abs(read_disparity(f"d{suffix}")[:, 16:] - 10).max() < 0.25
    assert files().keys() == {"l.png", "r.png", f"d{suffix}"}
    assert ("on the CPU" in result.stderr) == (device == "cpu")
    assert not result.stdout


def test_every_map_can_be_written():
    maps = ["--confidence", "c.npy", "--status", "s.png", "--right-out", "r.pfm"]
    succeed(*PAIR, "--out", "d.pfm", "--preview", "p.png", *maps, "--set", "passes=2")
    assert np.load("c.npy")[:, 16:].min() > 0.9
    assert read_image("s.png")[20, [2, 50]].tolist() == [3, 0]
    assert np.abs(read_disparity("r.pfm")[:, :-16] - 10).max() < 0.25
    assert read_image("p.png").shape[2] == 3


def test_without_out_it_names_its_files_and_never_replaces_one():
    first = succeed(*PAIR[:-2]).stderr
    assert all(part in first for part in ("[0, 64)", "l-disparity.pfm", "l-preview.png"))
    before = files()
    succeed(*PAIR)
    assert files().keys() - before.keys() == {"l-disparity-2.pfm", "l-preview-2.png"}
    assert before.items() <= files().items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--left", "absent.png"], "Cannot read absent.png"),
        (["--left", "cut.png"], "cut.png"),
        (["--right", "notes.txt"], "notes.txt"),
        (["--right", "small.png"], "95 x 40"),
        (["--disp-min", 20], "[20, 16) is empty"),
        (["--disp-max", 10**6], "at most 4096"),
        (["--weights", "absent.safetensors"], "Cannot read absent.safetensors"),
        (["--weights", "cut.safetensors"], "cut.safetensors is damaged or incomplete"),
        (["--weights", "notes.txt"], "neither a safetensors nor a Torch7 file"),
        (["--device", "cuda"], "No usable GPU"),
        (["--set", "passes"], "NAME=VALUE"),
        (["--preview", "l.png"], "l.png is named twice"),
        (["--confidence", "c.png"], "End it with one of .pfm"),
        (["--out", "d.bmp"], "names no disparity format"),
        (["--out", "d.png", "--disp-min", -9, "--disp-max", -2], "Write .pfm or .tif"),
    ],
)
def test_bad_input_gets_one_message_and_touches_no_file(options, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    Path("cut.png").write_bytes(Path("l.png").read_bytes()[:-500])
    Path("cut.safetensors").write_bytes((NETS / "learned.safetensors").read_bytes()[:100_000])
    Path("small.png").write_bytes(encode_image(".png", read_image("r.png")[:, 1:]))
    for name in ("notes.txt", "d.pfm", "p.png"):
        Path(name).write_text("earlier work")
    before = files()
    assert message in refusal(*PAIR, "--out", "d.pfm", "--preview", "p.png", *options)
    assert files() == before
