"""The priors DC and SS, whose covariances are full matrices."""

import math
from dataclasses import dataclass

import numpy as np

from regsysid._types import Array
from regsysid.regression.hyperparameters import hyper
from regsysid.regression.priors.base import Prior, usual_decay, usual_scale


@dataclass(frozen=True)
class DC(Prior):
    """c·λ^((j+k)/2)·ρ^|j−k|, diagonal/correlated: TC with a correlation ρ of its own."""

    scale: float = usual_scale()
    decay: float = usual_decay()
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

    scale: float = usual_scale()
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
