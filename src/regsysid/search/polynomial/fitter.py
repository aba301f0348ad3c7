"""One output's polynomial model under a user's options: its prior, focus, orders and delays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.polynomials import Polynomials
from regsysid.prediction_error.driver import Quadratic
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.polynomial.edge import finish
from regsysid.prediction_error.polynomial.errors import PolynomialErrors
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import Orders, ranks
from regsysid.prediction_error.regularized import Units, regularize
from regsysid.regression.penalty import Penalty
from regsysid.search.criteria import Quality
from regsysid.search.orders import WHOLE_GRID, Chosen, channel_names, search_orders
from regsysid.search.polynomial.choices import choices_of, moves, named_orders
from regsysid.search.polynomial.pilot import Pilot
from regsysid.search.polynomial.race import fit_polynomial, likely_rests
from regsysid.search.polynomial.unstable import check_stable_plant, made_stable
from regsysid.search.polynomial.variants import FocusedFit, without_noise

_ROUGH: dict[str, Any] = {"thorough": False, "iterations": 20, "tolerance": 0.05}
"""How candidates are fitted."""
_STARTING_RIDGE = 30.0
"""In noise variances. It keeps a start from fitting noise until a prior is tuned."""


class Estimate(NamedTuple):
    """A fit, and any tuned penalty: in the user's units, on the coefficients at ``places``."""

    fit: PolynomialFit
    places: Ints
    penalty: Penalty | None
    hyperparameters: dict[str, float]


@dataclass
class Fitter:
    """Fits models of any orders to one of a record's outputs.

    Attributes:
        output: Which output, and ``outputs`` of how many: a fixed penalty covers them all.
    """

    prior: Any
    tuning: str
    band: Prefilter | None
    output: int
    outputs: int
    _latest: tuple[Polynomials, ...] = ()
    _pilots: dict[tuple[int, ...], Pilot] = field(default_factory=dict)

    def choose(self, record: Record, given: Mapping[str, Any], criterion: str) -> Chosen[Estimate]:
        """Search the orders that are ranges or None, on a record with one output."""
        (choices, start), inputs = choices_of(record, given), record.u.shape[1]
        searching = any(len(values) > 1 for values in choices.values())
        chosen = search_orders(
            record,
            choices,
            lambda part, named: self._fit(part, named_orders(named, inputs), final=not searching),
            quality=lambda estimate: _quality(estimate.fit),
            errors=lambda estimate, longer: _errors_on(estimate.fit, longer),
            criterion=criterion,
            start=start,
            moves=moves(inputs, given),
            whole_grid=1 if any(order is None for order in given.values()) else WHOLE_GRID,
        )
        estimate, orders = chosen.fit, named_orders(chosen.orders, inputs)
        if searching:
            self._latest = (estimate.fit.system,)
            estimate = self._fit(record, orders, final=True)
        if self.band:
            penalty = self._fixed(record, orders, np.arange(orders.count))
            estimate = estimate._replace(fit=FocusedFit.about(estimate.fit, orders, penalty))
        if "nf" in given:
            first = named_orders({k: max(start[k], c[0]) for k, c in choices.items()}, inputs)
            check_stable_plant(estimate.fit, self._pilot(record, first))
        return replace(chosen, fit=estimate)

    def _fit(self, record: Record, orders: Orders, final: bool) -> Estimate:
        """Fit given orders; under a focus, only the plant. The latest fit is one of the starts.

        Candidates, which are not final, are fitted roughly. They don't try an unknown steady state,
        which moves the estimate little and their scores by chance.
        """
        fitted = replace(orders, nc=0, nd=0) if self.band else orders
        places = orders.plant_places if self.band else np.arange(orders.count)
        size = fitted.count + sum(fitted.nf) + fitted.noise_states
        if not final and self.prior is None and 3 * size > record.weight.sum():
            raise EstimationError(
                "The record is too short to tell such orders apart. Give lower ones, or a prior."
            )
        pilot, penalty = self._pilot(record, fitted), self._fixed(record, orders, places)
        if tuned := self.prior is not None and not penalty:
            ridge = _STARTING_RIDGE * pilot.variance * np.eye(fitted.count)
            penalty = Quadratic(ridge, np.zeros(fitted.count))
        fit = fit_polynomial(
            record,
            fitted,
            pilot=pilot,
            starts=self._latest,
            rests=[rest for rest in likely_rests(record) if final or rest == "first"],
            penalty=penalty,
            band=self.band,
            **({} if final else _ROUGH),
        )
        used, hyperparameters = None, dict[str, float]()
        if tuned:
            found, used, hyperparameters = regularize(
                fit.errors,
                fit.solution.theta,
                self.prior,
                self.tuning,
                units=_units(record, fitted),
            )
            fit = PolynomialFit(fit.errors, finish(fit.errors, found))
        fit = made_stable(without_noise(fit))
        self._latest = () if final else (fit.system,)
        return Estimate(fit, places, used, hyperparameters)

    def _pilot(self, record: Record, orders: Orders) -> Pilot:
        key = len(record), *orders.nk
        if key not in self._pilots or self._pilots[key].order < max(orders.sizes):
            self._pilots[key] = Pilot(record, orders.nk, max(orders.sizes))
        return self._pilots[key]

    def _fixed(self, record: Record, orders: Orders, places: Ints) -> Quadratic | None:
        """The part of a fixed penalty that is on this output's coefficients at these places."""
        if not isinstance(self.prior, Penalty):
            return None
        own = ranks([orders] * self.outputs)[self.output]
        matrix, nominal = self.prior.quadratic(orders.count * self.outputs)
        if np.delete(matrix[own], own, axis=1).any():
            raise EstimationError(
                "The penalty ties together parameters of different outputs, which are fitted one "
                "by one. Set those entries of its matrix to zero, or use rs.state_space."
            )
        share = Penalty(1.0, matrix[np.ix_(own, own)], nominal[own])
        matrix, nominal = _units(record, orders).inward(share)
        return Quadratic(matrix[np.ix_(places, places)], nominal[places])


def _units(record: Record, orders: Orders) -> Units:
    scale, y_scale = np.ones(orders.count), float(record.scaling.y_scale[0])
    for at, u_scale in zip(orders.places["b"], record.scaling.u_scale, strict=True):
        scale[at] = y_scale / u_scale
    blocks = {
        name: at.stop - at.start
        for part, places in orders.places.items()
        for name, at in zip(channel_names(part, len(places)), places, strict=True)
        if at.stop > at.start
    }
    return Units(scale, 0.0, y_scale**2, tuple(blocks.values()), tuple(blocks))


def _quality(fit: PolynomialFit) -> Quality:
    """The loss over all measured samples, with a parameter for each that doesn't count.

    Initial states count even when they were found to be at rest, or high orders would be cheap.
    """
    errors = fit.errors
    share, samples = errors.rows / errors.samples, float(errors.record.weight.sum())
    states = bool(errors.rest) * len(errors.runs) * (sum(fit.orders.nf) + fit.orders.noise_states)
    parameters = fit.optimism + states + share * (samples - errors.samples)
    return Quality(fit.variance * errors.samples / samples, parameters, share * samples)


def _errors_on(fit: PolynomialFit, record: Record) -> Array:
    """The errors on a record whose experiments carry on from the fit's."""
    band = fit.errors.band
    longer = PolynomialErrors(record, fit.orders, rest=fit.errors.rest, band=band)
    if longer.size != fit.errors.size:
        raise EstimationError('An experiment is too short to cross-validate. Use criterion="bic".')
    longer.loss(fit.solution.theta)
    errors = longer.errors()[:, None]
    return band(errors, record.bounds) if band else errors
