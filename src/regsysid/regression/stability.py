"""Moving an ARX model's poles inside the unit circle, by the change that the data mind least."""

import numpy as np

from regsysid._types import Array, Complex
from regsysid.regression.arx import ArxFit

_INTEGRATOR = 1e-7
"""A pole no further than this outside the unit circle is on it."""
_QUIET = 1e-9
"""Deviations are counted as if the noise had at least this variance, for less may be rounding."""
_MOST_STEPS = 30


def is_stable(a: Array) -> bool:
    """Whether no root of det A lies outside the unit circle; ``a`` is (outputs, outputs, lags)."""
    if np.abs(a[:, :, 1:]).sum(axis=(1, 2)).max() <= 1:
        return True
    return bool(np.abs(np.linalg.eigvals(_companion(a))).max() <= 1 + _INTEGRATOR)


def stabilized(fit: ArxFit, reach: float) -> ArxFit | None:
    """The nearest stable fit in the metric of the covariance, if within ``reach`` deviations.

    Each step aims an unstable pole at its mirror image in the unit circle, to first order.
    """
    in_a = fit.entries < fit.system.a.size
    a, entries, factor = fit.system.a.copy(), fit.entries[in_a], fit.factor[in_a]
    moved = np.zeros(factor.shape[1])
    reach *= max(_QUIET / fit.noise.diagonal().min(), 1) ** 0.5
    for _ in range(_MOST_STEPS):
        poles, slopes = _unstable_poles(a)
        if not len(poles):
            return fit.moved(fit.factor @ moved)
        step = np.linalg.lstsq(slopes[:, entries] @ factor, 1 / abs(poles) - abs(poles))[0]
        moved += step
        a.flat[entries] += factor @ step
        if np.linalg.norm(moved) > reach:
            break
    return None


def _companion(a: Array) -> Array:
    outputs, _, lags = a.shape
    matrix = np.eye(outputs * (lags - 1), k=-outputs)
    matrix[:outputs] = -a[:, :, 1:].transpose(0, 2, 1).reshape(outputs, -1)
    return matrix


def _unstable_poles(a: Array) -> tuple[Complex, Array]:
    """One of each unstable pair, and the slope of its radius by every entry of ``a``."""
    poles = np.linalg.eigvals(_companion(a))
    poles = poles[(np.abs(poles) > 1 + _INTEGRATOR) & (np.imag(poles) >= 0)]
    slopes = np.zeros((len(poles), a.size))
    lags = np.arange(a.shape[2])
    for slope, pole in zip(slopes, poles, strict=True):
        # With A(p)·v = 0 and wᵀ·A(p) = 0, the pole moves by −wᵀ·dA(p)·v / (wᵀ·A′(p)·v).
        powers = pole**-lags
        left, _, right = np.linalg.svd(a @ powers)
        outer = np.outer(left[:, -1].conj(), right[-1].conj())
        relative = outer[:, :, None] * powers / np.sum(outer * (a @ (lags * powers)))
        slope[:] = abs(pole) * relative.real.ravel()
    return poles, slopes
