"""What ``identify`` tried, chose and found, in words and in a table."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from regsysid._text import listed
from regsysid._types import Mask
from regsysid.data.record import Record
from regsysid.estimators.remarks import no_effect
from regsysid.models.fit_report import FitReport
from regsysid.selection.linear.choice import Choice
from regsysid.selection.linear.weights import folds

_REASONS = {
    "exact": "{} fits the record exactly, so the search ended there.",
    "unstable": "The plant is unstable, so its free run diverges. Of the unstable models, {} won.",
    "integrating": "The plant integrates, or settles more slowly than the record can show. Of the "
    "models that have this, {} won.",
    "stable": "The model comes from {}.",
}
_FINDINGS = {
    "feedback": "The inputs follow earlier outputs, which points to feedback.",
    "nonlinearity": "The residuals depend on the size of the signals, which points to a "
    "nonlinearity. Try nonlinear=True (--nonlinear).",
}


def report(
    record: Record, choice: Choice, order: int, findings: dict[str, bool], unmoved: Mask
) -> FitReport:
    """The report of a model of that order. ``unmoved`` marks the outputs that it can't explain."""
    names = np.array(record.signals.outputs)[unmoved].tolist()
    warnings = [no_effect(listed(names))] if names else []
    notes = [*_reasons(record, choice, order), *(_FINDINGS[k] for k in findings if findings[k])]
    return FitReport.of(
        record,
        "Linear",
        orders={"order": order},
        candidates=tuple(sorted(_rows(choice), key=lambda row: -row["weight"])),
        notes=tuple(notes),
        warnings=tuple(warnings),
        findings=findings,
    )


def _reasons(record: Record, choice: Choice, order: int) -> Iterator[str]:
    weights = choice.weights.mean(axis=1)
    parts = [
        choice.members[k].name + f" ({weights[k]:.0%})" * bool(weights[k] < 1)
        for k in np.argsort(-weights, kind="stable")
        if weights[k]
    ]
    if np.isfinite(choice.errors).any():
        error = "one-step" if choice.one_step else "free-run"
        where = "on thirds of the record that they weren't fitted to"
        where = where if folds(record) else "on the record, which has too few moves to split"
        yield f"{len(choice.members)} kinds of model were compared by their {error} error {where}."
        if choice.kind == "stable" and (ahead := [m.name for m in choice.members if m.favour]):
            yield f"Small differences in error are chance, so {_listed(ahead)} had a head start."
    yield _REASONS[choice.kind].format(_listed(parts))
    yield f"Order {order} is the lowest that stays well within the uncertainty."


def _listed(names: list[str]) -> str:
    return listed(names).replace("modal", "the modal")


def _rows(choice: Choice) -> Iterator[dict[str, Any]]:
    """The error is relative to the outputs' spread; models of the wrong kind have none."""
    column = "one-step error" if choice.one_step else "free-run error"
    for member, errors, weights in zip(choice.members, choice.errors, choice.weights, strict=True):
        orders = member.model.report.orders.items()
        spans = {name: sorted({np.min(each), np.max(each)}) for name, each in orders}
        yield {
            "method": member.name,
            "orders": ", ".join(f"{k} {'–'.join(map(str, span))}" for k, span in spans.items()),
            column: None if math.isnan(errors[0]) else float(errors.mean()),
            "weight": float(weights.mean()),
        }
