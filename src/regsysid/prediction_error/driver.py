"""The Gauss–Newton driver behind every prediction-error method.

It minimizes ‖e(θ)‖² + (θ − θ*)ᵀP(θ − θ*) by Levenberg–Marquardt steps. A structure supplies the
sums of products of its weighted errors e = y − ŷ(θ) and of the Jacobian J = ∂ŷ/∂θ.

By convention θ lists the model's parameters first, and nuisance parameters (offsets, initial
states) after them. Penalties and covariances refer to the leading ones.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dposv

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.dynamics.factors import compressed

# Damping is relative to the diagonal of JᵀJ. The least of it covers the rounding of those sums.
_LEAST_DAMPING = 1e-14
_FIRST_DAMPING = 1e-6
_MOST_DAMPING = 1e12
_MOST_STALLS = 3
"""Steps in a row that may gain next to nothing. In a curved valley each one promises more."""
_NEAR = 0.02
"""A search that runs out of steps has converged if one more would gain fewer noise variances."""


class NormalEquations(NamedTuple):
    """The problem linearized at a point: JᵀJ, Jᵀe and the number of errors that count."""

    gram: Array
    moment: Array
    rows: float


class Structure(Protocol):
    """A family of predictors on one record."""

    def loss(self, theta: Array) -> float:
        """The sum of squared weighted errors; infinity or NaN rejects the point."""

    def linearize(self, theta: Array) -> NormalEquations:
        """The normal equations, always at the point that ``loss`` was last given."""


class Quadratic(NamedTuple):
    """The penalty (θ − nominal)ᵀ·matrix·(θ − nominal) on the leading parameters."""

    matrix: Array
    nominal: Array

    def at(self, theta: Array) -> float:
        gap = theta[: len(self.nominal)] - self.nominal
        return float(gap @ self.matrix @ gap)

    def added_to(self, normal: NormalEquations, theta: Array) -> NormalEquations:
        count = len(self.nominal)
        gram, moment = normal.gram.copy(), normal.moment.copy()
        gram[:count, :count] += self.matrix
        moment[:count] -= self.matrix @ (theta[:count] - self.nominal)
        return NormalEquations(gram, moment, normal.rows)


@dataclass(frozen=True)
class Solution:
    """Where a search ended.

    Attributes:
        theta: The parameters.
        loss: The sum of squared errors there.
        objective: The loss plus the penalty.
        normal: The normal equations there, without the penalty.
        gain: What one more step is expected to take off the objective.
    """

    theta: Array
    loss: float
    objective: float
    normal: NormalEquations
    penalty: Quadratic | None
    converged: bool
    iterations: int
    gain: float = 0.0

    def after(self, earlier: "Solution") -> "Solution":
        """The solution with the steps of the search that it carried on counted too."""
        return replace(self, iterations=earlier.iterations + self.iterations)

    def inverse_factor(self) -> Array:
        """F with FFᵀ = (JᵀJ + P)⁻¹. What the data leave open gets a vast variance."""
        normal = self.penalty.added_to(self.normal, self.theta) if self.penalty else self.normal
        scale = np.sqrt(_diagonal(normal.gram))
        values, vectors = np.linalg.eigh(normal.gram / np.outer(scale, scale))
        spread = np.maximum(values, _LEAST_DAMPING) ** -0.5
        return vectors * spread / scale[:, None]

    def degrees_of_freedom(self) -> float:
        """The effective number of parameters, tr (JᵀJ + P)⁻¹JᵀJ, nuisance ones included."""
        count = len(self.theta)
        if not self.penalty:
            return count
        factor = self.inverse_factor()[: len(self.penalty.nominal)]
        return count - float(np.clip(np.sum(factor * (self.penalty.matrix @ factor)), 0, count))

    def noise_variance(self) -> float:
        """The loss per error, with the effective parameters taken off their number."""
        return self.loss / max(self.normal.rows - self.degrees_of_freedom(), 1.0)

    def covariance_factor(self, count: int | None = None, spread: Array | None = None) -> Array:
        """F, (count, at most count), with FFᵀ the covariance of the leading parameters.

        That is their block of σ²H⁻¹, with H = JᵀJ + P, so the others are marginalized: the
        Cramér–Rao bound without a penalty, and the posterior covariance with one.

        Args:
            spread: JᵀΣJ, for errors whose covariance Σ isn't σ²I. It gives H⁻¹(JᵀΣJ + σ²P)H⁻¹.
        """
        factor, variance = self.inverse_factor(), self.noise_variance()
        if spread is None:
            factor = math.sqrt(variance) * factor[:count]
        else:
            excess = factor.T @ (spread - variance * self.normal.gram) @ factor
            values, vectors = np.linalg.eigh(excess)
            factor = factor[:count] @ vectors * np.sqrt(np.maximum(variance + values, 0))
        return compressed(factor)


def gauss_newton(
    structure: Structure,
    start: Array,
    *,
    penalty: Quadratic | None = None,
    bounds: tuple[Array, Array] | None = None,
    iterations: int = 200,
    tolerance: float = 1e-4,
) -> Solution:
    """Minimize a structure's loss, plus a penalty, from a starting point.

    Args:
        bounds: The lowest and highest value of every parameter; infinite where there is none.
        iterations: The most steps to take.
        tolerance: Stop when a step would gain less than this many noise variances. The estimate
            is then about √tolerance standard errors from the minimum.

    Raises:
        EstimationError: If the structure rejects the starting point.
    """
    theta = np.array(start if bounds is None else np.clip(start, *bounds), dtype=float)
    loss = structure.loss(theta)
    if not math.isfinite(loss):
        raise EstimationError(
            "The predictor diverges at the starting point. Start from a stable model."
        )
    objective = loss + penalty.at(theta) if penalty else loss
    damping, taken, stalls = _FIRST_DAMPING, 0, 0
    while True:
        normal = structure.linearize(theta)
        local = _Local(penalty.added_to(normal, theta) if penalty else normal, theta, bounds)
        variance = loss / normal.rows
        enough = tolerance * variance + 1e-28 * local.signal
        trial, gain = local.step(damping)
        if gain <= enough:  # Damping may hide a gain along a flat valley.
            damping = _LEAST_DAMPING
            trial, gain = local.step(damping)
        if gain <= enough or taken == iterations:
            converged = gain <= max(enough, _NEAR * variance)
            return Solution(theta, loss, objective, normal, penalty, converged, taken, gain)
        if stalls == _MOST_STALLS:
            converged = local.is_settled(variance)
            return Solution(theta, loss, objective, normal, penalty, converged, taken, gain)

        growth = 4.0
        while True:
            trial_loss = structure.loss(trial)
            trial_objective = trial_loss + penalty.at(trial) if penalty else trial_loss
            if trial_objective < objective:
                break
            damping, growth = damping * growth, min(2 * growth, 100.0)
            trial, gain = local.step(damping)
            if gain <= enough or damping > _MOST_DAMPING:
                converged = local.is_settled(variance)
                return Solution(theta, loss, objective, normal, penalty, converged, taken)

        stalls = stalls + 1 if objective - trial_objective <= enough else 0
        agreement = (objective - trial_objective) / gain
        damping = max(damping * max(0.1, 1 - (2 * min(agreement, 1) - 1) ** 3), _LEAST_DAMPING)
        theta, loss, objective, taken = trial, trial_loss, trial_objective, taken + 1


class _Local:
    """The quadratic model of the objective about a point."""

    def __init__(
        self, normal: NormalEquations, theta: Array, bounds: tuple[Array, Array] | None
    ) -> None:
        self.gram, self.moment = normal.gram, normal.moment
        self.theta, self.bounds = theta, bounds
        self.diagonal = _diagonal(self.gram)
        self.signal = float(self.diagonal @ (theta * theta))
        """The energy of the terms in the predictions, to which their rounding is proportional."""

    def step(self, damping: float) -> tuple[Array, float]:
        """The point that a damped step reaches, and the gain that the model expects there."""
        damped = self.gram.copy()
        damped.flat[:: len(damped) + 1] += damping * self.diagonal
        _, step, failed = dposv(damped, self.moment)
        if failed:
            return self.step(100 * damping) if damping < _MOST_DAMPING else (self.theta, math.nan)
        if self.bounds is None:
            return self.theta + step, float(step @ (2 * self.moment - self.gram @ step))
        low, high = self.bounds
        step = _bounded_step(damped, self.moment, low - self.theta, high - self.theta)
        gain = float(step @ (2 * self.moment - self.gram @ step))
        return np.clip(self.theta + step, low, high), gain

    def is_settled(self, variance: float) -> bool:
        """Whether a point that no step improves is as good as a minimum.

        It is if a full step promises no more than fitting noise would, or than rounding.
        """
        _, gain = self.step(_LEAST_DAMPING)
        return gain <= 2 * len(self.theta) * variance + 1e-18 * self.signal


def _diagonal(gram: Array) -> Array:
    """The scale of each parameter; one that has no effect gets a tiny one."""
    return np.maximum(gram.diagonal(), 1e-100)


def _bounded_step(matrix: Array, moment: Array, low: Array, high: Array) -> Array:
    """Minimize sᵀMs − 2sᵀm over low ≤ s ≤ high, which holds zero, by an active set."""
    step = np.zeros_like(moment)
    held = ((low >= 0) & (moment <= 0)) | ((high <= 0) & (moment >= 0))
    for _ in range(3 * len(step)):
        free = np.flatnonzero(~held)
        move = np.zeros_like(step)
        if len(free):
            move[free] = dposv(matrix[np.ix_(free, free)], (moment - matrix @ step)[free])[1]
        edge = np.where(move > 0, high, low)
        reach = np.divide(edge - step, move, out=np.full_like(step, np.inf), where=move != 0)
        first = np.argmin(reach)
        if reach[first] < 1:
            step += reach[first] * move
            step[first], held[first] = edge[first], True
            continue
        step += move
        pull = moment - matrix @ step
        released = held & np.where(pull > 0, step < high, step > low) & (pull != 0)
        if not released.any():
            break
        held[np.argmax(np.abs(pull) * released / np.sqrt(matrix.diagonal()))] = False
    return step
