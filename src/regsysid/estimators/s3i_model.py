"""From an S³I problem and its chosen structure to the model, with its report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regsysid.estimators.kernel_models import OutputFit, kernel_model
from regsysid.models.fit_report import FitReport
from regsysid.models.manifold import Manifold, S3IModel
from regsysid.regression.kernel_fit import Rows
from regsysid.regression.lagged import depth, full_rows
from regsysid.regression.manifold import (
    EXACT_POINTS,
    ManifoldFit,
    TunedSmoothing,
    solve,
    tune_smoothing,
)
from regsysid.regression.manifold_graph import Cloud, Graph
from regsysid.search.criteria import bounded_exp
from regsysid.search.manifold import Problem, Structure


class _Output(NamedTuple):
    """The fit of one output. ``tuned_on`` counts the rows that its search saw."""

    rows: Rows
    cloud: Cloud
    graph: Graph
    tuned: TunedSmoothing
    tuned_on: int
    fit: ManifoldFit

    def reported(self) -> OutputFit:
        """The noise variance is the GCV, which stays above zero for a fit through every sample."""
        fit, tuned = self.fit, self.tuned
        return OutputFit(
            self.rows,
            fit.expansion,
            fit.gcv,
            {name: value for name, value in vars(tuned.smoothing).items() if name != "gain"},
            {"loss": float(np.mean(fit.errors**2)), "gcv": fit.gcv},
            {"dof": float(fit.leverages.sum())},
            tuned.converged,
            tuned.iterations,
        )

    def manifold(self, model: S3IModel) -> Manifold:
        cloud, graph, signals = self.cloud, self.graph, model.system.columns[:, 0]
        points = model.mean[signals] + model.scale[signals] * cloud.points(
            self.tuned.smoothing.alpha
        )
        places = cloud.sequences, cloud.parents, cloud.times
        links = graph.ends.T, graph.temporal, self.fit.weights
        return Manifold(model.regressors, points, *places, *links, self.fit.leverages)


def s3i_model(
    problem: Problem, structure: Structure, ranking: Sequence[tuple[Structure, float]]
) -> S3IModel:
    """Tune and solve each output on all the rows that the structure leaves it."""
    record = problem.record
    outputs = [_fit(problem, structure, own) for own in Rows.of(record, problem.lags(structure))]
    delays = problem.nk[0] if len(problem.nk) == 1 else list(problem.nk)
    report = FitReport.of(
        record,
        "S³I",
        orders={**structure._asdict(), "nk": delays, "copies": len(problem.draws)},
        candidates=_candidates(problem, ranking),
        notes=_notes(problem, structure, outputs),
    )
    model = kernel_model(S3IModel, record, [o.reported() for o in outputs], report, manifolds=())
    return replace(model, manifolds=tuple(output.manifold(model) for output in outputs))


def _fit(problem: Problem, structure: Structure, rows: Rows) -> _Output:
    objective = problem.objective(structure, rows)
    tuned, cloud, graph = tune_smoothing(objective), objective.cloud, objective.graph
    if len(objective.y) < len(rows):
        cloud = problem.cloud(structure, rows)
        graph = problem.graph(structure, cloud)
    fit = solve(cloud, graph, rows.take()[1], tuned.smoothing)
    return _Output(rows, cloud, graph, tuned, len(objective.y), fit)


def _candidates(
    problem: Problem, ranking: Sequence[tuple[Structure, float]]
) -> tuple[dict[str, object], ...]:
    """Each score as a variance in the user's units: for GCV, equation 25's J."""
    units = problem.record.scaling
    shift = units.log_variance - len(units.y_scale) * (problem.tuning == "evidence")
    return tuple(
        {**structure._asdict(), problem.tuning: bounded_exp(score + shift)}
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
