import numpy as np
import pytest
from scipy import signal

import regsysid as rs

DT, FINE = 0.5, 10


def respond(values, u, integrator=False):
    """The model's samples from rest at u = 0, by SciPy on a grid that is ten times as fine."""
    below = [1.0, 0.0] if integrator else [1.0]
    if "Tw" in values:
        below = np.polymul(below, [values["Tw"] ** 2, 2 * values["Zeta"] * values["Tw"], 1])
    for name in {"Tp1", "Tp2", "Tp3"} & set(values):
        below = np.polymul(below, [values[name], 1])
    above = values["Kp"] * np.array([values["Tz"], 1] if "Tz" in values else [1.0])
    fine = np.r_[np.zeros(round(values.get("Td", 0) / DT * FINE)), np.repeat(u, FINE)]
    y = signal.lsim((above, below), fine, np.arange(len(fine)) * DT / FINE, interp=False)[1]
    return y[::FINE][: len(u)]


CASES = {
    "P1": {"Kp": -2.0, "Tp1": 4.0},
    "P1D": {"Kp": 22.0, "Tp1": 3.0, "Td": 1.65},
    "P1DZ": {"Kp": 2.0, "Tp1": 5.0, "Td": 1.2, "Tz": 1.5},
    "P0ID": {"Kp": 0.1, "Td": 2.1},
    "P1I": {"Kp": 0.3, "Tp1": 2.0},
    "P2D": {"Kp": 1.5, "Tp1": 6.0, "Tp2": 1.5, "Td": 10.0},
    "P2DUZ": {"Kp": 3.0, "Tw": 1.5, "Zeta": 0.2, "Td": 0.85, "Tz": -2.0},
    "P2DZ": {"Kp": 0.3, "Tp1": 7.0, "Tp2": 3.0, "Td": 8.8, "Tz": -3.6},
    "P3D": {"Kp": 1.0, "Tp1": 8.0, "Tp2": 3.0, "Tp3": 1.0, "Td": 0.3},
    "P3U": {"Kp": 1.0, "Tw": 1.0, "Zeta": 0.3, "Tp3": 5.0},
}


@pytest.mark.parametrize("code", CASES)
def test_a_noise_free_record_that_starts_mid_run_gives_the_parameters(code):
    u = rs.prbs(300, hold=6)
    y = respond(CASES[code], u, "I" in code)
    model = rs.process(rs.Data(u=u[50:] + 40, y=y[50:] + 300, dt=DT), code)
    expected = CASES[code]
    if code == "P1DZ":  # The samples show only Kp, Tp1 and one blend of Td and Tz.
        assert np.allclose(model.simulate(u + 40)[100:], y[100:] + 300, atol=1e-3)
        expected = {**model.parameters, "Kp": 2.0, "Tp1": 5.0}
    assert model.parameters == pytest.approx(expected, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("before", [1, 5])
def test_one_short_step_gives_the_gain_and_the_delay(before):
    u = 1.0 * (np.arange(30) >= before)
    y = respond({"Kp": 22, "Tp1": 2, "Td": 1.5}, u) + 0.1 * np.random.default_rng(0).normal(size=30)
    model = rs.process(rs.Data(u=u, y=y + 20, dt=DT))
    assert model.gain == pytest.approx(22, rel=0.02)
    assert model.delay == pytest.approx(1.5, abs=0.1)
    assert model.time_constants == pytest.approx([2], rel=0.06)
    assert np.std(model.simulate(u) - y) < 0.15


def test_each_input_gets_its_own_transfer_function():
    u, other = rs.prbs(500, hold=5, channels=2), {"Kp": -5.0, "Tp1": 7.0, "Td": 6.2}
    y = respond(CASES["P1D"], u[:, 0]) + respond(other, u[:, 1])
    y[100:110] = np.nan
    model = rs.process(rs.Data(u=[u[:250], u[260:]], y=[y[:250], y[260:]], dt=DT))
    assert model.gain == pytest.approx(np.array([[22, -5]]))
    assert model.delay == pytest.approx(np.array([[1.65, 6.2]]))
    assert model.to_continuous().delays == pytest.approx([1.65, 6.2])


def test_a_long_oversampled_step_is_fitted():
    t = np.arange(30_000)
    y = 3 * (1 - np.exp(-np.maximum(t - 5600.5, 0) / 4000))
    model = rs.process(
        rs.Data(u=1.0 * (t >= 5000), y=y + 0.01 * np.random.default_rng(0).normal(size=len(t)))
    )
    assert list(model.parameters.values()) == pytest.approx([3, 4000, 600.5], rel=0.01)


def test_feedback_is_noticed_and_does_not_bias_the_gain():
    rng = np.random.default_rng(1)
    r, e, pole = rng.normal(size=3000), rng.normal(size=3000), np.exp(-1 / 5)
    v, b = signal.lfilter([0.5], [1, -0.95], e), np.array([0, 0, 2 * (1 - pole)])
    loop = np.array([1, -pole, 0]) + 0.8 * b
    y = signal.lfilter(b, loop, r) + signal.lfilter([1, -pole], loop, v)
    model = rs.process(rs.Data(u=r - 0.8 * y, y=y))
    assert model.report.findings["feedback"]
    assert model.gain == pytest.approx(2, abs=3 * model.gain_std)
    assert model.gain_std < 0.4


def noisy(seed=0):
    u = rs.prbs(300, hold=6)
    return rs.Data(
        u=u, y=respond(CASES["P1D"], u) + np.random.default_rng(seed).normal(size=300), dt=DT
    )


def test_a_penalty_acts_in_the_users_units():
    model = rs.process(noisy(), prior=rs.Penalty(1e9, [0, 0, 1], [0, 0, 2.3]))
    assert model.delay == pytest.approx(2.3, abs=1e-3)
    for options in ({"prior": "ridge"}, {"focus": (0, 1)}):
        assert rs.process(noisy(), **options).gain == pytest.approx(22, rel=0.05)


def test_the_model_saves_prints_and_exports(tmp_path):
    model = rs.process(noisy())
    model.save(tmp_path / "model.json")
    assert rs.load(tmp_path / "model.json").parameters == model.parameters
    assert "exp(−1.6" in str(model)
    w = np.array([0.05, 0.5])
    formula = model.gain * np.exp(-1j * w * model.delay) / (1 + 1j * w * model.time_constants[0])
    assert model.to_continuous().frequency(w).ravel() == pytest.approx(formula)
    assert model.to_continuous().to_control()(1j * w) == pytest.approx(formula)
    assert model.step(400).std[-1] == pytest.approx(model.gain_std, rel=1e-3)


def test_an_input_without_effect_is_warned_of():
    data = rs.Data(u=rs.prbs(200), y=np.random.default_rng(0).normal(size=200))
    with pytest.warns(rs.FitWarning, match="doesn't determine Kp"):
        rs.process(data)


@pytest.mark.parametrize("code", ["P0", "P4", "P1U", "P1DD", "FOPDT", 2])
def test_bad_codes_are_refused(code):
    with pytest.raises(rs.EstimationError, match="not a process model"):
        rs.process(noisy(), code)


@pytest.mark.parametrize(
    ("name", "fit"), [("data_step_test.csv", 95), ("Flujo_delta_60a80.csv", 96)]
)
def test_logged_step_tests_are_fitted(records, name, fit):
    data = rs.read(records / "logs" / name, inputs="2", outputs="3", time="1")
    y = rs.process(data).free_run(data)
    assert 100 * (1 - np.std(data.y - y) / np.std(data.y)) > fit


@pytest.mark.parametrize(("word", "order"), [("auto", 0), ("none", 0), ("estimate", 2), (1, 1)])
def test_the_disturbance_is_named_as_for_a_grey_box_or_by_its_order(word, order):
    model = rs.process(noisy(), disturbance=word)
    assert (model.report.orders["disturbance"], model.K.any()) == (order, order > 0)


def test_a_long_record_with_sparse_outputs_and_a_brief_experiment():
    t, rng = np.arange(20_000), np.random.default_rng(0)
    y = 3 * (1 - np.exp(-np.maximum(t - 5600.5, 0) / 2000)) + 0.01 * rng.normal(size=len(t))
    u, y[t % 3 > 0] = 1.0 * (t >= 5000), np.nan
    model = rs.process(rs.Data(u=[u, u[:4]], y=[y, y[:4]]))
    assert list(model.parameters.values()) == pytest.approx([3, 2000, 600.5], rel=0.01)
