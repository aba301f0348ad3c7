import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from regsysid._errors import EstimationError
from regsysid.prediction_error.driver import NormalEquations, Quadratic, gauss_newton


class Dense:
    def loss(self, theta):
        errors = self.errors(theta)
        return np.inf if errors is None else errors @ errors

    def linearize(self, theta):
        jacobian = self.jacobian(theta)
        return NormalEquations(jacobian.T @ jacobian, self.errors(theta) @ jacobian, len(jacobian))


class Linear(Dense):
    def __init__(self, regressors, y):
        self.regressors, self.y = regressors, y

    def errors(self, theta):
        return self.y - self.regressors @ theta

    def jacobian(self, theta):
        return self.regressors


class Decay(Dense):
    """y = gain·pole^t, with poles past a limit rejected."""

    time = np.arange(50.0)

    def __init__(self, limit=1.0):
        self.limit = limit

    def errors(self, theta):
        gain, pole = theta
        return 3 * 0.9**self.time - gain * pole**self.time if 0 < pole < self.limit else None

    def jacobian(self, theta):
        gain, pole = theta
        return np.column_stack([pole**self.time, gain * self.time * pole ** (self.time - 1)])


def regression(seed, count=5):
    rng = np.random.default_rng(seed)
    regressors = rng.normal(size=(40, count)) @ rng.normal(size=(count, count))
    return Linear(regressors, regressors @ rng.normal(size=count) + rng.normal(size=40))


def test_noise_free_data_give_the_truth():
    found = gauss_newton(Decay(), np.array([0.1, 0.2]))
    assert found.converged
    np.testing.assert_allclose(found.theta, [3, 0.9], rtol=1e-10)


def test_a_search_that_is_cut_short_or_walled_in_says_so():
    assert not gauss_newton(Decay(), np.array([0.1, 0.2]), iterations=1).converged
    walled = gauss_newton(Decay(limit=0.5), np.array([0.1, 0.2]))
    assert not walled.converged
    assert walled.theta[1] < 0.5


def test_a_rejected_start_is_refused():
    with pytest.raises(EstimationError, match="starting point"):
        gauss_newton(Decay(), np.array([1.0, 2.0]))


@given(st.integers(0, 1000))
def test_penalty_and_marginal_covariance_match_the_formulas(seed):
    linear = regression(seed)
    matrix, nominal = np.diag([2.0, 0.0, 5.0, 0.0, 0.0]), np.array([1.0, 2.0, 3.0, 0.0, 0.0])
    penalty = Quadratic(matrix[:3, :3], nominal[:3])
    found = gauss_newton(linear, np.zeros(5), penalty=penalty, tolerance=1e-12)
    gram = linear.regressors.T @ linear.regressors
    inverse = np.linalg.inv(gram + matrix)
    theta = inverse @ (linear.regressors.T @ linear.y + matrix @ nominal)
    variance = np.sum(linear.errors(theta) ** 2) / (40 - np.trace(inverse @ gram))
    factor = found.covariance_factor(3)
    np.testing.assert_allclose(found.theta, theta, atol=1e-5)
    np.testing.assert_allclose(factor @ factor.T, variance * inverse[:3, :3], rtol=1e-5)


@given(st.integers(0, 1000))
def test_bounds_match_bounded_least_squares(seed):
    linear = regression(seed)
    bounds = np.array([-0.3, 0, -np.inf, -0.5, 0.1]), np.array([0.3, np.inf, 0, 0.5, 0.2])
    found = gauss_newton(linear, np.zeros(5), bounds=bounds, tolerance=1e-12)
    assert found.converged
    expected = lsq_linear(linear.regressors, linear.y, bounds, method="bvls").x
    np.testing.assert_allclose(found.theta, expected, atol=1e-6)


def test_redundant_parameters_get_a_vast_variance():
    plain = regression(0, count=2)
    doubled = Linear(plain.regressors[:, [0, 1, 1]], plain.y)
    expected, found = gauss_newton(plain, np.zeros(2)), gauss_newton(doubled, np.zeros(3))
    assert found.converged
    assert found.loss == pytest.approx(expected.loss)
    assert abs(found.covariance_factor(1)) == pytest.approx(
        abs(expected.covariance_factor(1)), rel=0.02
    )
    assert np.linalg.norm(found.covariance_factor()[1]) > 1e4


def test_a_search_ends_when_its_steps_keep_gaining_next_to_nothing():
    class Overpromising:
        value = 1.0

        def loss(self, theta):
            self.value -= 1e-9
            return self.value

        def linearize(self, theta):
            return NormalEquations(np.eye(2), np.full(2, 0.5), 100)

    found = gauss_newton(Overpromising(), np.zeros(2))
    assert found.iterations == 3
    assert not found.converged
