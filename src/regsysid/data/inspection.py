"""A look at a file before fitting: its columns, its sampling and what is wrong with it."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from regsysid._errors import DataError
from regsysid._limits import MAX_CHANNELS
from regsysid._text import Table as TextTable
from regsysid._text import printable
from regsysid._types import Array
from regsysid.data.cells import is_value, sample
from regsysid.data.clock import find_clock
from regsysid.data.dates import kind_of
from regsysid.data.options import Options
from regsysid.data.parquet import ParquetFile
from regsysid.data.quality import bad_rows, is_flags, signal
from regsysid.data.runs import CHUNK
from regsysid.data.sampling import on_grid
from regsysid.data.signals import counted
from regsysid.data.sources import locate, open_tables
from regsysid.data.table import Column, Table
from regsysid.data.tags import on_one_clock, tags_of

_COMPARED = 50
"""The columns among which pairs that move together are looked for."""


@dataclass(frozen=True)
class ColumnSummary:
    """What one column holds.

    Attributes:
        name: The name by which to choose it.
        unit: Its unit, or "".
        kind: "time", "number", "quality" or "text".
        missing: How many of its samples are missing or bad.
        low: Its least value, if it holds numbers.
        high: Its greatest value.
        remark: Anything else that helps to choose, such as "2 levels".
    """

    name: str
    unit: str
    kind: str
    missing: int = 0
    low: float | None = None
    high: float | None = None
    remark: str = ""


@dataclass(frozen=True, repr=False)
class Inspection:
    """What a file holds. It prints as a table.

    Attributes:
        source: The file's name.
        rows: The number of rows of data.
        columns: A summary of each column.
        time: The name of the time column, if there is one.
        dt: The time between samples in seconds, if it is known.
        notes: What reading does to the record.
        problems: What the user should know or mend before fitting.
    """

    source: str
    rows: int
    columns: tuple[ColumnSummary, ...]
    time: str | None
    dt: float | None
    notes: tuple[str, ...]
    problems: tuple[str, ...]

    def __repr__(self) -> str:
        sampling = "" if self.dt is None else f", dt = {self.dt:.6g} s"
        sampling += "" if self.time is None else f" from {self.time!r}"
        rows = []
        for number, c in enumerate(self.columns, 1):
            low, high = ("" if x is None else f"{x:.6g}" for x in (c.low, c.high))
            missing = f"{c.missing:,}" if c.missing else ""
            rows.append((str(number), c.name, c.unit, c.kind, missing, low, high, c.remark))
        table = TextTable(("#", "Column", "Unit", "Kind", "Missing", "Least", "Greatest", ""), rows)
        remarks = [f"Note: {x}" for x in self.notes] + [f"Problem: {x}" for x in self.problems]
        title = f"{self.source}: {counted(self.rows, 'row')}{sampling}"
        return (f"{printable(title)}\n\n{table}\n\n" + "\n".join(map(printable, remarks))).rstrip()


def inspect(
    source: Any,
    *,
    time: str | int | None = None,
    dt: float | None = None,
    time_unit: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | int | None = None,
    variable: str | None = None,
    encoding: str | None = None,
) -> Inspection:
    """Show the columns of a file or dataframe, its sampling, and what is wrong with it.

    The arguments are those of ``read``. A fault in one column is listed, not raised.
    """
    options = Options(time, dt, time_unit, decimal, date_order, sheet, variable, encoding)
    table, rows = _first_table(source, options)
    problems: list[str] = []
    if tags := tags_of(table):
        table.notes.append("Each row is one sample of one tag. Name tags as you would columns.")
        try:
            table = on_one_clock(table, [*tags[:MAX_CHANNELS]], 0) or table
        except DataError as error:
            problems.append(f"{error} The tags are {', '.join(tags[:MAX_CHANNELS])}.")
    clock, dt = find_clock(table, []), options.dt
    channels: dict[Column, Array] = {}
    columns = tuple(_summary(table, c, clock, channels, problems) for c in table.columns)
    length = len(clock.values) if clock else max(len(column.values) for column in table.columns)
    channels = {column: values for column, values in channels.items() if len(values) == length}
    values = np.array([*channels.values()]).reshape(len(channels), length).T
    try:
        clock, _, dt = on_grid(table, [], values, 0)
        if dt is None:
            problems.append("No column tells the time. Give time= (--time) or dt= (--dt).")
    except DataError as error:
        problems.append(str(error))
    problems += _twins(channels)
    name = None if clock is None else clock.name
    return Inspection(table.source, rows, columns, name, dt, (*table.notes,), (*problems,))


def _first_table(source: Any, options: Options) -> tuple[Table, int]:
    kind, source = locate(source)
    if kind == "parquet":
        file = ParquetFile(source.resolve(), options)
        rows, shown = file.length(), 16 * CHUNK // max(len(file.names()), 16)
        table = file.table(range(shown))
        if rows > shown:
            table.notes.append(f"Only the first {shown:,} rows were looked at.")
        return table, rows
    table, *others = open_tables(kind, source, options, ())
    if others:
        table.notes.append(f"This is the first of {len(others) + 1} experiments.")
    return table, max(len(column.values) for column in table.columns)


def _summary(
    table: Table,
    column: Column,
    clock: Column | None,
    channels: dict[Column, Array],
    problems: list[str],
) -> ColumnSummary:
    """Summarize a column. Its values, if numbers, go to ``channels``; a fault, to ``problems``."""
    if column is clock or kind_of(column):
        ends = column.values.drop_nulls()
        remark = f"{ends[0]} to {ends[-1]}" if len(ends) else ""
        return ColumnSummary(column.name, column.unit, "time", remark=remark)
    if is_flags(column):
        bad = int(bad_rows(column).sum())
        return ColumnSummary(column.name, "", "quality", remark=f"{bad:,} bad" if bad else "")
    try:
        values, unit = signal(table, column)
    except DataError as error:
        cells = sample(column.values) if column.values.dtype.to_python() is str else []
        if 2 * sum(map(is_value, cells)) > len(cells):
            problems.append(str(error))
        return ColumnSummary(column.name, column.unit, "text")
    channels[column] = values
    known = values[~np.isnan(values)]
    if not len(known):
        return ColumnSummary(column.name, unit, "number", len(values), remark="empty")
    levels = len(np.unique(known[:1000]))
    levels = levels if levels > 10 else len(np.unique(known))
    remarks = ["constant" if levels == 1 else f"{levels} levels" if levels <= 10 else ""]
    remarks = ["one value"] if len(known) == 1 else remarks
    if len(values) not in (1, max(len(other.values) for other in table.columns)):
        remarks.append(counted(len(values), "row"))
    remarks += [alias for alias in column.aliases[:2] if " " in alias and column.name not in alias]
    low, high, remark = float(known.min()), float(known.max()), ", ".join(filter(None, remarks))
    return ColumnSummary(column.name, unit, "number", len(values) - len(known), low, high, remark)


def _twins(channels: dict[Column, Array]) -> list[str]:
    """Pairs of columns of which one is a straight-line function of the other."""
    scaled = {}
    for column, values in list(channels.items())[:_COMPARED]:
        some = values[:: len(values) // 10_000 + 1]
        if len(some) > 9 and np.fmax.reduce(some) > np.fmin.reduce(some):
            centred = np.nan_to_num(some - np.nanmean(some))
            centred /= abs(centred).max()
            scaled[column] = centred / np.linalg.norm(centred)
    return [
        f"{a.name!r} and {b.name!r} move together exactly, so they can't both be inputs."
        for a, b in combinations(scaled, 2)
        if abs(scaled[a] @ scaled[b]) > 1 - 1e-9
    ][:10]
