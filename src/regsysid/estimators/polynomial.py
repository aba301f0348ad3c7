"""What ``oe``, ``armax`` and ``bj`` share: one model for each output, joined."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from regsysid._errors import check_choice
from regsysid._progress import track
from regsysid._types import Ints
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.dynamics.stability import is_stable
from regsysid.estimators.preparation import prepare
from regsysid.estimators.remarks import no_effect, not_converged, plain_order
from regsysid.models.building import linear_model, operating_point
from regsysid.models.fit_report import FitReport
from regsysid.models.linear import LinearModel
from regsysid.prediction_error.focus import band_filter
from regsysid.prediction_error.polynomial.edge import is_at_edge
from regsysid.prediction_error.polynomial.fit import PolynomialFit
from regsysid.prediction_error.polynomial.orders import blank, ranks
from regsysid.prediction_error.regularized import check_prior
from regsysid.regression.penalty import Penalty
from regsysid.search.criteria import CRITERIA, shows_effect
from regsysid.search.feedback import has_feedback
from regsysid.search.polynomial.fitter import Estimate, Fitter

Order = int | range | None
InputOrder = Order | Sequence[Order] | Ints


def estimate(
    method: str,
    data: Data,
    orders: Mapping[str, Any],
    prior: Any = None,
    tuning: str = "evidence",
    criterion: str = "bic",
    focus: Any = None,
    offset: bool = True,
    outliers: str = "auto",
) -> LinearModel:
    """Fit the polynomial structure with these orders; the others are zero."""

    check_prior(prior, tuning)
    check_choice("criterion", criterion, CRITERIA)
    record = prepare(data, offset, outliers)
    band, outputs = band_filter(focus, record.signals.dt), range(record.y.shape[1])
    chosen = [
        Fitter(prior, tuning, band, i, len(outputs)).choose(record.output(i), orders, criterion)
        for i in (track(outputs, "Fitting outputs") if len(outputs) > 1 else outputs)
    ]
    fits = [each.fit.fit for each in chosen]
    names = record.signals.outputs if len(chosen) > 1 else ("",)
    report = FitReport.of(
        record,
        method,
        orders={name: plain_order([getattr(fit.orders, name) for fit in fits]) for name in orders},
        hyperparameters=_by_output(names, [each.fit.hyperparameters for each in chosen]),
        scores=_by_output(names, [each.scores for each in chosen]),
        converged=all(fit.solution.converged for fit in fits),
        iterations=max(fit.solution.iterations for fit in fits),
        candidates=tuple(
            {"output": name, **row} if name else row
            for name, each in zip(names, chosen, strict=True)
            for row in each.candidates
        ),
        **_remarks(record, fits, free_run=orders.keys() <= {"nb", "nf", "nk"} or band is not None),
    )
    if prior is not None and not isinstance(prior, Penalty):
        prior = _joined([each.fit for each in chosen])
    model = polynomial_model(record, fits, report, prior)
    _ = model.factor  # Until it is read, the model holds on to the record.
    return model


def polynomial_model(
    record: Record,
    fits: Sequence[PolynomialFit],
    report: FitReport,
    penalty: Penalty | None = None,
) -> LinearModel:
    """The model in the user's units, from a fit to each of the record's outputs."""
    system, entries = blank([fit.orders for fit in fits])
    places, vector = np.concatenate(entries), system.vector
    vector[places] = np.concatenate([fit.coefficients for fit in fits])
    rows = np.argsort(places)
    residuals = np.array([fit.residuals for fit in fits])
    products = residuals @ residuals.T
    sizes = np.sqrt([fit.noise for fit in fits] / np.maximum(products.diagonal(), 1e-300))
    weights, gains, constants = map(np.array, zip(*(fit.balance for fit in fits), strict=True))
    offset, input_offset = operating_point(np.diag(weights), gains, constants)
    return linear_model(
        record,
        system.with_vector(vector),
        report,
        noise=products * np.outer(sizes, sizes),
        offset=offset,
        input_offset=input_offset,
        entries=places[rows],
        factor=lambda: (block_diag(*(f.factor for f in fits)) if fits[1:] else fits[0].factor)[
            rows
        ],
        penalty=penalty,
    )


def _joined(estimates: Sequence[Estimate]) -> Penalty:
    """The penalty on all of the model's parameters, from those that were tuned for each output."""
    orders = [each.fit.orders for each in estimates]
    count = sum(each.count for each in orders)
    matrix, nominal = np.zeros((count, count)), np.zeros(count)
    for own, (_, places, penalty, _) in zip(ranks(orders), estimates, strict=True):
        assert penalty is not None
        matrix[np.ix_(own[places], own[places])], nominal[own[places]] = penalty.quadratic(
            len(places)
        )
    return Penalty(1.0, matrix, nominal)


def _remarks(record: Record, fits: Sequence[PolynomialFit], free_run: bool) -> dict[str, Any]:
    notes, warnings = [], []
    for name, fit in zip(record.signals.outputs, fits, strict=True):
        if fit.errors.rest:
            notes.append(f"{name} is taken to be at rest before the record, as the data suggest.")
        if is_at_edge(fit.errors, fit.solution.theta):
            notes.append(
                f"The predictor of {name} has a pole on the unit circle. Unless the plant "
                "integrates, the orders are probably too high."
            )
        if not is_stable(fit.orders.monic(fit.solution.theta, "a")):
            notes.append(f"The model of {name} is unstable, so its free run diverges.")
        if not fit.solution.converged:
            warnings.append(not_converged(name, fit.solution.iterations))
        gain, count = fit.effect / max(fit.variance, 1e-300), sum(fit.orders.nb + fit.orders.nf)
        if not shows_effect(gain, count, fit.errors.samples):
            warnings.append(no_effect(name))
    if free_run and has_feedback(record):
        warnings.append(
            "The record seems to be taken in closed loop, where a fit of the free-run error is "
            "biased. Use rs.bj or rs.armax, without a focus."
        )
    return {"notes": tuple(notes), "warnings": tuple(warnings)}


def _by_output(names: Sequence[str], numbers: Sequence[dict[str, float]]) -> dict[str, float]:
    return {
        f"{key} ({name})" if name else key: value
        for name, each in zip(names, numbers, strict=True)
        for key, value in each.items()
    }
