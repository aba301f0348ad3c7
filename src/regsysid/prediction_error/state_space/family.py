"""Families of state-space models, and the search for the member that predicts best."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.dynamics.kalman import spectral_radius
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.driver import NormalEquations, Solution, gauss_newton
from regsysid.prediction_error.focus import Prefilter, noise_filter
from regsysid.prediction_error.state_space.fence import fence
from regsysid.prediction_error.state_space.innovations import Innovations, Run, streaming
from regsysid.regression.moments import Moments

_ROUND = 15
"""Steps between two updates of the outputs' weights and of a family's coordinates."""
SETTLED = 1e-21
"""An error variance, on signals of unit variance, that no search needs to improve on."""


class Family(ABC):
    """A map from parameters θ to systems, in a record's scaled units.

    Attributes:
        bounds: The lowest and highest value of each parameter, if there are any.
        free_run: Whether K is zero, so that the errors needn't be white.
        fenced: Whether the search must be led along the edge of the stable predictors, as it
            must when K is free.
        radius: What the poles of A must stay inside.
    """

    bounds: tuple[Array, Array] | None = None
    free_run = False
    fenced = False
    radius = math.inf

    @abstractmethod
    def system(self, theta: Array) -> StateSpace | None:
        """The member at θ, or None where there is none."""

    @abstractmethod
    def tangent(self, theta: Array) -> Array:
        """The derivative of its ``vector``: (entries, parameters)."""

    def recentred(self, theta: Array) -> tuple["Family", Array]:
        """The same member, in coordinates that suit a search from it."""
        return self, theta

    def restraints(
        self, theta: Array, system: StateSpace, errors: Innovations, tangent: Array | None = None
    ) -> tuple[Array, Array]:
        """Terms whose squares, in noise variances, add to the loss; with a tangent, slopes too."""
        parts = [(np.empty(0), np.empty((0, 0 if tangent is None else len(theta))))]
        if self.fenced:
            parts.append(fence(system, errors.counts.max(), tangent))
        if self.radius < math.inf:
            parts.append(fence(system, errors.counts.max(), tangent, self.radius))
        misfit, slopes = zip(*parts, strict=True)
        return np.concatenate(misfit), np.concatenate(slopes)


def differences(
    function: Callable[[Array], Array],
    theta: Array,
    sizes: Array,
    bounds: tuple[Array | float, Array | float] = (-np.inf, np.inf),
) -> Array:
    """The derivative of a small function of θ, by central differences inside the bounds."""
    columns = []
    for k, step in enumerate(np.diag(3e-6 * sizes)):
        above, below = np.clip(theta + step, *bounds), np.clip(theta - step, *bounds)
        high, low = function(above), function(below)
        change = np.where(np.abs(high - low) > 1e-15 * np.abs(high), high - low, 0)
        columns.append(change / (above[k] - below[k]))
    return np.column_stack(columns)


class Problem:
    """A family on a record, as the Gauss–Newton driver takes it."""

    def __init__(self, errors: Innovations, family: Family) -> None:
        self.errors, self.family = errors, family
        self._restrained = False
        self._samples = float(errors.counts.max())
        self._last: tuple[bytes, Run | None] = b"?", None

    def run(self, theta: Array) -> Run | None:
        """The errors at θ, or None if the family has no usable predictor there."""
        if self._last[0] != theta.tobytes():
            system = self.family.system(theta)
            usable = system is not None and self._is_usable(system)
            run = self.errors.run(system) if system and usable else None
            self._last = theta.tobytes(), run if run and math.isfinite(run.loss) else None
        return self._last[1]

    def loss(self, theta: Array) -> float:
        if (run := self.run(theta)) is None:
            return math.inf
        misfit = self._restraints(theta, run.system)[0]
        return run.loss + float(misfit @ misfit)

    def linearize(self, theta: Array) -> NormalEquations:
        run, tangent = self.run(theta), self.family.tangent(theta)
        assert run is not None
        sums = self.errors.sums(run, tangent)
        misfit, slopes = self._restraints(theta, run.system, tangent)
        self._restrained |= len(misfit) > 0
        gram, moment = sums[:-1, :-1] + slopes.T @ slopes, sums[:-1, -1] - slopes.T @ misfit
        return NormalEquations(gram, moment, self.errors.rows(run.system))

    def folds(self, theta: Array, count: int) -> list[Moments]:
        """The sums of J and e over each of so many stretches of the record."""
        run, samples = self.run(theta), len(self.errors.record)
        assert run is not None
        fold = np.arange(samples) * count // samples
        sums = np.zeros((count, len(theta) + 1, len(theta) + 1))
        for _, first, rows in self.errors.projected(run, self.family.tangent(theta)):
            own = fold[first : first + len(rows)]
            for k in range(own[0], own[-1] + 1):
                flat = rows[own == k].reshape(-1, len(theta) + 1)
                sums[k] += flat.T @ flat
        sizes = self.errors.share * np.bincount(fold, self.errors.seen.sum(axis=1), count)
        return [
            Moments(s[:-1, :-1], s[:-1, -1], s[-1, -1], n) for s, n in zip(sums, sizes, strict=True)
        ]

    def ended(self, solution: Solution, earlier: int = 0) -> "Fit":
        """The fit that a search has ended at, after some earlier steps."""
        run, steps = self.run(solution.theta), earlier + solution.iterations
        assert run is not None
        return Fit(
            self.errors, self.family, solution.theta, run, solution, solution.converged, steps
        )

    def suits(self, fit: "Fit") -> bool:
        """Whether the noise that this problem assumed is that of a fit, as far as it matters."""
        ratios = np.linalg.eigvals(np.linalg.solve(self.errors.noise, fit.weighting)).real
        change = np.log(np.maximum(ratios, 1e-100))
        return bool(np.ptp(change) < 0.01 and (not self._restrained or abs(change[0]) < 0.01))

    def _is_usable(self, system: StateSpace) -> bool:
        if not np.isfinite(system.vector).all() or self._is_outside(system):
            return False
        # Physical models may have poles on the circle, or grow a little over the record.
        edge = 1 if self.family.fenced else math.exp(min(12 / self._samples, 0.5))
        return spectral_radius(system.A - system.K @ system.C) < edge

    def _is_outside(self, system: StateSpace) -> bool:
        return self.family.radius < math.inf and spectral_radius(system.A) >= self.family.radius

    def _restraints(
        self, theta: Array, system: StateSpace, tangent: Array | None = None
    ) -> tuple[Array, Array]:
        """Terms whose squares are added to the loss, and their slopes."""
        misfit, slopes = self.family.restraints(theta, system, self.errors, tangent)
        deviation = math.sqrt(self.errors.variance)
        return deviation * misfit, deviation * slopes


@dataclass(frozen=True)
class Fit:
    """A member of a family that was fitted to a record. Everything is in scaled units.

    Attributes:
        run: Its errors.
        solution: Where the search ended, if the derivatives were taken there.
    """

    errors: Innovations
    family: Family
    theta: Array
    run: Run
    solution: Solution | None = None
    converged: bool = True
    iterations: int = 0

    @property
    def system(self) -> StateSpace:
        """The model."""
        return self.run.system

    @cached_property
    def unfiltered(self) -> Run:
        """The run without a band, which says nothing about the offsets or the noise."""
        errors = self.errors
        if not errors.band:
            return self.run
        return Innovations(errors.record, errors.skip, errors.at_rest).run(self.system)

    @cached_property
    def weighting(self) -> Array:
        """The covariance to weight these errors by. A free run's correlations are mostly misfit."""
        errors = self.run.errors
        if self.errors.band:
            errors = self.errors.band(errors, self.errors.record.bounds)
        noise = self.errors.covariance(errors)
        return np.diag(noise.diagonal()) if self.family.free_run else noise

    @cached_property
    def variance(self) -> float:
        """What the search minimizes: the geometric mean of that covariance's eigenvalues."""
        return float(np.exp(np.linalg.slogdet(self.weighting)[1] / len(self.weighting)))

    @cached_property
    def objective(self) -> float:
        """The variance, raised by the restraints: what tells the better of two local minima."""
        misfit = self.family.restraints(self.theta, self.system, self.errors)[0]
        restrained = float(misfit @ misfit) / self.errors.rows(self.system)
        return self.variance * math.exp(min(restrained, 50))

    @property
    def parameters(self) -> float:
        """How many numbers were fitted, first states and offsets too; effective under a prior."""
        own = self.solution.degrees_of_freedom() if self.solution else len(self.theta)
        return own + self.errors.nuisance(self.system)

    @property
    def optimism(self) -> float:
        """What a criterion should charge for: ``parameters``, unless the errors are coloured.

        Then a parameter takes up more noise than 1/N of its variance, and tr H⁻¹JᵀΣJ/σ² counts
        that (Takeuchi's criterion).
        """
        if not self.family.free_run or self.variance < SETTLED:
            return self.parameters
        solution = self.linearized
        taken = float(np.sum(self.factor * (solution.normal.gram @ self.factor)))
        white = solution.noise_variance() * solution.degrees_of_freedom()
        return self.parameters * max(taken / white, 1)

    @cached_property
    def noise(self) -> Array:
        """The covariance of the errors, with the fitted numbers taken off their count."""
        count = float(self.errors.counts.sum())
        spread = self.errors.covariance(self.unfiltered.errors)
        return spread * count / max(count - self.parameters, 1)

    @property
    def input_offset(self) -> Array:
        """The inputs of the operating point."""
        return self.unfiltered.point.u0.mean(axis=0)

    @property
    def offset(self) -> Array:
        """The outputs there."""
        return self.unfiltered.point.y0.mean(axis=0)

    @cached_property
    def linearized(self) -> Solution:
        """``solution``, or the same for a point that no search has ended at."""
        if self.solution:
            return self.solution
        sums = self.errors.sums(self.run, self.family.tangent(self.theta))
        normal = NormalEquations(sums[:-1, :-1], sums[:-1, -1], self.errors.rows(self.system))
        return Solution(self.theta, self.run.loss, self.run.loss, normal, None, True, 0)

    @cached_property
    def factor(self) -> Array:
        """F, with FFᵀ the covariance of θ.

        For one-step errors that is σ²H⁻¹, with H = JᵀJ + P. Free-run errors are seldom white, so
        there it is H⁻¹(JᵀΣJ + σ²P)H⁻¹, with Σ from an autoregression of each output's errors.
        """
        coloured = self.family.free_run and self.variance > SETTLED
        return self.linearized.covariance_factor(spread=self._coloured_sums() if coloured else None)

    def _coloured_sums(self) -> Array:
        """JᵀΣJ."""
        errors, bounds = self.errors, self.errors.record.bounds
        weighted = self.unfiltered.errors * np.sqrt(errors.variance / errors.noise.diagonal())
        band = errors.band.sections if errors.band else ()
        filters = [Prefilter(noise_filter(e, bounds).sections + band) for e in weighted.T]
        spread = errors.covariance(weighted)
        mixing = np.linalg.cholesky(spread).T / np.sqrt(spread.diagonal())
        count = len(self.theta)
        sums, current = np.zeros((count + 1, count + 1)), -1
        for number, _, rows in errors.projected(self.run, self.family.tangent(self.theta)):
            if number != current:
                current, advance = number, streaming(filters, count + 1)
            advance(rows)
            flat = (mixing @ rows).reshape(-1, count + 1)
            sums += flat.T @ flat
        # The filters were fitted with zeros for the errors that are missing.
        return sums[:-1, :-1] * errors.seen.size / max(errors.counts.sum() - self.parameters, 1)


def minimize(errors: Innovations, family: Family, theta: Array, iterations: int = 200) -> Fit:
    """Search from θ for the least determinant of the errors' covariance.

    Rounds of Gauss–Newton steps alternate with new weights for the outputs. With no iterations,
    this only evaluates θ.

    Raises:
        EstimationError: If the predictor diverges at θ.
    """
    if (run := Problem(errors, family).run(theta)) is None:
        raise EstimationError(
            "The predictor diverges at the starting point. Start from a stable model."
        )
    fit = Fit(errors, family, theta, run)
    if not iterations and len(errors.counts) > 1:
        errors = errors.weighted(fit.weighting)
        return Fit(errors, family, theta, errors.run(run.system))
    for _ in range(iterations):
        problem = Problem(fit.errors.weighted(fit.weighting), family)
        steps = min(_ROUND, iterations - fit.iterations)
        solution = gauss_newton(problem, theta, bounds=family.bounds, iterations=steps)
        fit = problem.ended(solution, fit.iterations)
        if fit.variance < SETTLED:
            return replace(fit, converged=True)
        stopped = solution.converged or solution.iterations < steps
        if fit.iterations >= iterations or (stopped and problem.suits(fit)):
            break
        family, theta = family.recentred(fit.theta)
        if not math.isfinite(Problem(errors, family).loss(theta)):  # Rounding crossed the edge.
            family, theta = fit.family, fit.theta
    return fit
