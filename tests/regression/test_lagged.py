import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from regsysid.regression.lagged import (
    Lags,
    arx_lags,
    depth,
    full_rows,
    lag_sums,
    regressors,
)

blocks = st.builds(Lags, st.integers(0, 2), st.integers(0, 45), st.integers(1, 40))


def plain_matrix(signals, lags, rows):
    columns = [signals[s][rows - first - k] for s, first, size in lags for k in range(size)]
    return np.column_stack(columns)


def test_orders_follow_matlab():
    y, u = np.arange(10.0), 100 + np.arange(10.0)
    lags = arx_lags(1, 1, na=2, nb=3, nk=1)
    assert depth(lags) == 3
    assert regressors([y, u], lags, slice(3, 5)).tolist() == [
        [2, 1, 102, 101, 100],
        [3, 2, 103, 102, 101],
    ]


def test_no_row_spans_two_experiments():
    assert full_rows(np.array([0, 4, 5, 9]), 2).tolist() == [2, 3, 7, 8]


@given(st.lists(blocks, min_size=1, max_size=3), st.sampled_from([1, 50, 3001, 20_000, 66_000]))
def test_sums_equal_those_of_the_matrix(lags, count):
    signals = np.random.default_rng(count).normal(1, 1, size=(count + 100, 3)).T
    rows = np.arange(90, 90 + count)
    matrix = plain_matrix(signals, lags, rows)
    np.testing.assert_array_equal(regressors(signals, lags, rows[:50]), matrix[:50])
    matrix = np.column_stack([matrix, np.ones(count)])
    np.testing.assert_allclose(lag_sums(signals, lags, 90, 90 + count), matrix.T @ matrix, 1e-11)
