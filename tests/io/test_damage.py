"""Whatever is done to a file, reading it gives a value or a StereoError, in little memory."""

import random
import tracemalloc
from functools import partial

import numpy as np
import pytest

from stereo import StereoError, read_disparity, write_disparity
from stereo.io.arrays import decode_pfm, encode_pfm
from stereo.io.images import encode_image, read_image
from stereo.io.torch7 import TorchObject, decode_torch7
from tests.io import lua

NUMBERS = [*b"0 -1 99999 2147483647 99999999999999999999 1e999 nan".split(), b"\xff\xff\xff\x7f"]
WEIGHT = np.arange(12, dtype=np.float32).reshape(3, 4)
LAYERS = [TorchObject("nn.Linear", {"weight": WEIGHT, "f": lua.Function(), "train": True}), 1.5]
each_mode = pytest.mark.parametrize("mode", ["ascii", "binary", "binary32"])


def damaged_copies(content, count):
    rng = random.Random(0)
    for _ in range(count):
        start = rng.randrange(rng.choice([min(len(content), 32), len(content)]))
        piece = rng.choice([b"", rng.randbytes(1), rng.randbytes(4), rng.choice(NUMBERS)])
        removed = rng.choice([0, 1, len(piece), len(piece), len(content)])
        yield content[:start] + piece + content[start + removed :]


def survivors(read, contents):
    """What is read of the files that are not refused."""
    values = []
    tracemalloc.start()
    try:
        for content in contents:
            try:
                values.append(read(content))
            except StereoError:
                continue
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
    return values


def through_a_file(read, path):
    def read_content(content):
        path.write_bytes(content)
        return read(path)

    return read_content


def test_pfm():
    content, read = encode_pfm(WEIGHT), partial(decode_pfm, source="f")
    maps = survivors(read, damaged_copies(content, 2000))
    assert len(maps) < 1000  # The format has no checksum, so a changed pixel passes.
    assert all(values.dtype == np.float32 and values.size <= 17 for values in maps)
    assert not survivors(read, (content[:end] for end in range(len(content))))


@each_mode
def test_torch7(mode):
    content, read = lua.encode(LAYERS, mode), partial(decode_torch7, source="f")
    assert len(survivors(read, damaged_copies(content, 800))) < 400
    assert not survivors(read, (content[:end] for end in range(len(content))))


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("suffix", [".png", ".npy", ".tif"])
def test_disparity_files(tmp_path, capfd, suffix):
    path = tmp_path / f"d{suffix}"
    write_disparity(path, WEIGHT)
    maps = survivors(through_a_file(read_disparity, path), damaged_copies(path.read_bytes(), 300))
    assert len(maps) < 200
    assert all((values.ndim, values.dtype) == (2, np.float32) for values in maps)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_images(tmp_path, capfd, suffix):
    content = encode_image(suffix, np.dstack([WEIGHT] * 3).astype(np.uint8))
    images = survivors(through_a_file(read_image, tmp_path / "a"), damaged_copies(content, 300))
    assert len(images) < 200
    assert all(image.size and image.shape[2:] in ((), (3,), (4,)) for image in images)
    assert capfd.readouterr().err == ""
