"""The search for the best polynomial model of given orders, for one output."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import fdtri

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.polynomials import Polynomials
from regsysid.prediction_error.driver import Quadratic, Solution, gauss_newton
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.polynomial.edge import finish
from regsysid.prediction_error.polynomial.errors import PolynomialErrors
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.search.criteria import EXACT_VARIANCE
from regsysid.search.polynomial.pilot import Pilot
from regsysid.search.polynomial.starts import Starts

_HEAT_STEPS = 25
_HEAT_TOLERANCE = 0.02
"""A start is followed this far, to see where it leads. Only the best goes on to the end."""
_WINDOW = 15_000
"""The thorough search of a much longer record runs on this many of its samples."""
_FEW_MISSING = 0.03
"""Under this share of missing outputs, only the last steps are on the exact likelihood."""
_CLEAN = 1e-5
"""A variance of the errors under which the record may have no noise."""
_SWAPS = 3
_SWAP_ROUNDS = 3
_SHARP, _SHARP_PLANT, _SHARP_SHARED = 0.035, 0.06, 0.15
"""The standard error of a denominator's coefficients under which no better minimum tends to exist:
in general, without a noise model, and where plant and noise share their poles."""
_LEVEL = 1e-3
"""How often a plant that was at rest is taken not to be."""
_RARE = 0.25
"""The share of samples at which inputs move, under which they move in steps."""


def fit_polynomial(
    record: Record,
    orders: Orders,
    *,
    pilot: Pilot | None = None,
    starts: Sequence[Polynomials] = (),
    thorough: bool = True,
    skip: int | None = None,
    rests: Sequence[str] = (),
    penalty: Quadratic | None = None,
    band: Prefilter | None = None,
    iterations: int = 200,
    tolerance: float = 1e-3,
) -> PolynomialFit:
    """Minimize the prediction error of a record with one output. All is in its scaled units.

    Args:
        record: The data.
        orders: The orders and delays.
        pilot: A pilot of this record and these delays, to share between fits.
        starts: Models to start from too, of any orders, such as the fits of the two orders below.
        thorough: Whether to search on, from more starts and by moving roots, until the minimum
            is beyond doubt. If not, the pilot gives at most one start.
        skip: How many first samples of each experiment don't count; at least ``orders.skip``.
        rests: Steady states to start the record from, as ``PolynomialErrors`` names them. The
            first that the data don't speak against is taken, and otherwise the state is fitted.
        penalty: A penalty on the coefficients.
        band: A filter on the errors, for orders without C and D.
        iterations: The most steps from the best start.
        tolerance: The gain, in noise variances, under which steps end.

    Raises:
        EstimationError: If there are more parameters than samples, and no penalty.
    """
    options: dict[str, Any] = {"band": band, "bridge": record.weight.mean() < 1 - _FEW_MISSING}
    errors = PolynomialErrors(record, orders, skip, **options)
    if penalty and rests and errors.samples < orders.count:  # None can be spared for the state.
        errors, rests = PolynomialErrors(record, orders, rest=rests[0], **options), ()
    if errors.samples <= errors.size - (orders.count if penalty else 0):
        raise EstimationError(
            f"The model has {errors.size} parameters with its offset and initial states, and only "
            f'{errors.samples:.0f} samples count. Use lower orders and delays, or prior="TC".'
        )
    pilot = pilot or Pilot(record, orders.nk, max(orders.sizes))
    is_long = len(record) > 2 * _WINDOW
    if thorough and is_long:
        with suppress(EstimationError):  # The window may hold no measured outputs.
            window = record.liveliest(_WINDOW)
            starts = [
                fit_polynomial(window, orders, starts=starts, band=band, penalty=penalty).system
            ]
    race = _Race(Starts(errors, pilot, penalty), min(iterations, _HEAT_STEPS))
    in_doubt = race.run(starts, thorough and not is_long)
    for rest in rests:
        if still := race.from_rest(rest):
            race = still
            if in_doubt:
                race.run((), thorough=True)
            break
    errors, found = race.errors, finish(race.errors, race.winner(), iterations, tolerance)
    if thorough and orders.noise_states and not (errors.bridge or band or record.weight.all()):
        errors = PolynomialErrors(record, orders, skip, errors.rest)
        found = finish(errors, replace(found, converged=False, iterations=0), _HEAT_STEPS, 0.01)
    return PolynomialFit(errors, found)


def likely_rests(record: Record) -> tuple[str, ...]:
    """The steady states that a record may have started from, the simplest first.

    A step test says little about its start but that it was steady, and unknown earlier inputs would
    leave the gain open. So inputs that move in steps are first taken to have been where they begin.
    On a long record, an unknown level is as good as an unknown state.
    """
    firsts = record.u[record.bounds[:-1]]
    in_steps = np.count_nonzero(record.u[1:] != record.u[:-1]) < _RARE * record.u.size
    steady = record.offset and in_steps and (firsts == firsts[0]).all()
    return ("first",) * bool(steady) + ("unknown",) * (len(record) <= 2 * _WINDOW)


class _Race:
    """Short searches from several starts."""

    def __init__(self, starts: Starts, steps: int) -> None:
        self.starts, self.errors, self.steps = starts, starts.errors, steps
        self.best: Solution | None = None

    def run(self, given: Sequence[Polynomials], thorough: bool) -> bool:
        """Try one start after another, and tell whether the minimum stayed in doubt."""
        self._enter(self.starts.following(system) for system in given)
        if self.best and not self._doubtful():
            return False
        for start in self.starts.fresh():
            self._enter([start])
            if self.best and (not thorough or not self._doubtful()):
                return False
        self._move_roots()
        for _ in range(_SWAP_ROUNDS):
            if self.winner().loss / self.errors.rows < _CLEAN:
                self._enter([self.starts.noise_free(self.winner().theta)])
        return True

    def _move_roots(self) -> None:
        for _ in range(_SWAP_ROUNDS):
            before = self.winner()
            for at in self._doubtful():
                self._enter(self.starts.swaps(self.winner().theta, at, _SWAPS))
            if before.objective - self.winner().objective < before.loss / self.errors.rows:
                return

    def from_rest(self, rest: str) -> "_Race | None":
        """The race carried on from a steady state, unless an F-test rejects that."""
        errors, best, count = self.errors, self.winner(), self.errors.orders.count
        still = PolynomialErrors(
            errors.record, errors.orders, None, rest, errors.band, errors.bridge
        )
        saved = errors.size - still.size + still.rows - errors.rows
        if saved < 0:
            return None
        saved, left = max(saved, 1), max(errors.rows - errors.size, 1)
        allowed = saved * fdtri(saved, left, 1 - _LEVEL) * best.loss / left
        theta = np.append(best.theta[:count], np.zeros(still.size - count))
        first = gauss_newton(still, theta, penalty=best.penalty, iterations=1)
        if first.objective - first.gain > best.objective + 2 * allowed:
            return None
        race = _Race(Starts(still, self.starts.pilot, best.penalty), self.steps)
        race.best = finish(still, first.after(best))
        return race if race.misfit() <= self.misfit() + allowed else None

    def misfit(self) -> float:
        """The winner's objective with half the barrier, as the likelihood has it."""
        best = self.winner()
        return best.objective - best.loss + best.loss / self.errors.stretch(best.theta) ** 0.5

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

    def _doubtful(self) -> list[slice]:
        """The denominators whose roots may be better placed elsewhere.

        None is if the fit is exact, or as good as the pilot's with every root well determined.
        """
        errors, orders, best = self.errors, self.errors.orders, self.winner()
        variance = best.loss / max(errors.rows - errors.size, 1)
        if variance < EXACT_VARIANCE:
            return []
        if not best.converged or self.starts.pilot.beats(variance, errors.rows):
            return errors.denominators
        spreads = np.sqrt(variance * np.sum(best.inverse_factor() ** 2, axis=1))
        sharp = _SHARP_SHARED if orders.na else _SHARP if orders.noise_states else _SHARP_PLANT
        return [at for at in errors.denominators if spreads[at].max() >= sharp]
