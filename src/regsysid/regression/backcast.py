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
            extra = _SHARED * _mean_square_change(fitted, x)
            spread = np.sqrt(noise + extra + fitted.variance(x[:1])[0])
            if abs(y - fitted(x[:1])[0]) < _WILD * spread:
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


def _mean_square_change(fitted: Expansion, x: Array) -> float:
    """The posterior mean of (f(xᵢ) − f(x₀))², averaged over the other points."""
    features, prior = fitted.basis.features(x), fitted.basis.kernel(x, x)
    changes = features[1:] - features[0]
    apart = prior.diagonal()[1:] + prior[0, 0] - 2 * prior[0, 1:]
    remainder = fitted.scale * np.maximum(apart - np.sum(changes**2, axis=1), 0)
    tied = np.sum((changes @ fitted.factor) ** 2, axis=1)
    return float(np.mean((changes @ fitted.weights) ** 2 + tied + remainder))
