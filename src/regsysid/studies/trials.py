"""What a study is: runs made of trials, and a presentation of what they measured."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

import regsysid as rs
from regsysid._charts import Chart
from regsysid._text import Table
from regsysid._types import Array

_ONE_AT_A_TIME = Lock()
"""Warnings are caught for a whole process, and a Dask worker may have several threads."""


@dataclass(frozen=True)
class Trial:
    """One method on the record of one setting. ``measure`` fits it, and returns named figures."""

    setting: str
    method: str
    measure: Callable[[], Mapping[str, Any]]


@dataclass(frozen=True)
class Row:
    """How a trial ended: with ``figures``, or with an ``error``.

    A run that failed as a whole has one row, with no setting or method.
    """

    run: int
    setting: str = ""
    method: str = ""
    figures: Mapping[str, Any] = field(default_factory=dict)
    warning: str = ""
    error: str = ""


@dataclass(frozen=True)
class Measurements:
    """The rows of all runs, in order."""

    seed: int
    runs: int
    rows: Sequence[Row]

    @property
    def settings(self) -> list[str]:
        """In the order in which they were tried."""
        return list(dict.fromkeys(row.setting for row in self.rows if row.method))

    def within(self, *settings: str) -> "Measurements":
        """Those of some settings, with the runs that failed as a whole."""
        return replace(self, rows=[row for row in self.rows if row.setting in (*settings, "")])

    def methods(self, setting: str) -> list[str]:
        """Those that were tried in a setting."""
        return list(dict.fromkeys(row.method for row in self.rows if row.setting == setting))

    def of(self, setting: str, method: str) -> list[Row]:
        """The rows of one method in one setting."""
        return self._groups.get((setting, method), [])

    @cached_property
    def _groups(self) -> dict[tuple[str, str], list[Row]]:
        groups = defaultdict(list)
        for row in self.rows:
            groups[row.setting, row.method].append(row)
        return groups

    def values(self, setting: str, method: str, figure: str) -> Array:
        """(runs,) one figure, and NaN for a run that doesn't have it."""
        values = np.full(self.runs, np.nan)
        for row in self.of(setting, method):
            values[row.run] = row.figures.get(figure, np.nan)
        return values


@dataclass(frozen=True)
class Presentation:
    """What a study shows: tables by title, and charts by a name that is fit for a file."""

    tables: Mapping[str, Table]
    charts: Mapping[str, Chart]


@dataclass(frozen=True)
class Study:
    """An experiment.

    Attributes:
        title: What it asks.
        design: Paragraphs that say how.
        trials: The trials of a run, from the seed and the run's number alone.
        present: The tables and charts of the measurements.
    """

    title: str
    design: str
    trials: Callable[[int, int], Iterable[Trial]]
    present: Callable[[Measurements], Presentation]


def generator(seed: int, *stream: int) -> np.random.Generator:
    """Random numbers that depend on nothing but the seed and the stream's numbers."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=stream))


def perform(study: Study, seed: int, run: int) -> list[Row]:
    """Carry out the trials of one run. One that fails doesn't stop the others."""
    with _ONE_AT_A_TIME, rs.watching(None):
        return [_attempt(trial, run) for trial in study.trials(seed, run)]


def _attempt(trial: Trial, run: int) -> Row:
    figures, error = {}, ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            figures = {name: np.asarray(value).tolist() for name, value in trial.measure().items()}
        except Exception as failure:
            error = f"{type(failure).__name__}: {failure}"
    if not all(np.isfinite(value).all() for value in figures.values()):
        figures, error = {}, "The result is not finite."
    warning = str(caught[0].message) if caught else ""
    return Row(run, trial.setting, trial.method, figures, warning, error)
