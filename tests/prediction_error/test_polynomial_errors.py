"""The compiled predictor, its Jacobian and its barrier, against plain formulas."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polynomial_systems import KINDS, ONE, random_polynomial, random_system
from scipy.linalg import toeplitz
from scipy.signal import lfilter, sosfilt

import regsysid as rs
from regsysid.dynamics.stability import is_stable
from regsysid.estimators.preparation import prepare
from regsysid.prediction_error.driver import gauss_newton
from regsysid.prediction_error.focus import band_filter, noise_filter
from regsysid.prediction_error.polynomial import errors as module
from regsysid.prediction_error.polynomial.barrier import barrier
from regsysid.prediction_error.polynomial.errors import PolynomialErrors
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import Orders

seeds = st.integers(0, 10_000)


def case(kind, seed, samples=120, experiments=1, offset=True, missing=False):
    rng = np.random.default_rng(seed)
    system = random_system(rng, kind, 3, inputs=2)
    runs = [system.record(rng, samples) for _ in range(experiments)]
    record = prepare(rs.Data(u=[r.u for r in runs], y=[r.y for r in runs]), offset, "keep")
    if missing:
        record = replace(record, weight=(rng.random(record.y.shape) > 0.1) * 1.0)
    return system, record, Orders.of(**system.orders)


@pytest.mark.parametrize("kind", KINDS)
def test_errors_from_rest_are_those_of_lfilter(kind):
    system, record, orders = case(kind, 0, samples=10_000, offset=False)
    errors = PolynomialErrors(record, orders, rest="unknown")
    errors.loss(system.theta)
    expected = system.errors(rs.Data(u=record.u, y=record.y))
    np.testing.assert_allclose(errors.errors(), expected, atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rest", [None, "first", "unknown"])
@pytest.mark.parametrize("variant", [{}, {"experiments": 2}, {"missing": True}])
def test_the_gradient_is_that_of_the_loss(kind, rest, variant):
    system, record, orders = case(kind, 1, **variant)
    errors = PolynomialErrors(record, orders, rest=rest)
    theta = np.append(system.theta, np.linspace(-0.3, 0.5, errors.size - orders.count))
    steps = 1e-6 * np.eye(errors.size)
    expected = np.array([errors.loss(theta - s) - errors.loss(theta + s) for s in steps]) / 4e-6
    errors.loss(theta)
    np.testing.assert_allclose(errors.linearize(theta).moment, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [{}, {"rest": "unknown"}, {"skip": 130}, {"bridge": False}, {"band": band_filter((0, 1), 1)}],
)
@pytest.mark.parametrize("missing", [False, True])
def test_sums_over_blocks_are_those_of_the_whole(kind, options, missing, monkeypatch):
    system, record, orders = case(kind, 3, samples=1000, missing=missing)
    orders = replace(orders, nk=(1, 70))
    if "band" in options:
        orders, system = replace(orders, nc=0, nd=0), replace(system, c=ONE, d=ONE)
    whole = PolynomialErrors(record, orders, **options)
    monkeypatch.setattr(module, "blocks", lambda *_, **__: range(17))
    pieces = PolynomialErrors(record, orders, **options)
    theta = np.append(system.theta, np.linspace(-0.3, 0.5, whole.size - orders.count))
    assert pieces.loss(theta) == pytest.approx(whole.loss(theta), rel=1e-12)
    for found, expected in zip(pieces.linearize(theta), whole.linearize(theta), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize("rest", [None, "unknown"])
def test_a_pole_that_rounds_to_one_leaves_the_balance_finite(rest):
    _, record, orders = case("oe", 0)
    errors = PolynomialErrors(record, orders, rest=rest)
    found = gauss_newton(errors, np.full(errors.size, 0.1), iterations=0)
    found.theta[orders.places["f"][0]] = -1, 0, 0
    weight, gains, constant = PolynomialFit(errors, found).balance
    assert np.isfinite([*gains, constant]).all()
    assert abs(weight / gains[0]) < 1e-12


def test_gaps_give_the_gaussian_likelihood_of_the_measured_samples():
    system, record, orders = case("bj", 2, offset=False, missing=True)
    errors, seen = PolynomialErrors(record, orders, rest="unknown"), record.weight[:, 0] > 0
    root = np.tril(toeplitz(lfilter(system.c, system.d, np.eye(len(record))[0])))[seen]
    noise, covariance = (record.y[:, 0] - system.free_run(record.u))[seen], root @ root.T
    determinant = np.exp(np.linalg.slogdet(covariance)[1] / seen.sum())
    expected = noise @ np.linalg.solve(covariance, noise) * determinant
    assert errors.loss(system.theta) / errors.stretch(system.theta) == pytest.approx(expected)


@given(seeds, st.integers(1, 7))
def test_the_barrier_is_its_sum_over_the_roots(seed, order):
    p = random_polynomial(np.random.default_rng(seed), order, 0.99)

    def plain(roots):
        return -2 * np.log(1 - np.outer(roots, roots)).sum() - 6 * np.log(1 - roots).sum()

    expected = (plain(np.roots(p)) - plain(0.9 * np.roots(p))).real
    shapes = np.array([[0, order, 1.0, 0.9, 2.0, 3.0]])
    assert barrier(p[1:], shapes, order, 0.0, np.empty((0, 0))) == pytest.approx(expected)


@given(seeds, st.integers(1, 7))
def test_stability_is_that_of_the_roots(seed, order):
    p = random_polynomial(np.random.default_rng(seed), order, 1.2)
    assert is_stable(p) == (abs(np.roots(p)).max() < 1)
    assert is_stable(p, 0.8) == (abs(np.roots(p)).max() < 0.8)


def test_the_band_filter_starts_anew_in_each_experiment():
    band, x = band_filter((0.4, 1.0), 1.0), np.random.default_rng(0).normal(size=100)
    sections = [np.concatenate(section) for section in band.sections]
    expected = np.r_[sosfilt(sections, x[:40]), sosfilt(sections, x[40:])]
    np.testing.assert_allclose(band(x, np.array([0, 40, 100])), expected, atol=1e-12)
    assert band.power(2000) == pytest.approx(0.6 / np.pi, rel=0.05)


def test_the_colour_of_errors_is_found():
    errors = lfilter([2], [1, -1.2, 0.5], np.random.default_rng(0).normal(size=20_000))
    ((numerator, denominator),) = noise_filter(errors, np.array([0, len(errors)])).sections
    np.testing.assert_allclose([numerator[0], *denominator], [2, 1, -1.2, 0.5], atol=0.03)
