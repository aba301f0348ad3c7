"""Gaussian priors on an impulse response θ₀, θ₁, …: θ ~ N(mean, σ²·covariance).

σ² is the variance of the noise, and covariances refer to signals scaled to unit variance, so a
prior means the same in any units. The kernels are those of Chen, Ohlsson and Ljung (2012).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.regression.hyperparameters import check_fixed, hyper

__all__ = ["DC", "DI", "HF", "SS", "TC", "Prior", "Ridge", "Sum"]


@dataclass(frozen=True)
class Prior(ABC):
    """The base of every prior: a frozen dataclass whose fields are declared with ``hyper``."""

    def __post_init__(self) -> None:
        check_fixed(self)

    @abstractmethod
    def covariance(self, n: int) -> Array:
        """The covariance of n coefficients over the noise variance, (n, n). It may be singular."""

    def mean(self, n: int) -> Array | None:
        """The mean of n coefficients in the user's units, (n,), or None for zero."""
        return None

    def derivatives(self, n: int) -> dict[str, Array]:
        """∂covariance/∂x by name, for x on each hyperparameter's axis.

        Any that are left out are taken by differences.
        """
        return {}

    @property
    def name(self) -> str:
        """What reports call it."""
        return type(self).__name__

    def __add__(self, other: "Prior") -> "Sum":
        if not isinstance(other, Prior):
            return NotImplemented
        return Sum(tuple(term for p in (self, other) for term in getattr(p, "terms", (p,))))


@dataclass(frozen=True)
class Independent(Prior):
    """A prior whose covariance is T·diag(w)·Tᵀ for a fixed T, which makes it quick to tune."""

    @abstractmethod
    def log_variances(self, n: int) -> Array:
        """The logarithm of w, (n,)."""

    @abstractmethod
    def log_slopes(self, n: int) -> dict[str, Array]:
        """∂(ln w)/∂x by name."""

    def expand(self, x: Array) -> Array:
        """T·x, for a matrix x."""
        return x

    def project(self, x: Array) -> Array:
        """Tᵀ·x, for a matrix x."""
        return x

    def covariance(self, n: int) -> Array:
        return self._spread(np.exp(self.log_variances(n)))

    def derivatives(self, n: int) -> dict[str, Array]:
        variances = np.exp(self.log_variances(n))
        return {name: self._spread(variances * s) for name, s in self.log_slopes(n).items()}

    def _spread(self, diagonal: Array) -> Array:
        return self.expand(self.expand(np.diag(diagonal)).T)


def _scale() -> Any:
    return hyper(1e-9, 1e15, starts=(1.0, 100.0))


def _decay() -> Any:
    return hyper(0.02, 0.9999, axis="logit", starts=(0.87, 0.6, 0.97), spread=0.8)


@dataclass(frozen=True)
class Ridge(Independent):
    """c·I, with c the scale: small coefficients, and nothing more."""

    scale: float = _scale()

    def log_variances(self, n: int) -> Array:
        return np.full(n, math.log(self.scale))

    def log_slopes(self, n: int) -> dict[str, Array]:
        return {"scale": np.ones(n)}


@dataclass(frozen=True)
class DI(Independent):
    """c·λʲ on the diagonal, with λ the decay: a response that dies out, and may be rough."""

    scale: float = _scale()
    decay: float = _decay()

    def log_variances(self, n: int) -> Array:
        return math.log(self.scale) + math.log(self.decay) * np.arange(float(n))

    def log_slopes(self, n: int) -> dict[str, Array]:
        return {"scale": np.ones(n), "decay": (1 - self.decay) * np.arange(n, dtype=float)}


@dataclass(frozen=True)
class TC(DI):
    """c·λ^max(j,k), tuned/correlated: a smooth response that dies out.

    The differences θₖ − θₖ₊₁ are independent, so T is the upper triangle of ones.
    """

    def log_variances(self, n: int) -> Array:
        logs = super().log_variances(n)
        logs[:-1] += math.log1p(-self.decay)
        return logs

    def log_slopes(self, n: int) -> dict[str, Array]:
        slopes = super().log_slopes(n)
        slopes["decay"][:-1] -= self.decay
        return slopes

    def expand(self, x: Array) -> Array:
        return x[::-1].cumsum(axis=0)[::-1]

    def project(self, x: Array) -> Array:
        return x.cumsum(axis=0)


@dataclass(frozen=True)
class HF(TC):
    """(−1)^(j−k)·c·λ^max(j,k), high-frequency: a response that alternates as it dies out."""

    def expand(self, x: Array) -> Array:
        return _alternating(super().expand(x))

    def project(self, x: Array) -> Array:
        return super().project(_alternating(x))


@dataclass(frozen=True)
class DC(Prior):
    """c·λ^((j+k)/2)·ρ^|j−k|, diagonal/correlated: TC with a correlation ρ of its own."""

    scale: float = _scale()
    decay: float = _decay()
    correlation: float = hyper(-0.999, 0.9999, axis="atanh", starts=(0.9, 0.2))

    def covariance(self, n: int) -> Array:
        return self._banded(self.correlation ** np.arange(n, dtype=float))

    def derivatives(self, n: int) -> dict[str, Array]:
        lags, covariance, rho = np.arange(n), self.covariance(n), self.correlation
        return {
            "scale": covariance,
            "decay": covariance * ((1 - self.decay) / 2 * np.add.outer(lags, lags)),
            "correlation": self._banded((1 - rho**2) * lags * rho ** np.maximum(lags - 1, 0)),
        }

    def _banded(self, bands: Array) -> Array:
        lags = np.arange(len(bands))
        size = math.sqrt(self.scale) * self.decay ** (lags / 2)
        return np.outer(size, size) * bands[np.abs(lags - lags[:, None])]


@dataclass(frozen=True)
class SS(Prior):
    """c·(λ^(j+k+m)/2 − λ^(3m)/6) for m = max(j, k), the stable spline: smoother than TC."""

    scale: float = _scale()
    decay: float = hyper(0.3, 0.99997, axis="logit", starts=(0.955, 0.85, 0.99), spread=0.8)

    def covariance(self, n: int) -> Array:
        return self._combined(self.decay ** np.arange(3 * n, dtype=float))

    def derivatives(self, n: int) -> dict[str, Array]:
        powers = np.arange(3 * n)
        slopes = (1 - self.decay) * powers * self.decay**powers
        return {"scale": self.covariance(n), "decay": self._combined(slopes)}

    def _combined(self, powers: Array) -> Array:
        lags = np.arange(len(powers) // 3)
        later = np.maximum.outer(lags, lags)
        return self.scale * (powers[np.add.outer(lags, lags) + later] / 2 - powers[3 * later] / 6)


@dataclass(frozen=True)
class Sum(Prior):
    """The sum of independent responses, each under its own prior. Write it as ``TC() + HF()``."""

    terms: tuple[Prior, ...]

    def covariance(self, n: int) -> Array:
        return reduce(add, (term.covariance(n) for term in self.terms))

    def mean(self, n: int) -> Array | None:
        means = [mean for term in self.terms if (mean := term.mean(n)) is not None]
        return reduce(add, means) if means else None

    def derivatives(self, n: int) -> dict[str, Array]:
        return {
            f"{index}.{name}": derivative
            for index, term in enumerate(self.terms)
            for name, derivative in term.derivatives(n).items()
        }

    @property
    def name(self) -> str:
        return "+".join(term.name for term in self.terms)


_NAMED = {kind.__name__.upper(): kind for kind in (TC, DC, SS, DI, HF, Ridge)}


def as_prior(given: Any) -> Prior:
    """A prior from itself, its class, its name, or names joined by "+"."""
    if isinstance(given, type) and issubclass(given, Prior):
        given = given()
    if isinstance(given, Prior):
        return given
    names = given.upper().replace(" ", "").split("+") if isinstance(given, str) else [""]
    if not all(name in _NAMED for name in names):
        raise EstimationError(
            f"prior={given!r} is not known. Use 'TC', 'DC', 'SS', 'DI', 'HF', 'ridge', a sum such "
            "as 'TC+HF', an object from rs.priors, an rs.Penalty, or None."
        )
    return reduce(add, (_NAMED[name]() for name in names))


def _alternating(x: Array) -> Array:
    flipped = x.copy()
    flipped[1::2] *= -1
    return flipped
