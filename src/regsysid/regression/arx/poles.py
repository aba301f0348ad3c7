"""Mending an ARX model's slow and unstable poles, by the change that the data mind least.

Changes are measured in standard deviations, by the fit's covariance.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri

from regsysid._types import Array, Complex, Mask
from regsysid.dynamics.stability import MARGIN, is_stable
from regsysid.regression.arx.fit import ArxFit

_INTEGRATOR = 1e-7
"""A pole no further than this outside the unit circle is on it."""
_SLOW = 0.06
"""A pole this near to 1 may describe a drift."""
_SHRINKAGES = (1.0, 0.98, 0.95)
"""Where a pole is tried, in turn. Under feedback, the data hardly tell its radius."""
_LEVEL = 3e-3
"""How often a drift may be taken for a mode of the plant."""
_QUIET = 1e-9
"""Deviations are counted as if the noise had at least this variance, for less may be rounding."""
_MOST_STEPS = 30


def doubtful_poles(a: Array) -> Complex:
    """The roots of det A that are slow or unstable, one of each pair, the largest first."""
    outputs, _, lags = a.shape
    if lags == 1:
        return np.zeros(0, complex)
    companion = np.eye(outputs * (lags - 1), k=-outputs)
    companion[:outputs] = -a[:, :, 1:].transpose(0, 2, 1).reshape(outputs, -1)
    poles = np.linalg.eigvals(companion).astype(complex)
    poles = poles[(poles.imag >= 0) & (unstable(poles) | (abs(poles - 1) < _SLOW))]
    return poles[np.argsort(-abs(poles))]


def unstable(poles: Complex) -> Mask:
    """Which lie outside the unit circle. An integrator doesn't."""
    return abs(poles) > 1 + _INTEGRATOR


def is_unstable(a: Array) -> bool:
    """Whether any root of det A is. A single polynomial can be cleared without its roots."""
    return not (len(a) == 1 and is_stable(a[0, 0])) and bool(unstable(doubtful_poles(a)).any())


def without_drift(fit: ArxFit, poles: Complex) -> ArxFit | None:
    """The fit with those of the poles that no input clearly excites left to the noise alone.

    A drifting disturbance gives A a pole near 1, which B all but cancels. What remains of it would
    ruin the gain and the free run. So it is cancelled exactly: wᵀ·[A(p) B(p)] = 0, with p inside
    the unit circle. The operating point is then the record's means.
    """
    a, b = fit.system.a, fit.system.b
    constraints, moved = np.zeros((0, a.size + b.size)), np.zeros(fit.factor.shape[1])
    for pole in poles:
        left = _null_vectors(a, pole)[0]
        for place in pole * np.minimum((1 - MARGIN) / abs(pole), _SHRINKAGES):
            rows = block_diag(*(_value_of(part, left, place) for part in (a, b)))
            rows = np.vstack([rows.real, rows.imag]) if pole.imag else rows.real
            tried = np.vstack([constraints, rows])
            slopes, excess = tried[:, fit.entries] @ fit.factor, tried @ np.append(a, b)
            step = np.linalg.lstsq(slopes, -excess)[0]
            met = np.abs(slopes @ step + excess).max() < 1e-10
            if met and step @ step - moved @ moved < chdtri(len(rows), _LEVEL):
                constraints, moved = tried, step
                break
    if not len(constraints):
        return None
    estimates = fit.moved(fit.factor @ moved).estimates
    return replace(fit, estimates=tuple(e._replace(means=0 * e.means) for e in estimates))


def nearest_stable(fit: ArxFit, reach: float) -> ArxFit | None:
    """The nearest stable fit, if it is within ``reach`` deviations.

    Each step aims an unstable pole at its mirror image in the unit circle, to first order.
    """
    in_a = fit.entries < fit.system.a.size
    a, entries, factor = fit.system.a.copy(), fit.entries[in_a], fit.factor[in_a]
    moved = np.zeros(factor.shape[1])
    reach *= max(_QUIET / fit.noise.diagonal().min(), 1) ** 0.5
    for _ in range(_MOST_STEPS):
        poles = doubtful_poles(a)
        if not len(poles := poles[unstable(poles)]):
            return fit.moved(fit.factor @ moved)
        slopes = np.array([_radius_slope(a, pole)[entries] for pole in poles])
        step = np.linalg.lstsq(slopes @ factor, 1 / abs(poles) - abs(poles))[0]
        moved += step
        a.flat[entries] += factor @ step
        if np.linalg.norm(moved) > reach:
            break
    return None


def _null_vectors(a: Array, pole: complex) -> tuple[Complex, Complex]:
    """w and v with wᵀ·A(p) = 0 and A(p)·v = 0. They are real for a real pole."""
    value = a @ pole ** -np.arange(a.shape[2])
    left, _, right = np.linalg.svd(value if pole.imag else value.real)
    return left[:, -1].conj(), right[-1].conj()


def _value_of(polynomial: Array, left: Complex, z: complex) -> Complex:
    """The matrix that takes a polynomial's entries to leftᵀ·P(z)."""
    _, columns, lags = polynomial.shape
    return np.kron(left, np.kron(np.eye(columns), z ** -np.arange(lags))).astype(complex)


def _radius_slope(a: Array, pole: complex) -> Array:
    """By every entry of ``a``. The pole moves by −wᵀ·dA(p)·v / (wᵀ·A′(p)·v)."""
    lags, outer = np.arange(a.shape[2]), np.outer(*_null_vectors(a, pole))
    relative = outer[:, :, None] * pole**-lags / np.sum(outer * (a @ (lags * pole**-lags)))
    return abs(pole) * relative.real.ravel()
