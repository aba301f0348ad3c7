"""The compiled free run of kernel expansions, whose kernels are given as tables of ``factors``.

The inner loops run over the centres, with no branch and no library call, so that they vectorize.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from regsysid._types import Array, Ints
from regsysid.regression.expansion import Expansion
from regsysid.regression.kernels.factors import LEAST_EXPONENT, Bumps, Factor, Terms
from regsysid.regression.lagged import spans

_FAST = {"reassoc", "contract", "nsz", "arcp"}
_HALVINGS = 6
_SERIES = tuple(1 / math.factorial(k) for k in range(14, -1, -1))
_LANES = 32
"""The centres are padded to a multiple of this, which leaves the vector loops no remainder."""


class Table(NamedTuple):
    """The expansions of all the outputs, with each distinct factor of their kernels listed once.

    Attributes:
        centres: (outputs, regressors, centres).
        coefficients: (outputs, centres).
        owners: The output that each term adds to, (terms,).
        terms: How often each term takes each factor, (terms, factors).
        factors: (factors, 4): each one's output, its first row, the one after its last, and its
            degree, which is 0 for bumps.
        gains: Of each row. A power's first row holds its gain, and the others its offset.
        rows: (rows, regressors): the rates of bumps; or zeros, then a power's metric.
    """

    centres: Array
    coefficients: Array
    owners: Ints
    terms: Ints
    factors: Ints
    gains: Array
    rows: Array

    @classmethod
    def of(cls, expansions: tuple[Expansion, ...], kernels: list[Terms]) -> "Table":
        width = expansions[0].basis.centres.shape[1]
        count = -(-max(len(e.basis) for e in expansions) // _LANES) * _LANES
        centres = np.zeros((len(expansions), width, count))
        coefficients = np.zeros((len(expansions), count))
        for output, expansion in enumerate(expansions):
            centres[output, :, : len(expansion.basis)] = expansion.basis.centres.T
            coefficients[output, : len(expansion.basis)] = expansion.coefficients
        terms = [[_listed(k, f) for f in term] for k, own in enumerate(kernels) for term in own]
        distinct = list(dict.fromkeys(factor for term in terms for factor in term))
        places = zip(distinct, spans([len(factor.rows) for factor in distinct]), strict=True)
        return cls(
            centres,
            coefficients,
            np.array([term[0].output for term in terms]),
            np.array([[term.count(factor) for factor in distinct] for term in terms]),
            np.array([(f.output, rows.start, rows.stop, f.degree) for f, rows in places]),
            np.array([gain for factor in distinct for gain in factor.gains], dtype=float),
            np.array([row for factor in distinct for row in factor.rows], dtype=float),
        )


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
    """exp for exponents up to 0, to 1e-14: a Taylor series at a 64th of it, squared six times."""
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
        values[f, m] = 0.0
    for row in range(table.factors[f, 1], table.factors[f, 2]):
        for m in range(len(work)):
            work[m] = 0.0
        for j in range(len(x)):
            rate, value = table.rows[row, j], x[j]
            if rate != 0.0:
                for m in range(len(work)):
                    work[m] -= rate * (value - z[output, j, m]) ** 2
        gain = table.gains[row]
        for m in range(len(work)):
            values[f, m] += gain * _exp(work[m])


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
    x, work, values = np.empty(width), np.empty(count), np.empty((len(table.factors), count))
    _run(table, series, columns, reach, predictions, x, work, values)
    return predictions


# Numba's runtime would count references to the arrays at each step, which doubles the time.
@njit(cache=True, fastmath=_FAST, nogil=True, _nrt=False)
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
        for term in range(len(table.terms)):
            predictions[t - first, table.owners[term]] += _term(table, term, work, values)
        for output in range(len(table.centres)):
            if math.isnan(series[output, t]):
                series[output, t] = predictions[t - first, output]
