"""FIR and ARX models, by regularized or plain least squares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from regsysid._deferred import Deferred
from regsysid._threads import single_threaded
from regsysid._types import Ints
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.estimators.cleaning.outliers import moves, without_shocks
from regsysid.estimators.preparation import prepare
from regsysid.estimators.remarks import plain_order
from regsysid.estimators.streaming import Stream, is_long
from regsysid.models.building import linear_model, operating_point
from regsysid.models.fit_report import FitReport
from regsysid.models.linear import LinearModel
from regsysid.models.model import warned
from regsysid.regression.arx import ArxFit, Fitter
from regsysid.regression.arx.poles import (
    doubtful_poles,
    is_unstable,
    nearest_stable,
    unstable,
    without_drift,
)
from regsysid.regression.hyperparameters import values
from regsysid.regression.penalty import Penalty
from regsysid.search.arx import choose, quality
from regsysid.search.feedback import has_feedback

Order = int | range | Sequence[int] | Sequence[Sequence[int]] | Ints | None

_REACH = {False: 15.0, True: 2.5}
"""By how many standard deviations an estimate may move to be stable, without and with feedback."""
_REWEIGHTINGS = 2
_UNSTABLE = "The model is unstable, so its free run diverges."
_FEEDBACK = (
    "The inputs follow the outputs, as in a closed loop, which may bias a FIR model. Use rs.arx "
    "or rs.identify."
)


@single_threaded
def fir(
    data: Data,
    nb: Order = None,
    nk: Order = None,
    prior: Any = "TC",
    *,
    tuning: str = "evidence",
    criterion: str | None = None,
    offset: bool = True,
    outliers: str | None = None,
) -> LinearModel:
    """Fit a finite impulse response: y(t) = b₀·u(t − nk) + … + b_(nb−1)·u(t − nk − nb + 1) + e(t).

    It is ``arx`` with ``na=0``, and takes the same arguments. Under a prior, its bands allow for
    coloured noise. It needs a record taken in open loop.
    """
    return warned(_estimate(data, (0, nb, nk), prior, tuning, criterion, offset, outliers))


@single_threaded
def arx(
    data: Data,
    na: Order = None,
    nb: Order = None,
    nk: Order = None,
    prior: Any = "TC",
    *,
    tuning: str = "evidence",
    criterion: str | None = None,
    offset: bool = True,
    outliers: str | None = None,
) -> LinearModel:
    """Fit A(q) y(t) = B(q) u(t − nk) + e(t), where A couples the outputs.

    An order is a number, a list with one for each signal, an array with a row for each output, a
    range to search, or None to have it chosen.

    Args:
        data: The record.
        na: The coefficients of A after the leading one.
        nb: The coefficients of B.
        nk: The delay, in samples.
        prior: "TC", "DC", "SS", "DI", "HF" or "ridge"; a sum such as "TC+HF"; an object from
            ``rs.priors`` or of your own; ``{"a": …, "b": …}`` for each polynomial its own; a list
            to choose from, or "auto" for TC, DC and SS; a fixed ``rs.Penalty``; or None for least
            squares. The last two drop the rows whose lags reach before the record.
        tuning: How hyperparameters are chosen: "evidence", "gcv" or "cv".
        criterion: How orders are chosen: "aic", "aicc", "bic", "fpe" or "cv". By default as the
            hyperparameters are, and by "aicc" without a prior.
        offset: Whether to estimate the operating point, or take it as zero.
        outliers: "auto" leaves out wild samples, and "keep" fits them. By default "keep" for least
            squares, and otherwise "auto".
    """
    return warned(_estimate(data, (na, nb, nk), prior, tuning, criterion, offset, outliers))


def _estimate(
    data: Data,
    orders: tuple[Order, Order, Order],
    prior: Any,
    tuning: str,
    criterion: str | None,
    offset: bool,
    outliers: str | None,
) -> LinearModel:
    outliers = outliers or ("keep" if prior is None else "auto")
    stream = Stream(data, offset, outliers) if is_long(data) else None
    record = stream.sample if stream else prepare(data, offset, outliers)
    fitter = Fitter(record, prior, tuning, stream)
    fit, candidates = choose(fitter, *orders, criterion)
    if stream:
        record = stream.record()
    elif outliers == "auto" and not fit.structure.finite:
        for _ in range(_REWEIGHTINGS):
            calmer = without_shocks(record, fit.errors(record), _settling(fit))
            if not calmer or _is_step_test(record):
                break
            record = calmer
            fit, candidates = choose(Fitter(record, prior, tuning), *orders, criterion)
    if fitter.regularized:
        fit, notes = made_sound(record, fit)
    else:
        notes = (_UNSTABLE,) if is_unstable(fit.system.a) else ()
    if any(estimate.colour for estimate in fit.estimates) and has_feedback(record):
        record = replace(record, warnings=(*record.warnings, _FEEDBACK))
    penalty = prior if prior is None or isinstance(prior, Penalty) else fit.penalty
    return arx_model(record, fit, penalty, candidates=candidates, notes=notes)


def _settling(fit: ArxFit) -> int:
    """For how many rows the unknown past of an experiment may add more to an error than noise."""
    tails = (np.sum(p**2, axis=1)[:, ::-1].cumsum(axis=1) for p in (fit.system.a, fit.system.b))
    return max(int((tail > fit.noise.diagonal()[:, None]).sum(axis=1).max()) for tail in tails)


def made_sound(record: Record, fit: ArxFit) -> tuple[ArxFit, tuple[str, ...]]:
    """The fit without a drift in G, and stable unless the data object; and notes of that."""
    notes, poles = [], doubtful_poles(fit.system.a)
    if len(poles) and unstable(poles).any():
        stable = nearest_stable(fit, _REACH[has_feedback(record)])
        notes.append("Poles just outside the unit circle were moved in." if stable else _UNSTABLE)
        fit, poles = (stable, doubtful_poles(stable.system.a)) if stable else (fit, poles[:0])
    if len(poles) and not _is_step_test(record) and (steady := without_drift(fit, poles)):
        return steady, ("A slow drift that the inputs don't explain was left to the noise model.",)
    return fit, tuple(notes)


def _is_step_test(record: Record) -> bool:
    """Whether an input moves too seldom to tell its response from a drift."""
    return any(len(moves(u)) <= 4 for u in record.u.T)


def arx_model(
    record: Record, fit: ArxFit, penalty: Deferred[Penalty | None] = None, **remarks: Any
) -> LinearModel:
    """The model in the user's units. The remarks are further fields of its report."""
    system, structure, estimates = fit.system, fit.structure, fit.estimates
    orders = {"na": structure.na} if not structure.finite else {}
    orders |= {"nb": structure.nb, "nk": structure.nk}
    log_scale = record.scaling.log_variance
    scores = {**quality(fit).scores(log_scale), "dof": fit.dof}
    if tuned := fit.tuned:
        scores["log evidence"] = -(fit.evidence + fit.rows * log_scale) / 2
    priors = dict.fromkeys(prior.name for each in tuned for prior in each.priors)
    report = FitReport.of(
        record,
        ("ARX" if "na" in orders else "FIR") + (f" ({', '.join(priors)})" if priors else ""),
        samples=estimates[0].equation.sums.length,
        orders={name: plain_order(order) for name, order in orders.items() if order.size},
        hyperparameters=_hyperparameters(record, fit),
        scores=scores,
        converged=all(each.converged for each in tuned),
        iterations=max((each.iterations for each in tuned), default=0),
        warnings=tuple(dict.fromkeys(text for each in estimates for text in each.warnings)),
        **remarks,
    )
    offset, input_offset = operating_point(system.a.sum(axis=2), system.b.sum(axis=2), fit.constant)
    return linear_model(
        record,
        system,
        report,
        noise=fit.noise,
        offset=offset,
        input_offset=input_offset,
        entries=fit.entries,
        factor=lambda: fit.factor,
        penalty=penalty,
    )


def _hyperparameters(record: Record, fit: ArxFit) -> dict[str, float]:
    """Named like "decay" for a single polynomial, and otherwise "a.decay" or "b[0,1].decay"."""
    outputs, named = len(fit.estimates), {}
    several = (outputs, record.u.shape[1]) != (1, 1)
    for i, tuned in enumerate(fit.tuned):
        for (signal, _, _), prior in zip(fit.structure.lags[i], tuned.priors, strict=False):
            part, j = ("a", signal) if signal < outputs else ("b", signal - outputs)
            named[part + several * f"[{i},{j}]"] = values(prior)
    prefixed = len(named) > 1
    return {
        prefixed * f"{part}." + name: value
        for part, found in named.items()
        for name, value in found.items()
    }
