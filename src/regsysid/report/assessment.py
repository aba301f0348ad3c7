"""A model with the evidence on it, as a summary, as JSON and as a page."""

import textwrap
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import regsysid as rs
from regsysid._errors import quietly
from regsysid._files import write_atomically
from regsysid._progress import track
from regsysid._text import Table, escaped, percent, printable
from regsysid._threads import single_threaded
from regsysid.report.evidence import Evidence, gather, without_wild_samples
from regsysid.report.holdout import hold_back
from regsysid.report.verdict import Verdict, judge

_WIDTH = 88


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """How good a model is. It prints as a summary, and ``save`` writes it as a page.

    ``regsysid.assess`` fits a model and makes one. For a model that you have, call
    ``Assessment(model, train, test)``.

    Attributes:
        model: Of any kind.
        data: The record that it was fitted on.
        test: Samples that played no part in choosing it. Without them it is "not validated".
        trial: If ``model`` was refitted with ``test``, the earlier fit, which is scored there.
        reason: Why there is no ``test``.
        title: What the page calls the record.
        notes: Anything more that was done to the data.
    """

    model: "rs.Model"
    data: "rs.Data"
    test: "rs.Data | None" = None
    trial: "rs.Model | None" = None
    reason: str = "no samples were held back"
    title: str = ""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.model, rs.Model) and isinstance(self.data, rs.Data)):
            raise rs.DataError(
                "Pass the model and then its data: rs.Assessment(model, train, test)."
            )

    @cached_property
    @single_threaded
    def evidence(self) -> Evidence:
        """The scores, residual tests and figures."""
        data = without_wild_samples(self.data, self.model)
        return gather(self.model, data, self.test, self.trial or self.model)

    @cached_property
    def verdict(self) -> Verdict:
        """The grade, the score in words, and what to do next."""
        return judge(self.evidence, self.reason)

    @property
    def sampling(self) -> str:
        """The size and rate of the record."""
        rate = f", dt = {self.data.dt:.6g} s" * (self.data.signals.time_unit == "s")
        count = len(self.data.experiments)
        return f"{len(self.data):,} samples{f' in {count} experiments' * (count > 1)}{rate}"

    @property
    def history(self) -> list[str]:
        """What was done to the record, what the estimator chose, and how the result was scored."""
        notes = self._notes()
        if wild := len(self.model.report.outliers):
            notes.append(f"Wild samples, left out of the fit and the scores: {wild:,}.")
        if self.trial:
            notes.append(
                "The held-back score is that of the same method on the other samples alone, which "
                f"gave: {self.trial.describe().title}. It was then run again on all of them."
            )
        return notes

    def summary(self) -> dict[str, Any]:
        """The main facts, as plain values."""
        evidence, report = self.evidence, self.model.report
        return {
            "model": self.model.describe().title,
            "method": report.method,
            "orders": report.orders,
            "inputs": self.model.inputs,
            "outputs": self.model.outputs,
            "dt": self.model.dt,
            "time_unit": self.model.signals.time_unit,
            "samples": len(self.data),
            "validated": self.test is not None,
            "verdict": self.verdict.grade,
            "text": self.verdict.text,
            "scores": [
                {k: v for k, v in row.items() if k != "model"} for row in evidence.main.rows()
            ],
            "state": evidence.main.state,
            "channels": [asdict(channel) for channel in evidence.channels],
            "quantities": [asdict(quantity) for quantity in self.model.describe().quantities],
            "notes": self.history,
            "warnings": report.warnings,
            "advice": self.verdict.advice,
        }

    @single_threaded
    def html(self) -> str:
        """The report, as one page that needs nothing else."""
        from regsysid.report.page import render

        return render(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page."""
        write_atomically({Path(path): self.html()})

    def __repr__(self) -> str:
        verdict = _wrapped(f"{self.verdict.headline}. {self.verdict.text}")
        remarks = "\n".join(_wrapped(text, f"{label}:") for label, text in self._remarks())
        return "\n\n".join([verdict, *map(str, self._tables()), remarks])

    def _repr_html_(self) -> str:
        tables = "".join(table.html() for table in self._tables())
        remarks = "<br>".join(f"<b>{label}:</b> {escaped(text)}" for label, text in self._remarks())
        verdict = f"<p><b>{self.verdict.headline}.</b> {escaped(self.verdict.text)}</p>"
        return f"<div>{verdict}{tables}<p>{remarks}</p></div>"

    def _tables(self) -> list[Table]:
        main, channels = self.evidence.main, self.evidence.channels
        scores = [
            {"Output": name, "Fit": percent(fit), "RMSE": rmse}
            for name, fit, rmse in zip(main.data.outputs, main.fit[0], main.rmse[0], strict=True)
        ]
        figures = [{"From": c.input, "To": c.output, **c.texts()} for c in channels]
        tables = [Table.of(scores * (len(scores) > 1)), Table.of(figures), self.evidence.parameters]
        return [table for table in tables if table.rows]

    def _notes(self) -> list[str]:
        return list(dict.fromkeys([*self.notes, *self.data.notes, *self.model.report.notes]))

    def _remarks(self) -> list[tuple[str, str]]:
        notes = self._notes()
        if self.evidence.linear not in (None, self.model):
            notes.append("Gain, delay and time scale hold near the operating point.")
        return [
            ("Model", self.model.describe().title),
            ("Data", self.sampling),
            *[("Notes", " ".join(notes))] * bool(notes),
            *(("Warning", warning) for warning in self.model.report.warnings),
            *(("Next", advice) for advice in self.verdict.advice),
        ]


def assess(data: "rs.Data", estimator: "Callable[[rs.Data], rs.Model] | None" = None) -> Assessment:
    """Score a method on samples that it hasn't seen, then fit it on all of them.

    The last 30 % are held back, or the first if the end is idle. A record that can't be split so,
    such as a single step, is fitted whole and is "not validated". The fit's warnings are part of
    the result, and are not issued.

    Args:
        data: The record.
        estimator: Takes a record and returns a model; by default ``regsysid.identify``.
    """
    if not isinstance(data, rs.Data):
        raise rs.DataError(f"A Data is needed, not {type(data).__name__}: rs.Data(u=u, y=y).")
    estimator = estimator or rs.identify
    stages = track(("all", "part"), "Fitting, then validating")
    with quietly():
        # All the samples come first, so that a bad record or option is refused at once.
        next(stages)
        model = estimator(data)
        next(stages)
        result = _validated(model, data, estimator)
    next(stages, None)
    return result


def _validated(
    model: "rs.Model", data: "rs.Data", estimator: "Callable[[rs.Data], rs.Model]"
) -> Assessment:
    clean = without_wild_samples(data, model)
    split = hold_back(clean)
    if isinstance(split, str):
        return Assessment(model, data, reason=split)
    try:
        return Assessment(model, data, clean[split.test], estimator(data[split.train]))
    except rs.RegsysidError:
        return Assessment(model, data, reason="this model can't be fitted on a part of the record")


def _wrapped(text: str, label: str = "") -> str:
    first = f"{label:9}" * bool(label)
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        break_long_words=False,
    )
