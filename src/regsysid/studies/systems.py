"""The true systems and the inputs that the studies simulate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, solve_discrete_are
from scipy.signal import lfilter

from regsysid._errors import check_choice
from regsysid._types import Array, Complex

LARGEST_RADIUS = 0.95
SETTLING = 300
"""Samples that are run and thrown away, so that a record starts mid-run."""


@dataclass(frozen=True)
class ModalSystem:
    """G(z) = direct + Σ r/(z − p), over the given poles p, residues r and their conjugates."""

    poles: Complex
    residues: Complex
    direct: float = 0.0

    def run(self, u: Array) -> Array:
        """The response to ``u`` from rest."""
        pairs = zip(self.poles, self.residues, strict=True)
        return self.direct * u + 2 * sum(lfilter([0, r], [1, -p], u).real for p, r in pairs)

    def impulse(self, n: int) -> Array:
        """The first n impulse-response coefficients, from lag 0."""
        return self.run(np.eye(1, n)[0])

    def frequency(self, w: Array) -> Complex:
        """The response at frequencies in radians per sample."""
        z = np.exp(1j * w)[:, None]
        modes = self.residues / (z - self.poles) + self.residues.conj() / (z - self.poles.conj())
        return self.direct + modes.sum(axis=1)


def random_system(rng: np.random.Generator, order: int = 30, poles: str = "disc") -> ModalSystem:
    """Random pole pairs with Gaussian residues, scaled to an impulse response of unit energy.

    Args:
        rng: The source of randomness.
        order: Twice the number of pairs.
        poles: "disc" spreads them evenly over the disc of radius 0.95, and "low" over the part
            of it below a fifth of the Nyquist frequency.
    """
    check_choice("poles", poles, ("disc", "low"))
    radii = LARGEST_RADIUS * np.sqrt(rng.uniform(size=order // 2))
    angles = rng.uniform(0, np.pi if poles == "disc" else np.pi / 5, size=order // 2)
    return _with_random_residues(rng, radii * np.exp(1j * angles))


def _with_random_residues(rng: np.random.Generator, poles: Complex) -> ModalSystem:
    residues = rng.normal(size=(len(poles), 2)) @ np.array([1, 1j])
    norm = np.linalg.norm(ModalSystem(poles, residues).impulse(SETTLING))
    return ModalSystem(poles, residues / norm)


def random_noise_model(rng: np.random.Generator, system: ModalSystem) -> ModalSystem:
    """A monic H with a stable inverse and the system's poles.

    It is the innovations form of white noise plus a disturbance of equal power that drives the
    system's modes through random residues.
    """
    drive = _with_random_residues(rng, system.poles).residues.view(np.float64)
    a = block_diag(*([[p.real, -p.imag], [p.imag, p.real]] for p in system.poles))
    c = np.tile([2.0, 0.0], len(system.poles))
    covariance = solve_discrete_are(a.T, c[:, None], np.outer(drive, drive), np.eye(1))
    gain = a @ covariance @ c / (c @ covariance @ c + 1)
    return ModalSystem(system.poles, gain.view(np.complex128), direct=1.0)


def coloured_noise(rng: np.random.Generator, n: int, pole: float = 0.0) -> Array:
    """Stationary u(t) = pole·u(t−1) + η(t), with Gaussian η and unit variance."""
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=SETTLING + n))[SETTLING:]


def equation_27(u: Array) -> Array:
    """The noise-free NFIR system of order 7 that Formentin et al. test on."""
    u1, u2, u3, u4, u5, u6, u7 = (_delayed(u, lag) for lag in range(1, 8))
    linear = u1 + 0.6 * u2 + 0.35 * u3 + 0.9 * u4 + 0.35 * u5 + 0.2 * u6 + 0.2 * u7
    powers = 0.5 * u1**2 - 0.25 * u4**2 + 0.75 * u3**3
    return linear + powers + 0.25 * u1 * u2 + 0.5 * u1 * u3 + 0.25 * u2 * u3 + 0.5 * u2 * u4


def _delayed(u: Array, lag: int) -> Array:
    return np.concatenate([np.zeros(lag), u[:-lag]])


def wiener(u: Array) -> Array:
    """An NFIR system of order 5: a filter, then a soft saturation."""
    return np.tanh(lfilter([0, 0.8, 0.6, 0.4, -0.3, 0.1], 1, u))


def hammerstein(u: Array) -> Array:
    """An NFIR system of order 4: a dead zone, then a filter."""
    return lfilter([0, 1, -0.6, 0.4, 0.2], 1, u - np.clip(u, -0.5, 0.5))


def relay(u: Array) -> Array:
    """An NFIR system of order 2 with a jump, which local regularization is meant for."""
    return np.sign(_delayed(u, 1) + 0.5 * _delayed(u, 2)) + 0.3 * _delayed(u, 2)


def rational(u: Array) -> Array:
    """y(t) = 1.5·y(t−1)/(1 + y(t−1)²) + u(t−1)."""
    return _recursion(u, lambda y1, _, u1: 1.5 * y1 / (1 + y1**2) + u1)


def pendulum(u: Array) -> Array:
    """y(t) = 1.2·y(t−1) − 0.5·y(t−2) − 0.4·sin y(t−1) + u(t−1)."""
    return _recursion(u, lambda y1, y2, u1: 1.2 * y1 - 0.5 * y2 - 0.4 * math.sin(y1) + u1)


def _recursion(u: Array, step: Callable[[float, float, float], float]) -> Array:
    y = [0.0, 0.0]
    for value in u[:-1].tolist():
        y.append(step(y[-1], y[-2], value))
    return np.array(y[1:])
