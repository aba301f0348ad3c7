"""Refining a kernel NARX model on the error of its free run, under its own prior."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from regsysid._progress import track
from regsysid._types import Array, Ints, Mask
from regsysid.data.record import Record
from regsysid.dynamics.factors import compressed
from regsysid.models.kernel import KernelModel
from regsysid.models.kernel_system import KernelSystem
from regsysid.prediction_error.driver import Quadratic, Solution, gauss_newton
from regsysid.prediction_error.free_run import FreeRun
from regsysid.prediction_error.runs import Runs, correlation_time

_CHUNK = 512
_WORK = 1.5e9
"""Samples × weights², at most, in one step."""


@dataclass(frozen=True)
class _Lagged:
    """A kernel system as a recursion. Its "inputs" are the measured outputs and the inputs.

    A run starts from measured outputs, and goes back to them after every ``horizon`` samples.
    """

    system: KernelSystem
    horizon: int

    @property
    def vector(self) -> Array:
        return np.concatenate([expansion.weights for expansion in self.system.expansions])

    @property
    def spans(self) -> list[slice]:
        """Where each output's weights are in the vector."""
        edges = np.cumsum([0, *(len(expansion.weights) for expansion in self.system.expansions)])
        return [slice(a, b) for a, b in pairwise(edges)]

    def with_vector(self, vector: Array) -> KernelSystem:
        pairs = zip(self.system.expansions, self.spans, strict=True)
        expansions = tuple(replace(expansion, weights=vector[own]) for expansion, own in pairs)
        return replace(self.system, expansions=expansions)

    def run(self, u: Array, state: Array, vector: Array) -> Array:
        return self._filled(self.with_vector(vector), u)[: self.system.outputs].T

    def sensitivities(
        self, u: Array, state: Array, entries: Ints, vector: Array
    ) -> Iterator[tuple[slice, Array]]:
        from regsysid.dynamics.lag_recursion import feed_back

        system = self.with_vector(vector)
        series, depth, free = self._filled(system, u), system.depth, self._free(len(u))
        slopes = np.zeros((depth, system.outputs, len(vector)))
        for first in range(depth, len(u), _CHUNK):
            rows = slice(first, min(first + _CHUNK, len(u)))
            x = system.regressors(series, slice(rows.start - depth, rows.stop - depth))
            slopes = np.concatenate([slopes[-depth:], np.zeros((len(x), *slopes.shape[1:]))])
            for i, (expansion, own) in enumerate(zip(system.expansions, self.spans, strict=True)):
                features = expansion.basis.features(np.clip(x, *system.reach))
                slopes[depth:, i, own] = features * free[rows, None]
            gains = system.slopes(x)[..., system.fed_back] * free[rows, None, None]
            feed_back(slopes, np.ascontiguousarray(gains), system.columns[system.fed_back])
            yield rows, slopes[depth:].copy()

    def _free(self, count: int) -> Mask:
        return np.arange(count) % (self.horizon + self.system.depth) >= self.system.depth

    def _filled(self, system: KernelSystem, u: Array) -> Array:
        series = u.T.copy()
        series[: system.outputs, self._free(len(u))] = np.nan
        system.run(series)
        return series


def refined_on_free_run(model: KernelModel, record: Record, iterations: int = 15) -> KernelModel:
    """The model whose weights minimize the free-run error, under the prior that it was tuned with.

    A model that fits well one step ahead may diverge in free run, where the error has no useful
    slope. So it first runs over the longest stretches that it survives, and then over longer ones.
    """
    system = model.system
    if not len(system.fed_back):
        return model
    runs = _runs(record, system)
    horizons = [len(runs.y)]
    while horizons[0] > 4 and _loss(_Lagged(system, horizons[0]), runs) > 0.3 * runs.count:
        horizons.insert(0, min(horizons[0] // 4, 256))
    solution = None
    for horizon in track(horizons, "Refining on the free run"):
        lagged = _Lagged(system, horizon)
        solution = _refined(lagged, runs, iterations if horizon == horizons[-1] else 5)
        system = lagged.with_vector(solution.theta) if solution else system
    return _rebuilt(model, system, solution, runs) if solution else model


def _runs(record: Record, system: KernelSystem) -> Runs:
    whole = Runs(np.hstack([record.y, record.u]), record.y, record.weight, ())
    runs = whole.cut([rows for rows in record.experiments if rows.stop - rows.start > system.depth])
    weights = sum(len(expansion.weights) for expansion in system.expansions)
    return runs.sample(int(np.clip(_WORK / (weights**2 * system.outputs), 2_000, 30_000)))


def _structure(lagged: _Lagged, runs: Runs) -> FreeRun:
    return FreeRun(lagged, np.arange(len(lagged.vector)), runs, probed=False)


def _loss(lagged: _Lagged, runs: Runs) -> float:
    return float(np.nan_to_num(_structure(lagged, runs).loss(lagged.vector), nan=math.inf))


def _refined(lagged: _Lagged, runs: Runs, iterations: int) -> Solution | None:
    structure, start = _structure(lagged, runs), lagged.vector
    loss = structure.loss(start)
    if not math.isfinite(loss):
        return None
    scales = [np.full(len(e.weights), e.scale) for e in lagged.system.expansions]
    solution = None
    for _ in range(2):  # The second time, the noise is that of a model that has improved.
        noise = loss / runs.count * correlation_time(structure.errors) + 1e-16
        prior = Quadratic(np.diag(noise / np.concatenate(scales)), np.zeros(len(start)))
        with np.errstate(over="ignore", invalid="ignore"):
            solution = gauss_newton(
                structure, start, penalty=prior, iterations=iterations // 2, tolerance=1.0
            )
        start, loss = solution.theta, structure.loss(solution.theta)
    return solution


def _rebuilt(model: KernelModel, system: KernelSystem, end: Solution, runs: Runs) -> KernelModel:
    """The model with new weights, their covariance, and the noise that they leave."""
    lagged, outputs = _Lagged(system, len(runs.y)), system.outputs
    structure = _structure(lagged, runs)
    structure.loss(end.theta)
    factor = math.sqrt(correlation_time(structure.errors)) * end.covariance_factor()
    pairs = zip(system.expansions, lagged.spans, strict=True)
    expansions = [replace(e, factor=compressed(factor[own])) for e, own in pairs]
    system = replace(system, expansions=tuple(expansions))
    errors = np.concatenate(
        [
            (runs.y[part][system.depth :] - system.run(runs.u[part].T.copy()))
            * runs.weight[part][system.depth :]
            for part in runs.parts
        ]
    )
    errors *= model.scale[:outputs] / np.sqrt(np.count_nonzero(errors, axis=0) + 1e-9)
    method = f"Free-run {model.report.method}"
    steady = system.steady((model.u0 - model.mean[outputs:]) / model.scale[outputs:])
    return replace(
        model,
        system=system,
        y0=model.y0 if steady is None else model.mean[:outputs] + model.scale[:outputs] * steady,
        noise_covariance=errors.T @ errors,
        report=replace(model.report, method=method, iterations=end.iterations, scores={}),
    )
