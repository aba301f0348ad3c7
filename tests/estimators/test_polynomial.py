"""rs.oe, rs.armax and rs.bj."""

import numpy as np
import pytest
from polynomial_systems import KINDS, System, errors_of, estimates, random_system
from scipy.signal import freqz, lfilter

import regsysid as rs
from regsysid.estimators.preparation import prepare
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.search.polynomial.race import fit_polynomial

every_kind = pytest.mark.parametrize("kind", KINDS)
with_noise_model = pytest.mark.parametrize("kind", ["armax", "bj"])


def textbook(kind, b=(0, 1, 0.5), poles=(1, -1.5, 0.7)):
    return System.of(kind, b, poles, c=[1, 0.5], d=[1, -0.85])


def rng(seed=0):
    return np.random.default_rng(seed)


def assert_within_errors(model, system, widest=0.1):
    assert model.report.converged
    assert errors_of(model).max() < widest
    assert (abs(estimates(model) - system.theta) < 4 * errors_of(model)).all()


@every_kind
@pytest.mark.parametrize("seed", range(6))
def test_noise_free_data_give_the_plant(kind, seed):
    system = random_system(rng(seed), kind, 1 + seed % 4, inputs=1 + seed % 2)
    data = system.record(rng(seed), 300, noise=0)
    model = system.fit(rs.Data(u=data.u + 3, y=data.y - 70))
    found = system.at(estimates(model))
    for part in "abf":
        expected = np.hstack(getattr(system, part))
        np.testing.assert_allclose(np.hstack(getattr(found, part)), expected, atol=1e-6)
    assert model.report.converged
    np.testing.assert_allclose(model.simulate(data.u + 3)[-5:], data.y[-5:] - 70, atol=1e-4)


@every_kind
@pytest.mark.parametrize("seed", range(8))
def test_the_loss_is_that_of_a_search_from_the_truth(kind, seed):
    system = random_system(rng(seed), kind, 1 + seed % 4)
    data = system.record(rng(seed), 1000, settling=0)
    for offset in (False, True):
        found = system.at(estimates(system.fit(data, offset=offset)))
        assert found.loss(data, offset) < 1.001 * system.refined(data, offset).loss(data, offset)


@pytest.mark.parametrize(
    ("truth", "kind", "options"),
    [(kind, kind, {}) for kind in KINDS] + [("bj", "oe", {}), ("bj", "oe", {"focus": (0, 0.8)})],
)
def test_the_spread_of_estimates_is_their_standard_error(truth, kind, options):
    records = (textbook(truth).record(rng(seed), 500, pole=0.5) for seed in range(150))
    models = [textbook(kind).fit(data, outliers="keep", **options) for data in records]
    spread = np.std([estimates(model) for model in models], axis=0)
    np.testing.assert_allclose(np.mean([errors_of(m) for m in models], axis=0), spread, rtol=0.2)


def test_bands_are_the_spread_of_responses_under_the_covariance():
    system = textbook("bj")
    model = system.fit(system.record(rng(), 1000))
    draws = rng().multivariate_normal(estimates(model), model.covariance, 2000)
    steps = [lfilter(np.r_[0, x[:2]], np.r_[1, x[-2:]], np.ones(20)) for x in draws]
    np.testing.assert_allclose(model.step(20).std, np.std(steps, axis=0), rtol=0.08, atol=1e-9)


@every_kind
def test_missing_and_wild_samples_are_fitted_around(kind):
    system = textbook(kind)
    data = system.record(rng(), 1500, noise=0.2)
    u, y = data.u.copy(), data.y.copy()
    y[rng(1).random(1500) < 0.1] = y[700:760] = u[300] = np.nan
    y[[100, 900]] = 40 * data.y.std()
    model = system.fit(rs.Data(u=u, y=y))
    assert_within_errors(model, system)
    assert {100, 900} <= {sample for sample, _ in model.report.outliers}


@every_kind
def test_short_experiments_give_one_model(kind):
    system = textbook(kind)
    runs = [system.record(rng(seed), 40 + seed, noise=0.2) for seed in range(12)]
    assert_within_errors(system.fit(rs.Data(u=[r.u for r in runs], y=[r.y for r in runs])), system)


@with_noise_model
def test_a_loop_gives_the_plant(kind):
    system = textbook(kind, [0, 0.5], [1, -0.8])
    assert_within_errors(system.fit(system.loop(rng(), 2000, gain=1.0, noise=1.0)), system)


@with_noise_model
def test_the_delay_search_in_a_loop_leaves_out_the_controller(kind):
    data = textbook(kind, [0, 0.5], [1, -0.8]).loop(rng(), 2000, gain=1.5, noise=2.0)
    model = getattr(rs, kind)(data)
    assert model.report.orders["nk"] == 1
    assert model.impulse(2).value[1] == pytest.approx(0.5, abs=0.15)


def test_output_error_warns_of_a_loop():
    data = textbook("bj", [0, 0.5], [1, -0.8]).loop(rng(), 2000, gain=1.0, noise=1.0)
    with pytest.warns(rs.FitWarning, match="closed loop"):
        rs.oe(data, 1, 1, 1)


@pytest.mark.parametrize(("noise", "seed"), [(0.0, 0), (0.3, 0), (0.3, 1), (0.3, 2)])
def test_an_unstable_plant_is_found_in_a_loop(noise, seed):
    system = textbook("armax", [0, 0.5], [1, -1.2])
    data = system.loop(rng(seed), 2000, gain=1.5, noise=noise)
    model = system.fit(data)
    np.testing.assert_allclose([*model.b, *model.a], [0, 0.5, 1, -1.2], atol=0.2 * noise + 1e-6)
    assert not model.stable
    assert np.std((model.predict(data) - data.y)[50:]) < 1.1 * noise + 1e-6
    for estimator in (rs.oe, rs.bj):
        with pytest.raises(rs.EstimationError, match="armax"):
            estimator(data)
    with pytest.raises(rs.EstimationError, match="armax"):
        rs.bj(data, 2, 2, 2, 2, 1)


@pytest.mark.parametrize("seed", range(8))
def test_an_integrator_in_a_loop_is_not_taken_for_unstable(seed):
    data = textbook("armax", [0, 0.5], [1, -1]).loop(rng(seed), 2000, gain=1.0)
    assert rs.bj(data, 1, 1, 1, 1, 1).poles[0] == pytest.approx(1, abs=0.06)


@every_kind
@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_an_integrator_is_found(kind, noise):
    system = textbook(kind, [0, 0.3, 0.2], np.convolve([1, -1], [1, -0.6]))
    data = system.record(rng(), 800, noise)
    model = system.fit(rs.Data(u=data.u + 50, y=data.y))
    assert model.report.converged
    assert model.poles[0] == pytest.approx(1, abs=5e-3 if noise else 1e-6)
    errors = model.predict(rs.Data(u=data.u + 50, y=data.y)) - data.y
    assert np.std(errors[50:]) < 1.5 * noise * data.y.std() + 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_inputs_with_the_same_poles_leave_the_past_modest(seed):
    u, noise = rng(seed).normal(size=(2000, 5)), rng(9).normal(size=2000)
    y = lfilter([0, 1], [1, -1.3, 0.4], u @ [1, 0.5, -0.3, 0.2, 0.1]) + 0.3 * noise
    record = prepare(rs.Data(u=u[100:], y=y[100:]))
    found = fit_polynomial(record, Orders.of([1] * 5, nb=2, nf=2)).solution
    assert found.converged
    assert abs(found.theta).max() < 50


@every_kind
def test_one_short_step_gives_its_gain_and_delay(kind):
    u = 1.0 * (np.arange(30) >= 4)
    y = 5 + lfilter([0, 0, 0, 22 * 0.3], [1, -0.7], u)
    records = [rs.Data(u=u + 60, y=y + 0.1 * rng(seed).normal(size=30)) for seed in range(5)]
    models = [getattr(rs, kind)(data) for data in records]
    np.testing.assert_allclose([model.gain for model in models], 22, atol=0.3)
    assert np.median([model.delay for model in models]) == 3


@every_kind
@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic", "fpe", "cv"])
def test_a_range_of_orders_is_searched_and_tabled(kind, criterion):
    system, name = textbook(kind), "na" if kind == "armax" else "nf"
    data = system.record(rng(), 600)
    model = system.fit(data, **{name: range(1, 4)}, nk=range(4), criterion=criterion)
    rows = model.report.candidates
    assert len(rows) == 12
    assert [row[criterion] for row in rows] == sorted(row[criterion] for row in rows)
    assert model.report.orders["nk"] == rows[0]["nk"] == 1
    assert model.report.orders[name] == rows[0][name] >= 2


@every_kind
def test_orders_and_delays_that_are_left_out_are_found(kind):
    system = textbook(kind, [0] * 7 + [1, 0.5])
    model = getattr(rs, kind)(system.record(rng(), 1500, noise=0.2))
    assert model.report.orders == {name: np.squeeze(n) for name, n in system.orders.items()}


def test_each_input_and_output_has_its_own_delay():
    u = rng().normal(size=(1500, 3))
    delays = [[1, 6, 40], [3, 0, 2]]
    y = np.transpose(
        [
            sum(lfilter([0] * k + [1], [1, -0.7], x) for k, x in zip(row, u.T, strict=True))
            for row in delays
        ]
    )
    model = rs.oe(rs.Data(u=u, y=y + 0.2 * rng(1).normal(size=y.shape)), 1, 1)
    assert model.report.orders["nk"] == delays
    np.testing.assert_allclose(model.gain, 1 / 0.3, rtol=0.05)


@every_kind
def test_a_fixed_penalty_is_added_to_the_squared_errors_in_the_users_units(kind):
    system = textbook(kind, [0, 100, 50])
    data = system.record(rng(), 1000, settling=0)
    size = np.where(abs(system.theta) > 10, 1e-4, 1.0)
    weight, nominal = 1e3 * system.loss(data), 0.5 * system.theta
    model = system.fit(data, prior=rs.Penalty(weight, np.diag(size), nominal), offset=False)

    def objective(theta):
        return 1000 * system.at(theta).loss(data) + weight * size @ (theta - nominal) ** 2

    found, steps = estimates(model), 0.5 * np.diag(errors_of(model))
    assert all(objective(found) < objective(found + step) for step in [*steps, *-steps])
    assert abs(found - estimates(system.fit(data))).max() > 1


@every_kind
@pytest.mark.parametrize("tuning", ["evidence", "gcv", "cv"])
@pytest.mark.filterwarnings("ignore:The search for y did not converge")
def test_a_tuned_prior_tames_high_orders(kind, tuning):
    system = textbook(kind, [0, 1], [1, -0.8])
    truth = system.free_run(np.eye(60)[0])
    large = {"nb": 12, "na" if kind == "armax" else "nf": 6}

    def miss(**options):
        records = (system.record(rng(seed), 150, noise=0.5, pole=0.7) for seed in range(4))
        models = (system.fit(data, **large, **options) for data in records)
        return sum(np.sum((model.impulse(60).value - truth) ** 2) for model in models)

    assert miss(prior="TC", tuning=tuning) < miss()


@every_kind
def test_a_tuned_penalty_can_be_used_again(kind):
    system = textbook(kind)
    data = system.record(rng(), 300)
    tuned = system.fit(data, prior="ridge")
    assert tuned.report.hyperparameters
    again = system.fit(data, prior=tuned.penalty)
    assert (abs(estimates(again) - estimates(tuned)) < 0.1 * errors_of(tuned)).all()


@pytest.mark.parametrize("focus", [None, (0, 1.0)])
def test_a_tuned_penalty_covers_every_output(focus):
    first, second = textbook("bj"), textbook("bj", [0, 30, -10], [1, -0.9, 0.3])
    y = np.transpose([system.record(rng(), 400).y for system in (first, second)])
    data = rs.Data(u=first.record(rng(), 400).u, y=y)
    tuned = first.fit(data, prior="ridge", focus=focus)
    again = first.fit(data, prior=tuned.penalty, focus=focus)
    assert (abs(estimates(again) - estimates(tuned)) < 0.2 * errors_of(tuned)).all()


@every_kind
def test_a_focus_moves_the_bias_out_of_its_band(kind):
    poles = np.poly([0.9, 0.9 * np.exp(1.5j), 0.9 * np.exp(-1.5j)]).real
    data = System.of("oe", [0, 1, 0.3], poles).record(rng(), 2000, noise=0.05)
    small = textbook(kind, [0, 1, 1], [1, 0, 0])
    for band in [(0, 0.15), (1.4, 1.6)]:
        w = np.linspace(max(band[0], 0.01), band[1], 20)
        truth = freqz([0, 1, 0.3], poles, w)[1]
        model = small.fit(rs.Data(u=data.u, y=data.y, dt=0.1), focus=10 * np.array(band))
        plain = abs(small.fit(data).bode(w).value / truth - 1).max()
        assert abs(model.bode(10 * w).value / truth - 1).max() < 0.5 * plain


@every_kind
def test_a_long_record_is_searched_on_a_window_and_fitted_whole(kind):
    system = textbook(kind)
    assert_within_errors(system.fit(system.record(rng(), 50_000)), system, widest=0.008)


@every_kind
def test_a_record_from_rest_is_known_as_one(kind):
    system = textbook(kind)
    for settling in (0, 300):
        data = system.record(rng(), 400, noise=0.02, settling=settling)
        model = system.fit(rs.Data(u=data.u + 20, y=data.y + 300))
        assert any("at rest" in note for note in model.report.notes) == (not settling)
        assert_within_errors(model, system)


def test_the_asymptotic_variance_is_that_of_a_high_order():
    data = System.of("bj", [0, 1], [1, -0.5], d=[1, 0.3]).record(rng(), 100_000, pole=0.5)
    model, w = rs.oe(data, 40, 0, 1), np.linspace(0.3, 2.8, 12)
    response = model.bode(w)
    exact = response.magnitude_std**2 + (abs(response.value) * response.phase_std) ** 2
    np.testing.assert_allclose(rs.asymptotic_variance(data, model, w), exact, rtol=0.3)


def test_the_asymptotic_variance_allows_for_correlated_inputs():
    first, second, noise = rng().normal(size=(3, 20_000))
    u = np.column_stack([first, 10 * (0.8 * first + 0.6 * second)])
    y = lfilter([0, 1, 1, 1, 1], 1, u.sum(axis=1)) + 2 * noise
    data = rs.Data(u=u, y=y, dt=0.1)
    model = rs.oe(data, 4, 0, 1)
    expected = model.order / 20_000 * 4 / 0.36 * np.array([[[1, 0.01]]] * 2)
    np.testing.assert_allclose(rs.asymptotic_variance(data, model, [5, 20]), expected, rtol=0.3)


def test_more_coefficients_than_samples_need_a_prior():
    data = textbook("oe").record(rng(), 40, noise=0.1)
    with pytest.raises(rs.EstimationError, match="prior"):
        rs.oe(data, 45, 2, 1)
    assert np.isfinite(rs.oe(data, 45, 2, 1, prior="TC").impulse(50).std).all()


def test_an_unrelated_output_is_said_to_be_so():
    u, y = rng().normal(size=(2, 500))
    with pytest.warns(rs.FitWarning, match="no effect"):
        assert rs.oe(rs.Data(u=u, y=y)).simulate(u).std() < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nb": 0}, "nb must be"),
        ({"nf": 1.5}, "nf must be"),
        ({"nk": [1, 2]}, "2 values for 1 input"),
        ({"nf": 10**6}, "limit"),
        ({"focus": (2, 1)}, "not a band"),
        ({"criterion": "best"}, "criterion"),
        ({"prior": "nothing"}, "prior"),
        ({"prior": rs.Penalty(1.0, np.eye(3))}, "penalty"),
    ],
)
def test_bad_options_are_refused(options, message):
    system = textbook("oe")
    with pytest.raises(rs.EstimationError, match=message):
        system.fit(system.record(rng(), 100), **options)
