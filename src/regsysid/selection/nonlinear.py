"""The choice among linear, block-oriented and kernel models, by held-back free-run error."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regsysid._errors import FitWarning
from regsysid._limits import MAX_BLOCK_CHANNELS
from regsysid._progress import track
from regsysid._types import Array, Mask
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.estimators.block_oriented import LEAST_SAMPLES, block_model, dead_times
from regsysid.estimators.narx import fit_narx
from regsysid.estimators.preparation import prepare
from regsysid.models.kernel import KernelModel
from regsysid.models.linear import LinearModel
from regsysid.models.model import Model
from regsysid.prediction_error.runs import Runs
from regsysid.search.blocks import SCREENED, Growth
from regsysid.search.kernel_free_run import refined_on_free_run

_BLOCKS = 12
"""A record is cut into so many blocks, and every fourth is held back."""
_MARGIN = 0.95
"""A nonlinear model must bring the linear one's error down to this share."""


@dataclass(frozen=True)
class _Candidate:
    """A model of the kept samples, and how to fit it to all of them."""

    model: Model
    refit: Callable[[], Model]


def identify_nonlinear(
    data: Data, fit_linear: Callable[[Data], LinearModel], outliers: str = "auto"
) -> Model:
    """The model whose free run is best on held-back samples, refitted on all of them."""
    linear = fit_linear(data)
    record = prepare(data, outliers=outliers)
    if np.diff(record.bounds).max() < LEAST_SAMPLES:
        return _reported(linear, (), "The record is too short to try nonlinear models on.")
    held = np.arange(len(record)) * _BLOCKS // len(record) % 4 == 2
    kept = replace(record, weight=record.weight * ~held[:, None])

    candidates = [_Candidate(linear, lambda: linear)]
    for family in track((_block_oriented, _kernel), "Trying nonlinear models"):
        candidates += family(kept, record, linear)
    misses = [_miss(candidate.model, data, record, held) for candidate in candidates]
    rows = tuple(_row(c.model, miss, record) for c, miss in zip(candidates, misses, strict=True))
    sizes = [_size(miss) for miss in misses]
    best = int(np.argmin([_MARGIN * sizes[0], *sizes[1:]]))
    if not best:
        return _reported(linear, rows, "No nonlinear model beat this one on held-back samples.")
    note = (
        f"It was chosen by its free run on {held.sum():,} held-back samples, where its error was "
        f"{sizes[best] / sizes[0]:.2g} of the linear model's, and then refitted on all samples."
    )
    return _reported(candidates[best].refit(), rows, note)


def _block_oriented(kept: Record, record: Record, linear: LinearModel) -> Iterator[_Candidate]:
    if record.u.shape[1] + record.y.shape[1] > MAX_BLOCK_CHANNELS:
        return
    lags, growth, units = dead_times(record), Growth(), record.scaling
    guide = linear.plant.rescaled(1 / units.u_scale, 1 / units.y_scale)
    guide = replace(guide, lags=np.maximum(guide.lags, lags)).with_lags(lags)
    fits = growth.search(Runs.of(kept, lags), guide)
    if not fits or not fits[0].roles:
        return

    def refit() -> Model:
        runs = Runs.of(record, lags)
        short = len(runs.y) <= SCREENED
        again = growth.search(runs, guide, fits[:3]) if short else growth.refit(fits[:2], runs)
        return block_model(record, next(fit for fit in [*again, *fits] if fit.roles), lags)

    yield _Candidate(block_model(kept, fits[0], lags), refit)


def _kernel(kept: Record, record: Record, linear: LinearModel) -> Iterator[_Candidate]:
    first = fit_narx(kept)
    orders = first.report.orders

    def plain() -> KernelModel:
        return fit_narx(record, **orders)

    yield _Candidate(first, plain)
    if len(first.system.fed_back):
        yield _Candidate(
            refined_on_free_run(first, kept), lambda: refined_on_free_run(plain(), record)
        )


def _miss(model: Model, data: Data, record: Record, held: Mask) -> Array:
    """Each output's RMSE on the held-back samples, in scaled units, of a run through the record."""
    units, seen = record.scaling, (record.weight > 0) & ~held[:, None]
    u = units.u_mean + units.u_scale * record.u
    y = np.where(seen, units.y_mean + units.y_scale * record.y, np.nan)
    shown = data.with_arrays((u[rows], y[rows]) for rows in record.experiments)
    with warnings.catch_warnings(action="ignore", category=FitWarning), np.errstate(all="ignore"):
        runs = model.free_run(shown)
        run = np.concatenate(runs) if isinstance(runs, list) else runs
        errors = record.y - (run.reshape(record.y.shape) - units.y_mean) / units.y_scale
        weight = record.weight * held[:, None]
        return np.sqrt(np.sum(weight * errors**2, axis=0) / np.maximum(weight.sum(axis=0), 1))


def _size(miss: Array) -> float:
    """The geometric mean over the outputs, above the errors of rounding."""
    return float(np.nan_to_num(np.exp(np.mean(np.log(miss + 1e-6))), nan=math.inf))


def _row(model: Model, miss: Array, record: Record) -> dict[str, Any]:
    rmse = np.nan_to_num(miss * record.scaling.y_scale, nan=math.inf, posinf=math.inf)
    return {"model": model.describe().title, "held-back RMSE": rmse.squeeze().tolist()}


def _reported(model: Model, rows: tuple[dict[str, Any], ...], note: str) -> Model:
    report = model.report
    report = replace(report, candidates=rows or report.candidates, notes=(*report.notes, note))
    return replace(model, report=report)
