"""The search for the member of a family that predicts best."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.dynamics.stability import spectral_radius
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.driver import NormalEquations, Solution, gauss_newton
from regsysid.prediction_error.regularized import Units, regularize
from regsysid.prediction_error.state_space.family import Family
from regsysid.prediction_error.state_space.fit import Fit
from regsysid.prediction_error.state_space.innovations import Innovations, Run
from regsysid.regression.moments import Moments

_ROUND = 15
"""Steps between two updates of the outputs' weights and of a family's coordinates."""
_OVERHEAD = 40_000
"""The errors that a step counts as having, however short the record."""
_COSTLY = 1e8
"""The entries of a Jacobian from which a search takes its widest tolerance."""


def evaluated(errors: Innovations, family: Family, theta: Array) -> Fit | None:
    """The member at θ as it is, or None if the family has no usable predictor there."""
    system = family.system(theta)
    if system is None or not math.isfinite(system.vector.sum()):
        return None
    if family.radius < math.inf and spectral_radius(system.A) >= family.radius:
        return None
    # Physical models may have poles on the circle, or grow a little over the record.
    edge = 1 if family.fenced else math.exp(min(12 / errors.samples, 0.5))
    if spectral_radius(system.A - system.K @ system.C) >= edge:
        return None
    run = errors.run(system)
    return Fit(errors, family, theta, run) if math.isfinite(run.loss) else None


def started(errors: Innovations, family: Family, theta: Array) -> Fit:
    """The member at θ, or at the nearest point within the bounds.

    Raises:
        EstimationError: If the predictor diverges there.
    """
    if fit := evaluated(errors, family, np.clip(theta, *family.bounds) if family.bounds else theta):
        return fit
    raise EstimationError(
        "The predictor diverges at the starting point. Start from a stable model."
    )


def minimize(fit: Fit, iterations: int = 200, tolerance: float = 1e-4) -> Fit:
    """Go on from a fit toward the least determinant of the errors' covariance.

    Rounds of Gauss–Newton steps alternate with new weights for the outputs. With no iterations,
    only the weights change.

    Args:
        tolerance: The gain, in noise variances, that isn't worth a step. It is raised with the cost
            of a step, up to what moves each parameter by a tenth of its standard error.
    """
    if not iterations:
        return Problem(fit).current
    last, count = fit.iterations + iterations, len(fit.theta)
    cost = count * max(fit.errors.seen.size, _OVERHEAD)
    least = max(tolerance, 0.01 * count * min(cost / _COSTLY, 1))
    for _ in range(iterations):
        problem, steps = Problem(fit, recentre=True), min(_ROUND, last - fit.iterations)
        start, bounds = problem.current.theta, problem.family.bounds
        found = gauss_newton(problem, start, bounds=bounds, iterations=steps, tolerance=least)
        fit = problem.ended(found)
        if fit.is_exact:
            return replace(fit, converged=True)
        stopped = found.converged or found.iterations < steps
        if fit.iterations >= last or (stopped and problem.mismatch(fit) ** 2 < tolerance):
            break
    return fit


def penalized(fit: Fit, prior: Any, tuning: str, scale: Array, shift: Array | float = 0.0) -> Fit:
    """Go on from a fit under a prior. The user's parameters are scale·θ + shift, θ's first ones."""
    if prior is None:
        return fit
    y_scale, problem = fit.errors.record.scaling.y_scale, Problem(fit)
    units = Units(scale, shift, float(np.exp(2 * np.log(y_scale).mean())))
    found = regularize(problem, fit.theta, prior, tuning, units=units, bounds=fit.family.bounds)
    ended = problem.ended(found.solution)
    return replace(ended, penalty=found.penalty, hyperparameters=found.hyperparameters)


class Problem:
    """A fit's family, with the errors weighted by its noise, as the Gauss–Newton driver takes it.

    Attributes:
        current: The last usable member that was asked for.
    """

    def __init__(self, fit: Fit, recentre: bool = False) -> None:
        self.errors, self._earlier = fit.errors.weighted(fit.weighting), fit.iterations
        family, theta = fit.family, fit.theta
        if recentre and fit.solution:
            family, theta = family.recentred(theta)
        # Rounding may take a recentred member over the edge.
        moved = family is not fit.family and evaluated(self.errors, family, theta)
        run = fit.run if moved or len(fit.weighting) == 1 else self.errors.run(fit.system)
        self.current = moved or Fit(self.errors, fit.family, fit.theta, run)
        self.family, self._restrained = self.current.family, False

    def loss(self, theta: Array) -> float:
        if (run := self._run(theta)) is None:
            return math.inf
        misfit = self._restraints(theta, run.system)[0]
        return run.loss + float(misfit @ misfit)

    def linearize(self, theta: Array) -> NormalEquations:
        run, tangent = self.current.run, self.current.tangent
        gram, moment, rows = normal = self.errors.normal(run, tangent)
        misfit, slopes = self._restraints(theta, run.system, tangent)
        if not len(misfit):
            return normal
        self._restrained = True
        return NormalEquations(gram + slopes.T @ slopes, moment - slopes.T @ misfit, rows)

    def folds(self, theta: Array, count: int) -> list[Moments]:
        """The sums of J and e over each of so many stretches of the record."""
        samples = len(self.errors.record)
        fold = np.arange(samples) * count // samples
        sums = np.zeros((count, len(theta) + 1, len(theta) + 1))
        for _, t, rows in self.errors.projected(self.current.run, self.current.tangent):
            for k in np.unique(fold[t]):
                flat = rows[fold[t] == k].reshape(-1, len(theta) + 1)
                sums[k] += flat.T @ flat
        sizes = self.errors.share * np.bincount(fold, self.errors.seen.sum(axis=1), count)
        return [Moments(s[1:, 1:], s[0, 1:], s[0, 0], n) for s, n in zip(sums, sizes, strict=True)]

    def ended(self, solution: Solution) -> Fit:
        """The fit that a search has ended at."""
        self._run(solution.theta)
        steps = self._earlier + solution.iterations
        return replace(
            self.current, solution=solution, converged=solution.converged, iterations=steps
        )

    def mismatch(self, fit: Fit) -> float:
        """How far a fit's noise is from the assumed one, in logarithms, as far as that matters."""
        if len(fit.weighting) == 1 and not self._restrained:
            return 0.0
        ratios = np.linalg.eigvals(np.linalg.solve(self.errors.noise, fit.weighting)).real
        change = np.log(np.maximum(ratios, 1e-100))
        return float(max(np.ptp(change), self._restrained * abs(change[0])))

    def _run(self, theta: Array) -> Run | None:
        if theta.tobytes() != self.current.theta.tobytes():
            if not (fit := evaluated(self.errors, self.family, theta)):
                return None
            self.current = fit
        return self.current.run

    def _restraints(
        self, theta: Array, system: StateSpace, tangent: Array | None = None
    ) -> tuple[Array, Array]:
        """Terms whose squares are added to the loss, and their slopes."""
        misfit, slopes = self.family.restraints(theta, system, self.errors, tangent)
        deviation = math.sqrt(self.errors.variance)
        return deviation * misfit, deviation * slopes
