"""The compiled Schur–Cohn recursion, from a polynomial to its reflection coefficients."""

import numpy as np

from regsysid._compiled import compiled
from regsysid._types import Array


@compiled
def roots_within(coefficients: Array, radius: float) -> bool:
    """Whether the roots are within the radius, given the coefficients after the leading one."""
    p, power = coefficients.copy(), 1.0
    for i in range(len(p)):
        power /= radius
        p[i] *= power
    for m in range(len(p) - 1, -1, -1):
        k = p[m]
        if not abs(k) < 1:
            return False
        for i in range((m + 1) // 2):
            low, high = p[i], p[m - 1 - i]
            p[i], p[m - 1 - i] = (low - k * high) / (1 - k * k), (high - k * low) / (1 - k * k)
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
