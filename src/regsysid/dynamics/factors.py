"""Square roots of covariances."""

import numpy as np

from regsysid._types import Array


def compressed(factor: Array) -> Array:
    """A lower triangular L with LLᵀ = FFᵀ, and no more columns than rows."""
    return np.asarray(np.linalg.qr(factor.T, mode="r")).T
