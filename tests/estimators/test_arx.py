import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.signal import butter, lfilter

import regsysid as rs
from regsysid.studies.systems import coloured_noise, random_system

A, B = [1, -1.5, 0.7], [0, 1, 0.5]
TRUTH = lfilter(B, A, np.eye(1, 60)[0])


def record(n=400, noise=0.5, seed=0, a=A, b=B, colour=(1,)):
    """A record that starts mid-run."""
    rng = np.random.default_rng(seed)
    u = rng.normal(size=n + 200)
    y = lfilter(b, a, u) + noise * lfilter([1], colour, rng.normal(size=n + 200))
    return rs.Data(u=u[200:], y=y[200:])


def miss(model, truth=TRUTH):
    return np.linalg.norm(model.impulse(len(truth)).value - truth) / np.linalg.norm(truth)


def vector(model):
    return np.array(list(model.parameters.values()))


def rows_of(data, na, nb, nk):
    t = np.arange(max(na, nb + nk - 1), len(data))
    columns = [-data.y[t - k] for k in range(1, na + 1)] + [data.u[t - nk - k] for k in range(nb)]
    return np.column_stack(columns), data.y[t]


def matlab(records, name):
    stored = loadmat(records / "matlab" / name, squeeze_me=True)
    return stored, rs.Data(u=stored["u_estimation"], y=stored["y_estimation"])


def test_least_squares_matches_matlab(records):
    stored, data = matlab(records, "arx_example_part_one.mat")
    model = rs.arx(data, na=2, nb=3, nk=0, prior=None, offset=False)
    np.testing.assert_allclose(model.a, stored["a_ML"], atol=1e-12)
    np.testing.assert_allclose(model.b, stored["b_ML"], atol=1e-12)
    assert np.sqrt(model.noise_variance) == pytest.approx(stored["sig_e_ML"], 1e-10)


def test_the_slides_fir_example(records):
    stored, data = matlab(records, "additional_example1_fir.mat")
    plain = rs.fir(data, nb=13, nk=0, prior=None, offset=False)
    np.testing.assert_allclose(plain.b, stored["b_ML0"], atol=1e-12)
    truth = stored["g_true"]
    assert np.linalg.norm(rs.fir(data, nb=35, nk=0).impulse(len(truth)).value - truth) < 0.02


@given(st.integers(0, 4), st.integers(1, 5), st.integers(0, 6), st.booleans())
def test_least_squares_is_the_textbook_estimator(na, nb, nk, offset):
    data = record(80)
    matrix, y = rows_of(data, na, nb, nk)
    matrix = np.column_stack([matrix, np.ones(len(y))]) if offset else matrix
    theta, loss, *_ = np.linalg.lstsq(matrix, y)
    covariance = loss / (len(y) - len(theta)) * np.linalg.inv(matrix.T @ matrix)
    model = rs.arx(data, na, nb, nk, prior=None, offset=offset)
    np.testing.assert_allclose(vector(model), theta[: na + nb], atol=1e-10)
    np.testing.assert_allclose(model.covariance, covariance[: na + nb, : na + nb], atol=1e-10)


def test_a_singular_penalty_is_in_the_users_units():
    data = rs.Data(u=1e3 * record().u, y=0.1 * record().y)
    matrix, y = rows_of(data, 2, 3, 1)
    root, nominal = np.diff(np.eye(5), axis=0), np.array([-1, 0.5, 0, 0, 0.1])
    penalty = 3 * root.T @ root
    expected = np.linalg.solve(matrix.T @ matrix + penalty, matrix.T @ y + penalty @ nominal)
    model = rs.arx(data, 2, 3, 1, rs.Penalty(3, root.T @ root, nominal), offset=False)
    np.testing.assert_allclose(vector(model), expected, rtol=1e-8)


@pytest.mark.parametrize(
    "prior", ["TC", "DC", "ss", "DI", "ridge", "TC+HF", "auto", ["DI", rs.priors.TC(decay=0.8)]]
)
@pytest.mark.parametrize("tuning", ["evidence", "gcv", "cv"])
def test_every_prior_and_tuning_finds_the_response(prior, tuning):
    assert miss(rs.fir(record(), 30, 0, prior, tuning=tuning)) < 0.06


def test_a_choice_of_priors_goes_by_evidence():
    data = record(a=[1, 0.85], b=[1])
    assert rs.fir(data, 30, 0, ["TC", "HF"]).report.method == "FIR (HF)"
    assert rs.arx(data, 5, 30, 0, {"a": "DI", "b": "HF"}).report.method == "ARX (DI, HF)"


def test_a_fixed_hyperparameter_stays():
    found = rs.fir(record(), 30, 0, rs.priors.DC(decay=0.6)).report.hyperparameters
    assert found["decay"] == 0.6
    assert set(found) == {"scale", "decay", "correlation"}


def test_a_users_prior_has_its_mean_in_the_users_units():
    @dataclass(frozen=True)
    class Lag(rs.priors.Prior):
        gain: float = rs.hyper(1, 1e4)

        def mean(self, n):
            return self.gain * 0.8 ** np.arange(n)

        def covariance(self, n):
            return np.zeros((n, n))

    model = rs.fir(record(a=[1, -0.8], b=[250], noise=20), 40, 0, Lag())
    assert model.report.hyperparameters["gain"] == pytest.approx(250, 0.01)
    assert model.b[0] == pytest.approx(model.report.hyperparameters["gain"])


@pytest.mark.parametrize("na", [0, 4])
def test_the_tuned_penalty_gives_the_model_again(na, tmp_path):
    data = rs.Data(u=40 * record().u + 7, y=record().y / 9)
    model = rs.arx(data, na, 25, 1)
    model.save(tmp_path / "model.json")
    again = rs.arx(data, na, 25, 1, rs.load(tmp_path / "model.json").penalty)
    assert miss(again, model.impulse(60).value) < 1e-3


@settings(max_examples=5)
@given(st.sampled_from([1e-9, 1.0, 1e9]), st.sampled_from([0.0, 300.0]), st.integers(0, 3))
def test_units_only_rescale_the_result(gain, level, na):
    data = record()
    clean = rs.arx(data, na, 20, 1)
    moved = rs.arx(rs.Data(u=data.u + level, y=gain * (data.y + level)), na, 20, 1)
    np.testing.assert_allclose(moved.b / gain, clean.b, atol=1e-6)
    np.testing.assert_allclose(
        moved.simulate(data.u + level) / gain - level, clean.simulate(data.u), atol=1e-5
    )


@pytest.mark.parametrize("prior", ["TC", "DC", None])
def test_noise_free_records_are_recovered_exactly(prior):
    model = rs.arx(record(60, 0, a=[1, 0, 0.25], b=[0, 0, 0.8]), 2, 1, 2, prior)
    np.testing.assert_allclose(np.r_[model.a, model.b], [1, 0, 0.25, 0, 0, 0.8], atol=1e-8)
    direct = rs.fir(record(60, 0, a=[1], b=[2, -1, 0.5]), 8, 0, prior)
    np.testing.assert_allclose(direct.b, [2, -1, 0.5, 0, 0, 0, 0, 0], atol=1e-7)


@pytest.mark.parametrize("prior", ["TC", None])
def test_noise_free_records_with_orders_left_out(prior):
    data = record(300, 0, a=[1, 0, 0.25], b=[0, 0, 0.8])
    truth = lfilter([0, 0, 0.8], [1, 0, 0.25], np.eye(1, 40)[0])
    assert miss(rs.arx(data, prior=prior), truth) < 1e-6


def test_oversampled_records_keep_their_precision():
    b, a = butter(4, 0.01)
    data = record(3000, 0, a=a, b=b)
    np.testing.assert_allclose(rs.arx(data, 4, 5, 0, prior=None).a, a, atol=1e-7)
    assert miss(rs.arx(data, 8, 8, 0), lfilter(b, a, np.eye(1, 600)[0])) < 0.02


def test_more_coefficients_than_samples():
    assert miss(rs.fir(record(50, 0.1), 100, 0)) < 0.15
    with pytest.raises(rs.EstimationError, match="more rows than coefficients"):
        rs.fir(record(50), 100, 0, prior=None)


def test_coefficients_that_the_data_cannot_tell_apart_get_a_warning():
    with pytest.warns(rs.FitWarning, match="tell some coefficients apart"):
        assert miss(rs.arx(record(noise=0), 5, 5, 1, prior=None)) < 1e-8


def test_a_record_that_starts_mid_transient():
    data = record(150, 0.05)
    y = data.y + lfilter([60], A, np.eye(1, 150)[0])
    assert miss(rs.arx(rs.Data(u=data.u, y=y), 20, 20, 1)) < 0.03


def test_one_step_from_rest():
    u = np.r_[np.zeros(5), np.ones(25)]
    y = lfilter([0, 0, 0, 22 * 0.4], [1, -0.6], u) + 0.05 * np.random.default_rng(0).normal(size=30)
    for estimator in (rs.fir, rs.arx):
        model = estimator(rs.Data(u=u + 10, y=y + 50))
        assert model.gain == pytest.approx(22, 0.01)
        assert model.delay == 3


def test_experiments_shorter_than_the_response():
    runs = [record(25, 0.1, seed) for seed in range(30)]
    assert miss(rs.fir(rs.Data(u=[r.u for r in runs], y=[r.y for r in runs]), 40, 0)) < 0.05


def test_missing_outputs_have_no_weight():
    data = record()
    y = np.where(np.random.default_rng(1).random(400) < 0.2, np.nan, data.y)
    matrix, target = rows_of(rs.Data(u=data.u, y=y), 0, 20, 1)
    known = ~np.isnan(target)
    model = rs.fir(rs.Data(u=data.u, y=y), 20, 1, prior=None, offset=False)
    np.testing.assert_allclose(vector(model), np.linalg.lstsq(matrix[known], target[known])[0])
    assert miss(rs.fir(rs.Data(u=data.u, y=y), 40, 1)) < 0.05


def coupled(n=1500):
    rng = np.random.default_rng(0)
    a, b = np.array([[0.5, 0.3], [-0.2, 0.7]]), np.array([[1.0, 0.0], [0.5, -2.0]])
    u, y = rng.normal(size=(n, 2)), 0.1 * rng.normal(size=(n, 2)) @ [[1, 0.8], [0, 0.6]]
    for t in range(1, n):
        y[t] += a @ y[t - 1] + b @ u[t - 1]
    return rs.Data(u=u, y=y), a, b


@pytest.mark.parametrize(("prior", "order"), [(None, 1), ("TC", 6), (rs.Penalty(1e-3), 1)])
def test_arx_couples_the_outputs(prior, order):
    data, a, b = coupled()
    model = rs.arx(data, order, order, 1, prior)
    np.testing.assert_allclose(model.a[:, :, 1], -a, atol=0.08)
    np.testing.assert_allclose(model.b[:, :, 1], b, atol=0.02)
    np.testing.assert_allclose(model.noise_covariance, [[0.01, 0.008], [0.008, 0.01]], rtol=0.1)


def test_parameters_of_several_outputs_keep_their_order():
    data = rs.Data(u=coupled()[0].u * [1, 50], y=coupled()[0].y * [0.1, 3])
    orders = [[1, 2], [0, 1]], [2, 1], [[1, 0], [1, 1]]
    nominal = np.arange(1.0, 11.0) / 50
    pinned = rs.arx(data, *orders, rs.Penalty(1e18, None, nominal), outliers="keep")
    np.testing.assert_allclose(vector(pinned), nominal, atol=1e-6)
    model = rs.arx(data, *orders)
    np.testing.assert_allclose(
        vector(rs.arx(data, *orders, model.penalty)), vector(model), atol=1e-3
    )


def test_least_squares_covariance_of_several_outputs():
    data = coupled()[0]
    model = rs.fir(data, 1, 1, prior=None, offset=False)
    inverse = np.linalg.inv(data.u[:-1].T @ data.u[:-1])
    np.testing.assert_allclose(model.covariance, np.kron(model.noise_covariance, inverse), 1e-6)


@pytest.mark.parametrize("estimator", [rs.fir, rs.arx])
def test_three_inputs_with_their_own_delays(estimator):
    rng = np.random.default_rng(0)
    u, delays = rng.normal(size=(1000, 3)), [1, 7, 40]
    y = sum(lfilter(np.eye(d + 1)[d], [1, -0.7], u[:, j]) for j, d in enumerate(delays))
    model = estimator(rs.Data(u=u, y=y + 0.2 * rng.normal(size=1000)))
    assert model.report.orders["nk"] == delays


@pytest.mark.parametrize("criterion", [None, "bic", "cv"])
def test_orders_are_searched(criterion):
    data = record(1000, colour=A)
    model = rs.arx(data, range(1, 4), range(1, 3), range(3), prior=None, criterion=criterion)
    assert miss(model) < 0.06
    assert len(model.report.candidates) == 18
    assert rs.arx(data, prior=None, criterion="bic").report.orders == {"na": 2, "nb": 2, "nk": 1}
    delayed = rs.fir(record(b=[0, 0, 0, 1]), 30, range(6), criterion=criterion)
    assert 0 < delayed.report.orders["nk"] <= 3


def test_a_slow_response_gets_a_long_model():
    data = record(3000, a=[1, -0.985], b=[0, 1])
    assert rs.fir(data).gain == pytest.approx(1 / 0.015, 0.03)


def test_a_stable_plant_in_open_loop_never_diverges():
    for seed in range(25):
        model = rs.arx(record(80, 0.3, seed, a=[1, -0.995], b=[0, 1], colour=[1, -0.99]), 5, 5, 1)
        assert np.abs(model.poles).max() <= 1 + 1e-6


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("drift", ["ramp", "walk"])
def test_a_drift_stays_out_of_the_gain(drift, seed):
    data = record(600, 0.05, seed, a=[1, -0.8], b=[0, 0.4])
    steps = 0.01 if drift == "ramp" else 0.05 * np.random.default_rng(9).normal(size=600)
    y = data.y + np.cumsum(steps * np.ones(600))
    model = rs.arx(rs.Data(u=data.u, y=y))
    assert model.gain == pytest.approx(2, 0.15)
    assert np.std((model.simulate(data.u) - data.y)[50:]) < 0.12


def test_shocks_to_the_plant_get_less_weight():
    rng = np.random.default_rng(0)
    u, shocks = rng.normal(size=1000), 0.3 * rng.standard_cauchy(1000)
    model = rs.arx(rs.Data(u=u, y=lfilter(B, A, u) + lfilter([1], A, shocks)), 2, 2, 1)
    np.testing.assert_allclose(np.r_[model.a, model.b], np.r_[A, B], atol=0.08)
    assert "Shocks" in model.report.notes[-1]


def test_an_integrator_is_not_taken_for_a_drift():
    model = rs.arx(record(600, 0.05, a=[1, -1], b=[0, 0.1]))
    assert miss(model, np.r_[0, np.full(59, 0.1)]) < 0.03


def test_a_step_at_the_second_sample():
    u = np.r_[0, np.ones(99)]
    y = lfilter([0, 0, 2.2], [1, -0.9], u) + 0.02 * np.random.default_rng(0).normal(size=100)
    for estimator in (rs.fir, rs.arx):
        assert estimator(rs.Data(u=u, y=y)).gain == pytest.approx(22, 0.02)


def test_only_the_slow_channel_is_lengthened():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(2000, 2))
    y = lfilter([0, 1], [1, -0.3], u[:, 0]) + lfilter([0, 0.3], [1, -0.97], u[:, 1])
    model = rs.fir(rs.Data(u=u, y=y + 0.3 * rng.normal(size=2000)))
    fast, slow = model.report.orders["nb"]
    assert fast == 50 < 200 <= slow
    np.testing.assert_allclose(model.gain, [[1 / 0.7, 10]], rtol=0.05)


def test_a_fir_model_of_a_closed_loop_gets_a_warning():
    reference, e = np.random.default_rng(0).normal(size=(2, 2000))
    y = lfilter([0, 0.4], [1, -0.4], reference) + lfilter([1, -0.8], [1, -1.3, 0.36], e)
    with pytest.warns(rs.FitWarning, match="closed loop"):
        assert rs.fir(rs.Data(u=reference - y, y=y)).b[1] == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "least"),
    [("dryer", "1", "2", 84), ("robot_arm", "1", "2", 88), ("winding", "12345", "67", 52)],
)
def test_defaults_simulate_real_records(records, name, inputs, outputs, least):
    data = rs.read(records / "linear" / f"{name}.dat", list(inputs), list(outputs))
    half = len(data) // 2
    y, errors = data.y[half:], (data.y - rs.arx(data[:half]).simulate(data.u))[half:]
    assert 100 * np.mean(1 - np.sqrt(np.mean(errors**2, axis=0)) / y.std(axis=0)) > least


def test_an_unstable_plant_in_closed_loop_is_found():
    rng = np.random.default_rng(0)
    reference, noise = rng.normal(size=(2, 500))
    y = lfilter([0, 1], [1, -0.5], reference) + lfilter([0.3], [1, -0.5], noise)
    model = rs.arx(rs.Data(u=reference - 0.6 * y, y=y), 5, 5, 1)
    assert np.abs(model.poles).max() == pytest.approx(1.1, abs=0.03)


def test_a_single_sine_gives_wide_bands_elsewhere():
    u = np.sin(0.3 * np.arange(700))
    y = lfilter(B, A, u) + 0.1 * np.random.default_rng(0).normal(size=700)
    with warnings.catch_warnings(action="ignore", category=rs.FitWarning):
        std = rs.fir(rs.Data(u=u[200:], y=y[200:]), 40, 1).bode([0.3, 0.8]).magnitude_std
    assert std[1] > 30 * std[0]


def test_an_unrelated_output_gives_a_model_near_zero():
    u, y = np.random.default_rng(0).normal(size=(2, 500))
    with warnings.catch_warnings(action="ignore", category=rs.FitWarning):
        assert np.linalg.norm(rs.fir(rs.Data(u=u, y=y), 50, 0).b) < 0.1


@pytest.mark.parametrize("colour", [0.0, 0.8])
@pytest.mark.parametrize("na", [0, 15])
def test_bands_hold_the_truth(na, colour):
    rng, held = np.random.default_rng(0), []
    for k in range(60):
        system, u = random_system(rng, poles=("disc", "low")[k % 2]), rng.normal(size=600)
        y = system.run(u)[300:] + 0.5 * coloured_noise(rng, 300, colour)
        truth, found = system.impulse(60), rs.arx(rs.Data(u=u[300:], y=y), na, 60, 1).impulse(60)
        inside = abs(found.value - truth) < 1.96 * found.std
        held.append(inside[abs(truth) > 0.05 * abs(truth).max()].mean())
    assert 0.9 < np.mean(held) < 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nb": 2.5}, "nb must be a whole number"),
        ({"nb": -1}, "nb must be a whole number"),
        ({"nb": [3, 4]}, "one for each of the 1 inputs"),
        ({"nb": 0}, "no coefficients"),
        ({"nb": 10**9}, "the limit is"),
        ({"nb": range(10**9)}, "the limit is"),
        ({"nb": 5, "prior": "TD"}, "is not known"),
        ({"nb": 5, "tuning": "aic"}, "is not known"),
        ({"nb": 5, "prior": rs.Penalty(1, np.eye(4))}, "for 4 parameters"),
        ({"prior": rs.Penalty(1)}, "given orders"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rs.EstimationError, match=message):
        rs.fir(record(), nk=1, **options)


@pytest.mark.parametrize("arguments", [(-1,), (1, [[1, 2], [2, 1]]), (1, None, [np.nan]), ("x",)])
def test_bad_penalties_are_refused(arguments):
    with pytest.raises(rs.EstimationError, match="penalty's"):
        rs.Penalty(*arguments)
