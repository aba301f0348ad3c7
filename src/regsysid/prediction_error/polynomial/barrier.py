"""What a polynomial model's loss adds to the sum of squares, so that the past can't fit noise.

With the initial state fitted, a pole of the predictor on the unit circle would be a free sinusoid,
so the sum of squares often falls all the way to that edge. The likelihood with the state integrated
out has no such minima. It adds the log-determinant of the state's regressors: over the poles p,
−Σᵢⱼ ln(1 − pᵢpⱼ) for a state and −2·Σᵢ ln(1 − pᵢ) for a level.

Inputs with nearly the same poles could likewise fit the first samples' noise, by vast transients
that all but cancel, and a search would crawl after them. So offsets, levels and states have a wide
Cauchy prior.

The loss is the sum of squares times exp(barrier/N), which leaves an exact fit exact.
"""

import math

import numpy as np

from regsysid._compiled import compiled
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.schur_cohn import reflections

_WEIGHT = 2.0
"""The likelihood has 1, but short records give better models with more."""
_MEMORIES, _MEMORIES_AT_REST = 30, 4
"""The barrier fades for poles whose memory fits into an experiment more often than this."""
_WIDTH = 10.0
"""Of the prior, on signals of unit variance."""


def shapes(record: Record, runs: int, rest: str | None, plant: list[slice], noise: slice) -> Array:
    """The table for ``barrier``, given where θ holds the plant's denominators and C."""
    fading = runs / len(record)
    inner = max(1 - fading * (_MEMORIES_AT_REST if rest else _MEMORIES), 0.9)
    # A pole of the plant may be an integrator's, so its barrier levels off at the record's length.
    outer, state, level = max(1 - fading / 3, 0.99), _WEIGHT * runs, _WEIGHT * record.offset
    own = outer, inner, state * (not rest), level * (rest != "first")
    rows = [(at.start, at.stop, *own) for at in plant]
    return np.array([*rows, (noise.start, noise.stop, 1.0, inner, state, level)])


@compiled
def barrier(theta: Array, shapes: Array, count: int, scale: float, sums: Array) -> float:
    """The barrier, at a point where the predictor is stable.

    Args:
        shapes: A row for each denominator: where θ begins and ends to hold it, two radii, and the
            weights of a state and of a level. Its terms are taken with the roots multiplied by the
            outer radius, less those with the inner.
        count: How many of θ are the model's coefficients. The others have the prior.
        scale: Unless zero, add this multiple of the part of the Hessian that grows at the unit
            circle to ``sums``, and of minus the gradient to its last column.
    """
    total, slope = 0.0, np.zeros(count)
    for p in range(len(shapes)):
        first, n = int(shapes[p, 0]), int(shapes[p, 1] - shapes[p, 0])
        state, level, slopes = shapes[p, 4], shapes[p, 5], n if scale else 0
        own = reflections(theta[first : first + n], shapes[p, 2], slopes)
        shrunk = reflections(theta[first : first + n], shapes[p, 3], slopes)
        for m in range(n if state + level else 0):
            # P(1) is the product of the 1 + k, and the determinant that of powers of 1 − k².
            for sign, weight in ((1.0, (m + 1) * state + 2 * level), (-1.0, (m + 1) * state)):
                near, far = 1 + sign * own[m, 0], 1 + sign * shrunk[m, 0]
                total += weight * math.log(far / near)
                for i in range(slopes):
                    slope[i] = sign * (own[m, 1 + i] / near - shrunk[m, 1 + i] / far)
                for i in range(slopes):
                    sums[first + i, -1] += scale * weight * slope[i]
                    for j in range(n):
                        sums[first + i, first + j] += scale * weight * slope[i] * slope[j]
    for i in range(count, len(theta)):
        total += 2 * math.log(1 + (theta[i] / _WIDTH) ** 2)
        if scale:
            curvature = 4 * scale / (_WIDTH**2 + theta[i] ** 2)
            sums[i, i] += curvature
            sums[i, -1] -= curvature * theta[i]
    return total
