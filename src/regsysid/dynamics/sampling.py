"""Exact sampling of continuous-time systems, and its inverse.

Between samples the input is constant (a zero-order hold, "zoh") or follows a straight line to the
next sample (a first-order hold, "foh"). Matrices that are sampled may be stacks, with leading axes.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import logm, solve

from regsysid._errors import EstimationError
from regsysid._types import Array, Ints

HOLDS = ("zoh", "foh")


class Matrices(NamedTuple):
    """dx/dt or x⁺ = Ax + Bu, with y = Cx + Du."""

    A: Array
    B: Array
    C: Array
    D: Array


def exponential(X: Array) -> Array:
    """e^X, by Taylor's series of a small fraction of X, which is then squared back.

    Unlike SciPy's, it takes a whole stack of matrices in each operation, and all by one formula,
    so that their differences are smooth. Squaring e^X − I keeps slow poles exact beside fast ones.
    """
    halvings = max(math.frexp(np.abs(X).sum(axis=-1).max(initial=0))[1] + 3, 0)
    E, *terms = np.multiply.outer(0.5**halvings / np.arange(10, 0, -1), X)
    for term in terms:
        E = term + term @ E
    for _ in range(halvings):
        E = E @ E + E + E
    return E + np.eye(X.shape[-1])


def integrals(A: Array, B: Array, time: Array | float) -> tuple[Array, Array, Array]:
    """e^(At), and the states that a unit step and a ramp from 0 to 1 leave after that time."""
    (n, m), A, B = B.shape[-2:], A * time, B * time
    size = np.abs(B).max(axis=-2, keepdims=True, initial=1)  # B's units mustn't add halvings.
    block = np.zeros((*A.shape[:-2], n + 2 * m, n + 2 * m))
    block[..., :n, :n], block[..., :n, n : n + m] = A, B / size
    block[..., n : n + m, n + m :] = np.eye(m)
    top = exponential(block)[..., :n, :]
    return top[..., :n], top[..., n : n + m] * size, top[..., n + m :] * size


def sample(system: Matrices, dt: float, hold: str = "zoh") -> Matrices:
    """The discrete system whose outputs equal the continuous one's at every sample.

    Under a first-order hold the discrete state is x − Γu, with Γ the ramp's integral, so that the
    update needs no future input.
    """
    A, step, ramp = integrals(system.A, system.B, dt)
    if hold == "zoh":
        return Matrices(A, step, system.C, system.D)
    return Matrices(A, step + A @ ramp - ramp, system.C, system.D + system.C @ ramp)


def sample_ahead(system: Matrices, dt: float, ahead: Array) -> Matrices:
    """Sample under a zero-order hold, reading the output a time ``ahead`` after each sample.

    A dead time of k·dt − ahead is this system behind k whole samples of delay (the modified
    z-transform), so a fraction of a sample costs no extra state. Each system of a stack has its own
    time, and a lone one is read at each of them.
    """
    times = np.array([np.full_like(ahead, dt), ahead])[..., None, None]
    (A, transition), (B, step), _ = integrals(system.A, system.B, times)
    return Matrices(A, transition @ B, system.C, system.D + system.C @ step)


def whole_lags(delays: Array) -> Ints:
    """The fewest whole samples that cover each dead time, which is given in samples."""
    return np.maximum(np.ceil(delays - 1e-9), 0).astype(np.int64)


def sample_noise(A: Array, intensity: Array, dt: float) -> Array:
    """The covariance ∫ e^(As)·Q·e^(Aᵀs) ds that white noise of intensity Q adds in one sample.

    Van Loan's formula holds e^(−At), which overflows for fast poles. So it is applied to a short
    time, which is then doubled.
    """
    n, size = len(A), np.abs(intensity).max() or 1.0
    doublings = max(int(np.ceil(np.log2(np.linalg.norm(A, 1) * dt + 1e-300))), 0)
    block = exponential(
        np.block([[-A, intensity / size], [np.zeros((n, n)), A.T]]) * dt / 2**doublings
    )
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
