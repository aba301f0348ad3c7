"""The two formulas that every built-in kernel is a sum of products of.

``differentiate(x, z)`` gives the matrix K and a function that takes an adjoint A to the gradients
of Σ A∘K: one with respect to each of the formula's numbers, then the one with respect to x.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from regsysid._types import Array

Gradients = Callable[[Array], tuple[Any, ...]]

LEAST_EXPONENT = -48.0
"""Below this a bump is lost in rounding, and would slow the arithmetic with subnormal numbers."""


class Bumps(NamedTuple):
    """Σₜ gainₜ·exp(−Σⱼ rateₜⱼ·(xⱼ − zⱼ)²), for gains (bumps,) and rates (bumps, regressors)."""

    gains: Array
    rates: Array

    def scaled(self, scales: Array) -> "Bumps":
        return self._replace(rates=self.rates * scales**2)

    def diagonal(self, x: Array) -> Array:
        return np.full(len(x), self.gains.sum())

    def differentiate(self, x: Array, z: Array) -> tuple[Array, Gradients]:
        """The gradients are for each ln gain, and for a common factor's logarithm on the rates."""
        (count, width), rates = self.rates.shape, self.rates[:, None]
        # With the squares written out, all the exponents are one matrix product.
        left = np.empty((count, len(x), 2 * width + 1))
        left[..., :width], left[..., width:-1] = -rates, 2 * rates * x
        left[..., -1] = -self.rates @ (x * x).T
        right = np.concatenate([z * z, z, np.ones((len(z), 1))], axis=1)
        bumps = left.reshape(-1, 2 * width + 1) @ right.T
        np.exp(np.maximum(bumps, LEAST_EXPONENT, out=bumps), out=bumps)
        bumps = bumps.reshape(count, len(x), len(z))

        def gradients(adjoint: Array) -> tuple[Any, ...]:
            sums = self.gains[:, None, None] * ((bumps * adjoint) @ right)
            pulls = rates * (sums[..., width:-1] - x * sums[..., -1:])
            return sums[..., -1].sum(axis=1), np.vdot(left, sums), 2 * pulls.sum(axis=0)

        return np.dot(self.gains, bumps.reshape(count, -1)).reshape(len(x), len(z)), gradients


class Separate(Bumps):
    """Bumps with diagonal rates, one for each regressor, which take less arithmetic."""

    def differentiate(self, x: Array, z: Array) -> tuple[Array, Gradients]:
        rates, own = self.rates.diagonal()[:, None, None], x.T[..., None]
        left = -rates * np.concatenate([np.ones_like(own), -2 * own, own * own], axis=2)
        right = np.stack([z.T * z.T, z.T, np.ones_like(z.T)], axis=1)
        bumps = left @ right
        if 4 * rates.max() * max(np.abs(x).max(), np.abs(z).max()) ** 2 > -10 * LEAST_EXPONENT:
            np.maximum(bumps, LEAST_EXPONENT, out=bumps)
        np.exp(bumps, out=bumps)

        def gradients(adjoint: Array) -> tuple[Any, ...]:
            sums = np.array([(b * adjoint) @ r.T for b, r in zip(bumps, right, strict=True)])
            sums *= self.gains[:, None, None]
            pulls = 2 * rates[:, 0] * (sums[..., 1] - x.T * sums[..., 2])
            return sums[..., 2].sum(axis=1), np.vdot(left, sums), pulls.T

        return np.dot(self.gains, bumps.reshape(len(bumps), -1)).reshape(len(x), -1), gradients


class Power(NamedTuple):
    """gain·(offset + xᵀ·metric·z)^degree, for a symmetric metric (regressors, regressors)."""

    gain: float
    offset: float
    metric: Array
    degree: int

    def scaled(self, scales: Array) -> "Power":
        return self._replace(metric=self.metric * np.outer(scales, scales))

    def diagonal(self, x: Array) -> Array:
        return self.gain * (self.offset + np.sum(x @ self.metric * x, axis=1)) ** self.degree

    def differentiate(self, x: Array, z: Array) -> tuple[Array, Gradients]:
        """The gradients are for ln gain, the offset and the metric."""
        base = x @ self.metric @ z.T
        base += self.offset
        lower: Array | float = self.gain
        for _ in range(self.degree - 1):
            lower = lower * base

        def gradients(adjoint: Array) -> tuple[Any, ...]:
            inner = adjoint * lower
            pulls = self.degree * (inner @ z)
            return np.vdot(inner, base), self.degree * inner.sum(), x.T @ pulls, pulls @ self.metric

        return lower * base, gradients


Factor = Bumps | Power
Terms = list[tuple[Factor, ...]]
"""A kernel as a sum over the list, of the product over each tuple."""
