"""The compiled free run of kernel expansions, whose kernels are given as tables of ``factors``.

The inner loops run over the centres, with no branch and no library call, so that they vectorize.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from regsysid._types import Array, Ints
from regsysid.regression.expansion import Expansion
from regsysid.regression.kernels.factors import LEAST_EXPONENT, Bumps, Power, Terms

_FAST = {"reassoc", "contract", "nsz", "arcp"}
_HALVINGS = 6
_SERIES = tuple(1 / math.factorial(k) for k in range(14, -1, -1))
_LANES = 32
"""The centres are padded to a multiple of this, which leaves the vector loops no remainder."""


class Table(NamedTuple):
    """The expansions of all the outputs. A term is the product of the factors that it owns.

    Attributes:
        centres: (outputs, regressors, centres).
        coefficients: (outputs, centres).
        terms: (terms, 3): each one's output, its first factor and the one after its last.
        factors: (factors, 3): each one's first row, the one after its last, and its degree, which
            is 0 for bumps.
        gains: Of each row. A power's first row holds its gain, and the others its offset.
        rows: (rows, regressors): the rates of bumps; or zeros, then a power's metric.
    """

    centres: Array
    coefficients: Array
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
        terms, factors = [], []
        gains: list[float] = []
        rows: list[Array] = []
        for output, (expansion, kernel) in enumerate(zip(expansions, kernels, strict=True)):
            centres[output, :, : len(expansion.basis)] = expansion.basis.centres.T
            coefficients[output, : len(expansion.basis)] = expansion.coefficients
            for term in kernel:
                terms.append((output, len(factors), len(factors) + len(term)))
                for own_gains, own_rows, degree in map(_rows, term):
                    factors.append((len(rows), len(rows) + len(own_rows), degree))
                    gains.extend(own_gains)
                    rows.extend(own_rows)
        return cls(centres, coefficients, *map(np.array, (terms, factors, gains, rows)))


def _rows(factor: Bumps | Power) -> tuple[Any, Array, int]:
    if isinstance(factor, Bumps):
        return factor.gains, factor.rates, 0
    width = len(factor.metric)
    rows = np.vstack([np.zeros(width), factor.metric])
    return [float(factor.gain), *[factor.offset] * width], rows, factor.degree


@njit(cache=True, fastmath=_FAST, inline="always")
def _exp(exponent: float) -> float:
    """exp for exponents up to 0, to 1e-14: a Taylor series at a 64th of it, squared six times."""
    small = max(exponent, LEAST_EXPONENT) / 2**_HALVINGS
    value = 0.0
    for coefficient in _SERIES:
        value = value * small + coefficient
    for _ in range(_HALVINGS):
        value *= value
    return value


@njit(cache=True, fastmath=_FAST, inline="always")
def _bumps(
    table: Table, first: int, last: int, x: Array, z: Array, work: Array, out: Array
) -> None:
    for m in range(len(out)):
        out[m] = 0.0
    for row in range(first, last):
        for m in range(len(out)):
            work[m] = 0.0
        for j in range(len(x)):
            rate, value = table.rows[row, j], x[j]
            if rate != 0.0:
                for m in range(len(out)):
                    work[m] -= rate * (value - z[j, m]) ** 2
        gain = table.gains[row]
        for m in range(len(out)):
            out[m] += gain * _exp(work[m])


@njit(cache=True, fastmath=_FAST, inline="always")
def _power(
    table: Table, first: int, degree: int, x: Array, z: Array, work: Array, out: Array
) -> None:
    gain, offset = table.gains[first], table.gains[first + 1]
    for m in range(len(out)):
        out[m], work[m] = gain, offset
    for j in range(len(x)):
        value = 0.0
        for k in range(len(x)):
            value += table.rows[first + 1 + j, k] * x[k]
        if value != 0.0:
            for m in range(len(out)):
                work[m] += value * z[j, m]
    for _ in range(degree):
        for m in range(len(out)):
            out[m] *= work[m]


@njit(cache=True, fastmath=_FAST, nogil=True)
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
    x, work, factor, product = np.empty(width), np.empty(count), np.empty(count), np.empty(count)
    for t in range(first, series.shape[1]):
        for j in range(width):
            x[j] = min(max(series[columns[j, 0], t - columns[j, 1]], reach[0, j]), reach[1, j])
        for term in range(len(table.terms)):
            output = table.terms[term, 0]
            z = table.centres[output]
            for m in range(count):
                product[m] = table.coefficients[output, m]
            for f in range(table.terms[term, 1], table.terms[term, 2]):
                if table.factors[f, 2] == 0:
                    _bumps(table, table.factors[f, 0], table.factors[f, 1], x, z, work, factor)
                else:
                    _power(table, table.factors[f, 0], table.factors[f, 2], x, z, work, factor)
                for m in range(count):
                    product[m] *= factor[m]
            total = 0.0
            for m in range(count):
                total += product[m]
            predictions[t - first, output] += total
        for output in range(outputs):
            if math.isnan(series[output, t]):
                series[output, t] = predictions[t - first, output]
    return predictions
