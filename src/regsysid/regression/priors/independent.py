"""The priors that are diagonal in fixed coordinates, which makes them quick to tune."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numba import njit

from regsysid._types import Array
from regsysid.regression.priors.base import Prior, usual_decay, usual_scale


@dataclass(frozen=True)
class Independent(Prior):
    """T·diag(w)·Tᵀ for a fixed, upper triangular T, and w = c·λᵖ·(1 − λ)^q."""

    scale: float = usual_scale()

    @abstractmethod
    def powers(self, n: int) -> tuple[Array, Array]:
        """p and q, each (n,)."""

    def expand(self, x: Array) -> Array:
        """T·x, for a matrix x."""
        return x

    def project(self, x: Array) -> None:
        """Overwrite a matrix x with Tᵀ·x."""

    def log_variances(self, n: int) -> Array:
        """ln w."""
        (p, q), decay = self.powers(n), getattr(self, "decay", 0.5)
        return math.log(self.scale) + math.log(decay) * p + math.log1p(-decay) * q

    def covariance(self, n: int) -> Array:
        return self._spread(np.exp(self.log_variances(n)))

    def derivatives(self, n: int) -> dict[str, Array]:
        (p, q), w = self.powers(n), np.exp(self.log_variances(n))
        by_decay = p - (p + q) * getattr(self, "decay", 0.5)
        return {"scale": self._spread(w), "decay": self._spread(w * by_decay)}

    def _spread(self, diagonal: Array) -> Array:
        return self.expand(self.expand(np.diag(diagonal)).T)


@dataclass(frozen=True)
class Ridge(Independent):
    """c·I, with c the scale: small coefficients, and nothing more."""

    def powers(self, n: int) -> tuple[Array, Array]:
        return np.zeros(n), np.zeros(n)


@dataclass(frozen=True)
class DI(Independent):
    """c·λʲ on the diagonal, with λ the decay: a response that dies out, and may be rough."""

    decay: float = usual_decay()

    def powers(self, n: int) -> tuple[Array, Array]:
        return np.arange(float(n)), np.zeros(n)


@dataclass(frozen=True)
class TC(DI):
    """c·λ^max(j,k), tuned/correlated: a smooth response that dies out.

    The differences θₖ − θₖ₊₁ are independent, so T is the upper triangle of ones.
    """

    def powers(self, n: int) -> tuple[Array, Array]:
        return np.arange(float(n)), np.where(np.arange(n) < n - 1, 1.0, 0.0)

    def expand(self, x: Array) -> Array:
        return x[::-1].cumsum(axis=0)[::-1]

    def project(self, x: Array) -> None:
        _accumulate(x)


@dataclass(frozen=True)
class HF(TC):
    """(−1)^(j−k)·c·λ^max(j,k), high-frequency: a response that alternates as it dies out."""

    def expand(self, x: Array) -> Array:
        x = super().expand(x)
        x[1::2] *= -1
        return x

    def project(self, x: Array) -> None:
        x[1::2] *= -1
        super().project(x)


@njit(cache=True, nogil=True)
def _accumulate(x: Array) -> None:
    """Running sums down the columns, in place. NumPy's take five times as long."""
    for i in range(1, len(x)):
        for j in range(x.shape[1]):
            x[i, j] += x[i - 1, j]
