"""regsysid study: rerun an experiment of the papers."""

from pathlib import Path
from typing import Annotated

import typer

import regsysid as rs
from regsysid.cli.console import print_json, progress, say
from regsysid.cli.options import Jobs, Json, Scheduler, option
from regsysid.studies import RUNS

Name = Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(RUNS)}.")]
Runs = Annotated[int | None, option("--runs", "N", "Monte Carlo runs; each study has a default.")]
Seed = Annotated[int, option("--seed", "N", "The seed of all random numbers.")]
Out = Annotated[Path | None, option("--out", "DIR", "Where to write; by default, study-NAME.")]


def study(
    name: Name,
    runs: Runs = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Rerun an experiment of the papers. If it is interrupted, the same command resumes it."""
    out = out or Path(f"study-{name}")
    with progress():
        result = rs.study(name, runs, seed=seed, jobs=jobs, scheduler=scheduler, out=out)
    page, rows = out / "report.html", out / "runs.csv"
    if as_json:
        print_json({**result.summary(), "report": page, "csv": rows})
    else:
        say(f"{result}\n\nWrote {page} and {rows}.")
