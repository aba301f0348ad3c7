"""The compiled free run of kernel expansions, whose kernels are given as tables of ``factors``.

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
    Power,
    Separate,
    Terms,
)
from regsysid.regression.lagged import spans

_FAST = {"reassoc", "contract", "nsz", "arcp"}
_HALVINGS = 6
_SERIES = tuple(1 / math.factorial(k) for k in range(8, -1, -1))
_NODES = np.cos(np.pi * (np.arange(9) + 0.5) / 9) / 2
_MOST_CELLS = 500
_LANES = 32
"""The centres are padded to a multiple of this, which leaves the vector loops no remainder."""


class Table(NamedTuple):
    """The expansions of all the outputs, with each distinct factor of their kernels listed once.

    Attributes:
        centres: (outputs, regressors, centres).
        coefficients: (outputs, centres).
        curves: The linear and additive terms, as a polynomial on each equal cell of a regressor's
            reach, highest power first, (outputs, regressors, cells, coefficients).
        owners: The output that each term adds to, (terms,).
        terms: How often each term takes each factor, (terms, factors).
        factors: (factors, 4): each one's output, its first row, the one after its last, and its
            degree, which is 0 for bumps.
        gains: Of each row. A power's first row holds its gain, and the others its offset.
        rows: (rows, regressors): the rates of bumps; or zeros, then a power's metric.
    """

    centres: Array
    coefficients: Array
    curves: Array
    owners: Ints
    terms: Ints
    factors: Ints
    gains: Array
    rows: Array

    @classmethod
    def of(cls, expansions: tuple[Expansion, ...], kernels: list[Terms], reach: Array) -> "Table":
        width = expansions[0].basis.centres.shape[1]
        count = -(-max(len(e.basis) for e in expansions) // _LANES) * _LANES
        centres = _aligned(len(expansions), width, count)
        coefficients = _aligned(len(expansions), count)
        for output, expansion in enumerate(expansions):
            centres[output, :, : len(expansion.basis)] = expansion.basis.centres.T
            coefficients[output, : len(expansion.basis)] = expansion.coefficients
        alone: list[tuple[int, Factor]] = []
        terms = []
        for output, kernel in enumerate(kernels):
            for term in kernel:
                if len(term) == 1 and _cells(term[0], reach) <= _MOST_CELLS:
                    alone.append((output, term[0]))
                else:
                    terms.append([_listed(output, factor) for factor in term])
        distinct = list(dict.fromkeys(factor for term in terms for factor in term))
        places = zip(distinct, spans([len(factor.rows) for factor in distinct]), strict=True)
        return cls(
            centres,
            coefficients,
            _curves(alone, centres, coefficients, reach),
            np.array([term[0].output for term in terms], dtype=int),
            np.array([[term.count(f) for f in distinct] for term in terms], dtype=int, ndmin=2),
            np.array([(f.output, r.start, r.stop, f.degree) for f, r in places], int).reshape(
                -1, 4
            ),
            np.array([gain for factor in distinct for gain in factor.gains], dtype=float),
            np.array([row for factor in distinct for row in factor.rows], dtype=float, ndmin=2),
        )


def _cells(factor: Factor, reach: Array) -> float:
    """How many cells tabulate a factor; infinity unless it is a sum over single regressors."""
    if isinstance(factor, Separate):
        return float(np.max(4 * np.sqrt(2 * factor.rates.diagonal()) * np.ptp(reach, axis=0)))
    return 1 if isinstance(factor, Power) and factor.degree == 1 else math.inf


def _curves(
    factors: list[tuple[int, Factor]], centres: Array, coefficients: Array, reach: Array
) -> Array:
    """Interpolate at Chebyshev nodes. A cell is a quarter of a length, which leaves rounding."""
    cells = math.ceil(max((_cells(factor, reach) for _, factor in factors), default=1))
    places = (np.arange(cells)[:, None] + 0.5 + _NODES) / cells
    x = reach[0, :, None, None] + np.ptp(reach, axis=0)[:, None, None] * places
    values = np.zeros((len(centres), *x.shape))
    for output, factor in factors:
        z, c = centres[output], coefficients[output]
        if isinstance(factor, Power):
            values[output] += factor.gain * (factor.metric @ z @ c)[:, None, None] * x
            values[output, 0] += factor.gain * factor.offset * c.sum()
            continue
        for j, rate in enumerate(factor.rates.diagonal()):
            exponents = np.maximum(-rate * (x[j, ..., None] - z[j]) ** 2, LEAST_EXPONENT)
            values[output, j] += factor.gains[j] * (np.exp(exponents) @ c)
    solved = np.linalg.solve(np.vander(_NODES), values.reshape(-1, len(_NODES)).T)
    return np.ascontiguousarray(solved.T).reshape(values.shape)


def _aligned(*shape: int) -> Array:
    """Zeros that start on a cache line, which saves a sixth of the run's time."""
    spare = np.zeros(math.prod(shape) + 8)
    first = -spare.ctypes.data % 64 // 8
    return spare[first : first - 8].reshape(shape)


class _Listed(NamedTuple):
    """A factor in plain numbers, so that equal ones compare equal."""

    output: int
    degree: int
    gains: tuple[float, ...]
    rows: tuple[tuple[float, ...], ...]


def _listed(output: int, factor: Factor) -> _Listed:
    if isinstance(factor, Bumps):
        return _Listed(output, 0, tuple(factor.gains), tuple(map(tuple, factor.rates)))
    width = len(factor.metric)
    rows = ((0.0,) * width, *map(tuple, factor.metric))
    return _Listed(output, factor.degree, (factor.gain, *[factor.offset] * width), rows)


@njit(fastmath=_FAST, inline="always")
def _exp(exponent: float) -> float:
    """exp for exponents up to 0, within 1e-14: a series at a 64th of it, squared six times."""
    small = max(exponent, LEAST_EXPONENT) / 2**_HALVINGS
    value = 0.0
    for coefficient in _SERIES:
        value = value * small + coefficient
    for _ in range(_HALVINGS):
        value *= value
    return value


@njit(fastmath=_FAST, inline="always")
def _bumps(table: Table, f: int, x: Array, work: Array, values: Array) -> None:
    output, z = table.factors[f, 0], table.centres
    for m in range(len(work)):
        values[f, m] = work[m] = 0.0
    for row in range(table.factors[f, 1], table.factors[f, 2]):
        last = len(x) - 1  # This regressor joins the pass that takes the exponential.
        while last and table.rows[row, last] == 0.0:
            last -= 1
        for j in range(last):
            rate, value = table.rows[row, j], x[j]
            if rate != 0.0:
                for m in range(len(work)):
                    work[m] -= rate * (value - z[output, j, m]) ** 2
        gain, rate, value = table.gains[row], table.rows[row, last], x[last]
        for m in range(len(work)):
            values[f, m] += gain * _exp(work[m] - rate * (value - z[output, last, m]) ** 2)
            work[m] = 0.0


@njit(fastmath=_FAST, inline="always")
def _power(table: Table, f: int, x: Array, work: Array, values: Array) -> None:
    output, first, z = table.factors[f, 0], table.factors[f, 1], table.centres
    gain, offset = table.gains[first], table.gains[first + 1]
    for m in range(len(work)):
        values[f, m], work[m] = gain, offset
    for j in range(len(x)):
        value = 0.0
        for k in range(len(x)):
            value += table.rows[first + 1 + j, k] * x[k]
        if value != 0.0:
            for m in range(len(work)):
                work[m] += value * z[output, j, m]
    for _ in range(table.factors[f, 3]):
        for m in range(len(work)):
            values[f, m] *= work[m]


@njit(fastmath=_FAST, inline="always")
def _term(table: Table, term: int, work: Array, values: Array) -> float:
    output, total = table.owners[term], 0.0
    for m in range(len(work)):
        work[m] = table.coefficients[output, m]
    for f in range(len(values)):
        for _ in range(table.terms[term, f]):
            for m in range(len(work)):
                work[m] *= values[f, m]
    for m in range(len(work)):
        total += work[m]
    return total


@njit(fastmath=_FAST, inline="always")
def _tabulated(curves: Array, output: int, x: Array, reach: Array) -> float:
    total, cells = 0.0, curves.shape[2]
    for j in range(len(x)):
        place = cells * (x[j] - reach[0, j]) / (reach[1, j] - reach[0, j])
        cell, value = min(int(place), cells - 1) if place > 0 else 0, 0.0
        for k in range(curves.shape[3]):
            value = value * (place - cell - 0.5) + curves[output, j, cell, k]
        total += value
    return total


def run(table: Table, series: Array, columns: Ints, reach: Array, first: int) -> Array:
    """Predict each output from sample ``first`` on, and fill in those that are NaN in ``series``.

    Args:
        table: The expansions.
        series: The outputs, then the inputs, (signals, samples).
        columns: The signal and the lag of each regressor, (regressors, 2).
        reach: The bounds that each regressor is held within, (2, regressors).
        first: At least the longest lag.
    """
    outputs, width, count = table.centres.shape
    predictions = np.zeros((series.shape[1] - first, outputs))
    x, work, values = np.empty(width), _aligned(count), _aligned(len(table.factors), count)
    _run(table, series, columns, reach, predictions, x, work, values)
    return predictions


# Numba's runtime would count references to the arrays at each step, which doubles the time.
@njit(cache=True, fastmath=_FAST, nogil=True, _nrt=False)  # type: ignore[call-overload]
def _run(
    table: Table,
    series: Array,
    columns: Ints,
    reach: Array,
    predictions: Array,
    x: Array,
    work: Array,
    values: Array,
) -> None:
    first = series.shape[1] - len(predictions)
    for t in range(first, series.shape[1]):
        for j in range(len(x)):
            x[j] = min(max(series[columns[j, 0], t - columns[j, 1]], reach[0, j]), reach[1, j])
        for f in range(len(values)):
            if table.factors[f, 3] == 0:
                _bumps(table, f, x, work, values)
            else:
                _power(table, f, x, work, values)
        for term in range(len(table.owners)):
            predictions[t - first, table.owners[term]] += _term(table, term, work, values)
        for output in range(len(table.centres)):
            predictions[t - first, output] += _tabulated(table.curves, output, x, reach)
            if math.isnan(series[output, t]):
                series[output, t] = predictions[t - first, output]
