from dataclasses import replace

import numpy as np
import pytest
from block_systems import (
    RESONANT,
    dead_zone,
    friction,
    hammerstein,
    linear,
    miss,
    record,
    wiener,
    wiener_hammerstein,
)
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import regsysid as rs
from regsysid.dynamics.blocks import BlockSystem
from regsysid.estimators.narx import fit_narx
from regsysid.estimators.preparation import prepare
from regsysid.prediction_error.block_fit import BlockFit
from regsysid.prediction_error.runs import Runs
from regsysid.search.kernel_free_run import refined_on_free_run


@pytest.fixture(scope="module")
def model():
    return rs.block_oriented(record(hammerstein), "hammerstein", order=2)


@pytest.mark.parametrize(
    ("system", "structure", "order", "hold"),
    [
        (wiener, "wiener", 2, 4),
        (wiener_hammerstein, "wiener-hammerstein", 3, 4),
        (friction, "feedback", 2, 10),
    ],
)
def test_each_structure_is_recovered(system, structure, order, hold):
    data = record(system, 400, hold=hold)
    assert miss(rs.block_oriented(data, structure, order), system, hold) < 0.05
    assert miss(rs.arx(data), system, hold) > 0.15


def test_the_curve_is_the_dead_zone(model):
    assert miss(model, hammerstein) < 0.04
    z, w = model.curve()
    assert z[[0, -1]] == pytest.approx([-1.5, 1.5], abs=0.1)
    assert abs(np.corrcoef(w, dead_zone(z))[0, 1]) > 0.999
    (axes,) = model.plot_curves().axes
    assert_allclose(axes.lines[0].get_ydata(), w)
    assert "Hammerstein model with 2 states" in repr(model)


def test_the_linearization_has_the_local_gain(model):
    gain = sum(RESONANT[0]) / sum(RESONANT[1])
    outside = model.linearize([1.1])
    assert outside.gain == pytest.approx(gain, rel=0.1)
    assert 0 < outside.gain_std < 0.1
    assert abs(model.linearize([0.0]).gain) < 0.15 * gain
    assert_allclose(np.sort(outside.poles), np.sort(np.roots(RESONANT[1])), atol=0.02)


def test_a_saved_model_runs_alike(model, tmp_path):
    data = record(hammerstein, seed=1)
    model.save(tmp_path / "model.json")
    loaded = rs.load(tmp_path / "model.json")
    assert_allclose(*(m.simulate(data.u, return_std=True) for m in (loaded, model)))
    assert_allclose(loaded.predict(data, 3), model.predict(data, 3))


def test_a_forecast_takes_its_state_from_the_past_and_its_band_covers(model):
    data = record(hammerstein, seed=2)
    y, std = model.forecast(data[:50], data.u[50:], return_std=True)
    assert np.abs(y - data.y[50:])[:5].max() < 0.15 * data.y.std()
    assert 0.85 < np.mean(np.abs(y - data.y[50:]) < 2 * std) < 1


def test_a_constant_input_starts_steady(model):
    y = model.simulate(np.full(20, 1.2))
    assert np.ptp(y) < 1e-6
    assert y[0] == pytest.approx(hammerstein(np.full(200, 1.2))[-1], rel=0.05)


def test_it_is_compared_and_its_residuals_are_white(model):
    test = record(hammerstein, seed=3)
    assert "Hammerstein" in str(rs.compare(test, model, rs.arx(record(hammerstein))))
    assert repr(rs.residuals(test, model))
    errors = (test.y - model.predict(test))[20:]
    assert abs(np.corrcoef(errors[1:], errors[:-1])[0, 1]) < 0.3


def test_a_run_far_outside_the_record_warns(model):
    with pytest.warns(rs.FitWarning, match="outside the range"):
        model.simulate(np.full(10, 9.0))


def test_prediction_follows_a_slow_disturbance():
    def disturbed(seed):
        data, e = record(hammerstein, 400, 0.01, seed), np.random.default_rng(seed + 9).normal
        return rs.Data(u=data.u, y=data.y + 0.02 * lfilter([1], [1, -0.95], e(size=400)))

    model, test = rs.block_oriented(disturbed(0), "hammerstein", 2), disturbed(1)
    one, five, free = (np.std((test.y - model.predict(test, k))[20:]) for k in (1, 5, 400))
    assert one < 0.03 < five < free


def test_several_experiments_with_gaps_and_a_spike():
    first, second = record(hammerstein, 200), record(hammerstein, 150, seed=1)
    y = first.y.copy()
    y[60:66], y[120] = np.nan, 30
    data = rs.Data(u=[first.u, second.u], y=[y, second.y])
    model = rs.block_oriented(data, "hammerstein", 2)
    assert (120, 0) in model.report.outliers
    assert miss(model, hammerstein) < 0.05


def test_two_inputs_and_two_outputs():
    u = np.column_stack([record(linear, 600, seed=seed).u for seed in (0, 1)])
    lagged = lfilter([0, 0.3], [1, -0.7], u[:, 1])
    y = np.column_stack([hammerstein(u[:, 0]) + lagged, 100 * lagged])
    noise = 0.02 * y.std(axis=0) * np.random.default_rng(0).standard_normal(y.shape)
    model = rs.block_oriented(rs.Data(u=u[:300], y=(y + noise)[:300]), "hammerstein", 3)
    assert np.all((model.simulate(u) - y)[300:].std(axis=0) < 0.05 * y.std(axis=0))


def test_a_linear_record_is_pointed_out():
    with pytest.warns(rs.FitWarning, match="linear model does as well"):
        rs.block_oriented(record(linear), "wiener", 2)


def test_a_start_that_diverges_is_damped_and_refined():
    runs = Runs.of(prepare(record(linear)), np.zeros(1, int))
    matrix = np.array([[1.6, -0.9, 0.5, 0], [1.5, 0, 0, 0], [0.5, 0.1, 0, 0]])
    start = BlockFit(BlockSystem(matrix, 2), np.ones((3, 4), bool), (), runs, np.zeros((1, 2)))
    assert start.loss == np.inf
    assert start.damped().refined(20).refined(20).errors.std() < 0.04


def test_a_kernel_model_is_refined_on_its_free_run_even_from_a_poor_start():
    prepared = prepare(record(hammerstein, 200, noise=0.15))
    plain = fit_narx(prepared, 2, 2, 1)
    (expansion,) = plain.system.expansions
    doubled = replace(expansion, weights=2 * expansion.weights)
    for start in (plain, replace(plain, system=replace(plain.system, expansions=(doubled,)))):
        refined = refined_on_free_run(start, prepared)
        assert miss(refined, hammerstein) < 0.85 * miss(plain, hammerstein)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "volterra"}, "not known"),
        ({"order": 99}, "limit"),
        ({"nk": -1}, "whole number"),
        ({"seed": 0.5}, "whole number"),
        ({"structure": "wiener-hammerstein", "order": 1}, "two states"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rs.EstimationError, match=message):
        rs.block_oriented(record(linear), **options)


def test_a_record_that_is_too_short_is_refused():
    with pytest.raises(rs.DataError, match="needs 40"):
        rs.block_oriented(record(linear, 30))
