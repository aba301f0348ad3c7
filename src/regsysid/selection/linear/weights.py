"""Each candidate's share, from its errors on thirds of the record that it wasn't fitted to."""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from regsysid._errors import EstimationError
from regsysid._types import Array, Complex
from regsysid.data.record import Record
from regsysid.models.linear import LinearModel
from regsysid.prediction_error.runs import correlation_time
from regsysid.selection.linear.integrators import diverges, integrating_plant
from regsysid.selection.linear.leftovers import (
    centred,
    leftovers,
    misses,
    whitened,
    without_start,
)
from regsysid.selection.linear.members import Member

_FOLDS = 3
_BLOCKS = 24
_RESAMPLES = 64
_START, _MOST_START = 80, 0.3
"""The head start in squared errors, and at most as a share of their sum."""
_FAR_BEHIND = 1.7
_LEAST_SHARE = 0.05
_HOPELESS = 1e3


def folds(record: Record) -> list[tuple[int, int]]:
    """The stretches to hold back; none if an input would hardly move without one of them."""
    moves = np.cumsum(np.abs(np.diff(record.u, axis=0, prepend=record.u[:1])), axis=0)
    edges = list(pairwise(np.linspace(0, len(record), _FOLDS + 1).astype(int).tolist()))
    inside = np.array([moves[b - 1] - moves[max(a - 2, 0)] for a, b in edges])
    return edges if (inside < 0.9 * moves[-1]).all() else []


def held_back_errors(
    member: Member, record: Record, poles: Complex, one_step: bool, integrating: bool
) -> Array:
    """Each row's error in free run or one step ahead, by a fit without it if there are folds.

    The level, and the transients that the ``poles`` leave, are taken out: they are not the plant's.
    An ``integrating`` member has its slow poles put at 1.
    """

    def errors_of(model: LinearModel) -> Array:
        with np.errstate(all="ignore"):
            if diverges(model.plant, len(record)):
                errors = misses(model.plant, record, model.innovations_form if one_step else None)
            elif integrating:
                plant = integrating_plant(model.bands.spreads[0], len(record))
                errors = leftovers(plant, record).disturbance
            else:
                errors = misses(model.plant, record)
        errors = np.nan_to_num(errors, nan=_HOPELESS).clip(-_HOPELESS, _HOPELESS)
        errors = centred(without_start(errors, record, poles, int(model.plant.lags.max())), record)
        return whitened(errors, record) if one_step else errors

    fitted = errors_of(member.model)
    errors = fitted.copy()
    for start, stop in folds(record):
        errors[start:stop] = _HOPELESS
        with suppress(EstimationError):
            errors[start:stop] = errors_of(member.fit(record.without(start, stop)))[start:stop]
    # A fit to everything can go astray where the others didn't.
    return np.where(fitted.var(axis=0) > errors.var(axis=0), fitted, errors) * record.weight


def shares(errors: Array, favour: Array) -> Array:
    """The mixture of (members, rows) errors that is least, averaged over resampled blocks of rows.

    Held-back errors are a noisy guide, the more so if they are correlated. So a member that has
    more ``favour`` gets a head start. One that is far behind the best gets no share.
    """
    count = errors.shape[1]
    blocks = np.array_split(errors, min(_BLOCKS, count), axis=1)
    products = np.array([block @ block.T for block in blocks])
    totals = products.sum(axis=0).diagonal()
    draws = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(blocks)))
    lasting = correlation_time(errors[totals.argmin(), :, None])
    costs = min(_START * lasting / count, _MOST_START) / 2 * (favour.max() - favour)
    costs += _HOPELESS * (totals > _FAR_BEHIND * totals.min())
    matrices = np.tensordot(draws, products, 1) / max(totals.min(), 1e-300) + costs + costs[:, None]
    weights = _least(matrices).mean(axis=0)
    weights *= weights >= _LEAST_SHARE
    return weights / weights.sum()


def _least(matrices: Array) -> Array:
    """For each matrix M, the w ≥ 0 with sum 1 that minimizes wᵀMw, by exchanges between pairs."""
    each = np.arange(len(matrices))
    w = np.eye(matrices.shape[1])[matrices.diagonal(axis1=1, axis2=2).argmin(axis=1)]
    for _ in range(20):
        slope = np.einsum("rij,rj->ri", matrices, w)
        to, of = slope.argmin(axis=1), np.where(w > 0, slope, -np.inf).argmax(axis=1)
        curve = matrices[each, to, to] + matrices[each, of, of] - 2 * matrices[each, to, of]
        step = np.minimum(
            (slope[each, of] - slope[each, to]) / np.maximum(curve, 1e-12), w[each, of]
        )
        w[each, to] += step
        w[each, of] -= step
    return w
