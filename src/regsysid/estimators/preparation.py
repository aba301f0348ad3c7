"""From a user's record to the one that the engines take: checked, scaled and filled in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regsysid._errors import DataError, check_choice
from regsysid._types import Array, Ints, Mask
from regsysid.data.data import Data
from regsysid.data.fingerprint import fingerprint
from regsysid.data.record import Record, Scaling
from regsysid.data.signals import counted, interpolate_missing
from regsysid.estimators.cleaning.checks import excitation_warnings
from regsysid.estimators.cleaning.outliers import gross_samples, is_suspect, wild_samples
from regsysid.estimators.cleaning.smoothing import fill
from regsysid.search.delay import find_delays

_FEWEST = 5
"""Measured samples of each signal."""
_FEWEST_TO_CLEAN = 20
"""Below this, no pilot model can be fitted: nothing counts as wild, and holes are interpolated."""


def prepare(data: Data, offset: bool = True, outliers: str = "auto") -> Record:
    """Check a record, scale it, and fill in what is missing or wild.

    Args:
        data: The user's record.
        offset: Whether to take the means off.
        outliers: "auto" treats wild outputs as missing, and "keep" takes every sample as it is.
    """
    check_choice("outliers", outliers, ("auto", "keep"))
    if not isinstance(data, Data):
        raise DataError(f"A Data is needed, not {type(data).__name__}: rs.Data(u=u, y=y).")
    if not data.inputs or not data.outputs:
        raise DataError("A model needs at least one input and one output. Name both.")
    u, y = (_stacked([run[k] for run in data.arrays]) for k in (0, 1))
    bounds = np.cumsum([0, *(len(u) for u, _ in data.arrays)])
    record, lost, notes = _scaled(data, u, y, bounds, offset), np.isnan(u), list(data.notes)
    cleanable = np.diff(bounds).max() >= _FEWEST_TO_CLEAN

    missing, wild = record.weight == 0, np.zeros(y.shape, bool)
    if outliers == "auto" and cleanable:
        wild = find_wild(record)
    for names, mask, kind in [
        (data.inputs, lost, "missing"),
        (data.outputs, missing, "missing"),
        (data.outputs, wild, "wild"),
    ]:
        if mask.any():
            notes += _notes(data, names, mask, kind)
    if len(notes) > len(data.notes):
        record = _scaled(data, u, np.where(wild, np.nan, y), bounds, offset)
        record = filled(record, lost) if cleanable else record
    return replace(
        record,
        notes=tuple(notes),
        warnings=tuple(excitation_warnings(record)),
        outliers=tuple(map(tuple, np.argwhere(wild).tolist())) if wild.any() else (),
        fingerprint=fingerprint(data),
    )


def _stacked(runs: list[Array]) -> Array:
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


def _scaled(data: Data, u: Array, y: Array, bounds: Ints, offset: bool) -> Record:
    """The record in scaled units, with its holes bridged by straight lines."""
    weight = (~np.isnan(y)).astype(float)
    u, *u_scaling = _standardized(u, data.inputs, "input", offset)
    y, *y_scaling = _standardized(y, data.outputs, "output", offset)
    return Record(u, y, weight, bounds, Scaling(*u_scaling, *y_scaling), data.signals, offset)


def _standardized(
    x: Array, names: Sequence[str], role: str, centre: bool
) -> tuple[Array, Array, Array]:
    means = np.einsum("ij->j", x) / len(x)
    counts = np.isfinite(x).sum(axis=0) if np.isnan(means).any() else np.full(len(names), len(x))
    if counts.min() < _FEWEST:
        raise DataError(
            f"The {role} {names[counts.argmin()]!r} has {counted(counts.min(), 'measured sample')},"
            f" too few for a model. At least {_FEWEST} are needed: use a longer record."
        )
    if counts.min() < len(x):
        means, x = np.nanmean(x, axis=0), interpolate_missing(x)
    x = x - means * centre
    scales = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
    for j in np.flatnonzero(scales <= 1e-9 * np.abs(means)):
        if np.ptp(x[:, j]) <= 1e-15 * abs(means[j]):
            remedy = "Leave it out, or use a record in which it moves"
            step = "; if it was stepped at the first sample, include samples from before that"
            raise DataError(
                f"The {role} {names[j]!r} is constant at {means[j]:.6g}, so it says nothing about "
                f"the dynamics. {remedy}{step * (role == 'input')}."
            )
    x /= scales
    return x, means * centre, scales


def find_wild(record: Record) -> Mask:
    """Which outputs are wild, in a record whose holes are bridged."""
    wild = np.zeros(record.y.shape, bool)
    inputs = list(np.ascontiguousarray(record.u.T))
    for i, y in enumerate(np.ascontiguousarray(record.y.T)):
        if is_suspect([y, *inputs], record.bounds):
            signals, missing = np.array([y, *inputs]), record.weight[:, i] == 0
            gross = gross_samples(signals) & ~missing
            tame = interpolate_missing(np.where(gross | missing, np.nan, y)[:, None])
            tame = (tame - tame.mean()) / (tame.std() or 1.0)
            signals[0], delays = tame[:, 0], find_delays(replace(record.output(i), y=tame))[0]
            wild[:, i] = gross | wild_samples(signals, gross | missing, delays, record.bounds)
    return wild


def filled(record: Record, lost: Mask) -> Record:
    """The record with its holes smoothed. Outputs count for nothing where inputs are long lost."""
    outputs, u = record.y.shape[1], record.u
    # An input that is moved in rare steps stayed where it was, if it is there on both sides.
    moves = np.diff(u, axis=0, prepend=u[:1]) != 0
    unknown = lost & (moves | (moves.mean(axis=0) > 0.25))
    holes = np.hstack([record.weight == 0, unknown]).T.copy()
    signals = np.hstack([record.y, u]).T.copy()
    signals = fill(signals, holes, find_delays(record), record.bounds)
    y, u = signals[:outputs].T.copy(), signals[outputs:].T.copy()
    blind = np.convolve(unknown.any(axis=1), np.ones(4))[: len(u)] == 4
    return replace(record, u=u, y=y, weight=record.weight * ~blind[:, None])


def _notes(data: Data, names: Sequence[str], mask: Mask, kind: str) -> list[str]:
    notes = []
    for name, column in zip(names, mask.T, strict=True):
        if len(rows := np.flatnonzero(column)):
            times = np.hstack(data.time)[rows[:8]]
            where = ", ".join(f"{time:.8g}" for time in times) + ", …" * (len(rows) > 8)
            where = f", at t = {where} {data.signals.time_unit}" * (kind == "wild")
            notes.append(f"Fitted around {counted(len(rows), kind + ' sample')} of {name}{where}.")
    return notes
