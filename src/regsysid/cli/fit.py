"""The commands that make a model: ``fit`` and ``demo``."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import regsysid as rs
from regsysid._files import write_atomically
from regsysid._text import csv_text
from regsysid.cli.console import tell
from regsysid.cli.fitting import Job, fit_fleet, fit_one
from regsysid.cli.methods import Method
from regsysid.cli.options import Jobs, Json, Scheduler, option
from regsysid.cli.source import Inputs, Outputs, Source

Out = Annotated[Path, option("--out", "DIR", "The folder to write to.")]


def fit(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="The measured records.")],
    *,
    inputs: Inputs = None,
    outputs: Outputs = None,
    source: Source,
    method: Method,
    out: Out = Path("regsysid-out"),
    as_json: Json = False,
    experiments: Annotated[
        bool, option("--experiments", "", "Fit one model to all the files, not one to each.")
    ] = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Fit a model to a record, and write model.json and report.html.

    The model is scored on samples that played no part in choosing it, then refitted on all.
    """
    if bool(inputs) != bool(outputs):
        raise rs.DataError(f"Name a column with {'--output' if inputs else '--input'} as well.")
    job = Job(inputs, outputs, source, method.estimator())
    _check_folder(out)
    if len(files) == 1 or experiments:
        fit_one(job, files, out, as_json)
    else:
        fit_fleet(job, files, out, as_json, jobs, scheduler)


def demo(out: Out = Path("regsysid-demo"), as_json: Json = False) -> None:
    """Write an example record, a simulated water heater, and fit it."""
    data, file = rs.example(), out / "heater.csv"
    header = ["Time (s)", "Power (%)", "Temperature (°C)"]
    rows = np.c_[data.time, data.u, data.y].round(3).tolist()
    _check_folder(out)
    write_atomically({file: csv_text([header, *rows])})
    tell(f"$ regsysid fit {file} --input Power --output Temperature --out {out}\n")
    fit_one(Job(["Power"], ["Temperature"], Source(), rs.identify), [file], out, as_json)


def _check_folder(out: Path) -> None:
    """Find a bad --out before the work, not after it."""
    nearest = next(place for place in (out, *out.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise rs.DataError(f"--out {out} can't be a folder, as {nearest} is a file. Name another.")
