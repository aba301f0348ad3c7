import csv
import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regsysid._charts import Panel, Series, box, in_sequence
from regsysid._page.svg import layout
from regsysid._text import csv_text, number, per, percent, printable, uncertain


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (number(112.0, 2), "110"),
        (number(-1.23456e-9), "-1.235e-09"),
        (number(math.inf), "∞"),
        (uncertain(0.6034, 0.0123, "K"), "0.603 ± 0.012 K"),
        (uncertain(37.06, 0.51), "37.1 ± 0.5"),
        (uncertain(12345.0, 678.0), "12300 ± 700"),
        (uncertain(2.0, 0.0), "2"),
        (percent(99.964), "99.96 %"),
        (percent(-math.inf), "diverges"),
        (per("°C", "l/s"), "°C/(l/s)"),
    ],
)
def test_numbers_read_well(text, expected):
    assert text == expected


@given(st.text())
def test_any_name_stays_text_in_a_terminal_and_a_spreadsheet(name):
    assert not set(printable(name)) & set("\x1b\r\n\x07\x9b")
    [[written, value]] = csv.reader(io.StringIO(csv_text([[name, -1.5]])))
    assert not written.lstrip().startswith(("=", "+", "-", "@"))
    assert value == "-1.5"


def test_thinning_keeps_every_spike_and_both_ends():
    y = np.zeros(100_000)
    y[[777, 54_321]] = 9, -4
    thin = Series(np.arange(1e5), y).thinned(500)
    assert len(thin.y) < 1100
    assert {0, 777, 54_321, 99_999} <= set(thin.x)


def test_experiments_follow_each_other_with_a_gap():
    time, y = in_sequence([np.arange(3.0)] * 2, [np.ones((3, 1))] * 2)
    assert (np.diff(time) >= 0).all()
    assert np.isnan(y[:, 0]).tolist() == [False] * 3 + [True] + [False] * 3


def test_whiskers_stop_short_of_outliers():
    series = box(0, np.r_[np.arange(9.0), 1000])
    assert (np.nanmin(series.y), np.nanmax(series.y)) == (0, 8)


@given(st.lists(st.floats(), min_size=1, max_size=8), st.booleans())
def test_any_values_give_a_finite_drawing(values, log):
    y = np.array(values)
    placed = layout(Panel([Series(np.arange(len(y), dtype=float), y, band=(y, y))], log_y=log))
    assert all(-0.01 <= at <= 100.01 for at, _ in placed.y_ticks)
    assert not any("nan" in path or "inf" in path for *_, path in placed.marks)
