"""Signals that each have their own time stamps, as historians export them, put on one clock.

Either a row holds one sample of one tag, or each column of values has a time column on its left.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from regsysid._errors import DataError
from regsysid._types import Array
from regsysid.data.clock import find_clock, find_clocks, stamps
from regsysid.data.names import key
from regsysid.data.quality import is_flags, signal
from regsysid.data.table import Column, Table

_TAG = re.compile(
    r"[\W_]*(tag|var|variable|name|entity|sensor|signal|channel|point|field|item|topic|parameter)"
    r"[\W_]*(name|id|path)?"
)
_VALUE = re.compile(r"[\W_]*(var|tag|float)?[\W_]*(value|val|state|wert|valor|valeur|reading)")


@dataclass(frozen=True)
class _Signal:
    column: Column
    time: Array


def tags_of(table: Table) -> list[str]:
    """The tags of a table with one row for each sample of each tag; none for any other table."""
    tags, values = _named(table, _TAG), _named(table, _VALUE)
    if tags is None or values is None or tags.values.dtype != pl.String:
        return []
    return [tag for tag in tags.values.unique(maintain_order=True) if tag]


def on_one_clock(table: Table, names: list[str | int], nu: int) -> Table | None:
    """The time and then these signals, of which ``nu`` are inputs. None if they share a clock.

    The clock is that of the output with the most samples. Where another signal has no sample
    within half a step, an input holds its last value, and an output is missing.
    """
    tagged = not table.has(names) and tags_of(table)
    signals = (_by_tag if tagged else _by_pair)(table, names)
    if not signals:
        return None
    leader = max(signals[nu:] or signals, key=lambda each: len(each.time))
    time = np.unique(leader.time)
    columns = [Column("Time", pl.Series(time), "s")]
    for k, each in enumerate(signals):
        values = _at(time, each, hold=k < nu)
        columns.append(replace(each.column, values=pl.Series(values)))
    if not all(np.array_equal(each.time, time) for each in signals):
        table.notes.append(
            f"The signals have their own time stamps. Took those of {leader.column.name!r}, "
            "with each input held until its next sample."
        )
    options = replace(table.options, time=None, time_unit=None)
    return Table(table.source, tuple(columns), options, notes=table.notes)


def _by_tag(table: Table, names: list[str | int]) -> list[_Signal]:
    tags, values, units = (_named(table, name) for name in (_TAG, _VALUE, re.compile("units?")))
    assert tags is not None and values is not None
    clock = find_clock(table, [values])
    if clock is None:
        raise DataError(f"{table.source} has a row for each tag, so name its time= (--time).")
    time = stamps(table, clock)
    index = Table(
        table.source, tuple(Column(tag, pl.Series()) for tag in tags_of(table)), table.options
    )
    flags, signals = [column for column in table.columns if is_flags(column)][:1], []
    for name in (index.find(name).name for name in names):
        rows = tags.values == name
        unit = str(units.values.filter(rows)[0]) if units else values.unit
        own = [Column(name, values.values.filter(rows), unit)]
        own += [replace(each, values=each.values.filter(rows)) for each in flags]
        lines = None if table.lines is None else table.lines.filter(rows)
        part = replace(table, columns=tuple(own), lines=lines)
        signals.append(_read(part, own[0], time[rows.to_numpy()]))
    return signals


def _by_pair(table: Table, names: list[str | int]) -> list[_Signal]:
    columns = [table.find(name) for name in names]
    if len(columns) < 2:
        return []
    clocks = [clock for clock in find_clocks(table, columns) if clock is not None]
    if len({(clock.values.dtype, len(clock.values)) for clock in clocks}) != 1:
        return []
    if all(clock is clocks[0] or clock.values.equals(clocks[0].values) for clock in clocks):
        return []
    # As one column, the dates count from one origin.
    joined = replace(clocks[0], values=pl.concat([clock.values for clock in clocks]))
    lines = None if table.lines is None else pl.concat([table.lines] * len(clocks))
    whole = replace(table, columns=(joined,), lines=lines)
    times = np.split(stamps(whole, joined), len(clocks))
    return [_read(table, column, time) for column, time in zip(columns, times, strict=True)]


def _read(table: Table, column: Column, time: Array) -> _Signal:
    values, unit = signal(table, column)
    order = np.argsort(time, kind="stable")[: np.count_nonzero(~np.isnan(time))]
    if not len(order):
        raise DataError(f"{column.name!r} in {table.source} has no time stamps. Choose another.")
    return _Signal(Column(column.name, pl.Series(values[order]), unit), time[order])


def _at(time: Array, source: _Signal, hold: bool) -> Array:
    reach = np.median(np.diff(time)) / 2 if len(time) > 1 else 0.0
    places = np.arange(len(source.time))
    nearest = np.rint(np.interp(time, source.time, places)).astype(int)
    latest = np.searchsorted(source.time, time, side="right") - 1 if hold else -1
    chosen = np.where(abs(source.time[nearest] - time) <= reach, nearest, latest)
    return np.where(chosen >= 0, source.column.values.to_numpy()[chosen], np.nan)


def _named(table: Table, pattern: re.Pattern[str]) -> Column | None:
    return next((column for column in table.columns if pattern.fullmatch(key(column.name))), None)
