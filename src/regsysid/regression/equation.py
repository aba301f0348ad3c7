"""One output's equation, y(t) = φ(t)ᵀθ + constant + e(t): its sums, and its estimate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regsysid._types import Array
from regsysid.regression.lagged import Lags
from regsysid.regression.moments import Moments
from regsysid.regression.start import Head
from regsysid.regression.sums import LagSums


class Centred(NamedTuple):
    """An equation's moments with the constant projected out, as under a flat prior.

    Attributes:
        folds: Those of each fold that has rows, about the same means; empty if there is one fold.
        means: Of the regressors, then of the output; zero without an offset.
        log_determinant: What the whitening and the constant add to −2·ln(evidence).
    """

    moments: Moments
    folds: list[Moments]
    means: Array
    log_determinant: float


class Equation:
    """The columns of a record's sums that one output's regression takes.

    Args:
        taps: A filter d₀ + d₁q⁻¹ + … that is applied to the output and the regressors alike.
    """

    def __init__(
        self, sums: LagSums, output: int, lags: Sequence[Lags], taps: Sequence[float] = (1.0,)
    ) -> None:
        self.sums, self.output, self.lags, self.taps = sums, output, tuple(lags), taps
        self.columns = sums.columns(output, lags)
        self.size, self.rows = len(self.columns) - 1, sums.rows[output]
        self._with_ones = np.concatenate([self.columns, [-1]])
        self.body = self.select(self.select(sums.body(output)).transpose(0, 2, 1))

    def select(self, x: Array) -> Array:
        """From the columns of X, those of [Φ y 1]."""
        selected = x.take(self._with_ones, axis=-1)
        for lag, tap in enumerate(self.taps[1:], start=1):
            selected[..., :-1] += tap * x.take(self.columns + lag, axis=-1)
        return selected

    def embed(self, coefficients: Array) -> Array:
        """From coefficients of Φ, or of [Φ y], those of X."""
        embedded = np.zeros(self.sums.width)
        for lag, tap in enumerate(self.taps):
            embedded[self.columns[: len(coefficients)] + lag] += tap * coefficients
        return embedded

    def centred(self, head: Head | None = None) -> Centred:
        """The moments of the body, and of the first rows if they are given."""
        sums, rows, log_determinant = self.body, self.rows, 0.0
        if head:
            matrix, log_determinant = self.select(head.matrix), head.log_determinant
            parts = [matrix[head.folds == fold] for fold in range(len(sums))]
            sums = sums + [part.T @ part for part in parts]
            rows = rows + [len(part) for part in parts]
        total, means = sums.sum(axis=0), np.zeros(self.size + 1)
        if self.sums.offset and rows.any():
            means = total[-1, :-1] / total[-1, -1]
            log_determinant += float(np.log(total[-1, -1]))
        pairs = zip(sums, rows, strict=True) if len(sums) > 1 else ()
        folds = [_about(part, means, count) for part, count in pairs if count]
        moments = _about(total, means, rows.sum() - self.sums.offset)
        return Centred(moments, folds, means, log_determinant)


@dataclass(frozen=True, eq=False)
class Estimate:
    """An equation's coefficients, in the record's scaled units.

    Attributes:
        means: Of the regressors, then of the output.
        loss: The sum of squared errors over ``rows`` rows.
        dof: The effective number of parameters, with the constant.
        spread: Computes F, with FFᵀ the covariance of θ.
        evidence: −2·ln of the marginal likelihood; NaN without a prior.
        score: The criterion that was tuned, on the same scale.
        precision: Computes the prior as the matrix of a penalty, and its mean.
        tails: The effective number of parameters in the last quarter of each polynomial.
        colour: The order of the filter that whitened the noise.
    """

    equation: Equation
    theta: Array
    means: Array
    loss: float
    rows: float
    dof: float
    noise_variance: float
    spread: Callable[[], Array]
    evidence: float = np.nan
    score: float = np.nan
    precision: Callable[[], tuple[Array, Array]] | None = None
    priors: tuple[str, ...] = ()
    hyperparameters: tuple[dict[str, float], ...] = ()
    tails: tuple[float, ...] = ()
    colour: int = 0
    converged: bool = True
    iterations: int = 0
    warnings: tuple[str, ...] = ()

    @property
    def constant(self) -> float:
        """The constant of the equation."""
        return float(self.means[-1] - self.means[:-1] @ self.theta)

    def residual(self) -> Array:
        """The coefficients of X that give e(t)."""
        coefficients = self.equation.embed(np.append(-self.theta, 1.0))
        coefficients[-1] = -self.constant
        return coefficients


def _about(sums: Array, means: Array, rows: float) -> Moments:
    """From the sums of [Φ y 1], the moments of Φ and y less the given means."""
    shift = np.dot(means[:, None], (sums[-1, :-1] - 0.5 * sums[-1, -1] * means)[None])
    centred = sums[:-1, :-1] - shift - shift.T
    energy = max(centred[-1, -1], 1e-15 * sums[-2, -2])
    return Moments(centred[:-1, :-1], centred[-1, :-1], float(energy), float(rows))
