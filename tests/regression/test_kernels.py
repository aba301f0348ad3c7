"""Every kernel against its formula, its gradient by differences, and its compiled form."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import regsysid as rs
from regsysid.regression import gram
from regsysid.regression.expansion import Basis, Expansion
from regsysid.regression.hyperparameters import Space
from regsysid.regression.kernels import as_kernel
from regsysid.regression.kernels.factors import Bumps

k = rs.kernels
X, Z = np.random.default_rng(0).normal(size=(2, 12, 5))
Y = np.sin(X[:, 0]) + X[:, 2] * X[:, 3]


@dataclass(frozen=True)
class Cauchy(k.Kernel):
    length: float = rs.hyper(0.1, 10)

    def __call__(self, x, z):
        return 1 / (1 + np.sum((x[:, None] - z) ** 2, axis=2) / self.length**2)


BUILT_IN = [
    "auto",
    "gaussian",
    "linear",
    "polynomial",
    "additive",
    "windows",
    "fading gaussian",
    "fading additive + constant",
    "fading polynomial * gaussian + linear",
    k.Linear("SS") * k.Monomials(2),
]
every = pytest.mark.parametrize("given", [*BUILT_IN, k.Fading(Cauchy()) + k.Linear()], ids=str)


def laid_out(given, fed_back=2):
    return as_kernel(given).variants((2, 3), fed_back)[-1]


def somewhere(space):
    return space.centre + 0.3 * np.random.default_rng(1).normal(size=len(space))


def fixed(given, fed_back=2):
    space = Space(laid_out(given, fed_back))
    return space.at(somewhere(space))


def slope_by_differences(function, point):
    steps = 1e-5 * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in steps]) / 2e-5


@every
def test_a_kernel_is_a_covariance(given):
    kernel = fixed(given)
    matrix = kernel(X, X)
    assert_allclose(matrix, matrix.T, atol=1e-10)
    assert_allclose(kernel.diagonal(X), matrix.diagonal(), rtol=1e-10)
    assert np.linalg.eigvalsh(matrix).min() > -1e-9


@every
@pytest.mark.parametrize(("tuning", "fed_back"), [("evidence", 0), ("gcv", 2), ("cv", 2)])
def test_the_gradient_of_the_score(given, tuning, fed_back):
    objective = gram.Objective(laid_out(given, fed_back), X, Y, tuning)
    point = somewhere(objective.space)
    expected = slope_by_differences(objective.score, point)
    objective.score(point)
    assert_allclose(objective.slope(point)[0], expected, rtol=1e-4, atol=1e-5)


def test_a_large_matrix_has_the_same_gradient_in_blocks(monkeypatch):
    x = np.random.default_rng(2).normal(size=(300, 5))
    objective, slopes = gram.Objective(laid_out("auto"), x, np.sin(x[:, 0]), "evidence"), []
    for kept in (10**9, 0):
        monkeypatch.setattr(gram, "_KEPT", kept)
        objective.score(objective.space.centre)
        slopes.append(objective.slope(None)[0])
    assert_allclose(*slopes, rtol=1e-7, atol=1e-8)


@every
def test_the_slopes_of_an_expansion(given):
    basis = Basis.spanning(fixed(given), Z)
    expansion = Expansion(basis, np.cos(np.arange(len(basis))), np.eye(len(basis)))
    expected = slope_by_differences(lambda x: expansion(x[None])[0], X[0])
    assert_allclose(expansion.tangent(X)[1][0], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("given", BUILT_IN, ids=str)
def test_the_terms_that_are_compiled_add_up_to_the_kernel(given):
    def plain(factor):
        if isinstance(factor, Bumps):
            return np.exp(-((X[:, None] - Z) ** 2) @ factor.rates.T) @ factor.gains
        return np.polyval(factor.gains[::-1], X @ factor.metric @ Z.T)

    kernel = fixed(given)
    total = sum(np.prod([plain(factor) for factor in term], axis=0) for term in kernel.terms(5))
    assert_allclose(kernel(X, Z), total, rtol=1e-9, atol=1e-12)


def test_kernels_against_their_formulas():
    squares, lags = (X[:, None] - Z) ** 2, np.arange(1, 6)
    windows = sum(0.5**t * np.exp(-squares[..., t : t + 2].sum(axis=2) / 8) for t in range(4))
    weights = 0.5**lags / np.sum(0.5**lags)
    memory = k.Memory(1.0, 0.5, (k.Lag(1.0),) * 5)
    prior = rs.priors.TC(2.0, 0.5)
    for kernel, expected in [
        (k.Gaussian(3.0, 2.0), 3 * np.exp(-squares.sum(axis=2) / 8)),
        (k.Additive(3.0, 2.0), 3 * np.exp(-squares / 8).sum(axis=2)),
        (k.Polynomial(3, 0.5, 2.0), 0.5 * (1 + X @ Z.T / 4) ** 3),
        (k.Windows(2, 3.0, 2.0, 0.5), 3 * windows),
        (k.Linear(prior), X @ prior.covariance(5) @ Z.T),
        (k.Fading(k.Gaussian(3.0, 2.0), memory=memory), 3 * np.exp(-squares @ weights / 8)),
    ]:
        assert_allclose(kernel.variants((5,))[0](X, Z), expected, rtol=1e-10)


def test_the_default_kernel_against_its_formula():
    kernel = fixed(k.Structured())
    w, squares = kernel.weights, (X[:, None] - Z) ** 2
    s = X * w @ Z.T
    additive = kernel.additive * np.exp(-squares / (2 * kernel.additive_length**2)) @ w
    smooth = kernel.smooth * np.exp(-squares @ w / (2 * kernel.length**2))
    local = np.exp(-squares[..., :2] @ w[:2] / (2 * kernel.local_length**2))
    powers = (kernel.quadratic * s**2 + kernel.cubic * s**3) * local
    assert_allclose(
        kernel(X, Z), kernel.linear * s + kernel.nonlinear * (additive + smooth + powers)
    )


def test_the_scores_against_their_definitions():
    matrix, n = k.Gaussian(1.0, 2.0)(X, X), len(Y)
    covariance = matrix + 0.1 * np.eye(n)
    hat = matrix @ np.linalg.inv(covariance)
    left_out = [
        Y[i] - matrix[i, rest] @ np.linalg.solve(covariance[np.ix_(rest, rest)], Y[rest])
        for i, rest in enumerate(~np.eye(n, dtype=bool))
    ]
    for tuning, expected in {
        "evidence": Y @ np.linalg.solve(covariance, Y) + np.linalg.slogdet(covariance)[1],
        "gcv": n * np.log(n * np.sum((Y - hat @ Y) ** 2) / (n - hat.trace()) ** 2),
        "cv": n * np.log(np.mean(np.square(left_out))),
    }.items():
        assert gram.gram_score(covariance, Y, tuning)[0] == pytest.approx(expected)


def test_fixed_hyperparameters_stay_and_the_others_are_tuned():
    tuned = gram.tune_kernel(k.Gaussian(length=1.5), X, Y)
    assert tuned.kernel.length == 1.5
    for gain in (tuned.kernel.gain / 2, tuned.kernel.gain * 2):
        assert gram.tune_kernel(replace(tuned.kernel, gain=gain), X, Y).score > tuned.score


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: as_kernel("gauss"), "'gaussian'"),
        (lambda: as_kernel(3), "not known"),
        (lambda: k.Gaussian(length=-1), "out of range"),
        (lambda: k.Polynomial(degree=11), "from 1 to 10"),
        (lambda: k.Linear(("TC", "DC", "SS")).variants((2, 3)), "3 priors for 2"),
    ],
)
def test_a_mistake_in_a_kernel_is_explained(make, message):
    with pytest.raises(rs.EstimationError, match=message):
        make()
