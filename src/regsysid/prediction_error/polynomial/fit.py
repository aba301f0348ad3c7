"""A fitted polynomial model of one output, in a record's scaled units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regsysid._types import Array, Ints
from regsysid.dynamics.polynomials import Polynomials
from regsysid.prediction_error.driver import Solution
from regsysid.prediction_error.filters import is_stable
from regsysid.prediction_error.focus import noise_filter
from regsysid.prediction_error.polynomial.errors import PolynomialErrors
from regsysid.prediction_error.polynomial.orders import Orders, blank

_NEAR_EDGE = 1e-5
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
    def entries(self) -> Ints:
        """Where ``system.vector`` holds the coefficients."""
        return blank([self.orders])[1][0]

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
        inner = below[0] if errors.form.offset_is_inner else 1.0
        gains = np.array([theta[at].sum() for at in orders.places["b"]]) * (inner / below)
        weight = inner * orders.monic(theta, "a").sum()
        constant = theta[orders.count] if errors.record.offset else 0.0
        if errors.rest and errors.record.offset:
            inputs = errors.record.u[0] if errors.rest == "first" else theta[orders.count + 1 :]
            constant = weight * constant - gains @ inputs
        return weight, gains, constant

    @property
    def is_at_edge(self) -> bool:
        """Whether the predictor has a pole on the unit circle, or as good as on it."""
        polynomials = (np.append(1.0, self.solution.theta[at]) for at in self.errors.denominators)
        return not all(is_stable(p * (1 + _NEAR_EDGE) ** np.arange(len(p))) for p in polynomials)

    @property
    def is_stable(self) -> bool:
        """Whether A is stable, as F always is."""
        return is_stable(self.orders.monic(self.solution.theta, "a"))

    @property
    def has_effect(self) -> bool:
        """Whether the inputs explain more than a search among such models finds in pure noise."""
        orders, gram = self.orders, self.solution.normal.gram
        b = slice(orders.na, orders.na + sum(orders.nb))
        cross, own = gram[orders.count :, b] @ self.coefficients[b], gram[orders.count :]
        own = own[:, orders.count :]
        ridge = np.diag(1e-9 * own.diagonal() + 1e-100)
        explained = self.coefficients[b] @ gram[b, b] @ self.coefficients[b]
        explained -= cross @ np.linalg.solve(own + ridge, cross)  # Offset and states would do that.
        chance = 2 * (sum(orders.nb) + sum(orders.nf)) + 3 * math.log(self.errors.samples)
        return bool(explained > chance * self.variance)
