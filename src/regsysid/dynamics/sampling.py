"""Exact sampling of continuous-time systems, and its inverse.

Between samples the input is constant (a zero-order hold, "zoh") or follows a straight line to the
next sample (a first-order hold, "foh").
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, logm, solve

from regsysid._errors import EstimationError
from regsysid._types import Array

HOLDS = ("zoh", "foh")


class Matrices(NamedTuple):
    """dx/dt or x⁺ = Ax + Bu, with y = Cx + Du."""

    A: Array
    B: Array
    C: Array
    D: Array


def integrals(A: Array, B: Array, time: float) -> tuple[Array, Array, Array]:
    """e^(At), and the states that a unit step and a ramp from 0 to 1 leave after that time."""
    n, m = B.shape
    size = np.abs(B).max(axis=0, initial=0) * time  # B's units must not decide expm's scaling.
    size[size == 0] = 1
    block = np.eye(n + 2 * m, k=m)
    block[:n] = np.hstack([A * time, B * time / size, np.zeros((n, m))])
    top = expm(block)[:n]
    return top[:, :n], top[:, n : n + m] * size, top[:, n + m :] * size


def sample(system: Matrices, dt: float, hold: str = "zoh") -> Matrices:
    """The discrete system whose outputs equal the continuous one's at every sample.

    Under a first-order hold the discrete state is x − Γu, with Γ the ramp's integral, so that the
    update needs no future input.
    """
    A, step, ramp = integrals(system.A, system.B, dt)
    if hold == "zoh":
        return Matrices(A, step, system.C, system.D)
    return Matrices(A, step + A @ ramp - ramp, system.C, system.D + system.C @ ramp)


def sample_ahead(system: Matrices, dt: float, ahead: float) -> Matrices:
    """Sample under a zero-order hold, reading the output a time ``ahead`` after each sample.

    A dead time of k·dt − ahead is this system behind k whole samples of delay (the modified
    z-transform), so a fraction of a sample costs no extra state.
    """
    A, B, C, D = sample(system, dt)
    transition, step, _ = integrals(system.A, system.B, ahead)
    return Matrices(A, transition @ B, C, D + C @ step)


def whole_lag(delay: float) -> int:
    """The fewest whole samples that cover a dead time, which is given in samples."""
    return max(math.ceil(delay - 1e-9), 0)


def sample_noise(A: Array, intensity: Array, dt: float) -> Array:
    """The covariance ∫ e^(As)·Q·e^(Aᵀs) ds that white noise of intensity Q adds in one sample.

    Van Loan's formula holds e^(−At), which overflows for fast poles. So it is applied to a short
    time, which is then doubled.
    """
    n, size = len(A), np.abs(intensity).max() or 1.0
    doublings = max(int(np.ceil(np.log2(np.linalg.norm(A, 1) * dt + 1e-300))), 0)
    block = expm(np.block([[-A, intensity / size], [np.zeros((n, n)), A.T]]) * dt / 2**doublings)
    transition = block[n:, n:].T
    covariance = transition @ block[:n, n:]
    for _ in range(doublings):
        covariance = covariance + transition @ covariance @ transition.T
        transition = transition @ transition
    return size * covariance


def unsample(system: Matrices, dt: float, hold: str = "zoh") -> Matrices:
    """The continuous system that ``sample`` turns into this one, with poles below Nyquist.

    Raises:
        EstimationError: If a pole is zero or negative, as no real system's samples have it.
    """
    if not len(system.A):
        return system
    poles = np.linalg.eigvals(system.A)
    barred = (np.abs(poles) < 1e-10) | ((poles.real < 0) & (np.abs(poles.imag) < 1e-10))
    if barred.any():
        raise EstimationError(
            f"The model has a pole at z = {poles[barred][0].real:.3g}, which no continuous-time "
            "system of the same order gives. Reduce the model with model.reduce(order), or fit a "
            "continuous one with rs.process or rs.greybox."
        )
    A = logm(system.A).real / dt
    _, step, ramp = integrals(A, np.eye(len(A)), dt)
    ramp = ramp * (hold == "foh")
    B = solve(step + system.A @ ramp - ramp, system.B)
    return Matrices(A, B, system.C, system.D - system.C @ ramp @ B)
