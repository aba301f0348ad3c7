import math

import numpy as np
import pytest
from scipy import signal
from state_space_systems import closed_loop

import regsysid as rs
from regsysid.dynamics.statespace import StateSpace

DT, TRUTH, GUESS = 0.1, {"m": 2.0, "k": 18.0, "c": 0.6}, {"m": 1.0, "k": 2.0, "c": 1.0}


def spring(m, k, c):
    return [[0, 1], [-k / m, -c / m]], [0, 1 / m], [1, 0], 0


def record(noise=0.0, hold="zoh", seed=0):
    rng = np.random.default_rng(seed)
    u, (A, B, C, _) = rng.normal(size=500), spring(**TRUTH)
    y = signal.lsim((A, np.c_[B], [C], 0), u, DT * np.arange(500), [0.1, 0], hold == "foh")[1]
    return rs.Data(u=u + 1, y=y + 5 + noise * rng.normal(size=500), dt=DT)


@pytest.mark.parametrize("hold", ["zoh", "foh"])
def test_a_poor_guess_reaches_the_true_parameters(hold):
    model = rs.greybox(record(hold=hold), spring, GUESS, hold=hold)
    assert model.parameters == pytest.approx(TRUTH, rel=1e-6)
    assert pytest.approx(np.array(spring(**TRUTH)[0])) == model.to_continuous().A


def test_a_guess_in_the_basin_of_another_minimum_is_left_behind():
    def chain(m, k1, k2, c):
        A = [[0, 1, 0, 0], [-k1 - k2, -c, k2, 0], [0, 0, 0, 1], [k2, 0, -k2, -c]]
        return A / np.c_[[1, m, 1, 1]], np.c_[[0, 1 / m, 0, 0]], [[0, 0, 1, 0]], 0

    truth, u = {"m": 0.6, "k1": 1.1, "k2": 0.5, "c": 0.2}, rs.prbs(400)
    y = signal.lsim(chain(**truth), u, 0.5 * np.arange(400), interp=False)[1]
    model = rs.greybox(rs.Data(u=u, y=y, dt=0.5), chain, {"m": 1.5, "k1": 1.2, "k2": 1.2, "c": 0.3})
    assert model.parameters == pytest.approx(truth, rel=1e-6)


def test_a_discrete_model_with_its_own_gain():
    rng = np.random.default_rng(0)
    u, e = rng.normal(size=(2, 3000))
    y = signal.lfilter([0, 2], [1, -0.8], u) + signal.lfilter([1, -0.3], [1, -0.8], e)
    model = rs.greybox(
        rs.Data(u=u, y=y),
        lambda a, b, k: (a, b, 1, 0, k),
        {"a": 0.3, "b": 1, "k": 0.1},
        continuous=False,
    )
    assert model.parameters == pytest.approx({"a": 0.8, "b": 2, "k": 0.5}, abs=0.05)


def test_noise_covariances_are_estimated_in_their_own_units():
    rng, pole = np.random.default_rng(1), np.exp(-DT)
    u, w, v = rng.normal(size=(3, 4000))
    kicks = (1 - pole) * 3 * u + np.sqrt(0.5 * (1 - pole**2) / 2) * w
    data = rs.Data(u=u, y=signal.lfilter([0, 1], [1, -pole], kicks) + 0.2 * v, dt=DT)
    guess, positive = {"a": 2, "b": 1, "q": 3, "r": 1}, dict.fromkeys("qr", (1e-9, None))
    model = rs.greybox(data, lambda a, b, q, r: (-a, b, 1, 0, q, r), guess, bounds=positive)
    for name, value in {"a": 1, "b": 3, "q": 0.5, "r": 0.04}.items():
        assert model.parameters[name] == pytest.approx(value, abs=3.5 * model.standard_errors[name])
        assert model.standard_errors[name] < 0.1 * value


def test_bounds_and_fixed_values_hold(tmp_path):
    model = rs.greybox(
        record(0.003), spring, {"k": 2, "c": 1}, fixed={"m": 2}, bounds={"c": (0.8, 5)}
    )
    assert model.parameters == pytest.approx({"k": 18, "c": 0.8}, rel=0.02)
    assert "c ended at a bound." in model.report.notes
    model.save(tmp_path / "model.json")
    loaded = rs.load(tmp_path / "model.json")
    assert (loaded.fixed, str(loaded)) == ({"m": 2}, str(model))


@pytest.mark.parametrize("noise", [0, 0.003])
def test_parameters_that_the_data_cannot_tell_apart_are_named(noise):
    def redundant(m, k1, k2, c, unused):
        return spring(m, k1 + k2, c)

    with pytest.warns(rs.FitWarning, match="k1, k2 and unused"):
        model = rs.greybox(
            record(noise), redundant, {"m": 1, "k1": 5, "k2": 3, "c": 1, "unused": 1}
        )
    assert model.unidentifiable == ("k1", "k2", "unused")
    assert model.parameters["k1"] + model.parameters["k2"] == pytest.approx(18, rel=0.03)
    assert model.step(50).std.max() < 0.01


def test_an_unstable_plant_in_closed_loop():
    plant = StateSpace.of(*np.array([1.2, 1, 1, 0, 0.9]).reshape(5, 1, 1))
    data = closed_loop(np.random.default_rng(0), plant, 0.7, 1500)
    model = rs.greybox(data, lambda a, b: (a, b, 1, 0), {"a": 0.5, "b": 2}, continuous=False)
    assert model.parameters == pytest.approx({"a": 1.2, "b": 1}, abs=0.03)


def test_priors_pull_toward_their_nominal_values():
    penalty = rs.Penalty(1e6, [0, 0, 1], [0, 0, 0.7])
    assert rs.greybox(record(0.003), spring, GUESS, prior=penalty).parameters["c"] == pytest.approx(
        0.7, abs=1e-4
    )
    for options in ({"prior": "ridge"}, {"focus": (1, 6)}):
        assert rs.greybox(record(0.003), spring, GUESS, **options).parameters == pytest.approx(
            TRUTH, rel=0.06
        )


@pytest.mark.parametrize(
    ("function", "guess", "options", "message"),
    [
        (spring, {"m": 1}, {}, "don't match"),
        (spring, {**GUESS, "m": np.nan}, {}, "finite"),
        (spring, GUESS, {"bounds": {"m": (3, 4)}}, "around its guess"),
        (spring, GUESS, {"fixed": ["mass"]}, "not among"),
        (spring, GUESS, {"fixed": list(GUESS)}, "nothing to estimate"),
        (lambda a: (a, 1, 1), {"a": 1}, {}, "must return"),
        (lambda a: (np.eye(2) * a, [1, 1, 1], [1, 0], 0), {"a": 1}, {}, "B has shape"),
        (lambda a: (1j * a, 1, 1, 0), {"a": 1}, {}, "real numbers"),
        (lambda a: (9, a, 1, 0), {"a": 1}, {"disturbance": "none"}, "diverges"),
    ],
)
def test_mistakes_are_refused(function, guess, options, message):
    with pytest.raises(rs.EstimationError, match=message):
        rs.greybox(record(0.01), function, guess, **options)


def test_a_function_that_fails_just_beside_the_guess_is_still_differentiated():
    def rooted(m, k, c):
        return spring(m, k, math.sqrt(c))

    model = rs.greybox(record(), rooted, {**GUESS, "c": 0.0})
    assert model.parameters == pytest.approx({**TRUTH, "c": 0.36}, rel=1e-6)


def test_a_long_record_whose_stretches_do_not_show_the_time_constant():
    u = 1.0 * (np.arange(40_000) > 100)
    y = signal.lfilter([0, -3 * np.expm1(-1e-4)], [1, -np.exp(-1e-4)], u)
    data = rs.Data(u=u, y=y + 0.1 * np.random.default_rng(0).normal(size=len(u)))
    model = rs.greybox(data, lambda k, t: (-1 / t, k / t, 1, 0), {"k": 1, "t": 3000})
    assert model.parameters == pytest.approx({"k": 3, "t": 1e4}, rel=0.05)
