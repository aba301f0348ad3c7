"""Process models: a gain, a few time constants and a dead time."""

from dataclasses import replace
from typing import Any

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._text import listed
from regsysid._threads import single_threaded
from regsysid._types import Array
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.dynamics.process import ProcessCode
from regsysid.estimators.from_family import model_of, physical
from regsysid.estimators.preparation import prepare
from regsysid.models.model import warned
from regsysid.models.physical import ProcessModel
from regsysid.prediction_error.focus import band_filter
from regsysid.prediction_error.regularized import check_prior
from regsysid.prediction_error.state_space.descent import penalized
from regsysid.prediction_error.state_space.process import ProcessFamily
from regsysid.search.feedback import has_feedback
from regsysid.search.orders import order_choices
from regsysid.search.state_space.fits import DISTURBANCES, INITIAL, start_note
from regsysid.search.state_space.process import fit_process

_USUAL_ORDER = 2
"""Of a disturbance that is estimated."""


@single_threaded
def process(
    data: Data,
    structure: str = "P1D",
    *,
    disturbance: str | int | None = "auto",
    initial: str = "auto",
    prior: Any = None,
    tuning: str = "evidence",
    focus: tuple[float, float] | None = None,
    offset: bool = True,
    outliers: str = "auto",
) -> ProcessModel:
    """Fit Kp·(1 + Tz·s)·e^(−Td·s) / (s·(1 + Tp1·s)(1 + Tp2·s)(1 + Tp3·s)), or parts of it.

    No starting values are needed. The input is taken to be held between samples.

    Args:
        data: A record with one output. Each input gets a transfer function.
        structure: "P" and the number of poles, then any of I (an integrator), D (a dead time),
            U (two poles may be underdamped) and Z (a zero), such as "P2DUZ".
        disturbance: "none" fits the free run, and "estimate" a model of the disturbance too.
            "auto" does so under feedback. That model is ARMA of order 2, or of a number given here.
        initial: Whether experiments start in a "steady" state, in one to "estimate", or "auto".
        prior: A ``Penalty`` on the parameters, or "ridge".
        tuning: How a prior's weight is chosen: "evidence", "gcv" or "cv".
        focus: The band, in rad/s, that the free run is weighted toward.
        offset: Whether to estimate the operating point, or take it as zero.
        outliers: "auto" leaves out wild samples, and "keep" fits them.
    """
    code = ProcessCode.parse(structure)
    check_choice("initial", initial, INITIAL)
    check_prior(prior, tuning)
    record = prepare(data, offset, outliers)
    names, scale = _parameters(record, code)
    if isinstance(disturbance, str):
        check_choice("disturbance", disturbance, DISTURBANCES)
        disturbance = {"none": 0, "estimate": _USUAL_ORDER}.get(disturbance)
    feedback = disturbance is None and focus is None and has_feedback(record)
    order, *others = order_choices("disturbance", disturbance, [_USUAL_ORDER * feedback], limit=10)
    if others or (order and focus is not None):
        raise EstimationError('Give disturbance as one number, and as "none" with a focus.')

    fit = fit_process(record, code, order, initial, band_filter(focus, record.signals.dt))
    if prior is not None:  # A prior may move a dead time out of its sample.
        fit = penalized(
            replace(fit, family=ProcessFamily(record, code, order)), prior, tuning, scale
        )
    fields = physical(fit, names, scale * fit.theta[: len(scale)], scale)
    notes = [start_note(fit)]
    notes += ["The record shows feedback, so the disturbance was modelled too."] * feedback
    report = {
        "orders": {"structure": str(code), "disturbance": order},
        "notes": notes,
        "warnings": _doubts(*fields.values()),
        "findings": {"feedback": True} if feedback else {},
    }
    model = model_of(fit, "Process model", report, kind=ProcessModel, structure=str(code), **fields)
    return warned(model)


def _parameters(record: Record, code: ProcessCode) -> tuple[tuple[str, ...], Array]:
    """The parameters' names, and what turns their scaled values into the user's."""
    scaling, dt, inputs = record.scaling, record.signals.dt, record.u.shape[1]
    if record.y.shape[1] != 1:
        raise EstimationError(
            f"A process model has one output, and the data has {record.y.shape[1]}. Fit each "
            "output on its own, or use rs.state_space."
        )
    if np.count_nonzero(record.weight) < inputs * (len(code.names) + code.order) + 4:
        raise EstimationError(f"The record is too short for {code}. Use a simpler structure.")
    names = (name + f"[{j}]" * (inputs > 1) for j in range(inputs) for name in code.names)
    return tuple(names), code.units(scaling.y_scale / scaling.u_scale, dt)


def _doubts(names: tuple[str, ...], values: Array, factor: Array) -> tuple[str, ...]:
    unsure = np.linalg.norm(factor, axis=1) > np.abs(values) / 2
    gains = [name for name, bad in zip(names, unsure, strict=True) if bad and name[:2] == "Kp"]
    warning = (
        f"The data doesn't determine {listed(gains)}: the standard error is over half the "
        "value. The input may have no effect. If the output never settles, record for longer or "
        'use an integrator, as in "P1DI".'
    )
    return (warning,) if gains else ()
