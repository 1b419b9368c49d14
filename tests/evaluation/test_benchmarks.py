"""Each rule, on a case small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from stereo import StereoError
from stereo.datasets import Truth
from stereo.evaluation import BENCHMARK_NAMES
from stereo.evaluation.benchmarks import BENCHMARKS, fill_background

NAN = np.nan


def score(benchmark, estimate, truth, **facts):
    known = replace(Truth.masked(np.atleast_2d(np.float32(truth)), None), **facts)
    figures = BENCHMARKS[benchmark].score(np.atleast_2d(np.float32(estimate)), known)["all"]
    return {name: figure.value for name, figure in figures.items()}


def test_the_command_offers_every_benchmark():
    assert tuple(BENCHMARKS) == BENCHMARK_NAMES


@pytest.mark.parametrize(
    ("truth", "estimate", "bad"),
    [(100, 104, 0), (100, 105, 0), (100, 106, 100), (10, 13, 0), (10, 13.5, 100), (10, 6.5, 100)],
)
def test_d1_needs_over_3_px_and_over_5_percent(truth, estimate, bad):
    assert score("kitti2015", estimate, truth)["D1"] == bad


def test_thresholds_are_strict_and_unknown_truth_is_skipped():
    figures = score("kitti2012", [11, 12, 13, 15, 99], [10, 10, 10, 10, NAN])
    assert [figures[f"bad {t}"] for t in (1, 2, 3, 4, 5)] == [75, 50, 25, 25, 0]
    assert figures["avgerr"] == 2.75


def test_background_fill():
    empty = [NAN] * 5
    holes = np.array([empty, [NAN, 9, NAN, 4, NAN], empty, [-1, NAN, 0, NAN, 3], empty])
    upper, lower = [9, 9, 4, 4, 4], [-1, -1, 0, 0, 3]
    np.testing.assert_array_equal(fill_background(holes), [upper, upper, empty, lower, lower])


def test_kitti_fills_holes_and_also_scores_without_them():
    figures = score("kitti2015", [10, NAN, -1, 30], [10, 10, 30, 30])
    assert figures == {"D1": 25, "D1 est": 0, "density": 50}


def test_kitti_scores_an_empty_row_as_minus_one():
    assert score("kitti2012", [[8], [NAN], [8]], [[8], [8], [8]])["avgerr"] == 3


def test_middlebury_counts_holes_as_bad():
    figures = score("middlebury", [10, 13, 14, NAN], [10] * 4)
    assert (figures["bad 2"], figures["bad 4"], figures["density"]) == (75, 25, 75)
    assert (figures["avgerr"], figures["rms"]) == pytest.approx((7 / 3, (25 / 3) ** 0.5))


def test_middlebury_enlarges_clips_and_rounds():
    estimate, truth = [-3, 2.25, 50], [[0, 0, 5, 5, 16, 16]] * 2
    assert score("middeval3", estimate, truth, ndisp=15, is_integer=True)["avgerr"] == 0
    assert score("middeval3", estimate, truth, ndisp=15)["avgerr"] == pytest.approx(0.5 / 3)


@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (1, 2)])
def test_middlebury_refuses_other_scales(shape):
    with pytest.raises(StereoError, match="exactly 1, 2 or 4"):
        score("middlebury", 1, np.ones(shape))


def test_eth3d_leaves_missing_pixels_out_and_lowers_coverage():
    # 6 exceeds the width of 5, so it is missing too.
    figures = score("eth3d", [1, 3, NAN, 6, -6], [1] * 5)
    assert (figures["bad 1"], figures["avgerr"], figures["density"]) == (50, 1, 40)


def test_quantile_is_the_sorted_error_at_the_floored_index():
    figures = score("eth3d", np.arange(20)[::-1], [0] * 20)
    assert [figures[f"A{q}"] for q in (50, 90, 95, 99)] == [10, 18, 19, 19]


def test_general_rules_take_negative_values_as_they_are():
    figures = score("plain", [-1, -96, 0], [-1, -100, 0])
    assert (figures["D1"], figures["density"]) == (0, 100)


def test_truth_with_no_known_pixel_is_refused():
    with pytest.raises(StereoError, match="no known pixel"):
        score("plain", 1, NAN)
