"""From a user's record to the one that the engines take: checked, scaled and filled in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from regsysid._errors import DataError, check_choice
from regsysid._text import spoken
from regsysid._types import Array
from regsysid.data.data import Data
from regsysid.data.fingerprint import fingerprint
from regsysid.data.record import Record, Scaling
from regsysid.data.signals import Signals, counted
from regsysid.estimators.cleaning.checks import excitation_warnings
from regsysid.estimators.cleaning.outliers import find_wild
from regsysid.estimators.cleaning.smoothing import filled, unseen
from regsysid.estimators.scaling import FEWEST, scale_into, scaling_of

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

    missing: list[int]
    outliers: list[tuple[int, int]] = field(default_factory=list)

    def add(self, other: "Faults", position: int) -> None:
        """Take in those of a piece that begins at the given sample."""
        self.missing = [a + b for a, b in zip(self.missing, other.missing, strict=True)]
        self.outliers += [(position + sample, output) for sample, output in other.outliers]

    def noted(self, record: Record, data: Data) -> Record:
        """The record with all that a report tells of the data."""
        return replace(
            record,
            notes=(*data.notes, *self._notes(data)),
            warnings=tuple(excitation_warnings(record)),
            outliers=tuple(self.outliers),
            fingerprint=fingerprint(data),
        )

    def _notes(self, data: Data) -> Iterator[str]:
        for k, count in enumerate(self.missing):
            if count:
                role = "input" if k < len(data.inputs) else "output"
                name = spoken((data.inputs + data.outputs)[k], role)
                yield f"Fitted around {counted(count, 'missing sample')} of {name}."
        for i, name in enumerate(data.outputs):
            if rows := [sample for sample, output in self.outliers if output == i]:
                times = [f"{data[row : row + 1].time[0]:.8g}" for row in rows[:_LISTED]]
                where = ", ".join(times + ["…"] * (len(rows) > _LISTED))
                yield (
                    f"Fitted around {counted(len(rows), 'wild sample')} of "
                    f"{spoken(name, 'output')}, at t = {where} {data.signals.time_unit}."
                )


def prepare(data: Data, offset: bool = True, outliers: str = "auto") -> Record:
    """Check a record, scale it, and fill in what is missing or wild.

    Args:
        data: The user's record.
        offset: Whether to take the means off.
        outliers: "auto" treats wild outputs as missing, and "keep" takes every sample as it is.
    """
    check_usable(data, outliers)
    record, faults = mended(data.arrays, data.signals, offset, outliers)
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
    signals: Signals,
    offset: bool,
    outliers: str,
    units: Scaling | None = None,
) -> tuple[Record, Faults]:
    """Experiments as a record, with what is missing or wild filled in.

    Args:
        runs: (u, y) of each experiment.
        units: The scaling, if it is not to be that of these samples.
    """
    (u, y), lengths = stacked(runs), [len(u) for u, _ in runs]
    bounds = np.array([0, *accumulate(lengths)])

    def bridged(y: Array) -> tuple[Record, list[int]]:
        scaling = units or scaling_of(u, y, signals, offset)
        # One allocation, which is reused where three of a long record would be paged in afresh.
        store = np.empty(u.size + 2 * y.size)
        inputs, rest = store[: u.size].reshape(u.shape), store[u.size :].reshape(2, *y.shape)
        missing = scale_into(inputs, u, scaling.u_mean, scaling.u_scale)
        missing += scale_into(rest[0], y, scaling.y_mean, scaling.y_scale)
        rest[1] = ~np.isnan(y) if any(missing) else 1.0
        return Record(inputs, rest[0], rest[1], bounds, scaling, signals, offset), missing

    record, missing = bridged(y)
    faults, lost = Faults(missing), np.isnan(u) if any(missing) else np.zeros(u.shape, bool)
    if max(lengths) < _FEWEST_TO_CLEAN or len(y) - max(missing) < FEWEST:
        return replace(record, weight=record.weight * ~unseen(lost)), faults
    if outliers == "auto" and (wild := find_wild(record, lost)).any():
        faults.outliers = [(sample, output) for sample, output in np.argwhere(wild).tolist()]
        record = bridged(np.where(wild, np.nan, y))[0]
    return filled(record, lost) if faults.outliers or any(missing) else record, faults


def stacked(runs: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """(u, y) of several runs, one after another."""
    if len(runs) == 1:
        return runs[0]
    return np.concatenate([u for u, _ in runs]), np.concatenate([y for _, y in runs])
