"""The commands that look at a file or use a saved model: ``inspect``, ``simulate``, ``compare``."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import regsysid as rs
from regsysid._charts import labelled
from regsysid._files import write_atomically
from regsysid._text import csv_text
from regsysid.cli.console import compiling_notice, print_json, say, tell
from regsysid.cli.options import Json, option
from regsysid.cli.source import Inputs, Outputs, Reading, Source

File = Annotated[Path, typer.Argument(metavar="FILE", help="A measured record.")]
_ROWS = 2**14
"""Rows of CSV that are written at a time."""


def inspect(file: File, reading: Reading, as_json: Json = False) -> None:
    """Show a file's columns, its sampling, and what is wrong with it."""
    found = rs.inspect(file, **asdict(reading))
    if as_json:
        print_json(asdict(found))
    else:
        say(found)


def simulate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.json.")],
    file: File,
    *,
    inputs: Inputs = None,
    source: Source,
    state: Annotated[str, option("--start", "HOW", "steady or zero.")] = "steady",
    std: Annotated[bool, option("--std", "", "Add the model's standard deviation.")] = False,
    out: Annotated[Path | None, option("--out", "FILE", "Write here instead of printing.")] = None,
    as_json: Json = False,
) -> None:
    """Run a model free on a file's inputs, and give its outputs as CSV."""
    loaded = rs.load(model)
    data = _read_for(loaded, source, file, inputs, ())
    with compiling_notice():
        runs = [_simulated(loaded, part, state, std) for part in data.experiments]
    header = [labelled("Time", data.signals.time_unit)]
    for suffix in ["", " std"][: 1 + std]:
        header += map(labelled, [y + suffix for y in loaded.outputs], loaded.signals.output_units)
    if out is not None:
        write_atomically({out: _csv(header, runs)})
        tell(f"Wrote {out}")
    if as_json:
        print_json({"columns": header, "rows": np.vstack([np.column_stack(run) for run in runs])})
    elif out is None:
        sys.stdout.writelines(_csv(header, runs))


def compare(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL", help="Saved models.")],
    file: Annotated[Path, option("--data", "FILE", "A measured record.")],
    *,
    inputs: Inputs = None,
    outputs: Outputs = None,
    source: Source,
    steps: Annotated[int | None, option("--steps", "K", "Predict K samples ahead.")] = None,
    state: Annotated[str, option("--start", "HOW", "estimate, steady or zero.")] = "estimate",
    as_json: Json = False,
) -> None:
    """Score saved models on a record. The columns are those of the first, unless named."""
    loaded = [rs.load(path) for path in models]
    data = _read_for(loaded[0], source, file, inputs, outputs or loaded[0].outputs)
    with compiling_notice():
        result = rs.compare(data, *loaded, steps=steps, start=state, names=list(map(str, models)))
    if as_json:
        print_json({"scores": result.rows(), "state": result.state})
    else:
        say(result)


def _read_for(
    model: "rs.Model", source: Source, file: Path, inputs: Inputs, outputs: Sequence[str]
) -> "rs.Data":
    """The record at the model's rate: decimated as the fitted one was, if the times say so."""
    data = source.read([file], inputs or model.inputs, outputs)
    factor = model.dt / data.dt
    timed = data.signals.time_unit == model.signals.time_unit == "s"
    if timed and factor > 1.5 and abs(factor / round(factor) - 1) < 0.02:
        data = data.decimate(round(factor))
    for note in data.notes:
        tell(f"Note: {note}")
    return data


def _simulated(model: "rs.Model", data: "rs.Data", state: str, std: bool) -> list[np.ndarray]:
    result = model.simulate(data, state, return_std=std)
    time = data.time.round(8 - int(np.log10(data.dt)))  # Such as 0.3, not 0.30000000000000004.
    return [time, *(result if std else [result])]


def _csv(header: list[str], runs: list[list[np.ndarray]]) -> Iterator[str]:
    import polars as pl

    yield csv_text([header])
    for run in runs:
        for first in range(0, len(run[0]), _ROWS):
            rows = np.column_stack([part[first : first + _ROWS] for part in run])
            yield pl.DataFrame(rows, orient="row").write_csv(include_header=False)
