"""Whether a matrix or a polynomial is stable, and making it so by mirroring its poles."""

import numpy as np
from scipy.linalg import schur
from scipy.linalg.lapack import dgeev

from regsysid._types import Array, Inexact

EDGE = 1 - 1e-9
"""A pole of this magnitude or more is on or outside the unit circle."""
MARGIN = 1e-4
"""How far inside the circle a pole is put, at least, when it has to be moved there."""


def spectral_radius(matrix: Array) -> float:
    """The largest magnitude among the eigenvalues."""
    if not len(matrix):
        return 0.0
    real, imaginary, *_ = dgeev(matrix, False, False)
    return float(np.hypot(real, imaginary).max())


def reflected(matrix: Array) -> Array:
    """The matrix with each eigenvalue outside the unit circle mirrored to the inside."""
    form, basis = schur(matrix)
    first = 0
    while first < len(form):
        size = 2 if first + 1 < len(form) and form[first + 1, first] else 1
        block = form[first : first + size, first : first + size]
        radius = abs(np.linalg.det(block)) ** (1 / size)
        if radius >= 1 - 1e-12:
            block *= _shrinkage(radius)
        first += size
    return basis @ form @ basis.T


def is_stable(p: Array, radius: float = 1.0) -> bool:
    """Whether every root of a monic polynomial in q⁻¹ is within the radius."""
    from regsysid.dynamics.schur_cohn import roots_within  # It loads Numba.

    return roots_within(p[1:], radius)


def stabilized(p: Array) -> Array:
    """A monic polynomial, with any roots outside the unit circle mirrored into it."""
    return p if is_stable(p) else from_roots(np.roots(p))


def from_roots(roots: Inexact) -> Array:
    """The stable, monic polynomial with these roots, or with their mirror images."""
    p = np.zeros(len(roots) + 1, complex)
    p[0] = 1
    for root in roots.tolist():
        if abs(root) > 1 - MARGIN:
            root *= _shrinkage(abs(root))
        p[1:] -= root * p[:-1]
    real = p.real.copy()
    while not is_stable(real):  # Rounding scatters roots that crowd together.
        real *= 0.99 ** np.arange(len(real))
    return real


def from_reflections(reflections: Array) -> tuple[Array, Array]:
    """The coefficients after the leading one, and their derivative, by Levinson's recursion.

    A polynomial is stable just when its reflection coefficients lie between −1 and 1.
    """
    p, slopes = reflections.copy(), np.eye(len(reflections))
    for n in range(1, len(p)):
        slopes[:n] += p[n] * slopes[n - 1 :: -1]
        slopes[:n, n] = p[n - 1 :: -1]
        p[:n] += p[n] * p[n - 1 :: -1]
    return p, slopes


def _shrinkage(radius: float) -> float:
    """The factor that takes a pole to its mirror image."""
    return min(1 / radius, 1 - MARGIN) / radius
