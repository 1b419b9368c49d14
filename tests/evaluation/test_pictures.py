import numpy as np

from stereo.datasets import Truth
from stereo.evaluation.benchmarks import BENCHMARKS
from stereo.evaluation.pictures import draw_error, draw_pair

DARKEST_BLUE, PALEST_BLUE, YELLOW, RED = (
    [49, 54, 149],
    [224, 243, 248],
    [254, 224, 144],
    [165, 0, 38],
)


def test_colours_turn_warm_at_3_px_and_5_percent():
    true = np.float32([[10, 10, 10, 100, 100, 10, 10, 10, np.nan]])
    error = np.float32([[0.1, 2.9, -3.1, 4.9, 5.1, 50, 0, np.nan, 0]])
    truth = Truth.masked(true, np.arange(9)[None] != 6)
    assert draw_error(true + error, truth, BENCHMARKS["middlebury"])[0].tolist() == [
        DARKEST_BLUE, PALEST_BLUE, YELLOW, PALEST_BLUE, YELLOW, RED,
        [24, 27, 74], [255, 0, 255], [0, 0, 0],
    ]  # fmt: skip


def test_sparse_truth_grows_by_a_pixel_but_not_over_other_truth():
    true = np.full((5, 6), np.nan, np.float32)
    true[2, 2:4] = 10, 70
    truth = Truth.masked(true, None)
    error = draw_error(np.full_like(true, 10), truth, BENCHMARKS["kitti2015"])
    assert error[2].tolist() == [[0, 0, 0], DARKEST_BLUE, DARKEST_BLUE, RED, RED, [0, 0, 0]]
    for picture in (error, draw_pair([], truth, BENCHMARKS["plain"]).truth):
        assert picture.any(axis=2).sum(axis=1).tolist() == [0, 4, 4, 4, 0]
