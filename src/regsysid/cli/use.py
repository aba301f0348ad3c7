"""The commands that look at a file or use a saved model: ``inspect``, ``simulate``, ``compare``."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import regsysid as rs
from regsysid._charts import labelled
from regsysid._files import write_atomically
from regsysid._text import csv_text
from regsysid.cli import options
from regsysid.cli.console import compiling_notice, print_json, say, tell
from regsysid.cli.options import option
from regsysid.cli.source import Source

File = Annotated[Path, typer.Argument(metavar="FILE", help="A measured record.")]


def inspect(
    file: File,
    time: options.Time = None,
    dt: options.Dt = None,
    time_unit: options.TimeUnit = None,
    variable: options.Variable = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Show a file's columns, its sampling, and what is wrong with it."""
    found = rs.inspect(file, **Source.of(locals()).reading)
    if as_json:
        print_json(asdict(found))
    else:
        say(found)


def simulate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.json.")],
    file: File,
    inputs: options.Inputs = None,
    time: options.Time = None,
    dt: options.Dt = None,
    time_unit: options.TimeUnit = None,
    variable: options.Variable = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = None,
    start: options.Start = None,
    stop: options.Stop = None,
    decimate: options.Decimate = 1,
    state: Annotated[str, option("--start", metavar="HOW", help="steady or zero.")] = "steady",
    std: Annotated[bool, option("--std", help="Add the model's standard deviation.")] = False,
    out: Annotated[
        Path | None, option("--out", metavar="FILE", help="Write here instead of printing.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run a model free on a file's inputs, and give its outputs as CSV."""
    source, loaded = Source.of(locals()), rs.load(model)
    data = _read_for(loaded, replace(source, inputs=source.inputs or loaded.inputs), file)
    with compiling_notice():
        rows = np.vstack([_simulated(loaded, part, state, std) for part in data.experiments])
    names = [("Time", data.signals.time_unit)]
    for suffix in ["", " std"][: 1 + std]:
        names += zip(
            [name + suffix for name in loaded.outputs], loaded.signals.output_units, strict=True
        )
    header = [labelled(*name) for name in names]
    if out is not None:
        write_atomically({out: _csv(header, rows)})
        tell(f"Wrote {out}")
    if as_json:
        print_json({"columns": header, "rows": rows})
    elif out is None:
        sys.stdout.write(_csv(header, rows))


def compare(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Saved models.")],
    file: Annotated[Path, option("--data", metavar="FILE", help="A measured record.")],
    inputs: options.Inputs = None,
    outputs: options.Outputs = None,
    time: options.Time = None,
    dt: options.Dt = None,
    time_unit: options.TimeUnit = None,
    variable: options.Variable = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = None,
    start: options.Start = None,
    stop: options.Stop = None,
    decimate: options.Decimate = 1,
    steps: Annotated[
        int | None, option("--steps", metavar="K", help="Predict K samples ahead, not run free.")
    ] = None,
    state: Annotated[
        str, option("--start", metavar="HOW", help="estimate, steady or zero.")
    ] = "estimate",
    as_json: options.Json = False,
) -> None:
    """Score saved models on a record. The columns are those of the first, unless named."""
    source, loaded = Source.of(locals()), [rs.load(path) for path in models]
    first = loaded[0]
    source = replace(source, inputs=inputs or first.inputs, outputs=outputs or first.outputs)
    data = _read_for(first, source, file)
    with compiling_notice():
        result = rs.compare(data, *loaded, steps=steps, start=state, names=list(map(str, models)))
    if as_json:
        print_json({"scores": result.rows(), "state": result.state})
    else:
        say(result)


def _read_for(model: "rs.Model", source: Source, file: Path) -> "rs.Data":
    """The record at the model's rate: decimated as the fitted one was, if the times say so."""
    data = source.read([file])
    factor = model.dt / data.dt
    timed = data.signals.time_unit == model.signals.time_unit == "s"
    if timed and factor > 1.5 and abs(factor / round(factor) - 1) < 0.02:
        data = data.decimate(round(factor))
    for note in data.notes:
        tell(f"Note: {note}")
    return data


def _csv(header: list[str], rows: np.ndarray) -> str:
    import polars as pl

    return csv_text([header]) + pl.DataFrame(rows, orient="row").write_csv(include_header=False)


def _simulated(model: "rs.Model", data: "rs.Data", state: str, std: bool) -> np.ndarray:
    result = model.simulate(data, state, return_std=std)
    return np.column_stack([data.time, *(result if std else [result])])
