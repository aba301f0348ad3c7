"""From a fitted family of state-space systems to a model, with a prior if there is one."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regsysid._types import Array, Ints
from regsysid.estimators.remarks import not_converged
from regsysid.models.building import linear_model
from regsysid.models.fit_report import FitReport
from regsysid.prediction_error.regularized import Units, regularize
from regsysid.prediction_error.state_space.family import Fit, Problem
from regsysid.regression.penalty import Penalty
from regsysid.search.state_space.fits import quality


class Penalized(NamedTuple):
    """A fit, with the prior that it was made under."""

    fit: Fit
    penalty: Penalty | None
    hyperparameters: dict[str, Any]


def penalized(
    fit: Fit, prior: Any, tuning: str, scale: Array, shift: Array | float = 0.0
) -> Penalized:
    """Go on from a fit under a prior. The user's parameters are scale·θ + shift, θ's first ones."""
    if prior is None:
        return Penalized(fit, None, {})
    y_scale = fit.errors.record.scaling.y_scale
    units = Units(scale, shift, float(np.exp(2 * np.log(y_scale).mean())))
    problem = Problem(fit.errors.weighted(fit.weighting), fit.family)
    found = regularize(problem, fit.theta, prior, tuning, units=units, bounds=fit.family.bounds)
    return Penalized(
        problem.ended(found.solution, fit.iterations), found.penalty, found.hyperparameters
    )


def model_of(
    result: Penalized,
    method: str,
    report: dict[str, Any],
    entries: Ints | None = None,
    **fields: Any,
) -> Any:
    """The model in the user's units.

    Args:
        result: The fit.
        method: The name of the estimator.
        report: The estimator's own fields of the report.
        entries: The places in the system's vector that count as parameters; by default those that
            the family moves.
        fields: For ``linear_model``: a subclass and its fields.
    """
    fit, record = result.fit, result.fit.errors.record
    tangent = fit.family.tangent(fit.theta)
    entries = np.flatnonzero(tangent.any(axis=1)) if entries is None else entries
    summary = FitReport.of(
        record,
        method,
        hyperparameters=result.hyperparameters,
        scores=quality(fit).scores(float(np.prod(record.scaling.y_scale**2))),
        converged=fit.converged,
        iterations=fit.iterations,
        **report,
    )
    if not fit.converged:
        warning = not_converged("the model", fit.iterations)
        summary = replace(summary, warnings=(*summary.warnings, warning))
    return linear_model(
        record,
        fit.system,
        summary,
        noise=fit.noise,
        offset=fit.offset,
        input_offset=fit.input_offset,
        entries=entries,
        factor=tangent[entries] @ fit.factor,
        penalty=result.penalty,
        **fields,
    )
