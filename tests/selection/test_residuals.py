import numpy as np
import pytest
from matplotlib import pyplot
from scipy.signal import lfilter

import regsysid as rs


def record(seed, feedback=0.0, samples=800):
    """y(t) = 0.7 y(t−1) + u(t−1) + 0.5 u(t−4) + e(t), with u = r − feedback·y."""
    r, e = np.random.default_rng(seed).normal(size=(2, samples))
    b = np.array([0, 1, 0, 0, 0.5])
    loop = np.array([1, -0.7, 0, 0, 0]) + feedback * b
    y = lfilter(b, loop, r) + lfilter([0.5], loop, e)
    return rs.Data(u=r - feedback * y, y=y)


@pytest.fixture(scope="module")
def right():
    return rs.arx(record(0, samples=40_000), na=1, nb=4, nk=1, prior=None)


@pytest.mark.parametrize("samples", [800, 20_000])
def test_correlations_are_those_of_the_plain_formula(right, samples):
    data = record(1, samples=samples)
    tests = rs.residuals(data, right, lags=6, start="steady")
    np.testing.assert_allclose(tests.errors, data.y - right.predict(data))
    e, u = ((x - x.mean()) / np.linalg.norm(x - x.mean()) for x in (tests.errors, data.u))
    middle = slice(len(e) - 7, len(e) + 6)
    np.testing.assert_allclose(tests.autocorrelation[:, 0], np.correlate(e, e, "full")[middle])
    np.testing.assert_allclose(tests.cross_correlation[:, 0, 0], np.correlate(e, u, "full")[middle])


def test_the_right_model_seldom_fails(right):
    tests = [rs.residuals(record(seed), right) for seed in range(1, 61)]
    assert sum(not t.white[0] or not t.independent[0] or t.feedback[0] for t in tests) <= 5


def test_a_missing_term_shows_at_its_lag():
    tests = rs.residuals(record(1), rs.arx(record(0), na=1, nb=1, nk=1, prior=None))
    assert not tests.independent[0]
    assert tests.lags[np.argmax(tests.cross_correlation[:, 0, 0])] == 4


def test_coloured_errors_are_not_blamed_on_the_input():
    tests = rs.residuals(record(1), rs.fir(record(0, samples=20_000), nb=25, nk=1, prior=None))
    assert (tests.white[0], tests.independent[0]) == (False, True)


def test_feedback_shows_at_negative_lags(right):
    tests = rs.residuals(record(1, feedback=0.3, samples=20_000), right)
    assert tests.feedback[0]
    assert "Feedback" in str(tests)


def test_holes_short_experiments_and_a_constant_input(right):
    y = record(1).y[:40].copy()
    y[::7] = np.nan
    tests = rs.residuals(rs.Data(u=[np.ones(30), np.ones(10)], y=[y[:30], y[30:]]), right)
    assert tests.lags.max() == 7
    assert not tests.cross_correlation.any()
    assert np.isfinite(tests.autocorrelation).all()
    pyplot.close(tests.plot())
