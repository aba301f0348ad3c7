"""A quick climb to the Box–Jenkins or ARMAX model of one output with the least BIC."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from regsysid._errors import EstimationError
from regsysid._types import Ints
from regsysid.data.record import Record
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import Orders
from regsysid.search.criteria import EXACT_VARIANCE
from regsysid.search.polynomial.pilot import Pilot
from regsysid.search.polynomial.race import fit_polynomial, likely_rests

_HIGHEST = 12
_QUICK: dict[str, Any] = {"iterations": 15, "tolerance": 0.05}


def bic(fit: PolynomialFit) -> float:
    """The criterion, with a correction for short records."""
    rows, count = fit.errors.rows, fit.orders.count
    short = 2 * fit.errors.size**2 / max(rows - fit.errors.size - 1, 1e-9)
    return rows * math.log(max(fit.variance, EXACT_VARIANCE)) + count * math.log(rows) + short


def refit(record: Record, fit: PolynomialFit, closely: bool) -> PolynomialFit:
    """A model of the same orders, from that one."""
    options = {"rests": likely_rests(record)} | ({} if closely else _QUICK)
    return fit_polynomial(record, fit.orders, starts=[fit.system], thorough=False, **options)


@dataclass
class Ladder:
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
        """The best "BJ" or "ARMAX" model."""
        is_bj = structure == "BJ"
        noise = {"nc": 1, "nd": 1} if is_bj else {"nc": 1}
        plant = {"nb": 1, "nf": 1} if is_bj else {"na": 1, "nb": 1, "nc": 1}
        best = self._fit(Orders.of(self.delays, **plant | noise), None)
        if best is None:
            raise EstimationError("The record is too short for a model of first order.")
        best = self._repeat(best, [plant, dict.fromkeys(plant, 2)])
        best = self._repeat(best, [dict.fromkeys(noise, -1), noise])
        if len(self.delays) > 2:
            return best
        moves = [{"nb": -1}, {"nk": 1, "nb": -1}, {"nk": -1, "nb": 1}, {"nb": 1}]
        moves += [{"nb": -1, "nf": -1}, {"nc": -1}] if is_bj else [{"na": -1}]
        for channel in self.record.ranks.tolist():
            best = self._repeat(best, moves, channel)
        return best

    def _repeat(
        self, best: PolynomialFit, moves: list[dict[str, int]], channel: int | None = None
    ) -> PolynomialFit:
        """Make the first of the moves that gains, until none does."""
        for move in moves:
            fit = self._fit(_moved(best.orders, move, channel), best)
            if fit and bic(fit) < bic(best):
                return self._repeat(fit, moves, channel)
        return best

    def _fit(self, orders: Orders, near: PolynomialFit | None) -> PolynomialFit | None:
        sizes = min(orders.sizes) >= 0 and min(orders.nb) >= 1 and max(orders.sizes) <= _HIGHEST
        if not sizes or min(orders.nk) < self.earliest or orders.skip > self._skip:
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
    changed = {}
    for name, step in move.items():
        old = getattr(orders, name)
        changed[name] = (
            tuple(n + step * (channel in (None, j)) for j, n in enumerate(old))
            if isinstance(old, tuple)
            else old + step
        )
    return replace(orders, **changed)
