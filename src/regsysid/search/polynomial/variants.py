"""Further fits that start from a polynomial model's, with another noise model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regsysid._types import Array
from regsysid.dynamics.factors import compressed
from regsysid.dynamics.stability import stabilized
from regsysid.prediction_error.driver import Quadratic, gauss_newton
from regsysid.prediction_error.polynomial.errors import PolynomialErrors
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.search.criteria import EXACT_VARIANCE


def without_noise(fit: PolynomialFit) -> PolynomialFit:
    """An exact fit with C = D = 1, as they would otherwise describe rounding errors."""
    errors, solution, noise = fit.errors, fit.solution, fit.orders.noise_places
    if fit.variance > EXACT_VARIANCE or noise.start == noise.stop:
        return fit
    high = np.full(errors.size, np.inf)
    high[noise] = 0.0
    found = gauss_newton(errors, solution.theta, penalty=solution.penalty, bounds=(-high, high))
    return PolynomialFit(errors, found.after(solution))


@dataclass(frozen=True)
class FocusedFit(PolynomialFit):
    """A plant that was fitted in a band, with the offset and noise model that suit it best."""

    plant: PolynomialFit

    @classmethod
    def about(cls, plant: PolynomialFit, orders: Orders, penalty: Quadratic | None) -> "FocusedFit":
        """Hold the plant, and fit the rest of a model of these orders to the unfiltered errors."""
        errors = PolynomialErrors(plant.errors.record, orders, rest=plant.errors.rest)
        white, high = np.zeros(errors.size), np.full(errors.size, np.inf)
        low, held = -high, orders.plant_places
        white[held] = low[held] = high[held] = plant.coefficients
        # With C = A the noise is white at the output, and with C = 1 it is white in the equation.
        output, shared = white.copy(), min(orders.na, orders.nc)
        output[orders.places["c"][0]][:shared] = stabilized(np.append(1.0, white[:shared]))[1:]
        found = [
            gauss_newton(errors, start, penalty=penalty, bounds=(low, high))
            for start in ([white, output] if shared else [white])
        ]
        best = min(found, key=lambda solution: solution.objective)
        own = plant.solution
        return cls(errors, replace(best, converged=own.converged, iterations=own.iterations), plant)

    @cached_property
    def factor(self) -> Array:
        noise = self.solution.covariance_factor(self.orders.count)
        plant = np.zeros((len(noise), self.plant.factor.shape[1]))
        plant[self.orders.plant_places], noise[self.orders.plant_places] = self.plant.factor, 0.0
        return compressed(np.hstack([plant, noise]))
