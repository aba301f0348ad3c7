"""From a user's record to the one that the engines take: checked, scaled and filled in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from regsysid._errors import DataError, check_choice
from regsysid._text import spoken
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
_LISTED = 8


@dataclass
class Faults:
    """The samples that a fit works around.

    Attributes:
        missing: How many of each input, then of each output.
        outliers: The (sample, output) of each wild one.
    """

    missing: Ints
    outliers: list[tuple[int, int]] = field(default_factory=list)

    def add(self, other: "Faults", position: int) -> None:
        """Take in those of a piece that begins at the given sample."""
        self.missing = self.missing + other.missing
        self.outliers += [(position + sample, output) for sample, output in other.outliers]

    def noted(self, record: Record, data: Data) -> Record:
        """The record with all that a report tells of the data."""
        names = [spoken(name, "input") for name in data.inputs]
        names += (outputs := [spoken(name, "output") for name in data.outputs])
        notes = [
            f"Fitted around {counted(count, 'missing sample')} of {name}."
            for name, count in zip(names, self.missing.tolist(), strict=True)
            if count
        ]
        for i, name in enumerate(outputs):
            if rows := [sample for sample, output in self.outliers if output == i]:
                times = [f"{data[row : row + 1].time[0]:.8g}" for row in rows[:_LISTED]]
                where = ", ".join(times + ["…"] * (len(rows) > _LISTED))
                notes.append(
                    f"Fitted around {counted(len(rows), 'wild sample')} of {name}, "
                    f"at t = {where} {data.signals.time_unit}."
                )
        return replace(
            record,
            notes=(*data.notes, *notes),
            warnings=tuple(excitation_warnings(record)),
            outliers=tuple(self.outliers),
            fingerprint=fingerprint(data),
        )


def prepare(data: Data, offset: bool = True, outliers: str = "auto") -> Record:
    """Check a record, scale it, and fill in what is missing or wild.

    Args:
        data: The user's record.
        offset: Whether to take the means off.
        outliers: "auto" treats wild outputs as missing, and "keep" takes every sample as it is.
    """
    check_usable(data, outliers)

    def scaled(u: Array, y: Array, bounds: Ints) -> Record:
        u_scaled, *u_scaling = _standardized(u, data.inputs, "input", offset)
        y_scaled, *y_scaling = _standardized(y, data.outputs, "output", offset)
        scaling = Scaling(*u_scaling, *y_scaling)
        return Record(u_scaled, y_scaled, weights(y), bounds, scaling, data.signals, offset)

    record, faults = mended(data.arrays, scaled, outliers)
    return faults.noted(record, data)


def check_usable(data: Data, outliers: str) -> None:
    """Refuse what no estimator can take."""
    check_choice("outliers", outliers, ("auto", "keep"))
    if not isinstance(data, Data):
        raise DataError(f"A Data is needed, not {type(data).__name__}: rs.Data(u=u, y=y).")
    if not data.inputs or not data.outputs:
        raise DataError("A model needs at least one input and one output. Name both.")


def mended(
    runs: Sequence[tuple[Array, Array]],
    scaled: Callable[[Array, Array, Ints], Record],
    outliers: str,
) -> tuple[Record, Faults]:
    """Experiments as a record, with what is missing or wild filled in.

    Args:
        runs: (u, y) of each experiment.
        scaled: From u, y and the bounds, the record with its holes bridged by straight lines.
        outliers: "auto" or "keep".
    """
    (u, y), lengths = stacked(runs), [len(u) for u, _ in runs]
    bounds = np.array([0, *accumulate(lengths)])
    record, holes = scaled(u, y, bounds), (np.isnan(u), np.isnan(y))
    counts = [x.sum(axis=0) if x.any() else np.zeros(x.shape[1], np.int64) for x in holes]
    faults = Faults(np.concatenate(counts))
    if max(lengths) < _FEWEST_TO_CLEAN or len(y) - faults.missing.max() < _FEWEST:
        return replace(record, weight=record.weight * ~_blind(holes[0])), faults
    if outliers == "auto" and (wild := find_wild(record, holes[0])).any():
        faults.outliers = [(sample, output) for sample, output in np.argwhere(wild).tolist()]
        record = scaled(u, np.where(wild, np.nan, y), bounds)
    return filled(record, holes[0]) if faults.outliers or faults.missing.any() else record, faults


def stacked(runs: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """(u, y) of several runs, one after another."""
    if len(runs) == 1:
        return runs[0]
    return np.concatenate([u for u, _ in runs]), np.concatenate([y for _, y in runs])


def weights(y: Array) -> Array:
    """1 where a sample was measured, and otherwise 0."""
    return (~np.isnan(y)).astype(float)


def _standardized(
    x: Array, names: Sequence[str], role: str, centre: bool
) -> tuple[Array, Array, Array]:
    means = np.einsum("ij->j", x) / len(x)
    counts = np.isfinite(x).sum(axis=0).tolist() if np.isnan(means).any() else [len(x)]
    if (fewest := min(counts)) < _FEWEST:
        raise DataError(
            f"The {role} {names[counts.index(fewest)]!r} has {counted(fewest, 'measured sample')},"
            f" too few for a model. At least {_FEWEST} are needed: use a longer record."
        )
    if fewest < len(x):
        means, x = np.nanmean(x, axis=0), interpolate_missing(x)
    x = x - means * centre
    scales = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
    for j in (scales <= 1e-9 * np.abs(means)).nonzero()[0]:
        if np.ptp(x[:, j]) <= 1e-15 * abs(means[j]):
            remedy = "Leave it out, or use a record in which it moves"
            step = "; if it was stepped at the first sample, include samples from before that"
            raise DataError(
                f"The {role} {names[j]!r} is constant at {means[j]:.6g}, so it says nothing about "
                f"the dynamics. {remedy}{step * (role == 'input')}."
            )
    x /= scales
    return x, means * centre, scales


def find_wild(record: Record, lost: Mask) -> Mask:
    """Which outputs are wild, in a record whose holes are bridged; ``lost`` marks the inputs'."""
    wild = np.zeros(record.y.shape, bool)
    inputs = list(np.ascontiguousarray(record.u.T))
    for i, y in enumerate(np.ascontiguousarray(record.y.T)):
        if is_suspect([y, *inputs], record.bounds):
            signals, missing = np.array([y, *inputs]), record.weight[:, i] == 0
            gross = gross_samples(signals) & ~missing
            tame = interpolate_missing(np.where(gross | missing, np.nan, y)[:, None])
            tame = (tame - tame.mean()) / (tame.std() or 1.0)
            signals[0], delays = tame[:, 0], find_delays(replace(record.output(i), y=tame))[0]
            holes = np.vstack([gross | missing, lost.T])
            wild[:, i] = gross | wild_samples(signals, holes, delays, record.bounds)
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
    return replace(record, u=u, y=y, weight=record.weight * ~_blind(unknown))


def _blind(unknown: Mask) -> Mask:
    """Where an input has been unknown for four samples, as a column."""
    return (np.convolve(unknown.any(axis=1), np.ones(4))[: len(unknown)] == 4)[:, None]
