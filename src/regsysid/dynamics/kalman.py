"""Steady-state Kalman gains, and making a system or its predictor stable."""

from dataclasses import replace

import numpy as np
from scipy.linalg import schur, solve_discrete_are
from scipy.linalg.lapack import dgeev

from regsysid._types import Array
from regsysid.dynamics.statespace import StateSpace

# How far inside the unit circle a pole is put when it has to be moved there.
_MARGIN = 1e-4


def spectral_radius(matrix: Array) -> float:
    """The largest magnitude among the eigenvalues."""
    if not len(matrix):
        return 0.0
    real, imaginary, *_ = dgeev(matrix, False, False)
    return float(np.hypot(real, imaginary).max())


def kalman_gain(
    A: Array, C: Array, Q: Array, R: Array, S: Array | None = None
) -> tuple[Array, Array]:
    """K and the innovations' covariance for x⁺ = Ax + w, y = Cx + v.

    Q, R and S are E wwᵀ, E vvᵀ and E wvᵀ. With P from the Riccati equation, the innovations have
    covariance CPCᵀ + R, and K = (APCᵀ + S)(CPCᵀ + R)⁻¹.

    Raises:
        numpy.linalg.LinAlgError: If no gain gives a stable predictor.
    """
    S = np.zeros(C.T.shape) if S is None else S
    try:
        P = solve_discrete_are(A.T, C.T, (Q + Q.T) / 2, (R + R.T) / 2, s=S)
    except ValueError as error:  # SciPy's word for a pencil that it can't reorder
        raise np.linalg.LinAlgError(str(error)) from None
    innovations = C @ P @ C.T + R
    return np.linalg.solve(innovations, (A @ P @ C.T + S).T).T, innovations


def reflected(matrix: Array) -> Array:
    """The matrix with each eigenvalue outside the unit circle mirrored to the inside."""
    form, basis = schur(matrix)
    first = 0
    while first < len(form):
        size = 2 if first + 1 < len(form) and form[first + 1, first] else 1
        block = form[first : first + size, first : first + size]
        radius = abs(np.linalg.det(block)) ** (1 / size)
        if radius >= 1 - 1e-12:
            block *= min(1 / radius, 1 - _MARGIN) / radius
        first += size
    return basis @ form @ basis.T


def with_stable_predictor(system: StateSpace) -> StateSpace:
    """The system with a K that makes A − KC stable, and nearly the same noise spectrum."""
    A, C, K = system.A, system.C, system.K
    if spectral_radius(A - K @ C) < 1:
        return system
    try:
        K, _ = kalman_gain(A, C, K @ K.T + _MARGIN**2 * np.eye(len(A)), np.eye(len(C)), K)
    except np.linalg.LinAlgError:
        K = system.K
    # No gain moves a pole that the outputs don't see, so such a pole is mirrored.
    return replace(system, A=reflected(A - K @ C) + K @ C, K=K)
