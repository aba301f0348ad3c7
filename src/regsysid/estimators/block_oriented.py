"""Models with static curves on hidden signals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from regsysid._errors import DataError, EstimationError, check_choice, whole_number
from regsysid._limits import MAX_BLOCK_CHANNELS, MAX_BLOCK_ORDER, MAX_LAGS, check_limit
from regsysid._threads import single_threaded
from regsysid._types import Array, Ints
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.data.signals import counted
from regsysid.dynamics.tracking import Tracker
from regsysid.estimators.narx import fit_narx
from regsysid.estimators.narx_outliers import cleaned
from regsysid.estimators.preparation import prepare
from regsysid.models.block import BlockModel
from regsysid.models.fit_report import FitReport
from regsysid.models.model import warned
from regsysid.prediction_error.block_fit import BlockFit
from regsysid.prediction_error.runs import MOST_RUNS, Runs
from regsysid.search.blocks import ROLES, Growth, finished
from regsysid.search.delay import find_delays
from regsysid.search.orders import by_channel, order_choices

STRUCTURES = {
    "auto": ROLES,
    "hammerstein": ("input",),
    "wiener": ("output",),
    "hammerstein-wiener": ("input", "output"),
    "wiener-hammerstein": ("middle",),
    "feedback": ("loop",),
}
LEAST_SAMPLES = 40
"""In the longest experiment."""

_TUNED = 5_000
"""The samples on which the levels of noise are tuned."""
_LISTED = 8


@single_threaded
def block_oriented(
    data: Data,
    structure: str = "auto",
    order: Any = None,
    nk: Any = None,
    *,
    outliers: str = "auto",
    seed: int = 0,
) -> BlockModel:
    """Fit linear dynamics around static curves of hidden signals, by the error of the free run.

    Args:
        data: The record, of one or several experiments.
        structure: Where curves may go: "hammerstein" (on inputs), "wiener" (on outputs),
            "hammerstein-wiener", "wiener-hammerstein" (between two linear parts), "feedback"
            (such as friction or a hardening spring), or "auto" for any of them together.
        order: The number of states, a range to search, or None to search.
        nk: The dead time in samples, one number or one for each input. By default it is searched.
        outliers: "auto" leaves out wild samples of the outputs, and "keep" keeps them.
        seed: Picks the random starts of the search.
    """
    check_choice("structure", structure, STRUCTURES)
    whole_number("seed", seed)
    usual = Growth.orders if structure == "auto" else (1, 2, 3, 4, 5, 6, 8)
    orders = order_choices("order", order, usual, least=1, limit=MAX_BLOCK_ORDER)
    record = screened(data, outliers)
    _check(record, structure, max(orders))
    lags = dead_times(record) if nk is None else _given_lags(nk, record)
    growth = Growth(orders, STRUCTURES[structure], order is None, np.random.default_rng(seed))
    runs = Runs.of(record, lags)
    fits = growth.search(runs)
    curved = [fit for fit in fits if fit.roles]
    if not curved:
        raise EstimationError(
            "No model of this structure stays bounded in free run. Try another structure or "
            "order, or rs.identify for a linear model."
        )
    doubt = "A linear model does as well. The curves may be fitted to noise."
    candidates = tuple(_candidate(record, fit) for fit in curved[:_LISTED])
    warnings = () if fits[0].roles else (doubt,)
    best = finished(curved[0], runs)
    return warned(block_model(record, best, lags, candidates=candidates, warnings=warnings))


def screened(data: Data, outliers: str) -> Record:
    """The prepared record. A kernel model judges the samples that a linear one takes for wild."""
    record = prepare(data, outliers=outliers)
    return cleaned(data, True, outliers, fit_narx)[0] if record.outliers else record


def dead_times(record: Record) -> Ints:
    """Delays that are safely short of the true ones. The core's states make up the rest."""
    delays = find_delays(record).min(axis=0)
    return np.where(delays > 3, delays - 2, 0)


def _candidate(record: Record, fit: BlockFit) -> dict[str, Any]:
    """A row of the report's table."""
    errors = fit.runs.weight * fit.errors * record.scaling.y_scale
    return {
        "model": fit.name,
        "states": fit.system.order,
        "curves": ", ".join("+".join(curve.shapes) for curve in fit.system.curves),
        "fitted RMSE": float(np.sqrt(np.sum(errors**2) / fit.runs.count)),
    }


def block_model(
    record: Record, fit: BlockFit, lags: Ints, notes: Sequence[str] = (), **report: Any
) -> BlockModel:
    """The model in the user's units, with its noise tuned on the errors of the fit."""
    runs, units, system = fit.runs, record.scaling, fit.system
    measured = np.where(runs.weight > 0, runs.y, np.nan)
    share = min(_TUNED / len(runs.y), 1.0)
    heads = [slice(p.start, p.start + max(int(share * (p.stop - p.start)), 2)) for p in runs.parts]
    pieces = [(runs.u[rows], measured[rows], x) for rows, x in zip(heads, fit.states, strict=True)]
    poles = np.broadcast_to(runs.weighted_for(fit.errors).pole, runs.y.shape[1]).copy()
    tracker = Tracker.tuned(system, poles, pieces, fit.trace[:, system.states])
    one_step = [
        y[rows] - trace[:, -len(poles) :]
        for u, y, x in pieces
        for rows, trace in tracker.ahead(u, y, tracker.near(x), 1)
    ]
    z = fit.trace[:, : len(fit.roles)]
    if len(record.experiments) > MOST_RUNS:
        notes = (*notes, f"The longest {MOST_RUNS} experiments were used.")
    orders = {"order": system.order, "curves": len(fit.roles), "nk": lags.squeeze().tolist()}
    model = BlockModel.of(
        record,
        _covariance(np.concatenate(one_step)),
        report=FitReport.of(
            record,
            fit.name,
            orders=orders,
            converged=fit.is_settled,
            iterations=fit.solution.iterations if fit.solution else 0,
            notes=notes,
            **report,
        ),
        tracker=tracker,
        roles=fit.roles,
        lags=lags,
        ranges=np.array([z.min(axis=0), z.max(axis=0)]),
        entries=fit.entries,
        factor=fit.covariance_factor(),
        error_covariance=_covariance((measured - fit.trace[:, system.outputs]) * units.y_scale),
    )
    resting = system.run(np.zeros((1, len(lags))), model.rest)[0]
    return replace(model, y0=model.unscaled_y(resting))


def _covariance(errors: Array) -> Array:
    """About zero, over the samples that aren't NaN."""
    scaled = np.nan_to_num(errors) / np.sqrt(np.maximum(np.sum(~np.isnan(errors), axis=0), 1))
    return scaled.T @ scaled


def _check(record: Record, structure: str, order: int) -> None:
    inputs, outputs = record.u.shape[1], record.y.shape[1]
    remedy = "Model a few outputs at a time, from the inputs that matter."
    check_limit("The number of inputs and outputs", inputs + outputs, MAX_BLOCK_CHANNELS, remedy)
    if structure == "wiener-hammerstein" and (inputs * outputs > 1 or order < 2):
        raise EstimationError(
            "A Wiener–Hammerstein model has one input, one output and at least two states. "
            "Use structure='auto' for more channels."
        )
    longest = int(np.diff(record.bounds).max())
    if longest < LEAST_SAMPLES:
        raise DataError(
            f"The longest experiment has {counted(longest, 'sample')}, and a model with hidden "
            f"signals needs {LEAST_SAMPLES}. Use rs.narx or a linear model."
        )


def _given_lags(nk: Any, record: Record) -> Ints:
    lags = [whole_number("nk", lag) for lag in by_channel("nk", nk, record.u.shape[1]).values()]
    most = min(MAX_LAGS, int(np.diff(record.bounds).max()) // 2)
    check_limit("The dead time", max(lags), most, "Use a shorter one, or a longer record.")
    return np.array(lags)
