"""Poles that the data cannot tell from 1 are put there, or their gain would be vast by chance."""

from dataclasses import replace

import numpy as np
from scipy.linalg import schur

from regsysid._types import Array, Complex
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.uncertainty import Bands, Spread

_REACH = 4.0
"""By how many standard deviations a pole may be moved."""
_NEAR = 1e-10


def integrates(spread: Spread, samples: int) -> bool:
    """Whether a mode that the inputs clearly drive is clearly slower than the record is long."""
    poles = _slow_poles(spread, samples)
    if not len(poles):
        return False
    deviations = np.linalg.norm(_slopes(spread, poles), axis=1)
    inputs, z = slice(spread.system.shape[1]), 1 + np.array([2, 6], complex) / samples
    value = spread.system.frequency(z)[..., inputs]
    std = Bands(spread.system, (spread,)).frequency(z, value, inputs)[0]
    driven = (abs(value[0]) > 5 * std[0]) & (abs(value[0]) > 1.5 * abs(value[1]))
    return bool(driven.any() and (1 - poles.real + 3 * deviations < 0.7 / samples).any())


def with_integrators(spread: Spread, samples: int) -> Spread:
    """The estimate given that its slow real poles are 1, unless the data rule that out."""
    moved, given, factor = np.zeros(spread.factor.shape[1]), spread, spread.factor
    for _ in range(4):
        poles = _slow_poles(given, samples)
        if abs(poles - 1).max(initial=0) < 1e-8:
            break
        slopes = _slopes(given, poles)
        inverse = np.linalg.pinv(slopes)
        moved += inverse @ (1 - poles.real)
        if moved @ moved > _REACH**2 * len(poles):
            return spread
        vector = spread.system.vector
        vector[spread.entries] += spread.factor @ moved
        given = replace(spread, system=spread.system.with_vector(vector))
        factor = spread.factor - spread.factor @ inverse @ slopes
    return replace(given, factor=factor)


def snapped(plant: StateSpace) -> StateSpace:
    """The plant with its poles that are all but 1 at exactly 1."""
    if abs(plant.poles - 1).min(initial=1) > 1e-7:
        return plant
    triangle, basis = schur(plant.A)
    near = np.flatnonzero(abs(triangle.diagonal() - 1) <= 1e-7)
    triangle[near, near] = 1
    return replace(plant, A=triangle, B=basis.T @ plant.B, C=plant.C @ basis, K=basis.T @ plant.K)


def _slow_poles(spread: Spread, samples: int) -> Complex:
    poles = spread.system.plant().poles
    return poles[(abs(poles - 1) < 2 / samples) & (poles.imag == 0)]


def _slopes(spread: Spread, poles: Complex) -> Array:
    """How far each pole moves along each column of the factor. Next to p, dG = G·dp/(z − p)."""
    system, z = spread.system, poles + _NEAR
    value = system.frequency(z)[..., : system.shape[1]]
    changes = system.tangents(z, spread.directions())[..., : system.shape[1]]
    slopes = np.einsum("dpij,pij->pd", changes, value.conj()).real
    return _NEAR * slopes / np.maximum(np.sum(abs(value) ** 2, axis=(1, 2)), 1e-300)[:, None]
