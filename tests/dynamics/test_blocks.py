from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from regsysid import _blocks
from regsysid.dynamics.blocks import BlockSystem
from regsysid.dynamics.curves import SHAPES, Curve
from regsysid.dynamics.tracking import Belief, Tracker
from regsysid.prediction_error.free_run import FreeRun
from regsysid.prediction_error.runs import Runs, correlation_time

FORMULAS = {
    "line": lambda d, s: d,
    "bend": lambda d, s: np.hypot(d, s),
    "step": lambda d, s: d / np.hypot(d, s),
    "cubic": lambda d, s: d**3 / (1 + d**2 / s**2),
}
sizes = st.tuples(st.integers(0, 999), *(st.integers(low, 3) for low in (0, 1, 1, 1)))


def random_system(seed, count, order, inputs, outputs):
    generator = np.random.default_rng(seed)
    matrix = 0.15 * generator.standard_normal((count + order + outputs, count + order + inputs + 1))
    matrix[:count, :count] *= np.tri(count, k=-1)
    curves = tuple(Curve(SHAPES, 0.3 * generator.standard_normal((4, 3))) for _ in range(count))
    u, state = generator.standard_normal((30, inputs)), generator.standard_normal(order)
    return BlockSystem(matrix, order, curves), u, state


def free_entries(system):
    free, count = np.ones(system.matrix.shape, bool), len(system.curves)
    free[:count, :count] = np.tri(count, k=-1)
    return np.flatnonzero(np.r_[free.ravel(), np.ones(12 * count)])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_curve_follows_its_formula(shape):
    curve, z = Curve.of(shape, 2.0, 0.3, 0.7), np.linspace(-3, 3, 50)
    assert_allclose(curve(z), 2 * FORMULAS[shape](z - 0.3, 0.7))
    assert_allclose(curve.slope(z), (curve(z + 1e-6) - curve(z - 1e-6)) / 2e-6, atol=1e-6)


@given(sizes)
def test_the_run_follows_the_equations(size):
    system, u, x = random_system(*size)
    simulated = system.run(u, x)
    for t in range(len(u)):
        given = np.r_[np.zeros(len(system.curves)), x, u[t], 1]
        for i, curve in enumerate(system.curves):
            given[i] = curve(system.matrix[[i]] @ given)[0]
        x, y = system.matrix[system.states] @ given, system.matrix[system.outputs] @ given
        assert_allclose(simulated[t], y, atol=1e-12)


@given(sizes)
def test_the_normal_equations_are_those_of_finite_differences(size):
    system, u, x = random_system(*size)
    generator, entries = np.random.default_rng(0), free_entries(system)
    y = generator.standard_normal((30, size[-1]))
    weight = 1.0 * (generator.random(y.shape) > 0.2)
    runs = Runs(u, y, weight, (slice(0, 18), slice(18, 30)), pole=0.6)
    structure, theta = FreeRun(system, entries, runs, False), np.r_[system.vector[entries], x, -x]

    def errors(theta):
        structure.loss(theta)
        return structure.errors.ravel()

    jacobian, e = -approx_fprime(theta, errors), errors(theta)
    normal = structure.linearize(theta)
    assert_allclose(normal.gram, jacobian.T @ jacobian, atol=1e-4)
    assert_allclose(normal.moment, jacobian.T @ e, atol=1e-4)


def test_sensitivities_carry_on_across_chunks(monkeypatch):
    monkeypatch.setattr(_blocks, "_CACHED", 100)
    system, _, x = random_system(1, 1, 2, 1, 1)
    u, entries = np.random.default_rng(0).standard_normal((1200, 1)), free_entries(system)
    slopes = np.concatenate([chunk for _, chunk in system.sensitivities(u, x, entries)])
    moved = system.vector
    moved[entries] += 1e-7
    change = (system.run(u, x, moved) - system.run(u, x)) / 1e-7
    assert_allclose(slopes[..., : len(entries)].sum(axis=2), change, atol=1e-4)


def test_growth_is_the_slowest_pole_to_the_power_of_the_samples():
    system, u, x = random_system(2, 0, 3, 1, 1)
    radius = np.abs(np.linalg.eigvals(system.matrix[:3, :3])).max()
    assert system.growth(u[:5], x) == pytest.approx(radius**5)


def test_the_filter_of_a_linear_system_is_kalmans():
    system, u, x = random_system(3, 0, 2, 1, 2)
    y = np.random.default_rng(0).standard_normal((30, 2))
    y[7] = np.nan
    tracker = Tracker(system, np.array([0.5, 0.9]), 0.1 * np.eye(4), np.array([0.2, 0.3]), x[None])
    x, P = np.r_[x, 0, 0], np.eye(4)
    track, M = tracker.follow(u, y, Belief(x, P)), tracker.disturbed.matrix
    A, C = M[:4, :4], M[4:, :4]
    for t in range(30):
        assert_allclose(track.states[t], x, atol=1e-10)
        if t != 7:
            gain = P @ C.T @ np.linalg.inv(C @ P @ C.T + np.diag(tracker.sensor))
            x, P = x + gain @ (y[t] - M[4:] @ np.r_[x, u[t], 1]), P - gain @ C @ P
        x, P = M[:4] @ np.r_[x, u[t], 1], A @ P @ A.T + tracker.process


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_predictions_carry_on_across_chunks(steps, monkeypatch):
    monkeypatch.setattr(_blocks, "_CACHED", 100)
    system, _, x = random_system(4, 2, 2, 1, 1)
    u, y = np.random.default_rng(0).standard_normal((2, 100, 1))
    tracker = Tracker(system, np.array([0.5]), 0.1 * np.eye(3), np.array([0.2]), x[None])
    start = Belief(np.r_[x, 0], np.eye(3))
    states, firsts = tracker.follow(u, y, start).states, np.maximum(np.arange(100) + 1 - steps, 0)
    expected = [tracker.disturbed.run(u[k : t + 1], states[k])[-1] for t, k in enumerate(firsts)]
    chunks = [trace[:, -1:] for _, trace in tracker.ahead(u, y, start, steps)]
    assert len(chunks) > 2
    assert_allclose(np.vstack(chunks), expected, atol=1e-12)
    assert_allclose(np.vstack([trace for _, trace in system.traces(u, x)]), system.trace(u, x))


def test_the_weighting_of_first_order_noise_whitens_it():
    white = np.random.default_rng(0).standard_normal((20_000, 1))
    errors = white.copy()
    for t in range(1, len(errors)):
        errors[t] += 0.8 * errors[t - 1]
    runs = Runs(white, errors, np.ones_like(errors), (slice(0, len(errors)),))
    assert correlation_time(errors) == pytest.approx(9, rel=0.2)
    assert runs.weighted_for(errors).pole == pytest.approx(0.8, abs=0.02)
    assert correlation_time(replace(runs, pole=0.8).whitened(errors)) < 1.1
