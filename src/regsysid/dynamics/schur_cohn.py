"""The compiled Schur–Cohn recursion, from a polynomial to its reflection coefficients."""

import numpy as np

from regsysid._compiled import ZERO, compiled
from regsysid._types import Array


@compiled
def roots_within(coefficients: Array, radius: float) -> bool:
    """Whether the roots are within the radius, given the coefficients after the leading one."""
    found, inside = reflections(coefficients, 1 / radius, ZERO), True
    for m in range(len(found)):
        inside &= abs(found[m, 0]) < 1
    return inside


@compiled
def reflections(coefficients: Array, radius: float, slopes: int) -> Array:
    """The reflection coefficients of a polynomial whose roots are multiplied by ``radius``.

    Args:
        coefficients: Those after the leading one, (n,).
        slopes: By how many of them to differentiate.

    Returns:
        (n, 1 + slopes): each reflection coefficient, and its derivatives.
    """
    n, power = len(coefficients), 1.0
    p = np.zeros((n, 1 + slopes))
    for i in range(n):
        power *= radius
        p[i, 0] = power * coefficients[i]
        if i < slopes:
            p[i, 1 + i] = power
    for m in range(n - 1, 0, -1):
        k = p[m, 0]
        for i in range((m + 1) // 2):
            j = m - 1 - i
            low, high = p[i, 0], p[j, 0]
            p[i, 0], p[j, 0] = (low - k * high) / (1 - k * k), (high - k * low) / (1 - k * k)
            for x in range(1, 1 + slopes):
                by_low, by_high, by_k = p[i, x], p[j, x], p[m, x]
                p[i, x] = (by_low - k * by_high + by_k * (2 * k * p[i, 0] - high)) / (1 - k * k)
                p[j, x] = (by_high - k * by_low + by_k * (2 * k * p[j, 0] - low)) / (1 - k * k)
    return p
