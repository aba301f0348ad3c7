"""The compiled sensitivities of a model that feeds back its own lagged outputs."""

from numba import njit

from regsysid._types import Array, Ints


@njit(cache=True, fastmath={"contract"})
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
            for k in range(len(columns)):
                gain, source = gains[t - earlier, i, k], slopes[t - columns[k, 1], columns[k, 0]]
                for p in range(slopes.shape[2]):
                    slopes[t, i, p] += gain * source[p]
