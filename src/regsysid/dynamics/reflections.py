"""Polynomials by their reflection coefficients, which lie between −1 and 1 just for stable ones."""

import numpy as np

from regsysid._types import Array


def from_reflections(reflections: Array) -> tuple[Array, Array]:
    """The coefficients after the leading one, and their derivative, by Levinson's recursion."""
    p, slopes = reflections.copy(), np.eye(len(reflections))
    for n in range(1, len(p)):
        slopes[:n] += p[n] * slopes[n - 1 :: -1]
        slopes[:n, n] = p[n - 1 :: -1]
        p[:n] += p[n] * p[n - 1 :: -1]
    return p, slopes
