import os
import subprocess
import sys

import pytest
import torch
from numba.extending import is_jitted

from stereo.ops.census import census_sgm_cpu
from stereo.ops.census.census_sgm import census_sgm
from stereo.ops.census.census_transform import census_transform
from stereo.runtime.cpu.vectors import COUNTED_BITS
from tests.conftest import REPOSITORY
from tests.ops.inputs import CASES, Case, assert_matches, each_case, for_each_image, on
from tests.reference import census


def check(case, device, paths, *penalties):
    left, right = (image[:, 0] for image in case.images())
    words = census_transform(*on(device, left, right))
    found, margin, keys = census_sgm(
        words, left.to(device), case.disp_min, case.disp_max, paths, *penalties
    )
    expected = for_each_image(
        lambda *pair: census.winners(
            census.totals(*pair, case.disparities, paths, *penalties), case.disp_min
        ),
        left,
        right,
    )
    actual = torch.stack([found, margin, keys & 0xFFFF], 1)
    assert_matches(actual, expected, tolerance=0)


@each_case
@pytest.mark.parametrize("paths", [4, 8])
def test_matches_the_reference(case, paths, device):
    check(case, device, paths, 5, 60, 0.3)


@pytest.mark.parametrize("count", [32, 127, 128, 129, 256, 512, 513, 1024, 1025, 4096])
def test_every_width_of_a_lane(count, device):
    check(Case(1, 3, 45, 20 - count, 20), device, 4, 5, 60, 0.3)
    check(Case(1, 2, 35, -3, count - 3), device, 8, 5, 60, 0.3)


def test_the_cpu_compiles_once_for_all_ranges_and_paths():
    kernels, compiled = [*filter(is_jitted, vars(census_sgm_cpu).values())], set()
    for count, paths in ((7, 4), (64, 8), (130, 4), (300, 8)):
        check(Case(1, 2, 9, -3, count - 3), "cpu", paths, 5, 60, 0.3)
        compiled.add(sum(len(kernel.signatures) for kernel in kernels))
    assert len(compiled) == 1
    assert min(compiled) > 0


def test_the_other_way_of_counting_bits_matches_too():
    """AVX2 looks up nibbles, and other CPUs count whole bytes."""
    has_avx2 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if COUNTED_BITS == 8 and not has_avx2:
        pytest.skip("needs AVX2")
    features = "+avx2" if COUNTED_BITS == 8 else ""
    program = f"""
from tests.ops.census.test_census_sgm import COUNTED_BITS, Case, check
assert COUNTED_BITS != {COUNTED_BITS}
check(Case(1, 3, 45, -3, 37), "cpu", 4, 5, 60, 0.3)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", program], cwd=REPOSITORY, env=environment, check=True)


@pytest.mark.parametrize("width", range(1, 10))
def test_every_remainder_of_a_strip(width, device):
    check(Case(2, 70, width, -2, 5), device, 8, 5, 60, 0.3)


@pytest.mark.gpu
@each_case
def test_columns_that_fill_the_gpu_are_not_shared(case, monkeypatch):
    monkeypatch.setattr("stereo.ops.census.census_sgm._SPARSE_BELOW", 0)
    check(case, "cuda", 4, 5, 60, 0.3)


@pytest.mark.parametrize("penalties", [(0, 0), (0, 127), (127, 127)])
def test_extreme_penalties_do_not_overflow(penalties, device):
    check(CASES["wider than the image"], device, 8, *penalties, 100.0)
    check(Case(1, 40, 40, 0, 33), device, 4, *penalties, 100.0)
