"""Choosing the order and the delays of a state-space model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.subspace import Subspace
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.state_space.fit import SETTLED, Fit
from regsysid.prediction_error.state_space.innovations import Innovations
from regsysid.search.orders import Chosen, Orders, search_orders
from regsysid.search.state_space.black_box import StateSpaceSearch
from regsysid.search.state_space.fits import quality


@dataclass
class OrderSearch:
    """The fits of one call, with a factorization kept for each set of delays.

    Attributes:
        record: The data.
        orders: The orders to try.
        delays: The values of nk to try for each input, by their names in the table of candidates.
        refine: False takes the subspace estimates as they are.
        probe: The record's factorization for nk = 0, if that is at hand.
    """

    record: Record
    orders: tuple[int, ...]
    delays: dict[str, tuple[int, ...]]
    refine: bool
    free_run: bool
    band: Prefilter | None
    probe: Subspace | None
    _searches: dict[tuple[int, ...], StateSpaceSearch] = field(default_factory=dict)

    def choose(self, criterion: str, walk: bool) -> Chosen[Fit]:
        """The best order and delays, by short searches. A walk starts at the subspace's best."""
        choices = {"order": self.orders, **self.delays}
        count = math.prod(map(len, choices.values()))

        def first(record: Record, point: Orders) -> Fit:
            return self._search(record, self._nk(point)).first(point["order"])

        def rough(record: Record, point: Orders) -> Fit:
            return self._search(record, self._nk(point)).rough(point["order"], 6 if walk else count)

        shared: dict[str, Any] = {"quality": quality, "errors": _errors, "criterion": criterion}
        if not self.refine or count == 1:
            return search_orders(self.record, choices, first, **shared)
        if walk:
            quick = replace(self, refine=False, free_run=False, band=None, _searches={})
            shared |= {"start": quick.choose(criterion, walk).orders, "whole_grid": 0}
        return search_orders(self.record, choices, rough, **shared)

    def finish(self, chosen: Chosen[Fit], shorten: bool) -> Fit:
        """The full search at the chosen order.

        Args:
            chosen: The result of ``choose``.
            shorten: A response that starts slowly looks like a delay. So keep the delays only if
                they fit clearly better than none, and than one sample less.
        """
        nk, order = self._nk(chosen.orders), chosen.orders["order"]
        search = self._search(self.record, nk)
        fit = search.best(order, chosen.fit.system) if self.refine else chosen.fit
        enough = max(fit.variance * math.exp(4 / fit.errors.rows(fit.system)), SETTLED)
        tried = shorten and nk.max() > 1
        for shorter in np.unique([np.minimum(nk, 1), nk - (nk > 1)], axis=0) if tried else ():
            rival = self._search(self.record, shorter)
            other = rival.rough(order, 1) if self.refine else rival.first(order)
            if other.variance <= enough:
                return rival.supported(rival.best(order, other.system) if self.refine else other)
        return search.supported(fit)

    def _nk(self, point: Orders) -> Ints:
        return np.array([point[name] for name in self.delays])

    def _search(self, record: Record, nk: Iterable[int]) -> StateSpaceSearch:
        key = len(record), *nk
        if key not in self._searches:
            skip = max(max(map(max, self.delays.values())) - 1, 0)
            probe = self.probe if record is self.record else None
            options = self.orders[-1], self.free_run, self.band, skip, probe
            self._searches[key] = StateSpaceSearch(record, np.array(key[1:]), *options)
        return self._searches[key]


def _errors(fit: Fit, record: Record) -> Array:
    errors = Innovations(record, fit.errors.skip, band=fit.errors.band)
    found = errors.run(fit.system).errors
    return errors.band(found, record.bounds) if errors.band else found
