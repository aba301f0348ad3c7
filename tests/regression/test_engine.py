from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

import regsysid as rs
from regsysid.regression.engine import TUNINGS, Block, Layout, tune
from regsysid.regression.moments import Moments
from regsysid.regression.priors import DC, DI, HF, SS, TC, Prior, Ridge
from regsysid.regression.roots import Root


@dataclass(frozen=True)
class AboutALag(Prior):
    """A first-order lag as the mean, and a smooth response for what it misses."""

    gain: float = rs.hyper(-5, 5)
    pole: float = rs.hyper(0.1, 0.99, axis="logit")
    scale: float = rs.hyper(1e-6, 1e3, starts=[0.1])

    def mean(self, n):
        return self.gain * self.pole ** np.arange(n)

    def covariance(self, n):
        return TC(self.scale, 0.8).covariance(n)


@dataclass(frozen=True)
class RankOne(Prior):
    scale: float = rs.hyper(1e-3, 1e3)
    pole: float = rs.hyper(0.1, 0.99, axis="logit")

    def covariance(self, n):
        return self.scale * np.outer(*2 * [self.pole ** np.arange(n)])


PRIORS = [TC(), DC(), SS(), DI(), HF(), Ridge(), TC() + HF(), AboutALag(), RankOne()]
every_prior = pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: prior.name)


def problem(seed=0, rows=60, noise=0.5):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, 20))
    truth = np.r_[2 * 0.7 ** np.arange(12), (-0.5) ** np.arange(8)]
    return matrix, matrix @ truth + noise * rng.normal(size=rows)


def folds_of(matrix, y):
    return [Moments.of(matrix[k::3], y[k::3]) for k in range(3)]


def test_kernels_match_their_formulas():
    j, k = np.indices((7, 7))
    later = np.maximum(j, k)
    for prior, expected in [
        (TC(2, 0.8), 2 * 0.8**later),
        (HF(2, 0.8), 2 * 0.8**later * (-1.0) ** (j - k)),
        (DC(2, 0.8, -0.3), 2 * 0.8 ** ((j + k) / 2) * (-0.3) ** abs(j - k)),
        (SS(2, 0.8), 2 * (0.8 ** (j + k + later) / 2 - 0.8 ** (3 * later) / 6)),
        (DI(2, 0.8), 2 * 0.8**j * (j == k)),
        (Ridge(2) + DI(2, 0.8), 2 * (1 + 0.8**j) * (j == k)),
    ]:
        np.testing.assert_allclose(prior.covariance(7), expected)


@every_prior
@pytest.mark.parametrize("rows", [15, 60])
def test_posterior_matches_the_dense_formulas(prior, rows):
    matrix, y = problem(rows=rows)
    fit = tune(Moments.of(matrix, y), [Block(prior, 12), Block(DI(1.0, 0.5), 8)])
    kernel = block_diag(fit.priors[0].covariance(12), fit.priors[1].covariance(8))
    outer, gap = matrix @ kernel @ matrix.T + np.eye(rows), y - matrix @ fit.mean
    gain = kernel @ matrix.T @ np.linalg.inv(outer)
    variance = gap @ np.linalg.solve(outer, gap) / rows
    factor = fit.factor(hyperparameters=False)
    np.testing.assert_allclose(fit.theta, fit.mean + gain @ gap, atol=1e-6)
    np.testing.assert_allclose(
        factor @ factor.T / fit.noise_variance, kernel - gain @ matrix @ kernel, atol=1e-6
    )
    assert fit.evidence == pytest.approx(-2 * multivariate_normal.logpdf(gap, cov=variance * outer))
    assert fit.dof == pytest.approx(np.trace(matrix @ gain), 1e-5)
    assert fit.loss == pytest.approx(np.sum((y - matrix @ fit.theta) ** 2), 1e-5)


@pytest.mark.parametrize("prior", PRIORS[:-1], ids=lambda prior: prior.name)
def test_precision_is_the_penalty_that_gives_the_estimate(prior):
    moments = Moments.of(*problem())
    fit = tune(moments, [Block(prior, 12), Block(TC(), 8)])
    step = np.linalg.solve(moments.gram + fit.precision(), moments.about(fit.mean).moment)
    np.testing.assert_allclose(fit.mean + step, fit.theta, atol=1e-6)


@every_prior
@pytest.mark.parametrize("tuning", TUNINGS)
def test_gradients_match_differences(prior, tuning):
    layout = Layout([Block(prior, 12, unit=2.0), Block(TC(scale=3.0), 8)])
    moments = layout.project(Moments.of(*problem()))
    folds = [layout.project(fold) for fold in folds_of(*problem())]

    def at(x):
        return TUNINGS[tuning](Root(layout, x), moments, folds)

    x = layout.space.grid()[0] + 0.1
    expected = [(at(x + h).value - at(x - h).value) / 2e-4 for h in 1e-4 * np.eye(len(x))]
    np.testing.assert_allclose(at(x).slope()[0], expected, rtol=1e-3, atol=1e-3)


def test_gcv_and_cv_match_their_definitions():
    matrix, y = problem()
    moments, blocks = Moments.of(matrix, y), [Block(Ridge(0.5), 20)]

    def smoother(part):
        return np.linalg.solve(part.T @ part + 2 * np.eye(20), part.T)

    hat = matrix @ smoother(matrix)
    gcv = 60 * np.sum((y - hat @ y) ** 2) / (60 - np.trace(hat)) ** 2
    assert tune(moments, blocks, "gcv").score == pytest.approx(60 * np.log(gcv))
    held = [np.arange(60) % 3 == k for k in range(3)]
    errors = np.concatenate([y[h] - matrix[h] @ smoother(matrix[~h]) @ y[~h] for h in held])
    found = tune(moments, blocks, "cv", folds=folds_of(matrix, y))
    assert found.score == pytest.approx(60 * np.log(np.mean(errors**2)))


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([1e-4, 0.1, 3.0]), st.sampled_from(list(TUNINGS)))
def test_the_search_is_as_good_as_a_fine_grid(seed, noise, tuning):
    matrix, y = problem(seed, noise=noise)
    moments, folds, layout = Moments.of(matrix, y), folds_of(matrix, y), Layout([Block(TC(), 20)])
    grid = [np.array([scale, decay]) for scale in range(-4, 24, 2) for decay in range(-2, 6)]
    best = tune(moments, layout, tuning, folds=folds, starts=grid, tolerance=np.inf)
    assert tune(moments, layout, tuning, folds=folds).score < best.score + 0.2


def test_the_mean_is_tuned():
    fit = tune(Moments.of(*problem(noise=0.01)), [Block(AboutALag(), 12), Block(DI(), 8)])
    assert (fit.priors[0].gain, fit.priors[0].pole) == pytest.approx((2, 0.7), abs=0.01)


def test_mse_matches_the_slides_and_is_least_at_the_truth():
    matrix, truth = problem()[0], 0.8 ** np.arange(20)
    gram, prior = matrix.T @ matrix, TC(1.0, 0.8).covariance(20)
    penalty = 0.3 * np.linalg.inv(prior)
    inverse = np.linalg.inv(gram + penalty)
    expected = inverse @ (0.3 * gram + penalty @ np.outer(truth, truth) @ penalty) @ inverse
    np.testing.assert_allclose(rs.mse_matrix(gram, prior, truth, 0.3), expected, atol=1e-12)
    least = rs.mse_matrix(gram, np.outer(truth, truth), truth, 0.3)
    assert np.linalg.eigvalsh(expected - least).min() > -1e-12
