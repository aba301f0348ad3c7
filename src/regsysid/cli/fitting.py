"""The work of ``regsysid fit``: one record, or a fleet of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import regsysid as rs
from regsysid._files import write_atomically
from regsysid._progress import track
from regsysid._text import Table, percent
from regsysid._workers import map_tasks
from regsysid.cli.console import compiling_notice, print_json, progress, say
from regsysid.cli.source import Names, Source

_SAVED = (
    *("file", "model", "input", "output", "verdict", "fit", "rmse", "kind", "samples"),
    *("gain", "gain_std", "delay", "delay_std", "time_scale", "time_scale_std", "error"),
)
_SHOWN = [name for name in _SAVED if name not in ("model", "rmse", "error") and "std" not in name]


@dataclass(frozen=True)
class Fitted:
    """A fit as text, which a worker hands back: only the command itself writes files."""

    model: str
    page: str
    text: str
    summary: dict[str, Any]

    def write(self, folder: Path) -> dict[str, Path]:
        """Write both files or neither, and return their paths."""
        model, page = folder / "model.json", folder / "report.html"
        write_atomically({model: self.model, page: self.page})
        return {"model_file": model, "report_file": page}


@dataclass(frozen=True)
class Job:
    """How to read and fit a record."""

    inputs: Names
    outputs: Names
    source: Source
    estimator: "Callable[[rs.Data], rs.Model]"

    def __call__(self, files: Sequence[Path]) -> Fitted:
        data = self.source.read(files, self.inputs, self.outputs)
        with compiling_notice():
            result = rs.assess(data, self.estimator)
            title = ", ".join(file.name for file in files)
            result = replace(result, title=title, notes=self.source.notes())
            return Fitted(result.model.to_json(), result.html(), str(result), result.summary())


def fit_one(job: Job, files: Sequence[Path], out: Path, as_json: bool) -> None:
    """Fit one model to all the files."""
    with progress():
        fitted = job(files)
    paths = fitted.write(out)
    if as_json:
        print_json(fitted.summary | paths)
    else:
        say(fitted.text)
        say(f"\nWrote {paths['model_file']} and {paths['report_file']}")


def fit_fleet(
    job: Job, files: Sequence[Path], out: Path, as_json: bool, jobs: int, scheduler: str | None
) -> None:
    """Fit each file alone. Results are written as they come, and a bad file stops no other."""
    folders = _folders(files)
    results: list[dict[str, Any]] = [{"file": str(file), "error": None} for file in files]
    outcomes = map_tasks(job, [[file.absolute()] for file in files], jobs, scheduler)
    with progress():
        for _, outcome in zip(track(files, "Files"), outcomes, strict=True):
            result, fitted = results[outcome.index], outcome.value
            if fitted is None:
                result["error"] = outcome.error
            else:
                result |= fitted.summary | fitted.write(out / folders[outcome.index])

    rows = [row for result in results for row in _rows(result)]
    table = Table(_SAVED, [[row.get(name) for name in _SAVED] for row in rows])
    write_atomically({out / "summary.csv": table.csv()})
    if as_json:
        print_json(results)
    else:
        shown = [row | {"fit": percent(row["fit"])} if "fit" in row else row for row in rows]
        say(Table(_SHOWN, [[row.get(name) for name in _SHOWN] for row in shown]))
        say(f"\nWrote {out / 'summary.csv'}, and a folder beside it for each model")
    if failed := [result for result in results if result["error"]]:
        raise rs.DataError(
            f"{len(failed)} of {len(files)} files could not be fitted."
            + "".join(f"\n{result['file']}: {result['error']}" for result in failed)
        )


def _rows(result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One for each output and input of a file's model, or one for a file that failed."""
    if result["error"]:
        yield result | {"verdict": "failed"}
    for score in result.get("scores", ()):
        channels = [each for each in result["channels"] if each["output"] == score["output"]]
        yield from (result | score | channel for channel in channels or [{}])


def _folders(files: Sequence[Path]) -> list[str]:
    """A folder for each file, named after it, and distinct even where case is ignored."""
    taken = Counter(["summary.csv", "", ".", ".."])
    folders = []
    for file in files:
        name = file.stem
        while taken[name.casefold()]:
            taken[file.stem.casefold()] += 1
            name = f"{file.stem}-{taken[file.stem.casefold()]}"
        taken[name.casefold()] += 1
        folders.append(name)
    return folders
