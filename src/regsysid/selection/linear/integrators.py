"""Poles that the data cannot tell from 1 are put there, or their gain would be vast by chance."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import schur

from regsysid._types import Array
from regsysid.dynamics.statespace import StateSpace
from regsysid.models.uncertainty import Bands, Spread

_GROWTH = 5.0
"""A pole within this over the number of samples of 1 may be an integrator's."""
_REACH = 4.0
"""By how many standard deviations a stable estimate may be moved."""


def diverges(system: StateSpace, samples: int) -> bool:
    """Whether a free run over so many samples grows faster than an integrator's."""
    return system.radius > 1 + _GROWTH / samples


def may_integrate(spread: Spread, samples: int) -> bool:
    """Whether a polynomial model has a pole that hardly decays within the record."""
    return next(_conditions(spread, samples), None) is not None


def integrates(spread: Spread, samples: int) -> bool:
    """Whether the inputs clearly drive a polynomial model's mode that outlasts the record."""
    clear = False
    for conditions in _conditions(spread, samples):
        # Near 1, P(q) ≈ P(1) + P′(1)·(1/q − 1), which gives the root and its deviation.
        values = conditions @ spread.system.vector
        deviation = np.linalg.norm(conditions[0, spread.entries] @ spread.factor)
        slowest = -np.sign(values[1]) * values[0] + 3 * deviation
        clear |= len(conditions) > 2 or bool(slowest < 0.7 * abs(values[1]) / samples)
    if not clear:
        return False
    inputs, z = slice(spread.system.shape[1]), 1 + np.array([2, 6], complex) * _GROWTH / samples
    value = spread.system.frequency(z)[..., inputs]
    std = Bands(spread.system, (spread,)).frequency(z, value, inputs)[0]
    return bool(((abs(value[0]) > 5 * std[0]) & (abs(value[0]) > 1.5 * abs(value[1]))).any())


def with_integrators(spread: Spread, samples: int) -> Spread:
    """The estimate given that its slow poles are 1, unless it is stable and the data object."""
    vector = spread.system.vector
    rows = np.vstack([vector[None][:0], *(each[:-1] for each in _conditions(spread, samples))])
    slopes = rows[:, spread.entries] @ spread.factor
    inverse = np.linalg.pinv(slopes, rcond=1e-14)
    step = -inverse @ (rows @ vector)
    if step @ step > _REACH**2 * len(rows) and spread.system.plant().radius < 1 - 0.1 / samples:
        return spread
    vector[spread.entries] += spread.factor @ step
    factor = spread.factor - spread.factor @ inverse @ slopes
    return replace(spread, system=spread.system.with_vector(vector), factor=factor)


def integrating_plant(spread: Spread, samples: int) -> StateSpace:
    """G of that estimate."""
    return snapped(with_integrators(spread, samples).system.plant())


def _conditions(spread: Spread, samples: int) -> Iterator[Array]:
    """For each denominator with k roots near 1: Σ lagᵐ·coefficient for m = 0 … k, as rows.

    The first k rows give zero on the system's vector exactly when those roots are 1.
    """
    vector = spread.system.vector
    places = spread.system.unpack(np.arange(len(vector)))
    for at in (*places["a"].diagonal().T, *places["f"].reshape(-1, places["f"].shape[-1])):
        if count := int(np.sum(abs(np.roots(vector[at]) - 1) < _GROWTH / samples)):
            rows = np.zeros((count + 1, len(vector)))
            rows[:, at] = np.vander(np.arange(len(at)), count + 1, increasing=True).T
            yield rows


def snapped(plant: StateSpace) -> StateSpace:
    """The plant with its poles that are all but 1 at exactly 1."""
    if plant.creep > 1e-6:
        return plant
    triangle, basis = schur(plant.A)
    near = np.flatnonzero(abs(triangle.diagonal() - 1) <= 1e-6)
    triangle[np.ix_(near, near)] = np.triu(triangle[np.ix_(near, near)], 1) + np.eye(len(near))
    return replace(plant, A=triangle, B=basis.T @ plant.B, C=plant.C @ basis, K=basis.T @ plant.K)
