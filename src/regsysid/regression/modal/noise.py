"""An autoregressive noise model, drawn from its posterior given the noise."""

import math

import numpy as np

from regsysid._types import Array

_COLOURED = 3.0
"""The prior's preference for white noise, on the scale of 2·ln(odds)."""
_PATIENCE = 4


def draw_filters(noise: Array, weight: Array, most: int, rng: np.random.Generator) -> Array:
    """Whitening filters: row k uses the last k values, and leaves the variance of the last row.

    Burg's lattice gives the reflection coefficients, which are independent and near to Gaussian.
    The order is drawn by their evidence.
    """
    count = max(float(weight @ weight), 2.0)
    forward = backward = noise
    reflections: list[float] = []
    costs = [0.0]
    while len(reflections) < min(most, int(np.argmin(costs)) + _PATIENCE):
        forward, backward, weight = forward[1:], backward[:-1], weight[1:] * weight[:-1]
        f, b = weight * forward, weight * backward
        k = min(max(float(-2 * (f @ b) / (f @ f + b @ b + 1e-300)), -1 + 1e-9), 1 - 1e-9)
        forward, backward = forward + k * backward, backward + k * forward
        reflections.append(k)
        occam = math.log1p(count / (1 + len(costs)) ** 2) + _COLOURED * (len(costs) == 1)
        costs.append(costs[-1] + count * math.log1p(-k * k) + occam)
    order = int(np.argmin(costs - 2 * rng.gumbel(size=len(costs))))
    filters = np.zeros((order + 1, order + 1))
    filters[0, 0] = 1
    for n, mean in enumerate(reflections[:order], 1):
        spread = min(1 / math.sqrt(count * (1 - mean**2)), 0.5)
        k = math.tanh(math.atanh(mean) + spread * rng.normal())
        filters[n, : n + 1] = filters[n - 1, : n + 1] + k * filters[n - 1, n::-1]
        filters[:n] *= math.sqrt(1 - k * k)
    return filters
