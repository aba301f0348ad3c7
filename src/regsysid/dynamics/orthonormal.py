"""An orthonormal basis of rational functions (Takenaka and Malmquist) that spans many modes."""

import math

import numpy as np

from regsysid._types import Array, Complex, Ints
from regsysid.dynamics.statespace import StateSpace

_MOST_PAIRS = 30


def basis(poles: Complex, sizes: Array, shifts: int) -> tuple[Array, Array]:
    """A and B whose states have orthonormal impulse responses, and span the given modes.

    A mode's distance from the span is its size times the magnitude, at its pole, of the Blaschke
    product of the poles taken so far. The farthest mode's pole is taken next.

    Args:
        poles: One of each conjugate pair.
        sizes: The norm of each mode's response, in units of the distance that is allowed.
        shifts: The most samples by which a mode is delayed.
    """
    sections, sizes = [[0.0]] * shifts, sizes.copy()
    while sizes.max(initial=0) > 1 and len(sections) < shifts + _MOST_PAIRS:
        pole = poles[sizes.argmax()]
        for root in {pole, pole.conjugate()}:
            sizes *= np.abs((poles - root) / (1 - root.conjugate() * poles))
        square = abs(pole) ** 2
        sections.append([square, -2 * pole.real / (1 + square)] if pole.imag else [-pole.real])
    return _lattices(sections)


def _lattices(sections: list[list[float]]) -> tuple[Array, Array]:
    """All-pass lattices of the given reflection coefficients, in series. Each is a rotation."""
    order = sum(map(len, sections))
    rows, done = np.eye(order + 1), 0
    for reflections in sections:
        path = [order, *range(done, done + len(reflections))]
        for k, upper, lower in zip(reflections, path, path[1:], strict=False):
            c = math.sqrt(1 - k * k)
            rows[[upper, lower]] = np.array([[k, c], [c, -k]]) @ rows[[upper, lower]]
        done += len(reflections)
    return rows[:order, :order], rows[:order, order:]


def coordinates(A: Array, B: Array, poles: Complex, shifts: Ints) -> Complex:
    """Each response pole^(t − shift), t ≥ shift, in the basis: A^shift·(I − pole·A)⁻¹B, as rows."""
    z = np.asarray(1 / np.where(poles == 0, 1e-30, poles), complex)
    found = z[:, None] * StateSpace.of(A, B, np.eye(len(A))).states(z)[:, :, 0]
    for shift in range(int(shifts.max(initial=0))):
        found[shifts > shift] = found[shifts > shift] @ A.T
    return found
