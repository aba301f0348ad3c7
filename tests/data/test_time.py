"""Time columns in every spelling, and stamps that are not as even as they should be."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import regsysid as rs

K = np.arange(200.0)


def stamped(stamps, rows=None, name="Time", **options):
    """A record whose input and output are the true number of each row."""
    rows = K[: len(stamps)] if rows is None else rows
    return rs.read({name: stamps, "u": rows, "y": -rows}, "u", "y", **options)


def dates(form, start=datetime(2024, 1, 2, 23, 30), step=60.0, count=60):
    return [(start + timedelta(seconds=step * k)).strftime(form) for k in range(count)]


def said(data, words):
    return any(words in note for note in data.notes)


@pytest.mark.parametrize(
    ("name", "start", "step", "dt"),
    [
        ("t", 0, 0.1, 0.1),
        ("Time (min)", 5, 0.5, 30),
        ("Zeit [µs]", 0, 20, 2e-5),
        ("timeMs", 0, 10, 0.01),
        ("millis", 45_000, 10, 0.01),
        ("TimeUS", 84_210_400, 4000, 0.004),
        ("ms_since_start", 0, 20, 0.02),
        ("Zeit in min", 0, 2, 120),
        ("Time1", 0, 2, 2),
        ("elapsed_h", 0, 0.25, 900),
        ("timestamp", 1.7e9, 0.1, 0.1),
        ("timestamp", 1.7e12, 100, 0.1),
        ("Time", 45_365.5, 1 / 1440, 60),
        ("Time", 45_365.5, 0.1, 0.1),
        ("Date", 45_365, 1, 86_400),
    ],
)
def test_numeric_time_is_read_in_its_unit(name, start, step, dt):
    data = stamped(start + step * K, name=name)
    assert (data.dt, data.signals.time_unit) == (dt, "s")
    assert_array_equal(data.u, K)


@pytest.mark.parametrize("name", ["T", "Sample", "Residence time"])
def test_a_measurement_is_not_taken_for_the_time(name):
    column = K if name == "Sample" else 20 + np.sin(K / 5)
    assert stamped(column, name=name).signals.time_unit == "samples"


def test_a_microcontrollers_clock_runs_on_past_its_32_bits():
    data = stamped((1000 * K - 30_500) % 2**32, name="micros")
    assert (data.dt, data.notes) == (0.001, ())
    assert_array_equal(data.u, K)


@pytest.mark.parametrize("start", [0.354167, 0.999, 45_292.354167, 739_252.5])
@pytest.mark.parametrize(
    ("dt", "decimals"), [(0.5, 12), (1, 5), (1, 8), (10, 6), (60, 4), (60, 15), (300, 5)]
)
def test_a_spreadsheets_days_are_told_from_seconds(start, dt, decimals):
    days = (start + dt * K / 86_400).round(decimals)
    data = stamped(days % 1 if start < 1 else days)
    assert data.dt == dt
    assert_array_equal(data.u, K)


def test_days_are_told_from_zero_with_lost_rows_and_with_jitter():
    assert stamped(K / 1440).dt == 60
    assert stamped(0.25 + K[:60] / 144).dt == 600
    assert len(stamped(np.delete(0.5 + K / 8640, [50, 90, 91]).round(7))) == 200
    loop = np.cumsum(np.random.default_rng(0).normal(1.3, 0.01, 200)) / 86_400
    assert stamped(45_292.4 + loop).dt == pytest.approx(1.3, rel=0.01)


@pytest.mark.parametrize("start", [0, 0.5, 7, 45_000])
@pytest.mark.parametrize("decimals", [6, 15])
def test_ordinary_seconds_stay_seconds(start, decimals):
    rates = [3, 30, 60, 120, 128, 256, 360, 1024, 3000, 8000, 44_100, 48_000]
    rates += [24, 48, 96, 144, 480, 720] * (start in (0, 7))
    steps = [1e-5, 1e-4, 7e-4, 1e-3, 0.0035, 0.007, 0.04, 0.25, 1, 10, 60, 600, 3600, 86_400]
    for dt in [*steps, *(1 / rate for rate in rates), *[100, 1000] * (start == 0)]:
        assert stamped((start + dt * K).round(decimals)).dt == pytest.approx(dt, rel=1e-3)


@pytest.mark.parametrize("dt", [5e-4, 1e-3, 2e-3, 0.01, 0.02])
def test_seconds_since_midnight_with_jitter_stay_seconds(dt):
    steps = np.random.default_rng(0).normal(dt, 0.05 * dt, 200)
    assert stamped(45_000.3 + np.cumsum(steps)).dt == pytest.approx(dt, rel=0.02)


def test_bare_milliseconds_are_told_by_another_clock_or_a_stated_rate(tmp_path):
    ticks = 4017 + 100 * K
    wall = dates("%H:%M:%S", step=0.1, count=200)
    assert rs.read({"Clock": wall, "Time": ticks, "u": K, "y": K}, "u", "y").dt == 0.1
    rows = "".join(f"{tick:.0f},{k},{k}\n" for tick, k in zip(ticks, K, strict=True))
    (path := tmp_path / "log.csv").write_text("Sample rate: 10 Hz\nTime,u,y\n" + rows)
    assert rs.read(path, "u", "y").dt == 0.1
    assert stamped(ticks, time="Time", dt=0.1).dt == 0.1


def test_stamps_that_are_hardly_seconds_need_their_unit():
    loop = np.cumsum(np.random.default_rng(0).normal(1, 0.01, 200))
    for stamps, unit in [(np.rint(1000 * loop), "ms"), (0.4 + loop / 86_400, "d")]:
        with pytest.raises(rs.DataError, match=r"has no unit.*time_unit="):
            stamped(stamps)
        assert stamped(stamps, time_unit=unit).dt == pytest.approx(1, rel=0.01)
    assert said(stamped(20 * K), "was read as seconds")


def test_an_unknown_unit_needs_the_option():
    with pytest.raises(rs.DataError, match=r"'ticks'.*time_unit="):
        stamped(K, name="Time (ticks)")
    assert stamped(K, name="Time (ticks)", time_unit="ms").dt == 0.001


def test_a_given_dt_holds_and_stamps_that_agree_still_show_gaps():
    assert len(stamped(np.delete(K, 50), dt=1.0)) == 200
    overruled = stamped(np.delete(K, 50), dt=0.1)
    assert (len(overruled), overruled.dt) == (199, 0.1)
    assert said(overruled, "set 'Time' aside")
    counted = stamped(np.delete(K, 50), name="k", time="k", dt=0.1)
    assert (len(counted), counted.dt) == (200, 0.1)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S+05:30",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%Y%m%d%H%M%S",
        "%Y%m%d_%H%M%S",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y %H:%M:%S,%f",
        "%d-%b-%Y %H:%M:%S",
        "%a, %d %B %Y %H:%M",
        "%b %d, %Y %I:%M %p",
        "%a %b %d %H:%M:%S %Y",
        "%H:%M:%S %d/%m/%Y",
        "%Y-%m-%d-%H:%M:%S.000",
        "%Y-%m-%d %H:%M:%S UTC+01:00",
        "%Y年%m月%d日 %H:%M:%S",
        "%H:%M:%S",
        "%I:%M:%S %p",
        "%H:%M",
    ],
)
def test_dates_in_any_spelling_run_on_over_midnight(form):
    data = stamped(dates(form))
    assert data.dt == 60
    assert_array_equal(data.u, K[:60])


@pytest.mark.parametrize("zeros", ["", "0", ".0"])
def test_fractions_of_a_second_may_have_any_number_of_digits(zeros):
    cells = [f"2024-01-02 10:00:{k / 8:09.6f}" for k in range(200)]
    cells = [cell.rstrip("0").rstrip(".") if zeros else cell for cell in cells]
    data = stamped([cell + zeros * (("." in cell) == (zeros == "0")) for cell in cells])
    assert (data.dt, data.notes) == (0.125, ())


def test_a_date_and_a_time_in_two_columns_are_joined():
    columns = {"Date": dates("%d.%m.%Y", step=7200), "Time": dates("%H:%M", step=7200)}
    data = rs.read(columns | {"u": K[:60]}, "u")
    assert (data.dt, len(data)) == (7200, 60)


def test_minutes_and_seconds_run_on_over_the_hour():
    start = datetime(2024, 1, 1, 0, 59, 50)
    assert stamped([cell[:7] for cell in dates("%M:%S.%f", start, 0.5)]).dt == 0.5


def test_dates_that_could_be_days_or_months_need_the_option():
    cells = [f"0{k}/01/2024" for k in range(1, 10)]
    with pytest.raises(rs.DataError, match="date_order="):
        stamped(cells)
    assert stamped(cells, date_order="dmy").dt == 86_400


def test_a_cell_that_is_no_date_is_named():
    cells = dates("%Y-%m-%d %H:%M")
    cells[7] = "2024-13-45 10:00"
    with pytest.raises(rs.DataError, match="row 8: 'Time' holds '2024-13-45 10:00'"):
        stamped(cells)


@pytest.mark.parametrize(("day", "jump"), [((2024, 10, 27), -1), ((2024, 3, 31), 1)])
@pytest.mark.parametrize("minutes", [1, 15, 60])
def test_a_clock_change_is_undone(day, jump, minutes):
    true = [datetime(*day, 2) + timedelta(minutes=minutes * (k - 100)) for k in range(200)]
    wall = [str(when + timedelta(hours=jump * (k >= 100))) for k, when in enumerate(true)]
    data = stamped(wall)
    assert data.dt == 60 * minutes
    assert_array_equal(data.u, K)
    assert said(data, "clock change")


@given(st.integers(0, 2**32), st.sampled_from([2e-6, 0.05, 0.3]), st.floats(-4, 3))
def test_jitter_leaves_the_samples_as_they_are(seed, jitter, exponent):
    dt = 10**exponent
    data = stamped(dt * (K + np.random.default_rng(seed).uniform(-jitter, jitter, 200)))
    assert data.dt == pytest.approx(dt, rel=max(0.03 * jitter, 1e-7))
    assert_array_equal(data.u, K)
    assert jitter > 0.04 or not data.notes


@given(st.integers(0, 2**32), st.sampled_from([0, 0.02, 0.2]), st.integers(1, 20), st.booleans())
def test_lost_repeated_and_shuffled_rows_return_to_their_places(seed, jitter, lost, shuffle):
    generator = np.random.default_rng(seed)
    time = 0.1 * (K + generator.uniform(-jitter, jitter, 200))
    kept = np.delete(np.arange(200), generator.choice(np.arange(1, 199), lost, replace=False))
    rows = np.sort(np.r_[kept, generator.choice(kept, 3)])
    rows = generator.permutation(rows) if shuffle else rows
    data = stamped(time[rows], K[rows])
    assert data.dt == pytest.approx(0.1, rel=0.005)
    assert_array_equal(data.u, np.where(np.isin(K, kept), K, np.nan))
    assert said(data, f"Marked {lost} sample")


@pytest.mark.parametrize(
    "rows", [K[::-1], np.r_[K[120:], K[:120]], np.r_[K[:120], K[100:]], np.repeat(K, 2)]
)
def test_reversed_swapped_and_overlapping_exports_give_one_record(rows):
    assert_array_equal(stamped(rows, rows).u, K)


def test_a_long_gap_starts_a_new_experiment():
    data = stamped(K + 1000 * (K >= 80))
    assert [(len(t), t[0]) for t in data.time] == [(80, 0), (120, 1080)]
    assert said(data, "from 79 to 1080 s")


def test_a_clock_that_restarts_starts_a_new_experiment():
    data = stamped(K % 120)
    assert_array_equal(np.concatenate(data.u), K)
    assert [len(u) for u in data.u] == [120, 80]


def test_one_wild_stamp_costs_one_sample():
    data = stamped(np.where(K == 50, 1e6, K))
    assert_array_equal(data.u, np.where(K == 50, np.nan, K))


@pytest.mark.parametrize(("dt", "tick"), [(0.1, 1), (10, 60), (0.01, 0.0156), (0.015, 0.01)])
def test_a_clock_coarser_than_the_sampling_loses_no_sample(dt, tick):
    data = stamped(np.floor((K + 3) * dt / tick + 1e-9) * tick)
    assert data.dt == pytest.approx(dt, rel=0.01)
    assert_array_equal(data.u, K)


def test_rows_stamped_in_bursts_are_spread_out():
    data = stamped(0.1 * (K // 8 * 8) + 1e-4 * (K % 8))
    assert data.dt == pytest.approx(0.1, rel=0.01)
    assert_array_equal(data.u, K)


def test_uneven_stamps_are_resampled_without_delay_or_invention():
    time = np.cumsum(np.random.default_rng(0).uniform(0.3, 1.7, 2000))
    time[1000:] += 10
    wave = np.sin(0.05 * time)
    data = stamped(time, wave)
    inside = (data.time > time[999] + data.dt) & (data.time < time[1000] - data.dt)
    assert np.isnan(data.y[inside]).all()
    known = ~np.isnan(data.y)
    assert known.sum() > len(data) - 13
    assert_allclose(data.y[known], -np.sin(0.05 * data.time[known]), atol=0.01)
    lag = (np.sin(0.05 * data.time) - data.u) * np.cos(0.05 * data.time) / (0.05 / 2)
    assert abs(np.nanmean(lag)) < 0.15
    assert said(data, "Resampled")


def test_a_change_of_rate_is_not_taken_for_jitter():
    time = np.cumsum(np.where(K < 100, 1.0, 1.2))
    data = stamped(time, time)
    assert_allclose(-data.y, data.time)


def test_a_time_that_stands_still_is_refused():
    with pytest.raises(rs.DataError, match="never moves on"):
        stamped(0 * K, time="Time")
