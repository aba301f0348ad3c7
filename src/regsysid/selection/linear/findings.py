"""What the leftovers of a linear model point to."""

import numpy as np
from scipy.special import fdtri

from regsysid._types import Array, Mask
from regsysid.data.record import Record
from regsysid.dynamics.statespace import StateSpace
from regsysid.search.criteria import shows_effect
from regsysid.selection.linear.leftovers import whitened

_LEVEL = 1e-4
_WORTHWHILE = 0.05
"""The share of the innovations' variance that a nonlinearity must explain."""
_LAGS = 3


def is_nonlinear(plant: StateSpace, disturbance: Array, record: Record) -> bool:
    """Whether squares and cubes of the inputs, or of the free run, explain some of an output.

    They enter at the output and through the plant, as in Wiener, Hammerstein and feedback systems.
    """
    u, run = record.u, plant.run(record.u)
    through = [plant.run(u**power) for power in (2, 3)]
    for i, (errors, y) in enumerate(zip(disturbance.T[:, :, None], run.T[:, :, None], strict=True)):
        fed_back = [plant.run(y**power + 0 * u)[:, [i]] for power in (2, 3)]
        terms = _lagged(np.hstack([y**2, y**3, *fed_back, *(x[:, [i]] for x in through)]))
        left = len(record) - terms.shape[1] - 30
        if left < 30 or not errors.std() > 1e-6:
            continue
        before, after = (
            np.sum(
                (whitened(errors, record, np.hstack([_lagged(y), *more])) * record.weight[:, [i]])
                ** 2
            )
            for more in ([], [terms])
        )
        chance = fdtri(terms.shape[1], left, 1 - _LEVEL) * terms.shape[1] / left
        if before > after * (1 + max(chance, _WORTHWHILE)):
            return True
    return False


def _lagged(x: Array) -> Array:
    padded = np.pad(x / np.maximum(x.std(axis=0), 1e-300), ((_LAGS - 1, 0), (0, 0)), "edge")
    return np.hstack([padded[lag : lag + len(x)] for lag in range(_LAGS)])


def unmoved(errors: Array, delay: int, record: Record) -> Mask:
    """The outputs whose free-run errors are hardly smaller than they, nor easier to predict.

    The errors are held back, so the model's parameters have gained nothing by chance.
    """
    alone, helped = (
        np.mean((whitened(x, record) * record.weight)[min(delay + 3, len(x) // 2) :] ** 2, axis=0)
        for x in (record.y, errors)
    )
    gains = len(record) * np.log((alone + 1e-300) / (helped + 1e-300))
    shown = np.array([shows_effect(gain, 0, len(record)) for gain in gains])
    return (errors.var(axis=0) > 0.7 * record.y.var(axis=0)) & ~shown
