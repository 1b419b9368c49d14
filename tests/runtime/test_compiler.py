import dataclasses
import re
import subprocess
import sys

import pytest

from stereo import StereoError
from stereo.runtime.cuda import compiler, sources
from stereo.runtime.cuda.sources import Source, all_builds, read_source
from stereo.runtime.cuda.target import Target, Version

pytest.importorskip("cuda.bindings")

SMALL = read_source("common/known_answer")
TARGETS = [*map(Target, compiler.supported_architectures()), Target(86, feature_limit=70)]
NEED_TENSOR_CORES = {
    "common/narrow_conv",
    "common/small_conv",
    "common/up_conv",
    "learned/blend_neighbours",
    "learned/candidate_costs",
    "learned/fused_refiner",
    "learned/linear",
    "volumes/correlation_tiles",
}
# Each has the instructions of an architecture before it, and `stereo compile` is tested on sm_86.
SIBLINGS = [86, 87, 88, 89, 103, 110, 121]
TARGET = Target(86)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEREO_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_every_kernel_compiles_to_a_cubin(target, pytestconfig, monkeypatch):
    """Unoptimised, and with variants and siblings taking turns, unless --all-builds is given."""
    builds, flags = all_builds(), compiler._flags
    if not pytestconfig.getoption("--all-builds"):
        turn = TARGETS.index(target)
        builds = [(s, v) for s, v in builds if v == s.variants[turn % len(s.variants)]]
        if target.features in SIBLINGS:
            builds = builds[SIBLINGS.index(target.features) :: len(SIBLINGS)]
        if compiler.nvrtc_version() >= (12, 9):
            monkeypatch.setattr(compiler, "_flags", lambda *a: [*flags(*a), "--Ofast-compile=max"])
    for source, variant in builds:
        cubin = compiler.compile_source(source, variant, target)
        assert cubin.startswith(b"\x7fELF")
        assert source.kernels
        for kernel in source.kernels:
            needs_tensor_cores = source.name in NEED_TENSOR_CORES or kernel == "attend"
            exists = target.features >= 75 or not needs_tensor_cores
            exists &= target.has_warpgroups or source.name != "common/staged_conv"
            assert (f".text.{kernel}\0".encode() in cubin) == exists, kernel


def test_ptx_is_text_for_the_architecture_asked_for():
    assert b".target sm_80" in compiler.build(SMALL, "float", Target(80, is_ptx=True))


def test_no_kernel_touches_memory_before_the_earlier_one_has_ended():
    for source in {source for source, _ in all_builds() if source.name != "common/staged_conv"}:
        ptx = compiler.compile_source(source, source.variants[0], Target(90, is_ptx=True)).decode()
        entries = ptx.split(".entry ")[1:]
        assert len(entries) == len(source.kernels)
        for entry in entries:
            before, wait, _ = entry.partition("griddepcontrol.wait")
            assert wait, source.name
            assert not re.search(r"\b(ld(?!\.param)|st|atom|red|cp)\.", before), source.name


def test_constants_come_from_python_and_keep_the_line_numbers(monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "CUDA_SOURCES", tmp_path)
    (tmp_path / "constants.cu").write_text(
        "FROM_PYTHON(stereo.result,\n    Status);\nFROM_PYTHON(math, pi);\n"
        "FROM_PYTHON(stereo.runtime.cuda.kernel, WARP);\n"
        "static_assert(NO_DATA == 4 && pi == 3.14159265f && WARP / 5 == 6 && __LINE__ == 5);"
    )
    assert compiler.build(read_source("constants"), "float", TARGET)


def test_a_compile_error_shows_the_log():
    with pytest.raises(
        StereoError, match=r"(?s)broken\.cu for sm_86.*_COMPILATION.*undefined_name"
    ):
        compiler.build(Source("broken", "__global__ void f() { undefined_name; }"), "float", TARGET)


def test_the_second_build_comes_from_the_cache(monkeypatch):
    code = compiler.build(SMALL, "float", TARGET)
    monkeypatch.delattr(compiler, "compile_source")
    assert compiler.build(SMALL, "float", TARGET) == code


def test_the_key_covers_source_headers_type_target_and_version(monkeypatch):
    edited = dataclasses.replace(SMALL, text=SMALL.text + "\n")
    entries = [
        compiler.cache_entry(SMALL, "float", TARGET),
        compiler.cache_entry(edited, "float", TARGET),
        compiler.cache_entry(SMALL, "half", TARGET),
        compiler.cache_entry(SMALL, "float", Target(86, is_ptx=True)),
        compiler.cache_entry(SMALL, "float", Target(86, feature_limit=75)),
    ]
    for name, changed in (("nvrtc_version", Version(99, 0)), ("read_headers", {})):
        monkeypatch.setattr(compiler, name, lambda *_, changed=changed: changed)
        entries.append(compiler.cache_entry(SMALL, "float", TARGET))
    assert len(set(entries)) == len(entries)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:500], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_built_again(cache, damage):
    code = compiler.build(SMALL, "float", TARGET)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert compiler.build(SMALL, "float", TARGET) == code
    assert entry.read_bytes() == whole


def test_an_unwritable_cache_only_costs_time(cache):
    cache.write_text("a file in the folder's place, which stops root too")
    assert compiler.build(SMALL, "float", TARGET).startswith(b"\x7fELF")


def test_processes_can_share_the_cache(cache):
    script = (
        "from stereo.runtime import cache\n"
        "for _ in range(200):\n"
        "    cache.store('entry', b'x' * 100_000)\n"
        "    assert cache.load('entry') == b'x' * 100_000\n"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [path.name for path in cache.iterdir()] == ["entry"]
