"""Reading a record from files and dataframes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from regsysid._errors import DataError
from regsysid._limits import MAX_CHANNELS, check_limit
from regsysid.data.assembly import Choice, assemble
from regsysid.data.data import Data
from regsysid.data.names import key
from regsysid.data.options import Options
from regsysid.data.parquet import ParquetFile, read_parquet
from regsysid.data.sampling import AGREEMENT
from regsysid.data.sources import locate, open_tables

Columns = str | int | Sequence[str | int] | None


def read(
    source: Any,
    inputs: Columns = None,
    outputs: Columns = None,
    *,
    time: str | int | None = None,
    dt: float | None = None,
    time_unit: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | int | None = None,
    variable: str | None = None,
    encoding: str | None = None,
) -> Data:
    """Read a record from delimited text, a workbook, Parquet, a MATLAB file or a dataframe.

    The layout, the time column and its unit are found from the file, and the rows are put on an
    even time grid. ``data.notes`` says what that took.

    Args:
        source: A path or a dataframe, or a list of them for several experiments.
        inputs: The input columns, by name or by number from 1. Case, spaces and a unit in
            brackets don't matter. An ``iddata`` needs neither these nor the outputs.
        outputs: The output columns. Leave them out for a file of inputs to simulate.
        time: The time column, if it isn't found.
        dt: The time between samples in seconds, if the file doesn't say, or says it wrongly.
        time_unit: The time column's unit, if it isn't stated and isn't seconds: "ns", "us",
            "ms", "s", "min", "h" or "d".
        decimal: "." or ",", for numbers such as 1,234 that leave it in doubt.
        date_order: "dmy", "mdy" or "ymd", for dates that leave it in doubt.
        sheet: A workbook's sheet, by name or number. By default, the first with those columns.
        variable: The ``iddata``, struct or matrix of a MATLAB file.
        encoding: The encoding of text that is neither Unicode nor Western European.

    Raises:
        DataError: If the file can't be read, or can be read in more than one way.
    """
    options = Options(time, dt, time_unit, decimal, date_order, sheet, variable, encoding)
    several = isinstance(source, list | tuple | Iterator) and not hasattr(source, "read")
    sources = list(source) if several else [source]
    chosen = _listed(inputs), _listed(outputs)
    if not sources:
        raise DataError("There is no file to read: the list is empty.")
    records = [
        (Path(each).name if isinstance(each, str | Path) else f"Table {number}", record)
        for number, each in enumerate(sources, 1)
        for record in _records(each, *chosen, options)
    ]
    return records[0][1] if len(records) == 1 else _joined(records)


def _listed(names: Any) -> Choice:
    if names is None:
        return []
    chosen = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    what = "The number of inputs or outputs"
    check_limit(what, len(chosen), MAX_CHANNELS, "Choose fewer.", DataError)
    return chosen


def _records(source: Any, inputs: Choice, outputs: Choice, options: Options) -> list[Data]:
    kind, source = locate(source)
    if kind == "parquet":
        return [read_parquet(ParquetFile(source.resolve(), options), inputs, outputs)]
    tables = open_tables(kind, source, options, inputs + outputs)
    return [assemble(table, inputs, outputs) for table in tables]


def _joined(records: list[tuple[str, Data]]) -> Data:
    """Several records as the experiments of one. Their sampling and units must agree."""
    first_name, first = records[0]
    for name, record in records[1:]:
        ours, theirs = first.signals, record.signals
        if ours.time_unit != theirs.time_unit or abs(record.dt / first.dt - 1) > AGREEMENT:
            raise DataError(
                f"{first_name} has dt = {first.dt:.6g} {ours.time_unit}, and {name} has "
                f"{record.dt:.6g} {theirs.time_unit}. Experiments must be sampled alike."
            )
        units = (ours.input_units + ours.output_units, theirs.input_units + theirs.output_units)
        if (len(first.inputs), len(units[0])) != (len(record.inputs), len(units[1])):
            raise DataError(f"{first_name} and {name} differ in their channels. Name the columns.")
        for channel, one, other in zip(first.inputs + first.outputs, *units, strict=True):
            if one and other and _spelled(one) != _spelled(other):
                raise DataError(
                    f"{channel!r} is in {one} in {first_name}, and in {other} in {name}. "
                    "Convert one of them."
                )
    steps = [record.dt for _, record in records]
    mean = np.average(steps, weights=[len(record) for _, record in records])
    signals = replace(first.signals, dt=float(mean) if np.ptp(steps) else first.dt)
    runs = [run for _, record in records for run in record._runs]
    return Data._of(runs, signals, [f"{name}: {n}" for name, each in records for n in each.notes])


def _spelled(unit: str) -> str:
    return key(unit).replace("deg", "").replace("°", "")
