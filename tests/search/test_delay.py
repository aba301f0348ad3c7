import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import regsysid as rs
from regsysid.estimators.preparation import prepare
from regsysid.search.delay import _gains, find_delays


def delays_of(u, y):
    return find_delays(prepare(rs.Data(u=u, y=y), outliers="keep")).tolist()


@given(delays=st.lists(st.integers(0, 60), min_size=1, max_size=3), seed=st.integers(0, 999))
def test_each_inputs_delay_is_found(delays, seed):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(800, len(delays)))
    y = sum(lfilter([0] * k + [1], [1, -0.5 - j / 6], u[:, j]) for j, k in enumerate(delays))
    (found,) = delays_of(u[100:], y[100:] + 0.1 * rng.normal(size=700))
    assert all(k - 2 <= guess <= k for k, guess in zip(delays, found, strict=True))


def test_a_single_step_shows_its_delay():
    u = 1.0 * (np.arange(30) >= 5)
    assert delays_of(u, lfilter([0, 0, 0, 6.6], [1, -0.7], u)) == [[3]]


def test_feedback_is_not_taken_for_a_direct_term():
    rng = np.random.default_rng(0)
    r, e = rng.normal(size=(2, 1000))
    y = lfilter([0, 0, 0.5], [1, -0.9, 0.25], r) + lfilter([1], [1, -0.9, 0.25], e)
    assert delays_of(r - 0.5 * y, y) == [[2]]


@given(loads=st.integers(1, 3))
def test_loads_keep_their_direct_terms_beside_a_controller(loads):
    r, e, *w = np.random.default_rng(0).normal(size=(2 + loads, 1000))
    u = lfilter([1, -0.8], [1, -0.6], r - lfilter([0.5], [1, -0.8], e + sum(w)))
    assert delays_of(np.column_stack([*w, u]), r - u) == [[0] * loads + [1]]


@given(st.integers(1, 5), st.integers(5, 12))
def test_the_gain_of_each_window_matches_the_plain_formula(width, lags):
    rng = np.random.default_rng(lags)
    x, shared, moment = (
        rng.normal(size=(lags, 30)),
        rng.normal(size=(lags, 3)),
        rng.normal(size=lags),
    )
    gram = x @ x.T + 0.1 * np.eye(lags)
    windows = [slice(k, k + width) for k in range(lags - width + 1)]
    expected = [moment[at] @ np.linalg.solve(gram[at, at], moment[at]) for at in windows]
    raw = np.pad(x @ x.T + shared @ shared.T, (0, 1))[:-1, :-1]
    np.testing.assert_allclose(_gains(raw, shared, moment, width, 0.1), expected)
