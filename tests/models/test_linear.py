import pickle
from dataclasses import FrozenInstanceError, replace
from functools import partial

import numpy as np
import pytest
from linear_systems import KINDS, model_of, plain_run, random_system
from numpy.testing import assert_allclose
from scipy import signal

import regsysid as rs
from regsysid.dynamics.polynomials import Polynomials

every_kind = pytest.mark.parametrize("kind", KINDS)
every_shape = pytest.mark.parametrize("shape", [(1, 1), (2, 3)])


def record_of(model, count=200, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(count, len(model.inputs)))
    e = noise * np.sqrt(model.noise_variance) * rng.normal(size=(count, len(model.outputs)))
    return rs.Data(u=u + model.u0, y=plain_run(model.system, u, e) + model.y0, dt=model.dt)


def by_differences(model, compute):
    """The standard deviation of anything, from models moved along each covariance direction."""
    variance = 0
    for column in model.factor.T:
        step = np.zeros(len(model.system.vector))
        step[model.entries] = 1e-3 * column
        vectors = model.system.vector + step, model.system.vector - step
        up, down = (compute(replace(model, system=model.system.with_vector(v))) for v in vectors)
        variance += ((up - down) / 2e-3) ** 2
    return np.sqrt(variance)


@every_kind
@every_shape
def test_simulation_starts_where_it_is_told(kind, shape):
    model = model_of(random_system(kind, *shape, seed=2), noise=0.0)
    data = record_of(model)
    assert_allclose(model.simulate(data.u, start="zero"), data.y)
    held = np.concatenate([np.repeat(data.u[:1], 300, axis=0), data.u])
    assert_allclose(model.simulate(data.u), model.simulate(held, start="zero")[300:])
    assert_allclose(model.simulate(data.u[90:], start=data[60:90]), data.y[90:], atol=1e-6)
    assert_allclose(model.free_run(data[60:]), data.y[60:], atol=1e-6)


@every_kind
@every_shape
def test_a_prediction_is_a_forecast_from_so_many_samples_back(kind, shape):
    model = model_of(random_system(kind, *shape, seed=3))
    data = record_of(model)
    for steps in (1, 4):
        forecast = model.forecast(data[: 181 - steps], data.u[181 - steps : 181])
        assert_allclose(model.predict(data, steps)[180], forecast[-1], atol=1e-7)
    assert_allclose(model.predict(data, 1000), model.simulate(data.u), atol=1e-7)


@every_kind
@every_shape
def test_bands_are_the_covariance_carried_to_first_order(kind, shape):
    model = model_of(random_system(kind, *shape, seed=4))
    data, w = record_of(model), np.linspace(0.1, 6, 9)
    past, future = data[:180], data.u[180:]
    cases = [
        (model.impulse(30).std, lambda m: m.impulse(30).value),
        (model.step(400).std, lambda m: m.step(400).value),
        (model.impulse(30, noise=True).std, lambda m: m.impulse(30, noise=True).value),
        (model.bode(w).magnitude_std, lambda m: m.bode(w).magnitude),
        (model.bode(w).phase_std, lambda m: m.bode(w).phase),
        (model.gain_std, lambda m: m.gain),
        (model.simulate(future, return_std=True)[1], lambda m: m.simulate(future)),
        (model.simulate(future, past, return_std=True)[1], lambda m: m.simulate(future, past)),
    ]
    for std, compute in cases:
        assert_allclose(std, by_differences(model, compute), rtol=1e-3, atol=1e-8)


def test_a_forecasts_band_grows_with_the_noise():
    model = model_of(Polynomials.of([0, 1.0], a=[1, -0.8]), spread=0)
    _, std = model.forecast(record_of(model), np.zeros(20), return_std=True)
    assert_allclose(std**2, model.noise_variance * np.cumsum(0.64 ** np.arange(20)))


def test_an_unstable_model_forecasts_with_bands():
    model = model_of(Polynomials.of([0, 1.0], a=[1, -1.1]))
    rng = np.random.default_rng(0)
    past = rs.Data(u=rng.normal(size=5000), y=rng.normal(size=5000), dt=model.dt)
    _, std = model.simulate(np.ones(10), past, return_std=True)
    assert_allclose(std, by_differences(model, lambda m: m.simulate(np.ones(10), past)), rtol=1e-3)


def test_gain_delay_poles_and_zeros():
    model = model_of(Polynomials.of([0, 0, 0, 2, -1.0], f=np.poly([0.8, -0.3])))
    assert model.gain == pytest.approx(model.b.sum() / model.f.sum())
    assert model.delay == 3 * model.dt
    assert_allclose(model.poles, [0.8, -0.3])
    assert_allclose(model.zeros, [0.5])
    assert list(model.parameters) == ["b3", "b4", "f1", "f2"]


def test_an_integrator_has_infinite_gain_and_starts_at_its_operating_point():
    model = model_of(Polynomials.of([0, -0.5], a=[1, -1.0]))
    assert model.gain == -np.inf
    assert_allclose(model.simulate(np.ones(5)), model.simulate(np.ones(5), start="zero"))


@every_kind
@every_shape
def test_exports_respond_as_the_model_does(kind, shape):
    control = pytest.importorskip("control")
    model = model_of(random_system(kind, *shape, seed=5))
    data = record_of(model, 40, noise=0)
    u, y = data.arrays[0][0] - model.u0, data.arrays[0][1] - model.y0
    exported = model.to_control()
    assert exported.dt == model.to_scipy().dt == 0.5
    assert_allclose(control.forced_response(exported, U=u.T, squeeze=False).outputs.T, y, atol=1e-8)
    assert_allclose(signal.dlsim(model.to_scipy(), u)[1], y, atol=1e-8)


def test_the_continuous_form_samples_back():
    model = model_of(Polynomials.of([0, 0, 0, 0.2], f=[1, -0.8]))
    continuous = model.to_continuous()
    assert continuous.A.item() == pytest.approx(np.log(0.8) / model.dt)
    assert continuous.delays == pytest.approx([2 * model.dt])
    pytest.importorskip("control")
    assert continuous.to_control().dcgain() == pytest.approx(model.gain)


@every_shape
def test_reduction_to_the_true_order_loses_nothing(shape):
    model, w = model_of(random_system("bj", *shape, seed=6)), np.linspace(0.1, 6, 9)
    reduced = model.reduce(model.order)
    assert_allclose(reduced.bode(w).value, model.bode(w).value, atol=1e-7)
    assert_allclose(reduced.bode(w, noise=True).value, model.bode(w, noise=True).value, atol=5e-3)
    assert_allclose(reduced.impulse(20).std, model.impulse(20).std, atol=1e-7)


def test_a_reduced_model_has_its_order_its_error_in_its_bands_and_a_covariance():
    g = np.r_[0, 0.7 ** np.arange(40)]
    model = model_of(Polynomials.of(0.9 * g), spread=1e-6)
    reduced = model.reduce(1)
    assert_allclose(reduced.poles, [0.7], atol=1e-5)
    assert reduced.covariance.shape == (len(reduced.parameters),) * 2
    rough = model_of(random_system("fir", 1, 1, seed=1), spread=0)
    error = rough.reduce(1).impulse(6).value - rough.impulse(6).value
    assert_allclose(rough.reduce(1).impulse(6).std, abs(error), atol=1e-7)


def test_reduction_keeps_an_unstable_pole_and_a_stable_predictor():
    model = model_of(Polynomials.of([0, 1, -0.3001], a=np.poly([1.05, 0.3, 0.6])))
    reduced = model.reduce(2)
    assert reduced.poles[0] == pytest.approx(1.05)
    assert reduced.innovations_form.predictor.radius < 1
    with pytest.raises(rs.EstimationError, match="at least that order"):
        model.reduce(0)


def test_channels_are_matched_by_name():
    model = model_of(random_system("arx", 2, 2, seed=0))
    data = record_of(model)
    swapped = rs.Data(data.u[:, ::-1], data.y[:, ::-1], 0.5, ["u2", "u1"], ["y2", "y1"])
    assert_allclose(model.predict(swapped), model.predict(data))


def test_misuse_is_refused_with_its_cause():
    model = model_of(random_system("arx", 1, 1, seed=0))
    with pytest.raises(rs.DataError, match="dt = 2 s"):
        model.predict(rs.Data(u=np.ones(9), y=np.ones(9), dt=2))
    with pytest.raises(rs.DataError, match="2 channels"):
        model.simulate(np.ones((9, 2)))
    with pytest.raises(rs.EstimationError, match="limit"):
        model.impulse(10**9)
    with pytest.raises(FrozenInstanceError):
        model.u0 = 0
    with pytest.raises(ValueError, match="read-only"):
        model.b[0] = 1


@pytest.mark.parametrize("kind", ["arx", "bj", "state space"])
def test_a_long_record_gives_what_its_pieces_do(kind):
    model = model_of(random_system(kind, 2, 3, seed=5))
    rng = np.random.default_rng(0)
    data = rs.Data(u=rng.normal(size=(70_000, 3)), y=rng.normal(size=(70_000, 2)), dt=model.dt)
    ahead, (_, std) = model.predict(data, 7), model.simulate(data.u, return_std=True)
    for start in range(0, 69_000, 4000):
        piece, rows = data[start : start + 5000], slice(start + 500, start + 5000)
        assert_allclose(ahead[rows], model.predict(piece, 7)[500:], atol=1e-8)
        assert_allclose(std[rows], by_differences(model, partial(_run, piece))[500:], rtol=1e-3)
    forecast = model.forecast(data[:-7], data.u[-7:])
    assert_allclose(forecast[-1], ahead[-1], atol=1e-8)


def _run(data, model):
    return model.simulate(data.u)


def test_a_covariance_that_is_left_for_later_is_copied_and_frozen():
    model, calls = model_of(random_system("arx", 1, 1, seed=0)), []

    def factor():
        calls.append(1)
        return np.array(model.factor)

    later = replace(model, factor=factor)
    later.simulate(np.ones(5))
    assert not calls
    assert_allclose(pickle.loads(pickle.dumps(later)).covariance, model.covariance)
    assert not later.factor.flags.writeable
    assert calls == [1]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_any_number_of_integrators_has_infinite_gain(count):
    model = model_of(Polynomials.of([0, -1.0], a=np.poly([1] * count)))
    assert (model.gain, model.gain_std) == (-np.inf, np.inf)


def test_a_long_step_response_is_the_sum_of_the_impulse_response():
    model = model_of(Polynomials.of([0, 1e-3], f=[1, -0.99999]))
    assert_allclose(model.step(150_000).value, model.impulse(150_000).value.cumsum())
