"""Running a study by name."""

import os
from functools import partial
from importlib import import_module
from pathlib import Path

import regsysid as rs
from regsysid._errors import check_choice, whole_number
from regsysid._limits import MAX_RUNS, check_limit
from regsysid._progress import track
from regsysid._workers import map_tasks
from regsysid.studies import RUNS
from regsysid.studies.journal import Journal
from regsysid.studies.result import StudyResult
from regsysid.studies.trials import Measurements, Row, Study, perform


def study(
    name: str,
    runs: int | None = None,
    *,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> StudyResult:
    """Rerun an experiment of the papers.

    A run's numbers depend only on the seed and its own number, so any workers give the same.

    Args:
        name: "ljung-arx", "ljung-fir", "s3i-illustrations", "s3i-benchmark", "s3i-readings" or
            "s3i-assessment".
        runs: How many Monte Carlo runs; each study has its default.
        seed: Of all the random systems, inputs and noise.
        jobs: Local worker processes; -1 takes every core.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        out: A folder for report.html and runs.csv. Each run is kept there as it ends, and a
            later call with the same study and seed makes only the runs that are missing.
    """
    check_choice("name", name, RUNS)
    runs = whole_number("runs", RUNS[name] if runs is None else runs, 1)
    seed = whole_number("seed", seed, 0)
    check_limit("The number of runs", runs, MAX_RUNS, "Ask for fewer.")
    kept = f"{name}-seed{seed}-v{rs.__version__}.jsonl"
    journal = None if out is None else Journal(Path(out) / kept)
    done = journal.read() if journal else {}
    missing = [run for run in range(runs) if run not in done]
    outcomes = map_tasks(partial(_run, name, seed), missing, jobs, scheduler)
    for _, outcome in zip(track(missing, name), outcomes, strict=True):
        run = missing[outcome.index]
        done[run] = outcome.value or [Row(run, error=str(outcome.error))]
        if journal and outcome.value:
            journal.add(outcome.value)
    measured = Measurements(seed, runs, [row for run in range(runs) for row in done[run]])
    # The figures need fits too. A worker has the estimators loaded, and this process need not.
    (shown,) = map_tasks(partial(_result, name), [measured], jobs if missing else 1, scheduler)
    if shown.value is None:
        raise rs.EstimationError(f"The runs of {name} can't be summarized. {shown.error}")
    if out is not None:
        shown.value.save(out)
    return shown.value


def _design(name: str) -> Study:
    return import_module(f"regsysid.studies.{name.replace('-', '_')}").STUDY


def _run(name: str, seed: int, run: int) -> list[Row]:
    return perform(_design(name), seed, run)


def _result(name: str, measured: Measurements) -> StudyResult:
    return StudyResult.of(name, _design(name), measured)
