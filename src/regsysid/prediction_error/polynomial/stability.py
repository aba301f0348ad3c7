"""Keeping polynomials stable: at the start of a search, and where it meets the unit circle."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regsysid._types import Array, Inexact
from regsysid.dynamics.reflections import from_reflections
from regsysid.prediction_error.driver import (
    NormalEquations,
    Quadratic,
    Solution,
    Structure,
    gauss_newton,
)
from regsysid.prediction_error.filters import is_stable, reflections

_START_RADIUS = 1 - 1e-4
_EDGE = 1 - 1e-13


def stabilized(p: Array) -> Array:
    """A monic polynomial, with any roots outside the unit circle mirrored into it."""
    return p if is_stable(p) else from_roots(np.roots(p))


def from_roots(roots: Inexact) -> Array:
    """The stable, monic polynomial with these roots, or with their mirror images."""
    p = np.zeros(len(roots) + 1, complex)
    p[0] = 1
    for root in roots.tolist():
        if (radius := abs(root)) > _START_RADIUS:
            root *= min(1 / radius, _START_RADIUS) / radius
        p[1:] -= root * p[:-1]
    real = p.real.copy()
    while not is_stable(real):  # Rounding scatters roots that crowd together.
        real *= 0.99 ** np.arange(len(real))
    return real


def slide(
    structure: Structure, stuck: Solution, denominators: Sequence[slice], iterations: int = 50
) -> Solution:
    """Carry on a search that the edge of stability has stopped.

    A polynomial is stable just when its reflection coefficients lie between −1 and 1. In those
    the edge is a box, along which the driver can move the other parameters to their best values.

    Args:
        denominators: Where θ holds each polynomial that must be stable, less its leading one.
    """
    start, high = stuck.theta.copy(), np.full(len(stuck.theta), np.inf)
    for at in denominators:
        start[at], high[at] = reflections(stuck.theta[at], 1.0)[:, 0], _EDGE
    start = np.clip(start, -high, high)
    reflected = _Reflected(structure, denominators, stuck.penalty)
    if not math.isfinite(reflected.loss(start)):
        return stuck
    found = gauss_newton(reflected, start, bounds=(-high, high), iterations=iterations)
    theta = reflected.coefficients(found.theta)[0]
    there = gauss_newton(structure, theta, penalty=stuck.penalty, iterations=0)
    taken = stuck.iterations + found.iterations
    return replace(there, converged=found.converged, iterations=taken)


class _Reflected:
    """A structure and its penalty, with some polynomials given by reflection coefficients."""

    def __init__(
        self, structure: Structure, denominators: Sequence[slice], penalty: Quadratic | None
    ) -> None:
        self.structure, self.denominators, self.penalty = structure, denominators, penalty

    def coefficients(self, reflected: Array) -> tuple[Array, Array]:
        """θ and its derivative."""
        theta, slopes = reflected.copy(), np.eye(len(reflected))
        for at in self.denominators:
            theta[at], slopes[at, at] = from_reflections(reflected[at])
        return theta, slopes

    def loss(self, theta: Array) -> float:
        self._theta, self._slopes = self.coefficients(theta)
        return self.structure.loss(self._theta) + (
            self.penalty.at(self._theta) if self.penalty else 0
        )

    def linearize(self, theta: Array) -> NormalEquations:
        normal, slopes = self.structure.linearize(self._theta), self._slopes
        if self.penalty:
            normal = self.penalty.added_to(normal, self._theta)
        return NormalEquations(slopes.T @ normal.gram @ slopes, normal.moment @ slopes, normal.rows)
