"""The best model of a record, with no orders asked."""

from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np

from regsysid._threads import single_threaded
from regsysid.data.data import Data
from regsysid.data.record import Record, Scaling
from regsysid.dynamics.balancing import with_noise
from regsysid.dynamics.kalman import with_stable_predictor
from regsysid.estimators.preparation import prepare
from regsysid.models.building import linear_model
from regsysid.models.linear import LinearModel
from regsysid.models.model import Model, warned
from regsysid.models.uncertainty import Spread
from regsysid.selection.linear import account
from regsysid.selection.linear.choice import choose
from regsysid.selection.linear.combination import average, simplest
from regsysid.selection.linear.findings import is_nonlinear
from regsysid.selection.linear.integrators import diverges, snapped, with_integrators
from regsysid.selection.linear.leftovers import leftovers, noise_model
from regsysid.selection.linear.survey import Survey


@overload
def identify(
    data: Data, nonlinear: Literal[False] = False, *, outliers: str = ...
) -> LinearModel: ...
@overload
def identify(data: Data, nonlinear: bool, *, outliers: str = ...) -> Model: ...
@single_threaded
def identify(data: Data, nonlinear: bool = False, *, outliers: str = "auto") -> Model:
    """Fit the best model of a record, with no method, order or delay asked.

    Models of several kinds are weighed by their errors on samples that they weren't fitted to.
    Their average is cut to the lowest order that loses nothing, and its bands hold the uncertainty
    of the choice too. ``model.report`` says what was tried and found.

    Args:
        data: The record.
        nonlinear: Also try nonlinear models. The linear one is returned if none beats it.
        outliers: "auto" leaves out wild samples, and "keep" fits them.
    """

    def fit_linear(part: Data) -> LinearModel:
        return _linear(prepare(part, outliers=outliers))

    if not nonlinear:
        return warned(fit_linear(data))
    from regsysid.selection.nonlinear import identify_nonlinear

    return warned(identify_nonlinear(data, fit_linear, outliers))


def _linear(given: Record) -> LinearModel:
    """Every step works in scaled units, and the last one alone returns to the user's."""
    inputs, outputs = given.u.shape[1], given.y.shape[1]
    record = replace(given, scaling=Scaling.none(inputs, outputs))
    survey = Survey(record)
    choice, in_plant = choose(survey), np.arange(inputs + outputs) < inputs
    sources: list[Spread] = []
    for member, weights in zip(choice.members, choice.weights, strict=True):
        if weights.any():
            model = member.fit(record) if survey.is_part else member.model
            sources.append(replace(model.bands.spreads[0], weight=np.outer(weights, in_plant)))
    if choice.kind == "integrating":
        sources = [with_integrators(sources[0], len(survey.record))]

    delays = [member.delays for member in choice.members]
    findings, silent = {"feedback": survey.feedback}, np.zeros(outputs, bool) | choice.silent
    rest: dict[str, Any]
    if diverges(model.plant, len(record)):
        # Only the predictor can be run, so the noise model and operating point stay the fit's own.
        sources = [replace(sources[0], weight=1.0)]
        plant = simplest(model.innovations_form, sources, record, delays, np.full(outputs, np.inf))
        system = with_stable_predictor(with_noise(plant, model.innovations_form))
        rest = {"noise": model.noise_covariance, "offset": model.y0, "input_offset": model.u0}
    else:
        plant = average(sources)
        missed = leftovers(plant, survey.record).disturbance
        findings["nonlinearity"] = is_nonlinear(plant, missed, survey.record)

        plant = replace(plant, C=plant.C * ~silent[:, None], D=plant.D * ~silent[:, None])
        plant = snapped(
            simplest(plant, sources, record, delays, missed.var(axis=0), findings["nonlinearity"])
        )
        left = leftovers(plant, record)
        colour, noise = noise_model(left.disturbance, record)
        system = with_noise(plant, colour.realized, tolerance=2 / len(record) ** 0.5)
        sources.append(replace(colour, weight=np.outer(np.ones(outputs), ~in_plant)))
        rest = {"noise": noise, "offset": left.offset, "input_offset": left.input_offset}

    report = account.report(given, choice, plant.order, findings, silent)
    return linear_model(given, system, report, sources=sources, **rest)
