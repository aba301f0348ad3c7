import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from regsysid.dynamics.orthonormal import basis, coordinates
from regsysid.dynamics.statespace import StateSpace
from regsysid.regression.modal import loops
from regsysid.regression.modal.chain import first_state
from regsysid.regression.modal.noise import draw_filters

LEAD = 20


def setting(u, stride=1, delay=1, filters=((1.0,),)):
    rows = len(u) // stride
    signals = loops.Signals(
        np.pad(u, (LEAD, 0))[None],
        np.array([LEAD + stride - 1]),
        np.array([0, rows]),
        stride,
        np.ones(rows),
        np.array(filters),
    )
    return signals, *first_state(signals, np.array([delay]), [np.zeros(0, complex)], 0)


@given(st.floats(-4, 1), st.floats(0.01, 3), st.integers(1, 4), st.integers(1, 6))
def test_a_modes_columns_are_the_filtered_input(rate, angle, stride, delay):
    u = np.random.default_rng(0).standard_normal(120)
    signals, _, prior = setting(u, stride, delay)
    columns, pole = np.empty((4, 120 // stride)), np.exp(-np.exp(rate) + 1j * angle)
    assert (
        loops.regressors(np.array([0, loops.PAIR, rate, angle, 0, 0]), signals, prior, columns) == 4
    )
    size = loops.residue_scale(pole, stride, prior.slowest)
    plain = lfilter([0] * delay + [size], [1, -pole], u)[stride - 1 :: stride]
    assert_allclose(columns[0] + 1j * columns[2], plain, atol=1e-12)
    transient = (columns[1] + 1j * columns[3])[(delay - 1) // stride :]
    assert_allclose(
        transient, transient[0] * pole ** (stride * np.arange(len(transient))), atol=2e-4
    )


def test_the_filters_whiten_the_noise_from_its_first_sample():
    rng = np.random.default_rng(0)
    noise = lfilter([1], [1, -1.2, 0.5], rng.standard_normal(20_000))
    filters = draw_filters(noise, np.ones(len(noise)), 10, rng)
    assert_allclose(filters[-1], [1, -1.2, 0.5], atol=0.03)
    signals, matrix = setting(np.zeros(8), filters=filters)[0], np.empty((8, 8))
    for unit, out in zip(np.eye(8), matrix, strict=True):
        loops.whiten(unit, signals, out)
    h = lfilter([1], filters[-1], np.eye(1, 300)[0])
    covariance = toeplitz(np.correlate(h, h, "full")[299:307])
    assert_allclose(matrix.T @ covariance @ matrix, np.eye(8), atol=1e-9)


def test_the_sweep_visits_modes_as_often_as_the_dense_posterior_says():
    rng = np.random.default_rng(0)
    u = rng.standard_normal(30)
    y = lfilter([0, 0.4], [1, -0.6], u) + rng.standard_normal(30)
    signals, modes, prior = setting(u)
    modes, prior = modes[:2], prior._replace(earliest=1, real=0.5, rate=-1.0)

    def likelihood(mode):
        columns = np.empty((4, 30))
        x = columns[: loops.regressors(mode, signals, prior, columns)]
        covariance = np.eye(30) + x.T @ x
        return (
            np.linalg.det(covariance) ** -0.5
            * (y @ np.linalg.solve(covariance, y) / (y @ y)) ** -15
        )

    grid = np.linspace(0, np.pi, 1000)
    density = loops.angle_density.py_func(grid, prior.band)
    kinds, rates = rng.integers(1, 3, 3000), rng.logistic(-1, loops.RATE_SPREAD, 3000)
    angles = rng.choice(grid, 3000, p=density / density.sum()) * (kinds - 1)
    tried = np.c_[
        0 * kinds,
        kinds,
        rates,
        angles,
        rng.logistic(0, loops.SIZE_SPREAD, 3000),
        rng.random(3000) < 0.05,
    ]
    weights = np.array([likelihood(mode) for mode in tried])
    least = prior.slowest - loops.SHARPER * (angles > 10 / 30)
    weights *= (least < rates) & (rates < 2)

    white, widths, seen = np.zeros((2, 4, 30)), np.zeros(2, np.int64), []
    for draws in rng.random((6000, 2, 6, loops.DRAWS)):
        loops.sweep(modes, signals, prior, white, widths, y, draws)
        seen.append(modes[1].copy())
    on = np.array([mode for mode in seen if mode[loops.KIND]])
    assert len(on) / len(seen) == pytest.approx(weights.mean() / (1 + weights.mean()), abs=0.03)
    assert_allclose(on.mean(axis=0), np.average(tried, axis=0, weights=weights), atol=0.08)


@given(st.integers(0, 1000), st.integers(0, 3))
def test_the_basis_is_orthonormal_and_spans_the_modes(seed, shift):
    rng = np.random.default_rng(seed)
    poles = rng.uniform(0, 0.9, 12) * np.exp(1j * rng.uniform(-1, 3, 12).clip(0))
    poles[0], shifts = 0, rng.integers(0, shift + 1, 12)
    A, B = basis(poles, np.full(12, 1e8), shift)
    assert_allclose(A @ A.T + B @ B.T, np.eye(len(A)), atol=1e-12)
    states = StateSpace.of(A, B, np.eye(len(A))).impulse(61)[1:, :, 0]
    ages = np.arange(60)[:, None] - shifts
    plain = np.where(ages >= 0, poles ** np.maximum(ages, 0), 0)
    assert_allclose(states @ coordinates(A, B, poles, shifts).T, plain, atol=1e-7)
