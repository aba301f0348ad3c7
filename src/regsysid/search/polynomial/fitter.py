"""One output's polynomial model under a user's options: its prior, focus, orders and delays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError
from regsysid._limits import MAX_LAGS, MAX_ORDER
from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.dynamics.polynomials import Polynomials
from regsysid.prediction_error.driver import Quadratic
from regsysid.prediction_error.focus import Prefilter
from regsysid.prediction_error.polynomial.errors import PolynomialErrors
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import Orders, blank
from regsysid.prediction_error.regularized import Units, regularize
from regsysid.regression.penalty import Penalty
from regsysid.search.criteria import Quality
from regsysid.search.delay import find_delays
from regsysid.search.feedback import fed_back, has_feedback
from regsysid.search.orders import (
    WHOLE_GRID,
    Chosen,
    by_channel,
    channel_names,
    order_choices,
    search_orders,
)
from regsysid.search.polynomial.pilot import Pilot
from regsysid.search.polynomial.race import finish, fit_polynomial, likely_rests
from regsysid.search.polynomial.variants import FocusedFit, made_stable, without_noise

_DEFAULTS = {
    "na": range(1, 13),
    "nb": range(1, 13),
    "nc": range(13),
    "nd": range(13),
    "nf": range(1, 13),
}
_EACH_INPUT = ("nb", "nf", "nk")
_DELAY_REACH = 6
"""How far past the first estimate of a delay the search may go."""
_ROUGH: dict[str, Any] = {"thorough": False, "iterations": 20, "tolerance": 0.05}
"""How candidates are fitted."""
_CLEAN = 1e-9
"""A pilot's variance under which the record has no noise, so that feedback can't be tested."""
_STARTING_RIDGE = 30.0
"""In noise variances. It keeps a start from fitting noise until a prior is tuned."""


class Estimate(NamedTuple):
    """A fit, with the penalty on its coefficients in the user's units and what was tuned."""

    fit: PolynomialFit
    penalty: Penalty | None
    hyperparameters: dict[str, float]


@dataclass
class Fitter:
    """Fits models of any orders to one of a record's outputs.

    Attributes:
        output: Which output, and ``outputs`` of how many: a fixed penalty covers them all.
    """

    prior: Any = None
    tuning: str = "evidence"
    band: Prefilter | None = None
    output: int = 0
    outputs: int = 1
    _latest: tuple[Polynomials, ...] = ()
    _pilots: dict[tuple[int, ...], Pilot] = field(default_factory=dict)

    def choose(self, record: Record, given: Mapping[str, Any], criterion: str) -> Chosen[Estimate]:
        """Search the orders that are ranges or None, on a record with one output."""
        choices, start = _choices(record, given)
        searching = any(len(values) > 1 for values in choices.values())
        inputs = record.u.shape[1]
        chosen = search_orders(
            record,
            choices,
            lambda part, named: self.fit(part, _orders(named, inputs), final=not searching),
            quality=_quality,
            errors=_errors_on,
            criterion=criterion,
            start=start,
            moves=_moves(inputs, given),
            whole_grid=1 if any(order is None for order in given.values()) else WHOLE_GRID,
        )
        if searching:
            self._latest = (chosen.fit.fit.system,)
            chosen = replace(chosen, fit=self.fit(record, chosen.fit.fit.orders))
        if "nf" in given:
            first = _orders({name: max(start[name], c[0]) for name, c in choices.items()}, inputs)
            _check_stable_plant(chosen.fit.fit, self._pilot(record, first))
        return chosen

    def fit(self, record: Record, orders: Orders, final: bool = True) -> Estimate:
        """Fit given orders. The latest fit is one of the starts.

        Candidates, which are not final, are fitted roughly. They don't try an unknown steady state,
        which moves the estimate little and their scores by chance.
        """
        fitted = replace(orders, nc=0, nd=0) if self.band else orders
        places = orders.plant_places if self.band else np.arange(orders.count)
        pilot = self._pilot(record, fitted)
        crowded = 3 * (fitted.count + sum(fitted.nf) + fitted.noise_states) > record.weight.sum()
        if crowded and not final and self.prior is None:
            raise EstimationError(
                "The record is too short to tell such orders apart. Give lower ones, or a prior."
            )
        fixed = self._share(orders) if isinstance(self.prior, Penalty) else None
        penalty = _units(record, fitted).inward(_part(fixed, places)) if fixed else None
        tuned = self.prior is not None and not fixed
        if tuned:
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
        estimate = Estimate(fit, fixed, {})
        if tuned:
            estimate = self._tuned(estimate.fit, places, orders.count)
        fit = made_stable(without_noise(estimate.fit))
        if self.band:
            fit = FocusedFit.about(
                fit, orders, _units(record, orders).inward(fixed) if fixed else None
            )
        self._latest = () if final else (fit.system,)
        return estimate._replace(fit=fit)

    def _pilot(self, record: Record, orders: Orders) -> Pilot:
        key = len(record), *orders.nk
        if key not in self._pilots or self._pilots[key].order < max(orders.sizes):
            self._pilots[key] = Pilot(record, orders.nk, max(orders.sizes))
        return self._pilots[key]

    def _tuned(self, fit: PolynomialFit, places: Ints, count: int) -> Estimate:
        errors, units = fit.errors, _units(fit.errors.record, fit.orders)
        found = regularize(errors, fit.solution.theta, self.prior, self.tuning, units=units)
        assert found.penalty is not None
        matrix, nominal = np.zeros((count, count)), np.zeros(count)
        matrix[np.ix_(places, places)], nominal[places] = found.penalty.quadratic(len(places))
        fit = PolynomialFit(errors, finish(errors, found.solution))
        return Estimate(fit, Penalty(1.0, matrix, nominal), found.hyperparameters)

    def _share(self, orders: Orders) -> Penalty:
        """This output's part of the fixed penalty."""
        entries = blank([orders] * self.outputs)[1]
        places = np.searchsorted(np.sort(np.concatenate(entries)), entries[self.output])
        matrix, nominal = self.prior.quadratic(orders.count * self.outputs)
        if np.delete(matrix[places], places, axis=1).any():
            raise EstimationError(
                "The penalty ties together parameters of different outputs, which are fitted one "
                "by one. Set those entries of its matrix to zero, or use rs.state_space."
            )
        return _part(Penalty(1.0, matrix, nominal), places)


def _check_stable_plant(fit: PolynomialFit, pilot: Pilot) -> None:
    """Refuse a fit of B/F that an unstable pilot beats, under feedback or without noise."""
    beaten = pilot.diverges and pilot.beats(fit.noise, fit.errors.samples)
    if beaten and (pilot.variance < _CLEAN or has_feedback(fit.errors.record)):
        raise EstimationError(
            "The record seems to be of an unstable plant in closed loop, which B/F can't predict. "
            "Use rs.armax, whose noise shares the plant's poles, or rs.state_space."
        )


def _part(penalty: Penalty, places: Ints) -> Penalty:
    return Penalty(1.0, penalty.matrix[np.ix_(places, places)], penalty.nominal[places])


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


def _quality(estimate: Estimate) -> Quality:
    """The loss over all measured samples, with a parameter for each that doesn't count.

    Initial states count even when they were found to be at rest, or high orders would be cheap.
    """
    fit = estimate.fit.plant if isinstance(estimate.fit, FocusedFit) else estimate.fit
    errors = fit.errors
    share, samples = errors.rows / errors.samples, float(errors.record.weight.sum())
    states = bool(errors.rest) * len(errors.runs) * (sum(fit.orders.nf) + fit.orders.noise_states)
    parameters = fit.optimism + states + share * (samples - errors.samples)
    return Quality(fit.variance * errors.samples / samples, parameters, share * samples)


def _errors_on(estimate: Estimate, record: Record) -> Array:
    """The errors on a record whose experiments carry on from the fit's."""
    fit = estimate.fit.plant if isinstance(estimate.fit, FocusedFit) else estimate.fit
    band = fit.errors.band
    longer = PolynomialErrors(record, fit.orders, rest=fit.errors.rest, band=band)
    if longer.size != fit.errors.size:
        raise EstimationError('An experiment is too short to cross-validate. Use criterion="bic".')
    longer.loss(fit.solution.theta)
    errors = longer.errors()[:, None]
    return band(errors, record.bounds) if band else errors


def _choices(
    record: Record, given: Mapping[str, Any]
) -> tuple[dict[str, Sequence[int]], dict[str, int]]:
    """The values to try for each order, and those that a walk starts from."""
    choices: dict[str, Sequence[int]] = {}
    start = {}
    for order, value in given.items():
        values = (
            by_channel(order, value, record.u.shape[1]) if order in _EACH_INPUT else {order: value}
        )
        unknown = order == "nk" and any(each is None for each in values.values())
        first = find_delays(record)[0].tolist() if unknown else [int(order != "nk")] * len(values)
        # With no delay, an input that is fed back would be fitted by the controller's inverse.
        least = np.minimum(first, fed_back(record) if unknown else 0)
        for i, (name, each) in enumerate(values.items()):
            default = (
                range(least[i], first[i] + _DELAY_REACH) if order == "nk" else _DEFAULTS[order]
            )
            limit = MAX_LAGS if order == "nk" else MAX_ORDER
            choices[name] = order_choices(
                name, each, default, least=int(order == "nb"), limit=limit
            )
            start[name] = first[i]
    return choices, start


def _orders(named: Mapping[str, int], inputs: int) -> Orders:
    nb, nf, nk = (
        tuple(named.get(name, 0) for name in channel_names(order, inputs)) for order in _EACH_INPUT
    )
    return Orders(named.get("na", 0), nb, named.get("nc", 0), named.get("nd", 0), nf, nk)


def _moves(inputs: int, given: Mapping[str, Any]) -> list[dict[str, int]]:
    """Orders that tend to rise together, and those that trade against B's length."""
    names = list(zip(*(channel_names(order, inputs) for order in _EACH_INPUT), strict=True))
    delays = [{nb: -1, nk: 1} for nb, _, nk in names]
    if "na" in given:
        plant = {"na": 1, **{nb: 1 for nb, _, _ in names}}
        return [{**plant, "nc": 1}, *delays, plant, {"na": 1, "nc": 1}]
    plants = [{nb: 1, nf: 1} for nb, nf, _ in names]
    return [*plants, {"nc": 1, "nd": 1}, *delays, *({nb: -1, nf: 1} for nb, nf, _ in names)]
