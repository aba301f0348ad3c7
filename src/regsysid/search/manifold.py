"""Setting up S³I on a record, and choosing its order and graph (Formentin et al., equation 26)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regsysid._limits import MAX_S3I_POINTS, MAX_S3I_TUNED, check_limit
from regsysid._progress import track
from regsysid._types import Array, Ints, Mask
from regsysid.data.record import Record
from regsysid.regression.kernel_fit import Rows
from regsysid.regression.lagged import Lags, arx_lags, depth, full_rows, regressors
from regsysid.regression.manifold import Objective, Smoothing, tune_smoothing
from regsysid.regression.manifold_graph import Cloud, Graph

TUNING_ROWS = 200
"""A longer record is tuned on so many of its rows, in ``_STRETCHES`` stretches."""
UNLABELED_ROWS = 500
"""Unlabelled regressors are thinned to so many, or to the record's length if that is more."""
SCREENED_ROWS = 60
"""Past so many rows, only the ``SHORTLIST`` best orders of Tikhonov regression are tried."""
SHORTLIST = 3
_STRETCHES = 8


class Structure(NamedTuple):
    """The lags of each input and of each output, and the graph's topology."""

    order: int
    na: int
    graph: str


class Unlabeled(NamedTuple):
    """Runs that have no measured output, stacked: (outputs + inputs, samples), and their bounds."""

    series: Array
    bounds: Ints


@dataclass(frozen=True)
class Problem:
    """All that S³I is given but its structure.

    Attributes:
        record: The data.
        nk: The delay of each input.
        draws: (copies, outputs + inputs, samples) uniform on (−1, 1): equation 20's v, over h.
        unlabeled: The user's own inputs.
        given: The hyperparameters, with None for each that is free.
        tuning: The score.
    """

    record: Record
    nk: tuple[int, ...]
    draws: Array
    unlabeled: Unlabeled
    given: Smoothing
    tuning: str

    def lags(self, structure: Structure) -> list[Lags]:
        ny, nu = self.record.y.shape[1], self.record.u.shape[1]
        return arx_lags(ny, nu, structure.na, structure.order, self.nk)

    def cloud(self, structure: Structure, rows: Rows) -> Cloud:
        """The regressors at the rows, with the added ones."""
        record, lags, (series, bounds) = self.record, self.lags(structure), self.unlabeled
        extra = full_rows(bounds, depth(lags)) if series.size else rows.samples[:0]
        extra = extra[_stretches(len(extra), max(UNLABELED_ROWS, len(record)))]
        measured = regressors(rows.series, lags, rows.samples)
        draws = [regressors(draw, lags, rows.samples) for draw in self.draws]
        return Cloud.of(
            measured,
            rows.samples,
            np.reshape(draws, (len(draws), *measured.shape)),
            regressors(series, lags, extra) if len(extra) else measured[:0],
            extra,
        )

    def graph(self, structure: Structure, cloud: Cloud) -> Graph:
        """Two regressors share a sample if they are less than the order apart."""
        return Graph.of(cloud, structure.graph, max(structure.order, structure.na) - 1)

    def objective(self, structure: Structure, rows: Rows) -> Objective:
        """The score on the rows, or on stretches of them if they are many."""
        cloud, y = self.cloud(structure, rows), rows.series[rows.target, rows.samples]
        remedy = "Use fewer copies or samples, another graph, or rs.narx, which takes any length."
        check_limit("The number of points", len(cloud), MAX_S3I_POINTS, remedy)
        if len(rows) > TUNING_ROWS and structure.graph != "full":
            chosen, unlabeled = np.zeros(len(cloud), dtype=bool), cloud.sequences < 0
            chosen[: len(rows)] = _stretches(len(rows), TUNING_ROWS)
            count = int(unlabeled.sum())
            chosen[unlabeled] = _stretches(count, count * TUNING_ROWS // len(rows))
            cloud, y = cloud.part(chosen), y[chosen[: len(rows)]]
        check_limit("The number of points to tune on", len(cloud), MAX_S3I_TUNED, remedy)
        return Objective(cloud, self.graph(structure, cloud), y, self.given, self.tuning)


def rank(problem: Problem, structures: Sequence[Structure]) -> list[tuple[Structure, float]]:
    """The structures, best first, each with its tuned score over the number of rows.

    All are scored on the same samples.
    """
    skip = max(depth(problem.lags(structure)) for structure in structures)
    rows = Rows.of(problem.record, [], skip)

    def score(posed: Problem, structure: Structure) -> float:
        objectives = (posed.objective(structure, own) for own in rows)
        return sum(tune_smoothing(each).score / len(each.y) for each in objectives)

    orders = list(dict.fromkeys(structure[:2] for structure in structures))
    if len(rows[0]) > SCREENED_ROWS and len(orders) > SHORTLIST:
        plain = replace(problem, draws=problem.draws[:0], given=replace(problem.given, manifold=0))
        orders.sort(key=lambda pair: score(plain, Structure(pair[0], pair[1], "spatial")))
        structures = [each for each in structures if each[:2] in orders[:SHORTLIST]]
    scores = [
        (each, score(problem, each)) for each in track(structures, "Trying orders and graphs")
    ]
    return sorted(scores, key=lambda pair: pair[1])


def _stretches(count: int, most: int) -> Mask:
    """At most so many of ``count`` items, in evenly spread stretches that keep neighbours."""
    if count <= most:
        return np.ones(count, dtype=bool)
    length, chosen = most // _STRETCHES, np.zeros(count, dtype=bool)
    firsts = np.linspace(0, count - length, _STRETCHES).astype(int)
    chosen[firsts[:, None] + np.arange(length)] = True
    return chosen
