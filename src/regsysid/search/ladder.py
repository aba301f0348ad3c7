"""A quick climb to the polynomial model of one output with the least BIC."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from regsysid._errors import EstimationError
from regsysid._types import Ints
from regsysid.data.record import Record
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.prediction_error.runs import correlation_time
from regsysid.search.criteria import EXACT_VARIANCE
from regsysid.search.polynomial.pilot import Pilot
from regsysid.search.polynomial.race import fit_polynomial, likely_rests

STRUCTURES: dict[str, tuple[tuple[str, ...], tuple[str, ...], list[dict[str, int]]]] = {
    "BJ": (("nb", "nf"), ("nc", "nd"), [{"nb": -1, "nf": -1}, {"nk": 1, "nf": -1}, {"nc": -1}]),
    "ARMAX": (("na", "nb", "nc"), ("nc",), [{"na": -1}]),
    "OE": (("nb", "nf"), (), []),
}
"""The orders that rise together for the plant and for the noise, and last moves to try."""
_SHIFTS = {"nb": -1}, {"nk": 1, "nb": -1}, {"nk": -1, "nb": 1}, {"nb": 1}
_HIGHEST = 12
_QUICK: dict[str, Any] = {"iterations": 15, "tolerance": 0.05}


def bic(fit: PolynomialFit) -> float:
    """The criterion, with a correction for short records."""
    return _misfit(fit) + _cost(fit)


def _misfit(fit: PolynomialFit) -> float:
    return fit.errors.rows * math.log(max(fit.variance, EXACT_VARIANCE))


def _cost(fit: PolynomialFit) -> float:
    rows, size = fit.errors.rows, fit.errors.size
    return fit.orders.count * math.log(rows) + 2 * size**2 / max(rows - size - 1, 1e-9)


def refit(record: Record, fit: PolynomialFit, closely: bool) -> PolynomialFit:
    """A model of the same orders, from that one."""
    options: dict[str, Any] = {"rests": likely_rests(record)} | ({} if closely else _QUICK)
    return fit_polynomial(record, fit.orders, starts=[fit.system], thorough=False, **options)


def climb(record: Record, structure: str, delays: Ints, feedback: bool) -> list[PolynomialFit]:
    """Each output's best model of a structure in ``STRUCTURES``, from first estimates of delays."""
    earliest = min(int(feedback), delays.min())
    return [
        _Ladder(record.output(i), row, earliest).climb(structure) for i, row in enumerate(delays)
    ]


@dataclass
class _Ladder:
    """The fits of one output, each started from the best so far and from a long ARX model.

    Attributes:
        record: The data, with one output.
        delays: A first estimate for each input.
        earliest: The least delay to try.
    """

    record: Record
    delays: Ints
    earliest: int
    _tried: dict[Orders, PolynomialFit | None] = field(default_factory=dict)

    def climb(self, structure: str) -> PolynomialFit:
        plant, noise, others = STRUCTURES[structure]
        first = dict.fromkeys([*plant, *noise], 1)
        best = self._fit(Orders.of(self.delays, **first), None)
        if best is None:
            raise EstimationError("The record is too short for a model of first order.")
        best = self._repeat(best, [dict.fromkeys(plant, step) for step in (1, 2)], noise)
        best = self._repeat(best, [dict.fromkeys(noise, step) for step in (-1, 1)], noise)
        for channel in self.record.ranks.tolist() if len(self.delays) <= 2 else ():
            best = self._repeat(best, [*_SHIFTS, *others], noise, channel)
        return best

    def _repeat(
        self,
        best: PolynomialFit,
        moves: list[dict[str, int]],
        noise: tuple[str, ...],
        channel: int | None = None,
    ) -> PolynomialFit:
        """Make the first of the moves that gains, until none does.

        Without a ``noise`` model, errors that move together count as one.
        """
        seen, waiting = {best.orders}, list(moves)
        while waiting:
            fit = self._fit(_moved(best.orders, waiting.pop(0), channel), best)
            if fit and fit.orders not in seen:
                lasting = 1.0 if noise else max(correlation_time(fit.residuals[:, None]), 1.0)
                if (_misfit(fit) - _misfit(best)) / lasting + _cost(fit) - _cost(best) < 0:
                    best, seen, waiting = fit, seen | {fit.orders}, list(moves)
        return best

    def _fit(self, orders: Orders, near: PolynomialFit | None) -> PolynomialFit | None:
        sizes = min(orders.sizes) >= 0 and min(orders.nb) >= 1 and max(orders.sizes) <= _HIGHEST
        if not sizes or (orders.na and not orders.nc):  # That is ARX, a candidate of its own.
            return None
        if min(orders.nk) < self.earliest or orders.skip > self._skip:
            return None
        if orders not in self._tried:
            pilot = self._pilot if list(orders.nk) == list(self.delays) else None
            starts = [near.system] if near else []
            try:
                self._tried[orders] = fit_polynomial(
                    self.record,
                    orders,
                    pilot=pilot,
                    starts=starts,
                    thorough=False,
                    skip=self._skip,
                    **_QUICK,
                )
            except EstimationError:
                self._tried[orders] = None
        return self._tried[orders]

    @cached_property
    def _skip(self) -> int:
        """All fits are scored on the same samples."""
        return int(self.delays.max()) + 1

    @cached_property
    def _pilot(self) -> Pilot:
        return Pilot(self.record, self.delays.tolist(), _HIGHEST // 2)


def _moved(orders: Orders, move: dict[str, int], channel: int | None) -> Orders:
    """Orders with steps added: those that each input has, for one input or for all."""
    changed: dict[str, Any] = {}
    for name, step in move.items():
        old = getattr(orders, name)
        changed[name] = (
            tuple(n + step * (channel in (None, j)) for j, n in enumerate(old))
            if isinstance(old, tuple)
            else old + step
        )
    return replace(orders, **changed)
