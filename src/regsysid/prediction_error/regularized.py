"""Priors on a prediction-error model: a fixed penalty, or one that is tuned from the data.

About an estimate, the errors are those of a linear regression, whose evidence is Laplace's
approximation to the model's own. So tuning alternates between the regression engine, on that
linearization, and Gauss–Newton steps under the penalty that it gives.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from regsysid._errors import EstimationError, check_choice
from regsysid._types import Array
from regsysid.prediction_error.driver import Quadratic, Solution, Structure, gauss_newton
from regsysid.regression.engine import FOLDS, TUNINGS, Block, Layout, Tuned, tune
from regsysid.regression.hyperparameters import values
from regsysid.regression.lagged import spans
from regsysid.regression.moments import Moments
from regsysid.regression.penalty import Penalty
from regsysid.regression.priors import Ridge, as_prior

_ROUNDS = 12
_SETTLED = 0.05
"""The change in the tuned score, on the scale of −2·ln(likelihood), that ends the rounds."""


class Units(NamedTuple):
    """How a structure's leading parameters and its loss relate to the user's.

    Attributes:
        scale: The user's parameters are scale·θ + shift.
        loss: The user's sum of squared errors over the structure's.
        blocks: The lengths of the runs of θ that a prior such as TC takes as one decaying
            sequence. Without any, only ridge and fixed penalties make sense.
        names: What the report calls each block.
    """

    scale: Array
    shift: Array | float = 0.0
    loss: float = 1.0
    blocks: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    def inward(self, penalty: Penalty) -> Quadratic:
        """A user's penalty, as the driver takes it."""
        matrix, nominal = penalty.quadratic(len(self.scale))
        matrix = matrix * np.outer(self.scale, self.scale) / self.loss
        return Quadratic(matrix, (nominal - self.shift) / self.scale)

    def outward(self, penalty: Quadratic) -> Penalty:
        """The inverse of ``inward``."""
        matrix = penalty.matrix * self.loss / np.outer(self.scale, self.scale)
        return Penalty(1.0, matrix, self.scale * penalty.nominal + self.shift)


class Regularized(NamedTuple):
    """An estimate, with its penalty in the user's units and any hyperparameters that were tuned."""

    solution: Solution
    penalty: Penalty | None
    hyperparameters: dict[str, float]


def check_prior(prior: Any, tuning: str) -> None:
    """Refuse an unknown prior or tuning, before any work is done."""
    check_choice("tuning", tuning, TUNINGS)
    if prior is not None and not isinstance(prior, Penalty):
        as_prior(prior)


def regularize(
    structure: Structure,
    start: Array,
    prior: Any,
    tuning: str = "evidence",
    *,
    units: Units,
    bounds: tuple[Array, Array] | None = None,
) -> Regularized:
    """Minimize a structure's loss under a prior.

    Args:
        structure: For "cv" it also needs ``folds(theta, count)``: the ``Moments`` of J and e over
            each of that many stretches of the record, at the point that ``loss`` was last given.
        start: For a prior that is tuned, best a minimum of the loss.
        prior: None, a ``Penalty``, or a prior or its name.
        tuning: "evidence", "gcv" or "cv".
    """

    def descend(theta: Array, penalty: Quadratic | None, steps: int = 200) -> Solution:
        return gauss_newton(structure, theta, penalty=penalty, bounds=bounds, iterations=steps)

    check_prior(prior, tuning)
    if prior is None or isinstance(prior, Penalty):
        return Regularized(descend(start, units.inward(prior) if prior else None), prior, {})

    layout, solution = _layout(prior, units), descend(start, None, 0)
    tuned, score = None, math.inf
    for _ in range(_ROUNDS):
        whole, folds = _as_regression(structure, solution, len(units.scale), tuning)
        tuned = tune(whole, layout, tuning, folds=folds, starts=[tuned.x] if tuned else None)
        penalty = Quadratic(tuned.precision(), tuned.mean)
        solution = descend(solution.theta, penalty)
        if abs(tuned.score - score) < _SETTLED or not solution.iterations:
            break
        score = tuned.score
    assert tuned is not None
    return Regularized(solution, units.outward(penalty), _named(tuned, units))


def _layout(given: Any, units: Units) -> Layout:
    prior, count = as_prior(given), len(units.scale)
    if not units.blocks and not isinstance(prior, Ridge):
        raise EstimationError(
            f"{prior.name} is a prior on a sequence of coefficients, and this model's parameters "
            'are not one. Use prior="ridge" or an rs.Penalty.'
        )
    places = spans(units.blocks or (count,))
    return Layout([Block(prior, at.stop - at.start, units.scale[at]) for at in places])


def _as_regression(
    structure: Any, solution: Solution, count: int, tuning: str
) -> tuple[Moments, list[Moments]]:
    """The regression of e + Jθ on J's leading columns, with the others at their best values."""
    gram, moment, rows = solution.normal
    size = np.sqrt(np.maximum(gram.diagonal()[count:], 1e-100))
    inverse = np.linalg.pinv(gram[count:, count:] / np.outer(size, size), 1e-13, hermitian=True)
    inverse /= np.outer(size, size)
    basis = np.vstack([np.eye(count), -inverse @ gram[count:, :count]])
    shift = np.r_[np.zeros(count), inverse @ moment[count:]] - basis @ solution.theta[:count]

    def projected(sums: Moments, taken: float) -> Moments:
        about = sums.about(shift)
        left = max(about.rows - taken, 1)
        return Moments(basis.T @ about.gram @ basis, about.moment @ basis, about.energy, left)

    whole = projected(Moments(gram, moment, solution.loss, rows), len(size))
    if tuning != "cv":
        return whole, []
    structure.loss(solution.theta)
    return whole, [projected(fold, 0) for fold in structure.folds(solution.theta, FOLDS)]


def _named(tuned: Tuned, units: Units) -> dict[str, float]:
    if not units.names:
        return tuned.hyperparameters
    pairs = zip(units.names, tuned.priors, strict=True)
    return {f"{block}.{name}": x for block, prior in pairs for name, x in values(prior).items()}
