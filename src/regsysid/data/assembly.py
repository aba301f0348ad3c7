"""From a table and the user's choice of columns to a record."""

import numpy as np

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.cells import numbers
from regsysid.data.data import Data
from regsysid.data.quality import signal
from regsysid.data.runs import Run
from regsysid.data.sampling import on_grid
from regsysid.data.signals import Signals
from regsysid.data.table import Column, Table
from regsysid.data.tags import on_one_clock
from regsysid.data.time_axis import Stretch

Choice = list[str | int]


def assemble(table: Table, inputs: Choice, outputs: Choice) -> Data:
    """The record in these columns of a table, on an even time grid."""
    if aligned := on_one_clock(table, inputs + outputs, len(inputs)):
        table, columns, nu = aligned, list(aligned.columns[1:]), len(inputs)
    else:
        columns, nu = choose(table, inputs, outputs)
    table.check_lengths(columns)
    values, units = np.empty((len(columns[0].values), len(columns)), order="F"), []
    for k, column in enumerate(columns):
        channel, unit = (numbers if aligned else signal)(table, column)
        if np.isnan(channel).all():
            raise DataError(
                f"{column.name!r} in {table.source} holds no good values. Choose another column."
            )
        values[:, k] = _held_if_sparse(table, column, channel) if k < nu else channel
        units.append(unit)
    _, parts, dt = on_grid(table, columns, values, nu)
    runs = [
        Run(np.ascontiguousarray(u), np.ascontiguousarray(y), float(part.time[0]))
        for part in filter(len, map(_trimmed, parts))
        for u, y in [np.hsplit(part.values, [nu])]
    ]
    return Data._of(runs, signals_of(columns, units, nu, dt), table.notes)


def choose(table: Table, inputs: Choice, outputs: Choice) -> tuple[list[Column], int]:
    """The chosen columns with the inputs first, and the number of inputs."""
    if not inputs and not outputs:
        inputs, outputs = [*table.inputs], [*table.outputs]
    if not inputs and not outputs:
        names = ", ".join(repr(column.name) for column in table.columns[:40])
        raise DataError(
            f"Name the inputs and the outputs (--input, --output). {table.source} has {names}."
        )
    columns = [table.find(name) for name in (*inputs, *outputs)]
    for k, column in enumerate(columns):
        if column in columns[:k]:
            raise DataError(f"The column {column.name!r} is chosen twice. Name each column once.")
    return columns, len(inputs)


def signals_of(columns: list[Column], units: list[str], nu: int, dt: float | None) -> Signals:
    """The description of these channels. Names that are alike are told apart."""
    names = [column.name for column in columns]
    names = [c.title if names.count(c.name) > 1 else c.name for c in columns]
    names = [f"{name} #{k}" if names.count(name) > 1 else name for k, name in enumerate(names, 1)]
    labels = (names[:nu], names[nu:], units[:nu], units[nu:])
    u_names, y_names, u_units, y_units = map(tuple, labels)
    return Signals(u_names, y_names, u_units, y_units, dt or 1.0, "s" if dt else "samples")


def _held_if_sparse(table: Table, column: Column, values: Array) -> Array:
    """Fill in an input that is logged only now and then, as when it changes."""
    known = ~np.isnan(values)
    if (
        2 * np.count_nonzero(known) > len(known)
        or 2 * np.sum(known[1:] & known[:-1]) >= known.sum()
    ):
        return values
    table.notes.append(f"Held {column.name!r} from each of its values to the next.")
    return values[np.maximum.accumulate(np.arange(len(values)) * known)]


def _trimmed(part: Stretch) -> Stretch:
    """Without the rows at either end in which every channel is missing."""
    if not np.isnan(part.values[[0, -1]]).all(axis=1).any():
        return part
    filled = np.flatnonzero(~np.isnan(part.values).all(axis=1))
    return part[filled[0] : filled[-1] + 1] if len(filled) else part[:0]
