"""The gain and the zeros of a linear system."""

import numpy as np
from scipy.linalg import eigvals, matrix_balance

from regsysid._types import Array, Complex
from regsysid.dynamics.statespace import StateSpace


def static_gain(plant: StateSpace) -> Array:
    """G(1), (outputs, inputs); infinite in the channels that integrate."""
    gap = np.eye(plant.order) - plant.A
    # Rounding scatters a repeated pole at 1, but leaves the matrix singular.
    if plant.creep > 1e-2 or (plant.creep > 1e-7 and np.linalg.cond(matrix_balance(gap)[0]) < 1e15):
        return plant.C @ np.linalg.solve(gap, plant.B) + plant.D
    z = 1 + np.array([2, 1], complex) * max(10 * plant.creep, 1e-6)
    near, nearer = plant.frequency(z)[..., : plant.shape[1]].real
    return np.where(np.abs(nearer) > 1.5 * np.abs(near), np.copysign(np.inf, nearer), nearer)


def transmission_zeros(system: StateSpace) -> Complex:
    """The finite z at which [[A − zI, B], [C, D]] loses rank, the largest first.

    A system that isn't square is squared down in two ways, and has the zeros common to both.
    """
    (outputs, inputs), size, found = system.shape, min(system.shape), []
    random = np.random.default_rng(0)
    for _ in range(1 + (outputs != inputs)):
        left, right = random.normal(size=(size, outputs)), random.normal(size=(inputs, size))
        pencil = np.block(
            [[system.A, system.B @ right], [left @ system.C, left @ system.D @ right]]
        )
        states = np.diag(np.arange(len(pencil)) < system.order).astype(float)
        above, below = eigvals(pencil, states, homogeneous_eigvals=True)
        finite = np.abs(above) < 1e7 * np.abs(below)
        found.append(above[finite] / below[finite])
    common = np.abs(found[0][:, None] - found[-1]).min(axis=1, initial=1) < 1e-6
    return found[0][common][np.argsort(-np.abs(found[0][common]), kind="stable")]
