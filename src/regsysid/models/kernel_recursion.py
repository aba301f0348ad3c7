"""The compiled free run of kernel expansions, whose kernels are given as tables of ``factors``.

The inner loops run over the centres, with no branch and no library call, so that they vectorize.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from regsysid._types import Array, Ints
from regsysid.regression.expansion import Expansion
from regsysid.regression.kernels.factors import LEAST_EXPONENT, Bumps, Factor, Power, Terms
from regsysid.regression.lagged import spans

_FAST = {"reassoc", "contract", "nsz", "arcp"}
_HALVINGS = 6
_SERIES = tuple(1 / math.factorial(k) for k in range(8, -1, -1))
_LANES = 32
"""The centres are padded to a multiple of this, which leaves the vector loops no remainder."""


class Table(NamedTuple):
    """The expansions of all the outputs, with each distinct factor of their kernels listed once.

    Attributes:
        centres: (outputs, regressors, centres).
        coefficients: (outputs, centres).
        affine: The slopes and offset that the linear terms add up to, (outputs, regressors + 1).
        owners: The output that each term adds to, (terms,).
        terms: How often each term takes each factor, (terms, factors).
        factors: (factors, 4): each one's output, its first row, the one after its last, and its
            degree, which is 0 for bumps.
        gains: Of each row. A power's first row holds its gain, and the others its offset.
        rows: (rows, regressors): the rates of bumps; or zeros, then a power's metric.
    """

    centres: Array
    coefficients: Array
    affine: Array
    owners: Ints
    terms: Ints
    factors: Ints
    gains: Array
    rows: Array

    @classmethod
    def of(cls, expansions: tuple[Expansion, ...], kernels: list[Terms]) -> "Table":
        width = expansions[0].basis.centres.shape[1]
        count = -(-max(len(e.basis) for e in expansions) // _LANES) * _LANES
        centres = _aligned(len(expansions), width, count)
        coefficients = _aligned(len(expansions), count)
        affine, terms = np.zeros((len(expansions), width + 1)), []
        for output, expansion in enumerate(expansions):
            centres[output, :, : len(expansion.basis)] = expansion.basis.centres.T
            coefficients[output, : len(expansion.basis)] = expansion.coefficients
            total = coefficients[output].sum()
            for term in kernels[output]:
                if len(term) == 1 and isinstance(power := term[0], Power) and power.degree == 1:
                    slopes = power.metric @ centres[output] @ coefficients[output]
                    affine[output] += power.gain * np.r_[slopes, power.offset * total]
                else:
                    terms.append([_listed(output, factor) for factor in term])
        distinct = list(dict.fromkeys(factor for term in terms for factor in term))
        places = zip(distinct, spans([len(factor.rows) for factor in distinct]), strict=True)
        return cls(
            centres,
            coefficients,
            affine,
            np.array([term[0].output for term in terms], dtype=int),
            np.array([[term.count(f) for f in distinct] for term in terms], dtype=int, ndmin=2),
            np.array([(f.output, r.start, r.stop, f.degree) for f, r in places], int).reshape(
                -1, 4
            ),
            np.array([gain for factor in distinct for gain in factor.gains], dtype=float),
            np.array([row for factor in distinct for row in factor.rows], dtype=float, ndmin=2),
        )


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
        for term in range(len(table.owners)):
            predictions[t - first, table.owners[term]] += _term(table, term, work, values)
        for output in range(len(table.centres)):
            total = table.affine[output, len(x)]
            for j in range(len(x)):
                total += table.affine[output, j] * x[j]
            predictions[t - first, output] += total
            if math.isnan(series[output, t]):
                series[output, t] = predictions[t - first, output]
