import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scipy.linalg import expm, solve_continuous_lyapunov

import regsysid as rs
from regsysid.dynamics.continuous import Continuous
from regsysid.dynamics.kalman import kalman_gain, observer_gains, with_stable_predictor
from regsysid.dynamics.sampling import exponential, sample_noise
from regsysid.dynamics.stability import reflected, spectral_radius
from regsysid.dynamics.statespace import StateSpace

seeds = st.integers(0, 999)


def plant(seed, delays=(0.0, 0.0)):
    rng = np.random.default_rng(seed)
    A, B, C, D = (rng.normal(size=shape) for shape in [(3, 3), (3, 2), (2, 3), (2, 2)])
    return Continuous(A - A.T - np.diag([0.3, 1, 2]), B, C, D, np.array(delays))


@given(seeds, st.sampled_from(["zoh", "foh"]))
def test_sampling_agrees_with_scipy_and_can_be_undone(seed, hold):
    system = plant(seed)
    sampled = system.sampled(0.2, hold)
    expected = signal.cont2discrete((system.A, system.B, system.C, system.D), 0.2, hold)
    assert np.allclose(sampled.impulse(20), StateSpace.of(*expected[:4]).impulse(20))
    back = Continuous.behind(sampled, 0.2, hold)
    assert np.allclose(back.frequency([0, 1, 9]), system.frequency([0, 1, 9]))


@given(seeds)
def test_a_fraction_of_a_sample_of_delay_is_a_whole_one_on_a_finer_grid(seed):
    system, u = plant(seed, (0.3, 1.1)), np.random.default_rng(seed).normal(size=(30, 2))
    fine = system.sampled(0.1).run(np.repeat(u, 5, axis=0))
    assert np.allclose(system.sampled(0.5).run(u), fine[::5])


def test_polynomials_give_the_frequency_response():
    system = plant(0)
    above, below = system.polynomials()
    expected = system.frequency([0.7])[0, 1, 0]
    assert np.polyval(above[1, 0], 0.7j) / np.polyval(below, 0.7j) == pytest.approx(expected)


@pytest.mark.parametrize("dt", [0.01, 1, 1e4])
def test_sampled_noise_keeps_the_stationary_covariance(dt):
    system = plant(1)
    Q, step = system.B @ system.B.T, expm(system.A * dt)
    P = solve_continuous_lyapunov(system.A, -Q)
    assert np.allclose(sample_noise(system.A, Q, dt), P - step @ P @ step.T)


def test_a_polynomial_model_converts_with_its_delay():
    u = rs.prbs(200)
    y = signal.lfilter([0, 0, 0, 3 * (1 - np.exp(-0.5))], [1, -np.exp(-0.5)], u)
    found = rs.oe(rs.Data(u=u, y=y, dt=2.0), 1, 1, 3).to_continuous()
    assert found.frequency([0.3]).item() == pytest.approx(3 * np.exp(-1.2j) / (1 + 1.2j))


def test_a_negative_pole_is_refused():
    with pytest.raises(rs.EstimationError, match="no continuous-time"):
        Continuous.behind(StateSpace.of(*np.array([-0.5, 1, 1]).reshape(3, 1, 1)), 1.0)


@given(seeds)
def test_unstable_poles_are_mirrored_and_predictors_made_stable(seed):
    rng = np.random.default_rng(seed)
    A, B, C, K = (rng.normal(size=shape) for shape in [(4, 4), (4, 1), (1, 4), (4, 1)])
    sizes = np.abs(np.linalg.eigvals(A))
    found = np.abs(np.linalg.eigvals(reflected(A)))
    assert np.allclose(np.sort(found), np.sort(np.minimum(sizes, 1 / sizes)), atol=2e-4)
    system = with_stable_predictor(StateSpace.of(A, B, C, K=K))
    assert spectral_radius(system.A - system.K @ C) < 1
    assert np.allclose(system.A, A)


@pytest.mark.parametrize("size", [1e-6, 1.0, 30.0])
def test_the_exponential_of_a_stack_is_that_of_each_matrix(size):
    stack = size * np.random.default_rng(0).normal(size=(3, 4, 4))
    for found, matrix in zip(exponential(stack), stack, strict=True):
        assert np.allclose(found, expm(matrix), rtol=0, atol=1e-11 * np.abs(found).max())


def test_a_slow_pole_stays_exact_beside_a_fast_one():
    slow = exponential(np.array([[-1e9, 0], [1, -1e-3]]))[1, 1]
    assert slow == pytest.approx(np.exp(-1e-3), rel=1e-15)


def test_observer_gains_are_kalman_gains():
    A, B, C = np.random.default_rng(0).normal(size=(3, 4, 3, 3))
    for K, a, b, c in zip(observer_gains(A, B, C[:, :2]), A, B, C[:, :2], strict=True):
        Q = b @ b.T + 1e-6 * np.diag(np.sum(np.c_[b, a @ b, a @ a @ b] ** 2, axis=1))
        assert np.allclose(K, kalman_gain(a, c, Q, 0.01 * np.eye(2))[0])
