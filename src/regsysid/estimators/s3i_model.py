"""From an S³I problem and its chosen structure to the model, with its report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from regsysid._types import Array, Ints
from regsysid.data.record import Record
from regsysid.estimators.narx import doubts
from regsysid.models.fit_report import FitReport
from regsysid.models.kernel import kernel_model
from regsysid.models.manifold import Manifold, S3IModel
from regsysid.regression.kernel_fit import usable_rows
from regsysid.regression.lagged import depth, full_rows
from regsysid.regression.manifold import (
    EXACT_POINTS,
    ManifoldFit,
    TunedSmoothing,
    solve,
    tune_smoothing,
)
from regsysid.regression.manifold_graph import Cloud, Graph
from regsysid.search.manifold import Problem, Structure


class _Output(NamedTuple):
    """The fit of one output. ``tuned_on`` counts the rows that its search saw."""

    rows: Ints
    cloud: Cloud
    graph: Graph
    tuned: TunedSmoothing
    tuned_on: int
    fit: ManifoldFit


def s3i_model(
    problem: Problem, structure: Structure, ranking: Sequence[tuple[Structure, float]]
) -> S3IModel:
    """Tune and solve each output on all the rows that the structure leaves it."""
    record, lags = problem.record, problem.lags(structure)
    outputs = [_fit_output(problem, structure, k) for k in range(record.y.shape[1])]
    noise = _noise(outputs)
    delays = problem.nk[0] if len(problem.nk) == 1 else list(problem.nk)
    report = FitReport.of(
        record,
        "S³I",
        orders={**structure._asdict(), "nk": delays, "copies": len(problem.draws)},
        hyperparameters=_hyperparameters(problem, outputs),
        scores=_scores(record, outputs, noise),
        converged=all(output.tuned.converged for output in outputs),
        iterations=max(output.tuned.iterations for output in outputs),
        candidates=_candidates(problem, ranking),
        notes=_notes(problem, structure, outputs),
    )
    expansions = [output.fit.expansion for output in outputs]
    model = kernel_model(record, lags, expansions, noise, report, S3IModel, manifolds=())
    return replace(
        model,
        manifolds=tuple(_manifold(model, output) for output in outputs),
        report=replace(report, warnings=report.warnings + doubts(record, model)),
    )


def _fit_output(problem: Problem, structure: Structure, index: int) -> _Output:
    lags = problem.lags(structure)
    rows = usable_rows(problem.record, lags, index, depth(lags))
    objective = problem.objective(structure, index, rows)
    tuned, cloud, graph = tune_smoothing(objective), objective.cloud, objective.graph
    if len(objective.y) < len(rows):
        cloud = problem.cloud(structure, rows)
        graph = problem.graph(structure, cloud)
    fit = solve(cloud, graph, problem.record.y[rows, index], tuned.smoothing)
    return _Output(rows, cloud, graph, tuned, len(objective.y), fit)


def _manifold(model: S3IModel, output: _Output) -> Manifold:
    cloud, graph, signals = output.cloud, output.graph, model.system.columns[:, 0]
    points = model.mean[signals] + model.scale[signals] * cloud.points(output.tuned.smoothing.alpha)
    places = cloud.sequences, cloud.parents, cloud.times
    links = graph.ends.T, graph.temporal, output.fit.weights
    return Manifold(model.regressors, points, *places, *links, output.fit.leverages)


def _noise(outputs: list[_Output]) -> Array:
    """Each output's GCV, which stays above zero for a fit through every sample, on the diagonal."""
    spreads = np.sqrt([output.fit.gcv for output in outputs])
    shared = reduce(np.intersect1d, (output.rows for output in outputs))
    errors = np.array([output.fit.errors[np.isin(output.rows, shared)] for output in outputs])
    errors /= np.linalg.norm(errors, axis=1, keepdims=True) + 1e-100
    correlation = (1 - 1 / (len(shared) + 1)) * errors @ errors.T
    np.fill_diagonal(correlation, 1.0)
    return correlation * np.outer(spreads, spreads)


def _hyperparameters(problem: Problem, outputs: list[_Output]) -> dict[str, float]:
    names = problem.record.signals.outputs
    prefixes = [f"{name}: " for name in names] if len(names) > 1 else [""]
    return {
        prefix + name: value
        for prefix, output in zip(prefixes, outputs, strict=True)
        for name, value in vars(output.tuned.smoothing).items()
        if name != "gain"
    }


def _scores(record: Record, outputs: list[_Output], noise: Array) -> dict[str, float]:
    """In the user's units. With several outputs, variances multiply and the rest add."""
    scale = float(np.prod(record.scaling.y_scale**2))
    return {
        "loss": scale * math.prod(float(np.mean(output.fit.errors**2)) for output in outputs),
        "gcv": scale * float(noise.diagonal().prod()),
        "dof": sum(float(output.fit.leverages.sum()) for output in outputs),
    }


def _candidates(
    problem: Problem, ranking: Sequence[tuple[Structure, float]]
) -> tuple[dict[str, object], ...]:
    """Each score as a variance in the user's units: for GCV, equation 25's J."""
    scale = float(np.prod(problem.record.scaling.y_scale**2))
    shift = len(problem.record.scaling.y_scale) * (problem.tuning == "evidence")
    return tuple(
        {**structure._asdict(), problem.tuning: scale * math.exp(score - shift)}
        for structure, score in ranking
    )


def _notes(problem: Problem, structure: Structure, outputs: list[_Output]) -> list[str]:
    notes = []
    for name, output in zip(problem.record.signals.outputs, outputs, strict=True):
        count = len(output.rows)
        if output.tuned_on < count:
            notes.append(f"{name} was tuned on {output.tuned_on} of its {count:,} rows.")
        if len(output.cloud) > EXACT_POINTS:
            notes.append(f"{name} has the low-rank form.")
        if output.fit.leverages.sum() > count - 1:
            notes.append(
                f"The fit passes through every sample of {name}, noise included. "
                'tuning="evidence" does that less often.'
            )
    series, bounds = problem.unlabeled
    if series.size:
        given = len(full_rows(bounds, depth(problem.lags(structure))))
        used = np.count_nonzero(outputs[0].cloud.sequences < 0)
        notes.append(f"{used:,} of the {given:,} unlabelled regressors were used.")
    return notes
