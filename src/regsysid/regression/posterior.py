"""The posterior of a regression, and the scores that tune its prior, with their gradients.

In whitened coordinates the prior is z ~ N(0, σ²I). With G and b the whitened moments, one
Cholesky factor of M = I + G gives everything:

    z = M⁻¹b,   q = yᵀy − bᵀz,   RSS = q − zᵀz,   dof = tr(I − M⁻¹)

A hyperparameter with slopes E and m (see ``Slopes``) moves the estimate by L·M⁻¹(Ez + m).
Every score is on the scale of −2·ln(likelihood), with σ² profiled out.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from regsysid._types import Array
from regsysid.regression.moments import Moments
from regsysid.regression.roots import Root

ROUNDING = 1e-13
"""The share of yᵀy below which a sum of squared errors, got from moments, is rounding."""


class Posterior:
    """The Gaussian posterior under one prior. If ``valid`` is false, nothing else may be used."""

    def __init__(self, projected: Moments, root: Root) -> None:
        self.root, self.projected, self.rows = root, projected, projected.rows
        whitened = root.whiten(projected)
        whitened.gram.ravel()[:: len(whitened.gram) + 1] += 1
        self.upper, failed = dpotrf(whitened.gram.T, overwrite_a=1)
        self._half = dtrsv(self.upper, whitened.moment, trans=1)
        self.least = ROUNDING * projected.energy + 1e-100
        misfit = whitened.energy - float(self._half.dot(self._half))
        self.valid = not failed and misfit > -1e3 * self.least
        self.misfit = abs(misfit) + self.least

    def solve(self, b: Array) -> Array:
        """M⁻¹b."""
        return dpotrs(self.upper, b)[0]

    @cached_property
    def z(self) -> Array:
        """The posterior mean, in whitened coordinates."""
        return dtrsv(self.upper, self._half)

    @cached_property
    def inverse_root(self) -> Array:
        """V with VVᵀ = M⁻¹."""
        return dtrtri(self.upper)[0]

    @cached_property
    def influence(self) -> Array:
        """I − M⁻¹: how far the data, and not the prior, decide each direction."""
        return np.eye(len(self.z)) - self.inverse_root @ self.inverse_root.T

    @cached_property
    def shares(self) -> Array:
        """The diagonal of ``influence``."""
        return 1 - np.square(self.inverse_root).dot(np.ones(len(self.upper)))

    @property
    def dof(self) -> float:
        """The effective number of parameters."""
        return float(self.shares.sum())

    @property
    def loss(self) -> float:
        """The sum of squared errors."""
        return max(self.misfit - float(self.z.dot(self.z)), self.least)

    @property
    def estimate(self) -> Array:
        """The posterior mean of T⁻¹θ."""
        return self.root.mean + self.root.times(self.z)


class Evidence:
    """−2·ln p(y | hyperparameters) = N·ln(2πe·q/N) + ln det M, the marginal likelihood."""

    def __init__(self, root: Root, projected: Moments, folds: Sequence[Moments] = ()) -> None:
        self.posterior = fit = Posterior(projected, root)
        self.value = math.inf
        if fit.valid:
            misfit = fit.rows * math.log(2 * math.pi * math.e * fit.misfit / fit.rows)
            self.value = misfit + 2 * float(np.log(fit.upper.diagonal()).sum())

    def slope(self) -> tuple[Array, Array]:
        """The gradient, and the average of the observed and the expected Hessian."""
        fit = self.posterior
        weight = fit.influence if fit.root.dense else fit.shares
        traces, stretches, shifts = fit.root.slopes(weight, fit.z)
        self.pushes = stretches + shifts
        pushes, variance = stretches + math.sqrt(2) * shifts, fit.misfit / fit.rows
        along = fit.z.dot(pushes)
        # M⁻¹G keeps its accuracy where the prior is tight, and I − M⁻¹ does not.
        pulls = fit.root.transposed(fit.projected.gram.dot(fit.root.times(pushes)))
        information = pushes.T.dot(fit.solve(pulls)) - along[:, None] * (along / fit.misfit)
        return traces - fit.z.dot(self.pushes + shifts) / variance, information / variance


class GeneralizedCrossValidation:
    """N·ln GCV, where GCV = N·RSS / (N − dof)² (Golub, Heath and Wahba)."""

    def __init__(self, root: Root, projected: Moments, folds: Sequence[Moments] = ()) -> None:
        self.posterior = fit = Posterior(projected, root)
        self.value = math.inf
        if fit.valid and fit.rows - fit.dof > 1:
            self.value = fit.rows * math.log(fit.rows * fit.loss / (fit.rows - fit.dof) ** 2)

    def slope(self) -> tuple[Array, None]:
        fit = self.posterior
        weight = fit.influence - fit.influence @ fit.influence
        traces, stretches, shifts = fit.root.slopes(weight, fit.z)
        loss_slope = -2 * fit.solve(fit.z) @ (stretches + shifts)
        return fit.rows * (loss_slope / fit.loss + 2 * traces / (fit.rows - fit.dof)), None


class CrossValidation:
    """N·ln of the mean squared error on each fold of the fit to all the other rows."""

    def __init__(self, root: Root, projected: Moments, folds: Sequence[Moments]) -> None:
        self.pairs = [(Posterior(projected - fold, root), fold) for fold in folds]
        self.rows, self.value = sum(fold.rows for fold in folds), math.inf
        if all(fit.valid for fit, _ in self.pairs):
            loss = sum(fold.loss(fit.estimate) for fit, fold in self.pairs)
            self.loss = max(loss, 0.0) + self.pairs[0][0].least
            self.value = self.rows * math.log(self.loss / self.rows)

    def slope(self) -> tuple[Array, None]:
        gradients = []
        for fit, fold in self.pairs:
            _, stretches, shifts = fit.root.slopes(fit.upper, fit.z)  # Traces aren't needed.
            pull = fit.root.transposed(fold.about(fit.estimate).moment)
            gradients.append(-2 * fit.solve(pull) @ (stretches + shifts))
        return self.rows * np.sum(gradients, axis=0) / self.loss, None
