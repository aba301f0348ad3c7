"""A function as a kernel expansion over centres Z, with its posterior uncertainty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpstrf, dtrtri

from regsysid._errors import EstimationError
from regsysid._storable import storable
from regsysid._types import Array
from regsysid.regression.gram import gram, in_blocks
from regsysid.regression.kernels import Kernel

_ROUNDING = 1e-13
"""The share of the largest prior variance below which what is left of a point is rounding."""


@storable
@dataclass(frozen=True, eq=False)
class Basis:
    """Features φ(x) = k(x, Z)·W with WWᵀ = k(Z, Z)⁻¹, so that the prior on their weights is white.

    Attributes:
        kernel: With every hyperparameter set.
        centres: Z, (rank, regressors).
        whitening: W, upper triangular, (rank, rank).
    """

    kernel: Kernel
    centres: Array
    whitening: Array

    @classmethod
    def spanning(
        cls, kernel: Kernel, points: Array, tolerance: float = 0.0, rank: int | None = None
    ) -> "Basis":
        """Choose centres among the points, each time the one that the others explain least.

        This pivoted Cholesky factorization stops at ``rank``, or when no point has more than
        ``tolerance`` of prior variance left. By default it is exact but for rounding.
        """
        matrix = gram(kernel, points, points)
        largest = matrix.diagonal().max()
        if not 0 < largest < np.inf:
            raise EstimationError(f"The kernel's largest k(x, x) is {largest}. Check its formula.")
        least = min(max(tolerance, _ROUNDING * largest), largest / 2)
        factor, pivots, found, _ = dpstrf(matrix.T, tol=least, overwrite_a=True)
        kept = min(found, rank or found)
        return cls(kernel, points[pivots[:kept] - 1], np.triu(dtrtri(factor[:kept, :kept])[0]))

    def __len__(self) -> int:
        return len(self.centres)

    def features(self, x: Array) -> Array:
        """φ(x), (rows, rank)."""
        return self.whitened(gram(self.kernel, x, self.centres))

    def whitened(self, values: Array) -> Array:
        """φ(x) from k(x, Z), which may be overwritten."""
        return dtrmm(1.0, self.whitening.T, values.T, lower=True, overwrite_b=True).T


@storable
@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = φ(x)·w, plus a remainder of mean zero and variance scale·(k(x, x) − ‖φ(x)‖²).

    Attributes:
        basis: The features φ.
        weights: The posterior mean of w, (rank,). Its prior is N(0, scale·I).
        factor: F, where FFᵀ is the posterior covariance of w, (rank, any).
        scale: The prior covariance of f over the kernel.
    """

    basis: Basis
    weights: Array
    factor: Array
    scale: float = 1.0

    @cached_property
    def coefficients(self) -> Array:
        """The c in f(x) = Σ cₘ·k(x, zₘ), (rank,)."""
        return self.basis.whitening @ self.weights

    def __call__(self, x: Array) -> Array:
        """The posterior mean, (rows,)."""
        parts = in_blocks(self.basis.kernel, x, self.basis.centres)
        return np.concatenate([values @ self.coefficients for _, values, _ in parts])

    def tangent(self, x: Array) -> tuple[Array, Array]:
        """∂f/∂w, which is φ(x), and ∂f/∂x, (rows, regressors)."""
        values, slopes = np.empty((len(x), len(self.basis))), np.empty(x.shape)
        for rows, own, pull in in_blocks(self.basis.kernel, x, self.basis.centres):
            values[rows], slopes[rows] = own, pull(np.tile(self.coefficients, (len(own), 1)))[1]
        return self.basis.whitened(values), slopes

    def spread(self, x: Array, features: Array | None = None) -> tuple[Array, Array]:
        """φ(x)·F, which ties the errors at different x, and the variance of the remainder."""
        features = self.basis.features(x) if features is None else features
        left = self.basis.kernel.diagonal(x) - np.einsum("ij,ij->i", features, features)
        return features @ self.factor, self.scale * np.maximum(left, 0)

    def covariance(self, x: Array, mixes: Array) -> Array:
        """The posterior covariance of mixes·f(x), for mixes (·, rows)."""
        features = mixes @ self.basis.features(x)
        prior, tied = mixes @ self.basis.kernel(x, x) @ mixes.T, features @ self.factor
        return tied @ tied.T + self.scale * (prior - features @ features.T)
