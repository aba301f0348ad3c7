"""One output's equation, y(t) = φ(t)ᵀθ + constant + e(t): its sums, and its estimate."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import accumulate
from operator import add
from typing import NamedTuple

import numpy as np

from regsysid._types import Array, Ints
from regsysid.regression.arx.start import Head
from regsysid.regression.arx.sums import LagSums
from regsysid.regression.engine import Tuned
from regsysid.regression.lagged import Lags
from regsysid.regression.moments import Moments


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
        self._with_ones = _columns(sums.lags, (*lags, Lags(output, 0, 1)))
        self.columns = self._with_ones[:-1]
        self.size, self.rows = len(self.columns) - 1, sums.rows[output].tolist()
        self.body = [self.select(self.select(fold).T) for fold in sums.body(output)]

    def select(self, x: Array) -> Array:
        """From the columns of X, those of [Φ y 1]."""
        selected = x.take(self._with_ones, axis=-1)
        for lag, tap in enumerate(self.taps[1:], start=1):
            selected[..., :-1] += tap * x.take(self.columns + lag, axis=-1)
        return selected

    def error(self, theta: Array) -> Array:
        """The coefficients of X that give y − Φθ."""
        coefficients, own = np.zeros(self.sums.width), np.concatenate([-theta, [1.0]])
        for lag, tap in enumerate(self.taps):
            coefficients[self.columns + lag] += tap * own
        return coefficients

    def centred(self, head: Head | None = None) -> Centred:
        """The moments of the body, and of the first rows if they are given."""
        sums, rows, log_determinant = self.body, self.rows, 0.0
        if head:
            matrix, log_determinant = self.select(head.matrix), head.log_determinant
            parts = np.split(matrix, head.cuts) if head.cuts else [matrix]
            sums = [body + part.T.dot(part) for body, part in zip(sums, parts, strict=True)]
            rows = [count + len(part) for count, part in zip(rows, parts, strict=True)]
        total, means = reduce(add, sums), np.zeros(self.size + 1)
        if self.sums.offset and any(rows):
            means = total[-1, :-1] / total[-1, -1]
            log_determinant += math.log(total[-1, -1])
        pairs = zip(sums, rows, strict=True) if len(sums) > 1 else ()
        folds = [_about(part, means, count) for part, count in pairs if count]
        moments = _about(total, means, sum(rows) - self.sums.offset)
        return Centred(moments, folds, means, log_determinant)


class Estimate(NamedTuple):
    """An equation's coefficients, in the record's scaled units.

    Attributes:
        means: Of the regressors, then of the output.
        loss: The sum of squared errors over ``rows`` rows.
        dof: The effective number of parameters, with the constant.
        spread: Computes F, with FFᵀ the covariance of θ.
        evidence: −2·ln of the marginal likelihood; NaN without a prior.
        score: The criterion that was tuned, on the same scale.
        tuned: The priors, and the posterior under them.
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
    tuned: Tuned | None = None
    colour: int = 0
    warnings: tuple[str, ...] = ()

    @property
    def constant(self) -> float:
        """The constant of the equation."""
        return float(self.means[-1] - self.means[:-1].dot(self.theta))

    def residual(self) -> Array:
        """The coefficients of X that give e(t)."""
        coefficients = self.equation.error(self.theta)
        coefficients[-1] = -self.constant
        return coefficients


@lru_cache
def _columns(covers: tuple[Lags, ...], wanted: tuple[Lags, ...]) -> Ints:
    """Where X holds the wanted lags, and then the ones."""
    starts = accumulate((block.size for block in covers), initial=0)
    zero = {block.signal: at - block.first for block, at in zip(covers, starts, strict=False)}
    return np.concatenate([*(zero[s] + first + np.arange(size) for s, first, size in wanted), [-1]])


def _about(sums: Array, means: Array, rows: float) -> Moments:
    """From the sums of [Φ y 1], the moments of Φ and y less the given means."""
    pair = np.array([means, sums[-1, :-1] - 0.5 * sums[-1, -1] * means])
    centred = pair.T.dot(pair[::-1])
    np.subtract(sums[:-1, :-1], centred, out=centred)
    energy = max(centred[-1, -1], 1e-15 * sums[-2, -2])
    return Moments(centred[:-1, :-1], centred[-1, :-1], float(energy), float(rows))
