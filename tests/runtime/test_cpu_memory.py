import platform
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stereo.runtime.cpu.memory import recycled, recycling, scratch_bytes

SHAPE = (512, 1024)


def test_memory_is_reused_only_when_its_last_view_is_gone():
    with recycling():
        view = recycled(SHAPE)[:1].T
        address, second = view.data_ptr(), recycled(SHAPE)
        assert second.data_ptr() != address
        del view
        assert recycled((400, 1024)).data_ptr() == address


def test_nothing_is_held_afterwards(monkeypatch):
    blocks, empty = [], np.empty

    def watched(*arguments):
        blocks.append(weakref.ref(block := empty(*arguments)))
        return block

    monkeypatch.setattr(np, "empty", watched)
    with recycling():
        result = recycled(SHAPE)
        recycled(SHAPE)
    assert [block() is not None for block in blocks] == [True, False]
    del result
    assert blocks[0]() is None


def test_blocks_of_other_sizes_do_not_add_up():
    tracemalloc.start()
    with recycling():
        for rows in (256, 600, 1300, 2800):
            recycled((rows, 1024))
        held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1.1 * 4 * 2800 * 1024


def test_scratch_memory_is_reused_by_its_own_thread_only():
    first, second = scratch_bytes((3, 5), (7,))
    assert (first.shape, second.shape, np.shares_memory(first, second)) == ((3, 5), (7,), False)
    assert np.shares_memory(first, scratch_bytes((4,))[0])
    with ThreadPoolExecutor(1) as pool:
        assert not np.shares_memory(first, pool.submit(scratch_bytes, (4,)).result()[0])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other C libraries need no help.")
def test_later_frames_touch_almost_no_fresh_memory():
    script = """
import resource, numpy, stereo
matcher = stereo.Matcher(method="census", device="cpu", disp_max=16, checks=False)
pair = numpy.random.default_rng(0).integers(0, 256, (2, 375, 1242), numpy.uint8)
for _ in range(21):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    matcher(*pair)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    pages = subprocess.check_output([sys.executable, "-c", script]).split()
    assert np.median([int(count) for count in pages]) < 100  # One map has 450.
