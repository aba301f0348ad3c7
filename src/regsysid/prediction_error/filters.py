"""Compiled filters. A polynomial holds the coefficients of q⁰, q⁻¹, …, and denominators are monic.

``multiply`` and the ``divide`` functions work on signals with leading zeros, at least as many as
the polynomial's degree.
"""

import math

import numpy as np
from numba import njit, uint64

from regsysid._types import Array, Ints

compiled = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")

_FLOOR = 1e-100
"""Added in every recursion: a response that died away would go on in slow, subnormal numbers."""


@compiled
def multiply(p: Array, x: Array, out: Array, delay: int) -> None:
    """Add P(q)·x(t − delay) to ``out``."""
    for k in range(len(p)):
        later, weight = out[k + delay :], p[k]
        for t in range(len(later)):
            later[t] += weight * x[t]


@compiled
def divide(p: Array, x: Array) -> None:
    """Replace x with x/P(q)."""
    n = len(p) - 1
    if n:
        last = 0.0
        for t in range(n, len(x)):
            total = x[uint64(t)] + _FLOOR
            for k in range(n, 1, -1):
                total -= p[uint64(k)] * x[uint64(t - k)]
            last = x[uint64(t)] = total - p[1] * last


@compiled
def divide_four(p: Array, x: Array) -> None:
    """Divide the four rows of x at once: each recursion waits on itself, so they can overlap."""
    n = len(p) - 1
    a, b, c, d = x[0], x[1], x[2], x[3]
    for t in range(n, len(a) if n else 0):
        now = uint64(t)
        ta, tb, tc, td = a[now] + _FLOOR, b[now] + _FLOOR, c[now] + _FLOOR, d[now] + _FLOOR
        for k in range(n, 0, -1):
            weight, past = p[uint64(k)], uint64(t - k)
            ta -= weight * a[past]
            tb -= weight * b[past]
            tc -= weight * c[past]
            td -= weight * d[past]
        a[now], b[now], c[now], d[now] = ta, tb, tc, td


@compiled
def is_stable(p: Array) -> bool:
    """Whether every root is inside the unit circle, by the Schur–Cohn recursion."""
    p = p.copy()
    for n in range(len(p) - 1, 0, -1):
        k = p[n]
        if not abs(k) < 1:
            return False
        for i in range(1, n // 2 + 1):
            low, high = p[i], p[n - i]
            p[i], p[n - i] = (low - k * high) / (1 - k * k), (high - k * low) / (1 - k * k)
    return True


@compiled
def reflections(coefficients: Array, radius: float) -> Array:
    """The reflection coefficients of a stable polynomial whose roots are multiplied by ``radius``.

    Args:
        coefficients: Those after the leading one, (n,).

    Returns:
        (n, 1 + n): each reflection coefficient, and its derivatives by the given ones.
    """
    n, power = len(coefficients), 1.0
    p = np.zeros((n, 1 + n))
    for i in range(n):
        power *= radius
        p[i, 0], p[i, 1 + i] = power * coefficients[i], power
    for m in range(n - 1, 0, -1):
        k = p[m, 0]
        for i in range((m + 1) // 2):
            j = m - 1 - i
            low, high = p[i, 0], p[j, 0]
            p[i, 0], p[j, 0] = (low - k * high) / (1 - k * k), (high - k * low) / (1 - k * k)
            for x in range(1, 1 + n):
                by_low, by_high, by_k = p[i, x], p[j, x], p[m, x]
                p[i, x] = (by_low - k * by_high + by_k * (2 * k * p[i, 0] - high)) / (1 - k * k)
                p[j, x] = (by_high - k * by_low + by_k * (2 * k * p[j, 0] - low)) / (1 - k * k)
    return p


@compiled
def barrier(
    coefficients: Array, outer: float, inner: float, state: float, level: float, out: Array
) -> float:
    """How much a stable P's slow roots p add to the log-determinant of regressors filtered by 1/P.

    For an initial state that is −Σᵢⱼ ln(1 − pᵢpⱼ), and for a level −2·Σᵢ ln(1 − pᵢ). Each has the
    given weight, and is taken with the roots multiplied by ``outer``, less that with ``inner``.

    Args:
        coefficients: Those after the leading one, (n,).
        out: (n, n + 1), for the part of the Hessian that grows at the unit circle, and then minus
            the gradient.
    """
    n, slope = len(coefficients), np.zeros(len(coefficients))
    own, shrunk = reflections(coefficients, outer), reflections(coefficients, inner)
    out.fill(0.0)
    total = 0.0
    for m in range(n):
        k, s = own[m, 0], shrunk[m, 0]
        # P(1) is the product of the 1 + k, and the state's determinant that of powers of 1 − k².
        for sign, weight in ((1.0, (m + 1) * state + 2 * level), (-1.0, (m + 1) * state)):
            near, far = 1 + sign * k, 1 + sign * s
            total += weight * math.log(far / near)
            for i in range(n):
                slope[i] = sign * (own[m, 1 + i] / near - shrunk[m, 1 + i] / far)
            for i in range(n):
                out[i, n] += weight * slope[i]
                for j in range(n):
                    out[i, j] += weight * slope[i] * slope[j]
    return total


@njit(cache=True, nogil=True, fastmath=True)
def shifted_sums(x: Array, starts: Ints, count: int, sums: Array) -> None:
    """Add the products of the stretches x[start : start + count], each with each, to ``sums``.

    Where two stretches both lie one sample before those listed just ahead of them, their product
    differs from that of those only at its ends.
    """
    size = len(starts)
    own = np.zeros((size, size))
    for i in range(size):
        for j in range(i + 1):
            a, b, total = starts[i], starts[j], 0.0
            if j and starts[i - 1] == a + 1 and starts[j - 1] == b + 1:
                total = own[i - 1, j - 1] + x[a] * x[b] - x[a + count] * x[b + count]
            else:
                for t in range(count):
                    total += x[uint64(a + t)] * x[uint64(b + t)]
            own[i, j] = total
            sums[i, j] += total
            sums[j, i] = sums[i, j]


@compiled
def filter_rows(numerator: Array, denominator: Array, block: Array, state: Array) -> None:
    """Filter each row in place, and carry on its state, which is as long as the polynomials."""
    for i in range(len(block)):
        row, memory = block[i], state[i]
        for t in range(len(row)):
            given = row[t] + _FLOOR
            out = row[t] = memory[0] + numerator[0] * given
            for k in range(1, len(numerator)):
                memory[k - 1] = memory[k] + numerator[k] * given - denominator[k] * out


@compiled
def bridge(w: Array, c: Array, weight: Array, block: Array, x: Array, spread: Array) -> float:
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
