"""Everything that is worked out about a model before a word is said of it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

import regsysid as rs
from regsysid._errors import quietly
from regsysid._text import Table
from regsysid.report.figures import Channel, channels
from regsysid.report.holdout import MOST_LOADED, in_memory

HORIZON = 10
"""Samples ahead that a model is scored on, where a free run says little about it."""


@dataclass(frozen=True)
class Evidence:
    """The scores, tests and responses on which the verdict rests.

    Attributes:
        model: The model that the user gets.
        fitted: That model on its own samples.
        held_back: The same method on samples that it hadn't seen, if there are any.
        others: Further scores, which the verdict doesn't rest on.
        residuals: On the held-back samples, or else on the fitted ones.
        linear: The model or, of a nonlinear one, its linearization if it has one.
        step: The step response of ``linear``.
        channels: The figures read off it.
    """

    model: "rs.Model"
    fitted: "rs.Comparison"
    held_back: "rs.Comparison | None"
    others: "tuple[rs.Comparison, ...]"
    residuals: "rs.Residuals"
    linear: "rs.LinearModel | None"
    step: "rs.Response | None"
    channels: list[Channel]

    @property
    def main(self) -> "rs.Comparison":
        """The score that the verdict rests on."""
        return self.held_back or self.fitted

    @property
    def scores(self) -> "list[rs.Comparison]":
        """Every score, the main one first."""
        return [self.main, *self.others, *([self.fitted] if self.held_back else [])]

    @property
    def parameters(self) -> Table:
        """The physical parameters of a process model or a grey box."""
        linear = isinstance(self.model, rs.LinearModel)
        own = self.model.describe().quantities if linear else ()
        return Table(("Parameter", "Value"), [(quantity.name, str(quantity)) for quantity in own])


def gather(
    model: "rs.Model", data: "rs.Data", test: "rs.Data | None", trial: "rs.Model"
) -> Evidence:
    """Score ``model`` on the ``data`` it was fitted on, and ``trial`` on ``test``."""
    steps = HORIZON if why_not_free_run(model) or why_not_free_run(trial) else None
    scored, tested = (in_memory(data), model) if test is None else (in_memory(test), trial)
    start, unseen = "estimate" if test is None else _start(data, test), test is not None
    score = partial(rs.compare, scored, tested, start=start, names=["Model"], held_back=unseen)
    with quietly():
        fitted = rs.compare(in_memory(data), model, steps=steps, names=["Model"], held_back=False)
        held_back = None if test is None else score(steps=steps)
        others = [score(steps=1), *([score()] if steps else [])]
        residuals = rs.residuals(scored, tested, start=start)
        linear = _linear(model)
    step = linear.step() if linear else None
    found = channels(linear, step) if linear and step else []
    return Evidence(model, fitted, held_back, tuple(others), residuals, linear, step, found)


def why_not_free_run(model: "rs.Model") -> str:
    """Why a free run says little about this model, if it does."""
    if model.report.findings.get("feedback"):
        return "the record was taken under feedback"
    if isinstance(model, rs.LinearModel) and not model.stable:
        return "the model integrates or is unstable"
    return ""


def without_wild_samples(data: "rs.Data", model: "rs.Model") -> "rs.Data":
    """The record that a model was fitted on, with the outputs that it left out marked missing."""
    if not model.report.outliers or data.lazy or model.report.samples != len(data):
        return data
    inputs, outputs = zip(*data.arrays, strict=True)
    y = np.concatenate(outputs)
    y[tuple(np.transpose(model.report.outliers))] = np.nan
    edges = np.cumsum([len(u) for u in inputs])[:-1]
    return data.with_arrays(zip(inputs, np.split(y, edges), strict=True))


def _start(data: "rs.Data", test: "rs.Data") -> "str | rs.Data":
    """The samples that lead straight into the held-back ones, if the record has them."""
    if len(data.experiments) == len(test.experiments) == 1:
        before = round((test[:1].time[0] - data[:1].time[0]) / data.dt)
        if 0 < before <= len(data):
            return data[max(before - MOST_LOADED, 0) : before]
    return "estimate"


def _linear(model: "rs.Model") -> "rs.LinearModel | None":
    if isinstance(model, rs.LinearModel):
        return model
    try:
        return model.linearize() if hasattr(model, "linearize") else None
    except rs.EstimationError:  # It has no steady state to linearize about.
        return None
