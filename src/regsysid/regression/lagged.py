"""Lagged regressors: which they are, their matrix, and their sums of products without the matrix.

Signals are a sequence of 1-D arrays of one length, such as ``[*y.T, *u.T]``.
"""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from regsysid._blocks import blocks
from regsysid._compiled import summing
from regsysid._types import Array, Ints

Series = Sequence[Array] | Array

_TILE = 1024
"""Rows of which a few signals stay in the processor's nearest cache."""


class Lags(NamedTuple):
    """The regressors x(t − first), …, x(t − first − size + 1) of one signal x."""

    signal: int
    first: int
    size: int


def arx_lags(ny: int, nu: int, na: Any, nb: Any, nk: Any) -> list[Lags]:
    """The regressors of one output over ``[*y.T, *u.T]``; an order is an int or one a signal."""
    na, nb, nk = (np.full(*each).tolist() for each in [(ny, na), (nu, nb), (nu, nk)])
    lags = [Lags(i, 1, na[i]) for i in range(ny)] + [Lags(ny + j, nk[j], nb[j]) for j in range(nu)]
    return [block for block in lags if block.size]


def depth(lags: Sequence[Lags]) -> int:
    """The longest lag: how many rows at the start of an experiment reach into its past."""
    return max([first + size - 1 for _, first, size in lags], default=0)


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
        x = np.ascontiguousarray(signals[signal])
        shape = max(len(x) - size + 1, 0), size
        view = np.ndarray(shape, x.dtype, x, 0, 2 * (x.itemsize,))[:, ::-1]
        reach = first + size - 1
        if isinstance(rows, slice):
            parts.append(view[rows.start - reach : rows.stop - reach])
        else:
            parts.append(view[rows - reach])
    count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
    return np.concatenate([np.empty((count, 0)), *parts], axis=1)


def lag_sums(signals: Series, lags: Sequence[Lags], start: int, stop: int) -> Array:
    """[Φ 1]ᵀ[Φ 1] over the samples from start to stop, in time proportional to Φ's size."""
    width, skip = sum([block.size for block in lags]), depth(lags)
    sums, table = np.zeros((width + 1, width + 1)), np.array([*chain(*lags)], np.int64)
    for rows in blocks(stop - start, len(signals), least=16 * width):
        window = slice(start + rows.start - skip, start + rows.stop)
        add_lag_sums(
            sums, np.array([x[window] for x in signals], float), table.reshape(-1, 3), skip
        )
    return sums


def with_ones(matrix: Array) -> Array:
    """The matrix with a last column of ones."""
    wider = np.empty((len(matrix), matrix.shape[1] + 1))
    wider[:, :-1], wider[:, -1] = matrix, 1.0
    return wider


@summing
def add_lag_sums(sums: Array, piece: Array, lags: Ints, skip: int) -> None:
    """Add the sums over a piece, (signals, skip + rows), to those of earlier ones.

    Moving one step down a diagonal of a block of ΦᵀΦ takes in one early product and drops one
    late one. So only each block's leading column needs a pass over the data.
    """
    x, rows, width = piece.reshape(-1), piece.shape[1] - skip, len(sums) - 1
    assert rows >= 0, "A piece must hold the samples before its first row."
    origins, leads = np.empty(width + 3, np.int64), np.empty(len(lags) + 1, np.int64)
    j = 0
    for block in range(len(lags)):
        leads[block] = leads[block + 1] = j
        for lag in range(lags[block, 1], lags[block, 1] + lags[block, 2]):
            origins[j : j + 4] = lags[block, 0] * piece.shape[1] + skip - lag
            j += 1

    # Two leads meet four columns at a time, so that a sample is loaded once for several products.
    leading = np.zeros((len(lags) + 1, width + 3))
    for start in range(0, rows, _TILE):
        for block in range(0, len(lags), 2):
            p, q = uint64(origins[leads[block]]), uint64(origins[leads[block + 1]])
            for j in range(0, width, 4):
                a, b = uint64(origins[j]), uint64(origins[j + 1])
                c, d = uint64(origins[j + 2]), uint64(origins[j + 3])
                pa = pb = pc = pd = qa = qb = qc = qd = 0.0
                for t in range(uint64(start), uint64(min(start + _TILE, rows))):
                    xp, xq, xa, xb = x[p + t], x[q + t], x[a + t], x[b + t]
                    xc, xd = x[c + t], x[d + t]
                    pa, pb, pc, pd = pa + xp * xa, pb + xp * xb, pc + xp * xc, pd + xp * xd
                    qa, qb, qc, qd = qa + xq * xa, qb + xq * xb, qc + xq * xc, qd + xq * xd
                for k, (one, other) in enumerate(((pa, qa), (pb, qb), (pc, qc), (pd, qd))):
                    leading[block, j + k] += one
                    leading[block + 1, j + k] += other

    steps = np.zeros((4, width))
    early, late, above, row = steps[0], steps[1], steps[2], steps[3]
    for j in range(width):  # A leading column may reach past the end, and takes no such step.
        early[j], late[j] = x[min(origins[j], len(x) - 1)], x[min(origins[j] + rows, len(x) - 1)]
    for block in range(len(lags)):
        total = 0.0
        for t in range(uint64(rows)):
            total += x[uint64(origins[leads[block]]) + t]
        for i in range(leads[block], leads[block] + lags[block, 2]):
            if i == leads[block]:
                for j in range(width):
                    row[j] = leading[block, j]
            else:
                total += early[i] - late[i]
                gained, lost = early[i], late[i]
                for j in range(width - 1):
                    row[j + 1] = above[j] + (gained * early[j + 1] - lost * late[j + 1])
                for other in range(len(lags)):
                    row[leads[other]] = leading[other, i]
            for j in range(width):
                sums[i, j] += row[j]
            sums[i, width] = sums[width, i] = sums[width, i] + total
            above, row = row, above
    sums[width, width] += rows
