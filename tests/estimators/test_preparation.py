import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import regsysid as rs
from regsysid.data.fingerprint import LENGTH, fingerprint
from regsysid.estimators.cleaning.pilot import fit_pilot
from regsysid.estimators.preparation import prepare
from regsysid.estimators.scaling import scale_into, scaling_of

seeds = st.integers(0, 9999)


def signals(seed, count=400, noise=0.05, delay=1):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=count)
    clean = lfilter([0] * delay + [0.3, 0.2], [1, -1.2, 0.5], u)
    return rng, u, clean + noise * rng.normal(size=count)


def restored(record):
    s = record.scaling
    return (record.u * s.u_scale + s.u_mean)[:, 0], (record.y * s.y_scale + s.y_mean)[:, 0]


@given(seeds, st.sampled_from([5, 20, 1e5]), st.sampled_from([1, 25]), st.integers(1, 20))
def test_lone_and_paired_spikes_are_found_and_nothing_else(seed, size, delay, gap):
    rng, u, y = signals(seed, delay=delay)
    apart = rng.choice(np.arange(40, 375, 45), 3, replace=False)
    times = np.sort([*apart, apart[0] + gap])
    spiked = y.copy()
    spiked[times] += size * rng.choice([-1, 1], 4)
    record = prepare(rs.Data(u=u, y=spiked))
    assert [time for time, _ in record.outliers] == list(times)
    assert_allclose(restored(record)[1], y, atol=0.4)
    assert "4 wild samples of y" in record.notes[0]


@pytest.mark.parametrize("times", [[100, 101], [100, 102]])
def test_neighbouring_spikes_are_found(times):
    _, u, y = signals(0)
    y[times] += [3, 4]
    assert [time for time, _ in prepare(rs.Data(u=u, y=y)).outliers] == times


def test_a_burst_of_a_loggers_error_value_is_found():
    _, u, y = signals(0)
    y[[0, 100, 101, 102, 399]] = -9999
    assert [t for t, _ in prepare(rs.Data(u=u, y=y)).outliers] == [0, 100, 101, 102, 399]


@pytest.mark.parametrize("noise", [0, 0.002, 0.05])
@pytest.mark.parametrize("delay", [0, 3, 30])
@pytest.mark.parametrize("system", [([0.1], [1, -0.9]), ([1, -1], [1, -0.6]), ([1], [1, -1, 0.9])])
@pytest.mark.parametrize("shape", ["step", "pulse", "square"])
def test_a_plants_own_transient_is_never_wild(shape, system, delay, noise):
    t = np.arange(400)
    u = {"step": t >= 50, "pulse": t == 50, "square": t // 45 % 2}[shape] * 1.0
    y = lfilter([0] * delay + system[0], system[1], u)
    y += noise * np.random.default_rng(0).normal(size=400)
    assert prepare(rs.Data(u=u, y=y)).outliers == ()
    assert prepare(rs.Data(u=u, y=np.round(y * 40))).outliers == ()


def test_a_spike_after_a_single_step_is_found():
    u = 1.0 * (np.arange(200) >= 20)
    y = lfilter([0, 0.1], [1, -0.9], u) + 0.01 * np.random.default_rng(0).normal(size=200)
    y[70] += 3
    assert prepare(rs.Data(u=u, y=y)).outliers == ((70, 0),)
    assert prepare(rs.Data(u=u, y=y), outliers="keep").outliers == ()


@pytest.mark.parametrize("time", [8, 12, 29])
def test_an_error_value_soon_after_a_short_step_is_found(time):
    u = 1.0 * (np.arange(30) >= 4)
    y = lfilter([0, 0, 0.2], [1, -0.8], u) + 0.02 * np.random.default_rng(0).normal(size=30)
    y[time] = -9999
    assert prepare(rs.Data(u=u, y=y)).outliers == ((time, 0),)


@given(seed=seeds)
def test_missing_inputs_and_outputs_are_told_by_the_dynamics(seed):
    rng, u, y = signals(seed, noise=0)
    holed = u.copy(), y.copy()
    for x in holed:
        x[rng.choice(np.arange(20, 390), 8)] = np.nan
    record = prepare(rs.Data(*holed))
    assert_allclose(restored(record), (u, y), atol=1e-3)
    assert np.array_equal(record.weight[:, 0] == 0, np.isnan(holed[1]))


def test_inputs_that_say_nothing_are_named():
    _, u, y = signals(0)
    with pytest.raises(rs.DataError, match="'a' and 'b' move together"):
        prepare(rs.Data(np.c_[u, 20 - u, y**2], y, inputs=["a", "b", "c"]))
    with pytest.raises(rs.DataError, match=r"'b' is constant at 0\.1"):
        prepare(rs.Data(np.c_[u, 0 * u + 0.1], y, inputs=["a", "b"]))
    with pytest.raises(rs.DataError, match="3 measured samples"):
        prepare(rs.Data(u[:3], y[:3]))
    (warning,) = prepare(rs.Data(np.sin(np.arange(400) * np.pi / 10), y)).warnings
    assert "single sine, of period 20 samples" in warning


@pytest.mark.parametrize(("samples", "hold"), [(7000, 2), (15_000, 4), (100_000, 2)])
def test_an_input_that_is_held_makes_no_sample_wild(samples, hold):
    u, e = np.random.default_rng(4).normal(size=(2, samples))
    u = np.repeat(u[::hold], hold)
    y = lfilter([0, 1], [1, -1.1, 0.28], u) + lfilter([0.3], [1, -0.6], e)
    pilot = fit_pilot([y, u], 0, {1: 0}, np.array([0, samples]))
    assert pilot.errors([y, u]).std() == pytest.approx(0.3, rel=0.05)
    assert prepare(rs.Data(u, y)).weight.all()


@given(seeds, st.sampled_from([9, 32, 203]), st.integers(1, 4), st.sampled_from([0, 1e7]))
def test_scaling_matches_the_plain_formulas(seed, count, channels, level):
    rng = np.random.default_rng(seed)
    u, y = level + rng.normal(size=(2, count, channels))
    y[rng.integers(3), 0] = np.nan
    names = rs.Data(u, y).signals
    units, about_zero = (scaling_of(u, y, names, offset) for offset in (True, False))
    assert_allclose(units.y_mean, np.nanmean(y, axis=0), 1e-14, 1e-14)
    assert_allclose(units.y_scale, np.nanstd(y, axis=0), 1e-12)
    assert_allclose(about_zero.u_scale, np.sqrt(np.mean(u**2, axis=0)), 1e-12)
    missing = scale_into(found := np.empty(y.shape), y, units.y_mean, units.y_scale)
    assert_allclose(np.where(np.isnan(y), np.nan, found), (y - units.y_mean) / units.y_scale)
    assert missing == [1] + [0] * (channels - 1)
    assert np.isfinite(found).all()


@given(st.floats(2.5, 60), st.sampled_from([300, 9000]), st.booleans())
def test_a_noisy_sine_about_any_level_gets_a_warning(period, count, offset):
    _, noise, y = signals(0, count)
    u = 5 + np.sin(2 * np.pi * np.arange(count) / period) + 0.04 * noise
    assert "single sine" in prepare(rs.Data(u, y), offset).warnings[0]
    assert not prepare(rs.Data(u + 0.2 * noise, y), offset).warnings


def test_the_fingerprint_is_the_hash_that_saved_models_hold():
    y = np.random.default_rng(0).normal(size=(LENGTH, 2))
    mixed = [sum(bits ^ bits >> 32 for bits in row) for row in y.view(np.uint64).tolist()]
    total = sum(row * 0x9E3779B97F4A7C15**power for power, row in enumerate(mixed, 1))
    assert fingerprint(rs.Data(y, y)) == (total % 2**64 >> 12,)
    assert fingerprint(rs.Data(y, np.arange(LENGTH) % 3)) == ()


def test_the_liveliest_window_has_measured_outputs():
    _, u, y = signals(0, 2000)
    u[:900], y[:900] = 5 * u[:900], np.nan
    assert prepare(rs.Data(u, y)).liveliest(400).weight.mean() > 0.3


def test_many_outputs_in_small_units_have_finite_scores():
    rng, u, _ = signals(0)
    y = 1e-3 * (u[:, None] + rng.normal(size=(400, 60)))
    small, large = (rs.fir(rs.Data(u, x), 1, 0, None).report.scores for x in (y, 1e3 * y))
    assert large["aic"] - small["aic"] == pytest.approx(400 * 60 * np.log(1e6))
