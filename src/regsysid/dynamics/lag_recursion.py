"""Compiled recursions that carry errors through a model which feeds back its lagged outputs."""

import numpy as np
from numba import njit

from regsysid._types import Array, Ints

_LARGEST = 1e50
"""The errors of an unstable run stop growing here, and stay finite."""


@njit(cache=True, fastmath={"contract", "nnan"})
def feed_back(slopes: Array, gains: Array, columns: Ints) -> None:
    """Turn ∂f/∂θ into ∂ŷ/∂θ, in place: S(t) = ∂f/∂θ + Σₖ gainₖ(t)·S(t − lagₖ).

    Args:
        slopes: (earlier + samples, outputs, parameters). The earlier rows hold S already.
        gains: ∂f/∂x of each fed-back regressor, (samples, outputs, regressors).
        columns: The output and the lag of each, (regressors, 2).
    """
    earlier = len(slopes) - len(gains)
    for t in range(earlier, len(slopes)):
        for i in range(slopes.shape[1]):
            own = slopes[t, i]
            for k in range(len(columns)):
                gain, source = gains[t - earlier, i, k], slopes[t - columns[k, 1], columns[k, 0]]
                for p in range(len(own)):
                    own[p] = min(max(own[p] + gain * source[p], -_LARGEST), _LARGEST)


@njit(cache=True)
def propagate(transitions: Array, covariances: Array) -> None:
    """P(t + 1) = A(t)·P(t)·A(t)ᵀ + Q(t), in place of the Q(t), which follow the first P."""
    half, whole = np.empty(transitions.shape[1:]), np.empty(transitions.shape[1:])
    for t in range(len(transitions)):
        np.dot(transitions[t], covariances[t], half)
        np.dot(half, transitions[t].T, whole)
        trace = 0.0
        for i in range(len(whole)):
            trace += whole[i, i]
        share = _LARGEST**2 / max(trace, _LARGEST**2)
        for i in range(len(whole)):
            for j in range(len(whole)):
                covariances[t + 1, i, j] += share * whole[i, j]
