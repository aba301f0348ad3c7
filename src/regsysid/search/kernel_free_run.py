"""Refining a kernel NARX model on the error of its free run, under its own prior."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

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
from regsysid.regression.lagged import spans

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
        return spans([len(expansion.weights) for expansion in self.system.expansions])

    def with_vector(self, vector: Array) -> KernelSystem:
        pairs = zip(self.system.expansions, self.spans, strict=True)
        expansions = tuple(replace(expansion, weights=vector[own]) for expansion, own in pairs)
        return replace(self.system, expansions=expansions)

    def run(self, u: Array, state: Array, vector: Array) -> Array:
        return self._filled(self.with_vector(vector), u)[: self.system.outputs].T

    def sensitivities(
        self, u: Array, state: Array, entries: Ints, vector: Array
    ) -> Iterator[tuple[slice, Array]]:
        system, slopes = self.with_vector(vector), None
        series, free = self._filled(system, u), self._free(len(u))
        for samples in system.chunks(series):
            x, running = system.regressors(series, samples), free[samples, None]
            held = np.clip(x, *system.reach)
            features, gains = system.tangent(held)
            gains = (gains * (running & (held == x))[:, None])[..., system.fed_back]
            slopes = system.carried(slopes, [own * running for own in features], gains)
            yield slice(samples[0], samples[-1] + 1), slopes[system.depth :].copy()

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
    lagged = _Lagged(system, len(runs.y))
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
    errors *= model.scaling.y_scale / np.sqrt(np.count_nonzero(errors, axis=0) + 1e-9)
    method = f"Free-run {model.report.method}"
    return replace(
        model.with_system(system),
        noise_covariance=errors.T @ errors,
        report=replace(model.report, method=method, iterations=end.iterations, scores={}),
    )
