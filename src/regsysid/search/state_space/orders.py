"""Choosing the order and the delays of a state-space model."""

import math
from typing import Any

import numpy as np

from regsysid._limits import MAX_LAGS
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.state_space.fit import Fit
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.search.orders import Chosen, Orders, by_channel, order_choices, search_orders
from regsysid.search.state_space.black_box import StateSpaceSearch
from regsysid.search.state_space.fits import quality
from regsysid.search.state_space.subspace import first_lags, subspace

_CLEAR = 4
"""The χ² by which delays that were found must fit better than shorter ones."""


class OrderSearch:
    """The fits of one call, with a factorization kept for each set of delays.

    Args:
        record: The data.
        orders: The orders to try.
        nk: The delays as the user gave them. Those that are None are found.
        free_run: Whether to fit the free-run error.
        band: A filter on that error.
    """

    def __init__(
        self,
        record: Record,
        orders: tuple[int, ...],
        nk: Any,
        free_run: bool,
        band: Prefilter | None,
    ) -> None:
        self.record, self.orders, self.free_run, self.band = record, orders, free_run, band
        count = record.u.shape[1]
        each = by_channel("nk", nk, count) if count > 1 else {"nk": nk}
        unknown = any(delay is None for delay in each.values())
        self._probe = subspace(record, 0, orders[-1]) if unknown else None
        found = first_lags(record, self._probe).tolist() if self._probe else [1] * count
        self.delays = {
            name: order_choices("nk", given, [delay], limit=MAX_LAGS)
            for (name, given), delay in zip(each.items(), found, strict=True)
        }
        self._searches: dict[tuple[int, ...], StateSpaceSearch] = {}

    def choose(self, criterion: str, refine: bool, walk: bool) -> Chosen[Fit]:
        """The best order and delays, by short searches. A walk starts at the subspace's best."""
        choices = {"order": self.orders, **self.delays}
        count = math.prod(map(len, choices.values()))

        def first(record: Record, point: Orders) -> Fit:
            return self._search(record, self._nk(point), one_step=count > 1).first(point["order"])

        def rough(record: Record, point: Orders) -> Fit:
            return self._search(record, self._nk(point)).rough(point["order"], 6 if walk else count)

        shared: dict[str, Any] = {"quality": quality, "errors": _errors, "criterion": criterion}
        if not refine or count == 1:
            return search_orders(self.record, choices, first, **shared)
        if walk:
            start = search_orders(self.record, choices, first, **shared).orders
            shared |= {"start": start, "whole_grid": 0}
        return search_orders(self.record, choices, rough, **shared)

    def finish(self, chosen: Chosen[Fit], refine: bool, shorten: bool) -> Fit:
        """The full search at the chosen order.

        Args:
            chosen: The result of ``choose``.
            refine: False takes the subspace estimates as they are.
            shorten: A response that starts slowly looks like a delay. So keep the delays only if
                they fit clearly better than none, and than one sample less.
        """
        nk, order = self._nk(chosen.orders), chosen.orders["order"]
        search = self._search(self.record, nk)
        fit = search.best(order, chosen.fit.system) if refine else chosen.fit
        shorter = {tuple(min(k, 1) for k in nk), tuple(k - (k > 1) for k in nk)} - {nk}
        for rival in (self._search(self.record, lags) for lags in sorted(shorter) * shorten):
            other = rival.rough(order, 1) if refine else rival.first(order)
            if other.is_exact or fit.evidence(other) <= _CLEAR:
                return rival.supported(rival.best(order, other.system) if refine else other)
        return search.supported(fit)

    def _nk(self, point: Orders) -> tuple[int, ...]:
        return tuple(point[name] for name in self.delays)

    def _search(
        self, record: Record, nk: tuple[int, ...], one_step: bool = False
    ) -> StateSpaceSearch:
        one_step = one_step or not self.free_run
        if (key := (len(record), one_step, *nk)) not in self._searches:
            skip = max(max(map(max, self.delays.values())) - 1, 0)
            errors = Innovations(record, skip, band=None if one_step else self.band)
            if self._probe and record is self.record and max(nk) <= 1:
                factored = self._probe.with_direct(np.equal(nk, 0))
            else:
                factored = subspace(record, np.array(nk), self.orders[-1])
            self._searches[key] = StateSpaceSearch(errors, factored, np.array(nk), not one_step)
        return self._searches[key]


def _errors(fit: Fit, record: Record) -> Array:
    errors = Innovations(record, fit.errors.skip, band=fit.errors.band)
    found = errors.run(fit.system).errors
    return errors.band(found, record.bounds) if errors.band else found
