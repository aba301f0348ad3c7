"""The compiled run of kernel expansions, whose kernels are given as tables of ``factors``.

The inner loops run over the centres, with no branch and no library call, so that they vectorize.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from regsysid._types import Array, Ints
from regsysid.regression.expansion import Expansion
from regsysid.regression.kernels.factors import (
    LEAST_EXPONENT,
    Bumps,
    Factor,
    Powers,
    Separate,
    Terms,
)

_FAST = {"reassoc", "contract", "nsz", "arcp"}
_HALVINGS = 6
_SERIES = tuple(1 / math.factorial(k) for k in range(8, -1, -1))
_NODES = np.cos(np.pi * (np.arange(9) + 0.5) / 9) / 2
_MOST_CELLS = 500
_LANES = 32
"""The centres are padded to a multiple of this, which leaves the vector loops no remainder."""


class Table(NamedTuple):
    """The expansions of all the outputs, padded with zeros. Regressors come in fours.

    Attributes:
        centres: (outputs, regressors, centres).
        coefficients: (outputs, centres).
        curves: The linear and additive terms, as a polynomial on each equal cell of a regressor's
            reach, highest power first, (outputs, regressors, cells, coefficients).
        factors: Those of the other terms, (factors, 4): each one's output, its number of gains,
            whether it is bumps, and whether it ends a term.
        gains: (factors, gains).
        shapes: The rates or the metric, (factors, rows, regressors).
        squares: −Σⱼ rateⱼ·zⱼ² of each bump, (factors, gains, centres).
    """

    centres: Array
    coefficients: Array
    curves: Array
    factors: Ints
    gains: Array
    shapes: Array
    squares: Array

    @classmethod
    def of(cls, expansions: tuple[Expansion, ...], kernels: list[Terms], reach: Array) -> "Table":
        """From the expansions, their kernels' terms, and the bounds of each regressor."""
        width = reach.shape[1]
        count = -(-max(len(e.basis) for e in expansions) // _LANES) * _LANES
        centres = _aligned(len(expansions), width + -width % 4, count)
        coefficients = _aligned(len(expansions), count)
        for output, expansion in enumerate(expansions):
            centres[output, :width, : len(expansion.basis)] = expansion.basis.centres.T
            coefficients[output, : len(expansion.basis)] = expansion.coefficients
        alone: list[tuple[int, Factor]] = []
        listed: list[tuple[int, Factor, bool]] = []
        for output, kernel in enumerate(kernels):
            for term in kernel:
                if len(term) == 1 and _cells(term[0], reach) <= _MOST_CELLS:
                    alone.append((output, term[0]))
                else:
                    listed += [(output, f, k == len(term)) for k, f in enumerate(term, start=1)]

        most = max((len(factor.gains) for _, factor, _ in listed), default=0)
        factors, gains = np.zeros((len(listed), 4), np.int64), np.zeros((len(listed), most))
        shapes = np.zeros((len(listed), max(most, width), centres.shape[1]))
        squares = _aligned(len(listed), most, count)
        for f, (output, factor, last) in enumerate(listed):
            size, shape = len(factor.gains), factor[1]
            factors[f] = output, size, isinstance(factor, Bumps), last
            gains[f, :size], shapes[f, : len(shape), :width] = factor
            if isinstance(factor, Bumps):
                squares[f, :size] = -shape @ centres[output, :width] ** 2
        curves = _curves(alone, expansions, reach)
        return cls(centres, coefficients, curves, factors, gains, shapes, squares)

    def run(self, series: Array, columns: Ints, reach: Array, first: int) -> Array:
        """Predict each output from sample ``first`` on, and fill in those that are NaN.

        Args:
            series: The outputs, then other signals, (signals, samples).
            columns: The signal and the lag of each regressor, (regressors, 2).
            reach: The bounds that each regressor is held within, (2, regressors).
            first: At least the longest lag.
        """
        outputs, width, count = self.centres.shape
        predictions = np.zeros((series.shape[1] - first, outputs))
        work = np.zeros(width), np.zeros(width), *_aligned(3, count)
        _run(self, series, columns.copy(), reach, predictions, *work)
        return predictions


def _cells(factor: Factor, reach: Array) -> float:
    """How many cells tabulate a factor; infinity unless it is a sum over single regressors."""
    if isinstance(factor, Separate):
        return float(np.max(4 * np.sqrt(2 * factor.rates.diagonal()) * np.ptp(reach, axis=0)))
    return 1 if isinstance(factor, Powers) and len(factor.gains) <= 2 else math.inf


def _curves(
    factors: list[tuple[int, Factor]], expansions: tuple[Expansion, ...], reach: Array
) -> Array:
    """Interpolate at Chebyshev nodes. A cell is a quarter of a length, which leaves rounding."""
    cells = math.ceil(max((_cells(factor, reach) for _, factor in factors), default=1))
    places = ((np.arange(cells)[:, None] + 0.5 + _NODES) / cells).ravel()
    x = reach[0, :, None] + np.ptp(reach, axis=0)[:, None] * places
    values = np.zeros((len(expansions), *x.shape))
    for output, factor in factors:
        z, c = expansions[output].basis.centres, expansions[output].coefficients
        if isinstance(factor, Powers):
            values[output] += factor.gains[1:].sum() * (c @ z @ factor.metric)[:, None] * x
            values[output, 0] += factor.gains[0] * c.sum()
            continue
        for j in range(len(x)):
            own = Bumps(factor.gains[[j]], factor.rates[j, j, None, None])
            values[output, j] += own.differentiate(x[j, :, None], z[:, [j]])[0] @ c
    solved = np.linalg.solve(np.vander(_NODES), values.reshape(-1, len(_NODES)).T)
    return np.ascontiguousarray(solved.T).reshape(*values.shape[:2], cells, -1)


def _aligned(*shape: int) -> Array:
    """Zeros that start on a cache line, which saves a sixth of the run's time."""
    spare = np.zeros(math.prod(shape) + 8)
    first = -spare.ctypes.data % 64 // 8
    return spare[first : first - 8].reshape(shape)


# Numba's runtime would count references to the arrays at each step, which doubles the time.
_inlined = njit(fastmath=_FAST, forceinline=True, _nrt=False)  # type: ignore[call-overload]


@_inlined
def _exp(exponent: float) -> float:
    """exp for exponents up to 0, within 1e-14: a series at a 64th of it, squared six times."""
    small = max(exponent, LEAST_EXPONENT) / 2**_HALVINGS
    value = 0.0
    for coefficient in _SERIES:
        value = value * small + coefficient
    for _ in range(_HALVINGS):
        value *= value
    return value


@_inlined
def _products(v: Array, z: Array, start: float, out: Array) -> None:
    """start + vᵀz at each centre z."""
    for m in range(len(out)):
        out[m] = start + v[0] * z[0, m] + v[1] * z[1, m] + v[2] * z[2, m] + v[3] * z[3, m]
    for j in range(4, len(v), 4):
        a, b, c, d = v[j], v[j + 1], v[j + 2], v[j + 3]
        if a or b or c or d:
            for m in range(len(out)):
                out[m] += a * z[j, m] + b * z[j + 1, m] + c * z[j + 2, m] + d * z[j + 3, m]


@_inlined
def _factor(table: Table, f: int, x: Array, v: Array, work: Array, values: Array) -> None:
    """A factor's value at each centre."""
    z, count, shape = table.centres[table.factors[f, 0]], table.factors[f, 1], table.shapes[f]
    if table.factors[f, 2]:
        for bump in range(count):
            square, gain, kept = 0.0, table.gains[f, bump], 1.0 if bump else 0.0
            for j in range(len(x)):
                v[j] = 2 * shape[bump, j] * x[j]
                square -= shape[bump, j] * x[j] ** 2
            _products(v, z, square, work)
            for m in range(len(work)):
                values[m] = kept * values[m] + gain * _exp(work[m] + table.squares[f, bump, m])
        return
    for j in range(min(len(x), len(shape))):
        total = 0.0
        for k in range(len(x)):
            total += shape[j, k] * x[k]
        v[j] = total
    _products(v, z, 0.0, work)
    for m in range(len(work)):
        values[m] = table.gains[f, count - 1]
    for k in range(count - 2, -1, -1):
        gain = table.gains[f, k]
        for m in range(len(work)):
            values[m] = values[m] * work[m] + gain


@_inlined
def _tabulated(curves: Array, x: Array, reach: Array) -> float:
    total, cells = 0.0, curves.shape[1]
    for j in range(len(curves)):
        place = cells * (x[j] - reach[0, j]) / (reach[1, j] - reach[0, j])
        cell, value = min(int(place), cells - 1) if place > 0 else 0, 0.0
        for k in range(curves.shape[2]):
            value = value * (place - cell - 0.5) + curves[j, cell, k]
        total += value
    return total


@njit(cache=True, fastmath=_FAST, nogil=True, _nrt=False)  # type: ignore[call-overload]
def _run(
    table: Table,
    series: Array,
    columns: Ints,
    reach: Array,
    predictions: Array,
    x: Array,
    v: Array,
    work: Array,
    values: Array,
    product: Array,
) -> None:
    first = series.shape[1] - len(predictions)
    for t in range(first, series.shape[1]):
        for j in range(len(columns)):
            x[j] = min(max(series[columns[j, 0], t - columns[j, 1]], reach[0, j]), reach[1, j])
        for f in range(len(table.factors)):
            _factor(table, f, x, v, work, values)
            output, total = table.factors[f, 0], 0.0
            earlier = table.coefficients[output] if f == 0 or table.factors[f - 1, 3] else product
            if table.factors[f, 3]:
                for m in range(len(values)):
                    total += earlier[m] * values[m]
                predictions[t - first, output] += total
            else:
                for m in range(len(values)):
                    product[m] = earlier[m] * values[m]
        for output in range(len(table.centres)):
            predictions[t - first, output] += _tabulated(table.curves[output], x, reach)
            if math.isnan(series[output, t]):
                series[output, t] = predictions[t - first, output]
