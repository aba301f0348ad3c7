"""The first samples of each experiment, whose regressors reach into a past that nobody measured.

A short record can't spare them. Each signal is run backward as a first-order autoregression, and
the error that this leaves in a row counts as extra noise on that row.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from regsysid._types import Array
from regsysid.data.record import Record
from regsysid.regression.expansion import Basis
from regsysid.regression.gram import tune_kernel
from regsysid.regression.kernel_fit import EXACT_ROWS, KernelFit, Rows, solve
from regsysid.regression.lagged import depth, regressors
from regsysid.regression.moments import Moments
from regsysid.regression.priors import Ridge

_WORTH = 0.04
"""The share of rows, lost to an unknown past, that is worth a second fit."""
_PAIRS = 8
"""Pasts that are drawn, each with its mirror image."""
_SHARED = 2.0
"""Neighbouring rows share their error, and so tell less than independent ones would."""
_WILD = 5.0


def with_early_rows(record: Record, rows: Rows, fit: KernelFit, tuning: str) -> KernelFit:
    """An exact fit, tuned and solved again with the rows that it left out, if they matter."""
    lost = len(record.experiments) * depth(rows.lags)
    if not fit.exact or not _WORTH * len(rows) < lost <= EXACT_ROWS:
        return fit
    table = np.vstack([np.c_[*rows.take(), np.zeros(len(rows))], *_early_rows(record, rows, fit)])
    x, y, extra = table[:, :-2], table[:, -2], table[:, -1]
    extra = extra * fit.tuned.noise / fit.posterior.noise_variance
    tuned = tune_kernel(fit.tuned.given, x, y, tuning, fit.tuned, extra)
    basis, weights = Basis.spanning(tuned.kernel, x), np.sqrt(tuned.noise / (tuned.noise + extra))
    moments = Moments.of(basis.features(x) * weights[:, None], y * weights)
    solved = solve(basis, [moments], Ridge(1 / tuned.noise), tuning)
    return KernelFit(*solved, tuned, True, -2 * float(np.log(weights).sum()))


def _early_rows(record: Record, rows: Rows, fit: KernelFit) -> Iterator[Array]:
    """[regressors with the likeliest past, target, extra noise variance] of each tame row."""
    series, skip, fitted = rows.series, depth(rows.lags), fit.expansion
    memory = np.mean(series[:, 1:] * series[:, :-1], axis=1)
    rng, lags, output = np.random.default_rng(0), rows.lags, rows.target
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
            spread = np.sqrt(fit.posterior.noise_variance + extra + variances[0])
            if abs(y - means[0]) < _WILD * spread:
                yield np.r_[x[0], y, extra]


def _pasts(first: Array, memory: Array, length: int, rng: np.random.Generator) -> Array:
    """Pasts that lead to a first sample, (draws, signals, length). The likeliest comes first."""
    memory = np.clip(memory, -0.999, 0.999)
    shocks = rng.normal(size=(length, _PAIRS, len(first))) * np.sqrt(1 - memory**2)
    backward = [first]
    for shock in shocks:
        backward.append(memory * backward[-1] + np.vstack([0 * first, shock, -shock]))
    return np.stack(backward[:0:-1], axis=-1)
