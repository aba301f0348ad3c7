"""Each candidate's share, from its errors on thirds of the record that it wasn't fitted to."""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.selection.linear.leftovers import disturbance, whitened
from regsysid.selection.linear.members import Member

_FOLDS = 3
_BLOCKS = 24
_RESAMPLES = 32


def folds(record: Record) -> list[tuple[int, int]]:
    """The stretches to hold back: those without which every input still moves."""
    moves = np.cumsum(np.abs(np.diff(record.u, axis=0, prepend=record.u[:1])), axis=0)
    edges = pairwise(np.linspace(0, len(record), _FOLDS + 1).astype(int).tolist())
    return [
        (a, b) for a, b in edges if (moves[b - 1] - moves[max(a - 2, 0)] < 0.9 * moves[-1]).all()
    ]


def held_back_errors(member: Member, record: Record, one_step: bool) -> Array:
    """Each row's error in free run, or one step ahead, by a fit that didn't see it if one can be.

    Levels, ramps and the transients of the start are taken out. They say nothing of the dynamics.
    """
    errors = _errors(member, member.model.innovations_form, record, one_step)
    for start, stop in folds(record):
        errors[start:stop] = 1e3
        with suppress(EstimationError):
            system = member.fit(record.without(start, stop)).innovations_form
            errors[start:stop] = _errors(member, system, record, one_step)[start:stop]
    return errors * record.weight


def _errors(member, system, record: Record, one_step: bool) -> Array:
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(disturbance(system, record, one_step), nan=1e3).clip(-1e3, 1e3)
    for rows in record.experiments:
        time = np.arange(rows.stop - rows.start)[:, None]
        scales = np.geomspace(1, max(len(time) / 12, 1), 1 + int(np.log(len(time)) / 1.5))
        known = np.hstack([time**0, time / len(time), np.exp(-time / scales)])
        errors[rows] -= known @ np.linalg.lstsq(known, errors[rows], rcond=1e-10)[0]
    return whitened(errors, record) if one_step else errors


def shares(errors: Array, handicaps: Array) -> Array:
    """The mixture of (members, rows) errors that is least, averaged over resampled blocks of rows.

    A member's handicap is what its share must gain, in variances of the error.
    """
    blocks = np.array_split(errors, min(_BLOCKS, errors.shape[1]), axis=1)
    products = np.array([block @ block.T for block in blocks])
    least = max(
        np.trace(products.transpose(1, 0, 2), axis1=0, axis2=2).sum() * 0
        + products.sum(axis=0).diagonal().min(),
        1e-300,
    )
    costs = np.add.outer(handicaps, handicaps) / 2 / errors.shape[1]
    weights = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(blocks)))
    return np.mean([_least(np.tensordot(w, products, 1) / least, costs) for w in weights], axis=0)


def _least(products: Array, costs: Array) -> Array:
    """The w ≥ 0 with sum 1 that minimizes wᵀ(products + costs)w, by pairwise exchanges."""
    matrix = products + costs
    w = np.eye(len(matrix))[np.argmin(matrix.diagonal())]
    for _ in range(20):
        slope = matrix @ w
        to, source = np.argmin(slope), np.argmax(np.where(w > 0, slope, -np.inf))
        gain = slope[source] - slope[to]
        if gain < 1e-5:
            break
        step = min(
            gain / max(matrix[to, to] + matrix[source, source] - 2 * matrix[to, source], 1e-12),
            w[source],
        )
        w[to] += step
        w[source] -= step
    return w
