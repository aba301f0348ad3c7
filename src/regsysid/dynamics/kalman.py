"""Steady-state Kalman gains, and making a predictor stable."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_discrete_are

from regsysid._types import Array
from regsysid.dynamics.stability import MARGIN, reflected, spectral_radius
from regsysid.dynamics.statespace import StateSpace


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


def with_stable_predictor(system: StateSpace) -> StateSpace:
    """The system with a K that makes A − KC stable, and nearly the same noise spectrum."""
    A, C, K = system.A, system.C, system.K
    if spectral_radius(A - K @ C) < 1:
        return system
    try:
        K, _ = kalman_gain(A, C, K @ K.T + MARGIN**2 * np.eye(len(A)), np.eye(len(C)), K)
    except np.linalg.LinAlgError:
        K = system.K
    # No gain moves a pole that the outputs don't see, so such a pole is mirrored.
    return replace(system, A=reflected(A - K @ C) + K @ C, K=K)


def observer_gains(A: Array, B: Array, C: Array) -> Array:
    """For stacked systems, the gain for disturbances like the inputs and sensors ten times as good.

    Each doubling step (Anderson, 1978) doubles the horizon of the Riccati recursion. With a sensor
    noise that is known to be there, that needs none of the care of ``kalman_gain``.
    """
    moved, eye = B, np.eye(A.shape[-1])
    reach = np.sum(B * B, axis=-1)
    for _ in range(1, len(eye)):
        moved = A @ moved
        reach += np.sum(moved * moved, axis=-1)
    F, G, P = A.mT, 100 * C.mT @ C, B @ B.mT + 1e-6 * reach[..., None] * eye
    for _ in range(20):
        inverse = np.linalg.inv(eye + G @ P)
        ahead, turned = inverse @ F, F.mT
        change = turned @ P @ ahead
        F, G, P = F @ ahead, G + F @ inverse @ G @ turned, P + change
        if not np.any(change.diagonal(0, -2, -1) > 1e-5 * P.diagonal(0, -2, -1)):
            break
    seen = C @ P
    return np.linalg.solve(seen @ C.mT + 0.01 * np.eye(C.shape[-2]), seen @ A.mT).mT
