"""Records on which identification often goes wrong, each with its right result."""

import re
import tracemalloc
import warnings
from functools import cache

import control
import numpy as np
import pandas as pd
import pytest
from every_estimator import EVERY, LINEAR, PLANT, error, impulse, record
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import dlsim, lfilter

import regsysid as rs

every = pytest.mark.parametrize("name", EVERY)
linear = pytest.mark.parametrize("name", LINEAR)
U, Y = record()
PROBE = 0.7 * record(100, seed=1)[0] * (np.arange(100) > 0)


@cache
def clean(name):
    return EVERY[name](rs.Data(U, Y))


def miss(model):
    """The relative error of a model of ``PLANT`` in free run, on an input that it hasn't seen."""
    return error(model.simulate(PROBE), lfilter(*PLANT, PROBE))


def assert_as_good_as_clean(model, name):
    assert miss(model) < miss(clean(name)) + 0.02


def said(model, words):
    return any(words in note for note in model.report.notes)


def closed_loop(pole, gain, feedback, disturbance, reference, samples=1000):
    """y(t) = pole·y(t−1) + gain·u(t−1) + disturbance(t), under u = reference − feedback·y."""
    r, e = np.random.default_rng(0).standard_normal((2, samples))
    drive = lfilter([0, gain], 1, reference * r) + lfilter(*disturbance, e)
    y = lfilter([1], [1, gain * feedback - pole], drive)
    return rs.Data(reference * r - feedback * y, y)


@every
def test_a_clean_record_gives_the_plant(name):
    assert miss(clean(name)) < (0.02 if name in LINEAR else 0.1)


@pytest.mark.parametrize(
    "form", [list, np.int32, pd.Series, pd.DataFrame, np.atleast_2d, lambda x: x[:, None]]
)
def test_any_container_gives_the_same_model(form):
    u, y = np.round(100 * U), np.round(100 * Y)
    model = rs.identify(rs.Data(form(u), form(y)))
    assert model.parameters == rs.identify(rs.Data(u, y)).parameters


@pytest.mark.parametrize("jitter", [2e-6, 0.02])
def test_rounded_or_jittery_stamps_give_one_dt_and_no_complaint(jitter):
    time = 0.1 * (np.arange(200) + np.random.default_rng(0).uniform(-jitter, jitter, 200))
    data = rs.read({"t": time, "u": U, "y": Y}, "u", "y")
    assert (data.dt, data.notes) == (0.1, ())
    assert_allclose(rs.identify(data).impulse(30).value, clean("identify").impulse(30).value, 1e-4)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (np.r_[:90, 95:200], "5 samples as missing"),
        (np.r_[:80, 130:200], "long gap"),
        (np.r_[:90, 89:200], "repeated stamp"),
    ],
)
def test_a_gap_or_a_repeated_stamp_invents_no_data(rows, words):
    data = rs.read({"t": 2.0 * rows, "u": U[rows], "y": Y[rows]}, "u", "y")
    y, model = np.hstack(data.y), rs.identify(data)
    assert_array_equal(y[~np.isnan(y)], Y[np.unique(rows)])
    assert (model.dt, said(model, words)) == (2, True)
    assert_as_good_as_clean(model, "identify")


def test_a_clock_change_is_undone_and_reported():
    time = pd.date_range("2024-10-27", periods=200, freq="2min", tz="Europe/Berlin")
    model = rs.identify(rs.read({"Time": time.tz_localize(None), "u": U, "y": Y}, "u", "y"))
    assert (model.dt, said(model, "clock change")) == (120, True)
    assert_as_good_as_clean(model, "identify")


def test_uneven_stamps_give_the_plant_and_are_reported():
    generator = np.random.default_rng(0)
    u = np.repeat(generator.standard_normal(40), 15)
    steps, y = generator.uniform(0.3, 1.7, 600), [0.0]
    for value, step in zip(u[:-1], steps, strict=False):
        y.append(2 * value + (y[-1] - 2 * value) * np.exp(-step / 8))
    model = rs.identify(rs.read({"t": np.cumsum(steps) - steps, "u": u, "y": y}, "u", "y"))
    assert said(model, "uneven")
    assert_allclose(model.step(60).value, 2 - 2 * np.exp(-model.dt * np.arange(60) / 8), atol=0.04)


@every
def test_missing_samples_are_fitted_around(name):
    u, y = U + 50, Y + 300
    u[[31, 120]] = y[5::20] = y[70:74] = np.nan
    model = EVERY[name](rs.Data(u, y))
    assert (
        error(model.simulate(PROBE + 50) - 300, lfilter(*PLANT, PROBE)) < miss(clean(name)) + 0.02
    )
    assert said(model, "14 missing samples of y")


def test_a_sample_flagged_bad_is_not_read_as_zero():
    bad = np.arange(200) % 25 == 7
    frame = {"u": U, "y": np.where(bad, 0, Y + 300), "Quality": np.where(bad, "Bad", "Good")}
    model = rs.identify(rs.read(frame, "u", "y"))
    assert error(model.impulse(30).value, impulse(PLANT, 30)) < 0.02
    assert said(model, "flagged bad")


@every
def test_wild_samples_barely_move_the_model_and_are_listed(name):
    y = Y.copy()
    y[[40, 111, 170]] += 20 * Y.std() * np.array([1, -1, 1])
    model = EVERY[name](rs.Data(U, y))
    assert [sample for sample, _ in model.report.outliers] == [40, 111, 170]
    assert_as_good_as_clean(model, name)


@pytest.mark.parametrize("fault", ["missing", "wild"])
def test_the_spectrum_bears_missing_and_wild_samples(fault):
    u, y = record(1000)
    y[7::50] = np.nan if fault == "missing" else 20 * y.std()
    w = np.linspace(0.1, 3, 20)
    assert error(rs.spectrum(rs.Data(u, y), w).value, 0.4 / (np.exp(1j * w) - 0.8)) < 0.08


@pytest.mark.parametrize(("gain", "level"), [(1, 300), (1e-9, 0), (1e9, 0)])
def test_levels_and_extreme_gains_leave_the_dynamics(gain, level):
    model = rs.identify(rs.Data(U + level, gain * Y + level))
    assert error(model.impulse(30).value / gain, clean("identify").impulse(30).value) < 1e-4


@linear
def test_a_start_in_mid_transient_leaves_no_bias(name):
    model = EVERY[name](rs.Data(U, Y + 10 * 0.8 ** np.arange(200)))
    assert error(model.impulse(30).value, impulse(PLANT, 30)) < 0.03


@pytest.mark.parametrize("drift", [np.linspace(0, 3, 600), np.sin(np.arange(600) / 120)])
def test_a_slow_drift_leaves_no_bias(drift):
    u, y = record(600)
    model = rs.identify(rs.Data(u, y + drift))
    assert_allclose(model.step(30).value, impulse(PLANT, 30).cumsum(), atol=0.1)
    assert model.gain == pytest.approx(2, rel=0.1)


@every
def test_short_experiments_give_one_model(name):
    u, y = record(1000)
    starts = range(50, 1000, 160)
    model = EVERY[name](rs.Data([u[k : k + 45] for k in starts], [y[k : k + 45] for k in starts]))
    assert_as_good_as_clean(model, name)


def test_no_regressor_spans_two_experiments():
    u, y = record(noise=0)
    data = rs.Data([u[20:28], u[90:98], u[150:158]], [y[20:28], y[90:98], y[150:158]])
    model = rs.arx(data, na=1, nb=1, nk=1, prior=None)
    assert_allclose([model.b, model.a], PLANT, atol=1e-9)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("fit", [rs.identify, rs.process, rs.oe])
def test_one_short_step_gives_its_gain_and_delay(fit, noise):
    u = 1.0 * (np.arange(30) >= 5)
    y = lfilter([0, 0, 0, 22 * 0.3], [1, -0.7], u) + noise * record(30)[0]
    model = fit(rs.Data(u, y))
    assert model.gain == pytest.approx(22, rel=0.01)
    assert np.argmax(model.step(10).value > 1) == 3
    # In continuous time, the hold between samples accounts for one of the three.
    assert model.delay == pytest.approx(2 if fit is rs.process else 3, abs=0.1)


@pytest.mark.parametrize("fit", [rs.identify, rs.arx, lambda data: rs.oe(data, nb=1, nf=1)])
def test_each_inputs_delay_is_found(fit):
    *u, e = np.random.default_rng(0).standard_normal((4, 600))
    paths = zip(u, (1, 7, 40), (0.5, -0.3, 0.4), (0.5, 0.8, 0.7), strict=True)
    y = sum(lfilter([0] * delay + [b], [1, -pole], x) for x, delay, b, pole in paths)
    model = fit(rs.Data(np.transpose(u), y + 0.05 * e, dt=0.5))
    assert_allclose(model.delay, [[0.5, 3.5, 20]])
    assert_allclose(model.gain, [[1, -1.5, 4 / 3]], rtol=0.05)


@pytest.mark.parametrize("plant", [([0.5, 0.3], [1, -0.6]), ([0, 0, 0.8], [1, 0, 0.25])])
@pytest.mark.parametrize("fit", [rs.identify, rs.arx, rs.oe, rs.armax, rs.state_space])
def test_a_record_without_noise_is_recovered_exactly(fit, plant):
    model = fit(rs.Data(*record(plant=plant, noise=0)))
    assert_allclose(model.impulse(30).value, impulse(plant, 30), atol=1e-6)


POLE_FINDERS = ["identify", "arx", "armax", "state_space"]


@pytest.mark.parametrize("name", POLE_FINDERS)
def test_an_integrator_is_found_and_survives_reduction(name):
    model = EVERY[name](rs.Data(*record(400, ([0, 0.1], [1, -1]))))
    for each in (model, model.reduce(1)):
        assert each.poles[0] == pytest.approx(1, abs=2e-3)
        assert_allclose(each.impulse(30).value[5:], 0.1, rtol=0.1)


@pytest.mark.parametrize("name", POLE_FINDERS)
def test_an_unstable_pole_is_found_in_closed_loop_and_survives_reduction(name):
    model = EVERY[name](closed_loop(1.1, 0.5, 1.2, ([0.05], 1), reference=1))
    for each in (model, model.reduce(1)):
        assert each.poles[0] == pytest.approx(1.1, abs=0.01)


@pytest.mark.filterwarnings("ignore::regsysid.FitWarning")
@pytest.mark.parametrize("fit", [rs.identify, rs.arx, EVERY["oe"], EVERY["state_space"]])
def test_a_short_noisy_record_of_a_slow_stable_plant_never_diverges(fit):
    for seed in range(6):
        u, y = record(60, ([0, 0.2], [1, -0.98]), noise=0.3, seed=seed)
        assert abs(fit(rs.Data(u, y)).poles).max(initial=0) < 1


@pytest.mark.parametrize("name", ["identify", "bj"])
def test_feedback_gives_the_plant_and_not_the_controllers_inverse(name):
    model = EVERY[name](closed_loop(0.8, 0.4, 1.0, ([1, -0.8], [1, -0.95]), 1.0, samples=3000))
    assert error(model.impulse(30).value, impulse(PLANT, 30)) < 0.2
    assert model.gain == pytest.approx(2, rel=0.3)


def test_a_step_with_a_flat_tail_is_not_condemned():
    u = 1.0 * (np.arange(90) >= 10)
    result = rs.assess(rs.Data(u, lfilter(*PLANT, u) + 0.02 * U[:90]))
    assert result.model.gain == pytest.approx(2, rel=0.02)
    assert "not validated" in str(result)
    assert result.summary()["scores"][0]["rmse"] == pytest.approx(0.02, rel=0.3)


@pytest.mark.parametrize("name", ["identify", "fir", "arx"])
@pytest.mark.parametrize("seed", range(3))
def test_a_single_sine_gives_wide_bands_elsewhere_and_a_warning(name, seed):
    u = np.sin(0.3 * np.arange(500))
    y = lfilter(*PLANT, u)[100:] + 0.02 * np.random.default_rng(seed).normal(size=400)
    with pytest.warns(rs.FitWarning, match="single sine"):
        model = EVERY[name](rs.Data(u[100:], y))
    w = np.array([0.3, 0.02, 1.5])
    response, truth = model.bode(w), abs(0.4 / (np.exp(1j * w) - 0.8))
    assert abs(response.value[0]) == pytest.approx(truth[0], rel=0.01)
    assert (response.magnitude_std[1:] > 20 * response.magnitude_std[0]).all()
    assert (abs(response.magnitude - truth) < 4 * response.magnitude_std).all()


@every
@pytest.mark.parametrize(
    ("bypass", "words"), [(20 - U, "'Valve' and 'Bypass'"), (0 * U + 5, "'Bypass' is constant")]
)
def test_inputs_that_cannot_be_told_apart_are_named(name, bypass, words):
    with pytest.raises(rs.DataError, match=words):
        EVERY[name](rs.Data(np.c_[U, bypass], Y, inputs=["Valve", "Bypass"]))


def test_inputs_that_nearly_move_together_get_no_huge_opposite_gains():
    bypass = 20 - U + 0.005 * record(seed=1)[0]
    with pytest.warns(rs.FitWarning, match="'Valve' and 'Bypass'"):
        model = rs.identify(rs.Data(np.c_[U, bypass], Y, inputs=["Valve", "Bypass"]))
    assert model.gain[0, 0] - model.gain[0, 1] == pytest.approx(2, rel=0.05)
    assert abs(model.gain).max() < 3


@pytest.mark.parametrize("colour", [0, 0.9])
def test_an_unrelated_output_gives_a_model_near_zero_that_says_so(colour):
    y = lfilter([1], [1, -colour], record(seed=1)[0])
    with warnings.catch_warnings(action="ignore", category=rs.FitWarning):
        model = rs.identify(rs.Data(U, y))
    assert re.search(r"(?i)\bno\b.*(effect|link|relat|depend)|unrelated", str(model.report))
    assert model.simulate(U).std() < 0.15 * y.std()


def test_more_coefficients_than_samples_need_a_prior():
    data = rs.Data(U[:50], Y[:50])
    assert error(rs.fir(data, nb=80, nk=1).impulse(80).value, impulse(PLANT, 80)) < 0.1
    with pytest.raises(rs.EstimationError, match="prior"):
        rs.fir(data, nb=80, nk=1, prior=None)
    with pytest.raises(rs.EstimationError, match="samples"):
        rs.oe(data, nb=40, nf=40, nk=1)


@pytest.mark.parametrize("name", ["identify", "fir", "oe", "state_space"])
def test_100_000_samples_take_memory_in_proportion(name):
    data = rs.Data(*record(100_000))
    clean(name)
    tracemalloc.start()
    try:
        model = EVERY[name](data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert miss(model) < 0.003
    assert peak < 2_000 * len(data)


def test_every_fit_says_what_kind_it_is_and_on_which_samples():
    train, test = rs.Data(*record(600, ([0, 0.01], [1, -0.99]), noise=0.005)).split(0.7)
    model = rs.arx(train, na=1, nb=1, nk=5, prior=None)
    ahead, free = rs.compare(train, model, steps=1), rs.compare(test, model)
    assert ahead.fit[0, 0] > free.fit[0, 0] + 20
    assert {"1-step", "fitted"} <= set(str(ahead).split())
    assert "free run" in str(free) and "held back" in str(free)


def test_compare_says_how_it_set_the_state():
    model, test = clean("identify"), rs.Data(U, Y)[100:]
    for start in ("steady", "zero"):
        table = rs.compare(test, model, start=start)
        assert_allclose(table.outputs[0], model.simulate(test.u, start=start))
        assert f'start="{start}"' in str(table)
    assert "first state is estimated" in str(rs.compare(test, model))


@pytest.mark.parametrize("fit", [rs.identify, rs.fir, rs.oe, rs.state_space, rs.process])
def test_an_exported_model_responds_the_same(fit):
    model = fit(rs.Data(*record(plant=([0] * 6 + [0.4], [1, -0.8])), dt=0.25))
    ours = model.simulate(PROBE + model.u0, start="zero") - model.y0
    assert error(ours, lfilter([0] * 6 + [0.4], [1, -0.8], PROBE)) < 0.03
    assert model.to_control().dt == model.to_scipy().dt == 0.25
    assert_allclose(control.forced_response(model.to_control(), U=PROBE).outputs, ours, atol=1e-8)
    assert_allclose(dlsim(model.to_scipy(), PROBE)[1].ravel(), ours, atol=1e-8)


@every
def test_a_forecast_needs_only_the_past_and_the_inputs_to_come(name):
    u, y = record(seed=2)
    forecast, std = clean(name).forecast(rs.Data(u[:160], y[:160]), u[160:], return_std=True)
    assert error(forecast, y[160:]) < 0.15
    assert np.mean(abs(forecast - y[160:]) < 2.5 * std) > 0.8
    assert 0.015 < np.median(std) < 0.1


@pytest.mark.parametrize("name", ["narx", "s3i"])
def test_a_kernel_model_outside_its_range_stays_finite_and_warns(name):
    _, inside = clean(name).simulate(PROBE, return_std=True)
    with pytest.warns(rs.FitWarning, match="leaves the range"):
        y, outside = clean(name).simulate(30 * PROBE, return_std=True)
    assert np.isfinite([y, outside]).all()
    assert np.median(outside) > 5 * np.median(inside)


def test_a_record_sampled_a_hundred_times_too_fast_gives_the_plant():
    generator, plant = np.random.default_rng(0), ([0, 0.004], [1, -0.998])
    u = np.repeat(generator.standard_normal(200), 100)
    model = rs.identify(rs.Data(u, lfilter(*plant, u) + 0.02 * generator.standard_normal(20_000)))
    assert model.dt == 1
    assert_allclose(model.step(3000).value, impulse(plant, 3000).cumsum(), atol=0.05)
