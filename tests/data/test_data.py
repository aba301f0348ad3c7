import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import regsysid as rs

U, Y = np.arange(10.0), np.arange(10.0) ** 2


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Series,
        pd.DataFrame,
        lambda x: x.astype(int),
        lambda x: x[None, :],
        lambda x: x[:, None],
        lambda x: x[:, None].tolist(),
        lambda x: pd.Series(x).astype("Int64"),
    ],
)
def test_every_form_of_one_channel_gives_the_same_record(form):
    data = rs.Data(form(U), form(Y))
    assert_array_equal(data.u, U, strict=True)
    assert_array_equal(data.y, Y, strict=True)


def test_none_and_masked_values_are_missing():
    data = rs.Data([1, None, 3], np.ma.array([4, 5, 6], mask=[0, 0, 1]))
    assert_array_equal(data.u, [1, np.nan, 3])
    assert_array_equal(data.y, [4, 5, np.nan])


def test_a_record_is_a_read_only_copy():
    u = U.copy()
    data = rs.Data(u, Y)
    u[0] = 99
    assert data.u[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        data.u[0] = 1


def test_a_record_can_be_sent_to_a_worker():
    copy = pickle.loads(pickle.dumps(rs.Data(U, Y, dt=0.5, inputs="Power")))
    assert (copy.inputs, copy.dt) == (("Power",), 0.5)
    assert_array_equal(copy.y, Y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"u": U, "y": Y[:9]}, "10 samples and y has 9"),
        ({"u": np.zeros((2, 10)), "y": Y}, "Time comes first"),
        ({"u": np.zeros((2, 500)), "y": np.zeros((2, 500))}, "Time comes first"),
        ({"u": [U, U], "y": Y}, "2 experiments"),
        ({"u": ["a"] * 10, "y": Y}, "text"),
        ({"u": U * 1j, "y": Y}, "complex"),
        ({"u": U, "y": np.r_[Y[:9], np.inf]}, "infinite at sample 9"),
        ({"u": [], "y": []}, "no samples"),
        ({"u": U, "y": Y, "dt": 0}, "above zero"),
        ({"u": U, "y": Y, "inputs": ["a", "b"]}, "one each"),
        ({"u": U, "y": Y, "time": U}, "dataframe"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(arguments, message):
    with pytest.raises(rs.DataError, match=message):
        rs.Data(**arguments)


def test_a_dataframe_gives_names_units_and_sampling():
    index = pd.date_range("2024-03-31", periods=10, freq="30min", tz="Europe/Berlin")
    frame = pd.DataFrame({"Power (W)": U, "Level": Y, "Note": "x"}, index=index)
    data = rs.Data(frame, inputs="power", outputs="level")
    assert (data.inputs, data.signals.input_units, data.dt) == (("Power",), ("W",), 1800)
    assert_array_equal(data.y, Y)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.data())
def test_a_window_runs_through_the_experiments(lengths, choices):
    whole = np.arange(float(sum(lengths)))
    parts = np.split(whole, np.cumsum(lengths)[:-1])
    first = choices.draw(st.integers(0, len(whole) - 1))
    last = choices.draw(st.integers(first + 1, len(whole)))
    window = rs.Data([p[:, None] for p in parts], [-p[:, None] for p in parts])[first:last]
    assert_array_equal(np.concatenate([u[:, 0] for u, _ in window.arrays]), whole[first:last])


def test_a_window_in_time_includes_both_ends_and_keeps_its_times():
    window = rs.Data(U, Y, dt=0.1).between(0.3, 0.6)
    assert_array_equal(window.u, [3, 4, 5, 6])
    assert_allclose(window.time, [0.3, 0.4, 0.5, 0.6])
    with pytest.raises(rs.DataError, match=r"from 0\.3 to 0\.6 s"):
        window.between(1, 2)
    for time in (np.nan, "0.3"):
        with pytest.raises(rs.DataError, match="no number"):
            window.between(time)


def test_a_split_leaves_no_sliver_of_an_experiment():
    train, test = rs.Data([U, U, U], [Y, Y, Y]).split(0.7)
    assert (len(train), len(test)) == (20, 10)


def test_decimation_keeps_slow_signals_and_removes_those_that_would_alias():
    t = np.arange(4000)
    slow = 300 + np.sin(0.01 * t)
    data = rs.Data(np.full(4000, 0.1), slow + np.sin(0.6 * t), dt=0.1).decimate(10)
    assert data.dt == 1
    assert_array_equal(data.u, 0.1)
    assert_allclose(data.y[10:-10], slow[::10][10:-10], atol=2e-3)


def test_decimation_keeps_a_long_hole_and_bridges_a_short_one():
    y = np.ones(200)
    y[50:80] = y[120] = np.nan
    missing = np.isnan(rs.Data(np.ones(200), y).decimate(10).y)
    assert np.flatnonzero(missing).tolist() == [5, 6, 7]


def test_names_stay_text_when_shown():
    data = rs.Data(U, Y, inputs="<b>\x1b[31m")
    assert "\x1b" not in repr(data)
    assert "<b>" not in data._repr_html_()
