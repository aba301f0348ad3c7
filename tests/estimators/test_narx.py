"""rs.narx and its model, against plain Gaussian-process formulas and known systems."""

import tracemalloc
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.signal import lfilter

import regsysid as rs
from regsysid.studies.systems import equation_27, hammerstein, rational, wiener

extrapolating = pytest.mark.filterwarnings("ignore:The run leaves the range")


def record(system, samples, noise=0.02, seed=0):
    u, e = np.random.default_rng(seed).normal(size=(2, samples + 20))
    return rs.Data(u[20:], (system(u) + noise * e)[20:])


def nmae(model, test):
    miss = test.y[10:] - model.forecast(test[:10], test.u[10:])
    return np.abs(miss).mean() / np.abs(test.y - test.y.mean(axis=0)).mean()


TEST = record(rational, 300, noise=0, seed=1)


@cache
def fitted():
    return rs.narx(record(rational, 150), na=1, nb=1, nk=1)


def test_the_gaussian_kernel_gives_the_posterior_of_a_gaussian_process():
    data, u = record(wiener, 60), np.linspace(-1, 1, 20)
    model = rs.narx(data, 0, 2, 1, kernel="gaussian", offset=False, outliers="keep")
    (y_scale, u_scale), expansion = model.scale, model.system.expansions[0]
    x, new = (np.c_[v[1:-1], v[:-2]] / u_scale for v in (data.u, u))
    noise = model.noise_variance / y_scale**2 / expansion.scale
    gain = np.linalg.solve(model.kernel(x, x) + noise * np.eye(58), model.kernel(x, new)).T
    variance = np.diag(model.kernel(new, new) - gain @ model.kernel(x, new)) * expansion.scale
    mean, std = model.simulate(u, return_std=True)
    assert_allclose(mean[2:], gain @ data.y[2:], atol=1e-7)
    assert_allclose(std[2:], y_scale * np.sqrt(variance), rtol=1e-5)


@extrapolating
@pytest.mark.parametrize(("system", "nb"), [(equation_27, 7), (wiener, 5), (hammerstein, 4)])
def test_the_default_kernel_beats_the_gaussian_on_thirty_samples(system, nb):
    test = record(system, 500, noise=0, seed=99)
    records = [record(system, 30, 0.12 * test.y.std(), seed) for seed in range(15)]
    default, gaussian = (
        np.median([nmae(rs.narx(data, 0, nb, 1, kernel=kernel), test) for data in records])
        for kernel in ("auto", "gaussian")
    )
    assert default < gaussian


@pytest.mark.parametrize("tuning", ["evidence", "gcv", "cv"])
@pytest.mark.parametrize("kernel", ["auto", "linear + fading gaussian", "additive", "windows"])
def test_a_recursive_system_is_found(kernel, tuning):
    assert nmae(rs.narx(record(rational, 100), 1, 1, 1, kernel=kernel, tuning=tuning), TEST) < 0.1


def test_a_linear_system_without_noise_is_recovered():
    model = rs.narx(record(lambda u: 5 + lfilter([0, 0, 0.8], [1, 0, 0.25], u), 80, 0), 2, 1, 2)
    linear = model.linearize()
    assert_allclose(linear.a, [1, 0, 0.25], atol=1e-4)
    assert_allclose(linear.b, [0, 0, 0.8], atol=1e-4)


def test_the_lags_and_the_delay_are_searched():
    def system(u):
        return np.tanh(lfilter([0, 0, 0, 0, 1, 0.7], 1, u))

    model = rs.narx(record(system, 90))
    assert model.report.orders["nk"] == 4
    assert len(model.report.candidates) > 5
    assert nmae(model, record(system, 300, noise=0, seed=1)[20:]) < 0.1


@pytest.mark.parametrize("level", [lambda u: np.sign(u), lambda u: np.arange(len(u)) // 30 % 2.0])
def test_binary_and_step_inputs(level):
    u = level(np.random.default_rng(0).normal(size=100))
    y = np.tanh(lfilter([0, 0.6, 0.5], 1, u))
    model = rs.narx(rs.Data(u, y + 0.01 * np.cos(np.arange(100) ** 2)), 0, 2, 1)
    assert_allclose(model.simulate(u)[2:], y[2:], atol=0.03)


def test_several_inputs_outputs_and_experiments():
    def experiment(u):
        first = rational(u[:, 0])
        return np.c_[first, np.r_[0, 0.5 * first[:-1] + np.tanh(u[:-1, 1])]]

    *inputs, u = np.random.default_rng(0).uniform(-1, 1, size=(4, 50, 2))
    model = rs.narx(rs.Data(inputs, [experiment(each) for each in inputs]), 1, 1, 1)
    assert nmae(model, rs.Data(u, experiment(u))) < 0.02
    assert model.simulate(u, return_std=True)[1].shape == (50, 2)
    assert model.linearize().b.shape == (2, 2, 2)


def test_the_low_rank_form_agrees_with_the_exact_one():
    data = record(rational, 400)
    exact, low = (rs.narx(data, 1, 1, 1, kernel="gaussian", rank=rank) for rank in ("exact", None))
    assert "low-rank" in low.report.notes[-1]
    assert not exact.report.notes
    assert np.std(low.predict(TEST)[1:] - exact.predict(TEST)[1:]) < 0.02


def test_a_long_record_takes_far_less_memory_than_its_features():
    data = record(wiener, 100_000)
    tracemalloc.start()
    model = rs.narx(data, 0, 5, 1, kernel="gaussian", rank=150, outliers="keep")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * 100_000 * 150 * 8
    assert nmae(model, record(wiener, 500, noise=0, seed=1)) < 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": "exact"}, "limit is 5,000. Leave rank out"),
        ({"rank": 0}, "number of centres"),
        ({"nb": 300}, "limit is 200"),
        ({"na": 0, "nb": 0}, "no regressors"),
        ({"nb": [1, 2], "tuning": "aic"}, "evidence"),
        ({"nk": -1}, "whole number"),
        ({"seed": None}, "whole number"),
        ({"outliers": "drop"}, "keep"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(rs.EstimationError, match=message):
        rs.narx(record(wiener, 5001), **{"na": 1, "nb": 1, "nk": 1, **options})


def test_lags_longer_than_the_record_are_refused():
    with pytest.raises(rs.EstimationError, match="smaller lags"):
        rs.narx(record(wiener, 10), 0, 8, 1)


def test_an_unrelated_output_is_reported():
    with pytest.warns(rs.FitWarning, match="next to nothing"):
        model = rs.narx(record(np.zeros_like, 200, noise=1), 1, 2, 1)
    assert model.simulate(TEST.u).std() < 0.25


def test_missing_and_wild_samples_are_fitted_around():
    data = record(rational, 150)
    u, y = data.u.copy(), data.y.copy()
    y[20::17], u[75] = np.nan, np.nan
    y[[50, 110]] += 25, -3
    model = rs.narx(rs.Data(u, y), 1, 1, 1)
    assert {(50, 0), (110, 0)} <= set(model.report.outliers)
    assert len(model.report.outliers) <= 3
    assert nmae(model, TEST) < 0.06


def test_the_true_peaks_of_a_nonlinear_system_are_kept():
    assert rs.narx(record(equation_27, 250, noise=0.4), 0, 7, 1).report.outliers == ()


@pytest.mark.parametrize(
    "kernel",
    ["auto", "linear", "polynomial * gaussian + fading additive", rs.kernels.Additive(length=0.02)],
)
def test_the_compiled_run_and_predictions_follow_the_function(kernel):
    model = rs.narx(record(rational, 80), 1, 1, 1, kernel=kernel)
    past, future = TEST[:10], TEST[10:40]

    def step(y, u):
        x = (np.array([[y, u]]) - model.mean) / model.scale
        return model.mean[0] + model.scale[0] * model.system.expansions[0](x)[0]

    run = model.forecast(past, future.u)
    assert_allclose(run[1:], list(map(step, run[:-1], future.u)), atol=1e-7)
    two_ahead = step(step(future.y[18], future.u[18]), future.u[19])
    assert model.predict(future, steps=2)[20] == pytest.approx(two_ahead, abs=1e-7)


@extrapolating
@pytest.mark.parametrize(("na", "steps"), [(0, 1), (2, 1), (2, 3)])
def test_a_long_record_is_predicted_like_a_short_one(na, steps):
    u, e = np.random.default_rng(2).normal(size=(2, 6000, 2))
    data = rs.Data(u, np.c_[rational(u[:, 0]), wiener(u[:, 1])] + 0.05 * e)
    model = rs.narx(data[:60], na, 2, 1, kernel="gaussian")
    short = model.predict(data[:500], steps)
    assert_allclose(model.predict(data, steps)[:500], short, atol=1e-7)


@extrapolating
def test_predictions_and_bands_of_several_outputs_follow_their_definitions(monkeypatch):
    monkeypatch.setattr("regsysid._blocks._CACHED", 1000)
    u, e = np.random.default_rng(2).normal(size=(2, 200, 2))
    data = rs.Data(u, np.c_[rational(u[:, 0]), wiener(u[:, 1])] + 0.05 * e)
    model = rs.narx(data[:60], [3, 1], 1, 1)
    assert_allclose(model.predict(data, 5)[50], model.forecast(data[:46], u[46:51])[-1], atol=1e-8)

    system, noise = model.system, np.array([[0.02, 0.01], [0.01, 0.03]])
    series = system.series(np.zeros((4, 1)), model.scaled_u(u))
    system.run(series)
    x, count = system.regressors(series, 3 + np.arange(len(u))), len(u)
    slopes, spreads = system.tangent(x)[1], [each.spread(x) for each in system.expansions]
    # The run's errors d solve (I − feedback)·d = the function's own, all at once.
    feedback = sum(
        np.einsum("ti,ts,j->itjs", slopes[..., k], np.eye(count, k=-lag), np.eye(2)[signal])
        for k, (signal, lag) in enumerate(system.columns[system.fed_back])
    )
    carry = np.linalg.inv(np.eye(2 * count) - feedback.reshape(2 * count, -1))
    own = block_diag(*(tied @ tied.T + np.diag(rest) for tied, rest in spreads))
    expected = np.sum(carry @ (own + np.kron(noise, np.eye(count))) * carry, axis=1)
    assert len(list(system.chunks(series))) > 1
    assert_allclose(system.variance(series, noise), expected.reshape(2, -1).T, rtol=1e-7)


def test_the_bands_of_a_forecast_cover_a_disturbed_plant():
    u, e = np.random.default_rng(0).normal(size=(2, 1200))
    data = rs.Data(u, rational(u + 0.1 * e))
    mean, std = rs.narx(data[:200], 1, 1, 1).forecast(data[:200], u[200:], return_std=True)
    assert 0.88 < np.mean(np.abs(data.y[200:] - mean) < 2 * std) < 0.99


@settings(max_examples=8)
@given(st.floats(1, 200), st.sampled_from([-1, 1]))
def test_far_from_the_record_the_output_is_finite_and_doubted(power, sign):
    u = np.r_[TEST.u[:20], np.full(30, sign * 10**power)]
    with pytest.warns(rs.FitWarning, match="leaves the range"):
        y, std = fitted().simulate(u, return_std=True)
    assert np.isfinite([y, std]).all()
    assert np.abs(y).max() < 100
    assert std[-1] > 10 * std[10]


def test_the_linearization_has_the_slopes_of_the_system():
    linear = fitted().linearize(u0=1.0)
    (y0,) = linear.y0
    assert 1.5 * y0 / (1 + y0**2) + 1 == pytest.approx(y0, abs=0.02)
    assert_allclose(linear.a, [1, -1.5 * (1 - y0**2) / (1 + y0**2) ** 2], atol=0.05)
    assert_allclose(linear.b, [0, 1], atol=0.03)
    assert 0 < np.sqrt(linear.covariance.diagonal()).max() < 0.1
    with pytest.raises(rs.DataError, match="one finite number"):
        fitted().linearize(u0=[1, 2])


def test_compare_residuals_and_the_summary():
    model, test = fitted(), record(rational, 200, seed=2)
    assert "NARX" in str(rs.compare(test, model))
    assert str(rs.residuals(test, model))
    assert np.std(test.y - model.free_run(test)) < 0.1
    assert "f(y(t−1), u(t−1))" in repr(model)


@rs.kernels.register
@dataclass(frozen=True)
class InverseQuadratic(rs.kernels.Kernel):
    length: float = rs.hyper(0.1, 30)

    def __call__(self, x, z):
        return 1 / (1 + np.sum((x[:, None] - z) ** 2, axis=2) / self.length**2)


@pytest.mark.parametrize(
    "kernel", ["auto", "windows", "linear * fading gaussian", InverseQuadratic]
)
def test_a_saved_model_runs_as_before(kernel, tmp_path):
    model = rs.narx(record(rational, 80), 1, 2, 1, kernel=kernel)
    model.save(tmp_path / "model.json")
    loaded = rs.load(tmp_path / "model.json")
    assert loaded.kernel == model.kernel
    assert_array_equal(*(m.simulate(TEST.u[:30], return_std=True) for m in (loaded, model)))


def test_a_weak_nonlinearity_in_a_quiet_record_is_found():
    u = lfilter([0.06], [1, -1.8, 0.82], np.random.default_rng(0).normal(size=900))
    y = np.zeros(900)
    for t in range(2, 900):
        y[t] = 1.92 * y[t - 1] - 0.94 * y[t - 2] - 0.02 * y[t - 1] ** 3 + 0.04 * u[t - 1]
    train = rs.Data(u[:700], y[:700] + 0.005 * np.random.default_rng(1).normal(size=700))
    model = rs.narx(train, 5, 5, 1, kernel="linear + fading gaussian")
    assert nmae(model, rs.Data(u[700:], y[700:])) < 0.1


def test_a_long_record_with_a_wild_sample_keeps_its_lags():
    data = record(wiener, 400)
    y = data.y.copy()
    y[200] += 1.2
    model = rs.narx(rs.Data(data.u, y), 0, range(4, 6), 1)
    assert model.report.outliers == ((200, 0),)
    assert (model.report.orders["nb"], len(model.report.candidates)) == (5, 2)
