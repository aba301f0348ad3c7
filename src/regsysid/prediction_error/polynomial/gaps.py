"""The exact likelihood of a polynomial model with a noise filter, when outputs are missing.

A filled-in output that is off by δ adds (AD/C)δ to the errors. A Kalman filter takes that out
again, whatever the filling was, and leaves innovations of variance σ²sₜ. Scaled to variance σ²,
and then by the geometric mean of √sₜ, their sum of squares is least where the likelihood is
highest.
"""

import math
from collections.abc import Iterator

import numpy as np

from regsysid._compiled import compiled
from regsysid._types import Array
from regsysid.prediction_error.polynomial.orders import Orders

_DIFFERENCE = 1e-8


class Gaps:
    """The missing outputs of one experiment.

    Attributes:
        stretch: The geometric mean of √sₜ, at the latest point.
    """

    def __init__(self, orders: Orders, weight: Array) -> None:
        self.orders, self.weight, self.samples = orders, weight, float(weight.sum())
        places = [orders.places[part][0] for part in "acd"]
        self.noise_parameters = [k for at in places for k in range(at.start, at.stop)]

    def bridged(self, theta: Array, raw: Array) -> Array:
        """The errors, from those of the filled-in record."""
        self._errors, self.stretch = self._whitened(theta, raw)
        return self._errors

    def bridged_blocks(self, theta: Array, raw: Array, blocks: Iterator[Array]) -> Iterator[Array]:
        """Blocks of [J e]ᵀ, from those of the filled-in record, at the latest point.

        The Kalman filter moves with A, C and D too. That part of J is taken by differences.
        """
        steps = _DIFFERENCE * np.eye(len(theta))[self.noise_parameters]
        changes = np.array([self._errors - self._whitened(theta + s, raw)[0] for s in steps])
        polynomials, state, done = self._polynomials(theta), self._state(len(theta) + 1), 0
        for block in blocks:
            now = slice(done, done := done + block.shape[1])
            _bridge(*polynomials, self.weight[now], block, *state)
            block *= self.stretch
            block[self.noise_parameters] += changes[:, now] / _DIFFERENCE
            yield block

    def _whitened(self, theta: Array, raw: Array) -> tuple[Array, float]:
        errors = raw[None].copy()
        log_variances = _bridge(*self._polynomials(theta), self.weight, errors, *self._state(1))
        stretch = math.exp(log_variances / (2 * self.samples))
        return stretch * errors[0], stretch

    def _polynomials(self, theta: Array) -> tuple[Array, Array]:
        """AD and C, without their leading ones, at one length."""
        orders = self.orders
        w, c = np.zeros((2, orders.noise_states))
        product = np.convolve(orders.monic(theta, "a"), orders.monic(theta, "d"))
        w[: len(product) - 1], c[: orders.nc] = product[1:], theta[orders.places["c"][0]]
        return w, c

    def _state(self, rows: int) -> tuple[Array, Array]:
        size = self.orders.noise_states + 1
        return np.zeros((size, rows)), np.zeros((size, size))


@compiled
def _bridge(w: Array, c: Array, weight: Array, block: Array, x: Array, spread: Array) -> float:
    """Take out of each row, in place, what unknown outputs at the gaps have put into it.

    A row is e + (W/C)δ, where e is white and δ, the error of the filled-in output, is unknown
    where the weight is zero. A Kalman filter on the last values of δ/C leaves the innovations,
    at unit variance.

    Args:
        w: W without its leading one, (n,).
        c: C without its leading one, (n,).
        block: (rows, samples).
        x: The filter's state for each row, (n + 1, rows), which is carried on. The last is spare.
        spread: Its covariance, (n + 1, n + 1), likewise.

    Returns:
        The sum of the logarithms of the innovations' variances.
    """
    n, rows = len(w), len(block)
    gain, innovation, log_variances, quiet = np.zeros(n), np.zeros(rows), 0.0, False
    for t in range(len(weight)):
        measured = weight[t] > 0
        if measured and quiet:
            continue
        for r in range(rows):
            innovation[r] = block[r, t]
            block[r, t] = 0.0
        if measured:
            variance = 1.0
            for i in range(n):
                h, total = w[i] - c[i], 0.0
                for j in range(n):
                    total += spread[i, j] * (w[j] - c[j])
                gain[i] = total
                variance += h * total
                for r in range(rows):
                    innovation[r] -= h * x[i, r]
            inverse = 1 / variance
            for i in range(n):
                for j in range(n):
                    spread[i, j] -= gain[i] * gain[j] * inverse
                for r in range(rows):
                    x[i, r] += gain[i] * inverse * innovation[r]
            for r in range(rows):
                block[r, t] = innovation[r] * math.sqrt(inverse)
                innovation[r] = 0.0
            log_variances += math.log(variance)

        # The newest δ/C follows its own recursion, or is read off the row at a gap.
        recursion, size = c if measured else w, 0.0
        for i in range(n - 1, -1, -1):
            for r in range(rows):
                innovation[r] -= recursion[i] * x[i, r]
                x[i + 1, r] = x[i, r]
            total = 0.0
            for j in range(n):
                total -= spread[i, j] * recursion[j]
                spread[i + 1, j + 1] = spread[i, j]
            gain[i] = total
        for r in range(rows):
            x[0, r] = innovation[r]
        spread[0, 0] = 0.0 if measured else 1.0
        for i in range(n):
            spread[0, i + 1] = spread[i + 1, 0] = gain[i]
            spread[0, 0] -= recursion[i] * gain[i]
            size += abs(spread[i, i])
        quiet = size < 1e-32
    return log_variances
