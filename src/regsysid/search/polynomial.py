"""The search for the best polynomial model of given orders, for one output."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.polynomials import Polynomials
from regsysid.prediction_error.driver import Quadratic, Solution, gauss_newton
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.polynomial import PolynomialErrors
from regsysid.prediction_error.polynomial_fit import PolynomialFit
from regsysid.prediction_error.polynomial_orders import Orders
from regsysid.prediction_error.stability import slide
from regsysid.search.criteria import EXACT_VARIANCE
from regsysid.search.pilot import Pilot
from regsysid.search.polynomial_starts import Starts

_HEAT_STEPS = 25
_HEAT_TOLERANCE = 0.02
"""A start is followed this far, to see where it leads. Only the best goes on to the end."""
_SWAPS = 3
_SWAP_ROUNDS = 3
_SHARP = 0.06
"""The standard error of a denominator's coefficients under which its roots are well determined."""


def fit_polynomial(
    record: Record,
    orders: Orders,
    *,
    pilot: Pilot | None = None,
    starts: Sequence[Polynomials] = (),
    thorough: bool = True,
    skip: int | None = None,
    penalty: Quadratic | None = None,
    band: Prefilter | None = None,
    iterations: int = 200,
    tolerance: float = 1e-4,
) -> PolynomialFit:
    """Minimize the prediction error of a record with one output. All is in its scaled units.

    Args:
        record: The data.
        orders: The orders and delays.
        pilot: A pilot of this record and these delays, to share between fits.
        starts: Models to start from too, of any orders, such as the fits of the two orders below.
        thorough: Whether to search on, from more starts and by moving roots, until the minimum
            is beyond doubt. If not, the pilot gives one start.
        skip: How many first samples of each experiment don't count; at least ``orders.skip``.
        penalty: A penalty on the coefficients.
        band: A filter on the errors, for orders without C and D.
        iterations: The most steps from the best start.
        tolerance: The gain, in noise variances, under which steps end.

    Raises:
        EstimationError: If there are more parameters than samples, and no penalty.
    """
    errors = PolynomialErrors(record, orders, skip, band=band)
    if errors.samples <= errors.size - (orders.count if penalty else 0):
        raise EstimationError(
            f"The model has {errors.size} parameters with its offset and initial states, and only "
            f'{errors.samples:.0f} samples count. Use lower orders and delays, or prior="TC".'
        )
    pilot = pilot or Pilot(record, orders.nk, max(orders.sizes))
    race = _Race(Starts(errors, pilot, penalty), min(iterations, _HEAT_STEPS))
    race.run(starts, thorough)
    return PolynomialFit(errors, finish(errors, race.winner(), iterations, tolerance))


def finish(
    errors: PolynomialErrors, found: Solution, iterations: int = 200, tolerance: float = 1e-4
) -> Solution:
    """Carry a search on to its end, along the edge of stability if it gets there."""
    left = max(iterations - found.iterations, 0)
    last = gauss_newton(
        errors, found.theta, penalty=found.penalty, iterations=left, tolerance=tolerance
    )
    last = replace(last, iterations=found.iterations + last.iterations)
    if last.iterations < iterations and PolynomialFit(errors, last).is_at_edge:
        return slide(errors, last, errors.denominators, min(iterations - last.iterations, 50))
    return last


class _Race:
    """Short searches from several starts."""

    def __init__(self, starts: Starts, steps: int) -> None:
        self.starts, self.errors, self.steps = starts, starts.errors, steps
        self.best: Solution | None = None

    def run(self, given: Sequence[Polynomials], thorough: bool) -> None:
        self._enter(self.starts.following(system) for system in given)
        for start in self.starts.fresh():
            self._enter([start])
            if self.best and (not thorough or self._is_beyond_doubt(self.best)):
                return
        for _ in range(_SWAP_ROUNDS):
            before = self.winner()
            for at in self.errors.denominators:
                self._enter(self.starts.swaps(self.winner().theta, at, _SWAPS))
            if before.objective - self.winner().objective < before.loss / self.errors.rows:
                return

    def winner(self) -> Solution:
        if self.best is None:
            raise EstimationError(
                "The predictor diverges from every start. Split the record at its long gaps."
            )
        return self.best

    def _enter(self, starts: Iterable[Array]) -> None:
        for start in starts:
            try:
                found = gauss_newton(
                    self.errors,
                    start,
                    penalty=self.starts.penalty,
                    iterations=self.steps,
                    tolerance=_HEAT_TOLERANCE,
                )
            except EstimationError:
                continue
            if not self.best or found.objective < self.best.objective:
                self.best = found

    def _is_beyond_doubt(self, found: Solution) -> bool:
        """Whether the fit is exact, or as good as the pilot's with every root well determined."""
        errors, pilot = self.errors, self.starts.pilot
        variance = found.loss / max(errors.rows - errors.size, 1)
        if variance < EXACT_VARIANCE or not errors.denominators:
            return True
        chance = 3 * math.sqrt(2 * (len(pilot.a) + pilot.b.size)) / errors.rows
        if not found.converged or variance > pilot.variance * (1 + chance):
            return False
        factor = found.inverse_factor()
        spreads = [np.sum(factor[at] ** 2, axis=1).max() for at in errors.denominators]
        return bool(variance * max(spreads) < _SHARP**2)
