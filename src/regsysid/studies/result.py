"""What a study found, as text, JSON, CSV and a page."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import cleandoc
from pathlib import Path
from typing import Any

import regsysid as rs
from regsysid._charts import Chart
from regsysid._errors import quietly
from regsysid._files import write_atomically
from regsysid._page.rendering import render_page
from regsysid._text import Table
from regsysid.studies.trials import Measurements, Row, Study


@dataclass(frozen=True, repr=False)
class StudyResult:
    """The outcome of a study.

    Attributes:
        name: The study's.
        title: What it asks.
        design: Paragraphs that say how.
        seed: Of its random numbers.
        runs: How many were made.
        rows: One for each run, setting and method, with its ``figures`` or its ``error``.
        tables: The summaries, by title.
        charts: The figures, by name. Each has ``.plot()``.
    """

    name: str
    title: str
    design: Sequence[str]
    seed: int
    runs: int
    rows: Sequence[Row]
    tables: Mapping[str, Table]
    charts: Mapping[str, Chart]

    @classmethod
    def of(cls, name: str, study: Study, measured: Measurements) -> "StudyResult":
        """Summarize the measurements, and list what failed."""
        with quietly(), rs.watching(None):  # The cases that are drawn are bad fits on purpose.
            shown = study.present(measured)
        failures = _failures(measured.rows)
        tables = {**shown.tables, **({"Failures": failures} if failures.rows else {})}
        design = [" ".join(text.split()) for text in cleandoc(study.design).split("\n\n")]
        seed, runs, rows = measured.seed, measured.runs, measured.rows
        return cls(name, study.title, design, seed, runs, rows, tables, shown.charts)

    @property
    def failed(self) -> int:
        """The number of runs in which something failed."""
        return len({row.run for row in self.rows if row.error})

    @property
    def command(self) -> str:
        """The command that gives these numbers."""
        return f"regsysid study {self.name} --runs {self.runs} --seed {self.seed}"

    def csv(self) -> str:
        """The rows, with a column for each figure that is one number."""
        figures = (figure for row in self.rows for figure in row.figures.items())
        names = list(dict.fromkeys(name for name, value in figures if not isinstance(value, list)))
        lines = [
            [row.run, row.setting, row.method, *map(row.figures.get, names), row.warning, row.error]
            for row in self.rows
        ]
        return Table(["run", "setting", "method", *names, "warning", "error"], lines).csv()

    def summary(self) -> dict[str, Any]:
        """The counts and the tables, as plain values."""
        tables = {
            title: [dict(zip(table.header, row, strict=True)) for row in table.rows]
            for title, table in self.tables.items()
        }
        counts = {"seed": self.seed, "runs": self.runs, "failed": self.failed}
        return {"study": self.name, **counts, "tables": tables}

    def html(self) -> str:
        """A page that needs no other file."""
        return render_page(Path(__file__).with_name("study.html"), result=self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html and runs.csv."""
        files = {"report.html": self.html(), "runs.csv": self.csv()}
        write_atomically({Path(folder) / name: text for name, text in files.items()})

    def __repr__(self) -> str:
        heading = f"{self.title}\nRuns: {self.runs}, of which {self.failed} had a failure."
        tables = (f"{title}\n{table}" for title, table in self.tables.items())
        return "\n\n".join([heading, *tables])


def _failures(rows: Sequence[Row]) -> Table:
    runs = defaultdict(list)
    for row in rows:
        if row.error:
            runs[row.setting or "all", row.method or "all", row.error].append(row.run)
    lines = [[*cause, len(numbers), numbers[:10]] for cause, numbers in runs.items()]
    return Table(["Setting", "Method", "Error", "Runs", "The first of them"], lines)
