import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import butter, lfilter, sosfilt

import regsysid as rs

SECOND_ORDER = [0, 0, 0, 0.2, 0.1], [1, -1.2, 0.5]


def signals(samples, seed=0):
    return np.random.default_rng(seed).standard_normal((3, samples))


def miss(model, plant, lags=60):
    truth = lfilter(*plant, np.eye(1, lags)[0])
    return np.linalg.norm(model.impulse(lags).value - truth) / np.linalg.norm(truth)


@pytest.fixture(scope="module")
def data():
    u, e, _ = signals(600)
    return rs.Data(u + 5, lfilter(*SECOND_ORDER, u) + lfilter([0.05], [1, -0.8], e) + 40, dt=2.0)


@pytest.fixture(scope="module")
def model(data):
    return rs.identify(data)


def test_a_simple_plant_gets_its_order_delay_gain_and_noise(model):
    assert model.order in (2, 3)
    assert model.delay == 6
    assert miss(model, SECOND_ORDER) < 0.03
    assert abs(model.gain - 1) < 3 * model.gain_std < 0.25
    assert model.noise_variance == pytest.approx(0.05**2, rel=0.15)
    noise = model.impulse(5, noise=True)
    assert_allclose(noise.value, 0.8 ** np.arange(5), atol=0.1)
    assert noise.std[1] == pytest.approx(0.6 / 600**0.5, rel=0.5)
    assert_allclose(model.simulate(np.full(3, 5.0)), 40, atol=0.05)


def test_the_report_says_what_was_tried_and_found(model):
    report = model.report
    methods = {row["method"] for row in report.candidates}
    assert methods == {"BJ", "ARMAX", "OE", "ARX", "ARX (TC)", "modal average"}
    assert sum(row["weight"] for row in report.candidates) == pytest.approx(1)
    assert report.findings == {"feedback": False, "nonlinearity": False}
    assert "free-run error" in str(report)


def test_the_same_data_give_the_same_model(data, model):
    assert rs.identify(data).to_json() == model.to_json()


def test_a_saved_model_keeps_its_bands(model, tmp_path):
    model.save(tmp_path / "model.json")
    assert_allclose(rs.load(tmp_path / "model.json").step(30).std, model.step(30).std)


def test_a_nonlinearity_is_pointed_out():
    u, e, _ = signals(600)
    model = rs.identify(rs.Data(u, np.tanh(2 * lfilter(*SECOND_ORDER, u)) + 0.02 * e))
    assert model.report.findings["nonlinearity"]
    assert "nonlinear=True" in str(model.report)


@pytest.mark.parametrize("pole", [0.9, 1.0, 1.1])
def test_a_plant_is_found_under_feedback(pole):
    r, e, _ = signals(1000)
    y = lfilter([1], [1, 0.6 - pole], lfilter([0, 0.5], 1, r) + lfilter([0.1, 0.05], 1, e))
    model = rs.identify(rs.Data(r - 1.2 * y, y))
    assert model.report.findings["feedback"]
    assert model.poles[0] == pytest.approx(pole, abs=0.02)
    assert miss(model, ([0, 0.5], [1, -pole]), lags=10) < 0.08
    assert np.std((y - model.predict(rs.Data(r - 1.2 * y, y)))[50:]) < 0.105


def test_an_integrator_has_the_input_that_holds_it_still():
    u, e, _ = signals(500)
    y = 7 + lfilter([0, 0.1], [1, -1.5, 0.5], u) + 0.05 * e
    model = rs.identify(rs.Data(u + 30, y))
    assert (model.poles[0], model.gain) == (1, np.inf)
    assert model.u0 == pytest.approx(30, abs=0.002)
    assert np.sqrt(np.mean((model.simulate(u + 30) - y) ** 2)) < 0.07


def test_slow_and_fast_modes_and_a_sharp_resonance_are_all_found():
    u, e, _ = signals(1500)
    parts = ([0, 0.02], [1, -0.99]), ([0, 0.3], [1, -0.3]), ([0, 0.05], [1, -1.0, 0.99])
    model = rs.identify(rs.Data(u, sum(lfilter(*part, u) for part in parts) + 0.05 * e))
    truth = sum(lfilter(*part, np.eye(1, 400)[0]) for part in parts)
    assert np.linalg.norm(model.impulse(400).value - truth) < 0.03 * np.linalg.norm(truth)
    assert model.order <= 5


def test_a_long_dead_time_takes_no_states():
    u, e, _ = signals(800)
    model = rs.identify(rs.Data(u, lfilter([0] * 70 + [0.3], [1, -0.7], u) + 0.05 * e))
    assert model.order <= 2
    assert model.delay == 70


def test_an_echo_is_not_forced_into_modes():
    u, e, _ = signals(500)
    plant = [0, 1, *[0] * 12, -0.6], [1]
    assert miss(rs.identify(rs.Data(u, lfilter(*plant, u) + 0.05 * e)), plant) < 0.04


def test_channels_that_share_their_poles_share_their_states():
    rng = np.random.default_rng(0)
    u, gains = rng.standard_normal((500, 2)), rng.standard_normal((2, 2, 2))
    x = np.transpose(
        [lfilter([0, 1], [1, -p], u @ b) for p, b in zip((0.9, 0.4), gains[0], strict=True)]
    )
    model = rs.identify(rs.Data(u, x @ gains[1] + 0.1 * rng.standard_normal((500, 2))))
    assert model.order <= 5  # A model for each channel would have 8.
    assert_allclose(model.gain, gains[1].T @ (gains[0] / [[0.1], [0.6]]), atol=0.15)


def test_a_record_that_is_too_short_is_refused():
    with pytest.raises(rs.DataError, match="longer record"):
        rs.identify(rs.Data([0, 1, 0, 1], [0, 0, 1, 0]))


@pytest.mark.filterwarnings("ignore::regsysid.FitWarning")
@pytest.mark.parametrize("samples", [6, 9, 15])
def test_a_handful_of_samples_give_a_stable_model(samples):
    u, e, _ = signals(samples)
    model = rs.identify(rs.Data(u, lfilter([0, 1], [1, -0.5], u) + 0.05 * e))
    assert model.stable
    assert np.isfinite(model.simulate(u, return_std=True)).all()


def test_a_weak_controller_is_not_taken_for_a_direct_term():
    r, e, _ = signals(1000)
    b, a = np.array([0, 0, 0, 0.1]), np.array([1, -0.9, 0, 0])
    r, disturbance = lfilter([1], [1, -0.8], r), lfilter([0.25], [1, -0.8], e)
    y = lfilter(b, a + b, r) + lfilter(a, a + b, disturbance)
    model = rs.identify(rs.Data(r - y, y))
    assert model.report.findings["feedback"]
    assert miss(model, (b, a)) < 0.2


def test_an_undamped_oscillator_keeps_its_operating_point():
    u = 1.0 * (np.arange(25) == 4)
    model = rs.identify(rs.Data(u, lfilter([0, 0.2], [1, -1.2, 1], u)))
    assert_allclose(abs(model.poles), 1)
    assert abs(model.u0) + abs(model.y0) < 1


def test_the_zero_model_has_a_covariance():
    u, e, _ = signals(100)
    with pytest.warns(rs.FitWarning, match="no effect"):
        model = rs.identify(rs.Data(u, e))
    assert (model.order, model.gain) == (0, 0)
    assert model.covariance.shape == (len(model.parameters),) * 2


def test_a_slow_plant_caught_in_mid_run_has_the_right_operating_point():
    u = signals(300)[0]
    y = lfilter([0, 0.02], [1, -0.98], u + 3 * (np.arange(300) < 200))
    assert_allclose(rs.identify(rs.Data(u[200:], y[200:])).simulate(np.zeros(2)), 0, atol=1e-6)


def test_the_response_to_a_lone_pulse_is_no_outlier():
    u = 1.0 * (np.arange(60) == 10)
    plant = [0, 0, 0, 1], [1, -0.1]
    assert miss(rs.identify(rs.Data(u, lfilter(*plant, u) + 0.002 * signals(60)[0])), plant) < 0.03


@pytest.mark.filterwarnings("ignore::regsysid.FitWarning")
def test_outputs_that_are_multiples_of_each_other_are_fitted():
    u = np.repeat(np.sign(signals(9)[0]), 3)
    y = np.outer(lfilter([0, 0, 0.3], [1, -0.7], u), [1, -2]) + 1e-7 * signals(27)[1:].T
    y[[5, 16]] = np.nan
    assert_allclose(rs.identify(rs.Data(u, y)).gain, [[1], [-2]], rtol=0.05)


def test_a_smooth_record_is_not_exact_for_being_easy_to_predict():
    u, d = sosfilt(butter(4, 0.004, output="sos"), signals(5000)[:2])[:, 1000:]
    model = rs.identify(rs.Data(u, lfilter([0, 0.01], [1, -0.99], u) + 0.2 * d))
    assert "exactly" not in str(model.report)
    assert len(model.report.candidates) > 3
