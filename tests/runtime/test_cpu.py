import importlib
import multiprocessing
import os
import sys

import numba
import numpy as np
import pytest
import torch

from stereo.runtime.cpu import kernel as cpu
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for


def count_visits(start, stop, visits):
    visits[start:stop] += 1


@pytest.mark.parametrize(("threads", "count"), [(1, 5), (3, 7), (8, 2)])
def test_each_index_is_visited_once(threads, count, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    parallel_for(count_visits, count, visits := torch.zeros(count))
    assert visits.tolist() == [1] * count


def test_a_kernel_works_where_no_folder_can_cache_it(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STEREO_CACHE_DIR", str(tmp_path / "file" / "cache"))
    cpu_kernel()(count_visits)(1, 2, visits := np.zeros(3))
    assert visits.tolist() == [0, 1, 0]


@pytest.fixture
def run_package(monkeypatch, tmp_path):
    """Imports a kernel anew from three files. Gives its result, and whether it was cached."""
    monkeypatch.setenv("STEREO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cpu, "__file__", str(tmp_path / "intrinsics" / "kernel.py"))
    (tmp_path / "intrinsics").mkdir()
    head = "from stereo.runtime.cpu.kernel import cpu_kernel\n"

    def run(constant=1, term=10, intrinsic="", edits_callee=False):
        files = {
            "some_constant": f"VALUE = {constant}",
            "some_callee": f"{head}@cpu_kernel()\ndef term(): return {term}",
            "some_kernel": f"{head}from some_constant import VALUE\nfrom some_callee import term\n"
            "@cpu_kernel()\ndef total(): return VALUE + term()",
            "intrinsics/vectors": intrinsic,
        }
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        cpu._sources.cache_clear()
        cpu._texts.cache_clear()
        importlib.invalidate_caches()
        total = importlib.import_module("some_kernel").total
        if edits_callee:
            (tmp_path / "some_callee.py").write_text(files["some_callee"].replace("10", "20"))
        return total(), bool(total.stats.cache_hits)

    yield run
    cpu._texts.cache_clear()
    cpu._sources.cache_clear()


def test_the_cache_sees_an_edit_to_whatever_a_kernel_compiles_in(run_package):
    assert [run_package(), run_package()] == [(11, False), (11, True)]
    assert run_package(constant=2) == (12, False)
    assert run_package(term=20) == (21, False)
    assert run_package(intrinsic="# edited") == (11, False)


def test_an_edit_between_import_and_first_call_leaves_no_stale_entry(run_package):
    assert run_package(edits_callee=True) == (11, False)
    assert run_package(term=20) == (21, False)


def test_a_damaged_entry_is_rebuilt(run_package, tmp_path):
    run_package()
    for path in (tmp_path / "cache" / "cpu").iterdir():
        os.truncate(path, path.stat().st_size // 3)
    assert [run_package(), run_package()] == [(11, False), (11, True)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_threads_of_its_own(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    parallel_for(count_visits, 4, visits := np.zeros(4))
    child = multiprocessing.get_context("fork").Process(
        target=parallel_for, args=(count_visits, 4, visits)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(("module", "notes"), [("stereo.ops.filters", 1), ("theirs", 0)])
def test_compiling_our_kernels_is_announced_once(module, notes, monkeypatch, caplog):
    def one():
        return 1

    one.__module__ = module
    monkeypatch.setitem(sys.modules, module, sys.modules[__name__])
    monkeypatch.setattr(cpu._note, "is_told", False)
    with caplog.at_level("INFO", "stereo"):
        assert numba.njit(one)() + numba.njit(one)() == 2
    assert caplog.text.count("Compiling for this CPU") == notes
