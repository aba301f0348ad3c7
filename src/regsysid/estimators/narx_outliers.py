"""Wild samples of a nonlinear record, judged by a kernel model's own residuals.

A linear model would take a nonlinear system's true peaks for wild, and a kernel model may pass
through a wild sample. So the first names suspects, and the second, fitted without them, judges.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regsysid._types import Array, Mask
from regsysid.data.data import Data
from regsysid.data.record import Record
from regsysid.data.signals import counted
from regsysid.estimators.preparation import prepare
from regsysid.models.kernel import KernelModel
from regsysid.regression.lagged import full_rows

_WILD = 7.0
"""Standard deviations past which a residual is wild."""
_SMALL = 0.05
"""A residual below this share of the output's standard deviation does no harm."""
_SUSPECTS = 300
"""The largest residuals, which are judged with the model's uncertainty at their regressors."""

_ROUNDS = 4
"""The most refits while the wild samples, or the values filled in, still change."""

Fit = Callable[..., KernelModel]
"""It takes a record and, when it is called again, its ``earlier`` model."""


def cleaned(data: Data, offset: bool, outliers: str, fit: Fit) -> tuple[Record, KernelModel]:
    """The record without its wild samples and with its holes filled, and the model of it."""
    record = prepare(data, offset, outliers)
    original = prepare(data, offset, "keep") if record.outliers else record
    model, wild = fit(record), original.weight > record.weight
    for done in range(_ROUNDS):
        found = _wild_samples(model, original, wild) if outliers == "auto" else wild
        # A linear model filled the holes, and a kernel model takes some of them as regressors.
        refill = not done and len(model.system.fed_back) and record.weight.mean() < 0.98
        if np.array_equal(found, wild) and not refill:
            break
        wild, record = found, _refilled(_without(original, found), model)
        model = fit(record, earlier=model)
    return record, model


def _wild_samples(model: KernelModel, record: Record, left_out: Mask) -> Mask:
    """Where a record's outputs are wild, given a model that was fitted without those ``left_out``.

    A residual is held against its own spread: less than the noise's where the fit was drawn toward
    the sample, and more where the model had to guess.
    """
    system, wild = model.system, np.zeros_like(left_out)
    series, predicted = _predicted(model, record, left_out)
    measured = _in_model_units(model, record)[: system.outputs].T
    residuals = measured - predicted
    noise = model.scaled_noise(model.noise_covariance).diagonal()
    samples = full_rows(record.bounds, system.depth)
    first = np.delete(np.arange(len(record)), samples)
    for k, expansion in enumerate(system.expansions):
        rows = samples[record.weight[samples, k] > 0]
        sizes = np.abs(residuals[rows, k])
        suspects = np.argpartition(sizes, -min(_SUSPECTS, len(sizes)))[-_SUSPECTS:]
        x = system.regressors(series, rows[suspects])
        tied, remainder = expansion.spread(np.clip(x, *system.reach))
        leverage = np.sum(tied**2, axis=1) / noise[k]
        fitted = ~left_out[rows[suspects], k] & (leverage < 1)
        scores = sizes.copy()
        scores[suspects] /= np.sqrt(
            1 + np.where(fitted, -leverage, leverage) + remainder / noise[k]
        )
        spread = np.quantile(scores, 0.85) / 1.44
        wild[rows, k] = (scores > _WILD * spread) & (sizes > _SMALL)
        # The first samples have no prediction, and are held against the range of the others.
        tame = record.y[rows[~wild[rows, k]], k]
        beyond = np.maximum(tame.min() - record.y[first, k], record.y[first, k] - tame.max())
        wild[first, k] = (beyond > 2 * np.ptp(tame)) & (record.weight[first, k] > 0)
    new = wild & ~left_out
    if new.any() and len(system.fed_back):
        # The plant itself moved, if the next sample is better predicted with this one than without.
        blind = np.abs(measured - _predicted(model, record, left_out | new)[1])
        wild[:-1] &= ~(new[:-1] & (blind[1:] > np.abs(residuals[1:]) + np.abs(residuals[:-1]) / 4))
    return wild


def _without(record: Record, wild: Mask) -> Record:
    """The record with no weight on the wild samples, and its outputs scaled by the others."""
    if not wild.any():
        return record
    weight, units = record.weight * ~wild, record.scaling
    mean = np.average(record.y, axis=0, weights=weight) * record.offset
    scale = np.sqrt(np.average((record.y - mean) ** 2, axis=0, weights=weight))
    scale = np.where(scale > 0, scale, 1.0)
    note = f"Left out {counted(int(wild.sum()), 'wild sample')}, judged by the model's residuals."
    return replace(
        record,
        y=(record.y - mean) / scale,
        weight=weight,
        scaling=replace(
            units, y_mean=units.y_mean + units.y_scale * mean, y_scale=units.y_scale * scale
        ),
        notes=(*record.notes, note),
        outliers=tuple((sample, output) for sample, output in np.argwhere(wild).tolist()),
    )


def _refilled(record: Record, model: KernelModel) -> Record:
    """The record with the model's predictions in place of the outputs that have no weight."""
    predicted, measured = _predicted(model, record, record.weight == 0)[1], record.measured
    y = (model.unscaled_y(predicted) - record.scaling.y_mean) / record.scaling.y_scale
    y = np.clip(y, np.nanmin(measured, axis=0), np.nanmax(measured, axis=0))
    return replace(record, y=np.where(record.weight > 0, record.y, y))


def _in_model_units(model: KernelModel, record: Record) -> Array:
    """The outputs, then the inputs, (signals, samples)."""
    units = record.scaling
    shift = (np.r_[units.y_mean, units.u_mean] - model.mean) / model.scale
    stretch = np.r_[units.y_scale, units.u_scale] / model.scale
    return shift[:, None] + stretch[:, None] * np.array([*record.y.T, *record.u.T])


def _predicted(model: KernelModel, record: Record, left_out: Mask) -> tuple[Array, Array]:
    """The signals with predictions for the outputs left out or missing, and all the predictions."""
    system, series = model.system, _in_model_units(model, record)
    predicted, unknown = series[: system.outputs].T.copy(), left_out | (record.weight == 0)
    for rows in record.experiments:
        if rows.stop - rows.start > system.depth:
            later = slice(rows.start + system.depth, rows.stop)
            series[: system.outputs, later][unknown[later].T] = np.nan
            own = series[:, rows].copy()
            predicted[later] = system.run(own)
            series[:, rows] = own
    return series, predicted
