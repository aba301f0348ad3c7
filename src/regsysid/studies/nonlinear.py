"""What the studies of S³I share: their records, their score, and the methods of the paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist

import regsysid as rs
from regsysid._errors import quietly
from regsysid._types import Array
from regsysid.studies.systems import coloured_noise, equation_27
from regsysid.studies.trials import Trial

LEAD = 20
"""Samples before a record and before the scored part of a test, so that both start mid-run."""
TRUE_ORDER = 7
ORDERS = range(1, 11)
"""Those that are searched."""
NOISES = {"Noise variance 0.2": 0.2, "SNR 5 dB": 13.7575 / 10**0.5}
"""The paper states both. Equation 27's output has the variance 13.7575."""
VALIDATION = 10

Method = Callable[["Case"], Any]
"""Fits a model."""


class Grid(NamedTuple):
    """Values to try for four of S³I's hyperparameters."""

    width: Sequence[float]
    edge_width: Sequence[float]
    manifold: Sequence[float]
    tikhonov: Sequence[float]


@dataclass(frozen=True)
class Case:
    """A record to fit, a longer one to test on, and a seed for methods that need one."""

    train: rs.Data
    test: rs.Data
    seed: int

    def nmae(self, estimate: Array) -> float:
        """Σ|ŷ − y| / Σ|y − ȳ| on the test record, which is equation 28."""
        y = self.test.y[LEAD:]
        return float(np.abs(estimate[LEAD:] - y).sum() / np.abs(y - y.mean()).sum())

    def trial(self, setting: str, name: str, method: Method, **labels: int) -> Trial:
        """Fit the record, and score a free run on the test."""

        def measure() -> dict[str, float]:
            model = method(self)
            lags = model.report.orders.get("order") or model.report.orders["nb"]
            figures = {"order": lags, "dof": model.report.scores["dof"], **labels}
            return {"NMAE": self.nmae(free_run(model, self.test.u)), **figures}

        return Trial(setting, name, measure)


def free_run(model: Any, u: Array) -> Array:
    """Simulate. A long test input is bound to leave a short record's range, which is no news."""
    with quietly():
        return model.simulate(u, start="zero")


def paper_case(rng: np.random.Generator, variance: float, u: Array | None = None) -> Case:
    """30 samples of equation 27 and 10,000 to test on. ``u`` has ``LEAD`` + 30 samples."""
    drawn, test = coloured_noise(rng, LEAD + 30), coloured_noise(rng, LEAD + 10_000)
    records = [
        rs.Data(u=x, y=equation_27(x) + rng.normal(0, np.sqrt(variance), len(x)))
        for x in (drawn if u is None else u, test)
    ]
    return Case(records[0][LEAD:], records[1], int(rng.integers(2**32)))


def by_evidence(case: Case, kernel: str, order: int | range) -> Any:
    """Tikhonov regression with the kernel "gaussian", or reference 22's with "windows"."""
    return rs.narx(case.train, 0, order, 1, kernel=kernel, offset=False, outliers="keep")


def proposed(case: Case, order: int | range, offset: bool = False, **options: Any) -> Any:
    """S³I. The paper's equations have no offset."""
    return rs.s3i(case.train, order, seed=case.seed, offset=offset, **options)


def best_on_grid(case: Case, judge: rs.Data, graph: str, power: int, grid: Grid) -> dict[str, Any]:
    """The options of S³I at the true order and α = 1 with the least Σ|error|^power on ``judge``.

    One fit gives the points and their graph. Equation 18 is then solved at each point of the grid.
    """
    options: dict[str, Any] = {"graph": graph, "alpha": 1}
    ones: dict[str, Any] = dict.fromkeys(Grid._fields, 1)
    with quietly():
        shown = proposed(case, TRUE_ORDER, **options, **ones).manifold
    unit, measured = np.sqrt(np.mean(case.train.u**2)), (shown.sequences == 0)[:, None]
    points, x = shown.points / unit, sliding_window_view(judge.u[:-1], TRUE_ORDER)[:, ::-1] / unit
    among, across = (cdist(each, points, "sqeuclidean") for each in (points, x))
    y = np.r_[case.train.y[TRUE_ORDER:], np.zeros(len(shown.added))]
    ridges, misses = np.multiply.outer(grid.tikhonov, np.eye(len(y))), []
    laplacians = [replace(shown, weights=shown.weights**e**-2).laplacian for e in grid.edge_width]
    for width in grid.width:
        kernel = np.exp(-among / width**2)
        terms = np.array(
            [weight * (each @ kernel) for each in laplacians for weight in grid.manifold]
        )
        solutions = np.linalg.solve(measured * kernel + terms[:, None] + ridges, y)
        errors = solutions @ np.exp(-across.T / width**2) - judge.y[TRUE_ORDER:]
        misses.append(np.sum(np.abs(errors) ** power, axis=-1))
    best = list(product(*grid))[np.argmin(misses)]
    return options | dict(zip(Grid._fields, best, strict=True))


def belkin(case: Case) -> Any:
    """The full graph at the true order, tuned by a grid search on the last ten samples."""
    grid = Grid((2, 4, 8, 16), (0.3, 0.8, 2), (1e-4, 1e-2, 1), (1e-3, 1e-2, 1e-1, 1))
    early = replace(case, train=case.train[:-VALIDATION])
    late = case.train[-VALIDATION - TRUE_ORDER :]
    return proposed(case, TRUE_ORDER, **best_on_grid(early, late, "full", 2, grid))
