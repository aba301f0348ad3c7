"""What a plant leaves unexplained in a record: its operating point, and the noise."""

import math

import numpy as np

from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.dynamics.features import static_gain
from regsysid.dynamics.statespace import StateSpace
from regsysid.regression.lagged import with_ones


def diverges(system: StateSpace, record: Record) -> bool:
    """Whether a free run over the record would grow faster than a few integrators' does."""
    return system.radius > 1 + 2 / len(record)


def disturbance(system: StateSpace, record: Record, predict: bool = False) -> Array:
    """The outputs less the free run; with ``predict``, less the prediction if that run diverges.

    Each experiment starts in the steady state for its first input, if the plant settles in it.
    """
    plant, errors = system.plant(), np.empty(record.y.shape)
    predict = predict and diverges(plant, record)
    for rows in record.experiments:
        u, y = record.u[rows], record.y[rows]
        if plant.radius < 1 - 0.1 / len(record):
            u, y = u - u[0], y - static_gain(plant) @ u[0]
        errors[rows] = y - (system.run(u, y) if predict else plant.run(u))[0]
    return errors


def whitened(errors: Array, record: Record) -> Array:
    """Each column's innovations, by least squares on its own past."""
    order, result = min(int(math.sqrt(len(errors)) / 2), 20), np.zeros_like(errors)
    rows = np.concatenate([np.arange(e.start + order, e.stop) for e in record.experiments])
    for i, column in enumerate(errors.T):
        past = with_ones(column[rows[:, None] - np.arange(1, order + 1)])
        result[rows, i] = column[rows] - past @ np.linalg.lstsq(past, column[rows], rcond=1e-12)[0]
    return result
