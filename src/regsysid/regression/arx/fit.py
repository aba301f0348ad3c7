"""A fitted FIR or ARX model: the estimates of its equations, taken together."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from regsysid._types import Array, Ints
from regsysid.data.record import Record, Scaling
from regsysid.dynamics.polynomials import Polynomials
from regsysid.dynamics.running import convolved
from regsysid.regression.arx.equation import Estimate
from regsysid.regression.arx.structure import Structure
from regsysid.regression.engine import Tuned
from regsysid.regression.penalty import TunedPenalty


@dataclass(frozen=True, eq=False)
class ArxFit:
    """A fitted model. What takes time, such as the covariance, is computed when asked for."""

    structure: Structure
    scaling: Scaling
    estimates: tuple[Estimate, ...]
    joint: bool = False
    """Whether the estimates' covariance factors are rows of one."""

    @cached_property
    def system(self) -> Polynomials:
        return self.structure.system(np.concatenate([each.theta for each in self.estimates]))

    @property
    def entries(self) -> Ints:
        """The places of the free coefficients in ``system.vector``, in rising order."""
        return self.structure.entries

    @property
    def constant(self) -> Array:
        """The constant of each output's equation."""
        return np.array([each.constant for each in self.estimates])

    @cached_property
    def factor(self) -> Array:
        """F with FFᵀ the covariance of ``system.vector[entries]``."""
        factors = [each.spread() for each in self.estimates]
        if self.joint or len(factors) == 1:
            factor = np.concatenate(factors)
        elif np.isnan(self.evidence) and len({each.equation.lags for each in self.estimates}) == 1:
            mixing = np.linalg.cholesky(self._correlation)
            factor = np.concatenate([np.kron(*pair) for pair in zip(mixing, factors, strict=True)])
        else:
            factor = block_diag(*factors)
        return (self.structure.signs[:, None] * factor)[self.structure.order]

    @property
    def noise(self) -> Array:
        """The covariance of e, (outputs, outputs)."""
        spreads = np.sqrt([each.noise_variance for each in self.estimates])
        return self._correlation * (spreads * spreads[:, None])

    @property
    def variance(self) -> float:
        """The mean squared error; for several outputs, the determinant of EᵀE/N."""
        each = math.prod(each.loss / each.rows for each in self.estimates)
        return float(each * np.linalg.det(self._correlation) if self.estimates[1:] else each)

    @property
    def evidence(self) -> float:
        """−2·ln of the marginal likelihood, so lower is better; NaN without a prior."""
        return sum(each.evidence for each in self.estimates)

    @property
    def score(self) -> float:
        """The criterion that was tuned, on the scale of the evidence."""
        return sum(each.score for each in self.estimates)

    @property
    def dof(self) -> float:
        """The effective number of parameters, with the constants."""
        return sum(each.dof for each in self.estimates)

    @property
    def rows(self) -> float:
        """How many errors an output has, on average."""
        return sum(each.rows for each in self.estimates) / len(self.estimates)

    @property
    def tuned(self) -> list[Tuned]:
        """Each output's priors and posterior; none for least squares."""
        return [each.tuned for each in self.estimates if each.tuned]

    def penalty(self) -> TunedPenalty:
        """The tuned prior in the user's units."""
        order, units = self.structure.order, self.structure.units(self.scaling)
        pairs = zip(self.scaling.y_scale, self.tuned, strict=True)
        matrix = block_diag(*(scale**2 * tuned.precision() for scale, tuned in pairs))
        matrix /= np.outer(units, units)
        nominal = units * np.concatenate([tuned.mean for tuned in self.tuned])
        return TunedPenalty(1.0, matrix.take(order, 0).take(order, 1), nominal[order])

    def errors(self, record: Record) -> Array:
        """A y − B u − constant, with each experiment at rest before it begins."""
        errors = np.full(record.y.shape, -self.constant)
        for rows in record.experiments:
            for p, x in (self.system.a, record.y[rows]), (-self.system.b, record.u[rows]):
                errors[rows] += convolved(p.transpose(2, 0, 1), x - x[0]) + p.sum(axis=2) @ x[0]
        return errors

    def moved(self, step: Array) -> "ArxFit":
        """The fit with a step added to ``system.vector[entries]``."""
        change = self.structure.signs * step[self.structure.ranks]
        pairs = zip(self.estimates, self.structure.places, strict=True)
        moved = tuple(each._replace(theta=each.theta + change[at]) for each, at in pairs)
        return replace(self, estimates=moved)

    @cached_property
    def _correlation(self) -> Array:
        """Of the residuals in the body. A little white noise keeps it positive definite."""
        if len(self.estimates) == 1:
            return np.ones((1, 1))
        sums = self.estimates[0].equation.sums
        taps = np.array([each.residual() for each in self.estimates])
        values, vectors = np.linalg.eigh(taps @ sums.whole.sum(axis=0) @ taps.T)
        products = vectors * np.maximum(values, 0) @ vectors.T
        lacking = max(2 * len(products) + self.dof / len(products) - sums.rows.sum(axis=1).max(), 0)
        floor = [lacking * each.noise_variance + 1e-13 * sums.length for each in self.estimates]
        products += np.diag(floor)
        spreads = np.sqrt(products.diagonal())
        return products / np.outer(spreads, spreads)
