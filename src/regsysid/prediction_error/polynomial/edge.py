"""Carrying a search on to its end, also where a polynomial's roots meet the unit circle."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regsysid._types import Array
from regsysid.dynamics.schur_cohn import reflections, roots_within
from regsysid.dynamics.stability import from_reflections
from regsysid.prediction_error.driver import NormalEquations, Quadratic, Solution, gauss_newton
from regsysid.prediction_error.polynomial.errors import PolynomialErrors

_NEAR_EDGE = 1 - 1e-5
_LARGEST = 1 - 1e-13
"""Of the reflection coefficients."""


def is_at_edge(errors: PolynomialErrors, theta: Array) -> bool:
    """Whether the predictor has a pole on the unit circle, or as good as on it."""
    return not all(roots_within(theta[at], _NEAR_EDGE) for at in errors.denominators)


def finish(
    errors: PolynomialErrors, found: Solution, iterations: int = 200, tolerance: float = 1e-3
) -> Solution:
    """Carry a search on to this many steps in all, along the edge if it gets there."""
    if not (found.converged and found.gain <= tolerance * found.loss / errors.rows):
        left = max(iterations - found.iterations, 0)
        found = gauss_newton(
            errors, found.theta, penalty=found.penalty, iterations=left, tolerance=tolerance
        ).after(found)
    if found.iterations < iterations and is_at_edge(errors, found.theta):
        return slide(errors, found, errors.denominators, min(iterations - found.iterations, 50))
    return found


def slide(
    errors: PolynomialErrors, stuck: Solution, denominators: Sequence[slice], iterations: int
) -> Solution:
    """Carry on a search that the edge of stability has stopped.

    In reflection coefficients the edge is a box, along which the driver can move the other
    parameters to their best values.

    Args:
        denominators: Where θ holds each polynomial that must be stable, less its leading one.
    """
    start, high = stuck.theta.copy(), np.full(len(stuck.theta), np.inf)
    for at in denominators:
        start[at], high[at] = reflections(stuck.theta[at], 1.0, 0)[:, 0], _LARGEST
    reflected = _Reflected(errors, denominators, stuck.penalty)
    if not math.isfinite(reflected.loss(np.clip(start, -high, high))):
        return stuck
    found = gauss_newton(reflected, start, bounds=(-high, high), iterations=iterations)
    theta = reflected.coefficients(found.theta)[0]
    there = gauss_newton(errors, theta, penalty=stuck.penalty, iterations=0)
    return replace(there, converged=found.converged).after(found).after(stuck)


class _Reflected:
    """A structure and its penalty, with some polynomials given by reflection coefficients."""

    def __init__(
        self, errors: PolynomialErrors, denominators: Sequence[slice], penalty: Quadratic | None
    ) -> None:
        self.errors, self.denominators, self.penalty = errors, denominators, penalty

    def coefficients(self, reflected: Array) -> tuple[Array, Array]:
        """θ and its derivative."""
        theta, slopes = reflected.copy(), np.eye(len(reflected))
        for at in self.denominators:
            theta[at], slopes[at, at] = from_reflections(reflected[at])
        return theta, slopes

    def loss(self, theta: Array) -> float:
        self._theta, self._slopes = self.coefficients(theta)
        return self.errors.loss(self._theta) + (self.penalty.at(self._theta) if self.penalty else 0)

    def linearize(self, theta: Array) -> NormalEquations:
        normal, slopes = self.errors.linearize(self._theta), self._slopes
        if self.penalty:
            normal = self.penalty.added_to(normal, self._theta)
        return NormalEquations(slopes.T @ normal.gram @ slopes, normal.moment @ slopes, normal.rows)
