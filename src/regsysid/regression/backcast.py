"""The first samples of each experiment, whose regressors reach into a past that nobody measured.

A short record can't spare them. Each signal is run backward as a first-order autoregression, and
the error that this leaves in a row counts as extra noise on that row.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.regression.expansion import Expansion
from regsysid.regression.lagged import Lags, depth, regressors

_PAIRS = 8
"""Pasts that are drawn, each with its mirror image."""
_SHARED = 2.0
"""Neighbouring rows share their error, and so tell less than independent ones would."""
_WILD = 5.0


class EarlyRows(NamedTuple):
    """Regressors with the likeliest past, their targets, and each row's extra noise variance."""

    x: Array
    y: Array
    extra: Array


def early_rows(
    record: Record, lags: list[Lags], output: int, fitted: Expansion, noise: float
) -> EarlyRows:
    """The rows that a fit to the later ones left out, but for any that it finds wild."""
    series, skip = np.vstack([record.y.T, record.u.T]), depth(lags)
    memory = np.mean(series[:, 1:] * series[:, :-1], axis=1)
    rng, rows = np.random.default_rng(0), []
    for start, stop in pairwise(record.bounds):
        head = series[:, start : min(start + skip, stop)]
        measured = np.flatnonzero(record.weight[start : start + head.shape[1], output])
        draws = [np.hstack([past, head]) for past in _pasts(head[:, 0], memory, skip, rng)]
        points = np.stack([regressors(draw, lags, skip + measured) for draw in draws], axis=1)
        for x, y in zip(points, head[output, measured], strict=True):
            # f at the likeliest past, and how far it moves from there at each of the others.
            mixes = np.eye(len(x))
            mixes[1:, 0] = -1
            means = mixes @ fitted(x)
            variances = np.maximum(fitted.covariance(x, mixes).diagonal(), 0)
            extra = _SHARED * np.mean(means[1:] ** 2 + variances[1:])
            if abs(y - means[0]) < _WILD * np.sqrt(noise + extra + variances[0]):
                rows.append([*x[0], y, extra])
    table = np.reshape(rows, (-1, sum(block.size for block in lags) + 2))
    return EarlyRows(table[:, :-2], table[:, -2], table[:, -1])


def _pasts(first: Array, memory: Array, length: int, rng: np.random.Generator) -> Array:
    """Pasts that lead to a first sample, (draws, signals, length). The likeliest comes first."""
    memory = np.clip(memory, -0.999, 0.999)
    shocks = rng.normal(size=(length, _PAIRS, len(first))) * np.sqrt(1 - memory**2)
    backward = [first]
    for shock in shocks:
        backward.append(memory * backward[-1] + np.vstack([0 * first, shock, -shock]))
    return np.stack(backward[:0:-1], axis=-1)
