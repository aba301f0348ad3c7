"""Lagged regressors: which they are, their matrix, and their sums of products without the matrix.

Signals are a sequence of 1-D arrays of one length, such as ``[*y.T, *u.T]``.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from regsysid._types import Array, Ints

Series = Sequence[Array] | Array

_PIECE = 2**16
"""Rows that are summed at a time, so that they stay in the cache."""
_FOLDS = 8, 32
"""Rows that one row of a matrix product covers in ``_correlate``, for few lags and for more."""


class Lags(NamedTuple):
    """The regressors x(t − first), …, x(t − first − size + 1) of one signal x."""

    signal: int
    first: int
    size: int


def arx_lags(ny: int, nu: int, na: Any, nb: Any, nk: Any) -> list[Lags]:
    """The regressors of one output over ``[*y.T, *u.T]``; an order is an int or one a signal."""
    na, nb, nk = _each(na, ny), _each(nb, nu), _each(nk, nu)
    lags = [Lags(i, 1, na[i]) for i in range(ny)] + [Lags(ny + j, nk[j], nb[j]) for j in range(nu)]
    return [block for block in lags if block.size]


def _each(order: Any, count: int) -> list[int]:
    listed = isinstance(order, list) and len(order) == count
    return order if listed else np.full(count, order).tolist()


def depth(lags: Sequence[Lags]) -> int:
    """The longest lag: how many rows at the start of an experiment reach into its past."""
    return max((block.first + block.size - 1 for block in lags), default=0)


def spans(sizes: Sequence[int]) -> list[slice]:
    """Where each of several consecutive blocks lies."""
    return [slice(a, b) for a, b in pairwise(accumulate(sizes, initial=0))]


def full_rows(bounds: Ints, skip: int) -> Ints:
    """The samples of stacked experiments that have ``skip`` samples of their own before them."""
    return np.concatenate([np.arange(a + skip, b) for a, b in pairwise(bounds)])


def regressors(signals: Series, lags: Sequence[Lags], rows: Ints | slice) -> Array:
    """The matrix Φ, (rows, regressors), at samples from ``depth(lags)`` on."""
    parts = []
    for signal, first, size in lags:
        view = _windows(np.ascontiguousarray(signals[signal]), size, 1)[:, ::-1]
        reach = first + size - 1
        if isinstance(rows, slice):
            parts.append(view[rows.start - reach : rows.stop - reach])
        else:
            parts.append(view[rows - reach])
    count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
    return np.concatenate([np.empty((count, 0)), *parts], axis=1)


def lag_sums(signals: Series, lags: Sequence[Lags], start: int, stop: int) -> Array:
    """[Φ 1]ᵀ[Φ 1] over the samples from start to stop, in time proportional to Φ's size."""
    width = sum(block.size for block in lags) + 1
    sums, skip = np.zeros((width, width)), depth(lags)
    for first in range(start, stop, _PIECE):
        rows = min(_PIECE, stop - first)
        piece = [np.ascontiguousarray(x[first - skip : first + rows]) for x in signals]
        # Measured: the displacement method costs about this much whatever the length.
        if rows * width * (width + 60) < 1e6 * len(lags) ** 2 + 300 * width**2:
            matrix = with_ones(regressors(piece, lags, slice(skip, skip + rows)))
            sums += matrix.T @ matrix
        else:
            series = [piece[s][skip - lag - size + 1 : skip + rows - lag] for s, lag, size in lags]
            sums += _sums_by_displacement(series, rows)
    return sums


def with_ones(matrix: Array) -> Array:
    """The matrix with a last column of ones."""
    wider = np.empty((len(matrix), matrix.shape[1] + 1))
    wider[:, :-1], wider[:, -1] = matrix, 1.0
    return wider


def diagonal_cumsum(matrix: Array) -> Array:
    """Running sums down every diagonal: out[i, j] = matrix[i, j] + out[i − 1, j − 1]."""
    rows, columns = matrix.shape
    if rows > columns:
        return diagonal_cumsum(matrix.T).T
    # With one more column in each row, the diagonals of the padded matrix become columns.
    flat = np.zeros(rows * (rows + columns + 1))
    padded = flat[: rows * (rows + columns)].reshape(rows, -1)
    padded[:, rows:] = matrix
    skewed = flat.reshape(rows, -1)
    skewed.cumsum(axis=0, out=skewed)
    return padded[:, rows:]


def _sums_by_displacement(series: Sequence[Array], rows: int) -> Array:
    """The sums of products, from each block's samples: its rows and the size − 1 before them.

    Moving one step down a diagonal of a block of ΦᵀΦ takes in one early product and drops one
    late one. So only its first row and column need a pass over the data.
    """
    sizes = [len(x) - rows + 1 for x in series]
    places, width = spans(sizes), sum(sizes)
    leading = _correlate([x[-rows:] for x in series], series, sizes)
    early, late = np.zeros((2, width))
    for x, place in zip(series, places, strict=True):
        early[place][1:], late[place][1:] = x[:-rows][::-1], x[rows:][::-1]
    steps = early[:, None] * early - late[:, None] * late
    firsts = [place.start for place in places]
    steps[firsts], steps[:, firsts] = leading, leading.T
    sums = np.empty((width + 1, width + 1))
    for k, a in enumerate(places):
        for b in places[k:]:
            sums[a, b] = diagonal_cumsum(steps[a, b])
            sums[b, a] = sums[a, b].T
        sums[-1, a] = sums[a, -1] = series[k][-rows:].sum() + (early[a] - late[a]).cumsum()
    sums[-1, -1] = rows
    return sums


def _correlate(leads: Sequence[Array], series: Sequence[Array], sizes: Sequence[int]) -> Array:
    """Σₜ lead(t)·x(t − k) for every lead and every lag k of every series, (leads, regressors).

    Time is folded into short rows, so that the work is a matrix product.
    """
    rows, fold = len(leads[0]), _FOLDS[max(sizes) > 16]
    folds = -(-rows // fold)
    folded = np.zeros((len(leads), folds * fold))
    for row, lead in zip(folded, leads, strict=True):
        row[:rows] = lead
    columns = folded.reshape(len(leads), folds, fold).transpose(0, 2, 1)
    parts = []
    for x, size in zip(series, sizes, strict=True):
        padded = np.concatenate([x, np.zeros(folds * fold - rows)])
        products = columns @ np.ascontiguousarray(_windows(padded, fold + size - 1, fold))
        by_lead, by_row, item = products.strides
        skewed = np.ndarray(
            (len(leads), fold, size), float, products, 0, (by_lead, by_row + item, item)
        )
        parts.append(skewed.sum(axis=1)[:, ::-1])
    return np.concatenate(parts, axis=1)


def _windows(x: Array, size: int, step: int) -> Array:
    """A view of a contiguous signal whose row k is x[k·step : k·step + size]."""
    shape = (max((len(x) - size) // step + 1, 0), size)
    return np.ndarray(shape, x.dtype, x, 0, (step * x.itemsize, x.itemsize))
