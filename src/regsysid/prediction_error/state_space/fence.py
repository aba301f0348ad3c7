"""A barrier that keeps poles off the unit circle.

With the first state fitted, a predictor pole on the circle is a free sinusoid or level, so the loss
often falls all the way to that edge. The exact likelihood has no such minima: integrating the first
state out adds about ln(1/gap) for each pole at a distance ``gap`` from the circle. The barrier is a
term of that form, which only poles with a memory of over a thirtieth of the record feel. It also
lets a search slide along the edge, where refused steps would leave every parameter short.
"""

import numpy as np

from regsysid._types import Array
from regsysid.dynamics.stability import spectral_radius
from regsysid.dynamics.statespace import StateSpace


def fence(
    system: StateSpace, samples: float, tangent: Array | None = None, radius: float = 0.0
) -> tuple[Array, Array] | None:
    """Terms whose squares, in noise variances, are the barrier, and their slopes; or None.

    Args:
        system: The model.
        samples: The length of the record.
        tangent: The derivative of ``system.vector``, (entries, parameters), if slopes are wanted.
        radius: If given, fence the poles of A within it, instead of those of A − KC.
    """
    zone = min(30 / samples, 0.05)
    matrix = system.A / radius if radius else system.A - system.K @ system.C
    if spectral_radius(matrix) <= 1 - zone:
        return None
    poles, right = np.linalg.eig(matrix)
    near = np.abs(poles) > 1 - zone
    gap = np.maximum(1 - np.abs(poles[near]), 1e-16)
    depth = np.log(zone / gap)
    softening = np.sqrt(2 / (1 + depth))
    if tangent is None:
        return depth * softening, np.empty((len(gap), 0))
    d = system.unpack(tangent.T)
    change = d["A"] / radius if radius else d["A"] - d["K"] @ system.C - system.K @ d["C"]
    moves = np.einsum("ki,pik->kp", np.linalg.pinv(right)[near], change @ right[:, near])
    outward = (moves * np.sign(poles[near].conj())[:, None]).real
    steepness = softening * (1 + depth / 2) / (1 + depth) / gap
    return depth * softening, steepness[:, None] * outward
