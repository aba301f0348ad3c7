from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from state_space_systems import random_system, record_of, respond

import regsysid as rs
from regsysid.estimators.preparation import prepare
from regsysid.prediction_error.state_space.fence import fence
from regsysid.prediction_error.state_space.innovations import Innovations


def plain_errors(record, system, x0, y0, noise):
    """Each sample's measured errors, whitened, by the predictor's own equations."""
    rows = []
    for experiment, x in zip(record.experiments, x0, strict=True):
        for u, y in zip(record.u[experiment], record.measured[experiment], strict=True):
            seen = ~np.isnan(y)
            e = np.where(seen, y - y0 - system.C @ x - system.D @ u, 0)
            x = system.A @ x + system.B @ u + system.K @ e
            rows.extend(np.linalg.solve(np.linalg.cholesky(noise[seen][:, seen]), e[seen]))
    return np.array(rows)


@settings(max_examples=4)
@given(st.integers(0, 999), st.integers(1, 6))
def test_the_loss_and_the_sums_are_those_of_a_dense_jacobian(seed, order):
    rng = np.random.default_rng(seed)
    system = random_system(rng, order, 2, 2, direct=True)
    parts = [record_of(rng, system, samples) for samples in (30, 25)]
    record = prepare(rs.Data(u=[p.u for p in parts], y=[p.y for p in parts]), outliers="keep")
    record = replace(record, weight=1.0 * (rng.random(record.y.shape) > 0.05))
    noise, tangent = np.array([[2, 1], [1, 1.0]]), rng.normal(size=(len(system.vector), 3))

    def errors(theta):
        moved = system.with_vector(system.vector + tangent @ theta[:3])
        return plain_errors(record, moved, theta[5:].reshape(2, order), theta[3:5], noise)

    def slopes(theta):
        steps = 1e-6 * np.eye(len(theta))
        return np.column_stack([(errors(theta - h) - errors(theta + h)) / 2e-6 for h in steps])

    theta = np.zeros(5 + 2 * order)
    nuisance = slopes(theta)[:, 3:]
    theta[3:] = np.linalg.lstsq(nuisance, errors(theta))[0]
    dense = np.c_[slopes(theta)[:, :3], errors(theta)]
    dense -= nuisance @ np.linalg.lstsq(nuisance, dense)[0]

    innovations = Innovations(record).weighted(noise)
    run = innovations.run(system)
    assert run.loss == pytest.approx(np.sum(errors(theta) ** 2), rel=1e-6)
    normal, sums = innovations.normal(run, tangent), dense.T @ dense
    assert normal.gram == pytest.approx(sums[:-1, :-1], rel=1e-3)
    assert normal.moment == pytest.approx(sums[:-1, -1], rel=1e-3)
    assert innovations.moment(run, tangent) == pytest.approx(sums[:-1, -1], rel=1e-3)


@pytest.mark.parametrize("at_rest", [False, True])
def test_columns_that_have_settled_are_not_swept_and_change_nothing(monkeypatch, at_rest):
    rng = np.random.default_rng(0)
    system = random_system(rng, 3, 2, 2)
    record = prepare(record_of(rng, system, 8000), outliers="keep")
    record.weight[[6000, 7000], [0, 1]] = 0
    tangent, results = rng.normal(size=(len(system.vector), 3)), []
    for stretch in (1, 10**9):
        monkeypatch.setattr("regsysid.prediction_error.state_space.innovations._STRETCH", stretch)
        errors = Innovations(record, 0, at_rest)
        run = errors.run(system)
        results.append(np.r_[run.errors.ravel(), errors.normal(run, tangent).gram.ravel()])
    assert np.allclose(*results, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("rare", [False, True])
def test_excerpts_give_the_sums_of_a_long_record_even_if_an_input_moves_rarely(monkeypatch, rare):
    rng = np.random.default_rng(0)
    system = random_system(rng, 3, 2, 2)
    system = replace(system, A=system.A * 0.7 / system.radius, K=0.1 * system.K)
    u, e = rng.normal(size=(2, 60_000, 2))
    if rare:
        u[:, 1] = np.abs(np.arange(len(u)) - 31_000) < 30
    record = prepare(rs.Data(u=u, y=respond(system, u, 0.1 * e)), outliers="keep")
    system = system.rescaled(1 / record.scaling.u_scale, 1 / record.scaling.y_scale)
    errors, tangent = Innovations(record), np.eye(len(system.vector))
    run = errors.run(system)
    estimated = errors.normal(run, tangent)
    monkeypatch.setattr("regsysid.prediction_error.state_space.innovations._MANY", np.inf)
    exact = errors.normal(run, tangent)
    assert estimated.moment == pytest.approx(exact.moment, rel=1e-6, abs=1e-6)
    assert 0 < np.abs(estimated.gram.diagonal() / exact.gram.diagonal() - 1).max() < 0.1


@pytest.mark.parametrize("radius", [0.0, 0.99])
def test_the_fences_slopes_are_its_derivatives(radius):
    rng = np.random.default_rng(0)
    system = random_system(rng, 3)
    system = replace(system, A=system.A * 0.98 / system.radius, K=1e-3 * system.K)
    direction = rng.normal(size=(len(system.vector), 1))
    terms, slopes = fence(system, 100, direction, radius)
    moved = system.with_vector(system.vector + 1e-8 * direction[:, 0])
    assert len(terms)
    assert (fence(moved, 100, None, radius)[0] - terms) / 1e-8 == pytest.approx(slopes[:, 0], 1e-3)
