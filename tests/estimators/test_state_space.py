import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from state_space_systems import closed_loop, random_system, record_of, respond

import regsysid as rs
from regsysid.dynamics.statespace import StateSpace

PLANT = StateSpace.of(
    np.array([[1.5, 1.0], [-0.7, 0.0]]),
    np.array([[0.2], [0.1]]),
    np.array([[1.0, 0.0]]),
    K=np.array([[0.9], [-0.5]]),
)


def miss(model, system, count=60):
    """The error of the impulse response, relative to its peak."""
    truth = system.impulse(count)
    return (
        np.abs(model.impulse(count).value.reshape(truth.shape) - truth).max() / np.abs(truth).max()
    )


def noisy(seed=0, samples=1000, noise=0.1):
    return record_of(np.random.default_rng(seed), PLANT, samples, noise)


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 3), st.integers(1, 3), st.booleans())
@example(1, 4, 1, 1, False)
def test_noise_free_records_give_the_true_system(seed, order, inputs, outputs, direct):
    rng = np.random.default_rng(seed)
    system = random_system(rng, order, inputs, outputs, direct)
    data = record_of(rng, system, 400, noise=0)
    for refine in (True, False):
        model = rs.state_space(data, order, refine=refine)
        assert miss(model, system) < 1e-6
        assert np.allclose(model.free_run(data), data.y, atol=1e-5)


@pytest.mark.parametrize("criterion", ["bic", "aic", "cv"])
def test_the_order_is_searched_and_the_candidates_are_listed(criterion):
    model = rs.state_space(noisy(), range(1, 4), criterion=criterion)
    assert model.order in ((2,) if criterion == "bic" else (2, 3))
    assert sorted(row["order"] for row in model.report.candidates) == [1, 2, 3]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_defaults_find_the_order_and_each_delay(noise):
    rng = np.random.default_rng(1)
    system = StateSpace.of(
        PLANT.A, np.array([[0.4, -0.5], [0.1, 0.6]]), PLANT.C, K=PLANT.K, lags=np.array([0, 24])
    )
    model = rs.state_space(record_of(rng, system, 800, noise))
    assert model.report.orders == {"order": 2, "nk": [1, 25]}
    assert miss(model, system) < max(noise, 1e-6)


def test_experiments_with_gaps_and_their_own_first_states_give_the_true_system():
    rng = np.random.default_rng(2)
    us = [rng.normal(size=(60, 1)) for _ in range(5)]
    ys = [respond(PLANT, u, 0 * u, 5 * rng.normal(size=2)) + 300 for u in us]
    for y in ys:
        y[rng.choice(60, 4)] = np.nan
    assert miss(rs.state_space(rs.Data(u=us, y=ys), 2), PLANT) < 1e-6


def test_units_only_rescale_the_model():
    data = noisy()
    plain = rs.state_space(data, 2).impulse(30)
    scaled = rs.state_space(rs.Data(u=1e4 * data.u + 7, y=1e-5 * data.y - 1), 2).impulse(30)
    assert np.allclose(1e9 * scaled.value, plain.value, atol=1e-6)
    assert np.allclose(1e9 * scaled.std, plain.std, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("pole", [0.9, 1.0, 1.2])
def test_a_plant_under_feedback_is_found_whether_or_not_it_is_stable(pole):
    plant = StateSpace.of(*np.array([pole, 1, 1, 0, pole - 0.3]).reshape(5, 1, 1))
    data = closed_loop(np.random.default_rng(3), plant, 0.6, 3000, noise=1.0)
    model = rs.state_space(data)
    assert model.poles == pytest.approx([pole], abs=0.04)
    assert model.impulse(2).value == pytest.approx([0, 1], abs=0.06)


@pytest.mark.filterwarnings("ignore::regsysid.FitWarning")
@settings(max_examples=8)
@given(st.integers(0, 9999), st.integers(1, 4), st.booleans())
def test_a_slow_stable_plant_with_drift_never_gives_a_model_that_diverges(seed, order, refine):
    rng = np.random.default_rng(seed)
    plant = StateSpace.of(*np.array([0.995, 0.02, 1]).reshape(3, 1, 1))
    u = np.repeat(rng.normal(size=8), 15)
    y = plant.run(u[:, None])[:, 0] + 0.02 * rng.normal(size=120).cumsum()
    assert abs(rs.state_space(rs.Data(u=u, y=y), order, refine=refine).poles[0]) < 1


def test_a_drift_is_not_given_a_pole_that_outlasts_the_record():
    for seed in range(3):
        data = noisy(seed, 200, 0.05)
        drift = 0.03 * np.random.default_rng(seed).normal(size=200).cumsum()
        model = rs.state_space(rs.Data(u=data.u, y=data.y + drift), 3, 1)
        assert abs(model.poles[0]) < np.exp(-3 / 200)


def test_a_controller_is_not_taken_for_a_direct_term():
    u, drift = rs.prbs(1500, hold=10), np.random.default_rng(0).normal(size=1500)
    drift = lfilter([0.4], [1, -0.9], drift)
    y = lfilter([0, 0.2], [1, -0.6], u) + lfilter([1, -0.8], [1, -0.6], drift)
    model = rs.state_space(rs.Data(u=u - y, y=y), 2)
    assert model.impulse(3).value == pytest.approx([0, 0.2, 0.16], abs=0.06)


def test_an_unrelated_output_gives_a_zero_model_and_a_warning():
    u, y = np.random.default_rng(0).normal(size=(2, 400))
    with pytest.warns(rs.FitWarning, match="no effect"):
        step = rs.state_space(rs.Data(u=u, y=y)).step(5)
    assert not step.value.any()
    assert 0 < step.std[1] < 0.2


def test_a_saved_model_comes_back_the_same(tmp_path):
    model = rs.state_space(noisy(), range(1, 4), refine=False)
    model.save(tmp_path / "model.json")
    loaded = rs.load(tmp_path / "model.json")
    assert np.array_equal(loaded.step(20).std, model.step(20).std)
    assert str(loaded.report) == str(model.report)


def test_the_free_run_option_simulates_better_when_the_order_is_too_low():
    rng = np.random.default_rng(4)
    data = record_of(rng, random_system(rng, 6), 800, 0.05, pole=0.8)
    one_step, free = (rs.state_space(data, 2, 1, free_run=flag) for flag in (False, True))
    assert not free.K.any()
    assert np.std(data.y - free.free_run(data)) < np.std(data.y - one_step.free_run(data))


def test_a_focus_moves_the_error_out_of_its_band():
    data, z = noisy(noise=0.01), np.array([0.05, 2.0])
    truth = PLANT.frequency(np.exp(1j * z))[:, 0, 0]
    low, high = (
        np.abs(rs.state_space(data, 1, 1, focus=band).bode(z).value - truth)
        for band in ((0, 0.1), (1.5, 2.5))
    )
    assert low[0] < high[0] / 2
    assert high[1] < low[1] / 2


@pytest.mark.parametrize("options", [{}, {"free_run": True}])
def test_the_bands_match_the_spread_over_records(options):
    from regsysid.search.state_space import black_box as search

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_WORK", 0)  # One start is enough here.
        steps = [
            rs.state_space(noisy(seed, 500), 2, 1, outliers="keep", **options).step(12)
            for seed in range(60)
        ]
    ratio = np.std([g.value[1:] for g in steps], axis=0) / np.mean([g.std[1:] for g in steps], 0)
    assert ratio.mean() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("tuning", ["evidence", "cv"])
def test_a_tuned_prior_keeps_a_good_fit_and_reports_its_weight(tuning):
    model = rs.state_space(noisy(samples=300), 2, prior="ridge", tuning=tuning)
    assert miss(model, PLANT) < 0.15
    assert model.report.hyperparameters
    assert model.penalty.matrix.shape == model.covariance.shape


def test_a_heavy_penalty_gives_its_nominal_values():
    nominal = list(rs.state_space(noisy(5), 2, 1).parameters.values())
    model = rs.state_space(noisy(6), 2, 1, prior=rs.Penalty(1e12, nominal=nominal))
    assert list(model.parameters.values()) == pytest.approx(nominal, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "at least 1"),
        ({"order": 61}, "limit"),
        ({"order": 30}, "too short"),
        ({"nk": -1}, "at least 0"),
        ({"nk": 500}, "short|delay"),
        ({"criterion": "best"}, "not known"),
        ({"refine": False, "prior": "ridge"}, "refine=True"),
        ({"order": 2, "prior": "TC"}, "ridge"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rs.EstimationError, match=message):
        rs.state_space(noisy(samples=60), **options)


@pytest.mark.parametrize(("direct", "lag"), [(0.6, 1), (0.0, 0)])
def test_prompt_loads_tell_a_direct_term_from_a_controller(direct, lag):
    """u(t) = r(t) − 0.5·y(t − lag), beside two loads that act at once."""
    r, e, *loads = np.random.default_rng(0).normal(size=(4, 1000))
    a, b, control = np.array([1, -0.8]), np.array([direct, 0.3]), 0.5 * np.eye(2)[lag]
    rest = lfilter([0.5], a, loads[0] - 0.7 * loads[1] + 0.5 * e)
    below = np.r_[a, 0] + np.convolve(b, control)
    u = lfilter(a, below, r - lfilter(control, 1, rest))
    model = rs.state_space(rs.Data(u=np.column_stack([*loads, u]), y=lfilter(b, a, u) + rest), 1)
    assert model.impulse(1).value.ravel() == pytest.approx([0.5, -0.35, direct], abs=0.05)


def test_measured_inputs_that_follow_the_outputs_keep_their_direct_terms(records):
    data = rs.read(records / "linear" / "winding.dat", list("12345"), list("67"))
    assert rs.state_space(data[:1250], 4, refine=False).report.orders["nk"] == 0
