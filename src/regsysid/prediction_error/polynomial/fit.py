"""A fitted polynomial model of one output, in a record's scaled units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regsysid._types import Array
from regsysid.dynamics.polynomials import Polynomials
from regsysid.prediction_error.driver import Solution
from regsysid.prediction_error.focus import noise_filter
from regsysid.prediction_error.polynomial.errors import PolynomialErrors
from regsysid.prediction_error.polynomial.orders import Orders, blank

_ROUNDING = 1e-20


@dataclass(frozen=True)
class PolynomialFit:
    """Where a search on a structure ended. All that follows from that is computed on demand."""

    errors: PolynomialErrors
    solution: Solution

    @property
    def orders(self) -> Orders:
        """The orders and delays."""
        return self.errors.orders

    @property
    def coefficients(self) -> Array:
        """a, b, c, d and f, without leading ones or the delays' zeros."""
        return self.solution.theta[: self.orders.count]

    @cached_property
    def system(self) -> Polynomials:
        """The model."""
        system, entries = blank([self.orders])
        vector = system.vector
        vector[entries[0]] = self.coefficients
        return system.with_vector(vector)

    @property
    def variance(self) -> float:
        """The mean squared error, for criteria."""
        return self.solution.loss / (self.errors.stretch(self.solution.theta) * self.errors.rows)

    @cached_property
    def parameters(self) -> float:
        """How many numbers were fitted, offset and initial states too; effective under a prior."""
        return self.solution.degrees_of_freedom()

    @cached_property
    def residuals(self) -> Array:
        """The unfiltered errors, (N,), with zeros where they don't count."""
        self.errors.loss(self.solution.theta)
        return self.errors.errors()

    @cached_property
    def noise(self) -> float:
        """Their variance, with the fitted numbers taken off their count."""
        left = max(self.errors.samples - self.parameters, 1)
        return float(self.residuals @ self.residuals) / left

    @cached_property
    def factor(self) -> Array:
        """F, with FFᵀ the covariance of the coefficients."""
        return self.solution.covariance_factor(self.orders.count, spread=self._spread)

    @cached_property
    def optimism(self) -> float:
        """How many noise variances the fit takes off the loss by chance: Takeuchi's count.

        For white errors that is ``parameters``. Coloured ones are much easier to fit.
        """
        if self._spread is None:
            return self.parameters
        inverse = self.solution.inverse_factor()
        count = np.sum(inverse * (self._spread @ inverse)) / self.solution.noise_variance()
        return max(min(float(count), self.errors.rows / 2), self.parameters)

    @cached_property
    def _spread(self) -> Array | None:
        """JᵀΣJ, if the errors are those of a free run and aren't white."""
        errors = self.errors
        if (self.orders.noise_states and not errors.band) or self.variance < _ROUNDING:
            return None
        stretch = math.sqrt(len(self.residuals) / max(errors.samples - self.parameters, 1))
        colour = noise_filter(stretch * self.residuals, errors.record.bounds)
        if len(colour.sections[0][1]) == 1 and not errors.band:
            return None
        errors.loss(self.solution.theta)
        return errors.coloured(colour)

    @cached_property
    def balance(self) -> tuple[float, Array, float]:
        """(α, β, γ), where the model is at rest for the inputs u and output y with αy = β·u + γ."""
        errors, orders, theta = self.errors, self.orders, self.solution.theta
        below = np.array([orders.monic(theta, "f", i).sum() for i in range(len(orders.nf))])
        below = np.maximum(below, 1e-16)  # F is stable, so F(1) > 0 but for rounding.
        inner = 1.0 if errors.rest else below[0]
        gains = np.array([theta[at].sum() for at in orders.places["b"]]) * (inner / below)
        weight = inner * orders.monic(theta, "a").sum()
        constant = theta[orders.count] if errors.record.offset else 0.0
        if errors.rest and errors.record.offset:
            inputs = errors.record.u[0] if errors.rest == "first" else theta[orders.count + 1 :]
            constant = weight * constant - gains @ inputs
        return weight, gains, constant

    @property
    def effect(self) -> float:
        """What the inputs take off the sum of squares, beyond what offset and states could."""
        orders, gram = self.orders, self.solution.normal.gram
        b, past = slice(orders.na, orders.na + sum(orders.nb)), slice(orders.count, None)
        cross, own = gram[past, b] @ self.coefficients[b], gram[past, past]
        explained = self.coefficients[b] @ gram[b, b] @ self.coefficients[b]
        return float(
            explained
            - cross @ np.linalg.solve(own + np.diag(1e-9 * own.diagonal() + 1e-100), cross)
        )
