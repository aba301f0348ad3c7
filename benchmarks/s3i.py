"""S³I's speed: against its own search on equation 18 solved directly, and by the record's length.

python benchmarks/s3i.py [speed | depth] [RECORDS]
"""

import sys
import warnings
from functools import partial
from itertools import starmap
from unittest.mock import patch

import numpy as np
from harness import print_table, timed
from scipy.spatial.distance import cdist

import regsysid as rs
from regsysid.regression import manifold
from regsysid.regression.tuning import minimize
from regsysid.studies.nonlinear import paper_case, proposed
from regsysid.studies.systems import equation_27


def record(samples, seed):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=samples + 7)
    return rs.Data(u=u, y=equation_27(u) + rng.normal(0, np.sqrt(0.2), len(u)))[7:]


class Direct(manifold.Objective):
    """The same grid and starts, with every score from one dense solution of equation 18."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.links = np.zeros((len(self.cloud),) * 2)
        self.links[tuple(self.graph.ends)] = self.links[tuple(self.graph.ends[::-1])] = 1

    def gcv(self, at):
        points, count = self.cloud.points(at.alpha), len(self.y)
        squares, identity = cdist(points, points, "sqeuclidean"), np.eye(len(points))
        kernel = np.exp(squares / -(at.width**2))
        weights = self.links * np.exp(squares / (-2 * at.edge_width**2))
        matrix = at.manifold * (np.diag(weights.sum(axis=1)) - weights) @ kernel
        matrix[:count] += kernel[:count]
        smoother = kernel[:count] @ np.linalg.solve(
            matrix + at.tikhonov * identity, identity[:, :count]
        )
        return np.mean((self.y - smoother @ self.y) ** 2) / (1 - smoother.trace() / count) ** 2

    def scan(self, grid, *_):
        return np.array([self.gcv(manifold.Smoothing(*point)) for point in grid]), grid[:, -1]

    def score(self, x):
        return len(self.y) * np.log(self.gcv(self.space.at(x)))


def directly(data):
    """``rs.s3i`` with that objective, whose gradient is taken by differences."""

    with (
        patch("regsysid.search.manifold.Objective", Direct),
        patch.object(manifold, "minimize", lambda *a, slope, **k: minimize(*a, **k)),
    ):
        return rs.s3i(data, order=7)


def against_equation_18(records):
    times, ratios = [], []
    for data in (record(30, seed) for seed in range(records)):
        fast, fast_time = timed(partial(rs.s3i, data, order=7), repeats=3, seconds=1)
        slow, slow_time = timed(partial(directly, data), repeats=3, seconds=1)
        times.append([fast_time, slow_time])
        ratios.append(fast.report.scores["gcv"] / slow.report.scores["gcv"])
    fast, slow = 1e3 * np.mean(times, axis=0)
    header = ["Records", "rs.s3i, ms", "Equation 18, ms", "Speed-up", "Median ratio of GCV"]
    row = [records, f"{fast:.1f}", f"{slow:.1f}", f"{slow / fast:.1f}×", f"{np.median(ratios):.4f}"]
    print_table(header, [row])


def search_deeply(objective):
    """Twenty descents, from the usual starts and the best of 300 random ones."""
    bounds = objective.space.bounds
    drawn = np.random.default_rng(0).uniform(*bounds, (300, len(objective.space)))
    starts = [*objective.starts(), *drawn]
    found = minimize(
        objective.score, starts, bounds, slope=objective.slope, keep=20, tolerance=1e-4
    )
    return manifold.TunedSmoothing(objective.space.at(found.x), found.value, True, found.iterations)


def by_depth(records):
    """Would S³I gain from a lower minimum of GCV?"""

    def row(name, search):
        figures = []
        for case in (paper_case(np.random.default_rng(seed), 0.2) for seed in range(records)):
            with patch("regsysid.estimators.s3i_model.tune_smoothing", search):
                model = proposed(case, 7)
            figures.append([model.report.scores["gcv"], case.nmae(model.simulate(case.test.u))])
        return [name, records, *(f"{figure:.3f}" for figure in np.median(figures, axis=0))]

    searches = {"usual": manifold.tune_smoothing, "deep": search_deeply}
    print_table(["Search", "Records", "Median GCV", "Median NMAE"], starmap(row, searches.items()))


def by_length():
    def row(samples, order):
        seconds = timed(partial(rs.s3i, record(samples, 0), order))[1]
        return [f"{samples:,}", order or "searched", f"{seconds:.3g}"]

    sizes = [(30, None), (100, 7), (100, None), (200, 7), (1000, 7), (10_000, 7)]
    print_table(["Samples", "Order", "Seconds"], (row(*size) for size in sizes))


def speed(records):
    against_equation_18(records)
    print()
    by_length()


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.FitWarning)
    rs.s3i(record(30, 0), order=7)
    part, count = [*sys.argv[1:], *["speed", 20][len(sys.argv) - 1 :]]
    {"speed": speed, "depth": by_depth}[part](int(count))
