"""The two formulas that every built-in kernel is a sum of products of.

``differentiate(x, z)`` gives the matrix K and a *pull*: a function that takes an adjoint A to two
gradients of Σ A∘K. The first is a list, for the formula's numbers. It holds for a symmetric A with
z = x, and adds over blocks of A's rows. The second is with respect to x alone.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np

from regsysid._types import Array

Pull = Callable[[Array], tuple[list[Any], Array]]
Differentiated = tuple[Array, Pull]

LEAST_EXPONENT = -48.0
"""Below this a bump is lost in rounding, and would slow the arithmetic with subnormal numbers."""


class Gradient(NamedTuple):
    """With respect to a factor's numbers.

    Attributes:
        gains: For the logarithm of each.
        shape: For the logarithm of each regressor's rates, or for the entries of the metric.
    """

    gains: Array
    shape: Array


class Bumps(NamedTuple):
    """Σₜ gainₜ·exp(−Σⱼ rateₜⱼ·(xⱼ − zⱼ)²), for gains (bumps,) and rates (bumps, regressors)."""

    gains: Array
    rates: Array

    def scaled(self, scales: Array) -> "Bumps":
        return self._replace(rates=self.rates * scales**2)

    def diagonal(self, x: Array) -> Array:
        return np.full(len(x), self.gains.sum())

    def differentiate(self, x: Array, z: Array) -> Differentiated:
        (count, width), rates = self.rates.shape, self.rates[:, None]
        # With the squares written out, all the exponents are one matrix product.
        left = np.empty((count, len(x), 2 * width + 1))
        left[..., :width], left[..., width:-1] = -rates, 2 * rates * x
        left[..., -1] = -self.rates @ (x * x).T
        right = np.concatenate([z * z, z, np.ones((len(z), 1))], axis=1)
        bumps = left.reshape(-1, 2 * width + 1) @ right.T
        np.exp(np.maximum(bumps, LEAST_EXPONENT, out=bumps), out=bumps)
        bumps = bumps.reshape(count, len(x), len(z))

        def pull(adjoint: Array) -> tuple[list[Gradient], Array]:
            sums = self.gains[:, None, None] * ((bumps * adjoint) @ right[:, width:])
            slopes = 2 * (rates * (sums[..., :-1] - x * sums[..., -1:])).sum(axis=0)
            return _pulled(sums[..., -1], slopes, x)

        return np.dot(self.gains, bumps.reshape(count, -1)).reshape(len(x), len(z)), pull


class Separate(Bumps):
    """Bumps with diagonal rates, one for each regressor, which take less arithmetic."""

    def differentiate(self, x: Array, z: Array) -> Differentiated:
        rates, own = self.rates.diagonal()[:, None, None], x.T[..., None]
        left = -rates * np.concatenate([np.ones_like(own), -2 * own, own * own], axis=2)
        right = np.stack([z.T * z.T, z.T, np.ones_like(z.T)], axis=1)
        bumps = left @ right
        if 4 * rates.max() * max(np.abs(x).max(), np.abs(z).max()) ** 2 > -10 * LEAST_EXPONENT:
            np.maximum(bumps, LEAST_EXPONENT, out=bumps)
        np.exp(bumps, out=bumps)

        def pull(adjoint: Array) -> tuple[list[Gradient], Array]:
            sums = np.array([(b * adjoint) @ r[1:].T for b, r in zip(bumps, right, strict=True)])
            sums *= self.gains[:, None, None]
            slopes = 2 * rates[:, 0] * (sums[..., 0] - x.T * sums[..., 1])
            return _pulled(sums[..., 1], slopes.T, x)

        return np.dot(self.gains, bumps.reshape(len(bumps), -1)).reshape(len(x), -1), pull


def _pulled(by_gain: Array, slopes: Array, x: Array) -> tuple[list[Gradient], Array]:
    """A rate scales the square of a regressor, in x and in z alike."""
    return [Gradient(by_gain.sum(axis=1), np.einsum("ij,ij->j", slopes, x))], slopes


class Powers(NamedTuple):
    """Σₖ gainₖ·(xᵀ·metric·z)ᵏ, from k = 0, for a symmetric metric (regressors, regressors)."""

    gains: Array
    metric: Array

    def scaled(self, scales: Array) -> "Powers":
        return self._replace(metric=self.metric * np.outer(scales, scales))

    def diagonal(self, x: Array) -> Array:
        return self._at(np.sum(x @ self.metric * x, axis=1))

    def differentiate(self, x: Array, z: Array) -> Differentiated:
        products = x @ self.metric @ z.T

        def pull(adjoint: Array) -> tuple[list[Gradient], Array]:
            sums, pulls = np.zeros(len(self.gains)), np.zeros(x.shape)
            sums[0] = self.gains[0] and adjoint.sum()
            for k, gain in enumerate(self.gains[1:], start=1):
                adjoint = adjoint * products if k > 1 else adjoint
                if gain:
                    sums[k] = np.vdot(adjoint, products)
                    pulls += k * gain * (adjoint @ z)
            return [Gradient(self.gains * sums, x.T @ pulls)], pulls @ self.metric

        return self._at(products), pull

    def _at(self, products: Array) -> Array:
        values = np.full_like(products, self.gains[-1])
        for gain in self.gains[-2::-1]:
            values *= products
            if gain:
                values += gain
        return values


Factor = Bumps | Powers
Terms = list[tuple[Factor, ...]]
"""A kernel as a sum over the list, of the product over each tuple."""


def differentiated(terms: Terms, x: Array, z: Array) -> Differentiated:
    """A kernel's matrix, and a pull that lists the ``Gradient`` of each factor."""
    return summed(multiplied(factor.differentiate(x, z) for factor in term) for term in terms)


def summed(parts: Iterable[Differentiated]) -> Differentiated:
    """The sum of some matrices, and its pull."""
    matrices, pulls = zip(*parts, strict=True)
    return reduce(add, matrices), lambda adjoint: _joined(pull(adjoint) for pull in pulls)


def multiplied(parts: Iterable[Differentiated]) -> Differentiated:
    """The product of some matrices, entry by entry, and its pull."""
    matrices, pulls = zip(*parts, strict=True)

    def pull(adjoint: Array) -> tuple[list[Any], Array]:
        others = (matrices[:k] + matrices[k + 1 :] for k in range(len(matrices)))
        pairs = zip(pulls, others, strict=True)
        return _joined(own(math.prod(rest, start=adjoint)) for own, rest in pairs)

    return reduce(mul, matrices), pull if len(pulls) > 1 else pulls[0]


def _joined(gradients: Iterable[tuple[list[Any], Array]]) -> tuple[list[Any], Array]:
    numbers, slopes = zip(*gradients, strict=True)
    return reduce(add, numbers), reduce(add, slopes)
