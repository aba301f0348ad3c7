"""Regression under Gaussian priors whose hyperparameters are tuned from the data."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._types import Array
from regsysid.regression.hyperparameters import values
from regsysid.regression.moments import Moments
from regsysid.regression.posterior import CrossValidation, Evidence, GeneralizedCrossValidation
from regsysid.regression.priors import Prior
from regsysid.regression.roots import Block, Layout, Root
from regsysid.regression.tuning import Minimum, minimize

__all__ = ["FOLDS", "TUNINGS", "Block", "Layout", "Tuned", "tune"]

TUNINGS: dict[str, Any] = {
    "evidence": Evidence,
    "gcv": GeneralizedCrossValidation,
    "cv": CrossValidation,
}
FOLDS = 5
"""How many consecutive stretches of a record cross-validation holds back in turn."""
_WIDEST_SPREAD = 1.5
"""How far a hyperparameter that the data leave open is taken to vary, in its coordinate."""


class Tuned:
    """The estimate at the tuned hyperparameters.

    Attributes:
        theta: The posterior mean.
        evidence: −2·ln of the marginal likelihood. Lower is better.
        score: The value of the criterion that was tuned, with any hyperprior.
        loss: The sum of squared errors.
        x: The coordinates of the free hyperparameters.
        layout: The blocks, with their priors as they were given.
    """

    def __init__(self, evidence: Evidence, minimum: Minimum) -> None:
        self._evidence, self._minimum, self._posterior = evidence, minimum, evidence.posterior
        self._root, self.layout = self._posterior.root, self._posterior.root.layout
        self.theta = self.layout.expand(self._posterior.estimate)
        self.evidence, self.loss = evidence.value, self._posterior.loss
        self.rows, self.x, self.score = self._posterior.rows, minimum.x, minimum.value
        self.converged, self.iterations = minimum.converged, minimum.iterations

    def at(self, x: Array) -> "Tuned":
        """The estimate at other coordinates, or this one if they have no finite evidence."""
        evidence = Evidence(Root(self.layout, x), self._posterior.projected)
        minimum = self._minimum._replace(x=x, value=evidence.value)
        return Tuned(evidence, minimum) if evidence.posterior.valid else self

    @cached_property
    def priors(self) -> tuple[Prior, ...]:
        """The prior of each block, with every hyperparameter set."""
        return self.layout.space.at(self.x)

    @property
    def hyperparameters(self) -> dict[str, float]:
        """By name; with several blocks, like "0.decay"."""
        return values(self.priors if len(self.priors) > 1 else self.priors[0])

    @property
    def mean(self) -> Array:
        """The prior's mean, θ*."""
        return self._root.mean

    @cached_property
    def dof(self) -> float:
        """The effective number of parameters."""
        return self._posterior.dof

    @property
    def tails(self) -> tuple[float, ...]:
        """The effective number of parameters in the last quarter of each block."""
        blocks = (self._posterior.shares[place] for place in self.layout.places)
        return tuple(float(shares[3 * len(shares) // 4 :].sum()) for shares in blocks)

    @cached_property
    def noise_variance(self) -> float:
        """σ²: the larger of RSS/(N − dof) and q/N, which agree where the evidence is highest."""
        return max(self.loss / max(self.rows - self.dof, 1), self._posterior.misfit / self.rows)

    def precision(self) -> Array:
        """σ²Π⁻¹: the matrix of the penalty that gives this estimate."""
        return self._root.precision()

    def factor(self, hyperparameters: bool = True) -> Array:
        """F with FFᵀ the posterior covariance of θ.

        Args:
            hyperparameters: Add a column for each tuned one: the estimate's movement over that
                hyperparameter's own posterior.
        """
        columns = math.sqrt(self.noise_variance) * self._posterior.inverse_root
        if hyperparameters and len(self.x):
            # In Laplace's approximation, SSᵀ is the posterior covariance of x.
            least = np.maximum(self.layout.space.stiffness, _WIDEST_SPREAD**-2)
            information, directions = np.linalg.eigh(self._evidence.slope()[1] / 2 + np.diag(least))
            spreads = directions / np.sqrt(np.maximum(information, _WIDEST_SPREAD**-2))
            columns = np.hstack([columns, self._posterior.solve(self._evidence.pushes @ spreads)])
        return self.layout.expand(self._root.times(columns))


def tune(
    moments: Moments,
    blocks: Sequence[Block] | Layout,
    tuning: str = "evidence",
    *,
    folds: Sequence[Moments] = (),
    starts: Sequence[Array] | None = None,
    tolerance: float = 1e-2,
) -> Tuned:
    """Tune the priors of a regression, and estimate its parameters.

    θ = θ* + (ΦᵀΦ + σ²Π⁻¹)⁻¹Φᵀ(y − Φθ*), with θ* and a block-diagonal Π from the priors.

    Args:
        moments: The sums over all rows.
        blocks: The priors, in the order of the parameters.
        tuning: "evidence", "gcv" or "cv".
        folds: For "cv", the sums over each set of rows that is held back in turn.
        starts: Coordinates to start from, such as an earlier ``Tuned.x``. By default a grid.
        tolerance: The gain in the score, on the scale of −2·ln(likelihood), that ends the search.
    """
    check_choice("tuning", tuning, TUNINGS)
    if moments.rows < 1 or (tuning == "cv" and len(folds) < 2):
        raise EstimationError("There are too few samples to tune a prior on. Use a longer record.")
    layout = blocks if isinstance(blocks, Layout) else Layout(blocks)
    search = _Search(layout, layout.project(moments), [layout.project(f) for f in folds], tuning)
    minimum = minimize(
        search.score,
        layout.space.grid() if starts is None else starts,
        layout.space.bounds,
        slope=search.slope,
        keep=1 if tuning == "evidence" else 3,
        tolerance=tolerance,
        iterations=100,
    )
    best = search.at(minimum.x).criterion
    if not isinstance(best, Evidence):
        best = Evidence(Root(layout, minimum.x), search.projected)
    return Tuned(best, minimum)


class _Point(NamedTuple):
    score: float
    key: bytes | None
    criterion: Any


class _Search:
    """A criterion plus the hyperprior. It keeps the latest point and the best, for their slopes."""

    def __init__(
        self, layout: Layout, projected: Moments, folds: Sequence[Moments], tuning: str
    ) -> None:
        self.layout, self.projected, self.folds = layout, projected, folds
        self.criterion, self.space = TUNINGS[tuning], layout.space
        self.bend = np.diag(2 * self.space.stiffness)
        self.latest = self.best = _Point(math.inf, None, None)

    def at(self, x: Array) -> _Point:
        key = x.tobytes()
        if key == self.best.key:
            return self.best
        if key != self.latest.key:
            found = self.criterion(Root(self.layout, x), self.projected, self.folds)
            score = found.value + float(self.space.stiffness.dot((x - self.space.centre) ** 2))
            self.latest = _Point(score, key, found)
            self.best = self.latest if score < self.best.score else self.best
        return self.latest

    def score(self, x: Array) -> float:
        return self.at(x).score

    def slope(self, x: Array) -> tuple[Array, Array | None]:
        gradient, curvature = self.at(x).criterion.slope()
        gradient = gradient + self.bend.dot(x - self.space.centre)
        return gradient, None if curvature is None else curvature + self.bend
