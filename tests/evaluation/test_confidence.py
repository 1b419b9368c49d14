import numpy as np
import pytest

from stereo.evaluation import measures

BAD = np.array([True, False, False, False])


def test_the_least_confident_pixels_leave_first():
    rates = measures.error_by_density(BAD, np.array([0.5, 0.9, 0.2, 0.1]), np.r_[0.25, 0.5, 1])
    assert rates.tolist() == [0, 50, 25]


def test_equal_confidence_gains_nothing():
    assert measures.error_by_density(BAD, np.ones(4), np.r_[0.25, 0.8]) == pytest.approx(25)


@pytest.mark.parametrize(
    ("stated", "points"), [([0.75] * 4, 0), ([1] * 4, 25), ([0.5, 0.75, 0.75, 1], 25)]
)
def test_calibration_error(stated, points):
    errors = measures.Errors(2.0 * BAD, np.ones(4), np.ones(4, bool), np.array(stated))
    gaps = [measures.calibration_gap(measures.off_by(1), n)(errors).value for n in range(10)]
    assert np.abs(gaps).sum() == pytest.approx(points)


def test_areas_are_those_of_the_closed_forms():
    bad = np.arange(1000) < 200
    best = 100 * (0.2 + 0.8 * np.log(0.8))
    blind, perfect = (measures.Sparsification.of(bad, c) for c in (np.ones(1000), 1.0 - bad))
    assert (blind.auc, blind.optimal_auc, perfect.auc) == pytest.approx((20, best, best), abs=1e-3)
