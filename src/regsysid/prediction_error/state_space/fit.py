"""A fitted member of a family: its loss, its size and its covariance."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from regsysid._types import Array
from regsysid.dynamics.statespace import StateSpace
from regsysid.prediction_error.driver import Solution
from regsysid.prediction_error.focus import Prefilter, noise_filter
from regsysid.prediction_error.state_space.family import Family
from regsysid.prediction_error.state_space.innovations import (
    Innovations,
    Run,
    mean_variance,
    streaming,
)
from regsysid.regression.penalty import Penalty

SETTLED = 1e-21
"""An error variance, on signals of unit variance, that no search needs to improve on."""


@dataclass(frozen=True)
class Fit:
    """A member of a family that was fitted to a record. Everything is in scaled units.

    Attributes:
        run: Its errors.
        solution: Where the search ended, if the derivatives were taken there.
        penalty: The prior that it was made under, in the user's units.
        hyperparameters: Those of that prior, if it was tuned.
    """

    errors: Innovations
    family: Family
    theta: Array
    run: Run
    solution: Solution | None = None
    converged: bool = True
    iterations: int = 0
    penalty: Penalty | None = None
    hyperparameters: dict[str, float] = field(default_factory=dict)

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
        return mean_variance(self.weighting)

    @property
    def is_exact(self) -> bool:
        """Whether the errors are too small for any search to improve on."""
        return self.variance < SETTLED

    def evidence(self, other: "Fit") -> float:
        """The χ² by which it is better than another: twice the log of the likelihood ratio."""
        return float(self.errors.counts.sum() * np.log(other.variance / self.variance))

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
        if not self.family.free_run or self.is_exact:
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

    @cached_property
    def tangent(self) -> Array:
        """The derivative of the system's vector by θ."""
        return self.family.tangent(self.theta)

    @cached_property
    def linearized(self) -> Solution:
        """``solution``, or the same for a point that no search has ended at."""
        if self.solution:
            return self.solution
        normal = self.errors.normal(self.run, self.tangent)
        return Solution(self.theta, self.run.loss, self.run.loss, normal, None, True, 0)

    @cached_property
    def factor(self) -> Array:
        """F, with FFᵀ the covariance of θ.

        For one-step errors that is σ²H⁻¹, with H = JᵀJ + P. Free-run errors are seldom white, so
        there it is H⁻¹(JᵀΣJ + σ²P)H⁻¹, with Σ from an autoregression of each output's errors.
        """
        coloured = self.family.free_run and not self.is_exact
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
        for number, _, rows in errors.projected(self.run, self.tangent):
            if number != current:
                current, advance = number, streaming(filters, count + 1)
            advance(rows)
            flat = (mixing @ rows).reshape(-1, count + 1)
            sums += flat.T @ flat
        # The filters were fitted with zeros for the errors that are missing.
        return sums[1:, 1:] * errors.seen.size / max(errors.counts.sum() - self.parameters, 1)
